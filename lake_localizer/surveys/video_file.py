"""A video, with its positions from the GPX file beside it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.frame import Fix, Frame
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.images import Image
from lake_localizer.core.pose import SECOND, Array, moved
from lake_localizer.core.progress import progress
from lake_localizer.core.settings import Settings
from lake_localizer.surveys import gps_track
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.clock_offset import find_offset
from lake_localizer.surveys.gpx import GpxTrack, gpx_beside, read_gpx
from lake_localizer.surveys.image_motion import LOOKS_AHEAD, ImageMotion
from lake_localizer.surveys.reference import Reference, reference_from_sensors
from lake_localizer.surveys.sensor_log import SensorLog
from lake_localizer.surveys.survey import Survey
from lake_localizer.surveys.video_frames import VideoFrames

MOTION_STEP_S = 0.19
MARGIN_S = 40  # of the track before and after the video, which a course and a gap may need
SETTING = "gps.clock_offset_s"


class _Scan(NamedTuple):
    stamps: list[int]
    size: tuple[int, int]
    motion: ImageMotion


class VideoFile(Survey):
    format = "video"
    lists_poses = True

    def __init__(self, path: Path, settings: Settings) -> None:
        self._video, self._gpx, self._given_pan = VideoFrames(path), gpx_beside(path), settings.camera.fixed_pan_deg
        super().__init__(path, _without_a_boat(settings))
        self.frame_count, self.duration_s = self._video.count, self._video.duration_s
        self.files += [self._gpx or path.with_suffix(".gpx")]

    def why_unlabelled(self) -> str | None:
        if not self._gpx:
            return f"no GPX file beside it: it can be localized, but training needs {self.files[1].name}"
        if self._offset is None:
            return (
                f"too little motion in common with {self._gpx.name} to tell how their clocks differ: check that they "
                f"belong together, and set {SETTING} to the seconds by which the camera's clock is ahead"
            )
        if not len(self._fixes):
            return f"no time in common with {self._gpx.name}: correct {SETTING}, or leave it out"
        return super().why_unlabelled()

    def _read(self, assembler: Assembler) -> Iterator[Frame]:
        # Matching the clocks takes a pass of its own, which the camera alone does not need.
        if "gps" in self.settings.use and (cause := self.why_unlabelled()):
            raise UserError(f"{self.path} has {cause}")
        yield from self._frames(assembler, self._video, self._fixes if "gps" in self.settings.use else np.empty((0, 3)))
        self._note(self._video.damage)

    def _read_sensors(self, assembler: Assembler) -> None:
        unseen = _SizeOnly(self._scan.size)
        for _ in self._frames(assembler, ((stamp, unseen) for stamp in self._scan.stamps), self._fixes):
            pass

    def _frames(self, assembler: Assembler, images: Iterable[tuple[int, Image]], fixes: Array) -> Iterator[Frame]:
        waiting = [
            (round(time * SECOND), Fix(latitude, longitude)) for time, latitude, longitude in fixes[::-1].tolist()
        ]
        for stamp, image in images:
            while waiting and waiting[-1][0] <= stamp:
                assembler.add_fix(waiting[-1][1], waiting[-1][0], waiting.pop()[0])
            yield assembler.frame_of(image, stamp, stamp)
        for stamp, fix in waiting[::-1]:
            assembler.add_fix(fix, stamp, stamp)

    def _label(self, log: SensorLog) -> Reference:
        gap = max(self.settings.gps.max_gap_s, self._track.usual_gap_s if self._gpx else 0)
        gps = self.settings.gps.model_copy(update={"max_gap_s": gap})
        log.pairs.clear()
        reference = reference_from_sensors(log, self.settings.model_copy(update={"gps": gps}))
        reference.clock_estimated = self.settings.gps.clock_offset_s is None
        if self._given_pan is None and reference.sensors:
            if (pan := self._scan.motion.pan()) is None:
                reference.notices.append(LOOKS_AHEAD)
            for name in ("base", "camera", "placed"):
                track = getattr(reference, name)
                setattr(reference, name, replace(track, poses=moved(track.poses, (0, 0, 0), -(pan or 0.0))))
        return reference

    @cached_property
    def _track(self) -> GpxTrack:
        assert self._gpx
        return read_gpx(self._gpx)

    @cached_property
    def _scan(self) -> _Scan:
        stamps, size, motion = list[int](), (1, 1), ImageMotion()
        if self._gpx:
            _ = self._track  # a bad one is refused before the long pass
        for stamp, image in progress(self._video, f"Measuring the motion in {self.name}", self.frame_count):
            size = size if stamps else image.size()
            stamps.append(stamp)
            if self._gpx and (not motion.seconds or stamp / SECOND >= motion.seconds[-1] + MOTION_STEP_S):
                motion.add(stamp / SECOND, image)
        self._note(self._video.damage)
        return _Scan(stamps, size, motion)

    @cached_property
    def _offset(self) -> float | None:
        if (given := self.settings.gps.clock_offset_s) is not None:
            return given
        seconds, latitudes, longitudes = self._track
        points = np.column_stack(MapFrame.near(latitudes, longitudes).to_map(latitudes, longitudes))
        keep = np.isfinite(points).all(1)
        keep[keep] = gps_track.plausible(seconds[keep], points[keep])
        gap = max(self.settings.gps.max_gap_s, self._track.usual_gap_s)
        offset = find_offset(self._scan.motion, seconds[keep], points[keep] @ (1, 1j), gap) if keep.sum() > 1 else None
        if offset is not None:
            minutes, rest = divmod(round(abs(offset), 1), 60)
            apart = (
                f"{minutes // 60:,.0f} h {minutes % 60:.0f} min {rest:.1f} s {'ahead of' if offset > 0 else 'behind'}"
            )
            self._note(f"by their motion, the camera's clock is {apart} the GPX file's ({SETTING}: {offset:.1f})")
        return offset

    @cached_property
    def _fixes(self) -> Array:
        """(N, 3): seconds on the camera's clock, latitude and longitude."""
        if not self._gpx or self._offset is None or not (stamps := self._scan.stamps):
            return np.empty((0, 3))
        fixes = np.column_stack(self._track) + np.array([self._offset, 0, 0])
        return fixes[(fixes[:, 0] > stamps[0] / SECOND - MARGIN_S) & (fixes[:, 0] < stamps[-1] / SECOND + MARGIN_S)]

    def _note(self, text: str | None) -> None:
        if text and text not in self.notices:
            self.notices.append(text)


def _without_a_boat(settings: Settings) -> Settings:
    """Unless the settings give a mount, the pose is the camera's own, and its tilt is not known."""
    camera, here = settings.camera, (0.0, 0.0, 0.0)
    tilt = math.nan if camera.fixed_tilt_deg is None else camera.fixed_tilt_deg
    mount = {"position": camera.position or here, "fixed_pan_deg": camera.fixed_pan_deg or 0.0, "fixed_tilt_deg": tilt}
    gps = settings.gps.model_copy(update={"position": settings.gps.position or mount["position"]})
    return settings.model_copy(update={"camera": camera.model_copy(update=mount), "gps": gps})


class _SizeOnly:
    """Stands in for an image in the pass over the sensors, which then need not decode the video again."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size

    def size(self) -> tuple[int, int]:
        return self._size

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        raise Unusable("image that was not read")

    def compressed(self) -> bytes:
        raise Unusable("image that was not read")
