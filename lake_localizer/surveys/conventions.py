"""Checks that the compass and the camera's mount mean what the settings say. A clash would spoil every label."""

import math
from itertools import pairwise, product

import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import grey, slide
from lake_localizer.core.pose import Array, Mount, wrap
from lake_localizer.core.settings import Camera, Compass
from lake_localizer.surveys.headings import AGREEMENT, TURN, UNCHANGED, true_heading

MIN_SAMPLES = 10
MIN_PAIRS = 6
FLOW_SIZE = (176, 120)
MIN_PEAK = 0.25  # of a phase correlation; unrelated images reach 0.17
STANDSTILL_S = 5.0  # a compass that reports whole degrees may repeat itself for this long
CLEAR = 0.8  # a share of votes, or a correlation, that settles a question


def stuck(times: Array, readings: Array, course: Array) -> Array:
    """True for the readings of a compass that stays at one value while the boat turns."""
    result = np.zeros(len(readings), bool)
    for start, end in pairwise([0, *np.flatnonzero(abs(np.diff(readings)) > UNCHANGED) + 1, len(readings)]):
        if times[end - 1] - times[start] >= STANDSTILL_S and len(
            known := course[start:end][~np.isnan(course[start:end])]
        ):
            result[start:end] = np.ptp(np.unwrap(known)) > TURN
    return result


def check_compass(readings: Array, course: Array, meant: list[Compass]) -> tuple[Compass, str | None]:
    """The settings under which the compass follows the GPS course, and the clash if they are none of those `meant`."""
    in_degrees = bool((abs(readings) > 4 * np.pi).any())
    readings, course = readings[np.isfinite(course)], course[np.isfinite(course)]

    def misses(option: Compass) -> Array:
        return abs(wrap(true_heading(readings, option) - course))

    def agreement(option: Compass) -> float:
        return float(np.mean(misses(option) < AGREEMENT))

    compass = min(meant, key=lambda option: misses(option).sum())
    if len(course) < MIN_SAMPLES:
        if in_degrees and compass.unit == "radians":
            return compass, "the compass reads far past a full turn: set compass.unit: degrees"
        if len(meant) > 1 and not len(course):
            return compass, "the boat moves too little to show how the heading is meant: set compass.convention"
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


def check_camera(
    pairs: list[tuple[int, Frame, int, Frame]], cameras: Array, course: Array, camera: Camera, pans: bool
) -> str | None:
    """The shore slides to the right when the camera travels to its left, and when it turns to its left.

    A wrong pan reverses the first of these, and an image that is upside down reverses both.
    """
    rows = [
        (_slide(before, after), wrap(cameras[second, 3] - cameras[first, 3]), np.sin(course[first] - cameras[first, 3]))
        for first, before, second, after in pairs
        if abs(wrap(cameras[second, 3] - cameras[first, 3])) < 0.15 and np.isfinite(course[first])
    ]
    # Left out: pairs that do not match, and those of a frozen camera.
    if len(rows := [row for row in rows if abs(row[0]) > 1e-4]) < MIN_PAIRS or not (mount := pairs[0][1].mount):
        return None
    slides, turns, leftward = map(np.array, zip(*rows, strict=True))
    # An image on its side slides up or down. Waves do that too, but now one way and now the other.
    vertical = abs(slides.imag) > 2 * abs(slides.real)
    on_its_side = vertical.mean() > CLEAR and _side(slides.imag, 0 * turns, leftward) != 0
    rightward = slides.imag if on_its_side else slides.real
    sense = _sense(rightward, turns, leftward)
    side = _side((sense or 1) * rightward, turns, leftward)
    roll = math.degrees(mount.roll) - 90 * on_its_side
    turned, flipped = (f"camera.roll_deg: {round(180 - (180 - angle) % 360, 1):g}" for angle in (roll, roll + 180))
    other_side = _other_side(camera, mount, pans)
    if sense < 0 or (sense and on_its_side):
        cures = " and ".join([flipped if sense < 0 else turned, *[other_side] * (side < 0)])
        return f"the image moves as if the camera were {'on its side' if on_its_side else 'upside down'}: set {cures}"
    if on_its_side:
        return f"the image moves as if the camera were on its side: set {turned if side > 0 else flipped}"
    if side >= 0:
        return None
    clash = "the shore moves through the image as if the camera looked to the other side"
    if sense:
        return f"{clash}: set {other_side}"
    return f"{clash}, or were upside down. Look at an image: if it is upside down, set {flipped}; if not, {other_side}"


def _sense(rightward: Array, turns: Array, leftward: Array) -> int:
    """1 if the image follows the camera's turns, -1 if it opposes them, and 0 where they do not tell."""
    travel = np.column_stack([leftward, np.ones(len(turns))])
    both = np.column_stack([rightward, turns])
    seen, turned = (both - travel @ np.linalg.lstsq(travel, both, rcond=None)[0]).T
    slope = seen @ turned / max(turned @ turned, 1e-6)
    correlation = seen @ turned / max(np.linalg.norm(seen) * np.linalg.norm(turned), 1e-12)
    return int(np.sign(slope)) if abs(correlation) > CLEAR and 0.5 < abs(slope) < 2 else 0


def _side(rightward: Array, turns: Array, leftward: Array) -> int:
    """1 if the parallax is that of the camera's travel, -1 if it is the opposite, and 0 where it does not tell."""
    parallax = rightward - turns
    votes = np.sign(parallax * leftward)[(abs(leftward) > 0.5) & (abs(parallax) > 0.003)]
    return int(np.sign(votes.sum())) if len(votes) >= MIN_PAIRS and abs(votes.mean()) >= 2 * CLEAR - 1 else 0


def _other_side(camera: Camera, mount: Mount, pans: bool) -> str:
    if not pans:
        return f"camera.fixed_pan_deg: {round(-math.degrees(mount.pan), 1):g}"
    return f"camera.pan_direction: {'anticlockwise' if camera.pan_direction == 'clockwise' else 'clockwise'}"


def _slide(before: Frame, after: Frame) -> complex:
    """How far the scene moved, right and down in radians, with the mount's roll undone; NaN if that cannot be told."""
    try:
        shift, strength = slide(grey(before.image.decode(FLOW_SIZE)), grey(after.image.decode(FLOW_SIZE)), FLOW_SIZE)
    except Unusable:
        return complex(math.nan)
    lens, (width, height) = before.lens, before.image.size()
    right, down = shift * ((lens.width / lens.fx, lens.height / lens.fy) if lens else (1, height / width))
    roll = before.mount.roll if before.mount else 0.0
    return complex((right + 1j * down) * np.exp(1j * roll)) if strength > MIN_PEAK else complex(math.nan)
