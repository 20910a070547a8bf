"""One encoded survey as nodes and keyframes, in its own reconstruction."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.pose import SECOND, Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.rotations import angles_of
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.keyframes.encoder import GRID, PATCH_CENTRES
from lake_localizer.localization.keyframes.keyframe_map import CORNERS
from lake_localizer.localization.model import Blobs, TrainingSurvey
from lake_localizer.training.labels import Labelled
from lake_localizer.training.mapping.bending import bent
from lake_localizer.training.mapping.bundle import SWAY
from lake_localizer.training.mapping.graph import SURVEY_SIGMAS, followed
from lake_localizer.training.mapping.lag import find_lag, labels_at
from lake_localizer.training.mapping.lens_fit import fit_lens, most_turning
from lake_localizer.training.mapping.levelling import usual_attitude
from lake_localizer.training.mapping.reconstruction import Reconstruction, anchored, reconstruct
from lake_localizer.training.mapping.store import NODE, Keyframes, Store
from lake_localizer.training.mapping.tracks import Tracks

LISTED_SIGMA_M = 0.02  # of a pose from a depth camera, as that of its colour camera
MAX_LEVELLINGS = 4  # a reconstruction leans toward the tilt that it started from
CLOCK_SIGMA_M = 0.35  # of travel, by which clocks that were matched by their motion may still differ
PATCH_REACH = 1.3  # patches within which a corner lends a patch its depth


def survey_map(
    array: Callable[[str], Array], descriptors: Array, labelled: Labelled, number: int, record: TrainingSurvey
) -> Store:
    """`array` reads what `encode_survey` wrote. The lag and the check of the lens go into the record's figures."""
    given = labelled.attitudes(rows := array("rows"), array("tilts"))
    attitudes = np.nan_to_num(given)
    count, tracks = len(rows), Tracks(*(array(f"track_{name}") for name in ("keyframes", "points", "pixels")))
    nodes = np.zeros(count, NODE)
    nodes["survey"], nodes["stamp"], nodes["label"] = number, labelled.stamps[rows], labelled.cameras[rows]
    nodes["sigmas"], nodes["brightness"] = labelled.sigmas()[rows], array("brightness")
    keyframes = Keyframes(
        poses=nodes["label"].copy(),
        attitudes=attitudes.copy(),
        covariances=np.zeros((count, 3, 3)),
        scales=np.ones(count),
        surveys=nodes["survey"].copy(),
        descriptors=descriptors,
        points=np.full((count, len(PATCH_CENTRES), 3), np.nan, np.float16),
        corners=np.full((count, CORNERS, 4), np.nan, np.float32),
        images=Blobs.read(array, "images"),
        nodes=np.arange(count),
        likeness=np.zeros(count),
        thumbnails=Blobs.read(array, "thumbnails"),
    )
    if len(tracks.points) and (lens := labelled.view):
        sensors, height = labelled.survey.reference().sensors, float(np.median(array("heights")))
        listed = labelled.survey.reference().attitudes is not None
        found = (_anchored if listed else _reconstructed)(nodes, tracks, attitudes, lens, height)
        for _ in range(MAX_LEVELLINGS if np.isnan(given).any() else 0):
            level = usual_attitude(found.cameras, nodes["label"], followed(nodes))
            if abs(level - attitudes).max() < SWAY / 3:
                break
            attitudes[:] = keyframes.attitudes[:] = level
            found = _reconstructed(nodes, tracks, attitudes, lens, height)
        if sensors:
            record.figures["lag_s"] = _remove_lag(nodes, labelled)
        nodes["bent"] = bent(nodes, record.has_headings)
        if record.has_headings and nodes["bent"].any():
            found = _reconstructed(nodes, tracks, attitudes, lens, height)
        record.figures["bent"] = float(nodes["bent"].mean())
        _add_geometry(keyframes, found, lens)
        stretch = most_turning(nodes["label"])
        part = (
            tracks.between(stretch.start, stretch.stop),
            nodes["label"][stretch],
            attitudes[stretch],
            nodes["sigmas"][stretch, 1],
        )
        if not record.lens_estimated and lens.model == "plumb_bob" and (fit := fit_lens(*part, lens, rounds=2)):
            record.figures["focal_ratio"] = fit.lens.fx / lens.fx
    # Without a heading, only the odometry can tell which way a keyframe looks.
    tied = followed(nodes) | np.append(followed(nodes)[1:], False)
    return Store.of(nodes, keyframes.take(tied | labelled.aimed[rows]))


