"""What every method offers the localizer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import Array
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
    places: Array | None = None  # the place of each measurement, if the method classifies


class Method(ABC):
    provider: str

    def __init__(self, model: Model) -> None:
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
