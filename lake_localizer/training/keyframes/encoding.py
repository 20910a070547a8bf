"""One pass over a survey: the tokens, images and corner tracks of its keyframes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import to_jpeg
from lake_localizer.core.pose import Array
from lake_localizer.core.progress import progress
from lake_localizer.localization.keyframes.encoder import IMAGE_SIZE, seen_patches
from lake_localizer.localization.keyframes.flow import Picture
from lake_localizer.localization.model import Blobs
from lake_localizer.localization.sessions import Graph
from lake_localizer.training.labels import Labelled
from lake_localizer.training.mapping.tracks import CornerTracker
from lake_localizer.training.views import thumbnail

IMAGE_QUALITY = 85


def usable_pictures(labelled: Labelled, rows: Array, title: str) -> Iterator[tuple[int, Frame, Picture]]:
    """Without the frames that are broken or blank, and those that only repeat the last while the boat has moved."""
    last = None
    for row, frame in progress(zip(rows.tolist(), labelled.frames(rows), strict=True), title, len(rows)):
        try:
            picture = Picture.of(frame)
        except Unusable:
            continue
        if not picture.blank and not (last and picture.repeats(last)):
            yield row, frame, picture
        last = picture


def encode_survey(labelled: Labelled, spacing: float, encoder: Graph, folder: Path) -> None:
    """Write `tokens` (raw half floats), the tracks, and an array for each other thing that the keyframes have."""
    tracker, described, thumbnails, images = CornerTracker(), [], [], []
    has_geometry = labelled.survey.reference().lens and np.isfinite(labelled.cameras[:, 3]).all()
    with (folder / "tokens").open("wb") as tokens:
        for row, frame, picture in usable_pictures(
            labelled, labelled.spaced(spacing), f"Encoding {labelled.survey.name}"
        ):
            small = frame.image.decode(IMAGE_SIZE)
            tokens.write(encoder(small).astype(np.float16).tobytes())
            mount = (frame.mount.tilt, frame.mount.position[2]) if frame.mount else (0.0, 0.0)
            described.append((row, *mount, picture.grey.mean(), seen_patches(frame.coverage)))
            thumbnails.append(thumbnail(small))
            images.append(to_jpeg(picture.grey, IMAGE_QUALITY) if has_geometry else b"")
            if has_geometry:
                tracker.add(picture)
    for index, name in enumerate(("rows", "tilts", "heights", "brightness", "seen")):
        np.save(folder / f"{name}.npy", np.array([each[index] for each in described]))
    for name, values in vars(tracker.tracks()).items():
        np.save(folder / f"track_{name}.npy", values)
    Blobs(thumbnails).save(folder, "thumbnails")
    Blobs(images).save(folder, "images")
