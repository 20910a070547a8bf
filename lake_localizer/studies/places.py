"""Gout et al., section V-A: top-1 accuracy of the place classifier."""

from typing import Any

import numpy as np

from lake_localizer.core.places import centre_of, place_of, steps_between
from lake_localizer.evaluation.page import COLOURS, map_axes, new_figure
from lake_localizer.studies.bench import Bench, outputs_of
from lake_localizer.studies.results import Results


def study(bench: Bench) -> Results:
    samples, tests = bench.balanced()
    model, task, store = bench.classifier(samples, tests)
    coverage = bench.coverage(task.classes)
    rows: list[list[Any]] = [["test set", "frames", "top-1", "within one class", "classes", "route coverage"]]
    for protocol, frames in tests.items():
        test = store.usable(frames)
        steps = steps_between(task.classes[outputs_of(model, task, store, test).argmax(1)], place_of(test.cameras))
        rows.append(
            [protocol, len(test), float(np.mean(steps == 0)), float(np.mean(steps <= 1)), len(task.classes), coverage]
        )
    figure, (panel,) = new_figure(size=(7, 5.5))
    panel.plot(*bench.frames.at_most(20_000).cameras[:, :2].T, ".", color="#d0d0d0", label="route", rasterized=True)
    panel.plot(*centre_of(task.classes)[:, :2].T, "s", color=COLOURS[0], markersize=4, label="kept classes")
    panel.legend(frameon=False)
    map_axes(panel)
    budget = f" {len(samples):,} training frames, {task.recipe.iterations:,} steps."
    caption = "Published: top-1 of 0.70 over 295 classes, on random frames, whose neighbours are in the training set."
    return Results(
        "Place classes",
        bench.describe() + budget + bench.caveat(),
        {"places": (caption, rows)},
        {"places_coverage": ("The classes at least half the size of the largest.", figure)},
    )
