"""The graph of a format 1 model, which stored only its result."""

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.pose import view_keys
from lake_localizer.geometry.gaussians import PLANAR
from lake_localizer.localization.keyframes.keyframe_map import CORNERS
from lake_localizer.localization.model import Model
from lake_localizer.training.mapping.graph import TYPICAL_POINTS, relative
from lake_localizer.training.mapping.store import LINK, NODE, Keyframes, Store

ROUGH = TYPICAL_POINTS // 10  # its routes' shapes come from sensors, and count as odometry with so few points
LINK_SIGMAS = np.array([0.1, 0.1, 0.01])  # how well its surveys were aligned
NEAR = 4.0  # keyframe spacings


def store_of_format_1(model: Model) -> Store:
    """Every factor agrees exactly with the stored poses, so they move only for a survey that is added."""
    keyframes, spacing = Keyframes.read(model.array), model.manifest.spacing
    keyframes.corners = np.full((len(keyframes.poses), CORNERS, 4), np.nan, np.float32)
    poses, surveys, votes = np.nan_to_num(keyframes.poses), keyframes.surveys, model.array("votes")
    nodes = np.zeros(len(poses), NODE)
    nodes["survey"], nodes["label"], nodes["odometry"], nodes["averaged"] = (
        surveys,
        keyframes.poses,
        poses[:, PLANAR],
        True,
    )
    nodes["stamp"] = np.array([each.spans[0][0] for each in model.manifest.surveys])[surveys]
    # Each survey at a place brings the same mean again.
    passes = np.minimum(votes, model.manifest.settings.keyframes.looks)
    nodes["sigmas"] = np.maximum(model.array("label_sigmas") * np.sqrt(passes[:, None]), 1e-3)
    has_depths = np.isfinite(keyframes.inverse_depths)
    steps = np.linalg.norm(np.diff(poses[:, :2], axis=0, prepend=np.inf), axis=1)
    nodes["shared"] = ROUGH * ((steps < NEAR * spacing) & (np.diff(surveys, prepend=-1) == 0) & has_depths)

    keys, pairs = view_keys(poses, 2 * NEAR * spacing), [np.empty((0, 2), int)]
    for survey in np.unique(surveys)[1:]:
        own, earlier = np.flatnonzero((surveys == survey) & (votes > 1)), np.flatnonzero(surveys < survey)
        distances, nearest = KDTree(keys[earlier]).query(keys[own])
        pairs.append(np.column_stack([own, earlier[nearest]])[distances < NEAR * spacing])
    query, reference = np.vstack(pairs).T
    links = np.zeros(len(query), LINK)
    links["query"], links["reference"], links["covariance"] = query, reference, np.diag(LINK_SIGMAS**2)
    links["offset"] = relative(nodes["odometry"][query], nodes["odometry"][reference])
    empty = Store.of(nodes, keyframes)
    return Store(nodes, links, empty.matches, keyframes, empty.spare)
