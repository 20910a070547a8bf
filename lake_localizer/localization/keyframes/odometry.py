"""How the camera moved, from optical flow. Frames of one survey match easily, whatever the season."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lake_localizer.core.images import slide
from lake_localizer.core.pose import SECOND, Array
from lake_localizer.geometry.gaussians import outer, turned
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.pnp import solve_pnp
from lake_localizer.geometry.se3 import Points, Pose3
from lake_localizer.localization.filter.mixture import Motion
from lake_localizer.localization.keyframes import flow

CORNERS = 100
INDEPENDENT_VIEW = 0.4  # radians that the scene must move for a match to be new evidence: about half a field of view
FORWARD_SHARE = 0.4  # a step ahead keeps the same things in view, and counts for less than one aside
CORRELATED = 6.0  # neighbouring corners, which make the same error
PRIOR_ANGLE = 0.3  # radians, and that share of the depth
MIN_INLIER_SHARE = 0.15


class Interval(NamedTuple):
    """Between two looks at the map. It ends with whichever comes first."""

    view: float  # radians that the scene moves
    zoom: float  # the share of its distance that the camera moves ahead
    seconds: float


@dataclass
class _Anchor:
    """Flow is measured from here, and not from frame to frame, so its noise does not grow with the frame rate."""

    picture: flow.Picture
    stamp: int
    pixels: Array
    points: Points
    scale_error: float
    origin: Pose3
    camera: Pose3  # of the last frame
    last: flow.Picture


class Odometry:
    def __init__(self) -> None:
        self._anchor: _Anchor | None = None
        self.camera: Pose3 | None = None  # of the last frame that followed on; its tilt and roll hold in the map too
        self.inverse_depth: float | None = None  # the median one in that frame

    def anchor(
        self, picture: flow.Picture, stamp: int, camera: Pose3, pixels: Array, points: Points, scale_error: float
    ) -> None:
        """Measure from this picture on. All its points' depths together may be off by the share `scale_error`."""
        enough = len(pixels) >= flow.MIN_CORNERS
        self._anchor = _Anchor(picture, stamp, pixels, points, scale_error, camera, camera, picture) if enough else None

    def step(
        self, picture: flow.Picture, stamp: int, optics: Optics, interval: Interval, far_apart: bool = False
    ) -> Motion | None:
        """The motion since the last frame; None if the picture does not follow on from it.

        Its novelty is 0 until the `interval` since the anchor is over. Between frames that are `far_apart`, near things
        may have moved too far for optical flow.
        """
        self.camera = self.inverse_depth = None
        if not (anchor := self._anchor) or anchor.picture.size != picture.size:
            return None
        guesses = (
            optics.project(anchor.points.seen_from(anchor.camera))
            + slide(anchor.last.small.grey, picture.small.grey)[0]
        )
        ends, found = flow.follow(anchor.picture, picture, anchor.pixels, guesses, levels=2)
        if found.sum() < 0.6 * picture.shows(guesses).sum():
            ends, found = flow.follow_blind(anchor.picture, picture, anchor.pixels)
        if found.sum() < flow.MIN_CORNERS:
            return None
        if far_apart:
            ends, found = flow.with_other_depths(anchor.picture, picture, anchor.pixels, ends, found)
        points, rays = anchor.points.take(found), optics.unproject(ends[found])
        inverse_depth, noise = float(np.median(points.inverse_depths)), flow.ray_noise(optics.lens)
        prior = np.repeat([PRIOR_ANGLE / max(inverse_depth, 1e-3), PRIOR_ANGLE], 3)
        steps = 3 if anchor.scale_error < 0.1 else 6
        solved = solve_pnp(anchor.camera, prior, points, rays, np.array(noise), steps, lenient=2 * far_apart)
        if (solved.errors < flow.INLIER_ERROR).sum() < max(flow.MIN_CORNERS, MIN_INLIER_SHARE * len(found)):
            return None

        last, anchor.last = anchor.camera, picture
        anchor.camera = self.camera = solved.camera
        self.inverse_depth = float(np.median(points.seen_from(solved.camera)[:, 2]))
        step, whole = solved.camera.step_from(last), solved.camera.planar - anchor.origin.planar
        forward, left, _, turn = solved.camera.step_from(anchor.origin)
        travel, seconds = float(np.hypot(forward, left)) * inverse_depth, abs(stamp - anchor.stamp) / SECOND
        if np.less((travel + abs(turn), abs(forward) * inverse_depth, seconds), interval).all():
            return Motion(step, np.zeros((3, 3)), novelty=0.0, inverse_depth=inverse_depth)
        # Wrong depths pass for a wrong scale and a turn. They last for a whole view, so the variance that they add
        # grows with the travel, and not with its square.
        misfit = float(
            abs(solved.points.inverse_depths - points.inverse_depths)[solved.errors < flow.INLIER_ERROR].mean()
        )
        swerve = misfit * np.hypot(*whole[:2])
        biases = anchor.scale_error**2 * outer(whole * (1, 1, 0, 0)) + np.diag([0, 0, swerve**2])
        covariance = CORRELATED * solved.covariance + biases * max(1.0, 2 * INDEPENDENT_VIEW / max(travel, 1e-3))
        novelty = max(np.hypot(FORWARD_SHARE * forward, left) * inverse_depth, 1e-6) / INDEPENDENT_VIEW
        return Motion(step, turned(covariance, -last.planar[3]), novelty=novelty, inverse_depth=inverse_depth)
