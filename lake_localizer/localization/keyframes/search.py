"""Score keyframes against an image, and say what pose each of them suggests."""

from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array, moved
from lake_localizer.geometry.gaussians import turned
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes.encoder import COLUMNS
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.localization.keyframes.matcher import Matcher

# Chance matches score about this, at most; it stands in where a map is too small to show its own level.
CHANCE_MEAN, CHANCE_SPREAD = 0.05, 0.02
SAME_PLACE = 0.2  # a mean cosine that other places do not reach, and one place in one season does
ORBIT = 0.1  # radians; a camera that circles what it looks at sees much the same


class Candidates(NamedTuple):
    keyframes: Array
    cosines: Array
    z_scores: Array
    poses: Array
    covariances: Array

    @property
    def best(self) -> Array:
        return self.poses[self.z_scores.argmax()]


def search(
    query: Array,
    optics: Optics | None,
    keyframes: KeyframeMap,
    near: Array,
    sample: Array,
    matcher: Matcher,
    blur: float,
) -> Candidates:
    """Score the keyframes `near` the prior and a `sample` of the whole map, which shows what chance scores.

    Without depths, a keyframe says no more than that the camera is within about `blur` of it.
    """
    chosen = np.union1d(near, sample).astype(int)
    cosines, shifts = matcher.grids(query, keyframes.descriptors, chosen, keyframes.row_weights)
    chance = cosines[np.searchsorted(chosen, sample)]
    low, middle, high = np.percentile(chance, [16, 50, 84])
    spread = np.clip((high - low) / 2, 0.005, CHANCE_SPREAD) if len(chance) >= 30 else CHANCE_SPREAD
    z_scores = (cosines - min(middle, CHANCE_MEAN)) / spread

    poses = keyframes.poses[chosen]
    covariances = np.tile(np.diag([blur**2, blur**2, ORBIT**2]), (len(chosen), 1, 1))
    if optics:
        # A shift may come from turning or from moving sideways. Half of each is the best guess.
        turn = shifts / COLUMNS / optics.lens.focal
        depth = 1 / keyframes.inverse_depths[chosen]
        deep = np.isfinite(depth)
        aside = np.where(deep, turn * depth / 2, 0)
        poses = moved(poses, np.column_stack([0 * aside, aside, 0 * aside]), np.where(deep, turn / 2, turn))
        orbit = np.column_stack([0 * depth, -depth, np.ones_like(depth)])[deep] * ORBIT
        spreads = np.column_stack([0.15 * depth, 0.04 * depth, np.full_like(depth, 0.02)])[deep]
        local = orbit[:, :, None] * orbit[:, None, :] + spreads[:, :, None] ** 2 * np.eye(3)
        covariances[deep] = turned(local, poses[deep, 3])
    return Candidates(chosen, cosines, z_scores, poses, covariances)


def lookalikes(keyframes: KeyframeMap, view: int, among: Array, matcher: Matcher, distance: float) -> Array:
    """The keyframes, further than `distance` from this one, that look like the same place."""
    far = among[np.hypot(*(keyframes.poses[among] - keyframes.poses[view])[:, :2].T) > distance]
    if not len(far):
        return far
    return np.asarray(far[matcher.grids(keyframes.descriptors[view], keyframes.descriptors, far)[0] > SAME_PLACE])


def spread_over(count: int, most: int, phase: int = 0) -> Array:
    """At most `most` evenly spaced keyframes. Each `phase` gives others, so that a few of them cover a large map."""
    stride = -(-count // most)
    return np.arange(int(phase * 0.618 % 1 * stride), count, stride)
