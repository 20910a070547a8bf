"""What `changes` writes: the findings as CSV and GeoJSON, and the page on which they are reviewed."""

from pathlib import Path
from typing import Any

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.images import to_jpeg
from lake_localizer.core.pose import Array
from lake_localizer.core.table import as_text, write_table
from lake_localizer.evaluation.page import data_uri, write_page
from lake_localizer.evaluation.pose_files import write_features
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.localizer import Localizer
from lake_localizer.monitoring.alignment import redrawn, showing
from lake_localizer.monitoring.decisions import PLACE, Decisions
from lake_localizer.monitoring.findings import Comparison, Finding, compare
from lake_localizer.monitoring.views import Views, keyframe_method

KIND = "list of changes"
NUMBERS = ("rank", "score", "x", "y", "latitude", "longitude", *PLACE, "size_m", "false_per_km")
DATES, SURVEYS = ("first_seen", "last_seen", "last_unchanged"), ("first_survey", "last_survey")
COLUMNS = (*NUMBERS, *DATES, *SURVEYS, "decision")
PICTURE_SIZE, PICTURE_QUALITY = (400, 300), 60  # so that 300 findings still fit in an e-mail
LEAST_RATE = 0.001  # false findings a kilometre; no fit tells of rarer ones
MIN_FIELD = 0.6  # the width of a finding's picture, as a share of its distance


def check_model(localizer: Localizer) -> None:
    if not np.isfinite(keyframe_method(localizer).keyframes.inverse_depths).any():
        raise UserError(
            f"{localizer.model.path} has no depths: train it on surveys with a calibrated camera that moves"
        )


def changes(
    localizer: Localizer, series: list[Views], false_per_km: float, decisions: Decisions, folder: Path
) -> Comparison:
    model, lens = localizer.model, localizer.model.manifest.view or localizer.model.manifest.lens
    assert lens
    half_angle = float(np.arctan(0.5 / lens.focal))
    comparison = compare(keyframe_method(localizer).keyframes, half_angle, series, false_per_km)
    found = comparison.findings
    viewpoints = [model.poses[showing(model.poses, each.position, 0.9 * half_angle).argmin()] for each in found]
    rows = [
        _row(finding, viewpoint, series, model.map_frame) | {"rank": str(rank)}
        for rank, (finding, viewpoint) in enumerate(zip(found, viewpoints, strict=True), 1)
    ]
    for row, decision in zip(rows, decisions.on(rows), strict=True):
        row["decision"] = decision
    cells = [row | {key: as_text(row[key]) for key in SURVEYS} for row in rows]
    write_table(folder / "changes.csv", COLUMNS, cells)
    decisions.write(folder, rows)
    write_features(folder / "changes.geojson", map(_feature, rows))
    entries = [
        {"row": row, "before": finding.before, "first": finding.first, "last": finding.last}
        | _pictures(finding, viewpoint, series, half_angle)
        for row, finding, viewpoint in zip(cells, found, viewpoints, strict=True)
    ]
    content = {
        "columns": COLUMNS,
        "findings": entries,
        "others": decisions.others(rows),
        "route": comparison.route[:, :2].round(1).tolist(),
        "surveys": [
            {"name": views.name, "date": f"{views.time():%Y-%m-%d}" * views.dated, "saw": "".join(map(str, saw * 1))}
            for views, saw in zip(series, comparison.seen, strict=True)
        ],
    }
    simulated = any(views.simulated for views in series)
    write_page(folder / "index.html", "changes.html", content=content, simulated=simulated, compared=comparison.share)
    return comparison


def _row(finding: Finding, viewpoint: Array, series: list[Views], map_frame: MapFrame | None) -> dict[str, str]:
    def place(x: float, y: float) -> list[str]:
        degrees = [f"{value:.7f}" for value in map_frame.to_degrees(x, y)] if map_frame else ["", ""]
        return [f"{x:.2f}", f"{y:.2f}", *degrees]

    dated = [series[index] for index in (finding.first, finding.last, finding.before)]
    values = [
        *(f"{finding.score:.2f}", *place(*viewpoint[:2]), *place(*finding.position[:2])),
        *(f"{finding.size:.1f}", f"{max(finding.false_per_km, LEAST_RATE):.2g}"),
        *(f"{views.time():%Y-%m-%d}" for views in dated),
        *(views.name for views in dated[:2]),
    ]
    return dict(zip(COLUMNS[1:-1], values, strict=True))


def _feature(row: dict[str, str]) -> tuple[dict[str, object] | None, dict[str, object]]:
    values: dict[str, object] = {key: row[key] for key in COLUMNS}
    values |= {key: float(row[key]) if row[key] else None for key in NUMBERS} | {"rank": int(row["rank"])}
    point: dict[str, object] = {"type": "Point", "coordinates": [values["object_longitude"], values["object_latitude"]]}
    return point if row["object_latitude"] else None, values


def _pictures(finding: Finding, viewpoint: Array, series: list[Views], half_angle: float) -> dict[str, Any]:
    """Before and after, through one camera that looks at the thing, and the share of their width that it fills."""
    east, north, up = finding.position - viewpoint[:3]
    distance = float(np.hypot(east, north))
    camera = Pose3.of(np.array([*viewpoint[:3], np.arctan2(north, east)]), np.arctan2(up, distance))
    field, (width, height) = max(MIN_FIELD * distance, 2 * finding.size), PICTURE_SIZE
    focal = width * distance / field
    lens = Lens(width, height, focal, focal, width / 2, height / 2)
    pictures = []
    for views in (series[finding.before], series[finding.first]):
        apart = np.hypot(*(views.cameras[:, :2] - viewpoint[:2]).T)
        view = int((showing(views.cameras, finding.position, half_angle) + 3 * apart).argmin())
        pixels = redrawn(views, view, camera, lens, np.full((2, 2), 1 / np.hypot(distance, up)))[0]
        pictures.append(data_uri(to_jpeg(pixels, PICTURE_QUALITY)))
    return {"pictures": pictures, "fills": round(finding.size / field, 2)}