def _reconstructed(nodes: Array, tracks: Tracks, attitudes: Array, lens: Lens, height: float) -> Reconstruction:
    """It also fills in the nodes' odometry."""
    found = reconstruct(
        tracks, nodes["label"], attitudes, lens, height, nodes["bent"] & np.isfinite(nodes["sigmas"][:, 1])
    )
    nodes["odometry"], nodes["shared"] = [camera.planar[[0, 1, 3]] for camera in found.cameras], found.shared
    return found


def _anchored(nodes: Array, tracks: Tracks, attitudes: Array, lens: Lens, height: float) -> Reconstruction:
    """For labels with all six degrees of freedom, which are then their own odometry."""
    cameras = [Pose3.of(label, *angles) for label, angles in zip(nodes["label"], attitudes, strict=True)]
    found = anchored(tracks, cameras, np.tile(LISTED_SIGMA_M**2 * np.eye(3), (len(nodes), 1, 1)), lens, height)
    nodes["odometry"], nodes["shared"] = nodes["label"][:, [0, 1, 3]], found.shared
    nodes["sigmas"][:, 0] = LISTED_SIGMA_M
    return found


def _add_geometry(keyframes: Keyframes, found: Reconstruction, lens: Lens) -> None:
    centres = np.column_stack([np.ones(len(PATCH_CENTRES)), Optics(lens).unproject(PATCH_CENTRES)])
    for index, (camera, rows) in enumerate(
        zip(found.cameras, found.tracks.by_keyframe(len(found.cameras)), strict=True)
    ):
        if not len(rows):
            continue
        pixels, inverse_depths = found.tracks.pixels[rows], found.inverse_depths[rows]
        keyframes.corners[index, : len(rows)] = np.column_stack([pixels, inverse_depths, found.sigmas[rows]])
        keyframes.attitudes[index] = attitude = angles_of(camera.rotation)[1:]
        distances, near = KDTree(pixels * GRID).query(PATCH_CENTRES * GRID, 3, distance_upper_bound=PATCH_REACH)
        # The middle one of three corners, so that a patch at an edge gets a depth that something has.
        lent = np.append(inverse_depths, np.nan)[near]
        lent = np.where(np.isfinite(distances[:, 2]), np.sort(lent, 1)[:, 1], lent[:, 0])
        level = centres @ camera.of(np.zeros(4), *attitude).rotation.T
        ahead = np.where(level[:, :1] > 0.1, level[:, :1], np.nan)
        keyframes.points[index] = np.column_stack([level[:, 1:], lent]) / ahead


def _remove_lag(nodes: Array, labelled: Labelled) -> float:
    order = np.argsort(labelled.stamps, kind="stable")
    at, times = ((stamps - labelled.stamps[0]) / SECOND for stamps in (nodes["stamp"], labelled.stamps[order]))
    labels, gap = (
        labelled.cameras[order],
        3 * max(labelled.survey.settings.gps.max_gap_s, np.median(np.diff(times)) if len(times) > 1 else 0),
    )
    reference = labelled.survey.reference()
    compass, expected = "compass" in reference.sensors, reference.clock_estimated
    lag = find_lag(at, nodes["odometry"], followed(nodes), times, labels, compass, expected)
    later, earlier = (labels_at(at + lag + half, times, labels, gap)[:, :2] for half in (0.5, -0.5))
    nodes["velocity"] = np.nan_to_num(later - earlier)
    if lag:
        shifted = labels_at(at + lag, times, labels, gap)
        known = np.isfinite(shifted).all(1)
        nodes["label"][known] = shifted[known]
        nodes["sigmas"][~known] += (abs(lag) * np.hypot(*nodes["velocity"].T).max(), 1.0)
    if expected:
        nodes["velocity"] *= CLOCK_SIGMA_M / SURVEY_SIGMAS[0] / max(np.median(np.hypot(*nodes["velocity"].T)), 0.01)
    return lag
