"""Hindsight: from each lock, the frames that were lost before it are tracked backward."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import SECOND, Pose, wrap
from lake_localizer.geometry.gaussians import difference
from lake_localizer.localization.localizer import Localizer

MAX_FRAMES, MAX_PIXELS = 600, 300_000_000  # that are held back, which bounds the memory


def smoothed(localizer: Localizer, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Estimate]]:
    waiting: deque[tuple[Frame, Estimate]] = deque()
    before = None
    for frame in frames:
        estimate = localizer.update(frame)
        if estimate.pose is None:
            waiting.append((frame, estimate))
            if len(waiting) > _most_held(frame):
                yield waiting.popleft()
            continue
        if waiting:
            held, lost = zip(*waiting, strict=True)
            again = localizer.retrace([frame, *held[::-1]])[:0:-1]
            estimates = [new if new.pose else old for old, new in zip(lost, again, strict=True)]
            yield from zip(held, _bridged([before, *estimates, estimate], localizer)[1:-1], strict=True)
            waiting.clear()
        before = estimate
        yield frame, estimate
    yield from waiting


def _most_held(frame: Frame) -> int:
    try:
        return min(MAX_FRAMES, MAX_PIXELS // math.prod(frame.image.size()))
    except Unusable:
        return MAX_FRAMES


def _bridged(estimates: list[Estimate | None], localizer: Localizer) -> list[Estimate | None]:
    """With a straight line across each gap in which the boat cannot have strayed far."""
    placed = [(number, each) for number, each in enumerate(estimates) if each and each.pose]
    for (start, first), (end, last) in pairwise(placed):
        seconds, step = (last.stamp - first.stamp) / SECOND, difference(np.array(last.pose), np.array(first.pose))
        travel = localizer.model.manifest.speed * seconds
        if (
            not 0 < travel < 2 * localizer.method.max_sigma
            or np.hypot(*step[:2]) > 2 * travel + localizer.method.max_sigma
        ):
            continue
        for number in range(start + 1, end):
            lost = estimates[number]
            assert lost
            share = np.clip((lost.stamp - first.stamp) / SECOND / seconds, 0, 1)
            x, y, z, yaw = np.array(first.pose) + share * step
            strayed = share * (1 - share) * np.diag([travel**2, travel**2, 0.1 * seconds])
            covariance = (1 - share) * first.covariance + share * last.covariance + strayed
            nearest = first if share < 0.5 else last
            found = {
                "pose": Pose(x, y, z, float(wrap(yaw))),
                "covariance": covariance,
                "source": "odometry",
                "reason": "",
            }
            estimates[number] = replace(lost, place=nearest.place, place_confidence=np.nan, **found)
    return estimates
