"""How many simulated changes are found: python benchmarks/changes.py WORK [--data DIR] [--lake N]"""

import argparse
import csv
from pathlib import Path

import numpy as np
from common import SEEN_SEASONS, heading, row, run, simulated, trained
from scipy.optimize import linear_sum_assignment

from lake_localizer import Localizer, open_survey
from lake_localizer.monitoring.registration import register
from lake_localizer.simulation.lake import CENTRE

TOP, SEEN_WITHIN_M = 15, 16.0  # the boat passes 10 m out, and things stand up to 3 m inland


def positions(path: Path) -> np.ndarray:
    with path.open() as file:
        return np.reshape(
            [CENTRE.to_map(float(r["latitude"]), float(r["longitude"])) for r in csv.DictReader(file)], (-1, 2)
        )


def found(changes: Path, truth: Path) -> int:
    """How many true changes are each near a finding of their own among the first fifteen."""
    near = np.linalg.norm(positions(truth)[:, None] - positions(changes)[:TOP], axis=-1) < SEEN_WITHIN_M
    return int(near[linear_sum_assignment(near, maximize=True)].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where surveys and models are kept between runs")
    parser.add_argument("--data", type=Path, help="the public sets")
    parser.add_argument("--lake", type=int, default=0)
    arguments = parser.parse_args()
    work, lake = arguments.work, {"length": 1000, "rate": 0.34, "lake": arguments.lake}
    model = trained(work / "model", *(simulated(work / season, season=season, **lake) for season in SEEN_SEASONS))
    before = simulated(work / "before", seed=1, **lake)
    heading("What", "Measured")
    for title, after in (
        ("Summer to summer, nothing changed", simulated(work / "same", seed=2, **lake)),
        ("Summer to summer, ten changes", simulated(work / "changed", seed=3, changes=10, **lake)),
        ("Summer to winter, ten changes", simulated(work / "winter", seed=4, season="winter", changes=10, **lake)),
    ):
        out, truth = work / f"{after.name}-changes", after / "true_changes.csv"
        seconds = run("changes", model, before, after, "--out", out)[0]
        hits = f"{found(out / 'changes.csv', truth)} in the top {TOP}; " if truth.exists() else ""
        row(f"{title} (simulated)", f"{hits}{len(positions(out / 'changes.csv'))} findings; {seconds:.0f} s")
    if arguments.data:
        place = arguments.data / "stromovka"
        method = Localizer.load(trained(work / "stromovka", place / "summer")).method
        pairs = zip(*(open_survey(place / season).frames() for season in ("summer", "winter")), strict=True)
        images = ([frame.image.decode() for frame in pair] for pair in pairs)
        shifts = [register(summer, winter, method)[1][0] * summer.shape[1] for summer, winter in images]
        misses = abs(shifts - np.loadtxt(place / "displacements.csv", delimiter=",", skiprows=1)[:, 1])
        row(
            "Stromovka's pairs, aligned",
            f"{np.mean(misses <= 35):.0%} within 35 px of the annotation, across; median {np.median(misses):.0f} px",
        )


if __name__ == "__main__":
    main()
