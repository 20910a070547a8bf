"""The fine stage: follow the corners of keyframes into the frame, and solve PnP."""

from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array, wrap
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.pnp import solve_pnp
from lake_localizer.geometry.se3 import Points, Pose3
from lake_localizer.localization.keyframes import flow
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap

MIN_INLIERS = 20  # images of different places give up to 14
ENOUGH_INLIERS = 150  # with so many, another keyframe adds little
SETTLED_PIXELS = 4.0  # a fit that moved the corners by less had warped the keyframe well
MAX_TURN = 0.7  # radians between two views that can still share corners
PRIOR_ANGLE = 0.3  # radians, and that share of the depth; it only keeps the first steps sane


class FineFit(NamedTuple):
    camera: Pose3
    covariance: Array
    inlier_share: float  # of the corners that should be in view
    keyframe: int  # the one with the most inliers
    points: Points  # the inliers
    pixels: Array  # where the frame shows them
    matches: Array  # (N, 4): the normalized pixels of that keyframe's inliers, in the frame and in the keyframe


def best_views(keyframes: KeyframeMap, pose: Array, among: Array) -> Array:
    """Those of the keyframes that have corners, by how little the view differs from theirs, in radians."""
    among = among[(keyframes.corner_counts[among] >= MIN_INLIERS) & np.isfinite(keyframes.inverse_depths[among])]
    east, north, up, turn = (keyframes.poses[among] - pose).T
    offset = (east + 1j * north) * np.exp(-1j * pose[3]) * keyframes.inverse_depths[among]
    shift = abs(offset.imag + wrap(turn)) / (1 + offset.real).clip(0.3)
    change = np.hypot(shift, np.hypot(abs(offset), up * keyframes.inverse_depths[among]))
    return np.asarray(among[np.argsort(change)[: (shift < MAX_TURN).sum()]])


def fit_corners(
    picture: flow.Picture, optics: Optics, start: Pose3, keyframes: KeyframeMap, views: Array, rough: bool
) -> FineFit | None:
    """Try the `views` in turn until there are enough inliers. A `rough` start may be a tenth of the image off."""
    parts: list[_Matches] = []
    fit = None
    for view in views.tolist():
        source, (points, pixels) = keyframes.picture(view), keyframes.corner_points(view, optics)
        for _ in range(2):
            guesses = optics.project(points.seen_from(start))
            shown = np.flatnonzero(picture.shows(guesses))
            ends, found = flow.follow_warped(source, picture, pixels[shown], guesses[shown], rough)
            part = _Matches(
                points.take(shown[found]), ends[found], pixels[shown[found]], np.full(found.sum(), view), len(shown)
            )
            if not (tried := _solve([*parts, part], optics, start, picture)):
                break
            fit, start = tried, tried.camera
            rough, was_rough = False, rough
            if not was_rough and np.median(abs(ends - guesses[shown])[found]) * picture.size[0] < SETTLED_PIXELS:
                break
        if fit:
            parts.append(part)
        if not fit or len(fit.pixels) >= ENOUGH_INLIERS:
            break
    return fit if fit and len(fit.pixels) >= MIN_INLIERS else None


class _Matches(NamedTuple):
    points: Points
    ends: Array
    starts: Array
    views: Array
    sought: int


def _solve(parts: list[_Matches], optics: Optics, start: Pose3, picture: flow.Picture) -> FineFit | None:
    if len(parts[-1].ends) < flow.MIN_CORNERS // 2:
        return None
    points = Points.joined([part.points for part in parts])
    ends, starts, views = (np.concatenate(values) for values in zip(*(part[1:4] for part in parts), strict=True))
    rays, noise = optics.unproject(ends), flow.ray_noise(optics.lens)
    prior = np.repeat([PRIOR_ANGLE / points.inverse_depths.mean(), PRIOR_ANGLE], 3)
    solved = solve_pnp(start, prior, points, rays, np.array(noise), steps=2 if len(parts) > 1 else 4)
    inliers = solved.errors < flow.INLIER_ERROR
    if inliers.sum() < flow.MIN_CORNERS // 2 + 2:
        return None
    view = int(np.bincount(views[inliers]).argmax())
    matches = np.hstack([ends, starts])[inliers & (views == view)]
    share = inliers.sum() / sum(part.sought for part in parts)
    return FineFit(solved.camera, solved.covariance, float(share), view, points.take(inliers), ends[inliers], matches)
