"""Put the keyframes where the graph has them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from lake_localizer.core.pose import Array, wrap
from lake_localizer.geometry.gaussians import PLANAR
from lake_localizer.training.mapping import graph
from lake_localizer.training.mapping.sensor_errors import FLOORS, MEDIAN_CHI2, SensorErrors, sensor_errors
from lake_localizer.training.mapping.store import Store

RETIRED_STRIDE = 40  # of the nodes whose keyframes were thinned out, every so many stay in the graph
SMOOTH_DRIFT = 1.5  # a GPS drifts more smoothly than its model, so odometry removes less of its variance
OBSERVED_SHARE = 0.5  # of a GPS's error, at least this much shows against one survey's odometry
SETTLED = 0.9  # a sigma that would shrink by less than this factor stays


class Placement(NamedTuple):
    store: Store
    chosen: Array  # the nodes that were solved for
    solution: graph.Solution
    links: Array  # those that were used
    errors: SensorErrors


def place(store: Store, with_covariances: bool = True) -> Placement:
    """A survey's GPS goes on counting after its keyframes are gone, but through fewer nodes."""
    nodes, keyframes = store.nodes, store.keyframes
    aimless = np.isnan(nodes["label"][:, 3])
    nodes = nodes.copy()
    nodes["label"][aimless, 3] = 0
    errors = sensor_errors(nodes, store.links)
    starts = np.flatnonzero(np.diff(nodes["survey"], prepend=-1))
    ranks = np.arange(len(nodes)) - np.repeat(starts, np.diff(starts, append=len(nodes)))
    chosen = np.union1d(keyframes.nodes, np.flatnonzero(ranks % RETIRED_STRIDE == 0))
    links = _between_chosen(store.links[errors.plausible], nodes, chosen)

    # A GPS that no other checks is trusted the more, the better the odometry agrees with it. Its covariance stays.
    sigmas, surveys = errors.sigmas.copy(), nodes["survey"][chosen]
    for _ in range(6):
        solution, before = graph.solve(nodes, chosen, links, sigmas), sigmas.copy()
        squares = ((nodes["label"][chosen, :2] - solution.states[:, :2]) ** 2).sum(1) / sigmas[chosen, 0] ** 2
        for survey in (survey for survey in np.unique(surveys) if not errors.compared[survey]):
            own = nodes["survey"] == survey
            share = np.sqrt(np.median(squares[surveys == survey]) / MEDIAN_CHI2[0]) / OBSERVED_SHARE
            if share < SETTLED and graph.followed(nodes[own]).any():
                sigmas[own, 0] = np.maximum(sigmas[own, 0] * share, np.minimum(sigmas[own, 0], FLOORS[0]))
        if (sigmas == before).all():
            break

    rows = np.searchsorted(chosen, keyframes.nodes)
    x, y, yaw, _ = solution.states[rows].T
    poses = np.column_stack(
        [x, y, nodes["label"][keyframes.nodes, 2], np.where(aimless[keyframes.nodes], np.nan, wrap(yaw))]
    )
    keyframes = replace(keyframes, poses=poses, scales=solution.scales[rows])
    if with_covariances:
        unchecked = (before != errors.sigmas).any()
        honest = graph.solve(nodes, chosen, links, errors.sigmas) if unchecked else solution
        covariances = SMOOTH_DRIFT * honest.covariances(rows)
        # Where the two solutions differ, either may be the better one.
        apart = (honest.states - solution.states)[rows, :3]
        # Labels that are taken as exact are no better than their agreement with the images.
        covariances += uniform_filter1d(solution.slips**2, 5)[rows, None, None] * np.diag([0.5, 0.5, 0])
        keyframes = replace(keyframes, covariances=covariances + apart[:, :, None] * apart[:, None])
    return Placement(replace(store, keyframes=keyframes), chosen, solution, links, errors)


def routes(placement: Placement) -> Array:
    """(nodes, 5): the survey and the pose of every node, also of those whose keyframes were thinned out."""
    nodes, chosen, states = placement.store.nodes, placement.chosen, placement.solution.states
    labels, segments, numbers = (
        np.nan_to_num(nodes["label"][:, PLANAR]),
        np.cumsum(~graph.followed(nodes)),
        np.arange(len(nodes)),
    )

    def carried_from(ranks: Array) -> Array:
        """By the odometry, or else by the labels."""
        steps = graph.relative(nodes["odometry"], nodes["odometry"][chosen[ranks]])
        steps[:, :2] *= np.exp(states[ranks, 3:])
        tied = (segments == segments[chosen[ranks]])[:, None]
        return np.where(tied, _composed(states[ranks, :3], steps), labels + states[ranks, :3] - labels[chosen[ranks]])

    before = np.searchsorted(chosen, numbers, "right") - 1
    after = np.minimum(before + 1, len(chosen) - 1)
    share = (numbers - chosen[before]) / (chosen[after] - chosen[before]).clip(1)
    share *= (after > before) & (nodes["survey"][chosen[after]] == nodes["survey"])
    first = carried_from(before)
    apart = carried_from(after) - first
    apart[:, 2] = wrap(apart[:, 2])
    x, y, yaw = (first + share[:, None] * apart).T
    return np.column_stack([nodes["survey"], x, y, nodes["label"][:, 2], wrap(yaw) + 0 * nodes["label"][:, 3]])


def _between_chosen(links: Array, nodes: Array, chosen: Array) -> Array:
    """The links, each moved along the odometry to the nearest chosen nodes, and numbered by their ranks."""
    links, segments, odometry = links.copy(), np.cumsum(~graph.followed(nodes)), nodes["odometry"]
    ranks = np.rint(np.interp(np.arange(len(nodes)), chosen, np.arange(len(chosen)))).astype(int)
    query, reference = links["query"].copy(), links["reference"].copy()
    new_query, new_reference = chosen[ranks[query]], chosen[ranks[reference]]
    usable = (segments[query] == segments[new_query]) & (segments[reference] == segments[new_reference])
    steps = abs(query - new_query) + abs(reference - new_reference)
    seen = _composed(odometry[reference], links["offset"])
    seen = _composed(seen, graph.relative(odometry[new_query], odometry[query]))
    links["offset"] = graph.relative(seen, odometry[new_reference])
    # The two reconstructions' scales may differ by a few percent.
    slip = 0.03 * sum(
        np.hypot(*(odometry[a] - odometry[b])[:, :2].T) for a, b in ((query, new_query), (reference, new_reference))
    )
    links["covariance"] += np.column_stack([slip**2, slip**2, steps * graph.YAW_SIGMA**2])[..., None] * np.eye(3)
    links["query"], links["reference"] = ranks[query], ranks[reference]
    # Links that were moved to the same node say much the same, so only the least moved one stays.
    order = np.flatnonzero(usable & (new_query != new_reference))
    order = order[np.argsort(steps[order], kind="stable")]
    retired = np.where(query != new_query, new_query, new_reference)[order]
    keys = np.where(steps[order] > 0, retired * 2 + (query != new_query)[order], -1 - order)
    return links[np.sort(order[np.unique(keys, return_index=True)[1]])]


def _composed(poses: Array, offsets: Array) -> Array:
    step = (offsets[:, 0] + 1j * offsets[:, 1]) * np.exp(1j * poses[:, 2])
    return np.asarray(poses + np.column_stack([step.real, step.imag, offsets[:, 2]]))
