"""The stages of `keyframes`, in order."""

from dataclasses import replace

import cv2
import numpy as np

from lake_localizer.core.frame import Frame
from lake_localizer.core.images import grey
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Runtime
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.belief import Gaussian, Hypotheses, Motion, Observation, Refinement
from lake_localizer.localization.keyframes import evidence
from lake_localizer.localization.keyframes.encoder import (
    COLUMNS,
    IMAGE_SIZE,
    ROWS,
    Projection,
    open_encoder,
    seen_patches,
)
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.localization.keyframes.matcher import Matcher
from lake_localizer.localization.keyframes.odometry import Odometry
from lake_localizer.localization.keyframes.pose_fit import Fit, fit_from, fit_pose, nearest_views, nearness_in_view
from lake_localizer.localization.keyframes.search import Candidates, search, spread_over
from lake_localizer.localization.method import Method
from lake_localizer.localization.model import Model

SAMPLE_WHILE_SURE, SAMPLE_WHILE_LOST = 64, 1600
POOR_FIT, FAIR_FIT = 0.4, 0.7
BREAK_DOUBT = 0.9  # that the camera is elsewhere, if an image does not follow on from the last
MAP_DEPTH_ERROR, USUAL_DEPTH_ERROR = 0.1, 0.3
SHARED_ANGLE, CHANGED_ANGLE = 0.003, 0.05  # radians that a fit is off for a whole view: always, and if nothing matches


