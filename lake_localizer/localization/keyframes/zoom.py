"""Patches match only at about the keyframes' own scale. So a frame from nearer the scene, or further, is zoomed."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.reprojection import upright
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap

ZOOM_STEP = 1.35  # patches bear half of this
MAX_STEPS = 3


class Query(NamedTuple):
    descriptors: Array
    lens: Lens | None = None  # the zoomed one
    lead: float = 0.0  # metres that the camera is ahead of where its zoomed image seems to be taken


def zoom_at(keyframes: KeyframeMap, pose: Array, radius: float) -> tuple[int, float]:
    """The steps by which a frame from this pose must be zoomed in, and the depth that the keyframes there have."""
    near = keyframes.around(pose, radius)
    near = near[np.isfinite(keyframes.inverse_depths[near])]
    if not len(near):
        return 0, math.nan
    offsets = (keyframes.poses[near, :2] - pose[:2]) @ (1, 1j) * np.exp(-1j * pose[3])
    nearest = np.argsort(abs(offsets))[:3]
    depth = 1 / float(keyframes.inverse_depths[near[nearest]].mean())
    steps = math.log(max(1 + offsets[nearest].real.mean() / depth, 0.1), ZOOM_STEP)
    return int(np.clip(round(steps), -MAX_STEPS, MAX_STEPS)), depth


def lead_of(steps: int, depth: float) -> float:
    return depth * (1 - ZOOM_STEP**steps) if steps else 0.0


def zoomed(frame: Frame, steps: int, tilt: float) -> Frame:
    """About the horizon, which stays in place as a camera moves ahead."""
    if not (steps and frame.lens):
        return frame
    lens, zoom = frame.lens, ZOOM_STEP**steps
    horizon = float(np.clip(lens.cy + lens.fy * math.tan(tilt), 0, lens.height))
    view = replace(lens, fx=zoom * lens.fx, fy=zoom * lens.fy, cy=horizon + zoom * (lens.cy - horizon))
    return upright(frame, view)
