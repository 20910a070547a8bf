"""Poses over time."""

from dataclasses import dataclass

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND, Array, wrap


def interpolate(at: Array, times: Array, values: Array, max_gap: float, reach: float, angle: bool = False) -> Array:
    """Linear interpolation that bridges no gap over `max_gap`, but holds a value for `reach` beside a sample."""
    known = np.isfinite(values)
    times, values = times[known], values[known]
    if not len(times):
        return np.full(len(at), np.nan)
    values = np.unwrap(values) if angle else values
    index = np.searchsorted(times, at)
    before, after = np.maximum(index - 1, 0), np.minimum(index, len(times) - 1)
    nearest = np.where(at - times[before] < times[after] - at, before, after)
    held = np.where(abs(at - times[nearest]) <= reach, values[nearest], np.nan)
    bridged = (before != after) & (times[after] - times[before] <= max_gap)
    result = np.where(bridged, np.interp(at, times, values), held)
    return wrap(result) if angle else result


@dataclass(frozen=True)
class Track:
    stamps: Array  # integer nanoseconds
    poses: Array
    frame: MapFrame | None  # None: the survey's own coordinates, not tied to the Earth

    @property
    def known(self) -> Array:
        return np.asarray(np.isfinite(self.poses[:, 0]))

    def to(self, frame: MapFrame | None) -> "Track":
        if frame == self.frame or not self.known.any():
            return Track(self.stamps, self.poses, frame)
        if frame is None or self.frame is None:
            raise UserError("poses in latitude and longitude cannot be mixed with poses in x and y: use one kind")
        poses = self.poses.copy()
        poses[self.known, :2] = np.column_stack(frame.to_map(*self.frame.to_degrees(*poses[self.known, :2].T)))
        return Track(self.stamps, poses, frame)

    def at(self, stamps: Array, max_gap_s: float) -> "Track":
        """Poses at other stamps. A row without a pose stays a gap."""
        order = np.argsort(self.stamps, kind="stable")
        at, times = ((s - self.stamps[0]) / SECOND for s in (stamps, self.stamps[order]))
        poses = np.column_stack(
            [interpolate(at, times, self.poses[order, i], max_gap_s, 0.005, angle=i == 3) for i in range(4)]
        )
        poses[np.interp(at, times, self.known[order]) < 0.99] = np.nan
        return Track(stamps, poses, self.frame)
