"""Where a changed thing stands and how wide it is: at the depth where the change is sharpest."""

import numpy as np
from scipy.ndimage import center_of_mass, gaussian_filter, label

from lake_localizer.core.pose import Array
from lake_localizer.monitoring.focus import focused
from lake_localizer.monitoring.peaks import Peak
from lake_localizer.monitoring.usual import Usual
from lake_localizer.monitoring.views import Views
from lake_localizer.monitoring.voxels import Columns, stacked

DEPTHS = 1 / np.linspace(1 / 4.5, 1 / 26, 16)  # in voxels
BEARINGS = np.linspace(-0.36, 0.36, 17)  # left per unit ahead
SLOPES = np.linspace(-0.2, 0.2, 9)  # up per unit ahead, about the peak
SURVEYS = 3  # on each side of the change
NEAR_BEARING = 0.22
SUMMIT = 0.85  # of the top's height; lower down, the blur of the nearer depths would draw the centroid forward


def extent_of(peak: Peak, columns: Columns, series: list[Views], usual: Usual) -> tuple[Array, float]:
    """The thing's middle as x, y and z, and its width."""
    sight, distance, point = columns.sight[peak.column], columns.distances[peak.column], columns.points[peak.column]
    depths, origin = columns.size * DEPTHS, columns.places[peak.column] - sight * distance
    eye = columns.eyes[peak.column]
    slopes = (point[peak.level, 2] - eye) / distance + SLOPES
    ahead = np.repeat(depths, len(BEARINGS))
    places = origin + sight * ahead * np.tile(1 + 1j * BEARINGS, len(depths))
    fan = Columns(
        columns.size, stacked(places, eye + ahead[:, None] * slopes), sight + 0 * ahead, ahead, eye + 0 * ahead
    )

    before = np.flatnonzero(peak.among[: peak.first])[-SURVEYS:].tolist()
    surveys = before + np.flatnonzero(peak.run)[:SURVEYS].tolist()
    each = [focused(series[survey], fan) for survey in surveys]
    features = usual.features(each, surveys)
    seen, after = features.any(-1), np.array(surveys) >= peak.first
    sides = [side / side.sum(1, keepdims=True).clip(1) for side in (seen & after, seen & ~after)]
    contrast = (sides[0] - sides[1]) * (sides[0].any(1) & sides[1].any(1))[:, None]
    excess = np.einsum(
        "vs,vst,vt->v", contrast, features @ features.swapaxes(1, 2) - usual.covariances(each, surveys), contrast
    )
    excess = gaussian_filter(excess.reshape(len(depths), len(BEARINGS), -1), (0.5, 0.6, 1), mode="nearest")

    (depth, bearing, slope), width = _summit(excess)
    ahead = 1 / np.interp(depth, np.arange(len(depths)), 1 / depths)
    place = origin + sight * ahead * (1 + 1j * np.interp(bearing, np.arange(len(BEARINGS)), BEARINGS))
    height = eye + ahead * np.interp(slope, np.arange(len(slopes)), slopes)
    return np.array([place.real, place.imag, height]), float(width * ahead * np.diff(BEARINGS)[0])


def _summit(excess: Array) -> tuple[Array, int]:
    """The centroid of the top that is nearest the middle bearing, as indices, and its width at half its height."""
    top = np.unravel_index((excess * np.exp(-((BEARINGS[:, None] / NEAR_BEARING) ** 2) / 2)).argmax(), excess.shape)
    above = excess - excess[top] + (1 - SUMMIT) * abs(excess[top]) + 1e-9
    blobs = label(above > 0)[0]
    middle = np.array(center_of_mass(above * (blobs == blobs[top])))
    runs = label(excess[round(middle[0])].max(1) >= excess[top] / 2)[0]
    own = runs[round(middle[1])]
    return middle, int((runs == own).sum()) if own else 1
