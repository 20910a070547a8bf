"""Gout et al., Table I and Figures 3 and 4: do a network's features tell places apart, even unseen ones?"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure

from lake_localizer.core.errors import UserError
from lake_localizer.core.images import resized
from lake_localizer.core.pose import Array
from lake_localizer.core.progress import progress
from lake_localizer.evaluation.page import COLOURS, new_figure
from lake_localizer.localization.keyframes import encoder
from lake_localizer.localization.model import Model
from lake_localizer.studies.bench import RANDOM, Bench
from lake_localizer.studies.results import Results
from lake_localizer.training.keyframes import graphs
from lake_localizer.training.networks.build import weights_of
from lake_localizer.training.networks.caffenet import CAFFE_WEIGHTS, LAYERS, CaffeNet
from lake_localizer.training.networks.samples import Samples, Store
from lake_localizer.training.networks.selection import class_index, classes_of
from lake_localizer.training.networks.tasks import PlaceTask

QUERIES = 1000
TOP = 20
Features = Callable[[Array], dict[str, Array]]  # prepared images to each layer's representations


class Distances(NamedTuple):
    """Cosine distances from each query to each class's prototype."""

    matrix: Array
    truth: Array

    def among(self, classes: Array) -> "Distances":
        own = np.isin(self.truth, classes)
        return Distances(self.matrix[own][:, classes], np.searchsorted(classes, self.truth[own]))

    def split(self) -> tuple[Array, Array]:
        right = np.arange(self.matrix.shape[1]) == self.truth[:, None]
        return self.matrix[right], self.matrix[~right].reshape(len(right), self.matrix.shape[1] - 1)

    def ratio(self) -> float:
        right, wrong = self.split()
        return float(np.median(wrong) / (np.median(right) + 1e-12)) if wrong.size else float("nan")

    def in_top(self, count: int) -> float:
        right, wrong = self.split()
        return float(np.mean((wrong <= right[:, None]).sum(1) < count))


