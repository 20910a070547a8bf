"""What every method offers the localizer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Runtime
from lake_localizer.geometry.gaussians import Gaussian, blend, difference, outer
from lake_localizer.localization.filter.mixture import Measurements, MixtureFilter, Motion
from lake_localizer.localization.keyframes.flow import Picture
from lake_localizer.localization.model import Model


@dataclass(frozen=True)
class Observation:
    measurements: Measurements
    shared_covariance: Array  # the error that all views of this place share, so that no filter averages it out
    source: str = "coarse"
    view: int | None = None  # which of the model's views was matched
    matches: Array | None = None  # (N, 4): normalized pixels in the frame, and in that view
    attitude: tuple[float, float] | None = None  # the tilt and roll of the upright frame, if they were fitted
    places: Array | None = None  # the place of each measurement, if the method classifies
    fitted: Array | None = None  # the pose by the frame's corners alone

    def supports(self, pose: Array, radius: float) -> bool:
        """Whether something this near the pose matches better than chance."""
        poses, _, log_ratios = self.measurements
        return bool((log_ratios[np.hypot(*(poses - pose)[:, :2].T) < radius] > 0).any())

    def best_guess(self, likelihoods: Array, reach: float) -> Gaussian:
        """With a covariance that also spans the rival guesses. `likelihoods` are those of other sensors."""
        poses, covariances, log_ratios = self.measurements
        weights = np.exp(log_ratios - log_ratios.max()) * likelihoods
        # A fitted pose stands alone. The classes of a network share their place with their neighbours.
        near = np.linalg.norm(difference(poses, poses[weights.argmax()])[:, :3], axis=1) < reach
        best = np.flatnonzero(near) if self.view is None else weights.argmax(keepdims=True)
        guess = blend(poses[best], covariances[best], weights[best])
        poses = np.vstack([guess.pose, poses[~near]])
        covariances = np.vstack([guess.covariance[None], covariances[~near]])
        spread = blend(poses, covariances, np.append(weights[near].sum(), weights[~near]))
        return Gaussian(guess.pose, spread.covariance + outer(difference(spread.pose, guess.pose)))


class Method(ABC):
    provider = "CPUExecutionProvider"
    thorough = False  # whether to consult the map as often while sure as while unsure
    by_gps = False  # the belief rests on a GPS, so the map may not show what the camera sees

    def __init__(self, model: Model, runtime: Runtime) -> None:
        self.manifest = model.manifest
        self.reach = 6 * model.manifest.spacing  # poses within it count as one answer

    @property
    def max_sigma(self) -> float:
        """A pose that is less sure than this, along any axis, is withheld."""
        return float(self.reach / np.sqrt(2))

    @abstractmethod
    def observe(self, frame: Frame, picture: Picture) -> Observation:
        """Where the frame may have been taken, from it alone. `picture` is its image, small and grey."""

    def track(self, frame: Frame, picture: Picture, belief: MixtureFilter, coasting: Motion) -> Observation | None:
        """Move the belief on to this frame. None says that the map was not consulted."""
        belief.predict(coasting)
        observation = self.observe(frame, picture)
        belief.update(observation.measurements)
        return observation

    def forget(self) -> None:  # noqa: B027 (most methods remember nothing)
        """Drop what is remembered of earlier frames."""
