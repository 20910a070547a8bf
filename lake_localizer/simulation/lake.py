"""The demo lake: what stays the same from survey to survey. Points are complex, east + north * 1j, in metres."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import Array
from lake_localizer.simulation.circuit import Circuit

CENTRE = MapFrame(49.103938, 6.217547)
STEP = 0.25  # between the points of a curve
STANDOFF, INLET_M = 10.0, 3.0
MARGIN = 130.0  # of land around the water
ISLAND_LENGTH, ISLAND_RADIUS = 16.0, 5.0
SHAPES = 10  # drawings of each kind of thing


@dataclass(frozen=True)
class Thing:
    kind: str
    shape: int
    at: complex
    width: float
    height: float
    facing: complex = 0j  # a wall's outward normal; anything else faces the route
    mirrored: bool = False


def clouds(rng: np.random.Generator, shape: tuple[int, ...], grain: float, octaves: int = 1) -> Array:
    """Smooth noise with a spread of about 1, whose largest features are `grain` pixels wide."""
    total = np.zeros(shape[:2], np.float32)
    for octave in range(octaves):
        coarse = rng.standard_normal([int(side * 2**octave / grain) + 2 for side in shape[:2]], np.float32)
        total += cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC) * 0.6**octave
    return total


class Lake:
    def __init__(self, length: float, seed: int) -> None:
        self.seed = seed
        rng = np.random.default_rng([seed, 0])
        self.route = Circuit(length - 2 * np.pi * STANDOFF, rng)
        self.marks = np.arange(0, self.route.length, STEP)  # metres along the route, beside each point of the shore
        inlets = gaussian_filter1d(rng.standard_normal(len(self.marks)), INLET_M / STEP, mode="wrap")
        self.shore = self.route.point(self.marks, STANDOFF + 2.5 * np.tanh(0.45 * inlets / inlets.std()))
        self.landward = np.exp(1j * (self.route.heading(self.marks) - np.pi / 2))
        # The route passes between the shore and the island, and there the camera turns to the island.
        self.island_span = (self.route.length - ISLAND_LENGTH) / 2, (self.route.length + ISLAND_LENGTH) / 2
        self._island = self.route.point(np.arange(*self.island_span, STEP), -STANDOFF - ISLAND_RADIUS)
        self.corner = complex(self.shore.real.min() - MARGIN, self.shore.imag.min() - MARGIN)
        self.cell = max(0.25, length / 8000)
        self.things = self._plant(rng, length)

    def to_grid(self, points: Array) -> tuple[Array, Array]:
        grid = (np.asarray(points) - self.corner) / self.cell
        return grid.real.astype(np.float32), grid.imag.astype(np.float32)

    @cached_property
    def inland(self) -> Array:
        """Each grid cell's distance from the water's edge, negative on the water."""
        columns, rows = self.to_grid(np.array(self.shore.real.max() + 1j * self.shore.imag.max() + MARGIN * (1 + 1j)))
        water = np.zeros((int(rows), int(columns)), np.uint8)
        shore, island = (
            np.column_stack(self.to_grid(curve)).round().astype(np.int32) for curve in (self.shore, self._island)
        )
        cv2.fillPoly(water, [shore], (1,))
        cv2.polylines(water, [island], False, (0,), round(2 * ISLAND_RADIUS / self.cell))
        outside, inside = (cv2.distanceTransform(mask, cv2.DIST_L2, 5) for mask in (1 - water, water))
        return np.asarray(cv2.blur(outside - inside, (5, 5)) * self.cell)

    @cached_property
    def heights(self) -> Array:
        """Above the usual water level: a low bank, then lawns that rise to a ridge."""
        hills = clouds(np.random.default_rng([self.seed, 1]), self.inland.shape, 35 / self.cell, 2)
        bank = np.clip(self.inland * 0.6, -2, 0.6)
        return np.asarray(bank + np.clip(self.inland - 1, 0, 24) * np.clip(0.13 + 0.06 * hills, 0.02, 0.3), np.float32)

    def _plant(self, rng: np.random.Generator, length: float) -> list[Thing]:
        outward, things = self.landward, []
        woods = clouds(rng, (1, len(self.shore)), 22 / STEP)[0]
        for kind, per_metre, back, heights, aspect, in_woods in (
            ("reeds", 0.5, (-0.3, 0.6), (0.6, 1.3), 1.9, -0.5),
            ("bush", 0.34, (0.2, 4), (1.3, 3.6), 1.4, 0.8),
            ("tree", 0.15, (1, 9), (4.5, 10), 0.8, 1.0),
            ("tree", 0.10, (12, 35), (5, 11), 0.8, 0.5),
            ("conifer", 0.025, (6, 40), (5, 12), 0.5, 0.0),
            ("tree", 0.16, (55, 85), (9, 16), 1.2, 0.3),
            ("post", 0.02, (2, 14), (2, 5), 0.25, -1.0),
        ):
            chance = np.exp(in_woods * woods)
            for index in rng.choice(len(self.shore), round(per_metre * length), p=chance / chance.sum()):
                height, at = rng.uniform(*heights), self.shore[index] + outward[index] * rng.uniform(*back)
                things.append(Thing(kind, rng.integers(SHAPES), at, height * aspect * rng.uniform(0.8, 1.25), height))
        for index in np.linspace(0, len(self.shore), max(2, round(length / 75)), endpoint=False).astype(int):
            facing = -outward[index] * np.exp(1j * rng.uniform(-0.7, 0.7))
            at, shape = self.shore[index] + outward[index] * rng.uniform(36, 52), rng.integers(SHAPES)
            front, side, height = rng.uniform(14, 30), rng.uniform(8, 12), rng.uniform(7, 12)
            things += [Thing("wall", shape, at + facing * side / 2, front, height, facing)]
            things += [
                Thing("wall", shape, at + facing * way * front / 2, side, height, facing * way) for way in (1j, -1j)
            ]
        for kind, count, reach, heights in (("bush", 16, (3, 4.7), (1.2, 3)), ("tree", 7, (0, 3), (5, 9))):
            for centre in rng.choice(self._island, count):
                height, at = rng.uniform(*heights), centre + rng.uniform(*reach) * np.exp(1j * rng.uniform(0, 7))
                things.append(Thing(kind, rng.integers(SHAPES), at, height * (1.4 if kind == "bush" else 0.8), height))
        return [replace(thing, mirrored=not thing.facing and number % 2 == 0) for number, thing in enumerate(things)]
