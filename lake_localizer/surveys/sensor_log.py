"""Everything that a survey's sensors said, without its images, on one clock."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.frame import Frame, check_image
from lake_localizer.core.pose import SECOND, Array, Mount
from lake_localizer.core.settings import Position
from lake_localizer.geometry.lens import Lens

CLOCK_TOLERANCE_S = 1.0
SAMPLE_PAIRS = 16


@dataclass
class Series:
    stamps: list[int] = field(default_factory=list)
    received: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Shot:
    """A frame without its image."""

    mount: Mount | None
    lens: Lens | None
    antenna: Position
    fault: str


class SensorLog:
    def __init__(self) -> None:
        self.series: defaultdict[str, Series] = defaultdict(Series)
        self.skipped: Counter[str] = Counter()
        self.notices: list[str] = []
        # A few pairs of images, a second apart and spread over the survey, show which way the shore moves.
        self.pairs: list[tuple[int, Frame, int, Frame]] = []
        self._first_of_pair: tuple[int, Frame] | None = None
        self._pair_stride = 1

    def add(self, role: str, stamp: int, received: int, value: Any) -> None:
        series = self.series[role]
        if role == "image":
            value = self._shot(len(series.values), value)
        series.stamps.append(stamp)
        series.received.append(received)
        series.values.append(value)

    def _shot(self, number: int, frame: Frame) -> Shot:
        try:
            check_image(frame.image, frame.lens)
        except Unusable as fault:
            return Shot(frame.mount, frame.lens, frame.antenna, str(fault))
        if self._first_of_pair is None:
            if not self.pairs or number >= self.pairs[-1][0] + self._pair_stride:
                self._first_of_pair = number, frame
        elif abs(frame.stamp - self._first_of_pair[1].stamp) >= 0.9 * SECOND:
            self.pairs.append((*self._first_of_pair, number, frame))
            self._first_of_pair = None
            if len(self.pairs) == 2 * SAMPLE_PAIRS:
                self.pairs = self.pairs[::2]
                self._pair_stride = self.pairs[-1][0] // (SAMPLE_PAIRS - 1)
        return Shot(frame.mount, frame.lens, frame.antenna, "")

    def times(self) -> defaultdict[str, Array]:
        """Seconds on one clock: the header stamps if they are sound, or else the times when the recorder got them."""
        start = self.series["image"].received[0]
        filled = {role: series for role, series in self.series.items() if series.values}
        stamps = {role: (np.array(s.stamps) - start) / SECOND for role, s in filled.items() if any(s.stamps)}
        received = {role: (np.array(s.received) - start) / SECOND for role, s in filled.items()}
        stamps.setdefault("image", received["image"])
        image_lag = received["image"] - stamps["image"]
        # Where a camera's stamp would stand if it were taken at the same moment.
        expected = {role: at - np.interp(at, received["image"], image_lag) for role, at in received.items()}
        fault = next(filter(None, (_clock_fault(role, stamps[role], expected[role]) for role in stamps)), None)
        if not fault:
            return defaultdict(lambda: np.empty(0), expected | stamps)
        if any(np.mean(np.diff(at) > 0) < 0.5 or np.diff(at).min() < 0 for at in received.values() if len(at) > 1):
            raise UserError(f"{fault}, and the recorder's clock is no better: synchronize the boat's clocks")
        self.notices.append(f"{fault}: sensors are matched by the recorder's clock")
        return defaultdict(lambda: np.empty(0), received)


def _clock_fault(role: str, stamps: Array, expected: Array) -> str | None:
    if (np.diff(stamps) <= 0).any():
        return f"the {role} clock has zero, repeated or backward stamps"
    offset = abs(median_filter(stamps - expected, 9, mode="mirror")).max()
    return f"the {role} clock is {offset:.0f} s off the camera's" if offset > CLOCK_TOLERANCE_S else None