class KeyframeMethod(Method):
    def __init__(self, model: Model, runtime: Runtime) -> None:
        super().__init__(model)
        cv2.setNumThreads(1)  # its threads gain nothing on images this small, and fight those of ONNX Runtime
        self.keyframes = KeyframeMap.of(model)
        self.encoder, self._projection = open_encoder(model.path, runtime), Projection(model.path)
        self.matcher = Matcher(model.path, runtime)
        self.provider = self.encoder.provider
        depths = self.keyframes.nearness[np.isfinite(self.keyframes.nearness)]
        self._usual_nearness = np.full((ROWS, COLUMNS), np.median(depths)) if len(depths) else None
        self._none = evidence.neutral_z(len(model.poses), odometry=len(depths) > 0)
        # Training saw how far fits to surveys that were not yet in the map scatter, next to their covariance.
        self._widening = max(1.0, self.manifest.figures.get("fit_variance_ratio", 1.0))
        self._blur = self.manifest.figures["view_blur_m"]
        self.reach = max(self.reach, 3 * self._blur, 0.6 / float(np.median(depths)) if len(depths) else 0)
        self._has_yaws = bool(np.isfinite(model.poses[:, 3]).all())
        self._decoded: tuple[Frame, Array] | None = None
        self.forget()

    def forget(self) -> None:
        self._odometry, self._looks = Odometry(), 0

    def describe(self, pixels: Array, coverage: Array | None = None) -> Array:
        return self._projection(self.encoder(pixels), seen_patches(coverage))

    def nearness_at(self, pose: Array, optics: Optics) -> Array:
        """Of each patch, as the map has it for a camera at this pose."""
        assert self._usual_nearness is not None
        near = self.keyframes.around(pose, self.reach)
        return nearness_in_view(
            self.keyframes,
            nearest_views(self.keyframes, pose, near, np.ones(len(near))),
            pose,
            optics,
            self._usual_nearness,
        )

    def optics(self, frame: Frame) -> Optics | None:
        """For an upright frame. A map without yaws has no geometry."""
        return Optics(frame.lens, frame.mount.tilt) if frame.lens and frame.mount and self._has_yaws else None

    def motion(self, frame: Frame, seconds: float, guess: Motion) -> Motion:
        if self._usual_nearness is None or not (optics := self.optics(frame)):
            return guess
        if seen := self._odometry.step(grey(self._pixels(frame)), optics, seconds, self.manifest.speed):
            return seen
        return replace(guess, novelty=1.0, doubt=max(guess.doubt, BREAK_DOUBT))

    def observe(self, frame: Frame, prior: Hypotheses | None) -> Observation:
        query, optics = self.describe(self._pixels(frame), frame.coverage), self.optics(frame)
        found = search(query, optics, self.keyframes, *self._choose(prior), self.matcher, self._blur)
        tracked = prior is not None and len(prior.weights) > 0
        likeliest = prior.poses[0] if prior and tracked else found.best
        fit, rival = None, None
        if optics and self._usual_nearness is not None:
            views = nearest_views(self.keyframes, likeliest, found.keyframes, found.cosines)
            fit = fit_pose(query, optics, likeliest, self.keyframes, views, self.matcher, 1 if tracked else 2)
            rival = self._rival_fit(query, optics, found, likeliest, fit) if tracked else None
            fit = rival or fit
            nearness, error = self._usual_nearness, USUAL_DEPTH_ERROR
            if prior and tracked and prior.weights[0] > 0.5 and len(views):
                nearness, error = nearness_in_view(self.keyframes, views, likeliest, optics, nearness), MAP_DEPTH_ERROR
            if prior:
                self._odometry.anchor(grey(self._pixels(frame)), optics, nearness, error, frame.coverage)
        refinement, worth = None, None
        if fit:
            widened = Gaussian(fit.gaussian.pose, fit.gaussian.covariance * self._widening)
            refinement = Refinement(widened, evidence.worth_of_fit(fit.quality), refutes=rival is not None)
        if self._usual_nearness is not None:
            worth = evidence.worth_of_matches(found.z_scores)
        shared = self._shared_error(likeliest, found, fit)
        return Observation(found.poses, found.covariances, found.z_scores, self._none, shared, refinement, worth)

    def _rival_fit(self, query: Array, optics: Optics, found: Candidates, prior: Array, fit: Fit | None) -> Fit | None:
        """A clearly better fit from the best match. Patches are sought where a prior expects them, however wrong."""
        apart, quality = np.hypot(*(found.best - prior)[:2]), fit.quality if fit else 0.0
        suspect = quality < (FAIR_FIT if apart > self.reach / 4 else POOR_FIT)
        if not suspect or found.z_scores.max() < evidence.PLAIN_Z or apart > 2 * self.reach:
            return None
        rival = fit_from(query, optics, found.best, self.keyframes, found, self.matcher)
        return rival if rival and rival.quality > max(POOR_FIT, quality + 0.1) else None

    def _pixels(self, frame: Frame) -> Array:
        if not self._decoded or self._decoded[0] is not frame:
            self._decoded = frame, frame.image.decode(IMAGE_SIZE)
        return self._decoded[1]

    def _choose(self, prior: Hypotheses | None) -> tuple[Array, Array]:
        """The keyframes near the prior, and a sample of all: a small one while the prior is sure."""
        count = len(self.keyframes.poses)
        if prior is None:
            return np.empty(0, int), np.arange(count)
        self._looks += 1
        sure = prior.weights.sum() > 0.999
        sample = spread_over(count, SAMPLE_WHILE_SURE if sure and count > 256 else SAMPLE_WHILE_LOST, self._looks)
        radii = 0.6 * self.reach + 2 * np.sqrt(prior.covariances[:, 0, 0] + prior.covariances[:, 1, 1])
        followed = zip(prior.poses[:3] if sure else prior.poses, np.minimum(radii, 3 * self.reach), strict=False)
        return np.concatenate([np.empty(0, int), *(self.keyframes.around(*each) for each in followed)]), sample

    def _shared_error(self, pose: Array, found: Candidates, fit: Fit | None) -> Array:
        """The error of the labels here, and that of a match, which is the larger the more the shore has changed."""
        nearest = np.linalg.norm(found.poses[:, :2] - pose[:2], axis=1).argsort()[:6]
        position, yaw = self.keyframes.label_sigmas[fit.keyframes if fit else found.keyframes[nearest]].mean(0)
        labels = np.diag([position**2, position**2, yaw**2])
        if fit:
            error = self._widening * (SHARED_ANGLE + CHANGED_ANGLE * (1 - fit.quality)) ** 2
            depth = 1 / self.keyframes.nearness[fit.keyframes].mean()
            return labels + np.diag([error * depth**2, error * depth**2, error / 4])
        return np.asarray(labels + found.covariances[nearest[0]] * 1.5)
