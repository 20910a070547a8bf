"""How far a camera's clock is from a GPS's, from the turns and the changes of speed that both show."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.integrate import cumulative_trapezoid

from lake_localizer.core.pose import Array, wrap
from lake_localizer.core.track import interpolate
from lake_localizer.surveys.image_motion import ImageMotion

# Of travel. A short window shows more of the motion, and a long one averages out waves and a GPS's noise.
WINDOWS_M, WINDOW_LIMITS_S = (1.5, 3.0, 6.0), (1.0, 30.0)
MIN_WINDOWS, MAX_WINDOWS = 12, 400
MIN_OVERLAP = 0.5  # of the shorter of the two recordings
MIN_LOG_RATIO, MARGIN = 18.0, 1.6  # that the best offset needs, and how many times that of any other
SPEED_REACH_S = 5.0  # so that a noisy fix does not pass for speed
ORDER = 3  # of the autoregression that prewhitens
BATCH = 1000


def find_offset(motion: ImageMotion, seconds: Array, points: Array, max_gap_s: float) -> float | None:
    """What must be added to the track's `seconds` to get the camera's; None where the motion cannot tell.

    `points` are complex, east + north * 1j.
    """
    speeds = abs(np.diff(_smoothed(seconds, points, SPEED_REACH_S))) / np.diff(seconds)
    speed = max(float(np.quantile(speeds, 0.75)), 1e-3)
    windows = np.unique(np.clip(np.divide(WINDOWS_M, speed), *WINDOW_LIMITS_S)).tolist()
    found = (_match(motion, seconds, points, max_gap_s, speed, window) for window in windows)
    return max(filter(None, found), default=(0.0, None))[1]


def _match(
    motion: ImageMotion, seconds: Array, points: Array, max_gap_s: float, speed: float, window: float
) -> tuple[float, float] | None:
    """The log-likelihood ratio and the offset, if one stands out with windows of so many seconds."""
    times, steps = np.array(motion.seconds), np.reshape(motion.steps, (-1, 2))
    if len(times) < 2 or (count := min(int(np.ptp(times) / window) - 1, MAX_WINDOWS)) < MIN_WINDOWS:
        return None
    middles = np.linspace(times[0] + window, times[-1] - window, count)
    seen = _seen(times, steps, middles, window)
    if (usable := np.isfinite(sliding_window_view(seen[:, 0], ORDER + 1)).all(1).sum()) < MIN_WINDOWS:
        return None
    points = _smoothed(seconds, points, window / 2)

    def travelled(offsets: Array) -> Array:
        """(offsets, windows, 2): the turn from each window's first half to its second, and the distance."""
        at = middles - offsets[:, None]
        first, middle, last = (
            interpolate((at + shift).ravel(), seconds, points, max_gap_s, 0.0).reshape(at.shape)
            for shift in (-window, 0, window)
        )
        before, after = middle - first, last - middle
        steady = np.minimum(1, 3 * np.minimum(abs(before), abs(after)) / (speed * window))  # at rest it has no course
        return np.stack([wrap(np.angle(after) - np.angle(before)) * steady, abs(before) + abs(after)], -1)

    def log_ratios(offsets: Array) -> Array:
        batches = map(travelled, np.array_split(offsets, len(offsets) // BATCH + 1))
        return np.concatenate([sum(_log_ratios(signal, moves, needed) for signal in seen.T) for moves in batches])

    needed = max(MIN_WINDOWS, MIN_OVERLAP * usable * min(1.0, np.ptp(seconds) / np.ptp(times)))
    offsets = _candidates(times, seconds, window / 4, max_gap_s)
    ratios = log_ratios(offsets)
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
    return float(ratios[best]), float(finer[log_ratios(finer).argmax()])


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


def _smoothed(seconds: Array, points: Array, reach: float) -> Array:
    first, last = np.searchsorted(seconds, seconds - reach), np.searchsorted(seconds, seconds + reach, "right")
    sums = np.append(0, np.cumsum(points))
    return np.asarray((sums[last] - sums[first]) / (last - first))


def _candidates(times: Array, seconds: Array, step: float, max_gap_s: float) -> Array:
    """The offsets at which the video meets a stretch of the track. A file may hold the tracks of many days."""
    stretches = np.split(seconds, np.flatnonzero(np.diff(seconds) > max(max_gap_s, np.ptp(times))) + 1)
    return np.concatenate([np.arange(times[0] - each[-1], times[-1] - each[0], step) for each in stretches[::-1]])


def _log_ratios(signal: Array, moves: Array, needed: float) -> Array:
    """How much better a linear fit to the track's motion explains the images' than its mean does, at each offset."""
    # Any two slow signals line up somewhere. So both are prewhitened: what the windows before foretell does not count.
    recent = sliding_window_view(signal - np.nanmean(signal), ORDER + 1)
    whole = recent[np.isfinite(recent).all(1)]
    taps = np.append(-np.linalg.lstsq(whole[:, :-1], whole[:, -1], rcond=None)[0], 1)
    both = np.dstack([sliding_window_view(moves, ORDER + 1, 1) @ taps, np.tile(recent @ taps, (len(moves), 1))])
    known = np.isfinite(both).all(2, keepdims=True)
    counts, both = known.sum(1, keepdims=True), np.where(known, both, 0)
    both = (both - both.sum(1, keepdims=True) / counts.clip(1)) * known
    products = both.swapaxes(1, 2) @ both + 1e-12 * np.eye(3)
    across = products[:, :2, 2:]
    explained = (across * (np.linalg.pinv(products[:, :2, :2]) @ across)).sum((1, 2)) / products[:, 2, 2]
    return np.asarray(-counts.ravel() / 2 * np.log1p(-explained.clip(0, 0.999)) * (counts.ravel() >= needed))
