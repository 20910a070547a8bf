"""All surveys in one robust factor graph, solved by GTSAM.

A node's state is x, y, yaw and the log of its reconstruction's scale. The factors are linearized here, a kind at a
time, since GTSAM has none for a drifting sensor and calling Python for each factor would take minutes.
"""

from typing import NamedTuple

import gtsam
import numpy as np
from scipy.ndimage import gaussian_filter1d

from lake_localizer.core.pose import SECOND, Array, wrap
from lake_localizer.localization.keyframes.flow import MIN_CORNERS

# Visual odometry's error in one step between keyframes that share TYPICAL_POINTS: of its length, yaw and log scale.
TYPICAL_POINTS, STEP_SIGMA, YAW_SIGMA, SCALE_SIGMA = 150, 0.02, 0.0006, 0.002
AHEAD = 3.0  # times that error of scale, for a step along the optical axis, which shows little parallax
BENT = 15.0  # times those errors, where the odometry was seen to bend
# A sensor's error is a Gauss-Markov process: it forgets itself over so many metres, and so many seconds.
GPS_MEMORY, COMPASS_MEMORY = (100.0, 1000.0), (100.0, 200.0)
# What is constant for a survey: clock lag (s) left after `find_lag`, compass bias (in its sigmas), and what a wrong
# lens does to the odometry: yaw per step and per radian turned, and log scale per step and per radian of a bend.
SURVEY_SIGMAS = np.array([0.05, 1.5, 2e-4, 0.005, 1e-3, 0.05])
# A bend also makes the log scale less sure: per radian, as a mean over so many steps.
BEND_SIGMA, BEND_STEPS = 0.15, 7
CAUCHY_WIDTHS = (300.0, 30.0, 10.0, 3.0, 3.0, 3.0)  # in sigmas, round by round, so that a poor start marks no outlier
MAX_SIGMA = 1e3  # radians, for a yaw that is not known
SURVEY_KEY = 1 << 40


class Solution(NamedTuple):
    states: Array  # (nodes, 4)
    surveys: dict[int, Array]  # as in SURVEY_SIGMAS
    link_errors: Array  # squared, in sigmas
    scales: Array  # metres per unit of depth
    slips: Array  # metres by which the step to each node differs from the odometry's
    tree: "gtsam.GaussianBayesTree"

    def covariances(self, nodes: Array) -> Array:
        return np.reshape([self.tree.marginalCovariance(node)[:3, :3] for node in nodes.tolist()], (-1, 3, 3))


def followed(nodes: Array) -> Array:
    """Whether odometry ties each node to the one before."""
    return np.asarray(nodes["shared"] >= MIN_CORNERS)


def solve(nodes: Array, chosen: Array, links: Array, sigmas: Array) -> Solution:
    """For the `chosen` nodes, by whose rank the links and the result count. `sigmas` are those of all labels."""
    chain = _Chain(nodes, chosen, sigmas)
    states = np.column_stack([chain.labels, np.zeros(len(chosen))])
    numbers, own = np.unique(chain.surveys, return_inverse=True)
    constants = np.zeros((len(numbers), len(SURVEY_SIGMAS)))
    whiten = np.linalg.cholesky(np.linalg.inv(links["covariance"])).swapaxes(1, 2)
    units = [gtsam.noiseModel.Unit.Create(size) for size in range(9)]
    ordering = None
    for width in CAUCHY_WIDTHS:
        graph = gtsam.GaussianFactorGraph()
        for key, constant in enumerate(constants, SURVEY_KEY):
            graph.add(key, np.diag(1 / SURVEY_SIGMAS), -constant / SURVEY_SIGMAS, units[len(constant)])
        rows = chain.linearized(states, constants[own], width)
        for node, (row, key, first) in enumerate(zip(rows, (own + SURVEY_KEY).tolist(), chain.first, strict=True)):
            if first:
                graph.add(node, row[:, 4:8], key, row[:, 8:-1], row[:, -1], units[8])
            else:
                graph.add(node - 1, row[:, :4], node, row[:, 4:8], key, row[:, 8:-1], row[:, -1], units[8])
        rows, errors = _linearized_links(links, whiten, states, width)
        for row, reference, query in zip(rows, links["reference"].tolist(), links["query"].tolist(), strict=True):
            graph.add(reference, row[:, :4], query, row[:, 4:8], row[:, -1], units[3])
        ordering = ordering or gtsam.Ordering.ColamdGaussianFactorGraph(graph)
        tree = graph.eliminateMultifrontal(ordering)
        steps = tree.optimize().vector()
        states += steps[: states.size].reshape(states.shape).clip((-np.inf, -np.inf, -1, -1), (np.inf, np.inf, 1, 1))
        constants += steps[states.size :].reshape(constants.shape)
    return Solution(
        states,
        dict(zip(numbers.tolist(), constants, strict=True)),
        errors,
        chain.scales(states),
        chain.slips(states),
        tree,
    )


