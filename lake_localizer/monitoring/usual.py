"""How the surveys differ where nothing has changed, fitted to the surveys themselves.

Leaves, snow and light change the whole shore, so a linear map for each survey takes most of that out. What is left
depends on the two surveys, and on how differently they saw the voxel.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.monitoring.focus import MIN_VIEWS, Focused
from lake_localizer.monitoring.views import Views

COMPONENTS = 32
SOFTNESS = 0.5  # added to a squared length before dividing by it: the direction of a short feature is mostly noise
RIDGE = 0.01  # of the mean variance
MIN_VARIANCE = 0.05  # of a unit feature; two surveys of one hour differ less, but no such difference is a thing


@dataclass
class Usual:
    means: Array  # (surveys, dimensions)
    maps: Array  # (surveys, dimensions, COMPONENTS)
    between: Array  # (surveys, surveys): the covariance of their features, up to a constant
    effects: Array  # on half the squared distance of two features: of the distance, the count and the skew of the views

    @classmethod
    def fit(cls, series: list[Views], sample: list[Focused]) -> "Usual":
        usual = cls(*_common_space(series, sample), np.empty(0), np.zeros(3))
        some = [Focused(*(part[:: len(part) * len(series) ** 2 // 4_000_000 + 1] for part in each)) for each in sample]
        features, causes = usual.features(some), _causes(some)
        seen, unlike = features.any(-1), -products_of(features)
        pairs = seen[:, :, None] & seen[:, None] & ~np.eye(len(series), dtype=bool)
        for _ in range(3):  # in turn, and without the changes
            ordered = np.sort(np.where(pairs, unlike - causes @ usual.effects, np.inf), 0)
            medians = np.take_along_axis(ordered, pairs.sum(0)[None] // 2, 0)[0]
            medians[np.isinf(medians)] = medians.max(initial=0, where=np.isfinite(medians))  # no shore in common
            np.fill_diagonal(medians, 0)
            plain = pairs & (unlike < 2.5 * (medians + causes @ usual.effects))
            centred = (causes - (causes * plain[..., None]).sum(0) / plain.sum(0).clip(1)[..., None])[plain]
            usual.effects = np.linalg.lstsq(centred, (unlike - medians)[plain], rcond=None)[0].clip(0)
        centring = np.eye(len(series)) - 1 / len(series)
        variances, axes = np.linalg.eigh(-centring @ medians @ centring)
        usual.between = axes * variances.clip(MIN_VARIANCE) @ axes.T
        return usual

    def features(self, focused: list[Focused], surveys: list[int] | slice = slice(None)) -> Array:
        """(voxels, surveys, COMPONENTS), or 0 if unseen. Their length is near 1, or any rare thing would differ."""
        parts = zip(focused, self.means[surveys], self.maps[surveys], strict=True)
        mapped = np.stack([(each.features - mean) @ map_ * (each.views > 0)[:, None] for each, mean, map_ in parts], 1)
        return np.asarray(mapped * np.sqrt((1 + SOFTNESS) / ((mapped**2).sum(-1, keepdims=True) + SOFTNESS)))

    def covariances(self, focused: list[Focused], surveys: list[int] | slice = slice(None)) -> Array:
        """(voxels, surveys, surveys), up to a constant."""
        return np.asarray(
            self.between[surveys][:, surveys] - _causes(focused) @ self.effects.astype(np.float32), np.float32
        )


def products_of(features: Array) -> Array:
    """(voxels, surveys, surveys): minus half the squared distances, which in any contrast act as the inner products."""
    halves = (features**2).sum(-1) / 2
    return np.asarray(features @ features.swapaxes(1, 2) - halves[:, :, None] - halves[:, None])


def _causes(focused: list[Focused]) -> Array:
    """(voxels, surveys, surveys, 3)"""
    views, distances, skews = (np.stack(part, 1).astype(np.float32) for part in list(zip(*focused, strict=True))[1:])
    noise, others = 1 / views.clip(MIN_VIEWS), ~np.eye(len(focused), dtype=bool)
    parallax, turn = abs(distances[:, :, None] - distances[:, None]), (skews[:, :, None] - skews[:, None]) ** 2
    return np.stack([parallax, (noise[:, :, None] + noise[:, None]) * others, turn], -1)


def _common_space(series: list[Views], sample: list[Focused]) -> tuple[Array, Array]:
    """Each survey's forecast of the mean of all, along the axes on which places differ most and surveys least."""
    seen = np.array([each.views > 0 for each in sample])[..., None]
    shared = seen & (seen.sum(0) > 1)
    totals = np.array([(each.features * mask).sum(0) for each, mask in zip(sample, shared, strict=True)])
    means = (totals / shared.sum(1).clip(1)).astype(np.float32)

    def mapped(maps: Iterable[Array]) -> Iterator[Array]:
        """A survey at a time, since a long series fills the memory."""
        for each, mean, mask, map_ in zip(sample, means, shared, maps, strict=False):
            yield (each.features - mean) * mask @ map_

    def consensus(maps: Array) -> Array:
        return np.asarray(sum(mapped(maps)) / shared.sum(0).clip(1), np.float32)

    axes = np.array([views.axes for views in series], np.float32)
    maps = axes @ np.linalg.eigh(_scatter(axes))[1][:, -axes.shape[1] :]
    mean = consensus(maps) @ _whitening(mapped(maps))
    own = mapped(repeat(np.eye(axes.shape[1], dtype=np.float32)))
    maps = np.array([np.linalg.solve(_ridged(_scatter(each)), each.T @ mean) for each in own])
    mean = consensus(maps)
    whiten = _whitening(each - mean * mask for each, mask in zip(mapped(maps), shared, strict=True))
    maps = maps @ (whiten @ np.linalg.eigh(_scatter(mean @ whiten))[1][:, -COMPONENTS:])
    lengths = np.array([np.linalg.norm(each, axis=1) for each in mapped(maps)])[shared[..., 0]]
    return means, maps / (np.median(lengths) + np.float32(1e-9) if len(lengths) else 1)


def _scatter(rows: Array) -> Array:
    rows = rows.reshape(-1, rows.shape[-1])
    return np.asarray(rows.T @ rows)


def _ridged(scatter: Array) -> Array:
    return scatter + np.eye(len(scatter), dtype=np.float32) * (RIDGE * scatter.diagonal().mean() + 1e-9)


def _whitening(parts: Iterable[Array]) -> Array:
    variances, axes = np.linalg.eigh(_ridged(np.mean([_scatter(rows) / len(rows) for rows in parts], 0)))
    return np.asarray(axes / np.sqrt(variances))
