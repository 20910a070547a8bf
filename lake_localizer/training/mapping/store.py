"""What a map is made from. Its poses follow from these alone, so a survey can be added or removed without any bag."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.localization.model import Blobs, Model

# One for every keyframe that a survey ever had, in the order in which they were taken.
NODE = np.dtype(
    [
        ("survey", "i4"),
        ("stamp", "i8"),
        ("label", "f8", 4),  # the camera's pose as the sensors gave it, less their lag
        ("velocity", "f4", 2),  # the effect of a lag; scaled up for a clock that is less sure than SURVEY_SIGMAS says
        ("sigmas", "f4", 2),  # of the label's position and yaw, as declared or set
        ("odometry", "f8", 3),  # x, y and yaw in the survey's own reconstruction
        ("shared", "i2"),  # points in common with the node before
        ("bent", "?"),  # the odometry did not hold here, and took its turns from the labels if they have headings
        ("brightness", "f4"),  # tells a copy from another survey with the same labels
        ("averaged", "?"),  # the label is a pose of format 1, and so a mean of several surveys
    ]
)
# Where sight puts one node, from another: forward and left in the reference's depth units, and the turn.
LINK = np.dtype(
    [("query", "i4"), ("reference", "i4"), ("offset", "f8", 3), ("covariance", "f8", (3, 3)), ("fine", "?")]
)
# A node's best match at the right place, or among so many wrong `places`. `error` is a coarse fit's, in squared sigmas.
MATCH = np.dtype(
    [("query", "i4"), ("right", "?"), ("z_score", "f4"), ("inliers", "i2"), ("places", "f4"), ("error", "f4")]
)
SPARE = "spare_"


@dataclass
class Keyframes(KeyframeMap):
    nodes: Array
    likeness: Array  # its best cosine with the keyframes before it
    thumbnails: Blobs

    def take(self, index: Array) -> "Keyframes":
        index = np.arange(len(self.poses))[index]
        values = (getattr(self, f.name) for f in fields(self))
        return Keyframes(*(each.take(index) if isinstance(each, Blobs) else each[index] for each in values))

    def joined(self, other: "Keyframes") -> "Keyframes":
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return Keyframes(*(a + b if isinstance(a, Blobs) else np.concatenate([a, b]) for a, b in pairs))

    def save(self, folder: Path, prefix: str = "") -> None:
        for field in fields(self):
            if isinstance(values := getattr(self, field.name), Blobs):
                values.save(folder, prefix + field.name)
            else:
                np.save(folder / f"{prefix}{field.name}.npy", values)


@dataclass(frozen=True)
class Store:
    nodes: Array
    links: Array
    matches: Array
    keyframes: Keyframes
    spare: Keyframes  # those that the last survey displaced, which come back if it is removed

    @classmethod
    def of(cls, nodes: Array, keyframes: Keyframes) -> "Store":
        return cls(nodes, np.empty(0, LINK), np.empty(0, MATCH), keyframes, keyframes.take(np.arange(0)))

    @classmethod
    def read(cls, model: Model) -> "Store":
        keyframes, spare = Keyframes.read(model.array), Keyframes.read(lambda name: model.array(SPARE + name))
        return cls(model.array("graph_nodes"), model.array("graph_links"), model.array("matches"), keyframes, spare)

    def save(self, folder: Path) -> None:
        self.keyframes.save(folder)
        self.spare.save(folder, SPARE)
        for name, values in (("graph_nodes", self.nodes), ("graph_links", self.links), ("matches", self.matches)):
            np.save(folder / f"{name}.npy", values)

    def extended(self, other: "Store") -> "Store":
        """With a survey that has no links yet."""
        added = replace(other.keyframes, nodes=other.keyframes.nodes + len(self.nodes))
        nodes = np.concatenate([self.nodes, other.nodes])
        return replace(self, nodes=nodes, keyframes=self.keyframes.joined(added), spare=other.spare)

    def without(self, survey: int) -> "Store":
        """The later surveys' numbers fall by one."""
        kept = self.nodes["survey"] != survey
        numbers, nodes = np.cumsum(kept) - 1, self.nodes[kept]
        nodes["survey"] -= nodes["survey"] > survey
        links = self.links[kept[self.links["query"]] & kept[self.links["reference"]]]
        matches = self.matches[kept[self.matches["query"]]]
        for column in (links["query"], links["reference"], matches["query"]):
            column[:] = numbers[column]

        def renumbered(keyframes: Keyframes) -> Keyframes:
            order = np.argsort(keyframes.nodes)
            left = keyframes.take(order[kept[keyframes.nodes[order]]])
            return replace(left, nodes=numbers[left.nodes], surveys=nodes["survey"][numbers[left.nodes]])

        if kept[-1]:
            return Store(nodes, links, matches, renumbered(self.keyframes), renumbered(self.spare))
        return Store(
            nodes, links, matches, renumbered(self.keyframes.joined(self.spare)), self.spare.take(np.arange(0))
        )

    def thinned(self, looks: int, spacing: float) -> "Store":
        """At most `looks` passes' worth of keyframes at each place, without those that are most like earlier ones."""
        keyframes, radius = self.keyframes, 3 * spacing
        keep = np.ones(len(keyframes.poses), bool)
        for index in np.argsort(-keyframes.likeness, kind="stable"):  # of those that matched nothing, the oldest first
            crowd = keep[keyframes.around(keyframes.poses[index], radius, 0.4)].sum()
            keep[index] = crowd <= looks * 2 * radius / spacing
        if keep.all():
            return self
        displaced = ~keep & (keyframes.surveys != self.nodes["survey"][-1])
        return replace(self, keyframes=keyframes.take(keep), spare=keyframes.take(displaced))
