"""What methods and the tracker tell each other. All poses are the camera's; covariances are of x, y and yaw."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array, or_zero, wrap

PLANAR = [0, 1, 3]


class Gaussian(NamedTuple):
    pose: Array
    covariance: Array


@dataclass(frozen=True)
class Hypotheses:
    """Where the camera may be, likeliest first. What the weights lack of 1 is the chance of anywhere else."""

    poses: Array = field(default_factory=lambda: np.empty((0, 4)))
    covariances: Array = field(default_factory=lambda: np.empty((0, 3, 3)))
    weights: Array = field(default_factory=lambda: np.empty(0))

    def take(self, index: Array) -> "Hypotheses":
        return Hypotheses(self.poses[index], self.covariances[index], self.weights[index])


@dataclass(frozen=True)
class Motion:
    step: Array  # forward, left and turn, in the camera's last frame
    covariance: Array
    novelty: float  # how much the view has changed; at 1 it is a new piece of evidence
    doubt: float = 0.0  # the chance that the camera is now somewhere else altogether
    nearness: float = 0.0  # of the shore, if the step's length was judged from how far off the prior has it
    look: bool = True  # False if the step is so small and sure that an observation would add nothing


class Refinement(NamedTuple):
    """A finer measurement of the likeliest pose."""

    gaussian: Gaussian
    worth: float  # what it adds to that pose's log-likelihood
    refutes: bool  # whether it started elsewhere, and explains the image better from there


@dataclass(frozen=True)
class Observation:
    poses: Array
    covariances: Array
    scores: Array  # the log-likelihood of the image at each pose
    none: float  # and at none of them
    map_covariance: Array  # the error that every look at this part of the map shares, so that none averages it out
    refinement: Refinement | None = None
    worth: Array | None = None  # each pose's log-likelihood ratio for a tracker, if less than the scores say
    places: Array | None = None  # the place of each pose, if the method classifies


def difference(first: Array, second: Array) -> Array:
    """First minus second. Yaws that are not known do not differ."""
    apart = first - second
    apart[..., 3] = or_zero(wrap(apart[..., 3]))
    return np.asarray(apart)


def turned(covariance: Array, yaw: Array) -> Array:
    """A covariance of forward, left and yaw, in the map's axes."""
    cos, sin = np.cos(or_zero(yaw)), np.sin(or_zero(yaw))
    turn = np.zeros((*np.shape(yaw), 3, 3))
    turn[..., 0, 0], turn[..., 0, 1], turn[..., 1, 0], turn[..., 1, 1], turn[..., 2, 2] = cos, -sin, sin, cos, 1
    return np.asarray(turn @ covariance @ turn.swapaxes(-1, -2))


def levered(covariance: Array, arm: Array) -> Array:
    """The covariance of a point at the end of a rigid arm, given in the map's axes."""
    lever = np.broadcast_to(np.eye(3), covariance.shape).copy()
    lever[..., 0, 2], lever[..., 1, 2] = -arm[..., 1], arm[..., 0]
    return np.asarray(lever @ covariance @ lever.swapaxes(-1, -2))


def mahalanobis(offsets: Array, covariances: Array) -> Array:
    """Squared."""
    planar = offsets[..., PLANAR]
    return np.asarray((planar * np.linalg.solve(covariances, planar[..., None])[..., 0]).sum(-1))


def blend(poses: Array, covariances: Array, weights: Array) -> Gaussian:
    """One Gaussian with the mean and the spread of a mixture."""
    weights, anchor = weights / weights.sum(), poses[weights.argmax()]
    offsets = difference(poses, anchor)
    mean = weights @ offsets
    spread = (offsets - mean)[:, PLANAR]
    return Gaussian(anchor + mean, np.einsum("n,nij->ij", weights, covariances) + spread.T * weights @ spread)


def fuse(poses: Array, covariances: Array, offsets: Array, noise: Array) -> Gaussian:
    """The Kalman update by measurements that lie `offsets` from the poses."""
    gain = covariances @ np.linalg.inv(covariances + noise)
    fused = poses.copy()
    fused[..., PLANAR] += (gain @ offsets[..., PLANAR, None])[..., 0]
    fused[..., 2] += offsets[..., 2]
    shrunk = covariances - gain @ covariances
    return Gaussian(fused, (shrunk + shrunk.swapaxes(-1, -2)) / 2)
