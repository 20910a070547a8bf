"""Tell where a survey boat is on a lake from its camera alone."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lake_localizer.localization.filter.mixture import Measurements
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.localization.method import Method, Observation
    from lake_localizer.surveys.formats import open_survey

# Each library reads its variable when it is first imported, and every way into this package passes here.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

__all__ = ["Localizer", "Measurements", "Method", "Observation", "open_survey"]
_HOMES = {
    "Localizer": "localization.localizer",
    "Measurements": "localization.filter.mixture",
    "Method": "localization.method",
    "Observation": "localization.method",
    "open_survey": "surveys.formats",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for ONNX Runtime.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
