"""A Gaussian mixture filter: a Kalman filter for each place that the camera may be at, and the chance of none."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array, moved, or_zero
from lake_localizer.geometry.gaussians import Gaussian, blend, difference, fuse, levered, mahalanobis, outer, turned

MAX_HYPOTHESES, MAX_BIRTHS = 30, 12
SURE = 0.99  # the weight that one place needs to be the answer
MIN_JUMP = 1e-9  # per step; it bounds how much contrary evidence a long, good run can outlast
SLIP = 1e-4  # the chance, per independent view, that the motion was wrong by far more than its covariance
ON_THE_MAP = 0.5  # the chance that a camera at none of the hypotheses is at a mapped place
MISS = -1.5  # the log-likelihood ratio of a hypothesis that no measurement is near
PROOF = 8.0  # wrong places hardly reach this log-likelihood ratio, so what is beyond it counts at once
GATE = 6.0  # squared sigmas within which a measurement fully supports a hypothesis, and two hypotheses are one


@dataclass(frozen=True)
class Motion:
    step: Array  # forward, left, up and turn, in the camera's last level frame
    covariance: Array
    p_jump: float = 0.0  # the chance that the camera is now somewhere else altogether
    novelty: float = 1.0  # how much of the view is new; measurements of one view repeat their errors
    inverse_depth: float = 0.0  # of the scene, if the step's length was judged from how far off the belief has it


class Measurements(NamedTuple):
    """Places at which a frame may have been taken, a row each."""

    poses: Array
    covariances: Array
    log_ratios: Array  # of the frame's likelihood there, over that at a place that is not in the map


@dataclass(frozen=True)
class Hypotheses:
    """Likeliest first. What the weights lack of 1 is the chance of anywhere else."""

    poses: Array = field(default_factory=lambda: np.empty((0, 4)))
    covariances: Array = field(default_factory=lambda: np.empty((0, 3, 3)))
    weights: Array = field(default_factory=lambda: np.empty(0))

    def take(self, index: Array) -> "Hypotheses":
        return Hypotheses(self.poses[index], self.covariances[index], self.weights[index])


class MixtureFilter:
    def __init__(self, reach: float, places: float) -> None:
        """Poses within `reach` of each other are one place, and the map has so many `places`."""
        self.reach, self._places = reach, places
        self.reset()

    def reset(self, seed: Gaussian | None = None) -> None:
        self.hypotheses, self._elsewhere = Hypotheses(), 1.0
        self.novelty = self.last_novelty = 1.0  # since the last update, and before it
        if seed:
            self.hypotheses = Hypotheses(seed.pose[None], seed.covariance[None], np.array([SURE]))
            self._elsewhere = 1 - SURE

    @property
    def certainty(self) -> float:
        """The weight at the likeliest place."""
        return float(self.hypotheses.weights[self._at_likeliest()].sum())

    def estimate(self) -> Gaussian | None:
        if self.certainty < SURE:
            return None
        near = self.hypotheses.take(self._at_likeliest())
        return blend(near.poses, near.covariances, near.weights)

    def predict(self, motion: Motion) -> None:
        old = self.hypotheses
        poses = moved(old.poses, motion.step[:3], motion.step[3])
        # If the camera is nearer the scene than believed, the step was shorter than measured.
        stretch = np.tile(np.eye(3), (len(poses), 1, 1))
        ahead = or_zero(np.column_stack([np.cos(old.poses[:, 3]), np.sin(old.poses[:, 3])]))
        stretch[:, :2, :2] -= motion.inverse_depth * (poses - old.poses)[:, :2, None] * ahead[:, None]
        covariances = levered(stretch @ old.covariances @ stretch.swapaxes(1, 2), poses - old.poses)
        p_jump = max(motion.p_jump, MIN_JUMP)
        self._elsewhere += p_jump * old.weights.sum()
        self.hypotheses = Hypotheses(
            poses, covariances + turned(motion.covariance, old.poses[:, 3]), old.weights * (1 - p_jump)
        )
        self.novelty = min(1.0, self.novelty + motion.novelty)

    def update(self, measured: Measurements) -> None:
        old, novelty, self.novelty = self.hypotheses, max(self.novelty, 1e-3), 0.0
        self.last_novelty = novelty
        apart = np.hypot(*(old.poses[:, None, axis] - measured.poses[:, axis] for axis in (0, 1)))
        agreement = self._agreement(measured, apart)

        # Each hypothesis takes the measurement that supports it most, as far as that is likelier than chance.
        support = agreement + measured.log_ratios
        taken, log_ratios = support.argmax(1), support.max(1)
        offsets = difference(measured.poses[taken], old.poses)
        fused = fuse(old.poses, old.covariances, offsets, measured.covariances[taken] / novelty)
        shifts, trust = difference(fused.pose, old.poses), 1 / (1 + np.exp(-log_ratios.clip(-30)))
        poses = old.poses + trust[:, None] * shifts
        trust = trust[:, None, None]
        covariances = old.covariances + trust * (fused.covariance - old.covariances + (1 - trust) * outer(shifts))
        weights = old.weights * np.exp(novelty * log_ratios.clip(MISS))

        # A measurement also starts a hypothesis: for a camera that was elsewhere, or whose motion slipped. A slip
        # takes its weight from the hypothesis that slipped, so that it gains nothing on another place.
        tempered = novelty * measured.log_ratios + (1 - novelty) * (measured.log_ratios - PROOF).clip(0)
        gains = measured.log_ratios - log_ratios.clip(MISS)[:, None]
        odds = SLIP * novelty * ((apart < self.reach) & (gains > 0)) * (1 - np.exp(agreement)) * np.exp(gains)
        slipped = odds / (1 + odds.sum(1, keepdims=True))
        weights *= 1 - slipped.sum(1)
        born = novelty * self._elsewhere * ON_THE_MAP / self._places * np.exp(tempered)
        born += old.weights @ slipped * np.exp(novelty * measured.log_ratios)
        new = _peaks(measured.poses, born, self.reach / 2)
        parts = (poses, measured.poses[new]), (covariances, measured.covariances[new]), (weights, born[new])
        self.hypotheses = _merged(Hypotheses(*map(np.concatenate, parts)))
        self.weigh(np.ones(len(self.hypotheses.weights)))

    def weigh(self, likelihoods: Array) -> None:
        """Take in a sensor's likelihood at each hypothesis, over that of anywhere else."""
        old = self.hypotheses
        total = float(old.weights @ likelihoods) + self._elsewhere
        weighed = Hypotheses(old.poses, old.covariances, old.weights * likelihoods / total)
        order = np.argsort(-weighed.weights, kind="stable")[
            : min(MAX_HYPOTHESES, (weighed.weights > MIN_JUMP / 1e3).sum())
        ]
        self.hypotheses, self._elsewhere = weighed.take(order), self._elsewhere / total

    def _at_likeliest(self) -> Array:
        poses = self.hypotheses.poses
        return np.asarray(np.linalg.norm(poses[:, :2] - poses[:1, :2], axis=1) <= self.reach)

    def _agreement(self, measured: Measurements, apart: Array) -> Array:
        """(hypotheses, measurements): 0 within the gate, and beyond it the log of a Gaussian's tail."""
        own, other = (each[:, 0, 0] + each[:, 1, 1] for each in (self.hypotheses.covariances, measured.covariances))
        mine, theirs = np.nonzero(apart**2 < 5 * GATE * (own[:, None] + other))
        offsets = difference(measured.poses[theirs], self.hypotheses.poses[mine])
        errors = mahalanobis(offsets, self.hypotheses.covariances[mine] + measured.covariances[theirs])
        agreement = np.full(apart.shape, -np.inf)
        agreement[mine, theirs] = np.minimum(0, (GATE - errors) / 2)
        return agreement


