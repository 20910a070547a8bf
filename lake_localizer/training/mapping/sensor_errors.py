"""How good each survey's GPS and compass are, from how their labels differ where sight links them.

The variance of a difference is the sum of the two surveys' own, so three surveys tell each one's: the three-cornered
hat. Two that disagree share the blame in the ratio that they declared.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from lake_localizer.core.pose import Array, wrap
from lake_localizer.training.mapping.graph import GPS_MEMORY

FLOORS = np.array([0.02, 0.002])  # metres and radians: what lever arms and interpolation leave of a perfect sensor
MIN_LINKS = 5
SAME_RECEIVER_M = 1.0
MEDIAN_CHI2 = np.array([1.386, 0.455])  # of a position, and of a yaw


class SensorErrors(NamedTuple):
    sigmas: Array  # (nodes, 2), of position and yaw
    compared: dict[int, list[int]]  # for each survey, those with sensors of their own that it was compared with
    plausible: Array  # for each link, whether its nodes' labels can be that far off


def sensor_errors(nodes: Array, links: Array) -> SensorErrors:
    query, reference = nodes[links["query"]], nodes[links["reference"]]
    step = (links["offset"][:, 0] + 1j * links["offset"][:, 1]) * np.exp(1j * reference["label"][:, 3])
    east, north, _, turn = (query["label"] - reference["label"]).T
    squares = np.column_stack([abs(east + 1j * north - step) ** 2, wrap(turn - links["offset"][:, 2]) ** 2])
    noises = np.column_stack([links["covariance"][:, :2, :2].trace(axis1=1, axis2=2) / 2, links["covariance"][:, 2, 2]])

    count, receivers = nodes["survey"].max() + 1, _receivers(nodes)
    pairs = np.sort([query["survey"], reference["survey"]], 0).T
    independent = (receivers[pairs[:, 0]] != receivers[pairs[:, 1]]) & ~(query["averaged"] & reference["averaged"])
    keys = np.where(independent, pairs @ (count, 1), -1)
    groups = [rows for key in np.unique(keys[independent]) if len(rows := np.flatnonzero(keys == key)) >= MIN_LINKS]
    factors, compared = np.ones((count, 2)), {survey: [] for survey in range(count)}  # type: ignore[var-annotated]
    if groups:
        ends = pairs[[rows[0] for rows in groups]]
        stated = np.ones((count, 2))
        for survey in np.unique(ends):
            stated[survey] = np.median(nodes["sigmas"][nodes["survey"] == survey], 0).clip(FLOORS / 20, 1e2)
        places = [np.unique(query["label"][rows, :2] // (GPS_MEMORY[0] / 4), axis=0) for rows in groups]
        samples = np.array([1 + len(cells) / 4 for cells in places])
        measured = np.array([np.median(squares[rows], 0) for rows in groups]) / MEDIAN_CHI2
        noise = np.array([np.median(noises[rows], 0) for rows in groups])
        for axis in (0, 1):
            factors[:, axis] = _split(ends, measured[:, axis], noise[:, axis], stated[:, axis] ** 2, samples)
        for first, second in ends.tolist():
            compared[first].append(second)
            compared[second].append(first)
        factors[[not others for others in compared.values()]] = 1
    sigmas = np.maximum(nodes["sigmas"] * factors[nodes["survey"]], np.minimum(nodes["sigmas"], FLOORS))
    allowed = sigmas[links["query"], 0] ** 2 + sigmas[links["reference"], 0] ** 2 + noises[:, 0]
    # Surveys that share a receiver share its error, which must count once.
    sigmas *= np.sqrt(np.bincount(receivers)[receivers][nodes["survey"], None])
    return SensorErrors(sigmas, compared, squares[:, 0] < 25 * allowed + 1)


def _split(ends: Array, measured: Array, noise: Array, stated: Array, samples: Array) -> Array:
    """What each survey's stated sigma must be multiplied by: a factor that all share, times one of its own.

    The priors on both are heavy-tailed, since a sensor is either about as stated, or quite otherwise.
    """
    target = np.log(np.maximum(measured, noise / 4))

    def residuals(logs: Array) -> Array:
        variances = stated * np.exp(logs[0] + logs[1:])
        misfit = np.sqrt(samples / 2) * (np.log(variances[ends].sum(1) + noise) - target)
        return np.append(misfit, np.sign(logs) * np.sqrt(2 * np.log1p((logs / 0.5) ** 2)))

    # Start from what each survey's best agreement allows, so that no good survey starts as a bad one.
    excess = np.log(np.maximum(measured - noise, noise / 4) / stated[ends].sum(1))
    own = np.array([min(excess[(ends == survey).any(1)], default=excess.min()) for survey in range(len(stated))])
    starts = np.append(excess.min(), own - excess.min()), np.append(0, own.clip(0))
    best = min(
        (least_squares(residuals, start, bounds=(-40, 40), ftol=1e-6) for start in starts), key=lambda fit: fit.cost
    )
    logs = best.x
    if len(ends) == 1 or not (np.bincount(ends.ravel()) > 1).any():  # nothing tells the two of a pair apart
        for pair in ends:
            logs[1 + pair] = np.log((stated[pair] @ np.exp(logs[1 + pair])) / stated[pair].sum())
    return np.asarray(np.exp((logs[0] + logs[1:]) / 2))


def _receivers(nodes: Array) -> Array:
    """A number for each survey, which is the same for those that were at the same places at the same times."""
    surveys = np.unique(nodes["survey"][~nodes["averaged"] & (nodes["sigmas"][:, 0] >= FLOORS[0])]).tolist()
    parts, receivers = {each: nodes[nodes["survey"] == each] for each in surveys}, np.arange(nodes["survey"].max() + 1)
    for first, second in combinations(surveys, 2):
        one, other = sorted((parts[first], parts[second]), key=len)
        if (
            len(during := one[(one["stamp"] >= other["stamp"][0]) & (one["stamp"] <= other["stamp"][-1])])
            > len(one) / 2
        ):
            there = np.interp(during["stamp"], other["stamp"], other["label"][:, 0] + 1j * other["label"][:, 1])
            if np.median(abs(there - during["label"][:, 0] - 1j * during["label"][:, 1])) < SAME_RECEIVER_M:
                receivers[receivers == receivers[second]] = receivers[first]
    return receivers
