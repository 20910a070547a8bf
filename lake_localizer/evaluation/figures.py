"""The report's figures. Each takes the scored runs by name."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lake_localizer.core.pose import Array
from lake_localizer.core.track import Track
from lake_localizer.evaluation.metrics import Scored, Yardstick
from lake_localizer.evaluation.page import COLOURS, map_axes, new_figure, plain

Runs = dict[str, Scored]
DOTS: dict[str, Any] = {"marker": ".", "markersize": 2.5, "linestyle": "", "rasterized": True}


def _each(runs: Runs) -> list[tuple[str, Scored, str]]:
    return [(plain(name), run, colour) for (name, run), colour in zip(runs.items(), cycle(COLOURS))]


def lake(runs: Runs, yardstick: Yardstick) -> Figure:
    figure, (panel,) = new_figure(size=(9, 6.5))
    first = next(iter(runs.values()))
    if model := next((each.run.model for each in runs.values() if each.run.model), None):
        route = Track(np.zeros(len(model.poses)), model.poses, model.map_frame).to(first.estimated.frame).poses
        panel.plot(*route[:, :2].T, ".", color="#e0e0e0", markersize=9, label="mapped route", rasterized=True)
    if first.reference.known.any():
        panel.plot(*first.reference.poses[:, :2].T, color="black", linewidth=0.9, label=plain(yardstick.name))
    for name, run, colour in _each(runs):
        panel.plot(*run.estimated.to(first.estimated.frame).poses[:, :2].T, color=colour, label=name, **DOTS)
    map_axes(panel)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, markerscale=2)
    return figure


def over_time(runs: Runs, yardstick: Yardstick) -> Figure:
    figure, panels = new_figure(3, size=(9, 6), sharex=True)
    for row, (name, run, colour) in enumerate(_each(runs)):
        minutes = run.seconds / 60
        for panel, values in zip(panels, (run.distances, run.along, run.across), strict=True):
            panel.plot(minutes, values, color=colour, label=name, **DOTS)
        lost, edge = minutes[~run.estimated.known], panels[0].get_xaxis_transform()
        panels[0].plot(lost, np.full(len(lost), 0.97 - 0.05 * row), "|", color=colour, transform=edge, rasterized=True)
    for panel, label in zip(panels, (yardstick.measure, "along the shore", "across the shore"), strict=True):
        panel.set_ylabel(f"{label.replace('distance to ', 'distance to' + chr(10))} (m)")
        if max(map(abs, panel.get_ylim())) > 15:
            panel.set_yscale("symlog", linthresh=2)
    panels[0].set_ylim(bottom=0)
    panels[-1].set_xlabel("time (min)")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False, markerscale=4
    )
    return figure


def _cumulative(values: Array, total: int) -> tuple[Array, Array]:
    known = np.sort(values[np.isfinite(values)])
    return known, np.arange(1, len(known) + 1) / max(total, 1) * 100


def distribution(runs: Runs, yardstick: Yardstick) -> Figure:
    figure, (position, yaw) = new_figure(1, 2, sharey=True)
    for name, run, colour in _each(runs):
        position.plot(*_cumulative(run.distances, run.reference.known.sum()), color=colour, label=name)
        yaw.plot(*_cumulative(run.degrees, np.isfinite(run.reference.poses[:, 3]).sum()), color=colour)
    for panel, label in ((position, f"{yardstick.measure} (m)"), (yaw, "difference in yaw (°)")):
        if panel.get_xlim()[1] > 15:
            panel.set_xscale("symlog", linthresh=2)
        panel.set(xlabel=label, xlim=(0, None), ylim=(0, 101))
    position.set_ylabel("frames within (%)")
    position.legend(frameon=False, loc="lower right")
    return figure


def timing(runs: Runs, yardstick: Yardstick) -> Figure:
    figure, (panel,) = new_figure(size=(9, 2.8))
    for name, run, colour in (each for each in _each(runs) if each[1].run.model):
        panel.plot(*_cumulative(run.milliseconds, len(run.milliseconds)), color=colour, label=name)
    slowest = max(np.quantile(run.milliseconds, 0.995) for run in runs.values() if run.run.model)
    panel.set(xlabel="time from image to estimate (ms)", ylabel="frames within (%)", xlim=(0, 1.1 * slowest + 1))
    panel.legend(frameon=False, loc="lower right")
    return figure
