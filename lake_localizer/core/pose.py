"""Poses in the map frame, and the mount that joins the camera to the boat.

An array of poses has x, y, z and ENU yaw on its last axis. What is unknown is NaN.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
SECOND = 1_000_000_000
CHI2_95 = 5.991  # the squared radius, in sigmas, that holds 95% of a Gaussian in the plane
VIEW_TURN = math.radians(10)


class Pose(NamedTuple):
    x: float
    y: float
    z: float
    yaw: float


def wrap(angle: ArrayLike) -> Array:
    return np.asarray((np.asarray(angle) + np.pi) % (2 * np.pi) - np.pi)


def or_zero(values: ArrayLike) -> Array:
    """With 0 for NaN. np.nan_to_num takes ten times as long, which adds up over a frame."""
    return np.where(np.isnan(values), 0.0, values)


def yaw_of(quaternion: Any) -> float:
    x, y, z, w = quaternion.x, quaternion.y, quaternion.z, quaternion.w
    return float(np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z))


def moved(poses: ArrayLike, offset: ArrayLike, turn: ArrayLike = 0.0) -> Array:
    """Go forward, left and up by `offset`, then turn left. A pose without yaw stays where it is."""
    x, y, z, yaw = np.asarray(poses, float).T
    forward, left, up = np.asarray(offset, float).T
    cos, sin = or_zero(np.cos(yaw)), or_zero(np.sin(yaw))
    return np.stack([x + forward * cos - left * sin, y + forward * sin + left * cos, z + up, wrap(yaw + turn)], -1)


def is_new_view(camera: Sequence[float], last: Sequence[float] | None, spacing: float) -> bool:
    """Whether the camera has moved or turned enough since the last view. Frames come in steps, so nearly will do."""
    if last is None or math.dist(camera[:3], last[:3]) >= 0.85 * spacing:
        return True
    return abs(math.remainder(camera[3] - last[3], math.tau)) >= VIEW_TURN


def count_places(poses: Array, size: float) -> int:
    """How many squares of this size the poses lie in."""
    return len(np.unique(poses[:, :2] // size, axis=0))


def view_keys(cameras: Array, depth: float) -> Array:
    """Points that are near each other for cameras that see much the same of things at this depth."""
    yaw = cameras[..., 3:]
    return or_zero(np.hstack([cameras[..., :3], depth * np.cos(yaw), depth * np.sin(yaw)]))


@dataclass(frozen=True)
class Mount:
    """Where the camera is on the boat. Pan is clockwise, tilt upward, and roll lowers its right side; in radians."""

    position: tuple[float, float, float] = (0.0, 0.0, 0.0)
    pan: float = 0.0
    tilt: float = 0.0  # NaN where nothing gives it, as for a video
    zoom: float | None = None  # in an Axis camera's steps
    roll: float = 0.0

    def camera_pose(self, base: ArrayLike) -> Array:
        return moved(base, self.position, -self.pan)

    def base_pose(self, camera: ArrayLike) -> Array:
        return moved(moved(camera, (0, 0, 0), self.pan), np.negative(self.position))
