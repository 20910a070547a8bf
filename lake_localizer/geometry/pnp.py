"""Perspective-n-point with a prior on the pose and on each depth, which OpenCV's solvers cannot take."""

from typing import NamedTuple

import cv2
import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.se3 import MIN_AHEAD, Points, Pose3

MEDIAN_CHI2 = 1.386  # of two degrees of freedom
_PLANAR = np.ix_([0, 1, 5], [0, 1, 5])


class Solution(NamedTuple):
    camera: Pose3
    covariance: Array  # (3, 3), of x, y and yaw
    errors: Array  # (N,): each point's squared residual, in its own sigmas
    points: Points  # with what this view adds to their depths


def solve_pnp(
    start: Pose3, prior_sigmas: Array, points: Points, rays: Array, sigmas: Array, steps: int, lenient: int = 0
) -> Solution:
    """The camera from which the points lie on the (N, 2) `rays`, each with the noise `sigmas`, by robust Gauss-Newton.

    `prior_sigmas` say how far it may be from `start`: along the map's x, y and z, and then about them. Each depth
    is eliminated by its Schur complement, so an uncertain one constrains the pose only across its epipolar line.
    So many `lenient` steps come first: from a poor start, the few near points that show a step would pass for outliers.
    """
    (rotation, position), count = start, len(rays)
    moved, shifts = np.zeros(6), np.zeros(count)  # from the priors; the depths' in their sigmas
    prior, projection = np.diag(prior_sigmas**-2.0), np.zeros((count, 2, 3))
    noise = np.reshape(sigmas, (-1, 1))
    for number in range(lenient + steps):
        inverse_depths, baselines = points.inverse_depths + shifts * points.sigmas, points.origins - position
        body = (points.directions + inverse_depths[:, None] * baselines) @ rotation
        ahead = np.maximum(body[:, :1], MIN_AHEAD)
        predicted = body[:, 1:] / ahead
        projection[:, :, 0], projection[:, 0, 1], projection[:, 1, 2] = -predicted, 1, 1
        by_point = (projection.reshape(-1, 3) @ rotation.T).reshape(count, 2, 3) / (ahead * noise)[..., None]
        left, up = predicted.T
        by_turn = np.stack([up, left * up, -1 - left**2, -left, 1 + up**2, -left * up], 1)
        by_turn = (by_turn.reshape(-1, 3) @ rotation.T).reshape(count, 2, 3) / noise[..., None]
        jacobian = np.concatenate([by_point * -inverse_depths[:, None, None], by_turn], 2)
        by_depth = (by_point @ baselines[..., None])[..., 0] * points.sigmas[:, None]
        residuals = (rays - predicted) / noise + by_depth * shifts[:, None]

        # Whiten by the inverse square root of I + e e', where e is the effect of a depth's error.
        spread = 1 + _squares(by_depth)
        shrink = by_depth / (spread + np.sqrt(spread))[:, None]
        whitened = residuals - shrink * np.einsum("ni,ni->n", by_depth, residuals)[:, None]
        rows = (jacobian - shrink[..., None] * (by_depth[:, None] @ jacobian)).reshape(-1, 6)
        errors = _squares(whitened)
        usual = errors.mean() if number < lenient else np.partition(errors, count // 2)[count // 2]
        scale = max(MEDIAN_CHI2, float(usual))
        weighted = rows * np.repeat((1 + errors / (2 * scale)) ** -2, 2)[:, None]  # Geman-McClure
        covariance = cv2.invert(weighted.T @ rows + prior)[1]
        step = covariance @ (weighted.T @ whitened.ravel() - prior @ moved)
        shifts = np.einsum("ni,ni->n", by_depth, residuals - jacobian @ step) / spread
        rotation, position, moved = cv2.Rodrigues(step[3:])[0] @ rotation, position + step[:3], moved + step
    errors = _squares(whitened - (rows @ step).reshape(-1, 2))
    inverse_depths = points.inverse_depths + shifts * points.sigmas
    refined = points._replace(inverse_depths=inverse_depths, sigmas=points.sigmas / np.sqrt(spread))
    return Solution(Pose3(rotation, position), covariance[_PLANAR] * scale / MEDIAN_CHI2, errors, refined)


def _squares(vectors: Array) -> Array:
    return np.einsum("ni,ni->n", vectors, vectors)
