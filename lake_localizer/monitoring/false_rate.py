"""How many peaks of a given score an unchanged shore has, estimated from the shore at hand.

Nearly all weak peaks are chance. Their scores follow a Gaussian, whose tail then tells how rare the strong ones are.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from lake_localizer.core.pose import Array

FITTED = 0.15  # the share of all peaks, from the best, that is fitted; weaker ones hide behind each other
USUAL_SIGMA, USUAL_WEIGHT = 0.34, 15  # a prior, for a shore that is short or has changed in many places
CLEAR = 2.3  # sigmas, below which a peak counts as chance
MAX_WEAK = 1.0  # the highest score that chance has given at the share FITTED
ROUNDS = 30


def expected_false(scores: Array, total: int) -> Array:
    """For each of the best scores of `total` peaks, in falling order: how many chance peaks reach it.

    Real changes push the chance peaks down the ranks, so they are a second, flat part of a mixture.
    """
    # From below, or a shore with hundreds of changes would take those for chance.
    weak = min(scores[: int(FITTED * total) + 1][-1], MAX_WEAK)
    chance = (scores < weak + (CLEAR + ndtri(FITTED)) * USUAL_SIGMA) * 1.0
    for _ in range(ROUNDS):
        ranks = (np.cumsum(chance) - chance / 2).clip(0.3)
        weights = chance * np.minimum(1, ranks / 10) * (ranks < FITTED * total) + 1e-9  # the first ranks are noisy
        quantiles = -ndtri((ranks / total).clip(max=0.5))
        middle, score = np.average([quantiles, scores], 1, weights)
        leverage = weights * (quantiles - middle)
        sigma = (leverage @ scores + USUAL_WEIGHT * USUAL_SIGMA) / (leverage @ quantiles + USUAL_WEIGHT)
        sigmas = middle + (scores - score) / sigma
        density = total * np.exp(-(sigmas**2) / 2) / (sigma * np.sqrt(2 * np.pi))
        real = (1 + np.sum(1 - chance)) / (scores[0] - score + sigma)
        chance = np.where(sigmas > CLEAR, density / (density + real), 1)
    return np.asarray(total * ndtr(-sigmas))
