"""The keyframes of a model, as parallel arrays."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.pose import Array, wrap
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.se3 import Points, Pose3
from lake_localizer.localization.keyframes.encoder import ROWS
from lake_localizer.localization.keyframes.flow import Picture
from lake_localizer.localization.model import Blobs

CORNERS = 250
MIN_DEPTHS = 10  # patches with a depth, for a keyframe to have a usual one


@dataclass
class KeyframeMap:
    poses: Array
    attitudes: Array  # tilt and roll
    covariances: Array  # of each pose in the map
    scales: Array  # metres per unit of the depths below
    surveys: Array  # which of the manifest's surveys each is from
    descriptors: Array  # (rows, columns, dimensions)
    points: Array  # (patches, 3): each patch's ray from a level camera and its inverse depth, or NaN
    corners: Array  # (CORNERS, 4): normalized pixel, inverse depth and its sigma; NaN where there are fewer
    images: Blobs  # grey JPEGs, in which the corners lie

    @classmethod
    def read(cls, array: Callable[[str], Array]) -> Self:
        return cls(*(Blobs.read(array, f.name) if f.type is Blobs else array(f.name) for f in fields(cls)))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.poses[:, :2])

    @cached_property
    def inverse_depths(self) -> Array:
        """The median one of each keyframe, per metre; NaN without depths."""
        ordered = np.sort(self.points[..., 2].astype(np.float32), axis=1)
        known = np.isfinite(ordered).sum(1)
        medians = (ordered[np.arange(len(known)), known // 2] / self.scales).clip(1e-2)
        return np.asarray(np.where(known >= MIN_DEPTHS, medians, np.nan))

    @cached_property
    def row_weights(self) -> Array:
        """For a search, with a mean of 1. Rows that seldom have depths show water or sky, which look alike anywhere."""
        sample = self.points[:: len(self.points) // 500 + 1, :, 2]
        shares = np.isfinite(sample).reshape(len(sample), ROWS, -1).mean((0, 2))
        weights = np.minimum(1, (shares + 1e-3) / (np.median(shares) + 1e-3)) ** 4
        return np.asarray(weights / weights.mean(), np.float32)

    @cached_property
    def corner_counts(self) -> Array:
        return np.asarray(np.isfinite(self.corners[..., 0]).sum(1))

    def around(self, pose: Array, radius: float, turn: float = 0.9) -> Array:
        """The keyframes within `radius` that look within `turn` of the pose's way."""
        near = np.array(self._tree.query_ball_point(pose[:2], radius, return_sorted=True), int)
        return np.asarray(near[~(abs(wrap(self.poses[near, 3] - pose[3])) > turn)])

    def patch_points(self, views: Array) -> tuple[Points, Array, Array]:
        """The patches of these keyframes that have a depth, with the keyframe and the patch of each."""
        points = self.points[views].astype(float)
        view, patch = np.nonzero(np.isfinite(points[..., 2]))
        (left, up, inverse_depths), poses = points[view, patch].T, self.poses[views]
        cos, sin = np.cos(poses[:, 3])[view], np.sin(poses[:, 3])[view]
        directions = np.column_stack([cos - left * sin, sin + left * cos, up])
        found = Points(poses[view, :3], directions, inverse_depths / self.scales[views][view], np.zeros(len(view)))
        return found, views[view], patch

    def corner_points(self, view: int, optics: Optics) -> tuple[Points, Array]:
        """A keyframe's corners, and their normalized pixels."""
        corners = self.corners[view, : self.corner_counts[view]].astype(float)
        camera, pixels = Pose3.of(self.poses[view], *self.attitudes[view]), corners[:, :2]
        return Points.of(camera, optics.unproject(pixels), *(corners[:, 2:] / self.scales[view]).T), pixels

    def picture(self, view: int) -> Picture:
        return Picture(_decoded(self.images[view]))


@lru_cache(16)  # successive looks use the same few keyframes
def _decoded(jpeg: bytes) -> Array:
    pixels = np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))
    pixels.flags.writeable = False
    return pixels
