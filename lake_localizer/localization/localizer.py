"""Frames in, estimates out. The node, `localize` and `evaluate` all call this."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core import places, plugins
from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.frame import NO_PAN, ZOOMED, Frame, is_zoomed
from lake_localizer.core.pose import SECOND, Array, Mount, Pose, count_places, view_keys, wrap
from lake_localizer.core.settings import Settings
from lake_localizer.geometry.gaussians import PLANAR, Gaussian, levered
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization import fusion
from lake_localizer.localization.filter.coasting import Coasting
from lake_localizer.localization.filter.hypotheses import Reading
from lake_localizer.localization.filter.mixture import MixtureFilter, Motion
from lake_localizer.localization.keyframes.flow import Picture
from lake_localizer.localization.method import Method, Observation
from lake_localizer.localization.model import Model

NO_MATCH, BLANK, FROZEN = "no sure match", "blank image", "frozen image"
SHOWN_MATCHES = 40
SWING_MEMORY = int(1.5 * SECOND)
TIME_JUMP = SECOND  # a stamp that goes back by less is a late frame, not a new run
MAX_SEED_M = 50_000.0  # no map is as wide
_NORMAL_SAMPLES = np.random.default_rng(0).standard_normal((256, 3))


class Localizer:
    def __init__(self, model: Model, settings: Settings, single_frame: bool = False) -> None:
        if "gps" in settings.use and not model.map_frame:
            raise UserError(f"{model.path} was trained without GPS, so it cannot use one: leave out --use gps")
        self.model, self.settings, self.single_frame = model, settings, single_frame
        self.method: Method = plugins.load(plugins.METHODS, model.manifest.method)(model, settings.runtime)
        self._fusion = fusion.Fusion(model, settings)
        self._views = KDTree(view_keys(model.poses, self.method.reach))
        self._places = count_places(model.poses, self.method.reach)
        self.reset()

    @classmethod
    def load(
        cls, path: Path | str, config: Path | str | None = None, use: Sequence[str] = (), single_frame: bool = False
    ) -> "Localizer":
        model = Model(path)
        return cls(model, model.settings(config).changed({"use": use} if use else {}, "--use"), single_frame)

    def reset(self, pose: Pose | None = None, covariance: Array | None = None) -> None:
        """Forget where the boat is, or start from a pose of base_link. Without a covariance, that is a rough one."""
        self._seed = None if pose is None else self._checked_seed(pose, covariance)
        self._stamp: int | None = None
        self._picture: Picture | None = None
        self._mount: Mount | None = None
        self._pans: list[tuple[int, float]] = []
        self._observation: Observation | None = None
        self._sighted = False  # whether the last look at the map supported a sure belief
        self._coasting = Coasting(self.model.manifest.speed, self.model.manifest.spacing, self.method.reach)
        self._filter = MixtureFilter(self.method.reach, self._places)
        self._fusion.reset()
        self.method.forget()

    def update(self, frame: Frame) -> Estimate:
        started = perf_counter()
        try:
            upright, picture = self._usable(frame)
            estimate = self._guess(upright, picture) if self.single_frame else self._track(upright, picture)
        except Unusable as reason:
            blind = self._blind(frame) if "gps" in self.settings.use and not self.single_frame else None
            estimate = blind if blind and blind.pose else Estimate(frame.stamp, reason=str(reason))
        return replace(estimate, mount=frame.mount, seconds=perf_counter() - started)

    def retrace(self, frames: list[Frame]) -> list[Estimate]:
        """Track backward from the last frame, which comes first. This localizer stays as it is."""
        backward = copy.copy(self)
        backward.method, backward._fusion = copy.copy(self.method), copy.copy(self._fusion)
        backward.reset()
        backward._filter = copy.copy(self._filter)
        estimates = (backward.update(replace(each, stamp=-each.stamp)) for each in frames)
        return [replace(each, stamp=-each.stamp, twist=None) for each in estimates]

    def _checked_seed(self, pose: Pose, covariance: Array | None) -> Gaussian:
        if not (math.isfinite(pose[3]) and math.dist(pose[:3], self.model.poses[0, :3]) < MAX_SEED_M):
            raise UserError(f"an initial pose must be finite, and within {MAX_SEED_M / 1000:g} km of the map")
        rough = np.diag([(self.method.reach / 2) ** 2] * 2 + [0.1])
        covariance = np.zeros((3, 3)) if covariance is None else np.asarray(covariance, float)
        # A variance of zero says that it was left out.
        covariance = (covariance + covariance.T) / 2 + rough * (covariance == 0)
        if not (abs(covariance).max() < MAX_SEED_M**2 and np.linalg.eigvalsh(covariance).min() > 0):
            raise UserError("the covariance of an initial pose must be finite and positive definite")
        return Gaussian(np.array([*pose[:3], math.remainder(pose[3], math.tau)]), covariance)

    def _usable(self, frame: Frame) -> tuple[Frame, Picture]:
        """The frame as the model sees it."""
        frame.image.size()
        if frame.mount is None:
            raise Unusable(NO_PAN)
        if is_zoomed(frame.lens, frame.mount, self.model.manifest.lens, self.model.manifest.zoom):
            raise Unusable(ZOOMED)
        picture = Picture.of(frame := self.model.manifest.upright(frame))
        if picture.blank:
            raise Unusable(BLANK)
        return frame, picture

    def _track(self, frame: Frame, picture: Picture) -> Estimate:
        assert frame.mount
        seconds, before, belief = self._elapsed(frame), self._mount, self._filter
        swing = self._swing(frame.stamp, frame.mount.pan)
        if not self._seed and self._picture and picture.repeats(self._picture):
            if seconds * self.model.manifest.speed > self.model.manifest.spacing / 10:
                raise Unusable(FROZEN)
            return self._answer(frame, frame.mount, swing, self._readings(frame, frame.mount, swing), None)
        coasting = self._coast(frame, frame.mount, seconds, swing)
        if not len(belief.hypotheses.weights):  # a first fix is the prior of the first look
            self._sense(frame, frame.mount, seconds, swing)
        self.method.by_gps = "gps" in self.settings.use and not self._sighted
        seen = self.method.track(frame, picture, belief, coasting)
        self._picture, self._observation = picture, seen or self._observation
        if seen and self.settings.use:
            self._sighted = bool((sure := belief.estimate()) and seen.supports(sure.pose, self.method.reach / 2))
        estimate = self._answer(frame, frame.mount, swing, self._sense(frame, frame.mount, seconds, swing), seen)
        if not (belief.motion and belief.motion.inverse_depth and before and seconds and swing < fusion.STILL_PAN):
            return estimate
        start, end = before.base_pose(np.zeros(4)), frame.mount.base_pose(belief.motion.step)
        return replace(estimate, twist=Pose3.of(end).step_from(Pose3.of(start))[PLANAR] / seconds)

    def _blind(self, frame: Frame) -> Estimate:
        """The sensors carry the belief through a frame that shows nothing."""
        seconds = self._elapsed(frame)
        mount, self._sighted = frame.mount or self._mount or Mount(), False
        self.method.forget()  # or its odometry would measure this step again
        self._filter.predict(self._coast(frame, mount, seconds, 0.0))
        return self._answer(frame, mount, 0.0, self._sense(frame, mount, seconds, 0.0), None)

    def _guess(self, frame: Frame, picture: Picture) -> Estimate:
        """The best guess from this frame alone."""
        assert frame.mount
        self._elapsed(frame)
        swing, self._stamp = self._swing(frame.stamp, frame.mount.pan), frame.stamp
        seen = self._observation = self.method.observe(frame, picture)
        poses, covariances, log_ratios = seen.measurements
        readings = self._fusion.readings(frame, frame.mount, poses[log_ratios.argmax(), 3], swing)
        pose, covariance = seen.best_guess(fusion.likelihoods(poses, covariances, readings), self.method.reach)
        camera = fusion.refined(Gaussian(pose, covariance + seen.shared_covariance), readings)
        return self._estimate(frame, frame.mount, swing, camera, seen, seen.source)

    def _elapsed(self, frame: Frame) -> float:
        """Seconds since the belief last moved. A stamp that goes far back starts a new run."""
        if self._stamp is not None and frame.stamp < self._stamp - TIME_JUMP:
            self.reset()
        return 0.0 if self._stamp is None else abs(frame.stamp - self._stamp) / SECOND

    def _coast(self, frame: Frame, mount: Mount, seconds: float, swing: float) -> Motion:
        """Make this frame the last, and give the motion that is likely since the one before."""
        if self._seed:
            camera = mount.camera_pose(self._seed.pose)
            self._filter.reset(Gaussian(camera, levered(self._seed.covariance, camera - self._seed.pose)))
        turn = float(wrap(self._mount.pan - mount.pan)) if self._mount else 0.0
        self._seed, self._stamp, self._mount = None, frame.stamp, mount
        return self._coasting.motion(self._filter.hypotheses, seconds, turn, swing)

    def _readings(self, frame: Frame, mount: Mount, swing: float) -> dict[str, Reading]:
        return self._fusion.readings(frame, mount, next(iter(self._filter.hypotheses.poses[:, 3]), None), swing)

    def _sense(self, frame: Frame, mount: Mount, seconds: float, swing: float) -> dict[str, Reading]:
        readings = self._readings(frame, mount, swing)
        self._fusion.update(self._filter, readings, seconds or 1.0, self._shared_covariance(), self._sighted)
        return readings

    def _shared_covariance(self) -> Array:
        return self._observation.shared_covariance if self._observation else np.zeros((3, 3))

    def _answer(
        self, frame: Frame, mount: Mount, swing: float, readings: dict[str, Reading], seen: Observation | None
    ) -> Estimate:
        """The belief, if it is sure, or else the GPS's. `seen` is this frame's look at the map, if it had one."""
        sight, shared = self._filter.estimate(), self._shared_covariance()
        sure = sight is not None and _major_sigma(sight.covariance) <= self.method.max_sigma
        if not (sure and self._sighted) and (fixed := self._fusion.by_gps(self._filter, readings, shared)):
            return self._estimate(frame, mount, swing, fixed, None, "gps")
        if not (sight and sure and self._observation):
            return Estimate(frame.stamp, reason=NO_MATCH, faulty=self._fusion.faulty)
        camera = fusion.refined(Gaussian(sight.pose, sight.covariance + shared), readings if self._sighted else {})
        return self._estimate(frame, mount, swing, camera, seen, seen.source if seen else "odometry")

    def _estimate(
        self, frame: Frame, mount: Mount, swing: float, camera: Gaussian, seen: Observation | None, source: str
    ) -> Estimate:
        base = mount.base_pose(camera.pose) if math.isfinite(camera.pose[3]) else camera.pose
        covariance = levered(camera.covariance + np.diag([0, 0, swing**2]), base - camera.pose)
        if math.isnan(base[3]):
            covariance[2, 2] = np.nan
        last = None if source == "gps" else self._observation
        place, confidence = _place(camera, last)
        view = last.view if last else None
        match = int(self._views.query(view_keys(camera.pose, self.method.reach))[1]) if view is None else view
        estimate = Estimate(frame.stamp, Pose(*base.tolist()), covariance, place, confidence, match, source=source)
        shown = None if not seen or seen.matches is None else seen.matches[:: len(seen.matches) // SHOWN_MATCHES + 1]
        return replace(
            estimate,
            matches=None if shown is None else shown.astype(np.float16),
            attitude=seen.attitude if seen else None,
            fitted=seen.fitted if seen else None,
            faulty=self._fusion.faulty,
        )

    def _swing(self, stamp: int, pan: float) -> float:
        """How far the pan has lately moved. While it moves, the last one received may be that far out."""
        self._pans = [*(past for past in self._pans[-100:-1] if abs(stamp - past[0]) <= SWING_MEMORY), *self._pans[-1:]]
        self._pans.append((stamp, pan))
        return float(np.abs(wrap(np.array([past for _, past in self._pans]) - pan)).max())


def _major_sigma(covariance: Array) -> float:
    (east, both), (_, north) = covariance[:2, :2].tolist()
    return math.sqrt((east + north) / 2 + math.hypot((east - north) / 2, both))


def _place(camera: Gaussian, observation: Observation | None) -> tuple[str, float]:
    """The name of the place, and the chance that it is the right one."""
    if observation and observation.places is not None:
        near = places.steps_between(observation.places, places.place_of(camera.pose)) <= 2
        if near.any():
            scores = observation.measurements.log_ratios
            chances = np.exp(scores - np.logaddexp.reduce(scores)) * near
            return places.name_of(observation.places[chances.argmax()]), float(chances.max())
    samples = camera.pose + np.insert(_NORMAL_SAMPLES @ np.linalg.cholesky(camera.covariance).T, 2, 0, axis=1)
    place = places.place_of(camera.pose)
    return places.name_of(place), float((places.place_of(samples) == place).all(1).mean())
