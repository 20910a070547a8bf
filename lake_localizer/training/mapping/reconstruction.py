"""One survey's cameras and points, from its corner tracks. Labels give only a first guess and a rough scale."""

from typing import NamedTuple

import cv2
import gtsam
import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.pnp import solve_pnp
from lake_localizer.geometry.rotations import angles_of
from lake_localizer.geometry.se3 import Points, Pose3
from lake_localizer.geometry.triangulation import Triangulation, triangulate
from lake_localizer.localization.keyframes import flow
from lake_localizer.training.mapping.bundle import FIRST_CAMERA, Bundle, robust_noise
from lake_localizer.training.mapping.tracks import Tracks

ADJUSTED = 40  # the longest tracks of each keyframe; more cost time and change little
MAX_DEPTH_ERROR = 0.3  # as a share. It leaves out the sky, which shows no parallax
LEVELLING = 0.02  # the share of its tilt's error that the first guess gives up at each keyframe
FREE_SIGMA, STEERED_SIGMA = 0.3, 1e-4  # radians by which a turn may differ from the labels'
MAX_STEP = 4.0  # times the usual one: where images follow on, a longer step is a fault of the labels


class Reconstruction(NamedTuple):
    cameras: list[Pose3]  # in a level frame of their own, which drifts from the map's
    tracks: Tracks  # the observations of points that were triangulated
    inverse_depths: Array  # of each observation
    sigmas: Array
    shared: Array  # how many points each keyframe has in common with the one before
    positions: Array  # of the points, by their numbers in the tracks


def reconstruct(
    tracks: Tracks, labels: Array, attitudes: Array, lens: Lens, height: float, steered: Array
) -> Reconstruction:
    """`height` is the camera's above the water, or 0 if unknown. `steered` keyframes turn as their labels do."""
    rays, noise = Optics(lens).unproject(tracks.pixels), flow.ray_noise(lens)
    turn_sigmas = np.where(steered, STEERED_SIGMA, FREE_SIGMA)
    cameras = first_guess(tracks, rays, labels, attitudes, turn_sigmas, noise)
    if bundle := bundle_of(cameras, attitudes, tracks, rays, noise):
        if steered.any():
            bundle.add_turns(labels, attitudes, np.where(steered, STEERED_SIGMA, 1e3), robust=False)
        cameras = bundle.adjust(iterations=8)
    return _with_points(cameras, tracks, rays, noise, height)


def anchored(tracks: Tracks, cameras: list[Pose3], covariances: Array, lens: Lens, height: float) -> Reconstruction:
    """As `reconstruct`, in the frame of cameras that are known already. `covariances` are those of their positions."""
    rays, noise = Optics(lens).unproject(tracks.pixels), flow.ray_noise(lens)
    positions = np.array([camera.position for camera in cameras])
    for gate in (40, 10):
        attitudes = np.array([angles_of(camera.rotation)[1:] for camera in cameras])
        if bundle := bundle_of(cameras, attitudes, tracks, rays, noise, gate):
            bundle.add_positions(positions, covariances)
            cameras = bundle.adjust(iterations=8)
    return _with_points(cameras, tracks, rays, noise, height)


def _with_points(cameras: list[Pose3], tracks: Tracks, rays: Array, noise: float, height: float) -> Reconstruction:
    found, good = triangulated(cameras, tracks, rays, noise, 4)
    if height > 0:  # what lies below the surface is a reflection
        eyes = np.array([camera.position[2] for camera in cameras])
        good &= found.positions[tracks.points, 2] > eyes[tracks.keyframes] - height
    kept, depths = tracks.take(good), found.depths[good]
    order = np.lexsort((kept.keyframes, kept.points))
    continued = order[1:][(np.diff(kept.points[order]) == 0) & (np.diff(kept.keyframes[order]) == 1)]
    shared = np.bincount(kept.keyframes[continued], minlength=len(cameras))
    sigmas = noise * found.depth_sigmas[good] / depths**2
    return Reconstruction(cameras, kept, 1 / depths, sigmas, shared, found.positions)


def bundle_of(
    cameras: list[Pose3], attitudes: Array, tracks: Tracks, rays: Array, noise: float, gate: float = 10
) -> Bundle | None:
    """With the longest tracks that fit these cameras within `gate` sigmas; None if there are none."""
    found, good = triangulated(cameras, tracks, rays, noise, gate)
    if not (chosen := longest(tracks, good)).any():
        return None
    bundle, pinhole = Bundle(cameras, attitudes, np.unique(tracks.points[chosen]), found.positions), gtsam.Cal3_S2()
    for key, rows in enumerate(tracks.by_keyframe(len(cameras)), FIRST_CAMERA):
        if len(rows := rows[chosen[rows]]):
            points, seen = tracks.points[rows].astype(float), np.asfortranarray(-rays[rows].T)
            gtsam.utilities.insertProjectionFactors(bundle.graph, key, points, seen, robust_noise(noise), pinhole)
    return bundle


