"""What the graph says of each survey's sensors."""

import math

import numpy as np

from lake_localizer.core.pose import Array, wrap
from lake_localizer.localization.model import TrainingSurvey
from lake_localizer.training.mapping.placement import Placement
from lake_localizer.training.mapping.sensor_errors import FLOORS

FAULTY = 2.5  # times the stated sigma; ordinary drift stays below it
WORTH_NAMING = np.array([0.3, 0.05])  # metres and radians
MIN_LAG_S = 0.5
JUMP, MIN_JUMPED = 6.0, 3  # stated sigmas, and keyframes
WRONG_LENS = 0.06  # the share by which an estimate of a right focal length may be off
MEASURED = ("lag_s", "bent", "focal_ratio")  # the figures that come from the survey alone


def judge(placement: Placement, surveys: list[TrainingSurvey]) -> None:
    """Set the verdict, the reason and the figures of every survey that has nodes."""
    nodes, states = placement.store.nodes[placement.chosen], placement.solution.states
    faulty = {}
    for number in np.unique(nodes["survey"]).tolist():
        own, record = nodes["survey"] == number, surveys[number]
        stated, fitted = (
            np.median(each[own], 0) for each in (nodes["sigmas"], placement.errors.sigmas[placement.chosen])
        )
        offsets, turns = nodes["label"][own, :2] - states[own, :2], wrap(nodes["label"][own, 3] - states[own, 2])
        turns = turns if record.has_headings else np.full_like(turns, np.nan)
        distances, stated = np.hypot(*offsets.T), np.maximum(stated, FLOORS)
        figures = {
            "matched": _matched(placement, number),
            "gps_off_m": np.median(distances),
            "gps_worst_m": distances.max(),
        }
        figures |= dict(zip(("gps_offset_east_m", "gps_offset_north_m"), offsets.mean(0), strict=True))
        figures |= {"gps_sigma_m": fitted[0], "compass_off_deg": np.degrees(np.median(abs(turns)))}
        figures["compass_bias_deg"] = np.degrees(np.median(turns))
        kept = {key: round(record.figures[key], 4) for key in MEASURED if key in record.figures}
        record.figures = kept | {key: round(float(value), 4) for key, value in figures.items() if math.isfinite(value)}
        off = np.array([np.median(distances) / 1.18, np.nan_to_num(np.median(abs(turns))) / 0.67])  # as sigmas
        jumped = int((distances > np.maximum(JUMP * nodes["sigmas"][own, 0], 10 * WORTH_NAMING[0])).sum())
        faulty[number] = (off > FAULTY * stated) & (off > WORTH_NAMING) & ~nodes["averaged"][own].any(), jumped
    for number, (bad, jumped) in faulty.items():
        compared = placement.errors.compared[number]
        undecided = (
            len(compared) == 1 and len(placement.errors.compared[compared[0]]) == 1 and faulty[compared[0]][0][0]
        )
        faults = _faults(surveys[number].figures, bad, jumped, surveys[compared[0]] if undecided else None)
        surveys[number].verdict = "corrected" if faults else "good"
        if compared:
            sound = f"it agrees with {len(compared)} other survey{'s' * (len(compared) > 1)}"
        else:
            sound = "no survey with other sensors matches it, so only its own images check its labels"
        surveys[number].reason = "; ".join([*(faults or [sound]), *_lens_faults(surveys[number].figures)])


def _matched(placement: Placement, survey: int) -> float:
    """The share of its route that has a link with another survey within a few keyframes."""
    nodes, links = placement.store.nodes, placement.store.links[placement.errors.plausible]
    links = links[nodes["survey"][links["query"]] != nodes["survey"][links["reference"]]]
    own, ends = np.flatnonzero(nodes["survey"] == survey), np.concatenate([links["query"], links["reference"]])
    return float(np.isin(own, ends[nodes["survey"][ends] == survey, None] + np.arange(-3, 4)).mean())


def _faults(figures: dict[str, float], bad: Array, jumped: int, rival: TrainingSurvey | None) -> list[str]:
    faults = []
    if bad[0] and rival:
        apart = figures["gps_off_m"] + rival.figures["gps_off_m"]
        faults.append(
            f"its positions and those of {rival.name} are {apart:.1f} m apart, and nothing tells which are right:"
            " the map lies between them, with a wider covariance"
        )
    elif bad[0]:
        faults.append("its positions were {gps_off_m:.1f} m off, and {gps_worst_m:.1f} m at worst".format(**figures))
    elif jumped >= MIN_JUMPED:
        faults.append(f"{jumped} of its positions were far off, by up to {figures['gps_worst_m']:.1f} m")
    if bad[1]:
        faults.append("its headings were {compass_off_deg:.1f}° off".format(**figures))
    if abs(lag := figures.get("lag_s", 0.0)) >= MIN_LAG_S:
        faults.append(f"its sensors were {abs(lag):.1f} s {'behind' if lag > 0 else 'ahead of'} its camera")
    return faults


def _lens_faults(figures: dict[str, float]) -> list[str]:
    error = figures.get("focal_ratio", 1.0) - 1
    if abs(error) <= WRONG_LENS:
        return []
    return [f"its images fit a focal length {error:+.0%} from the calibration's better: calibrate the camera again"]
