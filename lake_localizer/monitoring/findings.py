"""From surprising patches to changes: things at some depth that surprise from several viewpoints."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from lake_localizer.core.pose import Array, moved
from lake_localizer.geometry.se3 import level_points_from
from lake_localizer.localization.keyframes.encoder import COLUMNS, GRID, ROWS
from lake_localizer.monitoring.sides import Side
from lake_localizer.monitoring.strangeness import newly_strange
from lake_localizer.monitoring.surprise import surprises
from lake_localizer.monitoring.views import view_distances

DEPTHS_M = np.array([5, 6.5, 8, 10, 12.5, 16, 21, 30])
NEAR_M = 16.0  # what is further off counts for less: it is often only seen through trees that have lost their leaves
VIEWPOINTS, MIN_VIEWPOINTS = 7, 3
MIN_SCORE = 1.2
ONE_THING_M = 7.0
OWN = 0.6  # the weight of the view's own survey
STRANGE = 1.5  # the weight of strangeness, next to that of surprise
BLUR = 0.8  # patches


@dataclass(frozen=True)
class Finding:
    score: float
    side: Side
    view: int
    partner: int  # the other survey's view
    point: Array  # ray and inverse depth, from the view
    outline: Array  # of the surprising patches

    @property
    def camera(self) -> Array:
        return np.asarray(self.side.views.cameras[self.view])

    @property
    def position(self) -> Array:
        return moved(self.camera, np.array([1, *self.point[:2]]) / self.point[2])[:2]


def compare(sides: list[Side]) -> tuple[list[Finding], list[Array]]:
    """The findings, best first, and the cameras of each side's views that could be judged."""
    maps = [_blurred(surprises(*pair) + STRANGE * newly_strange(*pair)) for pair in (sides, sides[::-1])]
    found, compared = [], []
    for one, other in ((0, 1), (1, 0)):
        own, judged = _candidates(sides[one], maps[one], sides[other], maps[other])
        found += own
        compared.append(sides[one].views.cameras[judged])
    return _strongest(found), compared


def _candidates(side: Side, maps: Array, other: Side, other_maps: Array) -> tuple[list[Finding], list[int]]:
    """The most lasting surprise in the middle of each view, and which views could be judged."""
    found, judged = [], []
    middle = np.abs(np.arange(ROWS * COLUMNS) % COLUMNS - (COLUMNS - 1) / 2) < COLUMNS / 5
    for view, camera in enumerate(side.views.cameras):
        if not len(patches := np.flatnonzero(middle & np.isfinite(maps[view].ravel()))):
            continue
        rays = np.tile(side.points[view, patches, :2], (len(DEPTHS_M), 1))
        points = np.column_stack([rays, np.repeat(1 / DEPTHS_M, len(patches))])
        # A change surprises both ways: the new thing in one survey, and what it hides in the other.
        scores = OWN * _agreed(points, camera, side, maps) + (1 - OWN) * _agreed(points, camera, other, other_maps)
        scores *= np.minimum(1, NEAR_M * points[:, 2])
        if np.isfinite(scores.max()) and len(partners := other.partners(camera)):
            judged.append(view)
            if scores.max() > MIN_SCORE:
                outline = _blob(maps[view], patches[scores.argmax() % len(patches)])
                found.append(Finding(float(scores.max()), side, view, partners[0], points[scores.argmax()], outline))
    return found, judged


def _agreed(points: Array, camera: Array, side: Side, maps: Array) -> Array:
    """For each point, the surprise that two thirds of the side's nearest views reach."""
    near, cameras = side.partners(camera, VIEWPOINTS), side.views.cameras
    if len(near) < MIN_VIEWPOINTS:
        return np.full(len(points), -np.inf)
    votes = np.array(
        [_sample(maps[i], side.optics(i).project(level_points_from(cameras[i], points, camera))) for i in near]
    )
    counts = np.isfinite(votes).sum(0)
    return np.where(counts >= MIN_VIEWPOINTS, np.sort(votes, 0)[counts // 3, np.arange(len(points))], -np.inf)


def _strongest(findings: list[Finding]) -> list[Finding]:
    """One for each thing, best first."""
    kept: list[Finding] = []
    for finding in sorted(findings, key=lambda each: -each.score):
        others = np.array([other.camera for other in kept]).reshape(-1, 4)
        if not (view_distances(others, finding.camera) < ONE_THING_M).any():
            kept.append(finding)
    return kept


def _blurred(scores: Array) -> Array:
    """A grid for each view, in which a lone patch counts for little."""
    grids = scores.reshape(-1, ROWS, COLUMNS)
    return np.where(np.isfinite(grids), gaussian_filter(np.nan_to_num(grids), (0, BLUR, BLUR), mode="mirror"), np.nan)


def _sample(grid: Array, spots: Array) -> Array:
    column, row = (spots * GRID).astype(int).clip(0, GRID - 1).T
    return np.where((abs(spots - 0.5) < 0.5).all(1), grid[row, column], np.nan)


def _blob(grid: Array, patch: int) -> Array:
    """The patches around this one that are nearly as surprising."""
    level = grid.flat[patch] - 0.4 * abs(grid.flat[patch])
    labels = cv2.connectedComponents((grid >= level).view(np.uint8), connectivity=4)[1]
    return np.asarray(labels == labels.flat[patch])
