"""The space before the camera, all along the mapped route, as columns of voxels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from lake_localizer.core.pose import Array
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap

# In voxels, whose size follows from the shore's usual distance, so that one is about a patch and a half wide.
USUAL_DEPTH, NEAREST, FURTHEST = 12, 5.5, 15
LEVELS, LEVEL_HEIGHT = 8, 0.6
BLUR = 0.6  # over which a score is pooled, so that a lone patch counts for little


@dataclass(frozen=True)
class Columns:
    size: float  # of a voxel, in metres
    points: Array  # (N, levels, 3)
    sight: Array  # (N,): the usual line of sight, as east + north * 1j of length 1
    distances: Array  # (N,): from the route, in metres
    eyes: Array  # (N,): the camera's height there

    @classmethod
    def along(cls, keyframes: KeyframeMap, half_angle: float) -> "Columns":
        """On a square grid."""
        size = float(1 / np.nanmedian(keyframes.inverse_depths) / USUAL_DEPTH)
        steps = np.arange(-FURTHEST, FURTHEST + 1)
        around, seen, lines = (steps[:, None] + 1j * steps).ravel(), [], []
        for x, y, _, yaw in keyframes.poses:
            line = around + np.round(camera := complex(x, y) / size) - camera
            lines.append(line[(abs(np.angle(line * np.exp(-1j * yaw))) < half_angle) & (abs(line) < FURTHEST)])
            seen.append(np.round(lines[-1] + camera))
        owners, line = np.repeat(np.arange(len(lines)), list(map(len, lines))), np.concatenate(lines)
        order = np.flatnonzero(abs(line) > NEAREST)
        order = order[np.argsort(abs(line[order]))]
        owners, line = owners[order], line[order]
        cells, nearest, cell = np.unique(np.concatenate(seen)[order], return_index=True, return_inverse=True)
        # A point of land is seen from two sides, and only the nearer is judged.
        directions = line / abs(line) * (abs(np.angle(line / line[nearest][cell])) < 2 * half_angle)
        sight = np.bincount(cell, directions.real) + 1j * np.bincount(cell, directions.imag)
        eyes = keyframes.poses[owners[nearest], 2]
        heights = eyes[:, None] + _lowest(keyframes) + size * LEVEL_HEIGHT * np.arange(LEVELS)
        return cls(size, stacked(size * cells, heights), sight / abs(sight), size * abs(line[nearest]), eyes)

    @property
    def places(self) -> Array:
        """East + north * 1j."""
        return np.asarray(self.points[:, 0, :2] @ (1, 1j))

    def take(self, index: Array) -> "Columns":
        return Columns(self.size, self.points[index], self.sight[index], self.distances[index], self.eyes[index])

    def tiles(self, side: int) -> Iterator[tuple[Array, Array]]:
        """The columns of each square of `side` voxels with a rim of two, and which of them are its own."""
        cells = np.rint(self.points[:, 0, :2] / self.size)
        tree = KDTree(cells)
        for corner in np.unique(cells // side, axis=0):
            index = np.array(tree.query_ball_point((corner + 0.5) * side - 0.5, side / 2 + 2, np.inf))
            yield index, (cells[index] // side == corner).all(1)

    def neighbours(self) -> sparse.csr_array:
        """(N, N): Gaussian weights of the eight columns around each, and its own."""
        tree = KDTree(self.points[:, 0, :2] / self.size)
        pairs = tree.sparse_distance_matrix(tree, 1.5, output_type="ndarray")
        return sparse.csr_array((_weight(pairs["v"]), (pairs["i"], pairs["j"])))

    def pooled(self, values: Array) -> Array:
        """(N, levels, ...) values, each summed with its neighbours' by Gaussian weights."""
        levels = LEVEL_HEIGHT * np.arange(values.shape[1])
        across = self.neighbours() @ values.reshape(len(values), -1)
        return np.asarray(_weight(levels[:, None] - levels) @ across.reshape(*values.shape[:2], -1)).reshape(
            values.shape
        )


def stacked(places: Array, heights: Array) -> Array:
    """(N, levels, 3) points, from (N,) complex places and (N, levels) heights."""
    return np.stack(np.broadcast_arrays(places.real[:, None], places.imag[:, None], heights), -1)


def _weight(voxels: Array) -> Array:
    return np.asarray(np.exp(-((voxels / BLUR) ** 2) / 2), np.float32)


def _lowest(keyframes: KeyframeMap) -> float:
    """The height above the camera at which the shore begins. Water has no depths."""
    points = keyframes.patch_points(np.arange(0, len(keyframes.poses), len(keyframes.poses) // 500 + 1))[0]
    near = points.inverse_depths >= np.median(points.inverse_depths)
    return float(np.quantile(points.directions[near, 2] / points.inverse_depths[near].clip(1e-3), 0.03))
