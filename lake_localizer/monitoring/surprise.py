"""How surprising each patch of one survey is, given the same spot in another.

Leaves, snow and light change the whole shore, so what they do to a token can be learned from the two surveys
themselves. What that cannot explain is a change of structure.
"""

from dataclasses import dataclass

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.core.progress import progress
from lake_localizer.localization.keyframes.encoder import COLUMNS, ROWS
from lake_localizer.localization.keyframes.geometry import GRID, PATCH_CENTRES, Optics, seen_from
from lake_localizer.localization.keyframes.method import KeyframeMethod
from lake_localizer.monitoring.views import Views, view_distances

COMPONENTS = 96
PARTNERS = 3
MAX_VIEW_DISTANCE_M = 4.5
SLACK = 1.3  # patches by which poses and depths may misplace a spot
DEPTH_DOUBT = (-0.08, -0.04, 0.0, 0.04)  # of a patch's nearness: at an edge it holds two depths
LEVEL = 0.0
WATER = -0.03  # rays below this slope show water
SAMPLE = 300


@dataclass
class Side:
    """The views of one survey, with their tokens and the ray and nearness of each patch."""

    views: Views
    tokens: Array
    points: Array

    def optics(self, index: int) -> Optics:
        optics = self.views.optics[index]
        assert optics
        return optics


def describe(views: Views, method: KeyframeMethod) -> Side:
    tokens, points = [], []
    frames = progress(
        views.survey.frames(views.numbers.tolist()), f"Describing {views.survey.name}", len(views.numbers)
    )
    for frame, camera, optics in zip(frames, views.cameras, views.optics, strict=True):
        assert optics
        tokens.append(method.tokens(frame).reshape(ROWS * COLUMNS, -1).astype(np.float16))
        points.append(np.column_stack([optics.rays(PATCH_CENTRES), method.nearness_at(camera, optics).ravel()]))
    return Side(views, np.array(tokens), np.array(points))


def partners_of(side: Side, other: Side) -> list[Array]:
    """For each view, the other survey's views that are most like it, best first."""
    partners = []
    for camera in side.views.cameras:
        distances = view_distances(other.views.cameras, camera)
        best = np.argsort(distances)[:PARTNERS]
        partners.append(best[distances[best] < MAX_VIEW_DISTANCE_M])
    return partners


def surprises(side: Side, other: Side, partners: list[Array]) -> Array:
    """In standard deviations, for each view and patch; NaN where the other survey does not show it."""
    result = np.full(side.points.shape[:2], np.nan)
    if not (paired := [index for index, found in enumerate(partners) if len(found)]):
        return result
    sample = paired[:: len(paired) // SAMPLE + 1]
    own, theirs = _main_components(side, sample), _main_components(other, [partners[index][0] for index in sample])

    def candidates(index: int) -> tuple[Array, Array]:
        """The partners' tokens, and how far each lies from where each patch should be."""
        gaps = []
        for partner in partners[index]:
            points = np.tile(side.points[index], (len(DEPTH_DOUBT), 1, 1))
            points[..., 2] = (points[..., 2] + np.array(DEPTH_DOUBT)[:, None]).clip(0)
            seen = seen_from(other.views.cameras[partner], points.reshape(-1, 3), side.views.cameras[index])
            spots = other.optics(partner).spots(seen).reshape(len(points), -1, 2)
            across, down = (abs(spots[..., i, None] - PATCH_CENTRES[:, i]) * GRID[i] for i in (0, 1))
            gap = np.maximum(across, down).min(0)
            gap[(abs(spots - 0.5) > 0.49).any((0, 2)) | (side.points[index, :, 1] < WATER)] = np.inf
            gaps.append(gap)
        return theirs[partners[index]].reshape(-1, theirs.shape[-1]), np.hstack(gaps)

    def misses(index: int, forecast: Array, whiten: Array) -> tuple[Array, Array]:
        tokens, gaps = candidates(index)
        found, expected = own[index, :, :-1] @ whiten, tokens @ forecast @ whiten
        # By angle, since by distance any rare thing would surprise, changed or not.
        unlike = 1 - _unit(found) @ _unit(expected).T
        unlike[gaps > SLACK] = np.inf
        return unlike.min(1), tokens[unlike.argmin(1)]

    # First from the patches that the poses pair, then from those that the first forecast pairs.
    first = [(gaps.min(1), tokens[gaps.argmin(1)]) for tokens, gaps in map(candidates, sample)]
    usual = _usual_change(own[sample], first)
    usual = _usual_change(own[sample], [misses(index, *usual) for index in sample])
    for index in paired:
        result[index] = misses(index, *usual)[0]
    result[np.isinf(result)] = np.nan
    for index in paired:
        if np.isfinite(result[index]).any():
            result[index] -= LEVEL * np.nanpercentile(result[index], 40)
    low, middle, high = np.nanpercentile(result, [16, 50, 84])
    return (result - middle) / max((high - low) / 2, 1e-6)


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


def _main_components(side: Side, sample: list[int]) -> Array:
    """Each token's main components, and a 1."""
    tokens = side.tokens[sample].reshape(-1, side.tokens.shape[-1]).astype(np.float32)
    mean = tokens.mean(0)
    axes = np.linalg.eigh((tokens - mean).T @ (tokens - mean))[1][:, -COMPONENTS:]
    return np.array([np.column_stack([(grid - mean) @ axes, np.ones(len(grid), np.float32)]) for grid in side.tokens])


def _usual_change(own: Array, pairs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The linear forecast of a token from its partner, and the matrix that whitens what the forecast misses."""
    known = np.isfinite(np.concatenate([cost for cost, _ in pairs]))
    given, wanted = np.concatenate([tokens for _, tokens in pairs])[known], own.reshape(-1, own.shape[-1])[known, :-1]
    forecast = np.linalg.solve(given.T @ given + np.eye(given.shape[1]), given.T @ wanted)
    variances, axes = np.linalg.eigh(np.cov((wanted - given @ forecast).T))
    return forecast.astype(np.float32), (axes / np.sqrt(variances.clip(0) + 0.01 * wanted.var())).astype(np.float32)
