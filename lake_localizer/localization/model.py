"""The model folder: `model.json`, ONNX graphs and arrays."""

import json
import zlib
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from lake_localizer.core.errors import UserError
from lake_localizer.core.frame import Frame
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Origin, Runtime, Settings, flatten
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.reprojection import upright
from lake_localizer.localization import format_1

FORMAT_VERSION = 2
MANIFEST = "model.json"
THUMBNAIL_SIZE = (176, 120)


class Blobs:
    """Byte strings, stored end to end with where each starts."""

    def __init__(self, items: Sequence[bytes | Array]) -> None:
        self._items = items

    @classmethod
    def read(cls, array: Callable[[str], Array], name: str) -> "Blobs":
        data = array(name)
        return cls([data[start:end] for start, end in pairwise(array(f"{name[:-1]}_offsets").tolist())])

    def save(self, folder: Path, name: str) -> None:
        np.save(folder / f"{name}.npy", np.frombuffer(b"".join(self._items), np.uint8))
        np.save(folder / f"{name[:-1]}_offsets.npy", np.cumsum([0, *map(len, self._items)]))

    def take(self, index: Array) -> "Blobs":
        return Blobs([self._items[each] for each in index])

    def __getitem__(self, index: int) -> bytes:
        return bytes(self._items[index])

    def __add__(self, other: "Blobs") -> "Blobs":
        return Blobs([*self._items, *other._items])


class TrainingSurvey(BaseModel):
    name: str
    spans: list[tuple[int, int]]  # first and last stamp of each unbroken recording
    frames: int
    labelled: int
    skipped: dict[str, int] = {}
    notices: list[str] = []
    lens: Lens | None = None
    lens_estimated: bool = False
    has_headings: bool = True  # if not, its labels have the course for one
    verdict: Literal["good", "corrected", "rejected"] = "good"
    reason: str = "its labels were not checked"
    figures: dict[str, float] = {}


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    method: str
    origin: Origin | None
    settings: Settings
    surveys: list[TrainingSurvey]
    lens: Lens | None  # of the earliest survey that has one; it stands in for a camera that is not calibrated
    view: Lens | None = None  # the upright lens through which every image is shown to the model; by default `lens`
    zoom: float | None
    speed: float  # the usual one of the training surveys, in map units a second
    spacing: float  # between views
    figures: dict[str, float] = {}  # what the method measured in training
    calibration: dict[str, float] = {}  # of a keyframes model's evidence, where it is not the default
    checksums: dict[str, int] = {}

    def upright(self, frame: Frame) -> Frame:
        """The frame as the model sees it. It raises `Unusable` where it cannot be shown so."""
        return upright(frame, self.view or self.lens, self.lens)


def checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            total = zlib.crc32(block, total)
    return total


def save_manifest(folder: Path, manifest: Manifest) -> None:
    """Call it last: it records the checksums of the other files."""
    files = sorted(path for path in folder.iterdir() if path.suffix in (".npy", ".onnx"))
    # How the training machine ran ONNX says nothing of the boat's computer.
    settings = manifest.settings.model_copy(update={"runtime": Runtime()})
    checksums = {path.name: checksum(path) for path in files}
    complete = manifest.model_copy(
        update={"format_version": FORMAT_VERSION, "settings": settings, "checksums": checksums}
    )
    (folder / MANIFEST).write_text(complete.model_dump_json(indent=2))


class Model:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self.name = self.path.resolve().name
        self.manifest = self._read_manifest()
        for name, expected in self.manifest.checksums.items():
            if not (self.path / name).is_file() or checksum(self.path / name) != expected:
                raise self._damaged(f"{name} is missing or changed")
        self.map_frame = MapFrame(*self.manifest.origin) if self.manifest.origin else None

    def _read_manifest(self) -> Manifest:
        if not (self.path / MANIFEST).is_file():
            raise UserError(f"there is no model at {self.path}: name a folder made by 'lake-localizer train'")
        try:
            content = json.loads((self.path / MANIFEST).read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                versions = f"format {content['format_version']}, and this lake_localizer reads {FORMAT_VERSION}"
                raise UserError(f"the model {self.path} is from a newer version ({versions}): upgrade lake_localizer")
            format_1.unset_old_defaults(content["settings"])
            return Manifest.model_validate(content)
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise self._damaged(f"{MANIFEST} cannot be read") from error

    def _damaged(self, cause: str) -> UserError:
        return UserError(f"the model {self.path} is damaged ({cause}): copy or train it again")

    def file(self, name: str) -> Path:
        if name not in self.manifest.checksums:
            raise self._damaged(f"it lists no {name}")
        return self.path / name

    def array(self, name: str) -> Array:
        old = self.manifest.format_version == 1 and f"{name}.npy" not in self.manifest.checksums
        made = format_1.missing_array(name, self._stored) if old else None
        return self._stored(name) if made is None else made

    def _stored(self, name: str) -> Array:
        return np.asarray(np.load(self.file(f"{name}.npy"), mmap_mode="r"))

    def settings(self, config: Path | str | None = None) -> Settings:
        """The model's settings under those of a file, which may not change what training fixed."""
        settings = self.manifest.settings.with_file(config)
        fixed = {"origin", self.manifest.method.replace("-", "_")}
        trained, asked = (flatten(each.model_dump(include=fixed)) for each in (self.manifest.settings, settings))
        for key, value in asked.items():
            # A file that was trained with stays good, though its paths have moved or --iterations overrode it.
            if value not in (trained[key], None) and not key.endswith((".weights", ".classifier", ".iterations")):
                raise UserError(f"{config}: training fixed {key} at {trained[key]}; remove it, or train a new model")
        return settings.changed({"origin": self.manifest.origin})

    @cached_property
    def poses(self) -> Array:
        """The camera pose of every view: the mapped route."""
        return np.array(self.array("poses"))

    def thumbnail(self, view: int) -> bytes:
        start, end = self.array("thumbnail_offsets")[view : view + 2]
        return bytes(self.array("thumbnails")[start:end].tobytes())
