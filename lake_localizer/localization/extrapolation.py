"""The boat's velocity, and its pose between estimates and through short gaps."""

from typing import NamedTuple

import numpy as np

from lake_localizer.core.estimate import Estimate
from lake_localizer.core.pose import SECOND, Array, moved, or_zero
from lake_localizer.geometry.gaussians import difference, levered, mahalanobis, turned

MAX_COAST_S = 5.0
JUMP_GATE = 16.0  # squared sigmas
# As shares of the usual speed, forward and left; and radians a second.
UNKNOWN_TWIST = np.array([1.5, 0.7, 0.3])
ACCELERATION = np.array([0.15, 0.1, 0.06])  # the change in one second
ODOMETRY_SIGMAS = np.array([0.1, 0.1, 0.003])
ODOMETRY_NOISE = np.array([0.02, 0.02, 0.002])  # view spacings and radians, in one step however short
FRESH_SHARE = 0.25  # of an estimate's variance, at most this much differs from the last one's


class State(NamedTuple):
    pose: Array
    covariance: Array
    twist: Array  # forward, left and turn, per second
    twist_variances: Array


class Extrapolator:
    """Velocity comes from the odometry where there is one, so that no correction of the pose passes for it."""

    def __init__(self, speed: float, spacing: float) -> None:
        self._units, self._noise = np.array([speed, speed, 1.0]), ODOMETRY_NOISE * (spacing, spacing, 1.0)
        self._growth = (ACCELERATION * self._units) ** 2
        self.jumps = 0  # how often a pose did not follow on from the last
        self._last: Estimate | None = None  # with a pose
        self.forget()

    def forget(self) -> None:
        """The next pose is a jump, and none is given until then."""
        self._twist, self._variances = np.zeros(3), (UNKNOWN_TWIST * self._units) ** 2
        self._stamp: int | None = None  # of the twist
        self._follows = False

    def add(self, estimate: Estimate) -> None:
        if self._stamp is not None and estimate.stamp < self._stamp:
            self.forget()
        seconds = 0.0 if self._stamp is None else (estimate.stamp - self._stamp) / SECOND
        self._stamp, unknown = estimate.stamp, (UNKNOWN_TWIST * self._units) ** 2
        self._variances = np.minimum(self._variances + seconds * self._growth, unknown)
        if estimate.twist is not None and seconds:
            self._measure(estimate.twist, (ODOMETRY_SIGMAS * self._units) ** 2 + (self._noise / seconds) ** 2)
        if not estimate.pose:
            return
        expected, last, pose = self.at(estimate.stamp), self._last, np.array(estimate.pose)
        fresh = FRESH_SHARE * or_zero(estimate.covariance)
        if expected and last:
            waited = (estimate.stamp - last.stamp) / SECOND
            spread = self._drift(waited, pose[3]) + fresh + np.diag(self._noise**2)
            offset = difference(pose, expected.pose)
            if mahalanobis(offset, spread) > JUMP_GATE:
                self.jumps += 1
            elif estimate.twist is None and estimate.source == last.source and seconds and np.isfinite(pose[3]):
                correction = moved((0, 0, 0, back := -pose[3]), offset[:3])[:2]
                measured = self._twist + np.append(correction, offset[3]) / waited
                self._measure(measured, turned(fresh, back).diagonal() / max(waited, 1.0) / waited + 1e-9)
        else:
            self.jumps += last is not None
        self._last, self._follows = estimate, True

    def at(self, stamp: int) -> State | None:
        """None before the first pose, and once the last is too old."""
        if not (self._follows and self._last and abs(seconds := (stamp - self._last.stamp) / SECOND) <= MAX_COAST_S):
            return None
        start, (forward, left, turn) = np.array(self._last.pose), self._twist * seconds
        halfway = moved(start, (0, 0, 0), turn / 2)
        pose = moved(halfway, (forward, left, 0), turn / 2)
        covariance = levered(or_zero(self._last.covariance), pose - start) + self._drift(seconds, halfway[3])
        return State(pose, covariance, self._twist, self._variances + self._growth * abs(seconds))

    def _drift(self, seconds: float, yaw: float) -> Array:
        """The covariance that coasting for so long adds."""
        return turned(np.diag((self._variances + self._growth * abs(seconds) / 3) * seconds**2), np.asarray(yaw))

    def _measure(self, twist: Array, variances: Array) -> None:
        gain = self._variances / (self._variances + variances)
        self._twist = self._twist + gain * (twist - self._twist)
        # Successive measurements share the error of the scene's depth.
        self._variances = np.maximum((1 - gain) * self._variances, (ODOMETRY_SIGMAS * self._units) ** 2)
