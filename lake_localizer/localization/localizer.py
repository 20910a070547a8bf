"""Frames in, estimates out. The node, `localize` and `evaluate` all call this."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core import places
from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.frame import NO_PAN, ZOOMED, Frame, is_zoomed
from lake_localizer.core.pose import SECOND, Array, Mount, Pose, count_places, view_keys, wrap
from lake_localizer.core.settings import Runtime, Settings
from lake_localizer.geometry.gaussians import Gaussian, blend, difference, levered, outer
from lake_localizer.localization import aids
from lake_localizer.localization.filter.coasting import Coasting
from lake_localizer.localization.filter.mixture import MixtureFilter
from lake_localizer.localization.keyframes.flow import Picture
from lake_localizer.localization.keyframes.pipeline import KeyframeMethod
from lake_localizer.localization.method import Method, Observation
from lake_localizer.localization.model import Model
from lake_localizer.localization.networks import PlaceMethod, RegressionMethod

METHODS: dict[str, Callable[[Model, Runtime], Method]] = {
    "keyframes": KeyframeMethod,
    "place-cnn": PlaceMethod,
    "pose-cnn": RegressionMethod,
    "surf-cnn": RegressionMethod,
}
NO_MATCH, BLANK, FROZEN = "no sure match", "blank image", "frozen image"
SHOWN_MATCHES = 40
SWING_MEMORY = int(1.5 * SECOND)
TIME_JUMP = SECOND  # a stamp that goes back by less is a late frame, not a new run
MAX_SEED_M = 50_000.0  # no map is as wide
_NORMAL_SAMPLES = np.random.default_rng(0).standard_normal((256, 3))


class Localizer:
    def __init__(self, model: Model, settings: Settings, single_frame: bool = False) -> None:
        if model.manifest.method not in METHODS:
            raise UserError(f"{model.path} has the unknown method {model.manifest.method}: upgrade lake_localizer")
        if "gps" in settings.use and not model.map_frame:
            raise UserError(f"{model.path} was trained without GPS, so it cannot use one: leave out --use gps")
        self.model, self.settings, self.single_frame = model, settings, single_frame
        self.method = METHODS[model.manifest.method](model, settings.runtime)
        self._views = KDTree(view_keys(model.poses, self.method.reach))
        self._places = count_places(model.poses, self.method.reach)
        self.reset()

    @classmethod
    def load(
        cls, path: Path | str, config: Path | str | None = None, use: Sequence[str] = (), single_frame: bool = False
    ) -> "Localizer":
        model = Model(path)
        return cls(model, model.settings(config).changed({"use": use} if use else {}, "--use"), single_frame)

    def reset(self, pose: Pose | None = None) -> None:
        """Forget where the boat is, or start from a rough pose of base_link."""
        if pose is not None and not (
            math.isfinite(pose[3]) and math.dist(pose[:3], self.model.poses[0, :3]) < MAX_SEED_M
        ):
            raise UserError(f"an initial pose must be finite, and within {MAX_SEED_M / 1000:g} km of the map")
        self._seed = pose and Pose(*pose[:3], math.remainder(pose[3], math.tau))
        self._stamp: int | None = None
        self._picture: Picture | None = None
        self._pan: float | None = None
        self._pans: list[tuple[int, float]] = []
        self._observation: Observation | None = None
        self._coasting = Coasting(self.model.manifest.speed, self.model.manifest.spacing, self.method.reach)
        self._filter = MixtureFilter(self.method.reach, self._places)
        self.method.forget()

    def update(self, frame: Frame) -> Estimate:
        started = perf_counter()
        try:
            estimate = self._estimate(frame)
        except Unusable as reason:
            estimate = Estimate(frame.stamp, reason=str(reason))
        return replace(estimate, mount=frame.mount, seconds=perf_counter() - started)

    def retrace(self, frames: list[Frame]) -> list[Estimate]:
        """Track backward from the last frame, which comes first. This localizer stays as it is."""
        backward = copy.copy(self)
        backward.method = copy.copy(self.method)
        backward.reset()
        backward._filter = copy.copy(self._filter)
        return [replace(backward.update(replace(each, stamp=-each.stamp)), stamp=each.stamp) for each in frames]

    def _estimate(self, frame: Frame) -> Estimate:
        frame.image.size()
        if frame.mount is None:
            raise Unusable(NO_PAN)
        if is_zoomed(frame.lens, frame.mount, self.model.manifest.lens, self.model.manifest.zoom):
            raise Unusable(ZOOMED)
        mount, frame = frame.mount, self.model.manifest.upright(frame)
        if self._stamp is not None and frame.stamp < self._stamp - TIME_JUMP:
            self.reset()
        picture, swing = Picture.of(frame), self._swing(frame.stamp, mount.pan)
        if picture.blank:
            raise Unusable(BLANK)
        sight, looked = (
            (self._guess(frame, picture), True) if self.single_frame else self._track(frame, picture, mount, swing)
        )
        if sight is None or (seen := self._observation) is None:
            return Estimate(frame.stamp, reason=NO_MATCH)
        camera = Gaussian(sight.pose, sight.covariance + seen.shared_covariance)
        if swing < 0.02:
            camera = aids.aided(camera, self._readings(frame, camera.pose[3]))
        base = mount.base_pose(camera.pose) if math.isfinite(camera.pose[3]) else camera.pose
        covariance = levered(camera.covariance + np.diag([0, 0, swing**2]), base - camera.pose)
        if math.isnan(base[3]):
            covariance[2, 2] = np.nan
        place, confidence = _place(camera, seen)
        match = int(self._views.query(view_keys(camera.pose, self.method.reach))[1]) if seen.view is None else seen.view
        estimate = Estimate(frame.stamp, Pose(*base.tolist()), covariance, place, confidence, match, source="odometry")
        if not looked:
            return estimate
        matches = (
            None if seen.matches is None else seen.matches[:: len(seen.matches) // SHOWN_MATCHES + 1].astype(np.float16)
        )
        return replace(estimate, source=seen.source, matches=matches)

    def _track(self, frame: Frame, picture: Picture, mount: Mount, swing: float) -> tuple[Gaussian | None, bool]:
        """The belief, if it is sure, and whether the map was consulted for it."""
        belief, manifest, seen = self._filter, self.model.manifest, None
        seconds = 0.0 if self._stamp is None else abs(frame.stamp - self._stamp) / SECOND
        if self._seed:
            belief.reset(Gaussian(mount.camera_pose(self._seed), np.diag([(self.method.reach / 2) ** 2] * 2 + [0.1])))
        if self._seed or not (self._picture and picture.repeats(self._picture)):
            turn = 0.0 if self._pan is None else float(wrap(self._pan - mount.pan))
            self._seed, self._stamp, self._picture, self._pan = None, frame.stamp, picture, mount.pan
            coasting = self._coasting.motion(belief.hypotheses, seconds, turn, swing)
            seen = self.method.track(frame, picture, belief, coasting)
        elif seconds * manifest.speed > manifest.spacing / 10:
            raise Unusable(FROZEN)
        self._observation = seen or self._observation
        if seen and self.settings.use:
            opinion = self._opinion(
                frame, belief.hypotheses.poses, belief.hypotheses.covariances + seen.shared_covariance
            )
            belief.weigh(opinion ** (aids.NEWS * belief.last_novelty))
        sight = belief.estimate()
        return sight if sight and _major_sigma(sight.covariance) <= self.method.max_sigma else None, seen is not None

    def _guess(self, frame: Frame, picture: Picture) -> Gaussian:
        """The best guess from this frame alone, with a covariance that also spans the rival guesses."""
        self._observation = self.method.observe(frame, picture)
        poses, covariances, log_ratios = self._observation.measurements
        weights = np.exp(log_ratios - log_ratios.max()) * self._opinion(frame, poses, covariances)
        # A fitted pose stands alone. The classes of a network share their place with their neighbours.
        near = np.linalg.norm(difference(poses, poses[weights.argmax()])[:, :3], axis=1) < self.method.reach
        best = np.flatnonzero(near) if self._observation.view is None else weights.argmax(keepdims=True)
        guess = blend(poses[best], covariances[best], weights[best])
        poses, covariances = (
            np.vstack([guess.pose, poses[~near]]),
            np.vstack([guess.covariance[None], covariances[~near]]),
        )
        spread = blend(poses, covariances, np.append(weights[near].sum(), weights[~near]))
        return Gaussian(guess.pose, spread.covariance + outer(difference(spread.pose, guess.pose)))

    def _readings(self, frame: Frame, yaw: Array) -> list[Gaussian]:
        return aids.sensor_pose(frame, yaw, self.settings, self.model.map_frame) if self.settings.use else []

    def _opinion(self, frame: Frame, poses: Array, covariances: Array) -> Array:
        return aids.likelihoods(poses, covariances, self._readings(frame, poses[:, 3]))

    def _swing(self, stamp: int, pan: float) -> float:
        """How far the pan has lately moved. While it moves, the last one received may be that far out."""
        self._pans = [*(past for past in self._pans[-100:-1] if abs(stamp - past[0]) <= SWING_MEMORY), *self._pans[-1:]]
        self._pans.append((stamp, pan))
        return float(np.abs(wrap(np.array([past for _, past in self._pans]) - pan)).max())


def _major_sigma(covariance: Array) -> float:
    (east, both), (_, north) = covariance[:2, :2].tolist()
    return math.sqrt((east + north) / 2 + math.hypot((east - north) / 2, both))


def _place(camera: Gaussian, observation: Observation) -> tuple[str, float]:
    """The name of the place, and the chance that it is the right one."""
    if observation.places is not None:
        near = places.steps_between(observation.places, places.place_of(camera.pose)) <= 2
        if near.any():
            scores = observation.measurements.log_ratios
            chances = np.exp(scores - np.logaddexp.reduce(scores)) * near
            return places.name_of(observation.places[chances.argmax()]), float(chances.max())
    samples = camera.pose + np.insert(_NORMAL_SAMPLES @ np.linalg.cholesky(camera.covariance).T, 2, 0, axis=1)
    place = places.place_of(camera.pose)
    return places.name_of(place), float((places.place_of(samples) == place).all(1).mean())
