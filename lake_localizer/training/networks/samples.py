"""Labelled frames, prepared once into files and read from there, so that memory does not grow with their number."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.images import Image
from lake_localizer.core.pose import Array
from lake_localizer.core.progress import progress
from lake_localizer.training.cache import Cache
from lake_localizer.training.labels import Labelled


@dataclass(frozen=True)
class Preparation:
    key: object  # changes when the result would
    shape: tuple[int, ...]
    dtype: type
    apply: Callable[[Image], Array]

    @property
    def bytes(self) -> int:
        return int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Samples:
    labelled: list[Labelled]
    surveys: Array  # which of them each sample is from
    rows: Array  # which of that survey's labelled frames it is
    cameras: Array

    @classmethod
    def of(cls, labelled: list[Labelled]) -> "Samples":
        surveys = np.repeat(np.arange(len(labelled)), [len(each.numbers) for each in labelled])
        rows = np.concatenate([np.arange(len(each.numbers)) for each in labelled])
        return cls(labelled, surveys, rows, np.concatenate([each.cameras for each in labelled]))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Array) -> "Samples":
        return replace(self, surveys=self.surveys[index], rows=self.rows[index], cameras=self.cameras[index])

    def at_most(self, count: int) -> "Samples":
        return self.take(np.linspace(0, len(self) - 1, min(count, len(self))).astype(int))

    def by_survey(self) -> Iterator[tuple[int, Labelled, Array]]:
        for number in np.unique(self.surveys).tolist():
            yield number, self.labelled[number], np.unique(self.rows[self.surveys == number])


class Store:
    """The prepared inputs of some samples, and so of any subset of them."""

    def __init__(self, samples: Samples, preparation: Preparation, cache: Cache) -> None:
        self.preparation, self._cache = preparation, cache
        self._parts = {number: (each, rows) for number, each, rows in samples.by_survey()}
        self._keys = {
            number: (each.survey.fingerprint(), each.numbers[rows].tobytes(), each.view, preparation.key)
            for number, (each, rows) in self._parts.items()
        }
        self._paths = {number: cache.path(*key) for number, key in self._keys.items()}

    def missing(self) -> int:
        """How many frames are still to be prepared."""
        return sum(len(rows) for number, (_, rows) in self._parts.items() if not self._paths[number].exists())

    def fill(self) -> None:
        for number, (each, rows) in self._parts.items():
            self._cache.entry(partial(self._write, each, rows), *self._keys[number])

    def usable(self, samples: Samples) -> Samples:
        """Without the frames that turned out not to decode."""
        keep = np.ones(len(samples), bool)
        for number, path in self._paths.items():
            keep[(samples.surveys == number) & np.isin(samples.rows, np.load(path / "broken.npy"))] = False
        return samples.take(keep)

    def read(self, samples: Samples) -> Array:
        inputs: Array = np.empty((len(samples), *self.preparation.shape), self.preparation.dtype)
        size = self.preparation.bytes
        for index, (number, row) in enumerate(zip(samples.surveys.tolist(), samples.rows.tolist(), strict=True)):
            # Not a memory map, whose pages would count against this process.
            with (self._paths[number] / "inputs").open("rb", buffering=0) as file:
                os.preadv(
                    file.fileno(),
                    [inputs[index].data.cast("B")],
                    size * int(np.searchsorted(self._parts[number][1], row)),
                )
        return inputs

    def _write(self, labelled: Labelled, rows: Array, folder: Path) -> None:
        frames, broken = labelled.frames(rows), []
        with (folder / "inputs").open("wb") as file:
            for row, frame in progress(zip(rows, frames, strict=True), f"Preparing {labelled.survey.name}", len(rows)):
                try:
                    file.write(self.preparation.apply(frame.image).tobytes())
                except Unusable:
                    file.write(bytes(self.preparation.bytes))
                    broken.append(row)
        np.save(folder / "broken.npy", np.array(broken, int))