def first_guess(
    tracks: Tracks, rays: Array, labels: Array, attitudes: Array, turn_sigmas: Array, noise: float
) -> list[Pose3]:
    """Each camera from the one before, with the depths that the earlier ones gave."""
    labelled = [Pose3.of(label, *angles) for label, angles in zip(labels, attitudes, strict=True)]
    lengths = np.linalg.norm(np.diff(labels[:, :3], axis=0), axis=1)
    usual = max(float(np.median(lengths)) if len(lengths) else 0.0, 1e-3)
    inverse_depths, sigmas = np.full((2, tracks.points.max(initial=0) + 1), np.nan)
    cameras, rows, typical = [labelled[0]._replace(position=np.zeros(3))], tracks.by_keyframe(len(labels)), 0.1 / usual
    for number, length in enumerate(lengths):
        last, (before, after) = cameras[-1], labelled[number : number + 2]
        turn = Pose3.of(last.planar).rotation @ Pose3.of(labels[number]).rotation.T
        step = turn @ (after.position - before.position)
        camera = Pose3(turn @ after.rotation, last.position + step)
        common, old, new = np.intersect1d(tracks.points[rows[number]], tracks.points[rows[number + 1]], True, True)
        if len(common) >= flow.MIN_CORNERS:
            known = np.isfinite(inverse_depths[common])
            priors = np.where(known, inverse_depths[common], typical), np.where(known, sigmas[common], 2 * typical)
            jumped = length > MAX_STEP * usual
            start = camera._replace(position=last.position) if jumped else camera
            spread = MAX_STEP * usual if jumped else 0.1 * max(length, 0.3 * usual)
            points, prior = (
                Points.of(last, rays[rows[number]][old], *priors),
                np.array([*[spread] * 3, FREE_SIGMA, FREE_SIGMA, turn_sigmas[number + 1]]),
            )
            steps = 4 if known.mean() > 0.3 else 12
            solved = solve_pnp(start, prior, points, rays[rows[number + 1]][new], np.array(2 * noise), steps)
            seen = solved.points.seen_from(solved.camera)[:, 2]
            if (inliers := (solved.errors < 9) & (seen > 0)).sum() >= max(flow.MIN_CORNERS, len(common) / 3):
                camera, typical = solved.camera, float(np.clip(np.median(seen[inliers]), 0.02 / usual, 0.5 / usual))
                inverse_depths[common] = np.where(inliers, seen, np.nan)
                sigmas[common] = np.hypot(solved.points.sigmas, 0.2 * seen)
        to_level: Array = Pose3.of(camera.planar, *attitudes[number + 1]).rotation @ camera.rotation.T
        levelling = cv2.Rodrigues(np.asarray(LEVELLING * cv2.Rodrigues(to_level)[0], float))[0]
        cameras.append(camera._replace(rotation=levelling @ camera.rotation))
    return cameras


def triangulated(
    cameras: list[Pose3], tracks: Tracks, rays: Array, noise: float, gate: float
) -> tuple[Triangulation, Array]:
    """The points, and the observations that lie within `gate` sigmas of one with a known depth."""
    rotations, origins = (np.array(part)[tracks.keyframes] for part in zip(*cameras, strict=True))
    good = np.ones(len(rays), bool)
    for slack in (3, 1):
        found = triangulate(rotations, origins, rays, tracks.points, good)
        good = found.errors < slack * gate * noise
    good &= noise * found.depth_sigmas < MAX_DEPTH_ERROR * found.depths
    # Any two rays on one epipolar line meet, so only a third can confirm a point.
    views = np.bincount(tracks.points, good)[tracks.points]
    return found, good & (views >= min(3, len(cameras)))


def longest(tracks: Tracks, among: Array) -> Array:
    """Which observations belong to a track that is one of the longest in some keyframe."""
    lengths = np.bincount(tracks.points, among)[tracks.points] * among
    order = np.lexsort((tracks.points, -lengths, tracks.keyframes))
    ranks = np.arange(len(order)) - np.searchsorted(tracks.keyframes, tracks.keyframes)
    return among & np.isin(tracks.points, tracks.points[order[ranks < ADJUSTED]])
