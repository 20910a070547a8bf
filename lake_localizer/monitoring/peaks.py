"""Score every voxel of the shore, and keep one peak for each thing."""

import heapq
from dataclasses import dataclass, replace

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.core.progress import progress
from lake_localizer.monitoring.focus import Focused, focused
from lake_localizer.monitoring.score import best_runs
from lake_localizer.monitoring.usual import Usual, products_of
from lake_localizer.monitoring.views import Views
from lake_localizer.monitoring.voxels import LEVELS, Columns

SAMPLE_COLUMNS = 1500  # to which the usual differences are fitted
MIN_SURROUNDED = 0.75
TILE_NUMBERS = 12_000_000  # in a tile's products, which bounds the memory
# A thing also shows, out of focus, in the voxels before and behind it.
# It reaches this many voxels to the side, and more for each voxel of depth.
BESIDE, SPREAD = 3.0, 0.4


@dataclass(frozen=True)
class Peak:
    score: float
    first: int
    last: int  # of the surveys that show the change
    column: int
    level: int
    products: Array
    covariances: Array
    seen: Array  # the surveys that saw the voxel
    among: Array  # those of them that the run was tested among

    @property
    def run(self) -> Array:
        return self.among & (np.arange(len(self.seen)) >= self.first) & (np.arange(len(self.seen)) <= self.last)

    @property
    def before(self) -> int:
        return int(np.flatnonzero(self.among[: self.first])[-1])

    @property
    def passing(self) -> bool:
        """One survey showed it, and the next did not."""
        return self.first == self.last and bool(self.seen[self.last + 1 :].any())


def usual_of(series: list[Views], columns: Columns) -> Usual:
    every = len(columns.points) // SAMPLE_COLUMNS + 1
    parts = [columns.take(index[own][::every]) for index, own in columns.tiles(48)]
    sample = (zip(*(focused(views, part) for part in parts), strict=True) for views in series)
    return Usual.fit(series, [Focused(*map(np.concatenate, each)) for each in sample])


def local_peaks(series: list[Views], columns: Columns, usual: Usual) -> tuple[list[Peak], Array]:
    """Also (columns, surveys): which surveys saw each column."""
    peaks, saw = [], np.zeros((len(columns.points), len(series)), bool)
    tiles = list(columns.tiles(int(np.clip(np.sqrt(TILE_NUMBERS / LEVELS) / len(series), 8, 48))))
    for index, own in progress(tiles, "Comparing the surveys", len(tiles)):
        tile = columns.take(index)
        each = [focused(views, tile) for views in series]
        features, covariances = usual.features(each), usual.covariances(each)
        seen = features.any(-1)
        products = _pooled(tile, features, seen)
        saw[index] = seen.reshape(len(index), LEVELS, -1).any(1)
        seen &= _surrounded(tile, seen)
        around, tested = tile.neighbours(), np.zeros((len(index), LEVELS), bool)
        tested[around @ own > 0, 1:-1] = True  # the outermost voxels lack neighbours
        scores, runs, some = np.full(len(seen), -np.inf), np.zeros((len(seen), 2), int), tested.ravel()
        scores[some], runs[some] = best_runs(products[some], covariances[some], seen[some])
        levels, tops = scores.reshape(-1, LEVELS).argmax(1), scores.reshape(-1, LEVELS).max(1)
        highest = np.maximum.reduceat(tops[around.indices], around.indptr[:-1])
        for column in np.flatnonzero(own & (tops == highest) & np.isfinite(tops)):
            voxel = column * LEVELS + levels[column]
            (first, last), own_data = runs[voxel].tolist(), (products[voxel].copy(), covariances[voxel].copy())
            saw_it = seen[voxel].copy()
            peaks.append(Peak(tops[column], first, last, index[column], levels[column], *own_data, saw_it, saw_it))
    return peaks, saw


def _pooled(tile: Columns, features: Array, seen: Array) -> Array:
    """For each two surveys, their products as the mean over the voxels around that both saw."""
    both = (seen[:, :, None] & seen[:, None]).reshape(len(tile.points), LEVELS, seen.shape[1], -1)
    sums = tile.pooled(products_of(features).reshape(both.shape) * both)
    return np.asarray(sums / (tile.pooled(both.astype(np.float32)) + np.float32(1e-9))).reshape(-1, *both.shape[2:])


def _surrounded(tile: Columns, seen: Array) -> Array:
    """At the edge of what a survey saw, a voxel has too few neighbours to pool."""
    seen = seen.reshape(len(tile.points), LEVELS, -1).astype(np.float32)
    return np.asarray(tile.pooled(seen) > MIN_SURROUNDED * tile.pooled(np.ones_like(seen))).reshape(-1, seen.shape[-1])


def distinct(peaks: list[Peak], columns: Columns, most: int) -> list[Peak]:
    """Best first. A peak near a better one stays if it still scores among the surveys on one side of that change."""
    queue = [(-peak.score, number, peak) for number, peak in enumerate(peaks)]
    heapq.heapify(queue)
    kept: list[Peak] = []
    places = columns.places / columns.size
    while queue and most:
        bound, number, peak = heapq.heappop(queue)
        others = [other.column for other in kept]
        apart = (places[peak.column] - places[others]) / columns.sight[others]
        near = np.flatnonzero((abs(apart.imag) < BESIDE + SPREAD * abs(apart.real)) & (abs(apart) < 12))
        tested = _beside(peak, [kept[index] for index in near]) if len(near) else peak
        tested = replace(tested, score=min(tested.score, -bound))  # fewer surveys make chance scores higher
        if np.isinf(tested.score):
            continue
        if not queue or tested.score >= -queue[0][0]:
            kept.append(tested)
            most -= not tested.passing
        heapq.heappush(queue, (-tested.score, number, peak))
    return [peak for peak in kept if not peak.passing]


def _beside(peak: Peak, better: list[Peak]) -> Peak:
    """Tested again within each group of surveys that the better peaks do not tell apart."""
    surveys = np.arange(len(peak.seen))
    states = np.array([(surveys >= other.first) & (surveys <= other.last) for other in better]).T
    groups = (states == np.unique(states, axis=0)[:, None]).all(-1) & peak.seen
    shape = (len(groups), *peak.products.shape)
    scores, runs = best_runs(np.broadcast_to(peak.products, shape), np.broadcast_to(peak.covariances, shape), groups)
    best = scores.argmax()
    return replace(peak, score=scores[best], first=int(runs[best, 0]), last=int(runs[best, 1]), among=groups[best])
