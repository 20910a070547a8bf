"""The fixed transforms of `/tf_static`."""

from typing import Any

import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.pose import Array
from lake_localizer.geometry.rotations import matrix_of

BASE_FRAME = "base_link"


def is_base(frame: str) -> bool:
    """With or without a robot's prefix."""
    return frame.rpartition("/")[2] == BASE_FRAME


class StaticTransforms:
    def __init__(self) -> None:
        self._links: dict[str, tuple[str, Array]] = {}  # by child: its parent, and its pose there
        self._poses: dict[str, Array | None] = {}

    def add(self, link: Any) -> None:
        """Take in a geometry_msgs/TransformStamped."""
        shift, pose = link.transform.translation, np.eye(4)
        rotation, pose[:3, 3] = matrix_of(link.transform.rotation), (shift.x, shift.y, shift.z)
        if rotation is None or not (abs(pose) < 1e9).all():
            raise Unusable("static transform with impossible numbers")
        pose[:3, :3] = rotation
        self._links[link.child_frame_id.lstrip("/")] = link.header.frame_id.lstrip("/"), pose
        self._poses.clear()

    def pose_of(self, frame: str) -> Array | None:
        """The frame's 4 × 4 pose in base_link; None unless fixed transforms join the two."""
        if frame not in self._poses:
            self._poses[frame] = self._find(frame.lstrip("/"))
        return self._poses[frame]

    def _find(self, frame: str) -> Array | None:
        ancestors = self._ancestors(frame)
        if base := next(filter(is_base, ancestors), None):
            return ancestors[base]
        root = list(ancestors)[-1]
        for base in filter(is_base, self._links):  # both may hang from a third, such as base_footprint
            if (placed := self._ancestors(base).get(root)) is not None:
                return np.linalg.inv(placed) @ ancestors[root]
        return None

    def _ancestors(self, frame: str) -> dict[str, Array]:
        """The frame's pose in itself and in each frame above it."""
        poses = {frame: np.eye(4)}
        while frame in self._links and self._links[frame][0] not in poses:
            parent, link = self._links[frame]
            poses[parent], frame = link @ poses[frame], parent
        return poses
