"""What the papers' networks are given. Training and localization both prepare it here."""

import cv2
import numpy as np

from lake_localizer.core.errors import require_extra
from lake_localizer.core.images import Image, grey
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import CaffeNetRecipe, SurfCnn

MAX_FEATURE_WIDTH = 640
DESCRIPTOR_LENGTH = {"surf": 64, "sift": 128}


def stored_side(recipe: CaffeNetRecipe) -> int:
    """CaffeNet crops its 227 pixels out of 256."""
    return round(recipe.image_size * 256 / 227)


def square(image: Image, recipe: CaffeNetRecipe) -> Array:
    return image.decode((stored_side(recipe), stored_side(recipe)))


def centre_crop(squares: Array, side: int) -> Array:
    start = (squares.shape[-2] - side) // 2
    return np.ascontiguousarray(squares[..., start : start + side, start : start + side, :])


def descriptors(image: Image, recipe: SurfCnn) -> Array:
    """The strongest features' descriptors, strongest first, padded with zeros."""
    width, height = image.size()
    size = (MAX_FEATURE_WIDTH, round(height * MAX_FEATURE_WIDTH / width)) if width > MAX_FEATURE_WIDTH else None
    detect = _surf if recipe.detector == "surf" else _sift
    found = detect(grey(image.decode(size)), recipe.features)[: recipe.features]
    padded = np.zeros((recipe.features, DESCRIPTOR_LENGTH[recipe.detector]), np.float16)
    padded[: len(found)] = np.nan_to_num(found).reshape(-1, padded.shape[1])
    return padded


def _surf(pixels: Array, count: int) -> Array:
    require_extra("surf")
    from mahotas.features import surf

    integral = surf.integral(pixels.astype(float))
    points = surf.interest_points(integral, 4, 4, 2, 0.1, is_integral=True)
    points, found = points[np.argsort(-points[:, 3], kind="stable")], np.empty((0, 64))
    # mahotas drops the points near the border, so ask again until there are enough.
    while len(found) < count and len(points):
        batch, points = np.split(points, [count - len(found) + 10])
        found = np.vstack([found, surf.descriptors(integral, batch, is_integral=True, descriptor_only=True)])
    return found


def _sift(pixels: Array, count: int) -> Array:
    points, found = cv2.SIFT.create(count).detectAndCompute(pixels, None)
    if found is None:
        return np.empty((0, 128))
    return np.asarray(found[np.lexsort(np.transpose([(point.angle, -point.response) for point in points]))] / 512)
