"""Poses tied to the nodes of the map's graph, so that they move with the map when a survey is added or removed."""

import hashlib
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.pose import Array, moved, or_zero, view_keys, wrap
from lake_localizer.localization.model import Model

ANCHORS = 8  # for each pose, so that those of several surveys are among them
VIEW_DEPTH = 10.0  # view spacings


class Nodes:
    """Each has a name that is the same in every model that holds its survey."""

    def __init__(self, model: Model) -> None:
        if "routes.npy" in model.manifest.checksums:
            routes, nodes = model.array("routes"), model.array("graph_nodes")
            surveys, self.poses = routes[:, 0], routes[:, 1:]
            lasting = np.column_stack([nodes["stamp"], nodes["brightness"], nodes["odometry"]])
        else:
            surveys, self.poses, lasting = model.array("surveys"), model.poses, model.poses
        self.names = np.frombuffer(b"".join(hashlib.sha256(row).digest()[:8] for row in lasting), np.int64)
        self.surveys = self.names[np.unique(surveys, return_index=True)[1]]
        self._depth, self._order = VIEW_DEPTH * model.manifest.spacing, np.argsort(self.names)

    def tie(self, poses: Array) -> "Anchors":
        count = min(ANCHORS, len(self.poses))
        tree = KDTree(view_keys(self.poses, self._depth))
        near = tree.query(view_keys(poses, self._depth), range(1, count + 1))[1]
        apart = poses[:, None] - self.poses[near]
        turned = (apart[..., 0] + 1j * apart[..., 1]) * np.exp(-1j * or_zero(self.poses[near, 3]))
        return Anchors(
            self.names[near], np.stack([turned.real, turned.imag, *apart.T[2:].swapaxes(1, 2)], -1), self.surveys
        )

    def place(self, anchors: "Anchors") -> Array | None:
        """The poses on this map; None if one has lost all its anchors."""
        rows = self._order[np.searchsorted(self.names, anchors.names, sorter=self._order).clip(max=len(self.names) - 1)]
        held = self.names[rows] == anchors.names
        if not held.any(1).all():
            return None
        steps = anchors.steps.reshape(-1, 4)
        votes = moved(self.poses[rows.ravel()], steps[:, :3], steps[:, 3]).reshape(anchors.steps.shape)
        first = votes[np.arange(len(votes)), held.argmax(1)]
        apart = votes - first[:, None]
        apart[..., 3] = wrap(apart[..., 3])
        return np.asarray(first + np.nanmedian(np.where(held[..., None], or_zero(apart), np.nan), 1))


@dataclass(frozen=True)
class Anchors:
    names: Array  # (N, ANCHORS)
    steps: Array  # (N, ANCHORS, 4): forward, left, up and turn, from each anchor
    surveys: Array  # those that the map then had