def relative(poses: Array, origins: Array) -> Array:
    """Forward, left and turn from each origin. All are x, y and yaw."""
    step = ((poses[:, 0] - origins[:, 0]) + 1j * (poses[:, 1] - origins[:, 1])) * np.exp(-1j * origins[:, 2])
    return np.column_stack([step.real, step.imag, wrap(poses[:, 2] - origins[:, 2])])


class _Chain:
    """A factor for each node, with the node before and their survey: odometry, GPS, compass, and a prior on scale."""

    def __init__(self, nodes: Array, chosen: Array, sigmas: Array) -> None:
        picked = nodes[chosen]
        self.labels, self.surveys, self._velocities = (
            picked["label"][:, [0, 1, 3]],
            picked["survey"],
            picked["velocity"],
        )
        self.first = np.diff(self.surveys, prepend=-1) != 0

        def summed(values: Array) -> Array:
            return np.diff(np.cumsum(values)[chosen], prepend=0)

        self._counts, variance = (
            summed(np.ones(len(nodes))),
            summed(TYPICAL_POINTS / nodes["shared"].clip(1) * np.where(nodes["bent"], BENT**2, 1)),
        )
        self._steps = relative(picked["odometry"], np.roll(picked["odometry"], 1, 0))
        length, tied = np.hypot(*self._steps[:, :2].T), (summed(~followed(nodes)) == 0) & ~self.first
        usual = np.median(length[tied] / self._counts[tied]) if tied.any() else 1.0
        self._usual = usual
        # Over several steps, the errors of yaw and scale move the end too.
        stride = np.maximum(length / self._counts, usual)
        slip = np.hypot(STEP_SIGMA * stride, SCALE_SIGMA * length * (self._counts > 1) / 2) + 1e-6
        spreads = np.column_stack([slip, slip, *np.tile([[YAW_SIGMA], [SCALE_SIGMA]], len(slip))])
        spreads *= np.sqrt(variance)[:, None]
        spreads[:, 3] *= np.maximum(1, AHEAD * abs(self._steps[:, 0]) / np.maximum(length, usual))
        turns = wrap(np.diff(nodes["odometry"][:, 2], prepend=0)) * followed(nodes)
        bends = abs(gaussian_filter1d(turns, BEND_STEPS / 2))
        self._bends, spreads[:, 3] = summed(bends), np.hypot(spreads[:, 3], BEND_SIGMA * np.sqrt(summed(bends**2)))
        self._odometry_weights = tied[:, None] / spreads

        travel = np.where(tied, length, np.hypot(*np.diff(self.labels[:, :2], axis=0, prepend=0).T)) + usual / 10
        seconds = abs(np.diff(picked["stamp"], prepend=0)) / SECOND
        memories = np.array([GPS_MEMORY, GPS_MEMORY, COMPASS_MEMORY])
        kept = np.exp(-travel[:, None] / memories[:, 0] - seconds[:, None] / memories[:, 1]) * ~self.first[:, None]
        self._sigmas = np.minimum(sigmas[chosen][:, [0, 0, 1]], MAX_SIGMA)
        # Each error is in its own sigmas, so that a fix that is declared poor does not taint the good one after it.
        self._own, self._before = (each / np.sqrt(1 - kept**2) for each in (1 / self._sigmas, kept))
        self._before /= np.roll(self._sigmas, 1, 0)

    def scales(self, states: Array) -> Array:
        """Those that make the two steps beside each node as long in its reconstruction as in the map."""
        tied, solved = self._odometry_weights[:, 0] > 0, np.exp(states[:, 3])
        lengths = np.hypot(*np.diff(states[:, :2], axis=0, prepend=0).T), np.hypot(*self._steps[:, :2].T)
        mapped, own = (each * tied + np.append((each * tied)[1:], 0) for each in lengths)
        prior = self._usual / 5  # so that a camera that only turns keeps the solved scale
        return np.asarray(solved * ((mapped + prior) / (own * solved + prior)).clip(0.8, 1.25))

    def slips(self, states: Array) -> Array:
        residuals = _between(np.roll(states, 1, 0), states, self._steps)[1]
        return np.asarray(np.hypot(*residuals[:, :2].T) * (self._odometry_weights[:, 0] > 0))

    def linearized(self, states: Array, constants: Array, width: float) -> Array:
        """(nodes, 8, 15): the whitened Jacobians by the node before, the node and the survey, and the right side."""
        before, rows = np.roll(states, 1, 0), np.zeros((len(states), 8, 15))
        lag, bias, yaw_drift, turn_gain, scale_drift, bend_gain = constants.T
        rows[:, :3, :8], rows[:, :3, -1] = _between(before, states, self._steps, width)
        rows[:, 2, -1] += yaw_drift * self._counts + turn_gain * self._steps[:, 2]
        rows[:, 2, 10], rows[:, 2, 11] = -self._counts, -self._steps[:, 2]
        rows[:, 3, 3], rows[:, 3, 7], rows[:, 3, 12], rows[:, 3, 13] = -1, 1, -self._counts, -self._bends
        rows[:, 3, -1] = before[:, 3] - states[:, 3] + scale_drift * self._counts + bend_gain * self._bends
        rows[:, :4] *= self._odometry_weights[..., None]

        sensors = np.zeros((len(states), 3, 15))
        sensors[:, :, 4:7], sensors[:, :2, 8], sensors[:, 2, 9] = (
            np.eye(3),
            -self._velocities,
            self._sigmas[:, 2] % MAX_SIGMA,
        )
        sensors[:, :2, -1] = self.labels[:, :2] + lag[:, None] * self._velocities - states[:, :2]
        sensors[:, 2, -1] = wrap(self.labels[:, 2] - bias * sensors[:, 2, 9] - states[:, 2])
        earlier = np.roll(sensors, 1, 0)
        earlier[..., :4], earlier[..., 4:8] = earlier[..., 4:8], 0
        rows[:, 4:7] = sensors * self._own[..., None] - earlier * self._before[..., None]

        # Where they clash, a sensor or a link is likelier to be wrong than the odometry.
        for kind, trust in ((rows[:, :4], 3), (rows[:, 4:6], 1), (rows[:, 6:7], 1)):
            kind *= _cauchy((kind[..., -1] ** 2).sum(1), trust * width)
        # A reconstruction is roughly to scale. This holds one that nothing else measures.
        loose = np.where(self._odometry_weights[:, 0] > 0, 1e-3, 1.0)
        rows[:, 7, 7], rows[:, 7, -1] = loose, -loose * states[:, 3]
        return rows


