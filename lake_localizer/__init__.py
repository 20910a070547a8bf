"""Tell where a survey boat is on a lake from its camera alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.surveys.formats import open_survey

__all__ = ["Localizer", "open_survey"]
_HOMES = {"Localizer": "localization.localizer", "open_survey": "surveys.formats"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for ONNX Runtime.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
