"""The line that the surveys follow round the lake. Points are complex, east + north * 1j, in metres."""

import numpy as np

from lake_localizer.core.pose import Array

LEGS = 8192
BENDS = np.arange(2, 7)  # times in a lap that the turning speeds up and slows down
OBLONG = 0.3


class Circuit:
    """Steered, not drawn: the heading makes one turn to the left in a lap, slowest at the start and half way."""

    def __init__(self, length: float, rng: np.random.Generator) -> None:
        self.length = length
        self._marks = np.arange(LEGS) * length / LEGS
        self._turned = self._marks * 2 * np.pi / length
        swerves = rng.normal(0, 0.3, len(BENDS)) / BENDS**2
        swerves[0] = -OBLONG
        legs = 1j * np.exp(1j * (self._turned + np.sin(np.outer(self._turned, BENDS)) @ swerves))
        legs -= legs.mean()  # so that the lap ends where it began
        points = np.cumsum(legs) * length / abs(legs).sum()
        self._points, self._swerve = points - points.mean(), np.angle(legs * np.exp(-1j * self._turned))

    def heading(self, along: Array) -> Array:
        """ENU yaw, which keeps growing from lap to lap."""
        turned = along * 2 * np.pi / self.length
        return np.asarray(turned + np.interp(along, self._marks, self._swerve, period=self.length))

    def point(self, along: Array, starboard: Array | float) -> Array:
        """So many metres along the line, then so many toward the shore."""
        on_line = np.interp(along, self._marks, self._points, period=self.length)
        return np.asarray(on_line + starboard * np.exp(1j * (self.heading(along) - np.pi / 2)))
