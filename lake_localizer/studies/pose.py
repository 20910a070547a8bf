"""Gout et al., section V-B: the three approaches to pose regression, and Figures 5 to 7."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lake_localizer.core.pose import Array
from lake_localizer.evaluation.page import COLOURS, map_axes, new_figure
from lake_localizer.localization.model import Model
from lake_localizer.studies.bench import RANDOM, Bench, outputs_of
from lake_localizer.studies.results import Results
from lake_localizer.training.networks.build import pose_task, weights_of

APPROACHES = ("uniform", "conv1_doubled", "from_classifier")
COLUMNS = ["approach", "test set", "Equation 1 (m²)", "error per label (m)", "σx (m)", "σy (m)", "median distance (m)"]


def error_figures(labels: Array, predictions: Array) -> list[float]:
    errors = predictions - labels
    loss = float((errors**2).sum(1).mean() / 2)
    return [loss, (2 * loss / 4) ** 0.5, *errors[:, :2].std(0).tolist(), float(np.median(np.hypot(*errors[:, :2].T)))]


def study(bench: Bench) -> Results:
    samples, tests = bench.balanced()
    classifier = bench.classifier(samples, tests)[0]
    rows: list[list[Any]] = [COLUMNS]
    models, scatter = {}, {}
    for approach in APPROACHES:
        source = str(classifier.path) if approach == "from_classifier" else None
        task = pose_task(
            bench.settings.pose_cnn.model_copy(update={"approach": approach, "classifier": source}), samples
        )
        store = bench.store(task, samples, *tests.values())
        models[approach] = bench.network(task, store, samples, tests[RANDOM])
        for protocol, frames in tests.items():
            test = store.usable(frames)
            pair = task.labels(test.cameras), outputs_of(models[approach], task, store, test)
            rows.append([approach, protocol, *error_figures(*pair)])
            if approach == "conv1_doubled":
                scatter[protocol] = pair
    for protocol, (labels, _) in scatter.items():
        rows.append(["the mean label", protocol, *error_figures(labels, task.centre)])
    budget = f" {len(samples):,} training frames, {task.recipe.iterations:,} steps for each approach."
    coverage = f" The kept classes cover {bench.coverage(np.array(classifier.array('places'))):.0%} of the route."
    caption = (
        "Published errors per label: 19.3, 18.3 and 20.9 m, on random frames; σx 11.8 m and σy 21 m for the second."
    )
    figures = {
        "figure_5": (
            "Figure 5. Equation 1 during training; the test frames are the random ones.",
            _losses(models, task.scale),
        ),
        "figure_6": ("Figure 6. The filters of conv1.", _filters(models)),
        "figure_7": ("Figure 7. Labels, predictions and errors of conv1_doubled.", _maps(scatter)),
    }
    return Results(
        "Pose regression", bench.describe() + budget + coverage + bench.caveat(), {"pose": (caption, rows)}, figures
    )


def _losses(models: dict[str, Model], scale: float) -> Figure:
    figure, panels = new_figure(1, 3, sharey=True)
    for panel, (approach, model) in zip(panels, models.items(), strict=True):
        steps, training, test = np.loadtxt(model.path / "loss.csv", delimiter=",", skiprows=1, ndmin=2).T
        panel.plot(steps, training * scale**2, color=COLOURS[0], label="training")
        panel.plot(steps, test * scale**2, color=COLOURS[2], label="test")
        panel.set(title=approach, xlabel="step", yscale="log")
    panels[0].set_ylabel("loss (m²)")
    panels[0].legend(frameon=False)
    return figure


def _filters(models: dict[str, Model]) -> Figure:
    figure, panels = new_figure(1, 3)
    for panel, (approach, model) in zip(panels, models.items(), strict=True):
        filters = weights_of(model)["conv1.weight"].numpy()[:, ::-1].transpose(0, 2, 3, 1)
        filters, side = 0.5 + filters / (2 * abs(filters).max()), int(np.ceil(np.sqrt(len(filters))))
        padded = np.pad(filters, ((0, -len(filters) % side), (0, 1), (0, 1), (0, 0)), constant_values=1)
        panel.imshow(
            np.vstack([np.hstack(list(row)) for row in padded.reshape(-1, side, *padded.shape[1:])]),
            interpolation="nearest",
        )
        panel.set_title(approach)
        panel.axis("off")
    return figure


def _maps(scatter: dict[str, tuple[Array, Array]]) -> Figure:
    figure, panels = new_figure(len(scatter), 3, size=(10, 3.8 * len(scatter)))
    for row, (protocol, (labels, predictions)) in enumerate(scatter.items()):
        given, predicted, errors = panels[3 * row : 3 * row + 3]
        for panel, values, name in ((given, labels, "labels"), (predicted, predictions, "predictions")):
            panel.plot(*values[:, :2].T, ".", color=COLOURS[0], markersize=3, label="camera")
            panel.plot(*values[:, 2:].T, ".", color=COLOURS[1], markersize=3, label="10 m along the axis")
            panel.set_title(f"{name}, {protocol}")
        errors.plot(*(predictions - labels)[:, :2].T, ".", color=COLOURS[0], markersize=3)
        errors.set_title("error of the position")
    for panel in panels:
        map_axes(panel)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False, markerscale=3
    )
    return figure
