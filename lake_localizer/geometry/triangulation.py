"""Points from their rays in cameras with known poses."""

from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.gaussians import inverse


class Triangulation(NamedTuple):
    positions: Array  # (points, 3)
    # For each observation:
    depths: Array  # along the camera's axis; negative behind it
    depth_sigmas: Array  # for a ray noise of one radian
    errors: Array  # radians between the ray and the point


def triangulate(rotations: Array, origins: Array, rays: Array, points: Array, usable: Array) -> Triangulation:
    """A row per observation: its camera, its ray, the number of its point, and whether it counts.

    It minimizes the angles to the rays, by weighting each ray's distance with the last round's range.
    """
    count = int(points.max(initial=-1)) + 1
    axes = rotations[:, :, 0]
    directions = axes + (rotations[:, :, 1:] @ rays[..., None])[..., 0]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    across = np.eye(3) - directions[:, :, None] * directions[:, None, :]
    anchors = np.zeros((count, 3))  # a camera that sees each point; far from the origin, precision would be lost
    anchors[points] = origins
    origins = origins - anchors[points]
    pulls, ranges = (across @ origins[..., None])[..., 0], np.ones(len(points))
    for _ in range(2):
        weights = usable / ranges**2
        information = _sums(points, across.reshape(-1, 9) * weights[:, None], count).reshape(-1, 3, 3)
        # A point whose rays are parallel lands anywhere, with a huge sigma.
        ridge = 1e-9 * information.trace(axis1=1, axis2=2) + 1e-30
        covariances = inverse(information + ridge[:, None, None] * np.eye(3))
        positions = (covariances @ _sums(points, pulls * weights[:, None], count)[..., None])[..., 0]
        offsets = positions[points] - origins
        ranges = np.linalg.norm(offsets, axis=1).clip(1e-6)
    errors = np.linalg.norm(offsets / ranges[:, None] - directions, axis=1)
    variances = np.einsum("ni,nij,nj->n", axes, covariances[points], axes)
    return Triangulation(positions + anchors, np.einsum("ni,ni->n", offsets, axes), np.sqrt(abs(variances)), errors)


def _sums(groups: Array, values: Array, count: int) -> Array:
    return np.column_stack([np.bincount(groups, column, count) for column in values.T])
