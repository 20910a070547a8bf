"""A Kalman filter for each place that the camera may be at. Its state is the pose and the sensors' biases."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array, moved, or_zero
from lake_localizer.geometry.gaussians import PLANAR, difference, inverse, mahalanobis, turned

GATE = 6.0  # squared sigmas within which a measurement fully supports a hypothesis, and two hypotheses are one
SENSOR_GATE = 12.0  # squared sigmas that a sound sensor is beyond for a quarter of a percent of the time
BIAS_MEMORY_S = 200.0  # a sensor's bias is a Gauss-Markov process
UNKNOWN = 1e6  # the variance of what a sensor does not measure
RANDOM_YAW = np.pi**2 / 3  # its variance


class Reading(NamedTuple):
    """What a sensor says of the camera. Both covariances are zero along the axes that it does not measure."""

    pose: Array
    covariance: Array  # of its bias, which drifts slowly
    noise: Array  # of the error that is new each second

    @property
    def axes(self) -> Array:
        return np.asarray(self.covariance.diagonal() > 0)

    @property
    def spread(self) -> Array:
        """The covariance of its whole error."""
        return np.asarray(self.covariance + self.noise + np.diag(UNKNOWN * ~self.axes))

    def offsets(self, poses: Array) -> Array:
        return np.where(np.insert(self.axes, 2, False), difference(self.pose, poses), 0.0)

    def errors(self, poses: Array, covariances: Array) -> Array:
        """Squared sigmas."""
        return mahalanobis(self.offsets(poses), covariances + self.spread)

    def likelihoods(self, poses: Array, covariances: Array, faulty: float) -> Array:
        """At each pose, over that at a pose anywhere else. `faulty` is the chance that the reading is arbitrary."""
        return np.asarray(1 + np.exp(-self.errors(poses, covariances) / 2) / faulty)


@dataclass(frozen=True)
class Hypotheses:
    """Likeliest first. What the weights lack of 1 is the chance of anywhere else."""

    poses: Array = field(default_factory=lambda: np.empty((0, 4)))
    # Of x, y and yaw, each in its own sigmas, so that a fix that is declared poor does not taint the next.
    biases: Array = field(default_factory=lambda: np.empty((0, 3)))
    joint: Array = field(default_factory=lambda: np.empty((0, 6, 6)))  # the covariance of x, y, yaw and the biases
    weights: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, poses: Array, covariances: Array, weights: Array) -> "Hypotheses":
        joint = np.tile(np.eye(6), (len(poses), 1, 1))
        joint[:, :3, :3] = covariances
        return cls(poses, np.zeros((len(poses), 3)), joint, weights)

    @classmethod
    def at(cls, fix: Reading, weight: float) -> "Hypotheses":
        """One whose error is that of this fix."""
        covariance = fix.covariance + fix.noise + np.diag(RANDOM_YAW * ~fix.axes)
        born = cls.of(fix.pose[None], covariance[None], np.array([weight]))
        born.joint[0, :3, 3:] = -(root := _root(fix))
        born.joint[0, 3:, :3] = -root.T
        return born

    @property
    def covariances(self) -> Array:
        return self.joint[:, :3, :3]

    def take(self, index: Array) -> "Hypotheses":
        return Hypotheses(*(values[index] for values in vars(self).values()))

    def joined(self, other: "Hypotheses") -> "Hypotheses":
        return Hypotheses(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def weighed(self, weights: Array) -> "Hypotheses":
        return Hypotheses(self.poses, self.biases, self.joint, weights)

    def moved(self, step: Array, covariance: Array, inverse_depth: float) -> "Hypotheses":
        """With `inverse_depth`, the step's length was judged from how far off the belief has the scene."""
        poses, yaws = moved(self.poses, step[:3], step[3]), self.poses[:, 3]
        steps, jacobians = (poses - self.poses)[:, :2], np.tile(np.eye(6), (len(poses), 1, 1))
        # If the camera is nearer the scene than believed, the step was shorter than measured.
        ahead = or_zero(np.column_stack([np.cos(yaws), np.sin(yaws)]))
        jacobians[:, :2, :2] -= inverse_depth * steps[:, :, None] * ahead[:, None]
        jacobians[:, :2, 2] = steps[:, ::-1] * (-1, 1)
        joint = jacobians @ self.joint @ jacobians.swapaxes(1, 2)
        joint[:, :3, :3] += turned(covariance, yaws)
        return Hypotheses(poses, self.biases, joint, self.weights)

    def updated(self, poses: Array, covariances: Array, trust: Array) -> "Hypotheses":
        """By a measured pose for each, which is right with the chance `trust`. They take over its height."""
        offsets = difference(poses, self.poses)
        updated = self._corrected(np.eye(3, 6), offsets[:, PLANAR], covariances, trust)
        updated.poses[:, 2] += trust * offsets[:, 2]
        return updated

    def sensed(self, reading: Reading, seconds: float, moves: bool) -> "Hypotheses":
        """By a reading of the pose plus its bias, for those that it does not contradict.

        Unless it `moves` them, it corrects only their biases, as in a Schmidt filter.
        """
        kept = np.exp(-seconds / BIAS_MEMORY_S * np.append(np.zeros(3), reading.axes))
        biases, joint = self.biases * kept[3:], self.joint * np.outer(kept, kept) + np.diag(1 - kept**2)
        root = _root(reading)
        jacobian = np.hstack([np.diag(reading.axes), root])
        noise = reading.noise / np.clip(seconds, 1e-3, 1) + np.diag(UNKNOWN * ~reading.axes)
        offsets = reading.offsets(self.poses)
        offsets[:, PLANAR] -= biases @ root.T
        agrees = reading.errors(self.poses, self.covariances) < SENSOR_GATE
        # A step in the readings is one of the bias, and not of the boat.
        stepped = agrees & (mahalanobis(offsets, jacobian @ joint @ jacobian.T + noise) > SENSOR_GATE)
        joint[stepped, 3:, 3:] += np.diag(reading.axes)
        drifted = replace(self, biases=biases, joint=joint)
        return drifted._corrected(jacobian, offsets[:, PLANAR], noise, 1.0 * agrees, moves)

    def merged(self) -> "Hypotheses":
        """With each one's weight given to a likelier one that says the same."""
        ranked = self.take(np.argsort(-self.weights, kind="stable"))
        poses, covariances, count = ranked.poses, ranked.covariances, len(ranked.weights)
        later, earlier = np.tril_indices(count, -1)
        offsets, spread = difference(poses[later], poses[earlier]), covariances[later] + covariances[earlier]
        close = np.flatnonzero(offsets[:, 0] ** 2 + offsets[:, 1] ** 2 < GATE * (spread[:, 0, 0] + spread[:, 1, 1]))
        close = close[mahalanobis(offsets[close], spread[close]) < GATE]
        owner = np.arange(count)
        for index, likelier in zip(later[close].tolist(), earlier[close].tolist(), strict=True):
            if owner[index] == index and owner[likelier] == likelier:
                owner[index] = likelier
        return ranked.weighed(np.bincount(owner, ranked.weights, count))

    def _corrected(
        self, jacobian: Array, residuals: Array, noise: Array, trust: Array, moves: bool = True
    ) -> "Hypotheses":
        """The mean and the spread of the Kalman update, with the chance `trust`, and of no update."""
        across = self.joint @ jacobian.T
        gain = across @ inverse(jacobian @ across + noise)
        gain[:, :3] *= moves
        shifts, kept, share = gain @ residuals[..., None], np.eye(6) - gain @ jacobian, trust[:, None, None]
        fused = kept @ self.joint @ kept.swapaxes(1, 2) + gain @ noise @ gain.swapaxes(1, 2)
        joint = self.joint + share * (fused - self.joint + (1 - share) * shifts * shifts.swapaxes(1, 2))
        poses, shifts = self.poses.copy(), (share * shifts)[..., 0]
        poses[:, PLANAR] += shifts[:, :3]
        return Hypotheses(poses, self.biases + shifts[:, 3:], joint, self.weights)


def _root(reading: Reading) -> Array:
    """From a bias in its own sigmas to one in metres and radians."""
    unmeasured = np.diag(~reading.axes)
    return np.asarray(np.linalg.cholesky(reading.covariance + unmeasured) - unmeasured)
