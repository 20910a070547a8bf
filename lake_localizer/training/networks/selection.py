"""Which frames a network learns from, and which are held out."""

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.places import place_of
from lake_localizer.core.pose import Array
from lake_localizer.training.labels import Labelled
from lake_localizer.training.networks.samples import Samples

CROWDING = 4  # times the upper quartile of the classes' sizes, above which a class is thinned
SURVEYS_TO_SPARE_ONE = 4


def class_index(classes: Array, cameras: Array) -> Array:
    """Each pose's row in `classes`, or -1."""
    rows = {tuple(place): row for row, place in enumerate(classes.tolist())}
    return np.array([rows.get(tuple(place), -1) for place in place_of(cameras).tolist()], int)


def classes_of(samples: Samples) -> Array:
    return np.unique(place_of(samples.cameras), axis=0)


def balanced(samples: Samples, rule: str) -> Samples:
    """`paper` keeps the classes at least half the size of the largest; `covered` keeps all, and thins the largest."""
    index = class_index(classes_of(samples), samples.cameras)
    sizes = np.bincount(index)
    if rule == "paper":
        return samples.take(sizes[index] >= sizes.max() / 2)
    level = CROWDING * np.quantile(sizes, 0.75)
    order = np.argsort(index, kind="stable")
    rank = np.empty(len(index), int)
    rank[order] = np.arange(len(index)) - (np.cumsum(sizes) - sizes)[index[order]]
    return samples.take(rank % np.ceil(sizes / level).astype(int)[index] == 0)


def coverage(classes: Array, labelled: list[Labelled], spacing: float) -> float:
    """The share of the route, by distance, that lies in one of the classes."""
    route = np.concatenate([each.cameras[each.spaced(spacing)] for each in labelled])
    return float((class_index(classes, route) >= 0).mean())


def hold_out(samples: Samples) -> tuple[Samples, Samples]:
    """The last survey if one can be spared, or else stretches of each: never single frames among their neighbours."""
    if len(samples) < 20:
        raise UserError(f"a network cannot learn from {len(samples)} labelled frames: give it longer surveys")
    if len(np.unique(samples.surveys)) >= SURVEYS_TO_SPARE_ONE:
        held = samples.surveys == samples.surveys.max()
    else:
        stretch = max(2, len(samples) // 30)
        held = np.arange(len(samples)) // stretch % 10 == 5
    return samples.take(~held), samples.take(held)
