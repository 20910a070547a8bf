"""From a series of surveys to the things that changed in it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.pose import Array, moved
from lake_localizer.core.progress import progress
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.monitoring.extent import extent_of
from lake_localizer.monitoring.false_rate import expected_false
from lake_localizer.monitoring.peaks import distinct, local_peaks, usual_of
from lake_localizer.monitoring.views import Views
from lake_localizer.monitoring.voxels import USUAL_DEPTH, Columns

MIN_SCORE = np.log(2)  # twice the usual contrast: where surveys hardly differ, even the rarest peak is no change


@dataclass(frozen=True)
class Finding:
    score: float
    false_per_km: float
    position: Array  # x, y and z
    size: float
    before: int  # the last survey that showed the place as it was
    first: int  # the first and the last that showed the change
    last: int


@dataclass(frozen=True)
class Comparison:
    findings: list[Finding]  # best first
    route: Array  # some of the map's camera poses
    seen: Array  # (surveys, route): which saw the shore from there
    share: float  # of the route, which two surveys saw


def compare(keyframes: KeyframeMap, half_angle: float, series: list[Views], false_per_km: float) -> Comparison:
    columns = Columns.along(keyframes, half_angle)
    usual = usual_of(series, columns)
    peaks, saw = local_peaks(series, columns, usual)
    ahead = moved(keyframes.poses, (USUAL_DEPTH * columns.size, 0, 0))
    seen = saw[KDTree(columns.points[:, 0, :2]).query(ahead[:, :2])[1]]
    lengths = _lengths(keyframes.poses, USUAL_DEPTH * columns.size)
    compared = lengths[seen.sum(1) > 1].sum()

    best = distinct(peaks, columns, len(peaks) // 2 + 1) if compared else []
    rates = expected_false(np.array([peak.score for peak in best]), len(peaks)) * 1000 / compared if best else []
    chosen = [
        (peak, rate) for peak, rate in zip(best, rates, strict=True) if rate <= false_per_km and peak.score > MIN_SCORE
    ]
    findings = [
        Finding(peak.score, rate, *extent_of(peak, columns, series, usual), peak.before, peak.first, peak.last)
        for peak, rate in progress(chosen, "Measuring the findings", len(chosen))
    ]
    some = np.unique(keyframes.poses[:, :2] // columns.size, axis=0, return_index=True)[1]
    return Comparison(findings, keyframes.poses[some], seen[some].T, float(compared / lengths.sum()))


def _lengths(poses: Array, radius: float) -> Array:
    """The metres of route that each keyframe stands for, however many surveys have passed there."""
    return np.asarray(2 * radius / KDTree(poses[:, :2]).query_ball_point(poses[:, :2], radius, return_length=True))
