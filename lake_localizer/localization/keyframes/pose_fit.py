"""The camera's pose, from where the patches of nearby keyframes turn up in the image."""

from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.belief import Gaussian, difference
from lake_localizer.localization.keyframes.encoder import COLUMNS, DIMENSIONS, ROWS, SCALE
from lake_localizer.localization.keyframes.geometry import GRID, seen_from, solve_pose
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.localization.keyframes.matcher import Matcher, summit
from lake_localizer.localization.keyframes.search import Candidates

KEYFRAMES = 8
MIN_COSINE = 0.15
MIN_MATCHES = 20
PATCH_NOISE = 0.012  # radians, for a perfect match
LEEWAY = np.array([3.0, 3.0, 0.3, 0.03, 0.02, 0.2])
INFLATION = 3.0  # neighbouring patches and keyframes share their errors
ON_TARGET_BY_CHANCE, ON_TARGET_AT_BEST = 0.16, 0.8
MIN_GAIN = 0.5
_WINDOW = np.array([down * COLUMNS + right for down in (-1, 0, 1) for right in (-1, 0, 1)])


class Fit(NamedTuple):
    gaussian: Gaussian
    quality: float  # the share of the matches that are more than chance
    keyframes: Array


def nearest_views(keyframes: KeyframeMap, pose: Array, among: Array, scores: Array) -> Array:
    """The keyframes to fit to: of those that show what this pose would see, the best matches."""
    apart = difference(keyframes.poses[among], pose)
    beside = apart[:, 1] * np.cos(pose[3]) - apart[:, 0] * np.sin(pose[3])
    nearness = keyframes.nearness[among]
    aside = np.maximum(abs(beside * nearness + apart[:, 3]), np.hypot(apart[:, 0], apart[:, 1]) * nearness / 2)
    usable = np.flatnonzero(aside < 0.3)
    return np.asarray(among[usable[np.argsort(-scores[usable] * (1 - aside[usable]))[:KEYFRAMES]]])


def fit_pose(
    query: Array, optics: Optics, start: Array, keyframes: KeyframeMap, views: Array, matcher: Matcher, rounds: int = 1
) -> Fit | None:
    points = keyframes.points[views].astype(float)
    view, patch = np.nonzero(np.isfinite(points[..., 2]))
    if len(view) < MIN_MATCHES:
        return None
    points, origins = points[view, patch], keyframes.poses[views][view]
    descriptors = keyframes.descriptors[views].reshape(len(views), -1, DIMENSIONS)[view, patch]
    cosines, fit = matcher.patches(query, descriptors), None
    for _ in range(rounds):
        cells = optics.spots(seen_from(start, points, origins)) * GRID
        visible = np.flatnonzero(((cells > 1) & (cells < GRID - 1)).all(1))
        spots, peaks = _peaks(cosines, visible, cells[visible].astype(int))
        good = peaks > MIN_COSINE
        if good.sum() < MIN_MATCHES:
            return None
        sigmas = np.repeat(PATCH_NOISE / peaks[good, None], 2, axis=1)
        used = visible[good]
        solved, _ = solve_pose(start, points[used], origins[used], optics.rays(spots[good]), sigmas, LEEWAY)
        # Chance matches scatter evenly around the expected cells. They would hold the pose back, and then confirm it.
        on_target = np.average((abs(spots * GRID - cells[visible])[good] < 0.6).all(1), weights=peaks[good] ** 2)
        real = float(np.clip((on_target - ON_TARGET_BY_CHANCE) / (ON_TARGET_AT_BEST - ON_TARGET_BY_CHANCE), 0.05, 1))
        pose = start + difference(solved.pose, start) / max(real, MIN_GAIN)
        fit, start = Fit(Gaussian(pose, solved.covariance * INFLATION / real**2), real, views), solved.pose
    return fit


def fit_from(
    query: Array, optics: Optics, start: Array, keyframes: KeyframeMap, found: Candidates, matcher: Matcher
) -> Fit | None:
    """From a match's own pose, which is rougher than a tracked one."""
    views = nearest_views(keyframes, start, found.keyframes, found.cosines)
    return fit_pose(query, optics, start, keyframes, views, matcher, rounds=2)


def _peaks(cosines: Array, visible: Array, cells: Array) -> tuple[Array, Array]:
    """The best match beside each expected cell: its spot and its cosine."""
    expected = cells[:, 1] * COLUMNS + cells[:, 0]
    best = expected + _WINDOW[cosines[visible[:, None], expected[:, None] + _WINDOW].argmax(1)]
    row, column = np.divmod(best, COLUMNS)
    across, along = (column > 0) & (column < COLUMNS - 1), ((row > 0) & (row < ROWS - 1)) * COLUMNS
    peak = cosines[visible, best]
    right = summit(cosines[visible, best - across], peak, cosines[visible, best + across])
    down = summit(cosines[visible, best - along], peak, cosines[visible, best + along])
    spots = (np.column_stack([column + right, row + down]) + 0.5) / GRID
    return spots, peak / SCALE**2


def nearness_in_view(keyframes: KeyframeMap, views: Array, pose: Array, optics: Optics, usual: Array) -> Array:
    """The nearness of each patch of the image, as the map has it, or else the usual one."""
    points = keyframes.points[views].astype(float)
    view, patch = np.nonzero(np.isfinite(points[..., 2]))
    seen = seen_from(pose, points[view, patch], keyframes.poses[views][view])
    cells = np.floor(optics.spots(seen) * GRID).astype(int)
    inside = ((cells >= 0) & (cells < GRID)).all(1)
    cell = cells[inside, 1] * COLUMNS + cells[inside, 0]
    counts, sums = (np.bincount(cell, weights, ROWS * COLUMNS) for weights in (None, seen[inside, 2]))
    typical = np.median(seen[inside, 2]) if inside.any() else np.median(usual)
    return np.asarray(np.where(counts > 0, sums / counts.clip(1), typical).reshape(ROWS, COLUMNS))
