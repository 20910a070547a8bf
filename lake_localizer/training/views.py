"""The views that every model keeps of its route, to draw the route and to show a frame beside its match."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import resized, to_jpeg
from lake_localizer.core.pose import Array
from lake_localizer.localization.model import THUMBNAIL_SIZE, Blobs
from lake_localizer.training.labels import Labelled

MAX_VIEWS, MAX_SURVEYS = 3000, 3


def thumbnail(pixels: Array) -> bytes:
    return to_jpeg(resized(pixels, THUMBNAIL_SIZE), 70)


def spaced_views(labelled: Labelled, spacing: float, most: int | None = None) -> Iterator[tuple[Frame, Array]]:
    rows = labelled.spaced(spacing)
    rows = rows[:: len(rows) // most + 1] if most else rows
    for row, frame in zip(rows, labelled.frames(rows), strict=True):
        try:
            frame.image.size()
        except Unusable:
            continue
        yield frame, labelled.cameras[row]


def save_route(folder: Path, labelled: list[Labelled], spacing: float) -> None:
    surveys, poses, thumbnails = labelled[:MAX_SURVEYS], [], []
    for each in surveys:
        for frame, pose in spaced_views(each, spacing, MAX_VIEWS // len(surveys)):
            with suppress(Unusable):
                thumbnails.append(thumbnail(frame.image.decode(THUMBNAIL_SIZE)))
                poses.append(pose)
    np.save(folder / "poses.npy", np.array(poses))
    Blobs(thumbnails).save(folder, "thumbnails")
