"""Drawings of the things on the shore, as BGRA. A shape's wood is the same in every season; its leaves are not."""

import cv2
import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.simulation.lake import clouds
from lake_localizer.simulation.weather import Season

SIDE = 512
SNOW = np.array([238, 232, 228])
KINDS = ("tree", "bush", "conifer", "reeds", "post", "wall", "shed", "boat")
type Rng = np.random.Generator


def draw(kind: str, season: Season, shape: Rng, day: Rng) -> Array:
    """Colours are premultiplied by alpha, as they come from drawing on nothing."""
    image = np.zeros((SIDE, SIDE, 4), np.uint8)
    if kind in ("tree", "bush"):
        twigs = _wood(image, shape, stems=1 if kind == "tree" else 9)
        colour = np.average(season.leaf_colours, 0, shape.dirichlet((0.7, 0.7))) * shape.uniform(0.8, 1.2)
        _leaves(image, twigs, colour, round(60_000 * season.leaves * day.uniform(0.7, 1.1)), 13, day)
        _leaves(image, twigs, SNOW, round(1500 * season.snow), 3, day)
    elif kind == "conifer":
        tiers = shape.choice(np.linspace(0.02, 1, 14), 500)
        twigs = SIDE * (0.5 + 0.42 * tiers * shape.uniform(-1, 1, 500) + 1j * (0.03 + 0.85 * tiers))
        _line(image, SIDE * (0.5 + 1j), SIDE * (0.5 + 0.05j), np.array([45, 55, 65]), 12)
        _leaves(image, twigs, np.array([48, 72, 45]), 45_000, 9, day)
        _leaves(image, twigs - 8j, SNOW, round(5000 * season.snow), 4, day)
    elif kind == "reeds":
        for foot in day.normal(0.5, 0.17, 420).clip(0.08, 0.92) * SIDE:
            tip = foot + day.normal(0, 22) + 1j * SIDE * (day.uniform(0.05, 0.6) + abs(foot / SIDE - 0.5) * 0.7)
            _line(image, foot + 1j * SIDE, tip, np.array(season.reeds) * day.uniform(0.5, 1.3), 2)
    else:
        _built(image, kind, shape)
    return image


def _line(image: Array, start: complex, end: complex, colour: Array, width: float) -> None:
    first, last = [(round(point.real), round(point.imag)) for point in (start, end)]
    cv2.line(
        image, first, last, (*colour.clip(0, 255).tolist(), 255), max(1, round(width)), cv2.LINE_AA if width > 1 else 8
    )


def _wood(image: Array, rng: Rng, stems: int) -> Array:
    """Draw trunks and branches, and give the twigs' ends."""
    spread, bark = rng.uniform(0.35, 0.65), np.array([72, 88, 104]) * rng.uniform(0.7, 1.3)
    starts = rng.normal(0, 0.3, stems) * (stems > 1) + 0j
    limbs = -1j * np.exp(1j * (starts.real * 1.8 + rng.normal(0, 0.06, stems))) * rng.uniform(0.55, 1, stems)
    levels = []
    for _ in range(8 if stems == 1 else 6):
        levels.append((starts, starts + limbs))
        forks = rng.integers(2, 4, len(starts))
        starts, limbs = np.repeat(starts, forks), np.repeat(limbs, forks)
        starts = starts + limbs * rng.choice([1, 1, 0.6], len(limbs))
        limbs = (limbs * np.exp(1j * rng.normal(0, spread, len(limbs))) - 0.12j * abs(limbs)) * rng.uniform(
            0.55, 0.85, len(limbs)
        )
    tips = levels[-1][1]

    def fitted(points: Array) -> Array:
        return np.asarray(
            SIDE * (0.5 + 0.43 * points.real / abs(tips.real).max() + 1j * (1 - 0.93 * points.imag / tips.imag.min()))
        )

    for level, (starts, ends) in enumerate(levels):
        for start, end in zip(fitted(starts), fitted(ends), strict=True):
            _line(image, start, end, bark * (0.6 + 0.09 * level) * rng.uniform(0.8, 1.2), 13 * 0.62**level / stems**0.4)
    return fitted(np.concatenate([ends for _, ends in levels[-3 if stems == 1 else -5 :]]))


def _leaves(image: Array, twigs: Array, colour: Array, count: int, reach: float, rng: Rng) -> None:
    """Clumps of leaves, lit from above and dark inside."""
    offsets = rng.normal(0, 0.7, (2, count)).clip(-2, 2)
    spots = rng.choice(twigs, count) + reach * (offsets[0] + 1j * offsets[1])
    column, row = (axis.astype(int).clip(1, SIDE - 3) for axis in (spots.real, spots.imag))
    shade = 1.05 + 0.2 * clouds(rng, image.shape, 45, 2)[row, column] - 0.16 * offsets[1] - 0.35 * row / SIDE
    colours = np.outer(shade * rng.lognormal(0, 0.25, count), colour).clip(0, 255)
    packed = np.column_stack([colours, np.full(count, 255)]).astype(np.uint8).view(np.uint32)[:, 0]
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1), (1, 2)):
        image.view(np.uint32)[row + down, column + right, 0] = packed


def _built(image: Array, kind: str, rng: Rng) -> None:
    def box(left: float, top: float, right: float, bottom: float, colour: Array) -> None:
        first, last = [(round(x * SIDE), round(y * SIDE)) for x, y in ((left, top), (right, bottom))]
        cv2.rectangle(image, first, last, (*colour.clip(0, 255).tolist(), 255), cv2.FILLED)

    paint = rng.choice(np.array([(228, 232, 232), (150, 175, 215), (80, 90, 135), (185, 190, 188), (150, 110, 70)]))
    dark = np.array([62, 56, 48])
    if kind == "post":
        box(0.45, 0.02, 0.55, 1, dark * 1.5)
        box(0.15, 0.02, 0.85, rng.uniform(0.05, 0.2), paint)
    elif kind == "boat":
        hull = np.array([(0.02, 0.5), (0.98, 0.58), (0.92, 1), (0.18, 1)]) * SIDE
        box(0.4, 0.12, 0.75, 0.6, np.array([225, 228, 228]))
        box(0.44, 0.22, 0.71, 0.4, dark)
        cv2.fillPoly(image, [hull.astype(np.int32)], (*paint.tolist(), 255), cv2.LINE_AA)
    else:
        floors, bays = (rng.integers(2, 5), rng.integers(5, 12)) if kind == "wall" else (1, 2)
        box(0, 0, 1, 1, paint)
        box(0, 0, 1, 0.03 if kind == "wall" else 0.2, dark * 1.4)
        glass = rng.uniform(0.2, 0.45)
        for floor, bay in np.ndindex(floors, bays):
            edges = (
                (bay + 0.5 - glass) / bays,
                (floor + 0.35) / floors,
                (bay + 0.5 + glass) / bays,
                (floor + 0.72) / floors,
            )
            box(*edges, dark * rng.uniform(0.7, 1.7))
