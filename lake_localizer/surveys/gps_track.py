"""A recorded GPS track: its outliers, and the course that it shows."""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from lake_localizer.core.pose import Array, wrap
from lake_localizer.core.track import interpolate

MAX_SPEED = 5.0  # m/s, three times what a Kingfisher can do; a track that is faster throughout may do more
JUMP_M = 8.0
MIN_SPEED = 0.12  # m/s; below it, the GPS's own drift decides the course
COURSE_SPAN_S = 5.0
COURSE_SPAN_M = 8.0  # a faster vehicle takes less time, or its corners would be cut


def plausible(times: Array, points: Array) -> Array:
    """False for fixes that the boat cannot have reached.

    Jumps cut the track into runs. The longest run is trusted, and another only if it joins the trusted ones
    without a jump, at about the speed that the boat usually has.
    """
    steps, waits = np.linalg.norm(np.diff(points, axis=0), axis=1), np.diff(times)
    if not len(steps):
        return np.ones(len(times), bool)
    stride = max(1, min(len(steps), int(np.searchsorted(times, times[0] + COURSE_SPAN_S))))
    travel = np.linalg.norm(points[stride:] - points[:-stride], axis=1)
    fastest = max(MAX_SPEED, 2 * float(np.quantile(steps / np.maximum(waits, 1e-3), 0.75)))
    speed = min(fastest, 0.1 + 1.5 * float(np.median(travel / np.maximum(times[stride:] - times[:-stride], 1e-3))))
    runs = np.split(np.arange(len(times)), np.flatnonzero(steps > JUMP_M + fastest * waits) + 1)
    longest = max(range(len(runs)), key=lambda i: len(runs[i]))
    keep = np.zeros(len(times), bool)
    keep[runs[longest]] = True
    for others, near_end, far_end in ((runs[longest + 1 :], 0, -1), (runs[:longest][::-1], -1, 0)):
        anchor = runs[longest][far_end]
        for run in others:
            gap = np.linalg.norm(points[run[near_end]] - points[anchor])
            # A run of minutes is no glitch: the boat was carried, or the recording was spliced.
            if gap <= JUMP_M + speed * abs(times[run[near_end]] - times[anchor]) or np.ptp(times[run]) > 120:
                keep[run], anchor = True, run[far_end]
    return keep


def course(at: Array, times: Array, points: Array, max_gap_s: float) -> Array:
    """The direction of travel as ENU yaw; NaN unless the boat moves steadily."""
    if len(times) < 3:
        return np.full(len(at), np.nan)
    window = 2 * int(1 / max(float(np.median(np.diff(times))), 0.01)) + 1
    smooth = uniform_filter1d(median_filter(points, (3, 1), mode="nearest"), window, axis=0, mode="nearest")

    def position(when: Array) -> Array:
        x, y = (interpolate(when, times, axis, max_gap_s, COURSE_SPAN_S) for axis in smooth.T)
        return np.asarray(x + 1j * y)

    speed = np.nanquantile(np.append(abs(position(times + COURSE_SPAN_S) - position(times)), 0), 0.75) / COURSE_SPAN_S
    span = COURSE_SPAN_M / max(speed, COURSE_SPAN_M / COURSE_SPAN_S)
    before, now, after = position(at - span), position(at), position(at + span)
    bend = abs(wrap(np.angle(after - now) - np.angle(now - before)))
    steady = (abs(after - before) > MIN_SPEED * 2 * COURSE_SPAN_S) & (bend < np.radians(40))
    return np.where(steady, np.angle(after - before), np.nan)
