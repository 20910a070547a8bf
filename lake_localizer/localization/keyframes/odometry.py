"""How the camera moved, from optical flow. Frames of one survey match easily, whatever the season."""

from dataclasses import dataclass, field

import numpy as np

from lake_localizer.core.images import slide
from lake_localizer.core.pose import Array
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.belief import PLANAR, Motion, turned
from lake_localizer.localization.keyframes import flow
from lake_localizer.localization.keyframes.geometry import GRID, middle, solve_pose

CORNERS = 90
NEW_VIEW = 0.06  # radians that the scene may move before the map is consulted
NEW_EVIDENCE = 0.2  # and that it must move for a match to be independent of the last
MAX_WAIT_S = 0.95  # the map is consulted at least this often
FLOW_NOISE = 0.001  # radians
# Corners share their errors, and a wrong scale lasts for many steps, so both count more than once.
ODOMETRY_INFLATION, SCALE_INFLATION = 3.0, 12.0
# Per metre. Where all is far off, errors this large would pass for parallax that tells moving from turning.
NEARNESS_ERROR = 0.035
LEEWAY = np.array([1.0, 1.0, 0.3, 0.03, 0.03, 0.02])
ORIGIN = np.zeros(4)


@dataclass
class _Anchor:
    """Flow is measured from here, and not from frame to frame, so its noise does not grow with the frame rate."""

    image: Array
    spots: Array
    points: Array
    depth_error: float
    guesses: Array | None = None
    pose: Array = field(default_factory=ORIGIN.copy)  # of the last frame, from the anchor
    age_s: float = 0.0


class Odometry:
    def __init__(self) -> None:
        self._anchor: _Anchor | None = None

    def anchor(
        self, image: Array, optics: Optics, nearness: Array, depth_error: float, coverage: Array | None = None
    ) -> None:
        """Measure from this image on. `nearness` is that of each patch, and may be off by the share `depth_error`."""
        spots, self._anchor = flow.corners(image, CORNERS, coverage), None
        if len(spots) >= flow.MIN_CORNERS:
            column, row = (spots * GRID).astype(int).T
            points = np.column_stack([optics.rays(spots), nearness[row, column]])
            self._anchor = _Anchor(image, spots, points, depth_error)

    def step(self, image: Array, optics: Optics, seconds: float, speed: float) -> Motion | None:
        """The motion since the last frame; None if the image does not follow on from it. `speed` is the usual one."""
        if not (anchor := self._anchor):
            return None
        anchor.age_s += seconds
        close = anchor.guesses is not None
        guesses = anchor.spots + slide(anchor.image, image)[0] if anchor.guesses is None else anchor.guesses
        spots, found = flow.follow(anchor.image, image, anchor.spots, guesses, 1 if close else 2)
        if found.sum() < flow.MIN_CORNERS:
            return None
        points, rays = anchor.points[found], optics.rays(spots[found])
        # A wrong depth moves a point along its row. Up and down, the flow shows a turn whatever the depth.
        shift = middle(abs(rays[:, 0] - points[:, 0]))
        parallax = max(anchor.depth_error * min(shift, NEW_VIEW), NEARNESS_ERROR * speed * anchor.age_s)
        sigmas = np.tile([np.hypot(FLOW_NOISE, parallax), FLOW_NOISE], (len(rays), 1))
        (pose, covariance), inliers = solve_pose(anchor.pose, points, ORIGIN, rays, sigmas, LEEWAY, 2 if close else 4)
        if (inliers > 0.2).sum() < max(flow.MIN_CORNERS, 0.2 * len(anchor.spots)):
            return None
        anchor.guesses = np.where(found[:, None], spots, anchor.spots + np.median((spots - anchor.spots)[found], 0))
        east, north, turn = (pose - anchor.pose)[PLANAR]
        cos, sin = np.cos(anchor.pose[3]), np.sin(anchor.pose[3])
        step, anchor.pose = np.array([east * cos + north * sin, north * cos - east * sin, turn]), pose
        travel = float(np.hypot(*pose[:2]))
        nearness = middle(points[:, 2])
        change = max(shift, travel * nearness)
        if change < NEW_VIEW and anchor.age_s < MAX_WAIT_S:
            return Motion(step, np.zeros((3, 3)), 0.0, nearness=nearness, look=False)
        scale_error = np.outer(pose[PLANAR] * (1, 1, 0), pose[PLANAR] * (1, 1, 0)) * anchor.depth_error**2
        covariance = turned(ODOMETRY_INFLATION * covariance + SCALE_INFLATION * scale_error, -pose[3])
        return Motion(step, covariance, min(1.0, max(0.0, change - 2 * FLOW_NOISE) / NEW_EVIDENCE), nearness=nearness)
