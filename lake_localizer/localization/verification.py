"""Check a network's answer against the images that the model keeps of that place.

A network answers whatever it is shown, and its own features agree with its answer wherever it is. Edges do not.
"""

from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.frame import Frame
from lake_localizer.core.images import EncodedImage, grey, resized
from lake_localizer.core.pose import Array
from lake_localizer.localization.filter.mixture import MISS
from lake_localizer.localization.keyframes.search import spread_over
from lake_localizer.localization.model import THUMBNAIL_SIZE, Model

ROWS, COLUMNS, ORIENTATIONS = 15, 22, 6
MAX_DOWN, MAX_RIGHT = 1, 6  # cells by which two views of one place are shifted
NEAR_VIEWS, CHANCE_VIEWS = 150, 60
MAX_LOG_RATIO = 4.0
# The cosines of chance matches have this mean and spread at most, whatever a small map shows.
CHANCE_MEAN, CHANCE_SPREAD = 0.12, 0.05
# The best of a wrong place's views has a z-score of about the first of these, and seldom over the second.
Z_SCORES, LOG_RATIOS = (2.5, 3.6, 6.0), (MISS, 0.0, MAX_LOG_RATIO)


def edges(pixels: Array) -> Array:
    """(ROWS, COLUMNS, ORIENTATIONS), of unit length: a histogram of oriented gradients, less each row's mean."""
    image = cv2.GaussianBlur(grey(pixels).astype(np.float32), (0, 0), 0.8)
    strength, angle = cv2.cartToPolar(cv2.Sobel(image, cv2.CV_32F, 1, 0), cv2.Sobel(image, cv2.CV_32F, 0, 1))
    strength /= cv2.blur(strength, (15, 15)) + 10
    apart = (angle[..., None] * (ORIENTATIONS / np.pi) - np.arange(ORIENTATIONS, dtype=np.float32)) % ORIENTATIONS
    votes = np.maximum(abs(apart - ORIENTATIONS / 2) - (ORIENTATIONS / 2 - 1), 0) * strength[..., None]
    cells = np.sqrt(np.dstack([resized(half.copy(), (COLUMNS, ROWS)) for half in np.split(votes, 2, axis=2)]))
    cells -= cells.mean(1, keepdims=True)
    return np.asarray(cells / (np.linalg.norm(cells) + 1e-6), np.float32)


class Verifier:
    def __init__(self, model: Model) -> None:
        self._model, self._places = model, KDTree(model.poses[:, :2])
        self._chance = spread_over(len(model.poses), CHANCE_VIEWS)
        self._edges = lru_cache(maxsize=None)(self._edges_of)

    def z_score(self, frame: Frame, position: Array, radius: float) -> float:
        """Of the best view within `radius` of this x and y, among a sample of the map."""
        distances, near = self._places.query(position, NEAR_VIEWS, distance_upper_bound=radius)
        if not len(near := near[np.isfinite(distances)]):
            return 0.0
        padded = np.pad(edges(frame.image.decode(THUMBNAIL_SIZE)), ((MAX_DOWN,) * 2, (MAX_RIGHT,) * 2, (0, 0)))
        shifted = np.lib.stride_tricks.sliding_window_view(padded, (ROWS, COLUMNS, ORIENTATIONS))
        views = np.array([self._edges(view) for view in (*near.tolist(), *self._chance.tolist())])
        cosines = (views @ shifted.reshape(-1, views.shape[1]).T).max(1)
        low, middle, high = np.percentile(cosines[len(near) :], [16, 50, 84])
        return float(
            (cosines[: len(near)].max() - min(middle, CHANCE_MEAN)) / np.clip((high - low) / 2, 0.02, CHANCE_SPREAD)
        )

    def log_ratio(self, frame: Frame, position: Array, radius: float) -> float:
        return float(np.interp(self.z_score(frame, position, radius), Z_SCORES, LOG_RATIOS))

    def _edges_of(self, view: int) -> Array:
        return edges(EncodedImage(self._model.thumbnail(view)).decode(THUMBNAIL_SIZE)).ravel()
