"""Lay one image over another of the same place, by their patch descriptors."""

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from lake_localizer.core.pose import Array
from lake_localizer.localization.keyframes.encoder import DIMENSIONS
from lake_localizer.localization.keyframes.geometry import GRID, PATCH_CENTRES
from lake_localizer.localization.keyframes.matcher import Matcher


def register(fixed: Array, moving: Array, matcher: Matcher) -> tuple[float, Array]:
    """The scale about the centre and the shift, in widths and heights, from a spot of `fixed` to that of `moving`."""
    cosines = matcher.patches(moving, fixed.reshape(-1, DIMENSIONS)).astype(np.float32)
    cosines = (cosines / cosines.max()).clip(0) ** 2  # a few good matches say more than many faint ones
    best = np.zeros(3)
    for reach, steps in (((0.24, 0.4, 0.24), (7, 33, 13)), ((0.06, 0.025, 0.04), (7, 9, 9))):
        axes = (np.linspace(-far, far, count) for far, count in zip(reach, steps, strict=True))
        trials = best + np.stack(np.meshgrid(*axes), -1).reshape(-1, 3)
        spots = 0.5 + np.exp(trials[:, :1, None]) * (PATCH_CENTRES - 0.5) + trials[:, None, 1:]
        column, row = np.moveaxis(spots * GRID - 0.5, -1, 0)
        patch = np.broadcast_to(np.arange(len(PATCH_CENTRES)), row.shape)
        inside = ((spots > 0) & (spots < 1)).all(-1)
        found = (map_coordinates(cosines, [patch, row, column], order=1, mode="nearest") - cosines.mean()) * inside
        best = trials[(found.sum(1) / np.sqrt(inside.sum(1)) * (1 - abs(trials[:, 0]) / 2)).argmax()]
    return float(np.exp(best[0])), best[1:]


def overlaid(pixels: Array, scale: float, shift: Array) -> Array:
    """The moving image, as it lies on the fixed one."""
    size = np.array(pixels.shape[1::-1])
    warp = np.column_stack([scale * np.eye(2), (shift + (1 - scale) / 2) * size])
    return cv2.warpAffine(pixels, warp, size.tolist(), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