def _peaks(poses: Array, weights: Array, radius: float) -> Array:
    """The heaviest, each more than `radius` from any heavier one."""
    order = np.argsort(-weights)[: 10 * MAX_BIRTHS]
    places = poses[order, 0] + 1j * poses[order, 1]
    return np.asarray(order[~np.tril(abs(places[:, None] - places) < radius, -1).any(1)][:MAX_BIRTHS])


def _merged(hypotheses: Hypotheses) -> Hypotheses:
    """With each one's weight given to a likelier one that says the same."""
    ranked = hypotheses.take(np.argsort(-hypotheses.weights, kind="stable"))
    poses, covariances, count = ranked.poses, ranked.covariances, len(ranked.weights)
    later, earlier = np.tril_indices(count, -1)
    offsets, spread = difference(poses[later], poses[earlier]), covariances[later] + covariances[earlier]
    close = np.flatnonzero(offsets[:, 0] ** 2 + offsets[:, 1] ** 2 < GATE * (spread[:, 0, 0] + spread[:, 1, 1]))
    close = close[mahalanobis(offsets[close], spread[close]) < GATE]
    owner = np.arange(count)
    for index, likelier in zip(later[close].tolist(), earlier[close].tolist(), strict=True):
        if owner[index] == index and owner[likelier] == likelier:
            owner[index] = likelier
    return Hypotheses(poses, covariances, np.bincount(owner, ranked.weights, count))
