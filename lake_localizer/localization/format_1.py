"""What a model of format 1 lacks, from what it has."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.core.settings import KINGFISHER_ANTENNA, KINGFISHER_CAMERA


def missing_array(name: str, stored: Callable[[str], Array]) -> Array | None:
    """A `keyframes` array of format 2; None for another name. There are no corners, so the fine stage never runs."""
    count = len(stored("poses"))
    if name == "covariances":
        return np.asarray(stored("label_sigmas")[:, [0, 0, 1], None] ** 2 * np.eye(3))
    if name == "corners":
        return np.full((count, 0, 4), np.nan, np.float32)
    made: dict[str, Array] = {
        "attitudes": np.zeros((count, 2)),
        "scales": np.ones(count),
        "images": np.empty(0, np.uint8),
        "image_offsets": np.zeros(count + 1, int),
        "nodes": np.arange(count),
    }
    return made.get(name)


def unset_old_defaults(settings: dict[str, Any]) -> None:
    """Release 0.1.0 stored its defaults as if they had been chosen, and so they would override `/tf_static`."""
    if "roll_deg" in settings["camera"]:
        return
    for section, key, default in (
        ("camera", "position", list(KINGFISHER_CAMERA)),
        ("camera", "fixed_tilt_deg", 0.0),
        ("gps", "position", list(KINGFISHER_ANTENNA)),
        ("compass", "convention", "enu"),
        ("compass", "unit", "radians"),
    ):
        if settings[section][key] == default:
            settings[section][key] = None
