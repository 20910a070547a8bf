"""Compare a grid of descriptors with those of keyframes."""

from itertools import product
from pathlib import Path

import cv2
import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Runtime
from lake_localizer.localization.keyframes.encoder import COLUMNS, DIMENSIONS, LIMIT, PRODUCT_GRAPH, ROWS, SCALE, ZERO
from lake_localizer.localization.sessions import Graph

MAX_DOWN, MAX_RIGHT = 1, 5
SHIFTS = np.array(list(product(range(-MAX_DOWN, MAX_DOWN + 1), range(-MAX_RIGHT, MAX_RIGHT + 1))))
_OVERLAPS = ((ROWS - abs(SHIFTS[:, 0])) * (COLUMNS - abs(SHIFTS[:, 1]))).astype(np.float32)
_DIVISORS = _OVERLAPS * SCALE**2
BATCH = 128
EVEN_ROWS = np.ones(ROWS, np.float32)


class Matcher:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self._product = Graph(folder / PRODUCT_GRAPH, runtime)

    def grids(
        self, query: Array, descriptors: Array, chosen: Array, row_weights: Array = EVEN_ROWS
    ) -> tuple[Array, Array]:
        """For each chosen keyframe: its mean cosine at the best shift, and how many columns right the query has it."""
        padded = np.zeros((ROWS + 2 * MAX_DOWN, COLUMNS + 2 * MAX_RIGHT, DIMENSIONS), np.int8)
        padded[MAX_DOWN:-MAX_DOWN, MAX_RIGHT:-MAX_RIGHT] = np.rint(_signed(query) * row_weights[:, None, None]).clip(
            -LIMIT, LIMIT
        )
        windows = np.lib.stride_tricks.sliding_window_view(padded, query.shape)
        shifted = cv2.transpose(windows.reshape(len(SHIFTS), -1))
        batches = (descriptors[chosen[start : start + BATCH]] for start in range(0, len(chosen), BATCH))
        scores = np.vstack([self._product(batch.reshape(len(batch), -1), shifted) for batch in batches]) / _DIVISORS
        best, each = scores.argmax(1), np.arange(len(scores))
        right = SHIFTS[best, 1]
        inner = abs(right) < MAX_RIGHT
        peak = scores[each, best]
        return peak, right + summit(scores[each, best - inner], peak, scores[each, best + inner])

    def patches(self, query: Array, descriptors: Array) -> Array:
        """The cosine of each descriptor with every patch of the query, times SCALE squared."""
        flat = cv2.transpose(_signed(query).reshape(-1, DIMENSIONS))
        return self._product(descriptors, flat)


def summit(before: Array, peak: Array, after: Array) -> Array:
    """Where the parabola through three samples peaks, from the middle one."""
    return np.asarray(np.clip((after - before) / np.maximum(2 * (2 * peak - before - after), 1e-9), -1, 1))


def _signed(descriptors: Array) -> Array:
    return (descriptors ^ ZERO).view(np.int8)
