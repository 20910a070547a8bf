"""The camera's attitude, as angles and as a matrix. Body axes are forward, left and up."""

import math
from typing import Any

import numpy as np

from lake_localizer.core.pose import Array

OPTICAL_AXES = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # right, down and ahead, as columns in body axes


def attitude(pan: float = 0.0, tilt: float = 0.0, roll: float = 0.0) -> Array:
    """The camera's body axes, as columns. Pan is clockwise, tilt upward, and roll lowers the camera's right side."""
    (cp, sp), (ct, st), (cr, sr) = ((math.cos(angle), math.sin(angle)) for angle in (pan, tilt, roll))
    panned = np.array([[cp, sp, 0], [-sp, cp, 0], [0, 0, 1]])
    tilted = np.array([[ct, 0, -st], [0, 1, 0], [st, 0, ct]])
    return panned @ tilted @ np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])


def angles_of(axes: Array) -> tuple[float, float, float]:
    """Pan, tilt and roll."""
    forward, left, up = axes[:, 0]
    return -math.atan2(left, forward), math.atan2(up, math.hypot(forward, left)), math.atan2(axes[2, 1], axes[2, 2])


def matrix_of(quaternion: Any) -> Array | None:
    """That of a geometry_msgs/Quaternion; None if it is far from unit length, as when it was left empty."""
    x, y, z, w = quaternion.x, quaternion.y, quaternion.z, quaternion.w
    if not 0.5 < (length := math.hypot(x, y, z, w)) < 2:
        return None
    x, y, z, w = (part * math.sqrt(2) / length for part in (x, y, z, w))
    return np.array(
        [
            [1 - y * y - z * z, x * y - z * w, x * z + y * w],
            [x * y + z * w, 1 - x * x - z * z, y * z - x * w],
            [x * z - y * w, y * z + x * w, 1 - x * x - y * y],
        ]
    )
