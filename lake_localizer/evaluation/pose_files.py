"""Estimates as CSV, GeoJSON, GPX or TUM."""

import json
import math
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from gpxpy import gpx

from lake_localizer.core.errors import UserError
from lake_localizer.core.estimate import POSE_COLUMNS, Estimate, seconds_text
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND, Array
from lake_localizer.core.table import write_table
from lake_localizer.core.track import Track

GEOJSON_HEADER = '{"type": "FeatureCollection", "generator": "lake_localizer", "features": ['
TUM_HEADER = "# lake_localizer: time x y z qx qy qz qw"
TUM_ORIGIN = ", from the origin "
TEXT_COLUMNS = ("state", "place", "source")


def write_poses(path: Path, estimates: Iterable[Estimate], map_frame: MapFrame | None) -> None:
    write_table(path, POSE_COLUMNS, (estimate.to_row(map_frame) for estimate in estimates))


def write_features(path: Path, features: Iterable[tuple[dict[str, object] | None, dict[str, object]]]) -> None:
    """GeoJSON, from geometries and their properties."""
    with path.open("w") as file:
        file.write(GEOJSON_HEADER)
        for number, (geometry, properties) in enumerate(features):
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write(f"{',' if number else ''}\n{json.dumps(feature, allow_nan=False)}")
        file.write("\n]}\n")


def write_tum(path: Path, track: Track) -> None:
    path.write_text("".join(map(_tum_line, track.stamps[track.known], track.poses[track.known])))


def _geojson(path: Path, estimates: Iterable[Estimate], map_frame: MapFrame | None) -> None:
    """A feature for every frame, with the columns of the CSV. A lost one has no geometry."""

    def feature(estimate: Estimate) -> tuple[dict[str, object] | None, dict[str, object]]:
        row = estimate.to_row(map_frame)
        values = {
            key: row[key] if key in TEXT_COLUMNS else float(row[key]) if row[key] else None for key in POSE_COLUMNS
        }
        point = {"type": "Point", "coordinates": [values["longitude"], values["latitude"]]}
        return point if estimate.pose else None, values | {"datetime": _moment(estimate).isoformat()}  # type: ignore[return-value]

    write_features(path, map(feature, estimates))


def _gpx_document() -> gpx.GPX:
    document = gpx.GPX()
    document.creator = "lake_localizer"
    return document


def _gpx(path: Path, estimates: Iterable[Estimate], map_frame: MapFrame | None) -> None:
    """One track, with a segment for each stretch that was tracking."""
    document, track = _gpx_document(), gpx.GPXTrack()

    def point(estimate: Estimate) -> gpx.GPXTrackPoint:
        row = estimate.to_row(map_frame)
        return gpx.GPXTrackPoint(float(row["latitude"]), float(row["longitude"]), time=_moment(estimate))

    for _, stretch in groupby(estimates, lambda estimate: estimate.state):
        points = [point(estimate) for estimate in stretch if estimate.pose]
        track.segments += [gpx.GPXTrackSegment(points)] if points else []
    document.tracks.append(track)
    path.write_text(document.to_xml(), encoding="utf-8")


def _tum(path: Path, estimates: Iterable[Estimate], map_frame: MapFrame | None) -> None:
    with path.open("w") as file:
        print(TUM_HEADER + (f"{TUM_ORIGIN}{map_frame.latitude} {map_frame.longitude}" if map_frame else ""), file=file)
        file.writelines(_tum_line(estimate.stamp, estimate.pose) for estimate in estimates if estimate.pose)


def _tum_line(stamp: int, pose: Array | tuple[float, ...]) -> str:
    x, y, z, yaw = pose
    half = yaw / 2 if math.isfinite(yaw) else 0.0
    return f"{seconds_text(stamp)} {x:.4f} {y:.4f} {z:.4f} 0 0 {math.sin(half):.8f} {math.cos(half):.8f}\n"


def _moment(estimate: Estimate) -> datetime:
    return datetime.fromtimestamp(estimate.stamp / SECOND, UTC)


class Format(NamedTuple):
    write: Callable[[Path, Iterable[Estimate], MapFrame | None], None]
    header: str  # by which an earlier output is known
    needs_gps: bool = False


FORMATS = {
    ".csv": Format(write_poses, ",".join(POSE_COLUMNS[:-1])),  # earlier releases wrote no source
    ".geojson": Format(_geojson, GEOJSON_HEADER, needs_gps=True),
    ".gpx": Format(_gpx, "".join(_gpx_document().to_xml().partition('"lake_localizer"')[:2]), needs_gps=True),
    ".tum": Format(_tum, TUM_HEADER),
}


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"the name {path} does not say what to write: end it in one of {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]
