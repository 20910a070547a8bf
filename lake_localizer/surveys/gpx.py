"""The track of a GPX file."""

from datetime import UTC
from pathlib import Path
from typing import NamedTuple

import gpxpy
import numpy as np

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.pose import Array

MAX_BYTES = 100 * 2**20
MAX_GAP_S = 30.0


class GpxTrack(NamedTuple):
    """In the order of time."""

    seconds: Array
    latitudes: Array
    longitudes: Array

    @property
    def usual_gap_s(self) -> float:
        """Many watches record a point only when the course changes. A longer gap than this is a pause."""
        return min(MAX_GAP_S, 2.5 * float(np.quantile(np.diff(self.seconds), 0.9)))


def gpx_beside(video: Path) -> Path | None:
    names = f"{video.stem}.gpx".lower(), f"{video.name}.gpx".lower()
    return next((path for path in sorted(video.parent.iterdir()) if path.name.lower() in names), None)


def read_gpx(path: Path) -> GpxTrack:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB: cut it to the day of the video")
    try:
        # Only numbers are read, so a name in another encoding does no harm.
        content = gpxpy.parse(path.read_text("utf-8-sig", "replace").lstrip())
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise UserError(f"{path} is not a whole GPX file in UTF-8 ({one_line(error)[:80]}): export it again") from error
    points = [point for track in content.tracks for segment in track.segments for point in segment.points]
    if not points:
        raise UserError(f"{path} has no track points, and a route has no times: export the recorded activity")
    rows = np.array(
        [
            (point.time.replace(tzinfo=point.time.tzinfo or UTC).timestamp(), point.latitude, point.longitude)
            for point in points
            if point.time and point.type_of_gpx_fix != "none" and (point.latitude or point.longitude)
        ]
    ).reshape(-1, 3)
    rows = rows[(abs(rows[:, 1:]) <= (90, 180)).all(1)]
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    if len(rows) < 2:
        raise UserError(f"{path} has a track without times: export the recorded activity, and not a course or route")
    return GpxTrack(*rows.T)
