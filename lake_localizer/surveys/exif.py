"""When, where and through which lens a photograph says that it was taken."""

import math
import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import PIL.Image
from PIL.ExifTags import GPS, IFD, Base

from lake_localizer.geometry.lens import Lens

FILM_DIAGONAL_MM = math.hypot(36, 24)
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
_UNREADABLE = (KeyError, ValueError, TypeError, IndexError, AttributeError, ArithmeticError)


class Exif(NamedTuple):
    """What is missing or unreadable is NaN."""

    seconds: float = math.nan  # on the camera's clock
    gps_seconds: float = math.nan
    latitude: float = math.nan
    longitude: float = math.nan
    error_m: float = math.nan
    dilution: float = math.nan  # of precision
    bearing_deg: float = math.nan  # clockwise from north
    magnetic: bool = False
    lens: Lens | None = None


def read_exif(path: Path) -> Exif:
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(path) as image:
            tags = image.getexif()
            camera, gps = tags.get_ifd(IFD.Exif), tags.get_ifd(IFD.GPSInfo)
            turned = image.format == "JPEG" and tags.get(Base.Orientation) in (5, 6, 7, 8)
            size = (image.height, image.width) if turned else image.size
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return Exif()  # its frame is skipped, with the reason
    has_fix = gps.get(GPS.GPSStatus) != "V"
    return Exif(
        _camera_time(camera),
        _gps_time(gps),
        _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef)) if has_fix else math.nan,
        _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef)),
        error_m=_number(gps.get(GPS.GPSHPositioningError)),
        dilution=_number(gps.get(GPS.GPSDOP)),
        bearing_deg=_number(gps.get(GPS.GPSImgDirection)),
        magnetic=gps.get(GPS.GPSImgDirectionRef) == "M",
        lens=_lens(camera, size),
    )


def _number(value: Any) -> float:
    with suppress(*_UNREADABLE):
        return float(value)
    return math.nan


def _degrees(parts: Any, hemisphere: Any) -> float:
    with suppress(*_UNREADABLE):
        sign = {"N": 1, "E": 1, "S": -1, "W": -1}[hemisphere.strip("\0 ").upper()]
        # Some writers give whole minutes, and 0/0 seconds.
        return sign * (float(parts[0]) + sum(float(part) / 60**n for n, part in enumerate(parts) if n and part == part))
    return math.nan


def _camera_time(camera: dict[int, Any]) -> float:
    with suppress(*_UNREADABLE):
        year, month, day, hour, minute, second = map(int, re.findall(r"\d+", camera[Base.DateTimeOriginal])[:6])
        seconds = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
        seconds += float("0." + re.sub(r"\D", "", str(camera.get(Base.SubsecTimeOriginal, ""))))
        if zone := re.match(r"([+-])(\d\d):(\d\d)", camera.get(Base.OffsetTimeOriginal, "")):
            seconds -= int(f"{zone[1]}1") * (int(zone[2]) * 3600 + int(zone[3]) * 60)
        return seconds
    return math.nan


def _gps_time(gps: dict[int, Any]) -> float:
    with suppress(*_UNREADABLE):
        year, month, day = map(int, re.findall(r"\d+", gps[GPS.GPSDateStamp]))
        hours, minutes, seconds = map(float, gps[GPS.GPSTimeStamp])
        return datetime(year, month, day, tzinfo=UTC).timestamp() + 3600 * hours + 60 * minutes + seconds
    return math.nan


def _lens(camera: dict[int, Any], size: tuple[int, int]) -> Lens | None:
    focal = _number(camera.get(Base.FocalLengthIn35mmFilm)) * math.hypot(*size) / FILM_DIAGONAL_MM
    if not focal > 0:  # the sensor's resolution is that of the image as it was taken, before any resizing
        per_mm = _number(camera.get(Base.FocalPlaneXResolution))
        per_mm /= MM_PER_UNIT.get(camera.get(Base.FocalPlaneResolutionUnit, 2), math.nan)
        taken = max(_number(camera.get(tag)) for tag in (Base.ExifImageWidth, Base.ExifImageHeight))
        focal = _number(camera.get(Base.FocalLength)) * per_mm * max(size) / (taken or math.nan)
    return Lens(*size, focal, focal, (size[0] - 1) / 2, (size[1] - 1) / 2) if 0.2 < focal / max(size) < 20 else None
