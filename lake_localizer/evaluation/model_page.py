"""The page of `inspect MODEL --out`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lake_localizer.core.pose import Array, wrap
from lake_localizer.evaluation.page import COLOURS, keep_figure, map_axes, new_figure, plain, write_page
from lake_localizer.localization.model import Model

KIND = "model page"
MAX_PLOTTED = 12  # surveys; the table has all


def write_model_page(folder: Path, model: Model, summary: dict[str, Any]) -> None:
    is_map = model.manifest.method == "keyframes"
    sigmas = np.sqrt(model.array("covariances")[:, :2, :2].trace(axis1=1, axis2=2) / 2) if is_map else None
    figures = {"map": keep_figure(_map(model, sigmas, summary["holes"]), folder, "map")}
    if sigmas is not None:
        figures["corrections"] = keep_figure(_corrections(model, sigmas), folder, "corrections")
    write_page(folder / "index.html", "model.html", figures=figures, summary=summary)


def _map(model: Model, sigmas: Array | None, holes: list[dict[str, float]]) -> Figure:
    figure, (panel,) = new_figure(size=(9, 6))
    dots = panel.scatter(
        model.poses[:, 0], model.poses[:, 1], 6, sigmas, linewidths=0, vmin=None if sigmas is None else 0
    )
    if sigmas is not None:
        figure.colorbar(dots, label="uncertainty along an axis (m)")
    for hole in holes:
        panel.plot(hole["x"], hole["y"], "x", color=COLOURS[1])
        panel.annotate(f"  hole of {hole['length_m']:g} m", (hole["x"], hole["y"]), color=COLOURS[1])
    map_axes(panel)
    return figure


def _corrections(model: Model, sigmas: Array) -> Figure:
    figure, panels = new_figure(3, size=(9, 7.5), sharex=True)
    surveys = model.array("surveys")
    old = model.manifest.format_version == 1
    labels = model.array("recorded") if old else model.array("graph_nodes")["label"][model.array("nodes")]
    moves = model.poses - labels
    faulty_first = sorted(np.unique(surveys), key=lambda number: model.manifest.surveys[number].verdict == "good")
    for order, number in enumerate(faulty_first[:MAX_PLOTTED]):
        own = surveys == number
        along = np.append(0, np.cumsum(np.linalg.norm(np.diff(model.poses[own, :2], axis=0), axis=1)))
        style = {"color": COLOURS[order % len(COLOURS)], "linestyle": "-" if order < len(COLOURS) else "--", "lw": 1.2}
        for panel, values in zip(
            panels, (np.hypot(*moves[own, :2].T), np.degrees(wrap(moves[own, 3])), sigmas[own]), strict=True
        ):
            panel.plot(along, values, label=plain(model.manifest.surveys[number].name), **style)  # type: ignore[arg-type]
    for panel, label in zip(
        panels, ("position corrected (m)", "heading corrected (°)", "uncertainty (m)"), strict=True
    ):
        panel.set_ylabel(label)
    panels[2].set(xlabel="metres along each survey's own route", ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure
