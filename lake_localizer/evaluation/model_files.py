"""A model for other tools: its routes and keyframes as GeoJSON, and its points as PLY."""

import math
from pathlib import Path

import numpy as np

from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import Array
from lake_localizer.evaluation.pose_files import write_features
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.localization.model import Model
from lake_localizer.localization.route import survey_tracks

BREAK = 8.0  # keyframe spacings, over which no line is drawn
MAX_DEPTH_ERROR = 0.05  # as a share
VOXEL = 0.1  # keyframe spacings; several keyframes see each point
VERTEX = np.dtype([("xyz", "<f8", 3), ("rgb", "u1", 3)])


def write_model_files(folder: Path, model: Model) -> None:
    keyframes = KeyframeMap.read(model.array) if model.manifest.method == "keyframes" else None
    if model.map_frame:
        _write_keyframes(folder / "keyframes.geojson", model, model.map_frame, keyframes)
        _write_routes(folder / "route.geojson", model, model.map_frame)
    if keyframes:
        _write_points(folder / "points.ply", model, keyframes)


def _coordinates(poses: Array, map_frame: MapFrame) -> list[list[float]]:
    return list(np.column_stack(map_frame.to_degrees(*poses[:, :2].T)[::-1]).round(9).tolist())


def _write_keyframes(path: Path, model: Model, map_frame: MapFrame, keyframes: KeyframeMap | None) -> None:
    def properties(view: int) -> dict[str, object]:
        x, y, z, yaw = model.poses[view].round(4).tolist()
        values: dict[str, object] = {"view": view, "x": x, "y": y, "z": z}
        values["heading"] = None if math.isnan(yaw) else round((90 - math.degrees(yaw)) % 360, 2)
        if keyframes:
            values["survey"] = model.manifest.surveys[keyframes.surveys[view]].name
            values["sigma_m"] = round(math.sqrt(keyframes.covariances[view, :2, :2].trace() / 2), 4)
        return values

    places = enumerate(_coordinates(model.poses, map_frame))
    write_features(path, (({"type": "Point", "coordinates": at}, properties(view)) for view, at in places))


def _write_routes(path: Path, model: Model, map_frame: MapFrame) -> None:
    def feature(name: str, poses: Array) -> tuple[dict[str, object], dict[str, object]]:
        steps = np.hypot(*np.diff(poses[:, :2], axis=0).T)
        usual = max(model.manifest.spacing, float(np.median(steps)) if len(steps) else 0.0)
        parts = np.split(poses, np.flatnonzero(steps > BREAK * usual) + 1)
        lines = [_coordinates(part, map_frame) for part in parts if len(part) > 1]
        return {"type": "MultiLineString", "coordinates": lines}, {"survey": name}

    write_features(path, (feature(*each) for each in survey_tracks(model)))


def _write_points(path: Path, model: Model, keyframes: KeyframeMap) -> None:
    """The triangulated corners; or the patches, for the keyframes that have none."""
    parts, lens = [np.empty(0, VERTEX)], model.manifest.view or model.manifest.lens
    for view in np.flatnonzero(np.isfinite(keyframes.inverse_depths)).tolist():
        if lens and keyframes.corner_counts[view]:
            (points, pixels), picture = keyframes.corner_points(view, Optics(lens)), keyframes.picture(view)
            column, row = (pixels * picture.size).astype(int).clip(0, np.subtract(picture.size, 1)).T
            greys = picture.grey[row, column]
        else:
            points = keyframes.patch_points(np.array([view]))[0]
            greys = np.full(len(points.sigmas), 128, np.uint8)
        sure = points.sigmas < MAX_DEPTH_ERROR * points.inverse_depths
        parts.append(np.empty(sure.sum(), VERTEX))
        parts[-1]["xyz"] = points.origins[sure] + points.directions[sure] / points.inverse_depths[sure, None]
        parts[-1]["rgb"] = greys[sure, None]
    vertices = np.concatenate(parts)
    voxels = np.asarray(vertices["xyz"], float) // (VOXEL * model.manifest.spacing)
    vertices = vertices[np.unique(voxels, return_index=True, axis=0)[1]]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [
        *(f"property double {axis}" for axis in "xyz"),
        *(f"property uchar {c}" for c in ("red", "green", "blue")),
    ]
    path.write_bytes("\n".join([*header, "end_header", ""]).encode() + vertices.tobytes())
