"""One site in every survey: aligned pictures, and their greenness."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from lake_localizer.core.errors import UserError
from lake_localizer.core.images import resized
from lake_localizer.core.pose import Array
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.keyframes.encoder import COLUMNS, ROWS
from lake_localizer.localization.keyframes.pipeline import KeyframeMethod
from lake_localizer.localization.model import Model
from lake_localizer.monitoring.alignment import USUAL_DEPTH_M, redrawn, showing, view_distances
from lake_localizer.monitoring.registration import overlaid, register
from lake_localizer.monitoring.sites import Site
from lake_localizer.monitoring.views import Views

WIDTH = 704
ON_THE_ROUTE_M, MAX_SIGHT_M = 5.0, 80.0
HALF_ANGLE = 0.4  # radians from the middle of the view, within which a point on the shore is shown
MIN_SHOWN = 0.8  # of the region, for its greenness to be comparable


class Visit(NamedTuple):
    views: Views
    view: int
    pixels: Array
    greenness: float


def viewpoint(model: Model, site: Site) -> int:
    """The keyframe that shows a site: from there if it is on the route, or else with it in the middle."""
    if (distances := view_distances(model.poses, site.target)).min() < ON_THE_ROUTE_M:
        return int(distances.argmin())
    costs = showing(model.poses, site.target, HALF_ANGLE)
    costs[np.hypot(*(model.poses[:, :2] - site.target[:2]).T) > MAX_SIGHT_M] = np.inf
    if np.isinf(costs.min()) or np.isfinite(site.target[3]):
        far = f"which is {distances.min():,.0f} m from its route"
        raise UserError(f"no view of the model shows {site.name}, {far}: is it LAT,LON?")
    return int(costs.argmin())


def region(method: KeyframeMethod, keyframe: int) -> tuple[float, float, float, float]:
    """Left, top, right and bottom, from 0 to 1: the middle third of the view, in the rows that show the shore."""
    middle = method.keyframes.points[keyframe].reshape(ROWS, COLUMNS, 3)[:, COLUMNS // 3 : -COLUMNS // 3 + 1, 2]
    rows = np.flatnonzero(np.isfinite(middle).mean(1) > 0.5)  # sky and water have no depths
    top, bottom = (rows[0] + 1, rows[-1]) if len(rows) > 2 else (ROWS // 3, ROWS - ROWS // 3)
    return 1 / 3, top / ROWS, 2 / 3, bottom / ROWS


def visits_of(method: KeyframeMethod, series: list[Views], keyframe: int) -> list[Visit]:
    """Without the surveys that never saw the place."""
    pose, nearest = method.keyframes.poses[keyframe], []
    for views in series:
        distances = view_distances(views.cameras, pose, min(USUAL_DEPTH_M, 2 * method.reach))
        if len(distances) and distances.min() < 0.6 * method.reach:
            nearest.append((float(distances.min()), views, int(distances.argmin())))
    if not nearest:
        return []
    _, fixed, fixed_view = min(nearest, key=lambda each: each[0])
    height, width = (template := fixed.picture(fixed_view)).shape[:2]
    size, lens = (WIDTH, round(height * WIDTH / width)), fixed.lenses[fixed_view]
    if lens and np.isfinite(method.keyframes.inverse_depths[keyframe]):
        camera = Pose3.of(pose, *method.keyframes.attitudes[keyframe])
        inverse_depths = gaussian_filter(method.inverse_depths_at(camera, Optics(lens)), 1.5)  # edges would tear
        drawn = [redrawn(views, view, camera, lens.resized(size), inverse_depths) for _, views, view in nearest]
    else:
        drawn = [_registered(resized(template, size), views.picture(view), method) for _, views, view in nearest]
    box = (np.reshape(region(method, keyframe), (2, 2)) * size).round().astype(int)
    inside = slice(*box[:, 1]), slice(*box[:, 0])
    return [
        Visit(views, view, pixels, greenness(pixels[inside], shown[inside]))
        for (_, views, view), (pixels, shown) in zip(nearest, drawn, strict=True)
    ]


def greenness(pixels: Array, shown: Array) -> float:
    """The green chromatic coordinate: the mean green over the sum of the mean red, green and blue."""
    totals = pixels[shown].sum(0, float)
    return float(totals[1] / totals.sum()) if shown.mean() >= MIN_SHOWN and totals.any() else np.nan


def _registered(template: Array, picture: Array, method: KeyframeMethod) -> tuple[Array, Array]:
    """For a map without geometry."""
    picture = resized(picture, (template.shape[1], template.shape[0]))
    placing = register(template, picture, method)
    return overlaid(picture, *placing), overlaid(np.ones(picture.shape[:2], np.uint8), *placing) > 0
