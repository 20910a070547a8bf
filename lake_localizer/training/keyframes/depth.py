"""The depth of each patch of a keyframe, triangulated from the keyframes before and after it in its survey."""

from typing import NamedTuple

import numpy as np

from lake_localizer.core.images import slide
from lake_localizer.core.pose import Array
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes import flow
from lake_localizer.localization.keyframes.geometry import PATCH_CENTRES, seen_from

FLOW_SIZE = (352, 240)
MIN_BASELINE_M, MAX_BASELINE_M = 0.3, 8.0
MAX_OFF_LINE = 0.006  # radians from the line on which a still point must lie
MAX_NEARNESS = 0.7


class Shot(NamedTuple):
    image: Array  # grey
    pose: Array
    optics: Optics | None


def patch_points(shot: Shot, neighbours: list[Shot]) -> Array:
    """Each patch's ray and nearness. The nearness is NaN for what cannot be followed, such as water and sky."""
    if shot.optics is None:
        return np.full((len(PATCH_CENTRES), 3), np.nan)
    rays = shot.optics.rays(PATCH_CENTRES)
    found = np.array([np.full(len(rays), np.nan), *(_nearness(shot, rays, other) for other in neighbours)])
    counts = np.isfinite(found).sum(0)
    mean = np.nansum(found, 0) / counts.clip(1)
    agreed = np.nansum(abs(found - mean), 0) < 0.3 * abs(mean) + 0.01
    return np.column_stack([rays, np.where((counts > 0) & agreed, mean.clip(0), np.nan)])


def _nearness(shot: Shot, rays: Array, other: Shot) -> Array:
    unknown = np.full(len(rays), np.nan)
    if other.optics is None or not MIN_BASELINE_M < np.linalg.norm(other.pose[:2] - shot.pose[:2]) < MAX_BASELINE_M:
        return unknown

    def ray_at(nearness: Array) -> Array:
        return seen_from(other.pose, np.column_stack([rays, nearness]), shot.pose)[:, :2]

    shift, _ = slide(shot.image, other.image)
    spots, there = flow.follow(shot.image, other.image, PATCH_CENTRES, PATCH_CENTRES + shift, 3)
    returned, back = flow.follow(other.image, shot.image, spots, spots - shift, 3)
    followed = there & back & (np.linalg.norm(returned - PATCH_CENTRES, axis=1) < 0.003)
    if followed.sum() < flow.MIN_CORNERS:
        return unknown
    seen, nearness = other.optics.rays(spots), np.zeros(len(rays))
    # The boat pitches and rolls between the two, which no sensor reports: it is what the rays miss their lines by.
    for sway_known in (False, False, True, True):
        expected = ray_at(nearness)
        slope = (ray_at(nearness + 1e-3) - expected) / 1e-3
        nearness = nearness + ((seen - expected) * slope).sum(1) / ((slope**2).sum(1) + 1e-9)
        if not sway_known:
            seen = seen - _sway(seen, seen - ray_at(nearness), followed)
    on_line = np.linalg.norm(seen - ray_at(nearness), axis=1) < MAX_OFF_LINE
    sideways = np.linalg.norm(slope, axis=1) > MIN_BASELINE_M / 2
    return np.where(followed & on_line & sideways & (nearness > -0.02) & (nearness < MAX_NEARNESS), nearness, np.nan)


def _sway(rays: Array, misses: Array, usable: Array) -> Array:
    """How much a pitch and a roll that explain the misses have moved each ray."""
    left, up = rays.T
    slopes = np.stack([np.column_stack([left * up, 1 + up**2]), np.column_stack([-up, left])], -1)
    weights = usable / (MAX_OFF_LINE + abs(misses[:, 1] - np.median(misses[usable, 1])))
    angles = np.linalg.lstsq(slopes[:, 1] * weights[:, None], np.nan_to_num(misses[:, 1]) * weights, rcond=None)[0]
    return np.asarray(slopes @ angles)
