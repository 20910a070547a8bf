"""The coarse stage: find the patches of nearby keyframes in the frame, and solve PnP. It holds in any season."""

from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.gaussians import difference
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.pnp import solve_pnp
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.keyframes.encoder import COLUMNS, DIMENSIONS, GRID, ROWS, SCALE
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.localization.keyframes.matcher import Matcher, summit

KEYFRAMES = 8
MAX_SHIFT = 0.3  # radians between two views whose patches still look alike
MIN_COSINE = 0.15  # the best of nine chance matches is about this
MIN_MATCHES = 20
PATCH_NOISE = 0.012  # radians, for a perfect match: a fifth of a patch
PRIOR_SIGMAS = np.array([3.0, 3.0, 0.1, 0.015, 0.015, 0.3])  # metres and radians: the water level, and waves
HANDHELD_SIGMAS = np.array([3.0, 3.0, 0.1, 0.1, 0.1, 0.3])  # for a camera whose tilt is not known
CORRELATED = 3.0  # neighbouring patches and keyframes, which make the same error
ON_TARGET = 0.6  # patches from the expected place
ON_TARGET_BY_CHANCE, ON_TARGET_AT_BEST = (2 * ON_TARGET / 3) ** 2, 0.8
_WINDOW = np.array([down * COLUMNS + right for down in (-1, 0, 1) for right in (-1, 0, 1)])


class CoarseFit(NamedTuple):
    camera: Pose3
    covariance: Array
    inlier_share: float  # of the matches, beyond chance
    keyframe: int  # the one that matches best
    matches: Array  # (N, 4): the normalized pixels of its patches, in the frame and in the keyframe


def nearest_views(keyframes: KeyframeMap, pose: Array, among: Array, scores: Array) -> Array:
    """The keyframes to fit to: of those that show what this pose would see, the best matches."""
    apart = difference(keyframes.poses[among], pose)
    beside = apart[:, 1] * np.cos(pose[3]) - apart[:, 0] * np.sin(pose[3])
    inverse_depths = keyframes.inverse_depths[among]
    shift = np.maximum(abs(beside * inverse_depths + apart[:, 3]), np.hypot(*apart[:, :2].T) * inverse_depths / 2)
    usable = np.flatnonzero(shift < MAX_SHIFT)
    return np.asarray(among[usable[np.argsort(-scores[usable] * (1 - shift[usable]))[:KEYFRAMES]]])


def fit_patches(
    query: Array,
    optics: Optics,
    start: Pose3,
    keyframes: KeyframeMap,
    views: Array,
    matcher: Matcher,
    rounds: int,
    prior: Array = PRIOR_SIGMAS,
) -> CoarseFit | None:
    points, view, patch = keyframes.patch_points(views)
    if len(view) < MIN_MATCHES:
        return None
    cosines = matcher.patches(query, keyframes.descriptors.reshape(-1, ROWS * COLUMNS, DIMENSIONS)[view, patch])
    fit = None
    for _ in range(rounds):
        cells = optics.project(points.seen_from(start)) * GRID
        visible = np.flatnonzero(((cells > 1) & (cells < GRID - 1)).all(1))
        pixels, peaks = _peaks(cosines, visible, cells[visible].astype(int))
        if (good := peaks > MIN_COSINE).sum() < MIN_MATCHES:
            return None
        used, pixels, peaks = visible[good], pixels[good], peaks[good]
        solved = solve_pnp(start, prior, points.take(used), optics.unproject(pixels), PATCH_NOISE / peaks, 3)
        # Chance matches scatter evenly around the expected cells. They confirm any start, so they add no certainty.
        on_target = (abs(pixels * GRID - cells[used]) < ON_TARGET).all(1)
        share = (np.average(on_target, weights=peaks**2) - ON_TARGET_BY_CHANCE) / (
            ON_TARGET_AT_BEST - ON_TARGET_BY_CHANCE
        )
        share = float(np.clip(share, 0.05, 1))
        best = int(np.bincount(view[used], peaks * on_target).argmax())
        shown = on_target & (view[used] == best)
        own = (np.column_stack(np.divmod(patch[used[shown]], COLUMNS))[:, ::-1] + 0.5) / GRID
        fit = CoarseFit(
            solved.camera, CORRELATED * solved.covariance / share**3, share, best, np.hstack([pixels[shown], own])
        )
        start = solved.camera
    return fit


def inverse_depths_at(keyframes: KeyframeMap, views: Array, camera: Pose3, optics: Optics) -> Array | None:
    """(ROWS, COLUMNS): that of each patch of a frame as these keyframes have it, or NaN; None if they show little."""
    seen = keyframes.patch_points(views)[0].seen_from(camera)
    cells = np.floor(optics.project(seen) * GRID).astype(int)
    inside = ((cells >= 0) & (cells < GRID)).all(1)
    if inside.sum() < MIN_MATCHES:
        return None
    cell = cells[inside, 1] * COLUMNS + cells[inside, 0]
    counts, sums = (np.bincount(cell, weights, ROWS * COLUMNS) for weights in (None, seen[inside, 2]))
    return np.asarray(np.where(counts > 0, sums / counts.clip(1), np.nan).reshape(ROWS, COLUMNS))


def _peaks(cosines: Array, visible: Array, cells: Array) -> tuple[Array, Array]:
    """The best match beside each expected cell: its normalized pixel and its cosine."""
    expected = cells[:, 1] * COLUMNS + cells[:, 0]
    best = expected + _WINDOW[cosines[visible[:, None], expected[:, None] + _WINDOW].argmax(1)]
    row, column = np.divmod(best, COLUMNS)
    across, along = (column > 0) & (column < COLUMNS - 1), ((row > 0) & (row < ROWS - 1)) * COLUMNS
    peak = cosines[visible, best]
    right = summit(cosines[visible, best - across], peak, cosines[visible, best + across])
    down = summit(cosines[visible, best - along], peak, cosines[visible, best + along])
    return (np.column_stack([column + right, row + down]) + 0.5) / GRID, peak / SCALE**2
