"""One survey's route, and what the boat's sensors make of it, ten times a second."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from lake_localizer.core.pose import Array, moved, wrap
from lake_localizer.core.settings import KINGFISHER_ANTENNA
from lake_localizer.simulation.lake import Lake

TICKS_PER_SECOND = 10
SPEED = 0.3
STARBOARD = 1.569978
SWING_S = 4.0


@dataclass(frozen=True)
class Voyage:
    poses: Array  # of base_link, true
    pans: Array
    sway: Array  # pitch and roll
    fixes: Array  # x and y of the antenna, as the GPS has them
    headings: Array  # as the compass has them


def sail(
    lake: Lake, laps: float, gps_error: float, compass_error: float, waves: float, rng: np.random.Generator
) -> Voyage:
    route_m = lake.route.length
    ticks = max(2, round(laps * route_m / SPEED * TICKS_PER_SECOND))

    def wander(spread: float, seconds: float) -> Array:
        knots = np.arange(ticks) / (seconds * TICKS_PER_SECOND) * 8
        smooth = gaussian_filter1d(rng.standard_normal(int(knots[-1]) + 2), 4, mode="reflect")
        return np.asarray(spread * 3.77 * np.interp(knots, np.arange(len(smooth)), smooth))

    # The boat runs ahead of its timetable or behind it, strays from the line, and lies a little askew in the wind.
    along = np.arange(ticks) * SPEED / TICKS_PER_SECOND + wander(1.8, 60)
    along += rng.uniform(0, 5) - along[0]
    position = lake.route.point(along, wander(0.9, 80).clip(-2.5, 2.5))
    yaw = lake.route.heading(along) + wander(np.radians(4), 9)
    poses = np.column_stack([position.real, position.imag, np.zeros(ticks), wrap(yaw)])
    start, end = lake.island_span
    beside_island = np.minimum(along % route_m - start, end - along % route_m) / (SPEED * SWING_S)
    noise = [wander(gps_error, 200) + rng.normal(0, 0.02 * gps_error, ticks) for _ in "xy"]
    return Voyage(
        poses=poses,
        pans=STARBOARD * (1 - 2 * (beside_island + 1).clip(0, 1)),
        sway=np.column_stack([wander(np.radians(waves), 2), wander(np.radians(waves), 2)]),
        fixes=moved(poses, KINGFISHER_ANTENNA)[:, :2] + np.column_stack(noise),
        headings=wrap(yaw + wander(np.radians(compass_error), 100)),
    )
