"""How the scene moves through a camera's images. It tells the camera's clock, and which way the camera looks."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.images import Image, grey
from lake_localizer.core.pose import Array

LONG_SIDE = 256  # pixels
FOCAL = 0.8  # a usual one, in lengths of the longer side
CORNERS, MIN_CORNERS = 80, 12
MIN_FOLLOWED = 0.5  # the share of the pairs of images that must match
LOOKS_AHEAD = "the images do not show which way the camera looks, so it is taken to look ahead (camera.fixed_pan_deg)"


@dataclass
class ImageMotion:
    seconds: list[float] = field(default_factory=list)
    # From the image before: how far the middle moved right, in about radians, and how much it grew. NaN if unknown.
    steps: list[tuple[float, float]] = field(default_factory=list)
    _last: Array | None = None

    def add(self, seconds: float, image: Image) -> None:
        try:
            size = np.rint(np.multiply(image.size(), LONG_SIDE / max(image.size()))).astype(int).clip(1)
            pixels = grey(image.decode(tuple(size.tolist())))
        except Unusable:
            return
        follows = self._last is not None and self._last.shape == pixels.shape
        self.steps.append(_step(self._last, pixels) if self._last is not None and follows else (math.nan, math.nan))
        self.seconds.append(seconds)
        self._last = pixels

    def pan(self) -> float | None:
        """Clockwise from the way of travel: the scene slides past a camera that looks aside, and grows ahead."""
        steps = np.reshape(self.steps[1:], (-1, 2))
        if not len(steps) or np.isfinite(steps[:, 0]).mean() < MIN_FOLLOWED:
            return None
        right, growth = np.nansum(steps, 0)
        return math.atan2(right, growth)


def _step(before: Array, after: Array) -> tuple[float, float]:
    corners = cv2.goodFeaturesToTrack(before, CORNERS, 0.01, 8)
    if corners is None or len(corners) < MIN_CORNERS:
        return math.nan, math.nan
    ends, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, None, winSize=(13, 13), maxLevel=3)
    middle, found = np.array(before.shape[::-1], np.float32) / 2, found[:, 0] == 1
    if found.sum() < MIN_CORNERS:
        return math.nan, math.nan
    affine, inliers = cv2.estimateAffine2D(corners[found] - middle, ends[found] - middle, ransacReprojThreshold=1.5)
    if affine is None or inliers.sum() < max(MIN_CORNERS, len(corners) / 4):
        return math.nan, math.nan
    # Passing a wall at an angle stretches it sideways too, so only the height shows the approach.
    return float(affine[0, 2] / (FOCAL * LONG_SIDE)), float(affine[1, 1] - 1)
