"""Rays, points, and the camera pose that explains where points are seen.

A ray is (left, up) per unit of distance ahead, for a level camera: the tilt and the lens are taken out. A point
is a ray and its nearness, the inverse of that distance, so the far sky is a point like any other.
"""

import numpy as np

from lake_localizer.core.pose import Array, moved
from lake_localizer.localization.belief import Gaussian, turned
from lake_localizer.localization.keyframes.encoder import COLUMNS, ROWS

GRID = np.array([COLUMNS, ROWS])
PATCH_CENTRES = (np.stack(np.meshgrid(np.arange(COLUMNS), np.arange(ROWS)), -1).reshape(-1, 2) + 0.5) / GRID


def middle(values: Array) -> float:
    """The upper median, in a fifth of np.median's time."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def seen_from(pose: Array, points: Array, origins: Array) -> Array:
    """Points, each known from the camera pose in `origins`, as the camera at `pose` has them."""
    turn, cos, sin = origins[..., 3] - pose[3], np.cos(pose[3]), np.sin(pose[3])
    east, north = origins[..., 0] - pose[0], origins[..., 1] - pose[1]
    left, up, nearness = points.T
    ahead = np.cos(turn) - left * np.sin(turn) + nearness * (east * cos + north * sin)
    beside = np.sin(turn) + left * np.cos(turn) + nearness * (north * cos - east * sin)
    return np.asarray(np.column_stack([beside, up, nearness]) / np.maximum(ahead, 0.05)[:, None])


def solve_pose(
    start: Array, points: Array, origins: Array, rays: Array, sigmas: Array, leeway: Array, rounds: int = 3
) -> tuple[Gaussian, Array]:
    """The pose from which the points lie on the rays, and each point's weight, near 0 for an outlier.

    `sigmas` is the noise of each ray. `leeway` is how far from `start` the camera may be: forward, left and yaw, then
    pitch, roll and height, which waves and the water level change, and which are solved for and dropped.
    """
    pose, total, stiffness = start, np.zeros(6), np.diag(leeway**-2.0)
    slopes = np.zeros((len(points), 2, 6))
    for _ in range(rounds):
        left, up, nearness = seen_from(pose, points, origins).T
        slopes[:, 0, 0], slopes[:, 1, 0], slopes[:, 0, 1] = left * nearness, up * nearness, -nearness
        slopes[:, 0, 2], slopes[:, 1, 2] = -1 - left**2, -left * up
        slopes[:, 0, 3], slopes[:, 1, 3] = -left * up, -1 - up**2
        slopes[:, 0, 4], slopes[:, 1, 4], slopes[:, 1, 5] = up, -left, -nearness
        misses = (rays - np.column_stack([left, up]) - slopes[..., 3:] @ total[3:]) / sigmas
        lengths = np.einsum("ij,ij->i", misses, misses)
        scale = max(2.0, middle(lengths))
        weights = 1 / (1 + lengths / scale) ** 2
        scaled = (slopes / sigmas[..., None]).reshape(-1, 6)
        weighted = scaled * np.repeat(weights, 2)[:, None]
        covariance = np.linalg.inv(weighted.T @ scaled + stiffness)
        step = covariance @ (weighted.T @ misses.ravel() - stiffness @ total)
        pose, total = moved(pose, (step[0], step[1], 0), step[2]), total + step
    after = misses - (scaled @ step).reshape(-1, 2)
    inliers = 1 / (1 + np.einsum("ij,ij->i", after, after) / 4) ** 2
    return Gaussian(pose, turned(covariance[:3, :3] * scale / 2, pose[3])), inliers
