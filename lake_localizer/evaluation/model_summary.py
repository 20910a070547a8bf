"""What `inspect` says of a model: its surveys' verdicts, its lenses, and the holes in its route."""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.localization.model import Model, TrainingSurvey

HOLE = 8.0  # times the usual step between views


def summarize(model: Model) -> dict[str, Any]:
    manifest = model.manifest
    surveys = [
        {"name": each.name, "verdict": each.verdict, "reason": each.reason, **each.figures, "notices": each.notices}
        for each in manifest.surveys
    ]
    lenses: dict[Lens, dict[str, Any]] = {}
    for survey in manifest.surveys:
        if lens := survey.lens or (manifest.lens if manifest.format_version == 1 else None):
            entry = lenses.setdefault(lens, asdict(lens) | {"estimated": True, "surveys": []})
            entry["estimated"] &= survey.lens_estimated
            entry["surveys"].append(survey.name)
    return {
        "model": model.name,
        "method": manifest.method,
        "format_version": manifest.format_version,
        "views": len(model.poses),
        "figures": manifest.figures,
        "surveys": surveys,
        "lenses": list(lenses.values()),
        "holes": holes(model),
    }


def holes(model: Model) -> list[dict[str, float]]:
    """Stretches that a survey passed over, or left between its end and its start, and that no other one covers."""
    if model.manifest.method != "keyframes" or len(model.poses) < 3:
        return []
    places, surveys = model.poses[:, :2], model.array("surveys")
    steps = np.linalg.norm(np.diff(places, axis=0), axis=1)
    limit, tree = HOLE * max(model.manifest.spacing, float(np.median(steps))), KDTree(places)
    gaps = [(each, each + 1) for each in np.flatnonzero((steps > limit) & (np.diff(surveys) == 0))]
    for survey in np.unique(surveys):
        own = np.flatnonzero(surveys == survey)
        if limit < np.linalg.norm(places[own[-1]] - places[own[0]]) < steps[own[:-1]].sum() / 4:
            gaps.append((own[-1], own[0]))
    found: list[tuple[Array, float]] = []
    # A hole lies between the nearest views on either side, whichever surveys they are from.
    for first, last in gaps:
        line = np.linspace(places[first], places[last], 200)
        clearances = tree.query(line)[0]
        middle, length = line[clearances.argmax()], 2 * float(clearances.max())
        if length > limit and all(np.linalg.norm(middle - other) > size for other, size in found):
            found.append((middle, length))
    return [_hole(model, *each) for each in found]


def _hole(model: Model, middle: Array, length: float) -> dict[str, float]:
    hole = {"x": round(float(middle[0]), 1), "y": round(float(middle[1]), 1), "length_m": round(length, 1)}
    if model.map_frame:
        latitude, longitude = model.map_frame.to_degrees(*middle)
        hole |= {"latitude": round(float(latitude), 6), "longitude": round(float(longitude), 6)}
    return hole


def verdict_lines(survey: TrainingSurvey) -> list[str]:
    lines = [f"{survey.verdict}: {survey.reason}"]
    if {"matched", "gps_off_m"} <= survey.figures.keys():
        compass = " and its compass {compass_off_deg:.1f}°" * ("compass_off_deg" in survey.figures)
        sentence = "{matched:.0%} matched; its GPS was {gps_off_m:.1f} m" + compass + " off the map"
        lines.append(sentence.format(**survey.figures))
    if survey.lens and survey.lens_estimated:
        lines.append(f"its lens was estimated: focal length {survey.lens.fx:.1f} px")
    return lines
