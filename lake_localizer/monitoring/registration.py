"""Lay one image over another of the same place, by their patch descriptors."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from lake_localizer.core.images import resized
from lake_localizer.core.pose import Array
from lake_localizer.localization.keyframes.encoder import DIMENSIONS, IMAGE_SIZE, PATCH_CENTRES
from lake_localizer.localization.keyframes.pipeline import KeyframeMethod

# One grid of patches favours shifts of whole patches, and no shift most. So each image is described in windows
# whose grids fall between each other's. All sizes are in widths and heights of the image.
WINDOW = np.array([0.75, 0.9])
CORNERS = np.array([(0, 0), (0.08, 0.1), (0.165, 0.03), (0.25, 0.07)])
SPOTS = (CORNERS[:, None] + WINDOW * PATCH_CENTRES).reshape(-1, 2)
SCALES = np.exp(np.linspace(-0.24, 0.24, 13))
MAX_SHIFT, BINS, BLUR_BINS = np.array([0.4, 0.24]), np.array([161, 49]), 3.5


def register(fixed: Array, moving: Array, method: KeyframeMethod) -> tuple[float, Array]:
    """The scale about the centre and the shift from a spot of `fixed` to that of `moving`. Both are BGR pixels."""
    patches = np.reshape(_windows(fixed, method), (-1, DIMENSIONS))
    cosines = np.hstack([method.matcher.patches(grid, patches) for grid in _windows(moving, method)])
    votes = cosines.clip(0).astype(float) ** 2  # a few good matches say more than many faint ones
    votes -= votes.mean()
    _, scale, shift = max((_best_shift(votes, scale) for scale in SCALES), key=lambda trial: trial[0])
    return scale, shift


def _windows(pixels: Array, method: KeyframeMethod) -> list[Array]:
    size = pixels.shape[1::-1]
    boxes = np.hstack([CORNERS * size, (CORNERS + WINDOW) * size]).round().astype(int)
    return [method.describe(resized(pixels[top:bottom, left:right], IMAGE_SIZE)) for left, top, right, bottom in boxes]


def _best_shift(votes: Array, scale: float) -> tuple[float, float, Array]:
    """Every pair of patches votes for the shift that would join them. The winner's support comes first."""
    shifts = SPOTS - (0.5 + scale * (SPOTS[:, None] - 0.5))
    bins = np.rint((shifts / MAX_SHIFT + 1) / 2 * (BINS - 1)).astype(int)
    inside = ((bins >= 0) & (bins < BINS)).all(-1)
    index = bins[inside] @ (BINS[1], 1)
    sums, counts = (
        gaussian_filter(np.bincount(index, weights, BINS.prod()).reshape(BINS), BLUR_BINS, output=float)
        for weights in (votes[inside], None)
    )
    support = sums / np.sqrt(counts) * (1 - abs(np.log(scale)) / 2)
    winner = np.array(np.unravel_index(support.argmax(), BINS))
    return support.max(), float(scale), (2 * winner / (BINS - 1) - 1) * MAX_SHIFT


def overlaid(pixels: Array, scale: float, shift: Array) -> Array:
    """The moving image, as it lies on the fixed one."""
    size = np.array(pixels.shape[1::-1])
    warp = np.column_stack([scale * np.eye(2), (shift + (1 - scale) / 2) * size])
    return cv2.warpAffine(pixels, warp, size.tolist(), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
