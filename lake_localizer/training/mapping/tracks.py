"""Corners that are followed from keyframe to keyframe of one survey."""

from dataclasses import dataclass

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.localization.keyframes import flow
from lake_localizer.localization.keyframes.fine import MIN_INLIERS
from lake_localizer.localization.keyframes.keyframe_map import CORNERS

STILL = 0.002  # of the image: a corner that moves less, while the scene moves ten times that, is on the boat


@dataclass(frozen=True)
class Tracks:
    """A row per observation, by keyframe and then by point."""

    keyframes: Array
    points: Array
    pixels: Array  # normalized

    def take(self, index: Array) -> "Tracks":
        return Tracks(self.keyframes[index], self.points[index], self.pixels[index])

    def by_keyframe(self, count: int) -> list[Array]:
        """The rows of each."""
        return np.split(np.arange(len(self.points)), np.searchsorted(self.keyframes, np.arange(1, count)))

    def between(self, first: int, last: int) -> "Tracks":
        """Those of a stretch of keyframes, numbered from its start."""
        part = self.take((self.keyframes >= first) & (self.keyframes < last))
        return Tracks(part.keyframes - first, np.unique(part.points, return_inverse=True)[1], part.pixels)


class CornerTracker:
    def __init__(self) -> None:
        self._last: flow.Picture | None = None
        self._points: list[Array] = []
        self._pixels: list[Array] = []
        self._count = 0

    def add(self, picture: flow.Picture) -> Array:
        """The normalized pixels of its corners."""
        points, pixels = np.empty(0, int), np.empty((0, 2))
        if self._last and self._last.size == picture.size:
            ends, found = flow.follow_blind(self._last, picture, self._pixels[-1])
            if found.sum() >= MIN_INLIERS:
                ends, found = flow.with_other_depths(self._last, picture, self._pixels[-1], ends, found)
                moves = np.linalg.norm(ends - self._pixels[-1], axis=1)
                found &= (moves > STILL) | (np.median(moves[found]) < 10 * STILL)
                points, pixels = self._points[-1][found], ends[found]
        new = flow.find_corners(picture, CORNERS, pixels)
        self._points.append(np.append(points, self._count + np.arange(len(new))))
        self._pixels.append(np.vstack([pixels, new]))
        self._last, self._count = picture, self._count + len(new)
        return self._pixels[-1]

    def tracks(self) -> Tracks:
        keyframes = np.repeat(np.arange(len(self._points)), [len(each) for each in self._points])
        points = np.concatenate([np.empty(0, int), *self._points])
        return Tracks(keyframes, points, np.vstack([np.empty((0, 2)), *self._pixels]))