def study(bench: Bench) -> Results:
    samples, tests = bench.balanced()
    if len(classes := classes_of(samples)) < 4:
        raise UserError(f"the paper's class rule keeps only {len(classes)} classes: give more or longer surveys")
    model, task, store = bench.classifier(samples, tests)
    # The classes are in order from west to east, so the halves are different parts of the lake.
    seen, unseen = np.array_split(np.arange(len(classes)), 2)
    half, half_test = (part.take(class_index(classes[seen], part.cameras) >= 0) for part in (samples, tests[RANDOM]))
    half_task = PlaceTask(task.recipe, half)
    half_model = bench.network(half_task, store, half, half_test if len(half_test) else half)
    samples, queries = store.usable(samples), store.usable(tests[RANDOM]).at_most(QUERIES)

    def compared(features: Features) -> tuple[dict[str, Distances], dict[str, Array]]:
        return _compare(features, store, samples, queries, classes)

    (whole, prototypes), (halved, _) = compared(_layers(model, task)), compared(_layers(half_model, half_task))
    with TemporaryDirectory() as folder:
        ours, _ = compared(_keyframe_features(Path(folder), bench, store.read(store.usable(half).at_most(500))))
    rows: list[list[Any]] = [
        ["layer", "ratio", f"top-{TOP}", "ratio, seen half", "ratio, unseen half", "top-1, unseen half"]
    ]
    for name, distances in (whole | ours).items():
        other = (halved | ours)[name]
        rows.append(
            [
                name,
                distances.ratio(),
                distances.in_top(TOP),
                other.among(seen).ratio(),
                other.among(unseen).ratio(),
                other.among(unseen).in_top(1),
            ]
        )
    budget = (
        f" {len(queries):,} queries that are in no prototype, {len(classes)} classes, {task.recipe.iterations:,} steps."
    )
    caption = (
        "Table I. The median distance to the wrong prototypes over that to the right one. "
        "At 1 a feature tells nothing; between kinds of feature, compare top-1. "
        "Published: 0.93 to 1.70 for the seen half, and 0.94 to 1.03 for the unseen. "
        "The keyframes row is fitted on the seen half in every column."
    )
    first = queries.take(np.array([len(queries) // 2]))
    example = _example(store.read(first)[0], prototypes, int(class_index(classes, first.cameras)[0]))
    figures = {
        "figure_3": ("Figure 3. An image, and the prototypes of its class.", example),
        "figure_4": ("Figure 4. From an image of each class to its own prototype, and to the others.", _spread(whole)),
    }
    return Results("Prototypes", bench.describe() + budget + bench.caveat(), {"table_1": (caption, rows)}, figures)


def _layers(model: Model, task: PlaceTask) -> Features:
    network, weights = CaffeNet(task.recipe, 1, CAFFE_WEIGHTS).eval(), weights_of(model)
    network.load_state_dict(
        {name: weights[name] for name in network.state_dict() if name.startswith("conv")}, strict=False
    )

    @torch.no_grad()
    def features(images: Array) -> dict[str, Array]:
        responses = network.responses(torch.from_numpy(task.inputs(images)))
        return {name: maps.mean(1).numpy() for name, maps in zip(LAYERS, responses, strict=True)}

    return features


def _keyframe_features(folder: Path, bench: Bench, fitted_on: Array) -> Features:
    graphs.write_encoder(folder, bench.settings.keyframes)
    graph = encoder.open_encoder(folder, bench.settings.runtime)

    def tokens(images: Array) -> list[Array]:
        return [graph(resized(image, encoder.IMAGE_SIZE)) for image in images]

    graphs.write_matching(folder, *graphs.fit_projection(tokens(fitted_on)))
    projection = encoder.Projection(folder)
    return lambda images: {
        "keyframes": np.array([projection(grid) for grid in tokens(images)], np.float32) - encoder.ZERO
    }


def _compare(
    features: Features, store: Store, samples: Samples, queries: Samples, classes: Array
) -> tuple[dict[str, Distances], dict[str, Array]]:
    def parts(of: Samples) -> list[Samples]:
        return [of.take(index) for index in np.array_split(np.arange(len(of)), len(of) // 64 + 1)]

    def unit(rows: Array) -> Array:
        flat = rows.reshape(len(rows), -1)
        return np.asarray(flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-12))

    sums: dict[str, Array] = {}
    for part in progress(parts(samples), "Averaging prototypes"):
        for name, values in features(store.read(part)).items():
            total = sums.setdefault(name, np.zeros((len(classes), *values.shape[1:]), np.float32))
            for row, value in zip(class_index(classes, part.cameras), values, strict=True):
                total[row] += value
    found, truth = [features(store.read(part)) for part in parts(queries)], class_index(classes, queries.cameras)
    cosines = {name: unit(np.concatenate([each[name] for each in found])) @ unit(sums[name]).T for name in sums}
    return {name: Distances(1 - matrix, truth) for name, matrix in cosines.items()}, sums


def _example(image: Array, prototypes: dict[str, Array], row: int) -> Figure:
    figure, panels = new_figure(1, len(LAYERS) + 1, size=(11, 2))
    for panel, (name, picture) in zip(
        panels, ({"image": image[..., ::-1]} | {n: p[row] for n, p in prototypes.items()}).items(), strict=True
    ):
        panel.imshow(picture)
        panel.set_title(name)
        panel.axis("off")
    return figure


def _spread(layers: dict[str, Distances]) -> Figure:
    figure, panels = new_figure(2, 3, size=(10, 5.5), sharex=True)
    for panel, (name, distances) in zip(panels, layers.items(), strict=True):
        classes, one_each = np.unique(distances.truth, return_index=True)
        right, wrong = (part[one_each] for part in distances.split())
        panel.plot(
            np.repeat(classes, wrong.shape[1]),
            wrong.ravel(),
            ".",
            color=COLOURS[0],
            markersize=1.5,
            label="other classes",
            rasterized=True,
        )
        panel.plot(classes, right, ".", color=COLOURS[1], markersize=5, label="own class")
        panel.set(title=name, xlabel="class", ylabel="cosine distance")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False, markerscale=3
    )
    return figure
