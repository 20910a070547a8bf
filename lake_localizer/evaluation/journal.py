"""The record of a live run. It is written as it goes, so that a power cut loses only the last second."""

import csv
import os
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from lake_localizer.core.estimate import DETAIL_COLUMNS, POSE_COLUMNS, Estimate
from lake_localizer.core.locks import sole_writer
from lake_localizer.core.outputs import check_folder, extended_folder, kind_of, mark
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Settings
from lake_localizer.core.track import Track
from lake_localizer.evaluation.metrics import Yardstick
from lake_localizer.evaluation.run import Run
from lake_localizer.localization.model import Model
from lake_localizer.surveys.survey import Survey

KIND = "live run"
REFERENCE_COLUMNS = ("reference_x", "reference_y", "reference_z", "reference_yaw")
TABLES = {"poses": POSE_COLUMNS, "details": (*POSE_COLUMNS, *DETAIL_COLUMNS, "use", *REFERENCE_COLUMNS)}


class Journal:
    """Two tables for each model. Reference poses are in the first model's map frame."""

    def __init__(self, folder: Path, models: list[Model], settings: Settings) -> None:
        self.folder, self._models, self._settings = folder, models, settings
        self._lock = ExitStack()
        self._lock.enter_context(sole_writer(folder, wait=False))  # the other run may never end
        if kind_of(folder) == KIND:  # a live run cannot be made again, so an earlier one only moves aside
            names = (folder.resolve().with_name(f"{folder.resolve().name}.{number}") for number in count(1))
            folder.rename(next(name for name in names if not name.exists()))
        check_folder(folder, KIND)
        folder.mkdir(parents=True, exist_ok=True)
        self._files = {
            (name, i): self._path(name, i).open("w", newline="") for i in range(len(models)) for name in TABLES
        }
        self._writers = {
            key: csv.DictWriter(file, TABLES[key[0]], extrasaction="ignore") for key, file in self._files.items()
        }
        for writer in self._writers.values():
            writer.writeheader()
        mark(folder, KIND)

    def _path(self, name: str, index: int) -> Path:
        return self.folder / (f"{name}-{index + 1}.csv" if index else f"{name}.csv")

    def add(self, index: int, row: dict[str, str], reference: Array) -> None:
        for name in TABLES:
            self._writers[name, index].writerow(row | dict(zip(REFERENCE_COLUMNS, reference.tolist(), strict=True)))

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())

    def report(self, yardstick: Yardstick, survey: Survey | None, links: list[str]) -> dict[str, Any] | None:
        """Close the journal, and turn its folder into the report; None if no estimate came."""
        from lake_localizer.evaluation.report import write_report  # matplotlib would slow the node's start

        for file in self._files.values():
            file.close()
        with self._lock:
            if not (runs := [run for index in range(len(self._models)) if (run := self._read(index))]):
                return None
            with extended_folder(self.folder, KIND) as draft:
                return write_report(draft, runs, yardstick, survey, links)

    def _read(self, index: int) -> tuple[Run, Track] | None:
        estimates, references, use = [], [], set()
        with self._path("details", index).open(newline="") as file:
            for row in csv.DictReader(file):
                estimates.append(Estimate.from_row(row))
                references.append([float(row[column]) for column in REFERENCE_COLUMNS])
                use |= set(filter(None, row["use"].split(",")))
        if not estimates:
            return None
        model = self._models[index]
        settings = (model.settings() if index else self._settings).changed({"use": sorted(use)})
        run = Run(model.name, model.map_frame, estimates, settings, model)
        return run, Track(run.track().stamps, np.array(references), self._models[0].map_frame)
