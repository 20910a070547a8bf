"""The keyframes of a model, as parallel arrays."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.pose import Array, wrap
from lake_localizer.localization.model import Model


@dataclass
class KeyframeMap:
    poses: Array
    descriptors: Array  # (rows, columns, dimensions)
    points: Array  # (patches, 3): each patch's ray and nearness; NaN where unknown
    label_sigmas: Array  # the error of each pose: metres along an axis, and radians

    @classmethod
    def of(cls, model: Model) -> "KeyframeMap":
        return cls(*(model.array(field.name) for field in fields(cls)))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.poses[:, :2])

    @cached_property
    def nearness(self) -> Array:
        """The usual nearness of what each keyframe shows; NaN without depths."""
        ordered = np.sort(self.points[..., 2].astype(np.float32), axis=1)
        known = np.isfinite(ordered).sum(1)
        return np.asarray(np.where(known >= 10, ordered[np.arange(len(known)), known // 2].clip(1e-2), np.nan))

    def around(self, pose: Array, radius: float, turn: float = 0.9) -> Array:
        """The keyframes within `radius` that look within `turn` of the pose's way."""
        near = np.array(self._tree.query_ball_point(pose[:2], radius), int)
        return np.asarray(near[~(abs(wrap(self.poses[near, 3] - pose[3])) > turn)])
