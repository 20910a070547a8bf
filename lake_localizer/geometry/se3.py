"""A camera's pose with six degrees of freedom, and points by their inverse depth.

A point is a ray, (left, up) per unit ahead, and the inverse of that distance ahead, in the body axes of the camera
that saw it. So a point at infinity is a point like any other.
"""

import math
from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.rotations import attitude

MIN_AHEAD = 0.05  # of a point's depth in its own camera; it keeps a point behind another camera far out of view


class Pose3(NamedTuple):
    rotation: Array  # (3, 3): forward, left and up, as columns in the map's axes
    position: Array  # (3,)

    @classmethod
    def of(cls, pose: Array, tilt: float = 0.0, roll: float = 0.0) -> "Pose3":
        """From x, y, z and yaw."""
        return cls(attitude(-pose[3], tilt, roll), pose[:3])

    @property
    def planar(self) -> Array:
        """x, y, z and yaw."""
        return np.array([*self.position, math.atan2(self.rotation[1, 0], self.rotation[0, 0])])

    def step_from(self, other: "Pose3") -> Array:
        """Forward, left, up and turn, in the other's level frame."""
        (east, north, up, turn), yaw = self.planar - other.planar, other.planar[3]
        cos, sin = math.cos(yaw), math.sin(yaw)
        return np.array([east * cos + north * sin, north * cos - east * sin, up, math.remainder(turn, math.tau)])


class Points(NamedTuple):
    """In the map's axes. Each lies at `origins + directions / inverse_depths`."""

    origins: Array  # (N, 3)
    directions: Array  # (N, 3)
    inverse_depths: Array  # (N,)
    sigmas: Array  # (N,), of the inverse depths

    @classmethod
    def of(cls, camera: Pose3, rays: Array, inverse_depths: Array, sigmas: Array) -> "Points":
        directions = camera.rotation[:, 0] + rays @ camera.rotation[:, 1:].T
        return cls(np.broadcast_to(camera.position, directions.shape), directions, inverse_depths, sigmas)

    @classmethod
    def joined(cls, parts: list["Points"]) -> "Points":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, index: Array) -> "Points":
        return Points(*(values[index] for values in self))

    def seen_from(self, camera: Pose3) -> Array:
        """(N, 3): each point's ray and inverse depth in that camera."""
        body = (self.directions + self.inverse_depths[:, None] * (self.origins - camera.position)) @ camera.rotation
        return np.column_stack([body[:, 1:], self.inverse_depths]) / np.maximum(body[:, :1], MIN_AHEAD)


def level_points_from(pose: Array, points: Array, origin: Array) -> Array:
    """(N, 3) points of a level camera at `origin`, as a level one at `pose` has them. Both are x, y, z and yaw."""
    return Points.of(Pose3.of(origin), points[:, :2], points[:, 2], points[:, 2]).seen_from(Pose3.of(pose))
