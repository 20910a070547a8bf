"""A localizer's estimates over a survey."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.frame import NO_PAN, Frame
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.progress import progress
from lake_localizer.core.settings import Settings
from lake_localizer.core.track import Track
from lake_localizer.localization.localizer import NO_MATCH, Localizer
from lake_localizer.localization.model import Model
from lake_localizer.localization.smoothing import smoothed
from lake_localizer.surveys.cures import explained
from lake_localizer.surveys.survey import Survey


@dataclass
class Run:
    name: str
    map_frame: MapFrame | None
    estimates: list[Estimate]
    settings: Settings
    model: Model | None = None  # None for a trajectory from a file
    single_frame: bool = False

    def track(self) -> Track:
        poses = np.array([estimate.pose or (np.nan,) * 4 for estimate in self.estimates]).reshape(-1, 4)
        return Track(np.array([estimate.stamp for estimate in self.estimates], np.int64), poses, self.map_frame)


def localize(
    localizer: Localizer, survey: Survey, smooth: bool = False, thorough: bool = False
) -> Iterator[tuple[Frame, Estimate]]:
    """`thorough` takes longer, and gives more frames a tilt and a roll of their own."""
    if smooth and localizer.single_frame:
        raise UserError("--smooth joins frames, and --single-frame takes each on its own: leave one out")
    localizer.reset()
    localizer.method.thorough = thorough
    frames: Iterable[Frame] = progress(
        survey.frames(), f"Localizing {survey.name} with {localizer.model.name}", survey.frame_count
    )
    faults: Counter[str] = Counter()
    for frame, estimate in (
        smoothed(localizer, frames) if smooth else ((each, localizer.update(each)) for each in frames)
    ):
        faults[estimate.reason] += 1
        yield frame, estimate
    if not faults:
        raise UserError(f"{survey.path} has {survey.why_unlabelled()}")
    if not faults.keys() & {"", NO_MATCH}:
        cause = f"no frame of {survey.path} can be localized {explained(faults)}"
        # Without a pan, or with a lens that cannot be read, no model would do better.
        if NO_PAN in faults or any("distortion model" in reason for reason in faults):
            raise UserError(cause)
        survey.notices.append(cause)
