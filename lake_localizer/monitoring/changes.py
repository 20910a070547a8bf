"""Compare two surveys along the whole shore: `changes.csv`, and a page."""

import csv
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure

from lake_localizer.core.errors import UserError
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import to_jpeg
from lake_localizer.core.pose import Array
from lake_localizer.evaluation.page import COLOURS, data_uri, keep_figure, map_axes, new_figure, write_page
from lake_localizer.geometry.se3 import level_points_from
from lake_localizer.localization.localizer import Localizer
from lake_localizer.monitoring.findings import Finding, compare
from lake_localizer.monitoring.sides import MAX_VIEW_DISTANCE_M, Side
from lake_localizer.monitoring.views import Views, keyframe_method, view_distances

KIND = "list of changes"
COLUMNS = ("rank", "score", "x", "y", "latitude", "longitude")
DENSITY = 1.2  # views for each of the model's
MAX_PICTURES = 50
WIDTH = 528


def check_model(localizer: Localizer) -> None:
    if not np.isfinite(keyframe_method(localizer).keyframes.inverse_depths).any():
        raise UserError(
            f"{localizer.model.path} has no depths: train it on surveys with a calibrated camera that moves"
        )


def changes(localizer: Localizer, before: Views, after: Views, folder: Path) -> tuple[int, float]:
    """Write the files, and give the number of findings and the share of the mapped route that was compared."""
    sides = [Side.of(views, keyframe_method(localizer)) for views in (before, after)]
    found, compared = compare(sides)
    route, map_frame = localizer.model.poses, localizer.model.map_frame
    known = np.array(
        [all((view_distances(each, pose) < MAX_VIEW_DISTANCE_M).any() for each in compared) for pose in route]
    )
    entries: list[dict[str, Any]] = []
    for rank, finding in enumerate(found, 1):
        x, y = finding.camera[:2]
        degrees = [f"{value:.7f}" for value in map_frame.to_degrees(x, y)] if map_frame else ["", ""]
        entries.append(
            dict(zip(COLUMNS, (rank, f"{finding.score:.2f}", f"{x:.2f}", f"{y:.2f}", *degrees), strict=True))
        )
    with (folder / "changes.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, COLUMNS)
        table.writeheader()
        table.writerows(entries)
    pictures = [_pictures(found[:MAX_PICTURES], side) for side in sides]
    write_page(
        folder / "index.html",
        "changes.html",
        names=[views.survey.name for views in (before, after)],
        simulated=before.survey.simulated or after.survey.simulated,
        count=len(found),
        compared=float(known.mean()),
        map=keep_figure(_map(route, known, found), folder, "map"),
        entries=list(zip(entries, *pictures, strict=False)),
    )
    return len(found), float(known.mean())


def _pictures(found: list[Finding], side: Side) -> list[dict[str, str]]:
    shown = [finding.view if finding.side is side else finding.partner for finding in found]
    frames = side.views.frames(shown)
    return [
        {"date": side.views.date(view), "source": _outlined(frames[view], finding, side, view)}
        for finding, view in zip(found, shown, strict=True)
    ]


def _outlined(frame: Frame, finding: Finding, side: Side, view: int) -> str:
    width, height = frame.image.size()
    pixels = frame.image.decode((WIDTH, round(height * WIDTH / width)))
    rays = finding.side.points[finding.view, finding.outline.ravel(), :2]
    points = np.column_stack([rays, np.full(len(rays), finding.point[2])])
    spots = side.optics(view).project(level_points_from(side.views.cameras[view], points, finding.camera))
    corners = spots[:, None] + np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) * 0.6 / finding.outline.shape[::-1]
    hull = cv2.convexHull((corners.reshape(-1, 2) * pixels.shape[1::-1]).astype(np.int32))
    for colour, thickness in (((0, 0, 0), 4), ((40, 220, 255), 2)):
        cv2.polylines(pixels, [hull], True, colour, thickness, cv2.LINE_AA)
    return data_uri(to_jpeg(pixels))


def _map(route: Array, known: Array, found: list[Finding]) -> Figure:
    figure, (panel,) = new_figure(size=(9, 6.5))
    panel.plot(*route[known, :2].T, ".", color=COLOURS[5], label="compared", rasterized=True)
    panel.plot(*route[~known, :2].T, "x", color="#808080", markersize=4, label="unknown", rasterized=True)
    panel.plot(
        *np.reshape([f.camera[:2] for f in found], (-1, 2)).T, "o", color=COLOURS[1], label="a change is seen from here"
    )
    for rank, finding in enumerate(found[:MAX_PICTURES], 1):
        panel.plot(*np.array([finding.camera[:2], finding.position]).T, color=COLOURS[1], linewidth=1)
        panel.annotate(
            str(rank),
            tuple(finding.position),
            ha="center",
            va="center",
            bbox={"boxstyle": "circle", "fc": "white", "ec": COLOURS[1]},
        )
    map_axes(panel)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure
