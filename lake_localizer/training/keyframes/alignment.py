"""Align a survey with the map by sight.

Each survey's GPS and compass drift in their own way. Sight tells how far a new survey's labels are from the map's.
Both then move to their mean, weighted by the number of surveys behind each, so the map gets better with every one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from lake_localizer.core.pose import Array, view_keys, wrap
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.belief import PLANAR, difference, mahalanobis
from lake_localizer.localization.keyframes.evidence import PLAIN_Z
from lake_localizer.localization.keyframes.matcher import Matcher
from lake_localizer.localization.keyframes.pose_fit import fit_from
from lake_localizer.localization.keyframes.search import search, spread_over
from lake_localizer.training.keyframes.growing_map import GrowingMap

MAX_LABEL_ERROR_M = 10.0
MATCHED_Z, CERTAIN_FIT = 4.0, 0.45
CHANCE_FIT = 0.15  # the quality that most fits to another shore stay below
DRIFT_SPAN = 5.0  # keyframes over which a sensor's error stays about the same
STRIDE = 2
VIEW_DEPTH_M = 8.0


class Sightings(NamedTuple):
    """A row per keyframe of the new survey."""

    offsets: Array  # from its label to where sight puts it; NaN without a match
    covariances: Array
    likeness: Array
    elsewhere: Array  # from its label to a certain match far from it, or NaN


@dataclass(frozen=True)
class Aligned:
    old: GrowingMap
    new: GrowingMap
    figures: dict[str, float]


def align(old: GrowingMap, new: GrowingMap, optics: list[Optics | None], matcher: Matcher, spacing: float) -> Aligned:
    sightings = _sight(old, new, optics, matcher, spacing)
    contradicts = _contradicting(new.poses[:, :2], sightings.elsewhere)
    sightings.offsets[contradicts] = np.nan
    drift, known = _smoothed(new.poses, sightings, spacing)
    known &= ~contradicts
    figures = {"matched": float(known.mean()), "contradicting": float(contradicts.sum())}
    new = replace(new, likeness=sightings.likeness)
    if not known.any():
        return Aligned(old, new.take(~contradicts), figures)

    # Where sight has nothing to say, the correction fades out, so that the map stays smooth.
    old_index, old_share = _nearest(new.poses[known] + drift[known], old.poses, spacing)
    new_index, _ = _nearest(old.poses, new.poses + drift, spacing)
    votes = old.votes[new_index]
    old_poses = old.poses - drift[known][old_index] * (old_share / (old.votes + 1))[:, None]
    new_poses = new.poses + drift * (votes / (votes + 1))[:, None]
    old = replace(old, poses=_wrapped(old_poses), votes=old.votes + (old_share > 0.5))
    new = replace(new, poses=_wrapped(new_poses), votes=np.where(known, votes + 1, 1))

    # The drift holds this survey's error, and that of the mean of the others.
    alone = drift[known] / np.sqrt(1 + 1 / votes[known])[:, None]
    measured = np.isfinite(sightings.offsets[:, 0]) & known
    misses = mahalanobis((sightings.offsets - drift)[measured], sightings.covariances[measured])
    figures |= {
        "label_sigma_m": float(np.sqrt(np.mean(alone[:, :2] ** 2))),
        "label_sigma_rad": float(np.sqrt(np.mean(alone[:, 3] ** 2))),
        "fit_variance_ratio": float(np.median(misses) / 2.366),  # the median of chi-squared with three degrees
    }
    return Aligned(old, new.take(~contradicts), figures)


def _sight(
    old: GrowingMap, new: GrowingMap, optics: list[Optics | None], matcher: Matcher, spacing: float
) -> Sightings:
    count = len(new.poses)
    seen = Sightings(np.full((count, 4), np.nan), np.zeros((count, 3, 3)), np.zeros(count), np.full((count, 2), np.nan))
    for index in range(0, count, STRIDE):
        label, query, lens = new.poses[index], new.descriptors[index], optics[index]
        near = old.around(label, MAX_LABEL_ERROR_M * min(1.0, spacing))
        found = search(query, lens, old, near, spread_over(len(old.poses), 64, index), matcher, spacing)
        close = np.where(np.isin(found.keyframes, near), found.z_scores, -np.inf)
        if close.max() > MATCHED_Z:
            seen.likeness[index : index + STRIDE] = found.cosines[close.argmax()]
            fit = fit_from(query, lens, found.poses[close.argmax()], old, found, matcher) if lens else None
            if fit and fit.quality > CHANCE_FIT:
                seen.offsets[index] = difference(fit.gaussian.pose, label)
                seen.covariances[index] = fit.gaussian.covariance
        if lens and close.max() < PLAIN_Z and index % (2 * STRIDE) == 0:
            found = search(query, lens, old, near, spread_over(len(old.poses), 1500, index), matcher, spacing)
            if found.z_scores.max() > 2 * max(MATCHED_Z, close.max()):
                fit = fit_from(query, lens, found.best, old, found, matcher)
                if fit and fit.quality > CERTAIN_FIT:
                    seen.elsewhere[index] = (fit.gaussian.pose - label)[:2]
    return seen


def _smoothed(labels: Array, sightings: Sightings, spacing: float) -> tuple[Array, Array]:
    """The drift of the labels at each keyframe, and whether enough sightings agree on it."""
    measured = np.flatnonzero(np.isfinite(sightings.offsets[:, 0]))
    drift, known = np.zeros_like(labels), np.zeros(len(labels), bool)
    travelled = np.append(0, np.cumsum(np.linalg.norm(np.diff(labels[:, :2], axis=0), axis=1))) / spacing
    leeway = np.diag([0.5**2, 0.5**2, 0.025**2])  # how far the drift itself may change within the span
    for index in range(len(labels)):
        near = measured[slice(*np.searchsorted(travelled[measured], travelled[index] + DRIFT_SPAN * np.array([-4, 4])))]
        if len(near) < 3:
            continue
        offsets, covariances = sightings.offsets[near], sightings.covariances[near]
        closeness = np.exp(-(((travelled[near] - travelled[index]) / DRIFT_SPAN) ** 2) / 2)
        mean = np.median(offsets, 0)
        for _ in range(2):
            weights = closeness / (1 + mahalanobis(offsets - mean, covariances + leeway) / 6) ** 2
            precisions = np.linalg.inv(covariances) * weights[:, None, None]
            pull = np.einsum("nij,nj->i", precisions, offsets[:, PLANAR])
            mean[PLANAR] = np.linalg.solve(precisions.sum(0) + np.diag([0.05, 0.05, 20]), pull)
        known[index] = weights.sum() > 1
        drift[index, PLANAR] = mean[PLANAR] * min(1.0, weights.sum())
    return drift, known


def _contradicting(labels: Array, elsewhere: Array) -> Array:
    """Keyframes of a stretch that is certainly of another place than its labels say: sight traces a route there."""
    certain = np.flatnonzero(np.linalg.norm(elsewhere, axis=1) > MAX_LABEL_ERROR_M)
    result = np.zeros(len(elsewhere), bool)
    for run in np.lib.stride_tricks.sliding_window_view(certain, 3) if len(certain) >= 3 else []:
        as_labelled, as_seen = pdist(labels[run]), pdist(labels[run] + elsewhere[run])
        if run[-1] - run[0] <= 8 * STRIDE and abs(as_seen - as_labelled).max() < 4:
            result[max(0, run[0] - 2 * STRIDE) : run[-1] + 2 * STRIDE] = True
    return result


def _nearest(poses: Array, queries: Array, spacing: float) -> tuple[Array, Array]:
    """For each query the pose that is most like it, and a weight that falls from 1 to 0 with the distance."""
    distances, index = KDTree(view_keys(poses, VIEW_DEPTH_M)).query(view_keys(queries, VIEW_DEPTH_M))
    return index, np.clip(2 - distances / (DRIFT_SPAN * spacing), 0, 1)


def _wrapped(poses: Array) -> Array:
    return np.column_stack([poses[:, :3], wrap(poses[:, 3])])
