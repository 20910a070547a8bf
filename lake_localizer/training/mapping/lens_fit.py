"""The lens that best explains a stretch of corner tracks."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import gtsam
import numpy as np

from lake_localizer.core.pose import Array, wrap
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.keyframes import flow
from lake_localizer.training.mapping.bundle import FIRST_CAMERA, Bundle, robust_noise
from lake_localizer.training.mapping.reconstruction import FREE_SIGMA, first_guess, longest, triangulated
from lake_localizer.training.mapping.tracks import Tracks

STRETCH = 120  # keyframes
MIN_KEYFRAMES = 10
MIN_FOLLOWED = 0.6  # the share of a stretch's keyframes that must hold triangulated points
TURN_SHARE = 0.15  # of a heading's error, this much changes from one keyframe to the next
MIN_TURN_SIGMA = 0.002
GATES = (12, 12, 4)  # sigmas within which a track counts, round by round, as the lens gets better
LENS_KEY = FIRST_CAMERA - 1
# The prior, in image widths where that applies. Pixels are seldom far from square, or the centre from the middle.
FOCAL_SIGMA, ASPECT_SIGMA, CENTRE_SIGMA = 1.0, 0.05, 0.01
RADIAL_SIGMAS = {"plumb_bob": (0.3, 0.1), "equidistant": (0.05, 0.02)}  # for each model that can be fitted


class LensFit(NamedTuple):
    lens: Lens
    error: float  # the mean of the tracks' angles from their points, each capped, in pixels
    cameras: list[Pose3]


def usual_lens(size: tuple[int, int], focal: float = 0.8, radial: float = 0.0) -> Lens:
    """With square pixels. `focal` is in lengths of the longer side."""
    return Lens(
        *size,
        focal * max(size),
        focal * max(size),
        (size[0] - 1) / 2,
        (size[1] - 1) / 2,
        (radial, 0, 0, 0, 0) if radial else (),
    )


def most_turning(labels: Array) -> slice:
    """The stretch that shows the focal length best: a straight run does not show it."""
    turned = np.append(0, np.cumsum(abs(wrap(np.diff(labels[:, 3])))))
    first = int((turned[STRETCH - 1 :] - turned[: 1 - STRETCH]).argmax()) if len(labels) > STRETCH else 0
    return slice(first, first + STRETCH)


def fit_lens(
    tracks: Tracks, labels: Array, attitudes: Array, yaw_sigmas: Array, lens: Lens, rounds: int
) -> LensFit | None:
    """Bundle adjustment with a free lens, from this one. None if the tracks are too few to tell.

    The labels' yaws take part: a known turn shows the focal length, which the images alone confuse with distortion.
    """
    cameras: list[Pose3] = []
    kind = "Cal3Fisheye" if lens.model == "equidistant" else "Cal3DS2"
    calibration, factor, prior = (getattr(gtsam, name + kind) for name in ("", "GeneralSFMFactor2", "PriorFactor"))
    for gate in GATES[-rounds:]:
        rays, noise = Optics(lens).unproject(tracks.pixels), flow.ray_noise(lens)
        cameras = cameras or first_guess(tracks, rays, labels, attitudes, np.full(len(labels), FREE_SIGMA), noise)
        found, good = triangulated(cameras, tracks, rays, noise, gate)
        counts = np.bincount(tracks.keyframes[good], minlength=len(labels))
        if len(labels) < MIN_KEYFRAMES or np.mean(counts >= 2 * flow.MIN_CORNERS) < MIN_FOLLOWED:
            return None
        chosen = tracks.take(longest(tracks, good))
        bundle, sigma = (
            Bundle(cameras, attitudes, np.unique(chosen.points), found.positions),
            robust_noise(noise * lens.fx),
        )
        seen = chosen.pixels * lens.size - 0.5, (chosen.keyframes + FIRST_CAMERA).tolist(), chosen.points.tolist()
        for pixel, camera, point in zip(*seen, strict=True):
            bundle.graph.add(factor(pixel, sigma, camera, point, LENS_KEY))
        bundle.add_turns(labels, attitudes, np.clip(TURN_SHARE * yaw_sigmas, MIN_TURN_SIGMA, 10), robust=True)
        bundle.values.insert(LENS_KEY, calibration(*_parameters(lens)))
        bundle.graph.add(prior(LENS_KEY, calibration(*_parameters(usual_lens(lens.size))), _prior_noise(lens)))
        with _quiet():
            cameras = bundle.adjust(iterations=min(5 * rounds, 20), tolerance=0.003 / rounds)
        fitted = getattr(bundle.values, f"at{kind}")(LENS_KEY)
        distortion = (fitted.k1(), fitted.k2(), 0, 0, 0)[: 4 if lens.model == "equidistant" else 5]
        lens = replace(lens, fx=fitted.fx(), fy=fitted.fy(), cx=fitted.px(), cy=fitted.py(), distortion=distortion)
        if not lens.calibrated:
            return None
    noise = flow.ray_noise(lens)
    found, good = triangulated(cameras, tracks, Optics(lens).unproject(tracks.pixels), noise, GATES[-1])
    error = flow.PIXEL_NOISE * np.where(good, found.errors / noise, GATES[-1]).mean()
    return LensFit(lens, float(error), cameras)


@contextmanager
def _quiet() -> Iterator[None]:
    """GTSAM's factor with a free lens prints a line from C++ for each point that a trial step puts behind a camera."""
    sys.stdout.flush()
    kept = os.dup(1)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _parameters(lens: Lens) -> tuple[float, ...]:
    k1, k2, *_ = (*lens.distortion, 0, 0)
    return lens.fx, lens.fy, 0, lens.cx, lens.cy, k1, k2, 0, 0


def _prior_noise(lens: Lens) -> "gtsam.noiseModel.Gaussian":
    fixed, width, radial = 1e-4, max(lens.size), RADIAL_SIGMAS[lens.model]
    sigmas = [0, ASPECT_SIGMA * width, fixed, CENTRE_SIGMA * width, CENTRE_SIGMA * width, *radial, fixed, fixed]
    covariance = np.diag(np.square(sigmas))
    covariance[:2, :2] += (FOCAL_SIGMA * width) ** 2
    return gtsam.noiseModel.Gaussian.Covariance(covariance)
