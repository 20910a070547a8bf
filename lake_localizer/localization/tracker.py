"""A Bayes filter over camera poses: a Kalman filter for each place that the camera may be at.

Across seasons the best match is often wrong, and the next frame repeats the mistake. So every hypothesis
has to earn its weight over some distance, against the standing one that the camera is somewhere else.
"""

import numpy as np

from lake_localizer.core.pose import Array, moved, or_zero
from lake_localizer.localization.belief import (
    PLANAR,
    Gaussian,
    Hypotheses,
    Motion,
    Observation,
    Refinement,
    blend,
    difference,
    fuse,
    levered,
    mahalanobis,
    turned,
)

MAX_HYPOTHESES = 40
NEW_HYPOTHESES = 12
SURE = 0.95
MIN_DOUBT = 1e-25  # however long all has gone well, this much contrary evidence lets a rival win
MAX_SETBACK = 18.0  # and this much, as a log-likelihood ratio, withholds the pose, which by then may have drifted
ON_THE_MAP = 0.5  # the chance that a camera that is "somewhere else" is at a mapped place
OFF_THE_MAP = -1.5  # the log-likelihood ratio of a hypothesis that no observed pose is near
GATE = 16.0  # squared standard deviations
SAME = 6.0
FAIR = 1.4  # a match with a lower log-likelihood ratio hardly moves a hypothesis, or sharpens it


class Tracker:
    def __init__(self) -> None:
        self.reset()

    def reset(self, seed: Gaussian | None = None) -> None:
        self.hypotheses, self._elsewhere = Hypotheses(), 1.0
        self._setback = 0.0
        if seed:
            self.hypotheses = Hypotheses(seed.pose[None], seed.covariance[None], np.array([SURE]))
            self._elsewhere = 1 - SURE

    def predict(self, motion: Motion) -> None:
        old = self.hypotheses
        poses = moved(old.poses, (motion.step[0], motion.step[1], 0), motion.step[2])
        # If the camera is nearer the shore than believed, the step was shorter than measured.
        stretch = np.tile(np.eye(3), (len(poses), 1, 1))
        ahead = or_zero(np.column_stack([np.cos(old.poses[:, 3]), np.sin(old.poses[:, 3])]))
        stretch[:, :2, :2] -= motion.nearness * (poses - old.poses)[:, :2, None] * ahead[:, None]
        covariances = levered(stretch @ old.covariances @ stretch.swapaxes(1, 2), poses - old.poses)
        covariances += turned(motion.covariance, poses[:, 3])
        doubt = max(motion.doubt, MIN_DOUBT)
        self._elsewhere += doubt * old.weights.sum()
        self.hypotheses = Hypotheses(poses, covariances, old.weights * (1 - doubt))

    def correct(self, observation: Observation, novelty: float = 1.0) -> None:
        """`novelty` tempers the evidence of a view that has been seen before."""
        worth = observation.scores - observation.none if observation.worth is None else observation.worth
        ratios = np.exp(np.clip(worth, -50, 50))
        kept = self._followed(observation, ratios, novelty)
        found = np.argsort(-ratios)[:NEW_HYPOTHESES]
        born = self._elsewhere * ON_THE_MAP * novelty * ratios[found] ** novelty / len(ratios)
        weights = np.concatenate([kept.weights, born])
        total = weights.sum() + self._elsewhere
        if len(kept.weights):
            lost_ground = np.log((self.hypotheses.weights.sum() + 1e-300) / (kept.weights.sum() + 1e-300))
            self._setback = float(np.clip(self._setback + lost_ground, 0, MAX_SETBACK + 3))
        poses = np.concatenate([kept.poses, observation.poses[found]])
        covariances = np.concatenate([kept.covariances, observation.covariances[found]])
        self.hypotheses = _distinct(Hypotheses(poses, covariances, weights / total))
        self._elsewhere /= total

    def weigh(self, likelihoods: Array) -> None:
        """Take in another sensor's opinion of each hypothesis, over that of anywhere else."""
        old = self.hypotheses
        total = float(old.weights @ likelihoods) + self._elsewhere
        weighed = Hypotheses(old.poses, old.covariances, old.weights * likelihoods / total)
        self.hypotheses = weighed.take(np.argsort(-weighed.weights))
        self._elsewhere /= total

    def estimate(self, reach: float) -> Gaussian | None:
        """The pose, if nearly all the weight lies within `reach` of the likeliest hypothesis."""
        if not len(self.hypotheses.weights) or self._setback > MAX_SETBACK:
            return None
        apart = np.linalg.norm(self.hypotheses.poses[:, :2] - self.hypotheses.poses[0, :2], axis=1)
        near = self.hypotheses.take(apart <= reach)
        if near.weights.sum() < SURE:
            return None
        best = blend(near.poses, near.covariances, near.weights)
        return best if best.covariance[0, 0] + best.covariance[1, 1] < reach**2 else None

    def _followed(self, observation: Observation, ratios: Array, novelty: float) -> Hypotheses:
        """Each hypothesis, weighed by the observed poses near it, and drawn to them as far as they are convincing."""
        old, count = self.hypotheses, len(self.hypotheses.weights)
        if not count:
            return old
        mine, theirs = _pairs_in_reach(old, observation)
        offsets = difference(observation.poses[theirs], old.poses[mine])
        nearness = np.exp(-mahalanobis(offsets, old.covariances[mine] + observation.covariances[theirs]) / 2)
        # The mean ratio around the hypothesis, with one made-up neighbour that stands for no match.
        neighbours = np.bincount(mine, nearness, count) + 0.1
        likelihoods = (np.bincount(mine, nearness * ratios[theirs], count) + 0.1 * np.exp(OFF_THE_MAP)) / neighbours

        noise = observation.covariances[theirs] / max(novelty, 1e-3)
        drawn = fuse(old.poses[mine], old.covariances[mine], offsets, noise)
        support = nearness * np.exp(np.minimum(observation.scores[theirs] - observation.none, 50))
        shares = support / (np.bincount(mine, support, count) + np.exp(FAIR) * neighbours)[mine]
        steps, shift = difference(drawn.pose, old.poses[mine]), np.zeros((count, 4))
        np.add.at(shift, mine, shares[:, None] * steps)
        changes = drawn.covariance - old.covariances[mine] + _outer(steps)
        covariances = old.covariances - _outer(shift)
        np.add.at(covariances, mine, shares[:, None, None] * changes)
        poses = old.poses + shift
        if observation.refinement:
            poses[0], covariances[0] = _refined(poses[0], covariances[0], observation.refinement, novelty)
            likelihoods[0] *= np.exp(observation.refinement.worth)
        return Hypotheses(poses, covariances, old.weights * likelihoods**novelty)


