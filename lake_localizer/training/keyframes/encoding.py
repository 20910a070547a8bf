"""One pass over a survey: the tokens, depths and thumbnails of its keyframes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.images import grey
from lake_localizer.core.pose import Array
from lake_localizer.core.progress import progress
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes.encoder import IMAGE_SIZE, seen_patches
from lake_localizer.localization.sessions import Graph
from lake_localizer.training.keyframes.depth import FLOW_SIZE, Shot, patch_points
from lake_localizer.training.labels import Labelled
from lake_localizer.training.views import save_views, thumbnail


def encode_survey(labelled: Labelled, spacing: float, encoder: Graph, folder: Path) -> None:
    """Write `tokens` (raw half floats), `points`, `seen`, `tilts`, `stamps` and the views into the folder."""
    chosen = labelled.spaced(spacing)
    frames = labelled.frames(chosen)
    stamps, tilts, poses, thumbnails, seen = [], [], [], [], []

    def shots() -> Iterator[Shot]:
        title = f"Encoding {labelled.survey.name}"
        with (folder / "tokens").open("wb") as tokens:
            for frame, pose in progress(zip(frames, labelled.cameras[chosen], strict=True), title, len(chosen)):
                try:
                    small, larger = frame.image.decode(IMAGE_SIZE), frame.image.decode(FLOW_SIZE)
                except Unusable:
                    continue
                tokens.write(encoder(small).astype(np.float16).tobytes())
                lens, tilt = frame.lens if np.isfinite(pose[3]) else None, frame.mount.tilt if frame.mount else 0.0
                stamps.append(frame.stamp)
                tilts.append(tilt)
                seen.append(seen_patches(frame.coverage))
                poses.append(pose)
                thumbnails.append(thumbnail(small))
                yield Shot(grey(larger), pose, Optics(lens, tilt) if lens and frame.mount else None)

    points = np.array(list(_with_neighbours(shots())), np.float16)
    if not stamps:
        raise UserError(f"no image of {labelled.survey.path} can be decoded: leave it out")
    points[~np.reshape(seen, (len(seen), -1)), 2] = np.nan
    for name, values in (("points", points), ("seen", seen), ("tilts", tilts), ("stamps", stamps)):
        np.save(folder / f"{name}.npy", values)
    save_views(folder, np.array(poses), thumbnails)


def _with_neighbours(shots: Iterator[Shot]) -> Iterator[Array]:
    before, shot = None, next(shots, None)
    while shot:
        after = next(shots, None)
        yield patch_points(shot, [other for other in (before, after) if other])
        before, shot = shot, after
