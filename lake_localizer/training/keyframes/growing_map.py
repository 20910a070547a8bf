"""A keyframe map while it is built, with what is needed to add to it later."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.training.views import save_views


@dataclass
class GrowingMap(KeyframeMap):
    recorded: Array  # the pose as the sensors gave it
    surveys: Array  # which of the manifest's surveys it is from
    votes: Array  # how many surveys' labels its pose is the mean of
    likeness: Array  # its best cosine with the keyframes before it
    thumbnails: Array  # JPEG bytes

    @classmethod
    def read(cls, array: Callable[[str], Array], **given: Array) -> "GrowingMap":
        data = array("thumbnails")
        jpegs = [data[start:end].tobytes() for start, end in pairwise(array("thumbnail_offsets"))]
        given["thumbnails"] = np.array(jpegs, object)
        return cls(*(given[f.name] if f.name in given else np.array(array(f.name)) for f in fields(cls)))

    def take(self, index: Array) -> "GrowingMap":
        return GrowingMap(*(getattr(self, f.name)[index] for f in fields(self)))

    def joined(self, other: "GrowingMap") -> "GrowingMap":
        return GrowingMap(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    def thinned(self, looks: int, spacing: float) -> "GrowingMap":
        """At most `looks` passes' worth of keyframes at each place, without those that are most like earlier ones."""
        keep, radius = np.ones(len(self.poses), bool), 3 * spacing
        for index in np.argsort(-self.likeness, kind="stable"):  # of those that matched nothing, the oldest first
            crowd = keep[self.around(self.poses[index], radius, 0.4)].sum()
            keep[index] = crowd <= looks * 2 * radius / spacing
        return self.take(keep)

    def save(self, folder: Path) -> None:
        save_views(folder, self.poses, self.thumbnails.tolist())
        for name in {f.name for f in fields(self)} - {"poses", "thumbnails"}:
            np.save(folder / f"{name}.npy", getattr(self, name))
