"""A survey of the Symphony Lake dataset: a folder, or its archive, which is read in place."""

import math
import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from indexed_gzip import IndexedGzipFile
from pyproj import Proj
from pyproj.exceptions import CRSError

from lake_localizer.core.errors import Unusable, UserError, one_line
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import MAX_IMAGE_BYTES, EncodedImage
from lake_localizer.core.pose import SECOND
from lake_localizer.core.settings import Settings
from lake_localizer.geometry.lens import KINGFISHER_LENS, Lens
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.headings import make_heading
from lake_localizer.surveys.readings import PanTilt, make_fix
from lake_localizer.surveys.survey import Survey, image_file

TABLE = "image_auxilliary.csv"
MAX_ARCHIVE_ENTRIES = 500_000
_IMAGE_NAME = re.compile(r"(?:^|/)(\d{4,5})/(\d{4,5})\.jpg$")
_STEERED = 2  # bit of the column rc
Images = dict[int, Callable[[], EncodedImage]]


class Contents(NamedTuple):
    rows: list[tuple[int, list[float]]]  # stamp, cells
    images: Images
    left_out: Counter[str]


class Symphony(Survey):
    format = "Symphony"

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        self._opening = object()
        rows, images, _ = _contents(path, self._opening)
        if not (stamps := [stamp for stamp, values in rows if int(values[1]) in images]):
            raise UserError(f"{path}: no row of {TABLE} has its image, such as 0005/0783.jpg for seq 5783")
        self.frame_count, self.duration_s = len(stamps), (max(stamps) - min(stamps)) / SECOND

    def _read(self, assembler: Assembler) -> Iterator[Frame]:
        rows, images, left_out = _contents(self.path, self._opening)
        assembler.skipped += left_out
        eastings, northings = np.array([values[2:4] for _, values in rows]).T
        try:
            grid = Proj(f"EPSG:{self.settings.gps.symphony_epsg}")
        except CRSError as error:
            raise UserError(f"gps.symphony_epsg: {self.settings.gps.symphony_epsg} is no EPSG code") from error
        longitudes, latitudes = grid(np.where(northings == 0, np.nan, eastings), northings, inverse=True)
        for (stamp, values), latitude, longitude in zip(rows, latitudes, longitudes, strict=True):
            _, seq, _, _, theta, pan, tilt, fx, fy, cx, cy, width, height, *_ = values
            assembler.lenses.declare(_lens(int(width), int(height), fx, fy, cx, cy))
            with assembler.counting():
                assembler.add_pan(PanTilt(pan, tilt), stamp, stamp)
            with assembler.counting():
                assembler.add_fix(make_fix(latitude, longitude), stamp, stamp)
            with assembler.counting():
                assembler.add_heading(make_heading(theta), stamp, stamp)
            if int(seq) in images:
                yield assembler.frame_of(images[int(seq)](), stamp, stamp)
            else:
                assembler.skipped["row without an image"] += 1


@lru_cache(maxsize=1)
def _contents(path: Path, opening: object) -> Contents:
    """Only the survey in hand is kept: a table and an archive's index take 100 MB, and there are 121 surveys."""
    table, images = _read_folder(path) if path.is_dir() else _read_archive(path)
    contents = Contents([], images, Counter())
    for line in map(str.strip, table.decode("utf-8-sig", "replace").splitlines()):
        if not line or line.startswith("%"):
            continue
        cells = line.rstrip(",").split(",")
        try:
            values, stamp = [float(cell) for cell in cells], int(Decimal(cells[0]) * SECOND)
            if len(values) < 14 or not all(map(math.isfinite, (values[1], *values[11:13], *values[15:]))):
                raise ValueError(line)
        except (ValueError, ArithmeticError):
            contents.left_out["unreadable row"] += 1
            continue
        if len(values) > 15 and int(values[15]) & _STEERED:
            contents.left_out["steered by remote control"] += 1
        else:
            contents.rows.append((stamp, values))
    return contents


@lru_cache(maxsize=16)
def _lens(width: int, height: int, fx: float, fy: float, cx: float, cy: float) -> Lens | None:
    """The table has no distortion; the dataset's one camera is the Kingfisher's."""
    lens = Lens(width, height, fx, fy, cx, cy, KINGFISHER_LENS.distortion)
    return lens if lens.calibrated else None


def _seq(name: str) -> int | None:
    match = _IMAGE_NAME.search(name)
    return int(match[1]) * 1000 + int(match[2]) % 1000 if match else None


def _read_folder(path: Path) -> tuple[bytes, Images]:
    numbered = ((_seq(file.as_posix()), file) for file in path.glob("*/*.jpg"))
    return (path / TABLE).read_bytes(), {seq: partial(image_file, file) for seq, file in numbered if seq is not None}


def _read_archive(path: Path) -> tuple[bytes, Images]:
    # An archive's order is not that of time. The index lets a read start near its entry.
    stream = IndexedGzipFile(str(path), spacing=2**21, buffer_size=2**16)

    def read(offset: int, size: int) -> bytes:
        try:
            stream.seek(offset)
            return bytes(stream.read(size))
        except OSError as error:
            raise Unusable("unreadable archive entry") from error

    tables: list[bytes] = []
    images: Images = {}
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for count, entry in enumerate(archive):
                if count >= MAX_ARCHIVE_ENTRIES or entry.size > MAX_IMAGE_BYTES:
                    limits = f"{MAX_ARCHIVE_ENTRIES:,} entries of {MAX_IMAGE_BYTES // 2**20} MiB each"
                    raise UserError(f"{path} is past the limit of {limits}: pack one survey per archive")
                content = partial(read, entry.offset_data, entry.size)
                if entry.isfile() and Path(entry.name).name == TABLE:
                    tables.append(content())
                elif entry.isfile() and (seq := _seq(entry.name)) is not None:
                    images[seq] = partial(EncodedImage, content)
    except (tarfile.TarError, OSError, EOFError, zlib.error, Unusable) as error:
        raise UserError(f"{path} is cut or damaged ({one_line(error)[:80]}): download it again") from error
    if len(tables) != 1:
        raise UserError(f"{path} holds {len(tables)} files named {TABLE}: a Symphony archive has one")
    return tables[0], images
