"""A survey's views: frames about a metre apart, placed by sight, each with its picture and its patch features."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from tempfile import TemporaryFile

import cv2
import numpy as np

from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import to_jpeg
from lake_localizer.core.pose import SECOND, Array, is_new_view
from lake_localizer.evaluation.run import localize
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.keyframes.encoder import COLUMNS, IMAGE_SIZE, ROWS, seen_patches
from lake_localizer.localization.keyframes.flow import Picture
from lake_localizer.localization.keyframes.pipeline import KeyframeMethod
from lake_localizer.localization.localizer import Localizer
from lake_localizer.surveys.survey import Survey

DIMENSIONS = 96
PICTURE_AREA, PICTURE_BYTES = 704 * 480, 23_000  # with its features, a view takes 40 kB
SPACING = 0.85  # of the keyframes', so that of frames which are about that far apart, each is kept
SAMPLE = 400  # views from which a survey's principal components are taken
FIRST_DATE_S = 1e8  # image folders may count their seconds from anywhere


@dataclass
class Views:
    name: str
    simulated: bool
    start: int  # the first frame's stamp
    lost: float  # the share of the frames that were not placed
    stamps: Array
    cameras: Array  # (N, 4)
    attitudes: Array  # (N, 2): tilt and roll
    lenses: list[Lens | None]
    seen: Array  # (N, rows, columns): the patches that the camera covered
    features: Array  # (N, rows, columns, DIMENSIONS) bytes: the tokens' principal components
    axes: Array  # (DIMENSIONS, channels): from features back to tokens, less the mean of their position
    pictures: Array  # JPEGs, end to end
    offsets: Array

    def camera(self, view: int) -> Pose3:
        return Pose3.of(self.cameras[view], *self.attitudes[view])

    def picture(self, view: int) -> Array:
        return np.asarray(cv2.imdecode(self.pictures[self.offsets[view] : self.offsets[view + 1]], cv2.IMREAD_COLOR))

    @property
    def dated(self) -> bool:
        return self.start > FIRST_DATE_S * SECOND

    def time(self, view: int | None = None) -> datetime:
        return datetime.fromtimestamp((self.start if view is None else self.stamps[view]) // SECOND, UTC)

    def date(self, view: int) -> str:
        return f"{self.time(view):%Y-%m-%d %H:%M} UTC" if self.dated else f"at {self.stamps[view] / SECOND:g} s"

    def is_same_as(self, other: "Views") -> bool:
        same = np.array_equal(self.stamps, other.stamps) and np.array_equal(self.offsets, other.offsets)
        return same and len(self.stamps) > 0


def keyframe_method(localizer: Localizer) -> KeyframeMethod:
    if not isinstance(localizer.method, KeyframeMethod):
        raise UserError(
            f"this needs a keyframes model, and {localizer.model.path} is a {localizer.model.manifest.method}"
        )
    return localizer.method


def find_views(localizer: Localizer, survey: Survey) -> Views:
    method, kept, pictures = keyframe_method(localizer), [], []
    placed: list[bool] = []
    with TemporaryFile() as spool:  # a long survey's tokens would not fit in memory
        for frame, camera, attitude in _spaced(localizer, survey, placed):
            spool.write(method.encoder(frame.image.decode(IMAGE_SIZE)).astype(np.float32).tobytes())
            kept.append((frame.stamp, camera, attitude, frame.lens, seen_patches(frame.coverage)))
            pictures.append(_compressed(frame))
        if not kept:  # so that the arrays have their shapes
            spool.write(method.encoder(np.zeros((*IMAGE_SIZE[::-1], 3), np.uint8)).astype(np.float32).tobytes())
        spool.flush()
        features, axes = _components(np.memmap(spool, np.float32, "r").reshape(len(kept) or 1, ROWS, COLUMNS, -1))
    stamps, cameras, attitudes, lenses, seen = zip(*kept, strict=True) if kept else [()] * 5
    return Views(
        survey.name,
        survey.simulated,
        next(survey.frames([0])).stamp,
        1 - float(np.mean(placed)),
        np.array(stamps, np.int64),
        np.reshape(cameras, (-1, 4)),
        np.reshape(attitudes, (-1, 2)),
        list(lenses),
        np.array(seen, bool).reshape(-1, ROWS, COLUMNS),
        features[: len(kept)],
        axes,
        np.frombuffer(b"".join(pictures), np.uint8),
        np.cumsum([0, *map(len, pictures)]),
    )


def _spaced(localizer: Localizer, survey: Survey, placed: list[bool]) -> Iterator[tuple[Frame, Array, Array]]:
    """Upright frames, with the camera's pose and attitude. `placed` gains whether each frame had a pose."""
    manifest, last = localizer.model.manifest, None
    for frame, estimate in localize(localizer, survey, smooth=True, thorough=True):
        placed.append(estimate.pose is not None and estimate.source != "gps")
        if not (placed[-1] and estimate.pose and frame.mount):
            continue
        # The filter lags where a new thing misleads the odometry, and views must line up there most of all.
        camera = frame.mount.camera_pose(estimate.pose) if estimate.fitted is None else estimate.fitted
        # A frame that was fitted to the map is worth a wait. But where the shore has changed most, none is.
        if is_new_view(camera.tolist(), last, manifest.spacing * (SPACING if estimate.attitude else 2)) and (
            upright := _usable(localizer, frame, estimate)
        ):
            last = camera.tolist()
            yield upright, camera, np.array(estimate.attitude or (keyframe_method(localizer).tilt(frame), 0.0))


def _usable(localizer: Localizer, frame: Frame, estimate: Estimate) -> Frame | None:
    """The filter coasts through frames that are broken or blank."""
    try:
        upright = localizer.model.manifest.upright(frame)
        return upright if estimate.attitude or not Picture.of(upright).blank else None
    except Unusable:
        return None


def _compressed(frame: Frame) -> bytes:
    """At the largest size that fits the budget."""
    size = np.array(frame.image.size())
    scale = min(1.0, np.sqrt(PICTURE_AREA / size.prod()))
    while (
        len(jpeg := to_jpeg(frame.image.decode(tuple((size * scale).round().astype(int).tolist())), 60)) > PICTURE_BYTES
    ):
        scale *= 0.97 * np.sqrt(PICTURE_BYTES / len(jpeg))
    return jpeg


def _components(tokens: Array) -> tuple[Array, Array]:
    """DINOv2 writes a patch's position into its token, so each position loses its own mean."""
    sample = tokens[:: len(tokens) // SAMPLE + 1]
    mean = sample.mean(0)
    flat = (sample - mean).reshape(-1, tokens.shape[-1])
    variances, axes = (part[..., -DIMENSIONS:] for part in np.linalg.eigh(flat.T @ flat / len(flat)))
    steps = np.sqrt(variances.clip(0) + 1e-9) / 16  # so that a byte reaches eight sigmas
    features = [np.rint((grid - mean) @ (axes / steps)).clip(-127, 127).astype(np.int8) for grid in tokens]
    return np.array(features), (axes * steps).T
