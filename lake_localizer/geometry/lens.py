"""A calibrated lens: from rays to pixels and back, by OpenCV's models.

A ray is (right, down, ahead) in the camera's optical frame. Pixel (0, 0) is the centre of the top left pixel.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import cv2
import numpy as np

from lake_localizer.core.pose import Array

DistortionModel = Literal["plumb_bob", "rational_polynomial", "equidistant"]
SHAPE_TOLERANCE = 0.01  # of the aspect ratio: a resized image is rounded to whole pixels
# OpenCV's default of five steps leaves the corners of a wide lens many pixels out.
_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-6)
_ZERO = np.zeros(3)
_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 5 has merged the two


@dataclass(frozen=True)
class Lens:
    """That of the images as they arrive: after any cropping, binning and rectification."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    model: DistortionModel = "plumb_bob"
    rectification: tuple[float, ...] = ()  # row by row: from the optical frame to a rectified image's own axes

    @property
    def calibrated(self) -> bool:
        sizes, others = (self.width, self.height, self.fx, self.fy), (self.cx, self.cy, *self.distortion)
        return all(1e-3 < value < 1e9 for value in sizes) and all(abs(value) < 1e9 for value in others)

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def focal(self) -> float:
        """The focal length in image widths, which is the same at every resolution."""
        return self.fx / self.width

    @cached_property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @cached_property
    def rotation(self) -> Array:
        return np.reshape(self.rectification, (3, 3)) if self.rectification else np.eye(3)

    def project(self, rays: Array) -> Array:
        """(N, 3) rays to (N, 2) pixels; NaN for a ray that is behind the camera, or where the model does not hold."""
        rays = rays @ self.rotation.T
        held = np.hypot(rays[:, 0], rays[:, 1]) < self._max_radius * rays[:, 2]
        pixels = np.full((len(rays), 2), np.nan)
        if held.any():
            pixels[held] = self._distorted(rays[held, :2] / rays[held, 2:], self.matrix)
        return pixels

    def unproject(self, pixels: Array) -> Array:
        """(N, 2) pixels to (N, 3) rays. Where the model does not hold, a ray does not project back to its pixel."""
        points = np.asarray(pixels, float).reshape(-1, 1, 2)
        if not len(points):
            return np.empty((0, 3))
        if self.model == "equidistant":
            flat = cv2.fisheye.undistortPoints(points, self.matrix, self._coefficients)
        else:
            flat = _undistort(points, self.matrix, self._coefficients, R=np.eye(3), P=np.eye(3), criteria=_CONVERGED)
        return np.column_stack([flat[:, 0], np.ones(len(points))]) @ self.rotation

    def fits(self, size: tuple[int, int]) -> bool:
        """Whether an image of this size can be the lens's whole view: resized evenly, or to square pixels."""
        shapes = self.width / self.height, (self.width / self.fx) / (self.height / self.fy)
        tolerance = max(SHAPE_TOLERANCE, 1 / min(size))
        return any(abs(math.log(size[0] / size[1] / shape)) <= tolerance for shape in shapes)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Lens":
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def resized(self, size: tuple[int, int]) -> "Lens":
        across, down = size[0] / self.width, size[1] / self.height
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return replace(self, width=size[0], height=size[1], fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)

    def binned(self, across: int, down: int) -> "Lens":
        """With each block of pixels made into one, which lies at the block's centre."""
        cx, cy = (self.cx + 0.5) / across - 0.5, (self.cy + 0.5) / down - 0.5
        width, height = self.width // across, self.height // down
        return replace(self, width=width, height=height, fx=self.fx / across, fy=self.fy / down, cx=cx, cy=cy)

    @cached_property
    def _coefficients(self) -> Array:
        count = 4 if self.model == "equidistant" else 14
        return np.array([*self.distortion, *[0.0] * count][:count])

    @cached_property
    def _max_radius(self) -> float:
        """A distortion polynomial turns back beyond the field that it was fitted to, and would image rays twice."""
        radii = np.tan(np.radians(np.arange(0, 89.9, 0.1)))
        imaged = self._distorted(np.column_stack([radii, 0 * radii]), np.eye(3))[:, 0]
        return float(radii[np.append(np.diff(imaged) > 0, False).argmin()])

    def _distorted(self, flat: Array, matrix: Array) -> Array:
        if self.model == "equidistant":
            return cv2.fisheye.distortPoints(flat[:, None], matrix, self._coefficients)[:, 0]
        points = np.column_stack([flat, np.ones(len(flat))])
        return cv2.projectPoints(points, _ZERO, _ZERO, matrix, self._coefficients)[0][:, 0]


KINGFISHER_LENS = Lens(
    704, 480, 759.308012, 690.43984, 370.91545, 250.909693, (-0.302805, 0.171088, 0.001151, -0.00038, 0.0)
)
