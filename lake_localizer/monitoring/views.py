"""A survey's views: frames about a metre apart, placed by sight."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import SECOND, Array, is_new_view
from lake_localizer.evaluation.run import localize
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes.pipeline import KeyframeMethod
from lake_localizer.localization.localizer import Localizer
from lake_localizer.localization.model import Manifest
from lake_localizer.surveys.survey import Survey

USUAL_DEPTH_M = 10.0


@dataclass
class Views:
    survey: Survey
    numbers: Array  # of the frames
    stamps: Array
    cameras: Array
    optics: list[Optics | None]
    manifest: Manifest

    def frames(self, index: Array | list[int]) -> dict[int, Frame]:
        wanted = sorted({int(i) for i in index})
        return dict(zip(wanted, self.upright_frames(self.numbers[wanted]), strict=True))

    def upright_frames(self, numbers: Array) -> Iterator[Frame]:
        return map(self.manifest.upright, self.survey.frames(numbers.tolist()))

    def date(self, index: int) -> str:
        stamp = self.stamps[index] / SECOND
        # Image folders may count their seconds from anywhere.
        return f"{datetime.fromtimestamp(stamp, UTC):%Y-%m-%d %H:%M} UTC" if stamp > 1e8 else f"at {stamp:g} s"


def keyframe_method(localizer: Localizer) -> KeyframeMethod:
    if not isinstance(localizer.method, KeyframeMethod):
        raise UserError(
            f"this needs a keyframes model, and {localizer.model.path} is a {localizer.model.manifest.method}"
        )
    return localizer.method


def find_views(localizer: Localizer, surveys: list[Survey], density: float) -> list[Views]:
    """`density` views for each of the model's own."""
    return [_views_of(localizer, survey, localizer.model.manifest.spacing / density) for survey in surveys]


def _views_of(localizer: Localizer, survey: Survey, spacing: float) -> Views:
    method, manifest, kept = keyframe_method(localizer), localizer.model.manifest, []
    last = None
    for number, (frame, estimate) in enumerate(localize(localizer, survey)):
        # While the camera swings, the base's yaw is off, but the camera's own pose is as good as ever.
        if estimate.pose and frame.mount:
            camera = frame.mount.camera_pose(estimate.pose).tolist()
            if is_new_view(camera, last, spacing):
                kept.append((number, frame.stamp, last := camera, method.optics(manifest.upright(frame))))
    numbers, stamps, cameras, optics = zip(*kept, strict=True) if kept else ((), (), (), ())
    return Views(
        survey, np.array(numbers, int), np.array(stamps, np.int64), np.reshape(cameras, (-1, 4)), list(optics), manifest
    )


def view_distances(cameras: Array, pose: Array, depth: float = USUAL_DEPTH_M) -> Array:
    """How unlike each camera's view is to that of the pose, in metres: where they stand, and what they look at."""
    apart = (cameras[:, 0] - pose[0]) + 1j * (cameras[:, 1] - pose[1])
    turn = np.nan_to_num(np.exp(1j * cameras[:, 3]) - np.exp(1j * pose[3]))
    return np.hypot(abs(apart), abs(apart + depth * turn)) / np.sqrt(2)
