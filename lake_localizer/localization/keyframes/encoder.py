"""An image to a grid of patch descriptors."""

from pathlib import Path

import numpy as np

from lake_localizer.core.images import resized
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Runtime
from lake_localizer.localization.sessions import Graph

ROWS, COLUMNS, PATCH = 11, 16, 14
IMAGE_SIZE = (COLUMNS * PATCH, ROWS * PATCH)
GRID = np.array([COLUMNS, ROWS])
PATCH_CENTRES = (np.stack(np.meshgrid(np.arange(COLUMNS), np.arange(ROWS)), -1).reshape(-1, 2) + 0.5) / GRID
DIMENSIONS = 128
ALL_PATCHES = np.ones((ROWS, COLUMNS), bool)
FLOAT_GRAPH, INT8_GRAPH = "encoder.onnx", "encoder.int8.onnx"
PROJECTION_GRAPH, PRODUCT_GRAPH = "projection.onnx", "product.onnx"
# A descriptor is a unit vector times SCALE, in 7 bits, so that no CPU saturates on a sum of two products.
SCALE, LIMIT, ZERO = 180.0, 63, 128


def open_encoder(folder: Path, runtime: Runtime) -> Graph:
    """Pixels to DINOv2's tokens."""
    return Graph(folder / INT8_GRAPH, runtime, for_gpu=folder / FLOAT_GRAPH)


def centred(tokens: Array, seen: Array = ALL_PATCHES) -> Array:
    """Without each row's mean, which says more of the season and the weather than of the place."""
    tokens = tokens.astype(np.float32, copy=False)
    if seen.all():
        return np.asarray(tokens - tokens.mean(-2, keepdims=True))
    shares = (seen / seen.sum(1, keepdims=True).clip(1)).astype(np.float32)
    return np.asarray(tokens - shares[:, None] @ tokens)


def seen_patches(coverage: Array | None) -> Array:
    """Which patches lie mostly in the part of a reprojected image that the camera saw."""
    return ALL_PATCHES if coverage is None else resized(coverage * 1.0, (COLUMNS, ROWS)) > 0.5


class Projection:
    """Tokens to descriptors, stored as unsigned bytes around ZERO."""

    def __init__(self, folder: Path) -> None:
        self._graph = Graph(folder / PROJECTION_GRAPH, Runtime(threads=1))

    def __call__(self, tokens: Array, seen: Array = ALL_PATCHES) -> Array:
        """A patch that was not `seen` is all zeros, and so like no other."""
        descriptors = self._graph(centred(tokens, seen)) * seen[..., None]
        return (np.rint(descriptors * SCALE).clip(-LIMIT, LIMIT) + ZERO).astype(np.uint8)
