"""Follow corners from one image of a survey into a later one."""

import cv2
import numpy as np

from lake_localizer.core.pose import Array

MIN_CORNERS = 12
WINDOW = 13  # pixels


def corners(image: Array, count: int, coverage: Array | None = None) -> Array:
    """Spots that can be followed, spread over the part of the image that the camera saw."""
    area, mask = float(image.size), None
    if coverage is not None:
        mask = cv2.erode(cv2.resize(coverage.view(np.uint8), image.shape[::-1]), np.ones((WINDOW, WINDOW), np.uint8))
        area *= coverage.mean()
    found = cv2.goodFeaturesToTrack(image, count, 0.01, 0.6 * np.sqrt(area / count), mask=mask)
    return np.empty((0, 2)) if found is None else (found[:, 0] + 0.5) / image.shape[::-1]


def follow(before: Array, after: Array, spots: Array, guesses: Array, levels: int = 2) -> tuple[Array, Array]:
    """Where each spot went, and whether it was found there."""
    size = np.array(before.shape[::-1])
    starts, ends = ((points * size - 0.5).astype(np.float32) for points in (spots, guesses))
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)
    ends, found, error = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        starts,
        ends,
        winSize=(WINDOW, WINDOW),
        maxLevel=levels,
        criteria=stop,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    inside = ((ends > 3) & (ends < size - 4)).all(1)
    return (ends + 0.5) / size, (found[:, 0] == 1) & inside & (error[:, 0] < 25)
