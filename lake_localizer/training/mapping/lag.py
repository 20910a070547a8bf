"""How late a survey's GPS and compass are on its camera's clock, from the motion that both show."""

import numpy as np

from lake_localizer.core.pose import Array, wrap
from lake_localizer.core.track import interpolate

LAGS_S = np.arange(-300, 301) / 10
STEPS = 4  # keyframes over which a move is measured
MIN_MOVES = 30
MIN_INSIDE = 0.8  # the share of the moves that must stay within the survey at a lag
CONVINCING = 0.5  # the share of the disagreement that a lag may leave


def labels_at(at: Array, times: Array, labels: Array, max_gap_s: float) -> Array:
    columns = (interpolate(at, times, labels[:, axis], max_gap_s, 1e-3, angle=axis == 3) for axis in range(4))
    return np.column_stack(list(columns))


def find_lag(
    at: Array, odometry: Array, followed: Array, times: Array, labels: Array, compass: bool, expected: bool = False
) -> float:
    """Seconds; 0 unless it is plain or `expected`.

    `at` and `odometry` are the keyframes', and `times` and `labels` all frames'.
    """
    segments = np.cumsum(~followed)
    starts = np.flatnonzero(segments[2 * STEPS :] == segments[: -2 * STEPS])
    starts = starts[(at[starts] + LAGS_S[0] / 3 > times[0]) & (at[starts + 2 * STEPS] + LAGS_S[-1] / 3 < times[-1])]
    if len(starts) < MIN_MOVES:
        return 0.0
    three = starts + STEPS * np.arange(3)[:, None]
    places, yaws = labels[:, 0] + 1j * labels[:, 1], np.unwrap(labels[:, 3])
    first, second = np.diff(odometry[three, 0] + 1j * odometry[three, 1], axis=0)

    def disagreement(lag: float) -> float:
        """In how each move differs from the one before, which no scale, rotation or slow drift changes."""
        inside = (at[three[0]] + lag >= times[0]) & (at[three[2]] + lag <= times[-1])
        if inside.mean() < MIN_INSIDE:
            return np.inf
        before, after = np.diff(np.interp(at + lag, times, places)[three], axis=0)
        moves = abs(after * first - before * second) / (abs(after * first) + abs(before * second) + 1e-9)
        (turns,) = np.diff((np.interp(at + lag, times, yaws) - odometry[:, 2])[three[:2]], axis=0)
        return float(
            (np.mean if expected else np.median)(moves[inside])
            * (np.median(abs(wrap(turns[inside]))) if compass else 1.0)
        )

    # What matching the clocks leaves is less than one such pair of moves takes.
    lags = np.linspace(-1, 1, 201) * min(np.median(at[three[2]] - at[three[0]]), LAGS_S[-1]) if expected else LAGS_S
    costs = np.array([disagreement(lag) for lag in lags])
    return float(lags[costs.argmin()]) if expected or costs.min() < CONVINCING * disagreement(0.0) else 0.0
