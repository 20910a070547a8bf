"""Checks that the compass and the pan mean what the settings say. A clash would spoil every label."""

from itertools import product

import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.images import Image, grey, slide
from lake_localizer.core.pose import Array, wrap
from lake_localizer.core.settings import Camera, Compass
from lake_localizer.surveys.readings import true_heading

AGREEMENT = np.radians(30)
MIN_SAMPLES = 10
FLOW_SIZE = (176, 120)


def check_compass(readings: Array, course: Array, compass: Compass) -> tuple[Compass, str | None]:
    """The settings under which the compass follows the GPS course, and the clash if they are not the given ones."""
    in_degrees = bool((abs(readings) > 4 * np.pi).any())
    readings, course = readings[np.isfinite(course)], course[np.isfinite(course)]

    def agreement(option: Compass) -> float:
        return float(np.mean(abs(wrap(true_heading(readings, option) - course)) < AGREEMENT))

    if len(course) < MIN_SAMPLES:
        if in_degrees and compass.unit == "radians":
            return compass, "the compass reads far past a full turn: set compass.unit: degrees"
        return compass, None
    options = [
        compass.model_copy(update={"unit": unit, "convention": convention})
        for unit, convention in product(("radians", "degrees"), ("enu", "ned", "upside_down"))
    ]
    best = max(options, key=agreement)
    if agreement(best) < 0.5:
        offset = np.angle(np.exp(1j * (true_heading(readings, compass) - course)).mean(), deg=True)
        best = compass.model_copy(
            update={"declination_deg": round((compass.declination_deg + offset + 180) % 360 - 180)}
        )
    clash = f"the compass follows the GPS course only {agreement(compass):.0%} of the time"
    if agreement(best) >= max(0.5, agreement(compass) + 0.25):
        cures = [f"compass.{key}: {value}" for key, value in best if value != getattr(compass, key)]
        return best, f"{clash}: set {' and '.join(cures)}"
    if agreement(compass) < 0.25:
        return compass, f"{clash}, under any convention: name another sensor with topics.heading"
    return compass, None


def check_pan(
    pairs: list[tuple[int, Image, int, Image]], cameras: Array, course: Array, focal: float, camera: Camera
) -> str | None:
    """A camera that travels to its left sees the shore slide to the right, and the other way round."""
    votes = []
    for first, first_image, second, second_image in pairs:
        leftward = np.sin(course[first] - cameras[first, 3])
        turn = wrap(cameras[second, 3] - cameras[first, 3])
        if abs(leftward) > 0.5 and abs(turn) < 0.15:
            shift = _rightward(first_image, second_image) / focal - turn
            if abs(shift) > 0.003:
                votes.append(shift * leftward > 0)
    if len(votes) < 6 or np.mean(votes) > 0.2:
        return None
    other = "anticlockwise" if camera.pan_direction == "clockwise" else "clockwise"
    fixed = camera.fixed_pan_deg
    cure = f"camera.pan_direction: {other}" if fixed is None else f"camera.fixed_pan_deg: {-fixed:g}"
    return f"the shore moves through the image as if the camera looked to the other side: set {cure}"


def _rightward(first: Image, second: Image) -> float:
    """How far the scene moved, in image widths; NaN if that cannot be told."""
    try:
        shift, strength = slide(grey(first.decode(FLOW_SIZE)), grey(second.decode(FLOW_SIZE)), FLOW_SIZE)
    except Unusable:
        return np.nan
    return float(shift[0]) if strength > 0.1 else np.nan
