"""One place in every survey: a dated gallery and a time-lapse."""

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image

from lake_localizer.core import places
from lake_localizer.core.errors import UserError
from lake_localizer.core.images import to_jpeg
from lake_localizer.core.pose import Array
from lake_localizer.evaluation.page import data_uri, write_page
from lake_localizer.localization.localizer import Localizer
from lake_localizer.monitoring.registration import overlaid, register
from lake_localizer.monitoring.views import USUAL_DEPTH_M, Views, keyframe_method, view_distances

KIND = "revisit"
WIDTH = 704
ON_THE_ROUTE_M, MAX_SIGHT_M = 5.0, 80.0


def viewpoint(localizer: Localizer, at: str) -> Array:
    """The camera pose that shows a place: from there if it is on the route, or else with it in the middle."""
    model, poses = localizer.model, localizer.model.poses
    if re.fullmatch(r"x-?\d+(\.\d+)?_y-?\d+(\.\d+)?(_yaw\d+)?", at.strip().lower()):
        target = places.centre_of(places.place_named(at.strip().lower()))
    elif len(numbers := re.split(r"\s*,\s*|\s+", at.strip(" ()"))) == 2 and all(
        re.fullmatch(r"[+-]?\d+\.?\d*", n) for n in numbers
    ):
        first, second = map(float, numbers)
        target = np.array(
            [*(model.map_frame.to_map(first, second) if model.map_frame else (first, second)), 0, np.nan], float
        )
    else:
        raise UserError(
            f"--at {at}: give LAT,LON in degrees, as in 49.1039,6.2175, or a place's name, as in x12.5_y-30.0_yaw270"
        )
    target = np.where(np.isinf(target), 1e9, target)
    if (distances := view_distances(poses, target)).min() < ON_THE_ROUTE_M:
        return np.asarray(poses[distances.argmin()])
    seen = ((target[0] - poses[:, 0]) + 1j * (target[1] - poses[:, 1])) * np.exp(-1j * poses[:, 3])
    cost = np.where((abs(np.angle(seen)) < 0.4) & (abs(seen) < MAX_SIGHT_M), abs(seen) + 3 * abs(seen.imag), np.inf)
    if np.isinf(cost.min()) or np.isfinite(target[3]):
        raise UserError(
            f"no view of the model shows {at}, which is {distances.min():,.0f} m from its route: is it LAT,LON?"
        )
    return np.asarray(poses[cost.argmin()])


def revisit(localizer: Localizer, surveys: list[Views], pose: Array, folder: Path) -> list[dict[str, Any]]:
    """Write the page and its pictures, and give an entry per survey: by date, with those that missed the place last."""
    method, visits, missed = keyframe_method(localizer), [], []
    for views in surveys:
        distances = view_distances(views.cameras, pose, min(USUAL_DEPTH_M, 2 * method.reach))
        if len(distances) and distances.min() < 0.6 * method.reach:
            visits.append((views, int(distances.argmin()), float(distances.min())))
        else:
            missed.append({"survey": views.survey.name, "picture": None})
    visits.sort(key=lambda visit: visit[0].stamps[visit[1]])
    frames = [views.frames([index])[index] for views, index, _ in visits]
    entries, slides = [], []
    if visits:
        fixed = frames[int(np.argmin([distance for *_, distance in visits]))]
        width, height = fixed.image.size()
        size = WIDTH, round(height * WIDTH / width)
        template = fixed.image.decode(size)
    for number, ((views, index, _), frame) in enumerate(zip(visits, frames, strict=True), 1):
        pixels = frame.image.decode(size)
        pixels = pixels if frame is fixed else overlaid(pixels, *register(template, pixels, method))
        (folder / f"{number:03d}.jpg").write_bytes(picture := to_jpeg(pixels, 88))
        entries.append(
            {"survey": views.survey.name, "date": views.date(index), "stamp": frame.stamp, "picture": data_uri(picture)}
        )
        slides.append(_slide(pixels, views.date(index)))
    if slides:
        slides[0].save(folder / "timelapse.gif", save_all=True, append_images=slides[1:], duration=700, loop=0)
    map_frame = localizer.model.map_frame
    write_page(
        folder / "index.html",
        "revisit.html",
        place=places.name_of(places.place_of(pose)),
        degrees=map_frame and [float(value) for value in map_frame.to_degrees(*pose[:2])],
        simulated=any(views.survey.simulated for views in surveys),
        entries=entries,
        missed=missed,
    )
    return entries + missed


def _slide(pixels: Array, date: str) -> PIL.Image.Image:
    slide = cv2.copyMakeBorder(pixels, 0, 28, 0, 0, cv2.BORDER_CONSTANT)
    cv2.putText(slide, date, (8, len(slide) - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)
    return PIL.Image.fromarray(cv2.cvtColor(slide, cv2.COLOR_BGR2RGB))