def _refined(pose: Array, covariance: Array, refinement: Refinement, novelty: float) -> Gaussian:
    fit = refinement.gaussian
    offset = difference(fit.pose, pose)
    if refinement.refutes:
        covariance = covariance + _outer(offset[None])[0]
    surprise = max(1.0, float(mahalanobis(offset, covariance + fit.covariance)) / 3)
    # Either may be at fault. If it goes on, it is the hypothesis, which must then be able to move.
    return fuse(
        pose, covariance * min(surprise, 4.0) ** novelty, offset, fit.covariance * surprise / max(novelty, 1e-3)
    )


def _outer(offsets: Array) -> Array:
    return np.asarray(offsets[:, PLANAR, None] * offsets[:, None, PLANAR])


def _pairs_in_reach(hypotheses: Hypotheses, observation: Observation) -> tuple[Array, ...]:
    own, other = (c[:, 0, 0] + c[:, 1, 1] for c in (hypotheses.covariances, observation.covariances))
    east, north = (hypotheses.poses[:, None, axis] - observation.poses[:, axis] for axis in (0, 1))
    return np.nonzero(east**2 + north**2 < GATE / 2 * (own[:, None] + other))


def _distinct(hypotheses: Hypotheses) -> Hypotheses:
    """Likeliest first, with each one's weight given to a likelier one that says the same."""
    order = np.argsort(-hypotheses.weights)
    ranked = hypotheses.take(order[hypotheses.weights[order] > 1e-12])
    poses, covariances, count = ranked.poses, ranked.covariances, len(ranked.weights)
    later, earlier = np.tril_indices(count, -1)
    offsets, spread = difference(poses[later], poses[earlier]), covariances[later] + covariances[earlier]
    close = np.flatnonzero(offsets[:, 0] ** 2 + offsets[:, 1] ** 2 < SAME * (spread[:, 0, 0] + spread[:, 1, 1]))
    close = close[mahalanobis(offsets[close], spread[close]) < SAME]
    owner = np.arange(count)
    for index, likelier in zip(later[close].tolist(), earlier[close].tolist(), strict=True):
        if owner[index] == index and owner[likelier] == likelier:
            owner[index] = likelier
    merged = Hypotheses(poses, covariances, np.bincount(owner, ranked.weights, count))
    order = np.argsort(-merged.weights)[:MAX_HYPOTHESES]
    return merged.take(order[merged.weights[order] > 0])
