"""What differs between surveys: the season, and that day's light, sky and water."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lake_localizer.core.pose import Array

Colour = tuple[float, float, float]  # blue, green, red


class Season(NamedTuple):
    month: int
    leaves: float  # the share of full foliage
    leaf_colours: tuple[Colour, Colour]
    grass: Colour
    reeds: Colour
    snow: float = 0.0


SEASONS = {
    "spring": Season(4, 0.3, ((70, 140, 115), (105, 150, 150)), (62, 122, 92), (85, 135, 130)),
    "summer": Season(7, 1.0, ((48, 92, 62), (66, 122, 108)), (58, 112, 98), (68, 122, 88)),
    "autumn": Season(10, 0.6, ((55, 125, 140), (48, 88, 150)), (62, 106, 106), (85, 132, 155)),
    "winter": Season(12, 0.0, ((70, 90, 110), (70, 90, 110)), (70, 98, 98), (100, 130, 158), snow=0.65),
}


@dataclass(frozen=True)
class Weather:
    season: Season
    overcast: float
    light: Array  # gain of blue, green and red
    sun: float  # its bearing, as ENU yaw
    level: float  # metres above the usual water level
    ripple: float  # pixels

    @classmethod
    def draw(cls, season: str, rng: np.random.Generator) -> "Weather":
        warmth = rng.normal(0, 0.035)
        light = rng.uniform(0.85, 1.12) * np.array([1 - warmth, 1, 1 + warmth])
        return cls(
            SEASONS[season], rng.uniform(), light, rng.uniform(-2.8, -0.4), rng.uniform(-0.2, 0.25), rng.uniform(1, 5)
        )
