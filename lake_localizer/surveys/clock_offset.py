"""How far a camera's clock is from a GPS's, from the turns and the changes of speed that both show."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import cumulative_trapezoid

from lake_localizer.core.pose import Array, wrap
from lake_localizer.core.track import interpolate
from lake_localizer.surveys.image_motion import ImageMotion

WINDOW_M, WINDOW_LIMITS_S = 6.0, (1.0, 30.0)  # of travel, over which waves and a GPS's noise average out
MIN_WINDOWS, MAX_WINDOWS = 12, 400
MIN_OVERLAP = 0.5  # of the shorter of the two recordings
MIN_LOG_RATIO, MARGIN = 15.0, 1.6  # that the best offset needs, and how many times that of any other
BATCH = 1000


def find_offset(motion: ImageMotion, seconds: Array, points: Array, max_gap_s: float) -> float | None:
    """What must be added to the track's `seconds` to get the camera's; None where the motion cannot tell.

    `points` are complex, east + north * 1j.
    """
    speeds = abs(np.diff(points)) / np.diff(seconds)
    speed = max(float(np.quantile(speeds, 0.75)), 1e-3)
    window = float(np.clip(WINDOW_M / speed, *WINDOW_LIMITS_S))
    times, steps = np.array(motion.seconds), np.reshape(motion.steps, (-1, 2))
    if len(times) < 2 or (count := min(int(np.ptp(times) / window) - 1, MAX_WINDOWS)) < MIN_WINDOWS:
        return None
    middles = np.linspace(times[0] + window, times[-1] - window, count)
    seen = _seen(times, steps, middles, window)
    middles, seen = middles[known := np.isfinite(seen).all(1)], seen[known]
    if len(middles) < MIN_WINDOWS:
        return None

    def travelled(at: Array) -> Array:
        """(..., 2): the turn and the distance from each window's first half to its second."""
        first, middle, last = (
            interpolate((at + shift).ravel(), seconds, points, max_gap_s, 0.0).reshape(at.shape)
            for shift in (-window, 0, window)
        )
        before, after = middle - first, last - middle
        steady = np.minimum(1, 3 * np.minimum(abs(before), abs(after)) / (speed * window))  # at rest it has no course
        return np.stack([wrap(np.angle(after) - np.angle(before)) * steady, abs(before) + abs(after)], -1)

    needed = max(MIN_WINDOWS, MIN_OVERLAP * len(middles) * min(1.0, np.ptp(seconds) / np.ptp(times)))
    offsets = _candidates(times, seconds, window / 4, max_gap_s)
    ratios = _log_ratios(seen, middles, offsets, travelled, needed)
    best = int(ratios.argmax())
    # A rival is another peak, beyond the slopes of the best one.
    valleys = np.flatnonzero(ratios < ratios[best] / (2 * MARGIN))
    left, right = valleys[valleys < best].max(initial=0), valleys[valleys > best].min(initial=len(ratios))
    inner = ratios[left:right]
    peaks = np.flatnonzero((inner > np.roll(inner, 1)) & (inner > np.roll(inner, -1))) + left
    rivals = np.concatenate([ratios[:left], ratios[right:], ratios[peaks[abs(peaks - best) > 12]]])
    if ratios[best] < max(MIN_LOG_RATIO, MARGIN * rivals.max(initial=0)):
        return None
    finer = offsets[best] + np.linspace(-1, 1, 51) * window / 4
    return float(finer[_log_ratios(seen, middles, finer, travelled, needed).argmax()])


def _seen(times: Array, steps: Array, middles: Array, window: float) -> Array:
    """(windows, 2): the mean slide and growth in each one's second half, less that in its first."""
    known = np.isfinite(steps[:, 0])
    sums = cumulative_trapezoid(np.cumsum(np.nan_to_num(steps), 0), times, axis=0, initial=0)
    first, middle, last = (
        np.column_stack([np.interp(middles + shift, times, column) for column in sums.T])
        for shift in (-window, 0, window)
    )
    unknown = np.cumsum(~known * np.diff(times, prepend=times[0]))
    missed = np.interp(middles + window, times, unknown) - np.interp(middles - window, times, unknown)
    return np.where(missed[:, None] < window / 5, (last - 2 * middle + first) / window, np.nan)


def _candidates(times: Array, seconds: Array, step: float, max_gap_s: float) -> Array:
    """The offsets at which the video meets a stretch of the track. A file may hold the tracks of many days."""
    stretches = np.split(seconds, np.flatnonzero(np.diff(seconds) > max(max_gap_s, np.ptp(times))) + 1)
    return np.concatenate([np.arange(times[0] - each[-1], times[-1] - each[0], step) for each in stretches[::-1]])


def _log_ratios(
    seen: Array, middles: Array, offsets: Array, travelled: Callable[[Array], Array], needed: float
) -> Array:
    """How much better a linear fit to the track's motion explains the images' than its mean does, at each offset."""
    ratios = []
    for batch in np.array_split(offsets, len(offsets) // BATCH + 1):
        moves = travelled(middles - batch[:, None])
        known = np.isfinite(moves).all(2, keepdims=True)
        counts = known.sum(1, keepdims=True)
        both = np.where(known, np.concatenate([moves, np.broadcast_to(seen, moves.shape)], 2), 0)
        both = (both - both.sum(1, keepdims=True) / counts.clip(1)) * known
        products = both.swapaxes(1, 2) @ both + 1e-12 * np.eye(4)
        across = products[:, :2, 2:]
        explained = (across * (np.linalg.pinv(products[:, :2, :2]) @ across)).sum(1) / products[:, [2, 3], [2, 3]]
        ratios.append(-counts.ravel() / 2 * np.log1p(-explained.clip(0, 0.999)).sum(1) * (counts.ravel() >= needed))
    return np.concatenate(ratios)
