"""The report: one page, its figures as PDF, `metrics.json`, and the poses as CSV and TUM files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lake_localizer.core.images import to_jpeg
from lake_localizer.core.text import aligned
from lake_localizer.core.track import Track
from lake_localizer.evaluation import figures
from lake_localizer.evaluation.match_picture import match_picture
from lake_localizer.evaluation.metrics import WRONG_M, Scored, Yardstick, cautions
from lake_localizer.evaluation.page import data_uri, keep_figure, write_page
from lake_localizer.evaluation.pose_files import write_poses, write_tum
from lake_localizer.evaluation.run import Run
from lake_localizer.surveys.survey import Survey

REPORT = "report"
WORST_FRAMES = 4
ROWS = (  # key, label, form
    ("frames", "Frames", "{:,}"),
    ("tracking", "Tracking", "{:.1%}"),
    ("median_m", "Median {measure}", "{:.2f} m"),
    ("p95_m", "95th percentile", "{:.2f} m"),
    ("median_along_m", "Median along the shore", "{:.2f} m"),
    ("median_across_m", "Median across the shore", "{:.2f} m"),
    ("median_deg", "Median difference in yaw", "{:.1f}°"),
    ("wrong", f"More than {WRONG_M:g} m off", "{:.1%}"),
    ("in_95_ellipse", "Inside the 95% ellipse", "{:.1%}"),
    ("place_exact", "Place right", "{:.1%}"),
    ("place_within_one", "Place within one class", "{:.1%}"),
    ("mean_ms", "Mean time per frame", "{:.1f} ms"),
    ("p99_ms", "99th percentile of that time", "{:.1f} ms"),
)


def write_report(
    folder: Path,
    runs: list[tuple[Run, Track]],
    yardstick: Yardstick,
    survey: Survey | None,
    links: Sequence[str] = (),
) -> dict[str, Any]:
    """Each run comes with its reference, a row per estimate. Without the survey there are no frames to show.

    `links` names folders beside this one, each with an index.html.
    """
    scored: figures.Runs = {}
    for number, (run, reference) in enumerate(runs, 1):
        scored[f"{run.name} ({number})" if run.name in scored else run.name] = Scored(run, reference)
    first = next(iter(scored.values()))
    frame = first.estimated.frame
    summary: dict[str, Any] = {
        "survey": survey.name if survey else "live",
        "simulated": bool(survey and survey.simulated),
        "notices": survey.notices if survey else [],
        "reference": yardstick.name,
        "measure": yardstick.measure,
        "origin": frame and (frame.latitude, frame.longitude),
        "models": {},
    }
    write_tum(folder / "reference.tum", first.reference)
    for number, (name, each) in enumerate(scored.items(), 1):
        run, suffix = each.run, f"-{number}" if number > 1 else ""
        write_poses(folder / f"poses{suffix}.csv", run.estimates, run.map_frame)
        write_tum(folder / f"estimate{suffix}.tum", each.estimated.to(frame))
        summary["models"][name] = each.metrics() | {
            "method": run.model.manifest.method if run.model else "trajectory",
            "trained_on": [trained.name for trained in run.model.manifest.surveys] if run.model else [],
            "single_frame": run.single_frame,
            "cautions": cautions(run, yardstick),
            "settings": run.settings.model_dump(mode="json"),
        }
    (folder / "metrics.json").write_text(json.dumps(summary, indent=2, allow_nan=False))
    compared = any(metrics["compared_frames"] for metrics in summary["models"].values())
    drawn = [figures.lake, *([figures.over_time, figures.distribution] if compared else [])]
    drawn += [figures.timing] if any(run.model for run, _ in runs) else []
    write_page(
        folder / "report.html",
        "report.html",
        summary=summary,
        table=metric_table(summary),
        figures={draw.__name__: keep_figure(draw(scored, yardstick), folder, draw.__name__) for draw in drawn},
        worst=_worst_frames(scored, survey),
        links=links,
    )
    return summary


def metric_table(summary: dict[str, Any]) -> list[list[str]]:
    """A row per figure, after the row of names."""
    models = summary["models"]
    return [["", *models]] + [
        [
            label.format(measure=summary["measure"]),
            *("–" if m[key] is None else form.format(m[key]) for m in models.values()),
        ]
        for key, label, form in ROWS
    ]


def summary_text(summary: dict[str, Any], folder: Path) -> str:
    lines = [f"Simulated survey {summary['survey']}"] if summary["simulated"] else []
    lines += [aligned(metric_table(summary))]
    lines += [f"warning: {text}" for text in summary["notices"]]
    lines += [f"caution: {name}: {text}" for name, model in summary["models"].items() for text in model["cautions"]]
    return "\n".join([*lines, f"Open {(folder / 'report.html').resolve()}"])


def _worst_frames(scored: figures.Runs, survey: Survey | None) -> dict[str, list[dict[str, Any]]]:
    worst = {name: each.worst(WORST_FRAMES) for name, each in scored.items() if each.run.model}
    stamps = {scored[name].run.estimates[index].stamp for name, indices in worst.items() for index in indices}
    frames = {frame.stamp: frame for frame in (survey.frames() if survey and stamps else ()) if frame.stamp in stamps}

    def card(each: Scored, index: int) -> dict[str, Any]:
        assert each.run.model
        estimate = each.run.estimates[index]
        picture = data_uri(to_jpeg(match_picture(frames.get(estimate.stamp), estimate, each.run.model)))
        figures = {"seconds": each.seconds[index], "distance": each.distances[index], "place": estimate.place}
        return figures | {"picture": picture, "source": estimate.source, "live": estimate.stamp not in frames}

    return {name: [card(scored[name], index) for index in indices] for name, indices in worst.items() if indices}
