"""What every method offers the localizer."""

from abc import ABC, abstractmethod

import numpy as np

from lake_localizer.core.frame import Frame
from lake_localizer.localization.belief import Hypotheses, Motion, Observation
from lake_localizer.localization.model import Model


class Method(ABC):
    provider: str

    def __init__(self, model: Model) -> None:
        self.manifest = model.manifest
        self.reach = 6 * model.manifest.spacing  # poses within it count as one answer

    @abstractmethod
    def observe(self, frame: Frame, prior: Hypotheses | None) -> Observation:
        """Where the frame may have been taken. With no prior, the whole map is searched."""

    def motion(self, frame: Frame, seconds: float) -> Motion:
        """How the camera moved since the last frame: unless a method sees it, in any direction at the usual speed."""
        travel = self.manifest.speed * seconds
        # Steps within a second or so add up; after that they may also cancel.
        spread = (2 * self.manifest.speed) ** 2 * seconds * max(seconds, 1)
        covariance = np.diag([spread, spread, min(0.1 * seconds, 4.0)])
        novelty = min(1.0, 3 * travel / self.manifest.spacing)
        return Motion(np.zeros(3), covariance, novelty, doubt=min(1.0, 1e-4 * novelty + (travel / self.reach / 4) ** 4))

    def forget(self) -> None:  # noqa: B027 (most methods remember nothing)
        """Drop what is remembered of earlier frames."""
