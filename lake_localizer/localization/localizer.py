"""Frames in, estimates out. The node, `localize` and `evaluate` all call this."""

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
from lake_localizer.core.pose import SECOND, Array, Mount, Pose, view_keys, wrap
from lake_localizer.core.settings import Runtime, Settings
from lake_localizer.localization import aids
from lake_localizer.localization.belief import Gaussian, Observation, blend, difference, levered
from lake_localizer.localization.coasting import Coasting
from lake_localizer.localization.keyframes.method import KeyframeMethod
from lake_localizer.localization.method import Method
from lake_localizer.localization.model import Model
from lake_localizer.localization.networks import PlaceMethod, RegressionMethod
from lake_localizer.localization.tracker import Tracker

METHODS: dict[str, Callable[[Model, Runtime], Method]] = {
    "keyframes": KeyframeMethod,
    "place-cnn": PlaceMethod,
    "pose-cnn": RegressionMethod,
    "surf-cnn": RegressionMethod,
}
NO_MATCH = "no sure match"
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
        self._tracker = Tracker()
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
        self._novelty = 1.0
        self._pans: list[tuple[int, float]] = []
        self._observation: Observation | None = None
        self._coasting = Coasting(self.model.manifest.speed, self.model.manifest.spacing, self.method.reach)
        self._tracker.reset()
        self.method.forget()

    def update(self, frame: Frame) -> Estimate:
        started = perf_counter()
        try:
            estimate = self._estimate(frame)
        except Unusable as reason:
            estimate = Estimate(frame.stamp, reason=str(reason))
        return replace(estimate, mount=frame.mount, seconds=perf_counter() - started)

    def _estimate(self, frame: Frame) -> Estimate:
        frame.image.size()
        if frame.mount is None:
            raise Unusable(NO_PAN)
        if is_zoomed(frame.lens, frame.mount, self.model.manifest.lens, self.model.manifest.zoom):
            raise Unusable(ZOOMED)
        mount, frame = frame.mount, self.model.manifest.upright(frame)
        if self._stamp is not None and frame.stamp < self._stamp - TIME_JUMP:
            self.reset()
        swing = self._swing(frame.stamp, mount.pan)
        sight = self._guess(frame) if self.single_frame else self._track(frame, mount)
        self._stamp = frame.stamp
        if sight is None or self._observation is None:
            return Estimate(frame.stamp, reason=NO_MATCH)
        camera = Gaussian(sight.pose, sight.covariance + self._observation.map_covariance)
        if swing < 0.02:
            camera = aids.aided(camera, self._readings(frame, camera.pose[3]))
        base = mount.base_pose(camera.pose) if math.isfinite(camera.pose[3]) else camera.pose
        covariance = levered(camera.covariance + np.diag([0, 0, swing**2]), base - camera.pose)
        if math.isnan(base[3]):
            covariance[2, 2] = np.nan
        place, confidence = _place(camera, self._observation)
        match = int(self._views.query(view_keys(camera.pose, self.method.reach))[1])
        return Estimate(frame.stamp, Pose(*base.tolist()), covariance, place, confidence, match)

    def _track(self, frame: Frame, mount: Mount) -> Gaussian | None:
        seconds = 0.0 if self._stamp is None else abs(frame.stamp - self._stamp) / SECOND
        motion = self.method.motion(frame, seconds, self._coasting.motion(self._tracker.hypotheses, seconds))
        self._tracker.predict(motion)
        if self._seed:
            spread = np.diag([(self.method.reach / 2) ** 2] * 2 + [0.1])
            self._tracker.reset(Gaussian(mount.camera_pose(self._seed), spread))
            self._seed = None
        self._novelty = min(1.0, self._novelty + motion.novelty)
        if motion.look or self._observation is None:
            self._observation = self.method.observe(frame, self._tracker.hypotheses)
            self._tracker.correct(self._observation, self._novelty)
            if self.settings.use:
                held = self._tracker.hypotheses
                opinion = self._opinion(frame, held.poses, held.covariances + self._observation.map_covariance)
                self._tracker.weigh(opinion ** (aids.NEWS * self._novelty))
            self._novelty = 0.0
        return self._tracker.estimate(self.method.reach)

    def _guess(self, frame: Frame) -> Gaussian:
        """The best guess from this frame alone, with a covariance that also spans the rival guesses."""
        self._observation = seen = self.method.observe(frame, None)
        weights = np.exp(seen.scores - seen.scores.max()) * self._opinion(frame, seen.poses, seen.covariances)
        near = np.linalg.norm(difference(seen.poses, seen.poses[weights.argmax()])[:, :3], axis=1) < self.method.reach
        best = blend(seen.poses[near], seen.covariances[near], weights[near])
        if seen.refinement and np.linalg.norm(seen.refinement.gaussian.pose[:2] - best.pose[:2]) < self.method.reach:
            best = seen.refinement.gaussian
        poses = np.vstack([best.pose, seen.poses[~near]])
        covariances = np.vstack([best.covariance[None], seen.covariances[~near]])
        return Gaussian(best.pose, blend(poses, covariances, np.append(weights[near].sum(), weights[~near])).covariance)

    def _readings(self, frame: Frame, yaw: Array) -> list[Gaussian]:
        return aids.sensor_pose(frame, yaw, self.settings, self.model.map_frame) if self.settings.use else []

    def _opinion(self, frame: Frame, poses: Array, covariances: Array) -> Array:
        return aids.likelihoods(poses, covariances, self._readings(frame, poses[:, 3]))

    def _swing(self, stamp: int, pan: float) -> float:
        """How far the pan has lately moved. While it moves, the last one received may be that far out."""
        self._pans = [*(past for past in self._pans[-100:-1] if abs(stamp - past[0]) <= SWING_MEMORY), *self._pans[-1:]]
        self._pans.append((stamp, pan))
        return float(np.abs(wrap(np.array([past for _, past in self._pans]) - pan)).max())


def _place(camera: Gaussian, observation: Observation) -> tuple[str, float]:
    """The name of the place, and the chance that it is the right one."""
    if observation.places is not None:
        near = places.steps_between(observation.places, places.place_of(camera.pose)) <= 2
        if near.any():
            chances = np.exp(observation.scores - np.logaddexp.reduce(observation.scores)) * near
            return places.name_of(observation.places[chances.argmax()]), float(chances.max())
    samples = camera.pose + np.insert(_NORMAL_SAMPLES @ np.linalg.cholesky(camera.covariance).T, 2, 0, axis=1)
    place = places.place_of(camera.pose)
    return places.name_of(place), float((places.place_of(samples) == place).all(1).mean())
