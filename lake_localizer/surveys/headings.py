"""The boat's heading, from each kind of message that gives one."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import Fix
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import Array, wrap
from lake_localizer.core.settings import Compass
from lake_localizer.geometry.rotations import matrix_of

MAX_VARIANCE = math.pi**2 / 3  # that of a heading drawn at random
AGREEMENT = math.radians(30)  # between heading and course: a boat crabs in the wind, and both are noisy
TURN = math.radians(15)  # no working compass stays at exactly one value while the course changes by this much
UNCHANGED = 1e-6  # radians: the rounding of a quaternion of 32-bit numbers
LEG_M = 3.0  # of travel, over which a GPS shows the course
ALIGNED = np.eye(3)
STUCK = "compass that stands still while the boat turns"
NO_ORIENTATION = "compass without an orientation"


class Heading(NamedTuple):
    """As the sensor gives it for the bow, before `true_heading`."""

    angle: float
    variance: float | None = None
    unit: str = "radians"
    conventions: tuple[str, ...] = ("enu",)  # those that its kind of message is sent in

    def readings(self, compass: Compass) -> list[Compass]:
        """The ways in which it may be meant. The settings leave only one."""
        conventions = (compass.convention,) if compass.convention else self.conventions
        unit = compass.unit or self.unit
        return [compass.model_copy(update={"convention": each, "unit": unit}) for each in conventions]


def has_axes(message: Any) -> bool:
    """Whether it gives the orientation of the sensor's own frame, and not the boat's heading."""
    return hasattr(message, "orientation") or hasattr(message, "quaternion")


def read_heading(message: Any, sensor_axes: Array = ALIGNED) -> Heading:
    """`sensor_axes` are the columns of the sensor's rotation in base_link."""
    if hasattr(message, "heading"):
        sigma = float(getattr(message, "stddev", 0.0))
        return make_heading(message.heading, sigma * sigma)
    if hasattr(message, "data"):  # MAVROS's compass_hdg
        return make_heading(message.data)._replace(unit="degrees", conventions=("ned",))
    is_imu = hasattr(message, "orientation")
    rotation = matrix_of(message.orientation if is_imu else message.quaternion)
    if rotation is None or (is_imu and message.orientation_covariance[0] == -1):
        raise Unusable(NO_ORIENTATION)
    (east, north, _), up = rotation.dot(sensor_axes[0]).tolist(), sensor_axes[2].tolist()
    if not is_imu:  # REP 103 asks for ENU, but nmea_navsat_driver sends the bearing from north
        return make_heading(math.atan2(north, east))._replace(conventions=("enu", "ned"))
    # An axis that is level has no part in the heading, whatever its variance.
    variances = message.orientation_covariance[::4].tolist()
    variance = sum(each * part * part for each, part in zip(variances, up, strict=True) if abs(part) > 0.1)
    return make_heading(math.atan2(north, east), variance)


def make_heading(angle: float, variance: float = 0.0) -> Heading:
    if not math.isfinite(angle):
        raise Unusable(NO_ORIENTATION)
    if variance >= MAX_VARIANCE:
        raise Unusable("heading with a huge variance")
    return Heading(float(angle), variance if variance > 0 else None)


def true_heading(reading: ArrayLike, compass: Compass) -> Array:
    angle = np.radians(reading) if compass.unit == "degrees" else np.asarray(reading)
    yaw = np.pi / 2 - angle if compass.convention == "ned" else -angle if compass.convention == "upside_down" else angle
    return wrap(yaw - math.radians(compass.declination_deg + (compass.yaw_deg or 0.0)))


class CompassWatch:
    """Holds the compass against the GPS course so far. Labels have hindsight instead: see `conventions`."""

    def __init__(self, compass: Compass) -> None:
        self._compass = compass
        self._latest: Heading | None = None
        self._readings: list[Compass] = []
        self._votes: Counter[Compass] = Counter()
        self._frame: MapFrame | None = None
        self._leg_start = 0j
        self._first_course: float | None = None  # since the compass last changed
        self._stuck = False

    def add_fix(self, fix: Fix) -> None:
        self._frame = self._frame or MapFrame(fix.latitude, fix.longitude)
        here = complex(*map(float, self._frame.to_map(fix.latitude, fix.longitude)))
        if not abs(leg := here - self._leg_start) >= LEG_M:
            return
        course, self._leg_start = math.atan2(leg.imag, leg.real), here
        if self._latest:
            self._first_course = course if self._first_course is None else self._first_course
            self._stuck |= bool(abs(wrap(course - self._first_course)) > TURN)
            for reading in self._readings:
                self._votes[reading] += bool(abs(wrap(true_heading(self._latest.angle, reading) - course)) < AGREEMENT)

    def true_heading(self, heading: Heading) -> float:
        """It raises `Unusable` for a compass that is stuck, or while its convention is not known."""
        if not self._latest or heading.conventions != self._latest.conventions:
            self._readings = heading.readings(self._compass)
        if not self._latest or abs(heading.angle - self._latest.angle) > UNCHANGED:
            self._first_course, self._stuck = None, False
        self._latest = heading
        if self._stuck:
            raise Unusable(STUCK)
        best, *others = self._readings if len(self._readings) == 1 else self._ranked()
        if others and self._votes[best] < self._votes[others[0]] + 2:
            raise Unusable("heading whose convention the GPS course has not yet shown (compass.convention)")
        return float(true_heading(heading.angle, best))

    def _ranked(self) -> list[Compass]:
        return sorted(self._readings, key=lambda reading: -self._votes[reading])
