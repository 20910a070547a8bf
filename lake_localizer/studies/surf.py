"""Elmoogy et al., Figure 2: SurfCNN's error against the number of features."""

from typing import Any

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.evaluation.page import COLOURS, new_figure
from lake_localizer.studies.bench import Bench, outputs_of
from lake_localizer.studies.results import Results
from lake_localizer.training.networks.selection import hold_out
from lake_localizer.training.networks.tasks import SurfTask

FEATURE_COUNTS = (5, 25, 50, 100, 200, 300)
PUBLISHED_M = {
    "chess": {"SurfCNN": 0.23, "PoseNet": 0.32, "Pose-LSTM": 0.24, "Pose-Hourglass": 0.15},
    "stairs": {"SurfCNN": 0.29, "PoseNet": 0.48, "Pose-LSTM": 0.40, "Pose-Hourglass": 0.29},
}


def study(bench: Bench) -> Results:
    if not len(bench.held_out):
        raise UserError("study surf needs a 7-Scenes scene, or a survey to test on: give --test")
    samples, validation = hold_out(bench.frames.at_most(bench.settings.training.max_frames))
    tasks = [SurfTask(bench.settings.surf_cnn.model_copy(update={"features": n}), samples) for n in FEATURE_COUNTS]
    store = bench.store(tasks[-1], samples, validation, bench.held_out)  # the strongest few are among the most
    rows: list[list[Any]] = [["features", "median error (m)", "mean error (m)"]]
    for task in tasks:
        model, test = bench.network(task, store, samples, validation), store.usable(bench.held_out)
        errors = np.linalg.norm(outputs_of(model, task, store, test) - test.cameras[:, :3], axis=1)
        rows.append([task.recipe.features, float(np.median(errors)), float(errors.mean())])
    constant = np.linalg.norm(test.cameras[:, :3] - np.median(samples.cameras[:, :3], axis=0), axis=1)

    figure, (panel,) = new_figure(size=(8, 4))
    panel.plot(FEATURE_COUNTS, [row[1] for row in rows[1:]], "o-", color=COLOURS[0], label="this run")
    panel.axhline(float(np.median(constant)), color="grey", label="the median training position")
    published = PUBLISHED_M.get(bench.trained_on[0].survey.name.lower(), {})
    for (name, error), colour, style in zip(published.items(), COLOURS[1:], ("-", ":", "--", "-."), strict=False):
        panel.axhline(error, color=colour, linestyle=style, label=f"{name}, published")
    panel.set(xlabel="features", ylabel="median error (m)", ylim=(0, 1.1 * panel.get_ylim()[1]))
    figure.legend(loc="outside right upper", frameon=False)
    rows.append(["the median training position", float(np.median(constant)), float(constant.mean())])
    recipe = bench.settings.surf_cnn
    budget = f" {recipe.detector.upper()} features, {len(samples):,} training frames, {recipe.iterations:,} steps each."
    caption = "Published, with 300 features: 0.23 m on chess and 0.29 m on stairs."
    return Results(
        "SurfCNN",
        bench.describe() + budget,
        {"surf": (caption, rows)},
        {"figure_2": ("Figure 2. Error against the number of features.", figure)},
    )
