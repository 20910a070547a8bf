"""Which way is up for a camera whose tilt nothing gives: it travels across that direction, and turns about it."""

import math

import cv2
import numpy as np

from lake_localizer.core.pose import Array, wrap
from lake_localizer.geometry.se3 import Pose3

SPAN = 8  # keyframes over which a step and a turn are measured
SLOPE = 0.05  # radians by which a step climbs or falls
PRIOR_SIGMA = 0.3  # radians from level
MIN_SWAY = 0.002


def usual_attitude(cameras: list[Pose3], labels: Array, followed: Array) -> Array:
    """Tilt and roll, from a reconstruction's relative poses, which hold whichever way it took to be up."""
    segments, rows = np.cumsum(~followed), []
    for first in np.flatnonzero(segments[SPAN:] == segments[:-SPAN])[::SPAN].tolist():
        (rotation, start), (turned, end) = cameras[first], cameras[first + SPAN]
        axis = cv2.Rodrigues(rotation.T @ turned)[0][:, 0]
        step = (end - start) @ (rotation + turned)
        rows.append([*step / (np.linalg.norm(step) + 1e-9), *axis, wrap(labels[first + SPAN, 3] - labels[first, 3])])
    if not rows:
        return np.zeros(2)
    steps, axes, turns = np.split(np.array(rows), [3, 6], axis=1)
    # The unknowns are up's forward and left parts, over its third. Waves turn the camera too, but not as the labels do.
    together, sway = (axes * turns).sum(0), max(float(axes[:, :2].std()), MIN_SWAY) * np.linalg.norm(turns) + 1e-9
    matrix = np.vstack([steps[:, :2] / SLOPE, np.eye(2) * together[2] / sway, np.eye(2) / PRIOR_SIGMA])
    target = np.concatenate([-steps[:, 2] / SLOPE, together[:2] / sway, np.zeros(2)])
    forward, left = np.linalg.lstsq(matrix, target, rcond=None)[0]
    return np.array([math.atan2(forward, math.hypot(left, 1)), math.atan(left)])
