"""What every method offers the localizer."""

from abc import ABC, abstractmethod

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

    def motion(self, frame: Frame, seconds: float, guess: Motion) -> Motion:
        """How the camera moved since the last frame. A method that cannot see that gives back the guess."""
        return guess

    def forget(self) -> None:  # noqa: B027 (most methods remember nothing)
        """Drop what is remembered of earlier frames."""
