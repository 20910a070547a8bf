"""The fine stage: follow the corners of keyframes into the frame, and solve PnP."""

from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array, wrap
from lake_localizer.geometry.gaussians import blend
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.pnp import solve_pnp
from lake_localizer.geometry.rotations import attitude
from lake_localizer.geometry.se3 import Points, Pose3
from lake_localizer.localization.keyframes import flow
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap

MIN_INLIERS = 20  # images of different places give up to 14
FITS = 2  # as a rule one keyframe from either side, whose errors of scale and direction cancel
MAX_SOUGHT = 450  # corners, which bounds the time
SETTLED_PIXELS = 4.0  # a fit that moved the corners by less had warped the keyframe well
MAX_TURN = 0.7  # radians between two views that can still share corners
PRIOR_ANGLE = 0.3  # radians, and that share of the depth; it only keeps the first steps sane


class FineFit(NamedTuple):
    camera: Pose3
    covariance: Array
    spread: Array  # a covariance too: how far the keyframes' own fits lie apart
    inlier_share: float  # of the corners that should be in view
    keyframe: int  # the one with the most inliers
    points: Array  # (N, 3): the ray and the inverse depth of each inlier, in the frame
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
    picture: flow.Picture,
    optics: Optics,
    start: Pose3,
    keyframes: KeyframeMap,
    views: Array,
    rough: bool,
    effort: int = 1,
) -> FineFit | None:
    """Try the `views` in turn. A `rough` start may be a tenth of the image off. `effort` multiplies the fits."""
    fits: list[FineFit] = []
    parts: list[_Matches] = []
    fit, sought = None, 0
    for view in views.tolist():
        part = _follow(picture, optics, start, keyframes, view, rough)
        if (fit := _solve([*parts, part], optics, start)) and (rough or part.moved > SETTLED_PIXELS):
            start, part = fit.camera, _follow(picture, optics, fit.camera, keyframes, view, rough=False)
            fit = _solve([*parts, part], optics, start)
        parts, sought = [*parts, part], sought + part.sought
        if fit:
            start, rough = fit.camera, False
        # Keyframes that show few corners are solved together, and the others each alone.
        if fit and len(fit.pixels) >= 2 * MIN_INLIERS:
            fits, parts, fit = [*fits, fit], [], None
        if (
            len(fits) == effort * FITS
            or sought >= effort * MAX_SOUGHT
            or (sought >= MAX_SOUGHT / 6 and not (fit or fits))
        ):
            break
    fits = fits or ([fit] if fit and len(fit.pixels) >= MIN_INLIERS else [])
    return _mean(fits) if fits else None


def _mean(fits: list[FineFit]) -> FineFit:
    """A keyframe's own error in the map is far larger than its fit's. One robust fit would side with one of them."""
    first, poses = fits[0], np.array([fit.camera.planar for fit in fits])
    covariances = np.array([fit.covariance for fit in fits])
    weights = covariances.trace(axis1=1, axis2=2) ** -0.5
    (pose, spread), covariance = blend(poses, 0 * covariances, weights), np.average(covariances, 0, weights)
    camera = Pose3(attitude(pan=first.camera.planar[3] - pose[3]) @ first.camera.rotation, pose[:3])
    return first._replace(camera=camera, covariance=covariance / len(fits), spread=spread / len(fits))


class _Matches(NamedTuple):
    points: Points
    ends: Array
    starts: Array
    views: Array
    sought: int
    moved: float  # pixels from the guesses


def _follow(
    picture: flow.Picture, optics: Optics, start: Pose3, keyframes: KeyframeMap, view: int, rough: bool
) -> _Matches:
    points, pixels = keyframes.corner_points(view, optics)
    guesses = optics.project(points.seen_from(start))
    shown = np.flatnonzero(picture.shows(guesses))
    ends, found = flow.follow_warped(keyframes.picture(view), picture, pixels[shown], guesses[shown], rough)
    used, ends = shown[found], ends[found]
    moved = float(np.median(abs(ends - guesses[used]).max(1))) * picture.size[0] if len(used) else 0.0
    return _Matches(points.take(used), ends, pixels[used], np.full(len(used), view), len(shown), moved)


def _solve(parts: list[_Matches], optics: Optics, start: Pose3) -> FineFit | None:
    if sum(len(part.ends) for part in parts) < flow.MIN_CORNERS:
        return None
    points = Points.joined([part.points for part in parts])
    ends, starts, views = (np.concatenate(values) for values in zip(*(part[1:4] for part in parts), strict=True))
    rays, noise = optics.unproject(ends), flow.ray_noise(optics.lens)
    prior = np.repeat([PRIOR_ANGLE / points.inverse_depths.mean(), PRIOR_ANGLE], 3)
    solved = solve_pnp(start, prior, points, rays, np.array(noise), steps=3)
    inliers = solved.errors < flow.INLIER_ERROR
    if inliers.sum() < flow.MIN_CORNERS:
        return None
    view = int(np.bincount(views[inliers]).argmax())
    matches = np.hstack([ends, starts])[inliers & (views == view)]
    share = inliers.sum() / sum(part.sought for part in parts)
    return FineFit(
        solved.camera,
        solved.covariance,
        np.zeros((3, 3)),
        float(share),
        view,
        points.take(inliers).seen_from(solved.camera),
        ends[inliers],
        matches,
    )
