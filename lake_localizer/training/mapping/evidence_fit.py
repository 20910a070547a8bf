"""Fit the calibration of the evidence to the right and the wrong matches that linking the surveys gave."""

from dataclasses import asdict

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.localization.keyframes.calibration import CHANCE_Z, Calibration
from lake_localizer.localization.keyframes.fine import MIN_INLIERS
from lake_localizer.training.mapping.placement import Placement

RIGHT_SPAN = 4.0  # the highest z-scores of right matches over the lowest, within one season
PRIOR_SAMPLES = 20  # the defaults count as so many
MEDIAN_CHI2 = 2.366  # of three degrees of freedom


def fit_calibration(placement: Placement) -> dict[str, float]:
    """Wrong matches' tails are fitted. Right ones depend on the season, so their z-scores are taken to be log-uniform
    about whatever is seen, and a season that the map has not seen still counts."""
    matches, usual = placement.store.matches, Calibration()
    wrong, right = matches[~matches["right"]], matches[matches["right"]]
    fitted = {}
    if len(wrong) >= PRIOR_SAMPLES and len(right):
        # Each wrong match is the best of many places. How often it is in the tail gives one place's chance.
        tail_z = max(float(np.median(wrong["z_score"])), CHANCE_Z[1] + 1)
        above = wrong["z_score"][wrong["z_score"] > tail_z]
        exponent = _pareto_exponent(above / tail_z, usual.z_exponent)
        chance = -np.log1p(-(len(above) + 1) / (len(wrong) + 2)) / np.median(wrong["places"])
        fitted = {
            "tail_z": tail_z,
            "z_exponent": exponent,
            "tail_log_ratio": max(0.5, -np.log(chance * exponent * np.log(RIGHT_SPAN))),
        }
        held = wrong["inliers"][wrong["inliers"] >= MIN_INLIERS]
        fitted["inlier_exponent"] = _pareto_exponent(held / MIN_INLIERS, usual.inlier_exponent)
    errors = {"coarse_scale": right["error"], "fine_scale": placement.solution.link_errors[placement.links["fine"]]}
    # Surveys of the map are the easy case, so they can widen a covariance but not narrow it.
    fitted |= {key: _scale(values[np.isfinite(values)]) for key, values in errors.items()}
    return {key: round(float(value), 4) for key, value in (asdict(usual) | fitted).items()}


def _pareto_exponent(ratios: Array, usual: float) -> float:
    """Hill's estimator, for samples over the start of their tail."""
    return float((len(ratios) + PRIOR_SAMPLES) / (np.log(ratios).sum() + PRIOR_SAMPLES / usual))


def _scale(errors: Array) -> float:
    return max(1.0, float(np.median(errors)) / MEDIAN_CHI2) if len(errors) >= PRIOR_SAMPLES else 1.0
