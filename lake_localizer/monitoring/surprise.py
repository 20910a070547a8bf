"""How surprising each patch of one survey is, given the same spot in another.

Leaves, snow and light change the whole shore, so what they do to a token can be learned from the two surveys
themselves. What that cannot explain is a change of structure.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from lake_localizer.core.pose import Array, moved
from lake_localizer.localization.keyframes.encoder import PATCH_CENTRES
from lake_localizer.monitoring.sides import PARTNERS, SAMPLE, SLACK, Side

COMPONENTS, KINDS = 160, 8  # of a token: to compare it, and to tell roughly what it shows
SLIPS_M = (-3.0, -1.5, 1.5, 3.0)  # along the shore, in case a view's pose is off
STRETCH = 5  # views


class UsualChange(NamedTuple):
    forecast: Array  # of a token from its partner, linearly
    whiten: Array  # what the forecast misses


def surprises(side: Side, other: Side) -> Array:
    """In standard deviations, for each view and patch; NaN where the other survey does not show it."""
    cameras, result = side.views.cameras, np.full(side.points.shape[:2], np.nan)
    paired = [index for index, camera in enumerate(cameras) if len(other.partners(camera))]
    if len(paired) < PARTNERS:
        return result
    sample = paired[:: len(paired) // SAMPLE + 1]
    own = _main_components(side, sample)
    theirs = _main_components(other, [other.partners(cameras[index])[0] for index in sample])

    def unlike(index: int, usual: UsualChange | None, slip: float = 0.0) -> tuple[Array, Array]:
        """How unlike each patch is to the best that may be the same spot, and that one's token."""
        camera = moved(cameras[index], (0, slip, 0))
        if not len(partners := other.partners(camera)):
            return np.full(len(PATCH_CENTRES), np.nan), own[index]
        tokens = theirs[partners].reshape(-1, theirs.shape[-1])
        costs = other.gaps(side.points[index], camera, partners)
        if usual:  # by angle, since by distance any rare thing would surprise, changed or not
            cosines = _unit(own[index, :, :-1] @ usual.whiten) @ _unit(tokens @ usual.forecast @ usual.whiten).T
            costs = np.where(costs <= SLACK, 1 - cosines, np.inf)
        return np.where(np.isinf(best := costs.min(1)), np.nan, best), tokens[costs.argmin(1)]

    usual = None
    for _ in range(2):  # from the patches that the poses pair, then from those that the first forecast pairs
        usual = _usual_change(own[sample], [unlike(index, usual) for index in sample])
    result[paired] = [unlike(index, usual)[0] for index in paired]
    levels = _levels(result)
    for index in np.flatnonzero(levels > np.quantile(levels[paired], 0.75)):
        if np.isfinite(levels[index]):
            tries = np.array([result[index], *(unlike(index, usual, slip)[0] for slip in SLIPS_M)])
            result[index] = tries[_levels(tries).argmin()]
    return _standing_out(_standardized(result, own))


def _levels(rows: Array) -> Array:
    """The mean of each row; infinite if too little of it is known."""
    counts = np.isfinite(rows).sum(1)
    return np.where(counts > rows.shape[1] / 4, np.nansum(rows, 1) / counts.clip(1), np.inf)


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


def _main_components(side: Side, sample: list[int]) -> Array:
    """Each token's main components, and a 1."""
    mean, _, axes = side.principal_axes(sample)
    axes = axes[:, -COMPONENTS:]
    return np.array([np.column_stack([(grid - mean) @ axes, np.ones(len(grid), np.float32)]) for grid in side.tokens])


def _regression(given: Array, wanted: Array) -> Array:
    return np.linalg.solve(given.T @ given + np.eye(given.shape[1]), given.T @ wanted).astype(np.float32)


def _usual_change(own: Array, pairs: list[tuple[Array, Array]]) -> UsualChange:
    costs, partners = map(np.concatenate, zip(*pairs, strict=True))
    given, wanted = partners[np.isfinite(costs)], own.reshape(-1, own.shape[-1])[np.isfinite(costs), :-1]
    forecast = _regression(given, wanted)
    variances, axes = np.linalg.eigh(np.cov((wanted - given @ forecast).T))
    return UsualChange(forecast, (axes / np.sqrt(variances.clip(0) + 0.01 * wanted.var())).astype(np.float32))


def _standardized(unlike: Array, tokens: Array) -> Array:
    """Foliage differs more from day to day than lawn does, so each patch is measured against its like."""
    known, tokens = np.isfinite(unlike), tokens[..., -KINDS - 1 :]
    excess: Array = unlike - tokens @ _regression(tokens[known], unlike[known])
    low, middle, high = np.percentile(excess[known], [16, 50, 84])
    return (excess - middle) / max((high - low) / 2, 1e-6)


def _standing_out(surprises: Array) -> Array:
    """Where the boats passed at other distances the whole view surprises, so a change must stand out from it."""
    if not (judged := np.isfinite(surprises).any(1)).any():
        return surprises
    low, middle = uniform_filter1d(np.nanpercentile(surprises[judged], [16, 50], axis=1), STRETCH)[..., None]
    spread = (middle - low) / max(np.median(middle - low), 1e-6)
    surprises[judged] = (surprises[judged] - middle) / ((1 + spread) / 2)
    return surprises
