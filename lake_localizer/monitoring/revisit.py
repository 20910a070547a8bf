"""What `revisit` writes: for each site a dated gallery, a time-lapse and its greenness, and one table of all."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from matplotlib import rc_context
from matplotlib.figure import Figure

from lake_localizer.core import places
from lake_localizer.core.estimate import number_text
from lake_localizer.core.images import to_jpeg
from lake_localizer.core.progress import progress
from lake_localizer.core.table import as_text, write_table
from lake_localizer.evaluation.page import COLOURS, keep_figure, new_figure, write_page
from lake_localizer.localization.localizer import Localizer
from lake_localizer.monitoring.sites import Site
from lake_localizer.monitoring.views import Views, keyframe_method
from lake_localizer.monitoring.visits import Visit, region, viewpoint, visits_of

KIND = "revisit"
COLUMNS = ("site", "survey", "time", "greenness", "image")


def revisit(
    localizer: Localizer, series: list[Views], sites: list[Site], folder: Path, named: bool
) -> list[dict[str, Any]]:
    """Write the files, and give an entry for each site. Sites that are `named` get a numbered folder each."""
    entries = [
        _write_site(localizer, series, site, folder, f"{number:03d}/" * named)
        for number, site in enumerate(progress(sites, "Aligning the pictures", len(sites)), 1)
    ]
    rows = (
        visit | {"site": as_text(entry["name"]), "survey": as_text(visit["survey"])}
        for entry in entries
        for visit in entry["visits"] + [{"survey": name} for name in entry["missed"]]
    )
    write_table(folder / "visits.csv", COLUMNS, rows)
    simulated = any(views.simulated for views in series)
    write_page(folder / "index.html", "revisit.html", sites=entries, named=named, simulated=simulated)
    return entries


def _write_site(localizer: Localizer, series: list[Views], site: Site, folder: Path, prefix: str) -> dict[str, Any]:
    model, method = localizer.model, keyframe_method(localizer)
    keyframe = viewpoint(model, site)
    visits, rows = visits_of(method, series, keyframe), []
    (folder / prefix).mkdir(exist_ok=True)
    for number, (views, view, pixels, greenness) in enumerate(visits, 1):
        (folder / (image := f"{prefix}{number:03d}.jpg")).write_bytes(to_jpeg(pixels, 88))
        time = f"{views.time(view):%Y-%m-%dT%H:%M:%SZ}"
        rows.append(
            {
                "survey": views.name,
                "date": views.date(view),
                "time": time,
                "greenness": number_text(greenness),
                "image": image,
            }
        )
    if slides := list(map(_slide, visits)):
        slides[0].save(folder / prefix / "timelapse.gif", save_all=True, append_images=slides[1:], duration=700, loop=0)
    return {
        "name": site.name if prefix else places.name_of(places.place_of(model.poses[keyframe])),
        "prefix": prefix,
        "degrees": model.map_frame
        and [float(value) for value in model.map_frame.to_degrees(*model.poses[keyframe, :2])],
        "region": region(method, keyframe),
        "visits": rows,
        "missed": [views.name for views in series if not any(visit.views is views for visit in visits)],
        "plot": visits and keep_figure(_plot(visits), folder / prefix, "greenness"),
    }


def _slide(visit: Visit) -> PIL.Image.Image:
    slide, date = cv2.copyMakeBorder(visit.pixels, 0, 28, 0, 0, cv2.BORDER_CONSTANT), visit.views.date(visit.view)
    cv2.putText(slide, date, (8, len(slide) - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)
    return PIL.Image.fromarray(cv2.cvtColor(slide, cv2.COLOR_BGR2RGB)).quantize(method=PIL.Image.Quantize.FASTOCTREE)


def _plot(visits: list[Visit]) -> Figure:
    figure, (panel,) = new_figure(size=(8, 2.6))
    dated = all(visit.views.dated for visit in visits)
    times = np.array([visit.views.time(visit.view) for visit in visits] if dated else range(1, len(visits) + 1))
    with rc_context({"date.converter": "concise"}):
        panel.plot(times, [visit.greenness for visit in visits], "o-", color=COLOURS[2])
    panel.set(ylabel="green chromatic coordinate", xlabel="" if dated else "picture")
    return figure
