"""What a match says: its log-likelihood ratio and its covariance. Building a map fits these numbers to that map."""

from dataclasses import dataclass

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.localization.filter.mixture import MISS
from lake_localizer.localization.keyframes.coarse import CoarseFit
from lake_localizer.localization.keyframes.fine import FineFit

# A z-score is in the spread of chance matches, so the best of a place's few keyframes is within these by chance.
CHANCE_Z = (2.0, 3.3)
CHANCE_INLIERS = 14
SHARED_ANGLE, CHANGED_ANGLE = (
    0.002,
    0.035,
)  # radians that a whole coarse fit is off: always, and if no patch is an inlier
USUAL_INLIER_SHARE = 0.5  # of corners, within one season
CORRELATED_CORNERS = 2.0  # that lie on one thing, and sway with it
MAX_LOG_RATIO = 20.0


@dataclass(frozen=True)
class Calibration:
    """The defaults serve a map of one survey. Wrong matches' z-scores and inlier counts have Pareto tails."""

    tail_z: float = 5.0  # where that tail starts
    tail_log_ratio: float = 2.0  # of a match with that z-score
    z_exponent: float = 4.0
    inlier_exponent: float = 7.0
    coarse_scale: float = 1.0
    fine_scale: float = 1.0

    def coarse_log_ratios(self, z_scores: Array) -> Array:
        tail = self.z_exponent * np.log(np.maximum(z_scores / self.tail_z, 1))
        bulk = np.interp(
            np.log(np.maximum(z_scores, 1)), np.log([*CHANCE_Z, self.tail_z]), (MISS, 0, self.tail_log_ratio)
        )
        return np.asarray(np.minimum(bulk + tail, MAX_LOG_RATIO))

    def fine_log_ratio(self, fit: FineFit) -> float:
        return min(self.inlier_exponent * float(np.log(len(fit.pixels) / CHANCE_INLIERS)), MAX_LOG_RATIO)

    def coarse_covariances(self, fit: CoarseFit, inverse_depth: float) -> tuple[Array, Array]:
        """The error that is new with each view, and that which all views of the place share."""
        variance = (SHARED_ANGLE + CHANGED_ANGLE * (1 - fit.inlier_share)) ** 2
        shared = variance * np.diag([inverse_depth**-2, inverse_depth**-2, 1 / 4])
        return self.coarse_scale * fit.covariance, self.coarse_scale * shared

    def fine_covariances(self, fit: FineFit) -> tuple[Array, Array]:
        """As `coarse_covariances`. Where few corners hold, the scene has changed, and those that do may have moved."""
        shared = self.fine_scale * fit.covariance * max(1.0, USUAL_INLIER_SHARE / fit.inlier_share) ** 2
        return CORRELATED_CORNERS * shared, shared + fit.spread
