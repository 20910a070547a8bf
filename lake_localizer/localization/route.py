"""The route of a mapped survey, and how far a boat is from repeating it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import Array, moved, view_keys, wrap
from lake_localizer.core.settings import Position
from lake_localizer.localization.model import Model

SMOOTHING = 1.5  # views over which the direction of travel is taken
WINDOW = 10  # views before and after the last nearest one, among which the next is sought first
STRAY = 3.0  # view spacings by which another part of the route must be nearer for the boat to be on that


class Deviation(NamedTuple):
    cross_track: float  # metres to the left of the route
    heading: float  # radians to the left of its direction
    pan: float  # clockwise radians at which the camera looks the way that the survey's did


def survey_tracks(model: Model) -> list[tuple[str, Array]]:
    """Each survey's name, and its camera's poses in order. A network does not know its views' surveys."""
    if model.manifest.method != "keyframes":
        return [("", model.poses)]
    if "routes.npy" in model.manifest.checksums:
        surveys, poses = model.array("routes")[:, 0].astype(int), model.array("routes")[:, 1:]
    else:
        surveys, poses = model.array("surveys"), model.poses
    return [(model.manifest.surveys[number].name, poses[surveys == number]) for number in np.unique(surveys)]


def track_of(model: Model, survey: str = "") -> Array | None:
    """The views of that survey, or of the last one; None if no survey is named and that has no route."""
    tracks = {name: _spaced(poses, model.manifest.spacing / 2) for name, poses in survey_tracks(model) if name}
    tracks = {name: poses for name, poses in tracks.items() if len(poses) > 1 and np.isfinite(poses).all()}
    if survey and survey not in tracks:
        raise UserError(f"{model.path} has no route named {survey}: it has {', '.join(tracks) or 'none'}")
    return tracks[survey] if survey else next(reversed(tracks.values()), None)


def _spaced(poses: Array, spacing: float) -> Array:
    """Without the views at which the camera only turned."""
    kept = [0]
    for index, pose in enumerate(poses.tolist()):
        if math.dist(pose[:2], poses[kept[-1], :2]) >= spacing:
            kept.append(index)
    return poses[kept]


class Route:
    """Where base_link must go for a camera at `mount` to pass through the `cameras`."""

    def __init__(self, cameras: Array, mount: Position) -> None:
        east, north = gaussian_filter1d(np.gradient(cameras[:, :2], axis=0), SMOOTHING, axis=0, mode="nearest").T
        self.poses = moved(np.column_stack([cameras[:, :3], np.arctan2(north, east)]), np.negative(mount))
        steps = np.hypot(*np.diff(self.poses[:, :2], axis=0).T)
        self._along, self._spacing = np.append(0, np.cumsum(steps)), float(np.median(steps))
        self._columns = *self.poses[:, :2].T, np.unwrap(self.poses[:, 3])
        self._looking = cameras[:, 3]  # never interpolated: the survey has no view from within a swing of its camera
        # A part of the route that runs the other way is not the one that the boat is on.
        self._keys = view_keys(self.poses * (1, 1, 0, 1), STRAY * self._spacing)
        self._tree, self._last = KDTree(self._keys[:-1]), 0

    def deviation(self, pose: Array) -> Deviation:
        key = view_keys(pose * (1, 1, 0, 1), STRAY * self._spacing)
        window = np.arange(max(0, self._last - WINDOW), min(len(self._keys), self._last + WINDOW + 1))
        distances = np.linalg.norm(self._keys[window] - key, axis=1)
        distance, anywhere = self._tree.query(key)
        passed = distances.argmin() in (0, len(window) - 1)  # the boat is beyond the window, or the route
        stays = distances.min() < distance + (0 if passed else STRAY * self._spacing)
        self._last = int(window[distances.argmin()] if stays else anywhere)
        x, y, _, yaw = self.poses[self._last]
        along = self._along[self._last] + (pose[0] - x) * math.cos(yaw) + (pose[1] - y) * math.sin(yaw)
        x, y, yaw = (np.interp(along, self._along, column) for column in self._columns)
        left = (pose[1] - y) * math.cos(yaw) - (pose[0] - x) * math.sin(yaw)
        return Deviation(float(left), float(wrap(pose[3] - yaw)), float(wrap(pose[3] - self._looking[self._last])))
