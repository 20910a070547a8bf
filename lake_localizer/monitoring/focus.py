"""Bring a survey's views into focus on each voxel, as in a plane sweep.

A voxel's feature is the mean of the patches that show it, from every view that does. That is sharp for a thing that
stands in the voxel and blurred for what lies before or behind it, whatever the map says of the depth there.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse

from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes.encoder import COLUMNS, GRID, PATCH_CENTRES, ROWS
from lake_localizer.monitoring.views import Views
from lake_localizer.monitoring.voxels import Columns

APERTURE = 0.5  # radians from a column's usual line of sight at which a view's weight has fallen to nothing
MAX_SKEW = 0.15  # radians by which a survey's mean line of sight may differ from the usual one
MAX_RATIO = 1.8  # by which a view's distance may differ from the route's, either way
MIN_VIEWS = 1.5  # in full weights
TABLE = 129  # rays across and down in the table of a lens


class Focused(NamedTuple):
    """For each voxel. All are means over the views, but the count."""

    features: Array
    views: Array  # 0 where the survey did not see the voxel as usual
    log_distances: Array
    skews: Array  # radians from the usual line of sight


def focused(views: Views, columns: Columns) -> Focused:
    count, levels = columns.points.shape[0] * columns.points.shape[1], columns.points.shape[1]
    view, column, lines = _sightings(views, columns)
    if not len(view):
        return Focused(np.zeros((count, views.features.shape[-1]), np.float32), *np.zeros((3, count)))
    used, starts = np.unique(view, return_index=True)
    spots = np.empty((len(view), levels, 2), np.float32)
    for number, start, end in zip(used, starts, [*starts[1:], len(view)], strict=True):
        camera, lens = views.camera(number), views.lenses[number]
        assert lens
        spots[start:end] = _patch_coordinates(
            lens, (columns.points[column[start:end]] - camera.position) @ camera.rotation
        )
    pair, level = np.nonzero((abs(spots - (GRID - 1) / 2) < GRID / 2).all(-1))
    covered = views.seen[view[pair], *np.rint(spots[pair, level]).astype(int).T[::-1]]
    pair, level = pair[covered], level[covered]

    voxel, skews = column[pair] * levels + level, np.angle(lines[pair])
    weights = 1 - (skews / APERTURE) ** 2
    total = np.bincount(voxel, weights, count)
    weights /= total[voxel]
    log_distances, skews = (np.bincount(voxel, weights * each, count) for each in (np.log(abs(lines[pair])), skews))
    patches, shares = _bilinear(spots[pair, level])
    patches += ROWS * COLUMNS * np.searchsorted(used, view[pair])[:, None]
    features = views.features[used].reshape(-1, views.features.shape[-1]).astype(np.float32)
    entries = (shares * weights[:, None]).ravel().astype(np.float32), (np.repeat(voxel, 4), patches.ravel())
    usual = (total >= MIN_VIEWS) & (abs(skews) < MAX_SKEW)
    return Focused(sparse.coo_array(entries, (count, len(features))) @ features, total * usual, log_distances, skews)


def _sightings(views: Views, columns: Columns) -> tuple[Array, Array, Array]:
    """Pairs of a view and a column before it, by view, with the line of sight as a multiple of the usual one."""
    cameras, usual = views.cameras[:, :2] @ (1, 1j), columns.sight * columns.distances
    routes: Array = columns.places - usual
    reach = abs(routes - routes.mean()).max() + MAX_RATIO * columns.distances.max()
    near = np.flatnonzero(abs(cameras - routes.mean()) < reach)
    lines = columns.places - cameras[near, None]
    ahead = (lines * np.exp(-1j * views.cameras[near, 3:])).real > 0
    lines /= usual
    in_range = (lines.real > 1 / MAX_RATIO) & (lines.real < MAX_RATIO)
    view, column = np.nonzero(ahead & in_range & (abs(lines.imag) < np.tan(APERTURE) * lines.real))
    return near[view], column, lines[view, column]


def _patch_coordinates(lens: Lens, body: Array) -> Array:
    """Column and row, from a table, which is many times quicker than the lens's own model."""
    table, reach = _table(lens)
    rays = (body[..., 1:] / np.maximum(body[..., :1], 1e-3) / reach + 1) * (TABLE - 1) / 2
    return np.asarray(
        cv2.remap(table, rays.astype(np.float32), np.empty(0), cv2.INTER_LINEAR, borderValue=(-1e3, -1e3))
    )


@lru_cache
def _table(lens: Lens) -> tuple[Array, Array]:
    reach = 1.2 * abs(Optics(lens).unproject(PATCH_CENTRES)).max(0)
    rays = np.stack(np.meshgrid(*[np.linspace(-1, 1, TABLE)] * 2), -1) * reach
    spots = Optics(lens).project(rays.reshape(-1, 2)) * GRID - 0.5
    return spots.reshape(rays.shape).astype(np.float32), reach


def _bilinear(spots: Array) -> tuple[Array, Array]:
    """The four patches around each spot, and their shares."""
    spots = spots.clip(0, GRID - 1.001)
    corners = spots.astype(int)
    right, down = (spots - corners).T
    shares = np.column_stack([(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down])
    return (corners @ (1, COLUMNS))[:, None] + (0, 1, COLUMNS, COLUMNS + 1), shares
