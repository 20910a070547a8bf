"""Show any camera's frame as one upright camera would have seen it, so that a map can compare them pixel for pixel."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import NARROW, Frame, check_image
from lake_localizer.core.images import Image, resized, to_png
from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.rotations import OPTICAL_AXES, attitude

MAX_ANGLE = math.radians(60)  # from the axis; beyond it, a ray per unit ahead magnifies a pixel's error over fourfold
MIN_COVERAGE = 0.15  # of the view: with less, too few corners and patches are left
SAME_VIEW = 2e-4  # in image widths and heights: a twentieth of one of the encoder's pixels
COVERAGE_SIZE = (112, 76)
STEP = 4  # pixels between the rays that are traced; the others are interpolated
OVERSAMPLING = 2  # so that interpolation blurs no more than resizing does


def upright(frame: Frame, view: Lens | None, usual_lens: Lens | None = None) -> Frame:
    """The frame without roll, through the lens `view`. `usual_lens` stands in where the frame has none of its own.

    It raises `Unusable` for an image that does not fit its lens, or that shows too little of the view.
    """
    lens, roll = frame.lens or usual_lens, frame.mount.roll if frame.mount else 0.0
    size = check_image(frame.image, lens)
    # A roll about the centre is the same at any focal length.
    source = lens or Lens(*size, max(size), max(size), (size[0] - 1) / 2, (size[1] - 1) / 2)
    target = view if lens and view else _turned_upright(source, roll)
    if warp := _warp(source, roll, target):
        if warp.coverage.mean() < MIN_COVERAGE:
            raise Unusable(NARROW)
        mount = frame.mount and replace(frame.mount, roll=0.0)
        frame = replace(frame, image=_Reprojected(frame.image, warp), mount=mount, coverage=warp.coverage)
    return replace(frame, lens=lens and target)


def _turned_upright(lens: Lens, roll: float) -> Lens:
    view = replace(lens, rectification=()) if lens.rectification else lens
    for _ in range(round(roll / (math.pi / 2)) % 4):
        fx, fy, cx, cy = view.fy, view.fx, view.height - 1 - view.cy, view.cx
        view = replace(view, width=view.height, height=view.width, fx=fx, fy=fy, cx=cx, cy=cy)
    return view


def view_of(lens: Lens, roll: float) -> Lens:
    """The upright lens that keeps the most of this camera's image, and whose model holds in every corner."""
    view = _turned_upright(lens, roll)
    corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * view.size - 0.5
    for _ in range(100):
        rays = view.unproject(corners)
        if np.hypot(*rays[:, :2].T).max() <= math.tan(MAX_ANGLE) and abs(view.project(rays) - corners).max() < 0.1:
            break
        view = replace(view, fx=1.05 * view.fx, fy=1.05 * view.fy)
    return view


def coverage_of(lens: Lens, roll: float, view: Lens) -> float:
    """The share of the view that this camera sees."""
    warp = _warp(lens, roll, view)
    return float(warp.coverage.mean()) if warp else 1.0


@dataclass(frozen=True, eq=False)
class _Warp:
    source: Lens
    roll: float
    target: Lens
    coverage: Array


def _traced(source: Lens, roll: float, target: Lens, normalized: Array) -> Array:
    """Where in the source image each normalized pixel of the target's lies, from 0 to 1 across and down."""
    rolled = OPTICAL_AXES.T @ attitude(roll=roll) @ OPTICAL_AXES
    pixels = source.project(target.unproject(normalized.reshape(-1, 2) * target.size - 0.5) @ rolled)
    return np.nan_to_num((pixels + 0.5) / source.size, nan=-1).clip(-1, 2).reshape(normalized.shape)


def _grid(across: Array, down: Array) -> Array:
    return np.stack(np.meshgrid(across, down), -1)


@lru_cache(maxsize=16)
def _warp(source: Lens, roll: float, target: Lens) -> _Warp | None:
    """None where the source shows the target's view already."""
    if source == target and not roll:
        return None
    normalized = _grid(*((np.arange(count) + 0.5) / count for count in COVERAGE_SIZE))
    traced = _traced(source, roll, target, normalized)
    if abs(traced - normalized).max() < SAME_VIEW:
        return None
    return _Warp(source, roll, target, (abs(traced - 0.5) <= 0.5).all(-1))


@lru_cache(maxsize=8)
def _pixel_map(warp: _Warp, size: tuple[int, int], source_size: tuple[int, int]) -> Array:
    # One more ray on each side, since OpenCV does not extrapolate.
    normalized = _grid(*((np.arange(-1, count // STEP + 2) + 0.5) * STEP / count for count in size))
    coarse = (_traced(warp.source, warp.roll, warp.target, normalized) * source_size - 0.5).astype(np.float32)
    return cv2.resize(coarse, None, fx=STEP, fy=STEP)[STEP : STEP + size[1], STEP : STEP + size[0]].copy()


class _Reprojected:
    def __init__(self, image: Image, warp: _Warp) -> None:
        self._image, self._warp = image, warp

    def size(self) -> tuple[int, int]:
        return self._warp.target.size

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        source, target, (width, height) = self._warp.source, self._warp.target, size or self.size()
        fine = OVERSAMPLING * width, OVERSAMPLING * height
        # The source is first shrunk to as many pixels to the radian as are drawn, so that it does not alias.
        whole = self._image.size()
        shrink = min(1.0, fine[0] * target.focal / (whole[0] * source.focal))
        shrunk = max(1, round(whole[0] * shrink)), max(1, round(whole[1] * shrink))
        pixels, where = self._image.decode(shrunk), _pixel_map(self._warp, fine, shrunk)
        # What the camera did not see gets the image's mean colour, which changes least how the rest is encoded.
        filled = {"borderMode": cv2.BORDER_CONSTANT, "borderValue": cv2.mean(pixels)}
        return resized(cv2.remap(pixels, where, None, cv2.INTER_LINEAR, **filled), (width, height))  # type: ignore[call-overload]

    def compressed(self) -> bytes:
        return to_png(self.decode())
