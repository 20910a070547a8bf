"""A folder of photographs, with their times, positions, headings and lenses from EXIF."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lake_localizer.core.frame import Fix, Frame
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND, Array, Mount, wrap
from lake_localizer.core.settings import Settings
from lake_localizer.core.track import Track
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.exif import Exif, read_exif
from lake_localizer.surveys.image_motion import LOOKS_AHEAD, ImageMotion
from lake_localizer.surveys.reference import Reference, reference_from_poses
from lake_localizer.surveys.sensor_log import SensorLog
from lake_localizer.surveys.survey import Survey, image_file, in_number_order

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")
HEADING_VARIANCE = math.radians(15) ** 2  # of a phone's compass
COURSE_M = 10.0  # of travel, over which the positions show the course
MOTION_PHOTOGRAPHS = 60
NO_TIMES = "not every photograph has a time, so they are taken in the order of their names, a second apart"


def photographs_in(folder: Path) -> list[Path]:
    """Without hidden files, such as those that macOS leaves on a memory card."""
    return in_number_order(
        path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
    )


class Photographs(Survey):
    format = "photographs"
    lists_poses = True

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        files = photographs_in(path)
        tags = list(map(read_exif, files))
        if (seconds := _times(tags)) is None:
            self.notices.append(NO_TIMES)
            seconds = np.arange(len(tags), dtype=float)
        order = np.argsort(seconds, kind="stable")
        self._files, self._tags = [files[each] for each in order], [tags[each] for each in order]
        self._stamps = np.rint(seconds[order] * 1000).astype(np.int64) * (SECOND // 1000)
        self.frame_count, self.duration_s = len(files), float(np.ptp(seconds))
        camera = settings.camera
        tilt = math.nan if camera.fixed_tilt_deg is None else math.radians(camera.fixed_tilt_deg)
        self._mount = Mount(tilt=tilt, roll=math.radians(camera.roll_deg or 0.0))

    def _read(self, assembler: Assembler) -> Iterator[Frame]:
        for file, tags, stamp in zip(self._files, self._tags, self._stamps.tolist(), strict=True):
            if not self.settings.camera.calibration:
                assembler.lenses.declare(tags.lens)
            heading = None if math.isnan(yaw := self._yaw(tags)) else yaw
            sensors = {"fix": self._fix(tags), "heading": heading, "heading_variance": HEADING_VARIANCE}
            frame = assembler.frame_of(image_file(file), stamp, stamp)
            yield replace(frame, mount=self._mount, antenna=(0.0, 0.0, 0.0), **sensors)  # type: ignore[arg-type]

    def _fix(self, tags: Exif) -> Fix | None:
        if not (abs(tags.latitude) <= 90 and abs(tags.longitude) <= 180 and (tags.latitude or tags.longitude)):
            return None
        sigma = tags.error_m if tags.error_m > 0 else self.settings.gps.sigma_m * max(tags.dilution, 1.0)
        return Fix(tags.latitude, tags.longitude, (sigma**2, 0.0, sigma**2) if math.isfinite(sigma) else None)

    def _yaw(self, tags: Exif) -> float:
        return float(wrap(math.radians(90 - tags.bearing_deg - tags.magnetic * self.settings.compass.declination_deg)))

    def _label(self, log: SensorLog) -> Reference:
        fixes, poses = [self._fix(tags) for tags in self._tags], np.full((self.frame_count, 4), np.nan)
        if not (located := np.array([fix is not None for fix in fixes])).any():
            return reference_from_poses(log, Track(self._stamps, poses, None), self._mount.roll)
        latitudes, longitudes = np.array([fix[:2] for fix in fixes if fix]).T
        points = np.column_stack((frame := MapFrame.near(latitudes, longitudes)).to_map(latitudes, longitudes))
        yaws = np.array([self._yaw(tags) for tags in self._tags])[located]
        pan = self._pan() if np.isnan(yaws).any() else 0.0
        headings = np.where(np.isnan(yaws), wrap(_course(points @ (1, 1j)) - (pan or 0.0)), yaws)
        poses[located] = np.column_stack([points, np.zeros(len(points)), headings])
        reference = reference_from_poses(log, Track(self._stamps, poses, frame), self._mount.roll)
        reference.notices += [LOOKS_AHEAD] * (pan is None)
        reference.sensors = ("gps", "compass") if np.isfinite(yaws).mean() > 0.5 else ("gps",)
        reference.position_covariances[located] = [fix.covariance or (np.nan,) * 3 for fix in fixes if fix]
        reference.heading_variances[located] = HEADING_VARIANCE
        return reference

    def _pan(self) -> float | None:
        if (given := self.settings.camera.fixed_pan_deg) is not None:
            return math.radians(given)
        motion = ImageMotion()
        for number, file in enumerate(self._files[:MOTION_PHOTOGRAPHS]):
            motion.add(number, image_file(file))
        return motion.pan()


def _times(tags: list[Exif]) -> Array | None:
    """By one clock for all. Photographs of the same second are spread over it, in the order of their names."""
    readable = np.array([each != Exif() for each in tags])  # a broken file only gets a place among the others
    for column in ([each.seconds for each in tags], [each.gps_seconds for each in tags]):
        seconds = np.array(column)
        if readable.any() and ((seconds[readable] >= 0) & (seconds[readable] < 2**31)).all():
            seconds = np.interp(np.arange(len(tags)), np.flatnonzero(readable), seconds[readable])
            ordered = seconds[order := np.argsort(seconds, kind="stable")]
            first, last = (np.searchsorted(ordered, ordered, side) for side in ("left", "right"))
            seconds[order] += (np.arange(len(ordered)) - first) / (last - first)
            return seconds
    return None


def _course(points: Array) -> Array:
    """ENU yaw, from a little before each point to a little after it."""
    along = np.append(0, np.cumsum(abs(np.diff(points))))
    before, after = (np.interp(along + shift, along, points) for shift in (-COURSE_M / 2, COURSE_M / 2))
    return np.asarray(np.angle(after - before))
