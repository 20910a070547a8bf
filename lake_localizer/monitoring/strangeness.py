"""Things that are strange to the shore, such as a boat, where the other survey shows nothing strange.

Across real seasons most patches are hard to forecast, so such a thing hardly surprises more than a tree does.
"""

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.monitoring.sides import SAMPLE, SLACK, Side

USUAL_GAP = 0.5


def newly_strange(side: Side, other: Side) -> Array:
    """For each view and patch, by how many standard deviations it is rarer than all that may be the same spot."""
    result = np.zeros(side.points.shape[:2])
    if not (len(side.tokens) and len(other.tokens)):
        return result
    own, theirs = _rarity(side), _rarity(other)
    for index, camera in enumerate(side.views.cameras):
        if len(partners := other.partners(camera)):
            possible = other.gaps(side.points[index], camera, partners) <= SLACK
            rarest = np.where(possible, theirs[partners].ravel(), -np.inf).max(1)
            result[index] = np.where(possible.any(1), own[index] - rarest - USUAL_GAP, 0)
    return result.clip(0)


def _rarity(side: Side) -> Array:
    """How far each token is from the survey's usual ones, by Mahalanobis."""
    mean, variances, axes = side.principal_axes(list(range(0, len(side.tokens), len(side.tokens) // SAMPLE + 1)))
    whiten = axes / np.sqrt(variances + 0.02 * variances.mean())
    rarity = np.log([np.linalg.norm((grid - mean) @ whiten, axis=1) for grid in side.tokens])
    return (rarity - np.median(rarity)) / rarity.std()
