"""Where a reconstruction bends away from its survey's route.

Seen from the side, only perspective tells a turn from parallax. A scene that is not rigid, a rolling shutter or a
wrong lens can bend the odometry by degrees a step, with small residuals and depths to match.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from lake_localizer.core.pose import Array, wrap
from lake_localizer.training.mapping.graph import followed

CHORD, SPAN = 6, 12  # keyframes over which a course is taken, and after which it is taken again
MAX_BEND = np.radians(4)  # in one span; the drift of a GPS or a compass is about a third of this


def bent(nodes: Array, has_headings: bool) -> Array:
    """For each node, whether the odometry turns otherwise than the labels' positions do, and their headings too."""
    segments, labels, odometry = np.cumsum(~followed(nodes)), nodes["label"], nodes["odometry"]
    starts = np.flatnonzero(segments[CHORD + SPAN :] == segments[: -CHORD - SPAN])
    if not len(starts):
        return np.zeros(len(nodes), bool)

    def course_errors(at: Array) -> Array:
        own, labelled = ((each[at + CHORD, :2] - each[at, :2]) @ (1, 1j) for each in (odometry, labels))
        return np.angle(own * labelled.conj())

    bends = wrap(course_errors(starts + SPAN) - course_errors(starts))
    if has_headings:  # one sensor alone may be the one that is wrong
        errors, middles = odometry[:, 2] - labels[:, 3], starts + CHORD // 2
        turns = wrap(errors[middles + SPAN] - errors[middles])
        bends = np.where(bends * turns > 0, np.minimum(abs(bends), abs(turns)), 0)
    typical = np.interp(np.arange(len(nodes)), starts + (CHORD + SPAN) / 2, median_filter(abs(bends), SPAN))
    return np.asarray(maximum_filter1d(typical > MAX_BEND, 3 * SPAN))