def _between(origins: Array, states: Array, offsets: Array, width: float = 0.0) -> tuple[Array, Array]:
    """The Jacobian by both states, and the right side, for offsets in each origin's own axes and depth units."""
    back = np.exp(-origins[:, 3] - 1j * origins[:, 2])
    step = ((states[:, 0] - origins[:, 0]) + 1j * (states[:, 1] - origins[:, 1])) * back
    measured = offsets[:, 0] + 1j * offsets[:, 1]
    # While the states are still the labels, a jump in those must not pass for a change of scale.
    lever = measured if width > CAUCHY_WIDTHS[2] else step
    columns = np.column_stack([-back, -1j * back, -1j * lever, -lever, back, 1j * back, 0 * back, 0 * back])
    turn = np.broadcast_to([0.0, 0, -1, 0, 0, 0, 1, 0], columns.shape)
    residuals = [(measured - step).real, (measured - step).imag, wrap(offsets[:, 2] - states[:, 2] + origins[:, 2])]
    return np.stack([columns.real, columns.imag, turn], 1), np.column_stack(residuals)


def _linearized_links(links: Array, whiten: Array, states: Array, width: float) -> tuple[Array, Array]:
    jacobians, residuals = _between(states[links["reference"]], states[links["query"]], links["offset"], width)
    rows = whiten @ np.concatenate([jacobians, residuals[..., None]], 2)
    errors = (rows[..., -1] ** 2).sum(1)
    return rows * _cauchy(errors, width), errors


def _cauchy(errors: Array, width: float) -> Array:
    return np.asarray((1 + errors / width**2) ** -0.5)[:, None, None]
