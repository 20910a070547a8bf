"""The views that every model keeps of its route, to draw the route and to show a frame beside its match."""

from pathlib import Path

import numpy as np

from lake_localizer.core.images import resized, to_jpeg
from lake_localizer.core.pose import Array
from lake_localizer.localization.model import THUMBNAIL_SIZE, Blobs


def thumbnail(pixels: Array) -> bytes:
    return to_jpeg(resized(pixels, THUMBNAIL_SIZE), 70)


def save_views(folder: Path, poses: Array, thumbnails: list[bytes]) -> None:
    np.save(folder / "poses.npy", poses)
    Blobs(thumbnails).save(folder, "thumbnails")
