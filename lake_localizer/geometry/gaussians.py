"""Gaussians over planar poses. A pose is x, y, z and yaw; a covariance is of x, y and yaw."""

from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array, or_zero, wrap

PLANAR = [0, 1, 3]
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])
_MINORS = [(3 * rows + columns[:, None]).ravel() for rows in (_NEXT, _LAST) for columns in (_NEXT, _LAST)]


class Gaussian(NamedTuple):
    pose: Array
    covariance: Array


def inverse(matrices: Array) -> Array:
    """Of 3 × 3 matrices, by their adjugates. LAPACK wakes its threads for each, and takes twenty times as long."""
    flat = matrices.reshape(-1, 9)
    a, b, c, d = (flat[:, index] for index in _MINORS)
    adjugate = a * d - b * c
    return (adjugate / (flat[:, :3] * adjugate[:, ::3]).sum(1, keepdims=True)).reshape(matrices.shape)


def difference(first: Array, second: Array) -> Array:
    """First minus second. Yaws that are not known do not differ."""
    apart = first - second
    apart[..., 3] = or_zero(wrap(apart[..., 3]))
    return np.asarray(apart)


def outer(offsets: Array) -> Array:
    planar = offsets[..., PLANAR]
    return np.asarray(planar[..., :, None] * planar[..., None, :])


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
    return np.asarray((planar * (inverse(covariances) @ planar[..., None])[..., 0]).sum(-1))


def blend(poses: Array, covariances: Array, weights: Array) -> Gaussian:
    """One Gaussian with the mean and the spread of a mixture."""
    weights, anchor = weights / weights.sum(), poses[weights.argmax()]
    offsets = difference(poses, anchor)
    mean = weights @ offsets
    return Gaussian(anchor + mean, np.einsum("n,nij->ij", weights, covariances + outer(offsets - mean)))


def fuse(poses: Array, covariances: Array, offsets: Array, noise: Array) -> Gaussian:
    """The Kalman update by measurements that lie `offsets` from the poses. It takes over their heights."""
    gain = covariances @ inverse(covariances + noise)
    fused = poses.copy()
    fused[..., PLANAR] += (gain @ offsets[..., PLANAR, None])[..., 0]
    fused[..., 2] += offsets[..., 2]
    kept = np.eye(3) - gain
    return Gaussian(fused, kept @ covariances @ kept.swapaxes(-1, -2) + gain @ noise @ gain.swapaxes(-1, -2))
