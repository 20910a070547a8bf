"""The motion of a camera whose motion cannot be seen: it keeps its recent pace, give or take the usual speed."""

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.localization.filter.hypotheses import Hypotheses
from lake_localizer.localization.filter.mixture import Motion

MEMORY_S = 4.0


class Coasting:
    def __init__(self, speed: float, spacing: float, reach: float) -> None:
        self._speed, self._spacing, self._reach = speed, spacing, reach
        self._last: Array | None = None
        self._velocity, self._known, self._seconds = np.zeros(4), 0.0, 0.0

    def motion(self, prior: Hypotheses, seconds: float, turn: float, turn_sigma: float) -> Motion:
        """`turn` is the camera's on the boat."""
        self._learn(prior.poses[0] if len(prior.weights) else None)
        self._seconds, travel = seconds, self._speed * seconds
        # Steps within a second or so add up; after that they may also cancel.
        spread = ((2 - self._known) * self._speed) ** 2 * seconds * max(seconds, 1)
        covariance = np.diag([spread, spread, min(0.1 * seconds + turn_sigma**2, 4.0)])
        novelty = min(1.0, travel / self._spacing)
        p_jump = min(1.0, 1e-6 * novelty + max(0.0, travel / self._reach - 1))
        step = self._velocity * seconds + (0, 0, 0, turn)
        self._velocity = self._velocity * (abs(turn) < 0.1)  # it was along the camera's old axes
        return Motion(step, covariance, p_jump, min(1.0, novelty + abs(turn)))

    def _learn(self, pose: Array | None) -> None:
        last, self._last = self._last, pose
        if pose is None or last is None or np.hypot(*(pose - last)[:2]) > self._reach:
            self._velocity, self._known = np.zeros(4), 0.0
        elif self._seconds and np.isfinite(last[3]):
            step = complex(*(pose - last)[:2]) * np.exp(-1j * last[3]) / self._seconds
            share = 1 - np.exp(-self._seconds / MEMORY_S)
            self._velocity += share * (np.array([step.real, step.imag, 0, 0]) - self._velocity)
            self._known += share * (1 - self._known)
