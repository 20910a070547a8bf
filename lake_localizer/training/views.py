"""The views that every model keeps of its route, to draw the route and to show a frame beside its match."""

from pathlib import Path

import numpy as np

from lake_localizer.core.images import resized, to_jpeg
from lake_localizer.core.pose import Array
from lake_localizer.localization.model import THUMBNAIL_SIZE


def thumbnail(pixels: Array) -> bytes:
    return to_jpeg(resized(pixels, THUMBNAIL_SIZE), 70)


def save_views(folder: Path, poses: Array, thumbnails: list[bytes]) -> None:
    np.save(folder / "poses.npy", poses)
    np.save(folder / "thumbnails.npy", np.frombuffer(b"".join(thumbnails), np.uint8))
    np.save(folder / "thumbnail_offsets.npy", np.cumsum([0, *map(len, thumbnails)]))
