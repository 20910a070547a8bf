"""A Gaussian mixture filter: a Kalman filter for each place that the camera may be at, and the chance of none."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.gaussians import Gaussian, blend, difference, mahalanobis
from lake_localizer.localization.filter.hypotheses import GATE, Hypotheses, Reading

MAX_HYPOTHESES, MAX_BIRTHS = 30, 12
SURE = 0.99  # the weight that one place needs to be the answer
# The most weight for a rival, once it has been likelier than anywhere else. It looks like the likeliest place,
# and which of the two matches better depends on the season, and stays the same from view to view.
MAX_RIVAL = 1e-4
RIVAL_REACHES = 3.0  # a hypothesis that is nearer than this sees the same things, and is no look-alike
MIN_JUMP = 1e-9  # per step; it bounds how much contrary evidence a long, good run can outlast
SLIP = 1e-4  # the chance, per independent view, that the motion was wrong by far more than its covariance
# The chance that a camera at none of the hypotheses is at a mapped place: after a start or a jump, and at the least.
ON_THE_MAP, STILL_ON_THE_MAP = 0.5, 0.02
OVERLOOKED = 0.7  # the chance that an independent view of a mapped place starts no hypothesis there
MISS = -1.5  # the log-likelihood ratio of a hypothesis that no measurement is near
PROOF = 8.0  # wrong places hardly reach this log-likelihood ratio, so what is beyond it counts at once
OUTLIER, OUTLIER_SIGMAS = 0.01, 3.0  # this share of the right matches err by so many times their sigma
FAULTY = 0.1  # the chance that a sensor's reading has nothing to do with the pose
NEWS = 0.5  # how much of a reading is news after an independent view, so that a miss of sight outweighs it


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

    def with_outliers(self) -> "Measurements":
        """And the strong ones again, wider and less likely: a place can be recognized, and its pose still be off."""
        strong = self.log_ratios + np.log(OUTLIER) > MISS
        wide = (
            self.poses[strong],
            OUTLIER_SIGMAS**2 * self.covariances[strong],
            self.log_ratios[strong] + np.log(OUTLIER),
        )
        return Measurements(*map(np.concatenate, zip(self, wide, strict=True)))


class MixtureFilter:
    def __init__(self, reach: float, places: float) -> None:
        """Poses within `reach` of each other are one place, and the map has so many `places`."""
        self.reach, self._places = reach, places
        self.reset()

    def reset(self, seed: Gaussian | None = None) -> None:
        self.hypotheses, self._elsewhere = Hypotheses(), 1.0
        self._on_the_map, self._contested = ON_THE_MAP, False
        self._unsensed = 1.0  # the share of elsewhere that no fix has yet been compared with
        self._novelty = 1.0  # since the last update
        self.motion: Motion | None = None  # the last
        if seed:
            self.hypotheses = Hypotheses.of(seed.pose[None], seed.covariance[None], np.array([SURE]))
            self._elsewhere = 1 - SURE

    @property
    def certainty(self) -> float:
        """The weight at the likeliest place."""
        return float(self.hypotheses.weights[self._at_likeliest()].sum())

    def estimate(self) -> Gaussian | None:
        """The likeliest place, if it is sure."""
        return None if self._contested else self.likeliest(SURE)

    def likeliest(self, certainty: float) -> Gaussian | None:
        if self.certainty < certainty:
            return None
        near = self.hypotheses.take(self._at_likeliest())
        return blend(near.poses, near.covariances, near.weights)

    def predict(self, motion: Motion) -> None:
        self.hypotheses = self.hypotheses.moved(motion.step, motion.covariance, motion.inverse_depth)
        self.motion, self._novelty = motion, min(1.0, self._novelty + motion.novelty)
        self.jump(max(motion.p_jump, MIN_JUMP))

    def jump(self, chance: float) -> None:
        """Allow for the camera being somewhere else altogether."""
        old = self.hypotheses
        self._elsewhere += (jumped := chance * old.weights.sum())
        self._on_the_map += (ON_THE_MAP - self._on_the_map) * jumped / self._elsewhere
        self._unsensed += (1 - self._unsensed) * jumped / self._elsewhere
        self.hypotheses = old.weighed(old.weights * (1 - chance))

    def update(self, measured: Measurements) -> None:
        old, novelty, self._novelty = self.hypotheses, max(self._novelty, 1e-3), 0.0
        count, options = len(measured.poses), measured.with_outliers()
        apart = np.hypot(*(old.poses[:, None, axis] - options.poses[:, axis] for axis in (0, 1)))
        agreement = self._agreement(options, apart)

        # Each hypothesis takes the measurement that supports it most, as far as that is likelier than chance.
        support = agreement + options.log_ratios
        taken, log_ratios = support.argmax(1), support.max(1)
        trust = 1 / (1 + np.exp(-log_ratios.clip(-30)))
        updated = old.updated(options.poses[taken], options.covariances[taken] / novelty, trust)
        weights = old.weights * np.exp(novelty * log_ratios.clip(MISS))

        # A measurement also starts a hypothesis: for a camera that was elsewhere, or whose motion slipped. A slip
        # takes its weight from the hypothesis that slipped, so that it gains nothing on another place.
        tempered = novelty * measured.log_ratios + (1 - novelty) * (measured.log_ratios - PROOF).clip(0)
        gains = measured.log_ratios - log_ratios.clip(MISS)[:, None]
        beside = (apart[:, :count] < self.reach) * (1 - np.exp(agreement[:, :count]))
        odds = SLIP * novelty * beside * (gains > 0) * np.exp(gains)
        slipped = odds / (1 + odds.sum(1, keepdims=True))
        weights *= 1 - slipped.sum(1)
        born = novelty * self._elsewhere * self._on_the_map / self._places * np.exp(tempered)
        self._on_the_map = max(STILL_ON_THE_MAP, self._on_the_map * OVERLOOKED**novelty)
        born += old.weights @ slipped * np.exp(novelty * measured.log_ratios)
        new = _peaks(measured.poses, born, self.reach / 2)
        self._keep(updated.weighed(weights), Hypotheses.of(measured.poses[new], measured.covariances[new], born[new]))

    def sense(self, reading: Reading, seconds: float, moves: bool, may_start: bool) -> None:
        """Take in a sensor's reading, so long after its last. Hypotheses that it contradicts keep their poses."""
        old, novelty = self.hypotheses, self.motion.novelty if self.motion else 0.0
        likelihoods = reading.likelihoods(old.poses, old.covariances, FAULTY)
        sensed = old.sensed(reading, seconds, moves).weighed(old.weights * likelihoods ** (NEWS * novelty))
        # A camera at none of the hypotheses is where a sound GPS says, on the map or not.
        share = (1 - FAULTY) * max(self._unsensed, min(1.0, novelty) / 2) if may_start else 0.0
        born = Hypotheses.at(reading, share * self._elsewhere)
        self._elsewhere, self._unsensed = self._elsewhere * (1 - share), 0.0 if may_start else self._unsensed
        self._keep(sensed, born)

    def _keep(self, old: Hypotheses, born: Hypotheses) -> None:
        """The likeliest of these, with weights that are chances again."""
        merged = old.joined(born).merged()
        total = float(merged.weights.sum()) + self._elsewhere
        weights = merged.weights / total
        order = np.argsort(-weights, kind="stable")[: min(MAX_HYPOTHESES, (weights > MIN_JUMP / 1e3).sum())]
        self.hypotheses, self._elsewhere = merged.weighed(weights).take(order), self._elsewhere / total
        rival = self.hypotheses.weights[~self._at_likeliest(RIVAL_REACHES)].max(initial=0)
        self._contested = rival > MAX_RIVAL and (self._contested or rival > self._elsewhere)

    def _at_likeliest(self, reaches: float = 1.0) -> Array:
        poses = self.hypotheses.poses
        return np.asarray(np.linalg.norm(poses[:, :2] - poses[:1, :2], axis=1) <= reaches * self.reach)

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
