"""What every kind of survey offers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import MAX_IMAGE_BYTES, TOO_LARGE, EncodedImage
from lake_localizer.core.outputs import kind_of
from lake_localizer.core.settings import SENSOR_SECTIONS, Settings
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.cures import explained
from lake_localizer.surveys.reference import Reference, reference_from_sensors
from lake_localizer.surveys.sensor_log import SensorLog
from lake_localizer.surveys.topics import Roles, Topic

SIMULATED = "simulated survey"


class Survey(ABC):
    format: str
    lists_poses = False  # the camera's own, so that no mount applies

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.settings = path, settings
        self.name = path.resolve().name
        self.simulated = kind_of(path) == SIMULATED
        self.topics: dict[str, Topic] = {}
        self.roles = Roles()
        self.notices: list[str] = []
        self.duration_s = 0.0
        self.frame_count = 0
        self.files = [path]  # those that it is read from

    def frames(self, select: Iterable[int] | None = None) -> Iterator[Frame]:
        """One forward pass over all frames, or over those whose numbers are in `select`. Nothing is decoded."""
        wanted = None if select is None else set(select)
        last = None if wanted is None else max(wanted, default=-1)
        for number, frame in enumerate(self._read(Assembler(self.settings))):
            if wanted is None or number in wanted:
                yield frame
            if last is not None and number >= last:
                return

    def fingerprint(self) -> object:
        """Changes when the survey's files or its sensors' settings do."""
        named = [*self.files, *([Path(self.settings.camera.calibration)] if self.settings.camera.calibration else [])]
        files = [file for path in named for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
        stats = [(str(file.resolve()), file.stat()) for file in files if file.is_file()]
        # A copy may keep the size and the time of modification, but never the time of the change.
        changes = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
        return changes, self.settings.model_dump_json(include=set(SENSOR_SECTIONS))

    def reference(self) -> Reference:
        """The recorded pose of every frame, from an offline pass over the whole survey."""
        return self._reference

    @cached_property
    def _reference(self) -> Reference:
        log = SensorLog()
        assembler = Assembler(self.settings, log.add)
        self._read_sensors(assembler)
        log.skipped += assembler.skipped
        reference = self._label(log)
        reference.mounts = {} if self.lists_poses else assembler.rig.choices
        return reference

    def why_unlabelled(self) -> str | None:
        """The cause and the cure, if no frame has a label."""
        reference = self.reference()
        if reference.camera.known.any():
            return None
        return f"no frame{' with a pose' * bool(len(reference.base.stamps))} {explained(reference.skipped)}"

    def _read_sensors(self, assembler: Assembler) -> None:
        for _ in self._read(assembler):
            pass

    def _label(self, log: SensorLog) -> Reference:
        return reference_from_sensors(log, self.settings)

    @abstractmethod
    def _read(self, assembler: Assembler) -> Iterator[Frame]:
        """Feed the whole recording to the assembler, and yield its frames."""


def image_file(path: Path) -> EncodedImage:
    def read() -> bytes:
        if not path.is_file():
            raise Unusable("missing image file")
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise Unusable(TOO_LARGE)
        return path.read_bytes()

    return EncodedImage(read)


def in_number_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted so that part 10 follows part 9."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name))
