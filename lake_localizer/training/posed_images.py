"""`export`: localize each survey, and adjust its views and their points about those poses."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.estimate import Estimate, seconds_text
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import to_jpeg
from lake_localizer.core.pose import Array, is_new_view
from lake_localizer.evaluation.run import localize
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.keyframes.flow import Picture
from lake_localizer.localization.localizer import Localizer
from lake_localizer.surveys.survey import Survey
from lake_localizer.training.colmap import ColmapModel
from lake_localizer.training.mapping.reconstruction import anchored
from lake_localizer.training.mapping.tracks import CornerTracker

KIND = "export"
QUALITY = 95
MAX_ERROR_PX = 1.9
SIGMAS = {"fine": 0.05, "coarse": 0.5}  # of a position on the map, in keyframe spacings


@dataclass
class _Views:
    """Those of one survey through one lens."""

    tracker: CornerTracker = field(default_factory=CornerTracker)
    names: list[str] = field(default_factory=list)
    cameras: list[Pose3] = field(default_factory=list)
    sigmas: list[float] = field(default_factory=list)
    colours: list[Array] = field(default_factory=list)  # at each one's corners
    height: float = 0.0


def export_surveys(localizer: Localizer, surveys: list[Survey], folder: Path) -> list[tuple[int, int]]:
    """How many images and points each gave."""
    model, colmap, counts, names = localizer.model, ColmapModel(), [], set[str]()
    if model.manifest.method != "keyframes" or not model.manifest.lens:
        raise UserError(f"export needs a keyframes model that knows its lens, and {model.path} is none")
    for number, survey in enumerate(surveys, 1):
        name = re.sub(r"[^\w.-]|^\.", "_", survey.name)  # COLMAP's text format ends a name at a space
        while name.lower() in names:
            name += f"_{number}"
        names.add(name.lower())
        before = len(colmap.images), len(colmap.points)
        for lens, views in _write_views(localizer, survey, folder / "images", name).items():
            _add(colmap, lens, views)
        counts.append((len(colmap.images) - before[0], len(colmap.points) - before[1]))
    if not colmap.images:
        raise UserError(f"no frame of these surveys was placed on the map of {model.path}: check them with localize")
    colmap.write(folder / "sparse/0")
    return counts


def _write_views(localizer: Localizer, survey: Survey, folder: Path, name: str) -> dict[Lens, _Views]:
    found: dict[Lens, _Views] = {}
    manifest, last = localizer.model.manifest, None
    for frame, estimate in localize(localizer, survey, smooth=True, thorough=True):
        camera, lens = _camera(frame, estimate), frame.lens or manifest.lens
        if not (camera and lens and frame.mount and is_new_view(camera.planar.tolist(), last, manifest.spacing)):
            continue
        views, last = found.setdefault(lens.resized(frame.image.size()), _Views()), camera.planar.tolist()
        pixels = frame.image.decode()  # upright, since COLMAP does not heed EXIF
        views.names.append(f"{name}/{seconds_text(frame.stamp)}.jpg")
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / views.names[-1]).write_bytes(to_jpeg(pixels, QUALITY))
        corners = views.tracker.add(Picture.of(frame))
        column, row = (corners * (size := np.array(frame.image.size()))).astype(int).clip(0, size - 1).T
        views.colours.append(pixels[row, column, ::-1])
        views.cameras.append(camera)
        views.sigmas.append(SIGMAS[estimate.source] * manifest.spacing)
        views.height = frame.mount.position[2]
    return found


def _camera(frame: Frame, estimate: Estimate) -> Pose3 | None:
    if not (estimate.pose and estimate.attitude and frame.mount):
        return None
    tilt, roll = estimate.attitude
    return Pose3.of(frame.mount.camera_pose(estimate.pose), tilt, roll + frame.mount.roll)


def _add(colmap: ColmapModel, lens: Lens, views: _Views) -> None:
    covariances = np.square(views.sigmas)[:, None, None] * np.eye(3)
    all_tracks = views.tracker.tracks()
    found = anchored(all_tracks, views.cameras, covariances, lens, views.height)
    rotations, origins = (np.array(part)[found.tracks.keyframes] for part in zip(*found.cameras, strict=True))
    body = np.einsum("ni,nij->nj", found.positions[found.tracks.points] - origins, rotations)
    imaged = Optics(lens).project(body[:, 1:] / body[:, :1])
    errors = np.linalg.norm((imaged - found.tracks.pixels) * lens.size, axis=1)
    good = errors < MAX_ERROR_PX
    good &= np.bincount(found.tracks.points, good)[found.tracks.points] >= 2
    tracks, errors = found.tracks.take(good), errors[good]

    points, own = np.unique(tracks.points, return_inverse=True)
    ranks = np.arange(len(own)) - np.searchsorted(tracks.keyframes, tracks.keyframes)
    elements, first = np.column_stack([tracks.keyframes + len(colmap.images) + 1, ranks]), len(colmap.points) + 1
    for name, camera, rows in zip(views.names, found.cameras, tracks.by_keyframe(len(views.names)), strict=True):
        colmap.add_image(name, lens, camera, tracks.pixels[rows] * lens.size - 0.5, own[rows] + first)
    colours = np.concatenate(views.colours)[np.unique(all_tracks.points, return_index=True)[1]]
    groups = np.split(np.argsort(own, kind="stable"), np.cumsum(np.bincount(own)))[:-1]
    for point, rows in zip(points, groups, strict=True):
        colmap.add_point(found.positions[point], colours[point], float(errors[rows].mean()), elements[rows])
