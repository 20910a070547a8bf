"""How late a survey's GPS and compass are on its camera's clock, from the motion that both show."""

import numpy as np

from lake_localizer.core.pose import Array, wrap
from lake_localizer.core.track import interpolate

LAGS_S = np.arange(-300, 301) / 10
STEPS = 4  # keyframes over which a move is measured
MIN_MOVES = 30
CONVINCING = 0.5  # the share of the disagreement that a lag may leave


def labels_at(at: Array, times: Array, labels: Array, max_gap_s: float) -> Array:
    columns = (interpolate(at, times, labels[:, axis], max_gap_s, 1e-3, angle=axis == 3) for axis in range(4))
    return np.column_stack(list(columns))


def find_lag(at: Array, odometry: Array, followed: Array, times: Array, labels: Array, compass: bool) -> float:
    """Seconds; 0 unless it is plain. `at` and `odometry` are the keyframes', `times` and `labels` all frames'."""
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
        before, after = np.diff(np.interp(at + lag, times, places)[three], axis=0)
        moves = np.median(abs(after * first - before * second) / (abs(after * first) + abs(before * second) + 1e-9))
        turns = np.diff((np.interp(at + lag, times, yaws) - odometry[:, 2])[three[:2]], axis=0)
        return float(moves * (np.median(abs(wrap(turns))) if compass else 1.0))

    costs = np.array([disagreement(lag) for lag in LAGS_S])
    return float(LAGS_S[costs.argmin()]) if costs.min() < CONVINCING * disagreement(0.0) else 0.0
