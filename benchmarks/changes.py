"""How many simulated changes are found: python benchmarks/changes.py WORK [--data DIR] [--lake N]"""

import argparse
import csv
import os
from pathlib import Path

import numpy as np
from common import SEEN_SEASONS, heading, row, run, simulated, trained
from scipy.optimize import linear_sum_assignment

from lake_localizer import Localizer, open_survey
from lake_localizer.monitoring.registration import register
from lake_localizer.simulation.lake import CENTRE

LENGTH, CHANGES, PASSING = 600, 16, 2
ROUTE_KM = (LENGTH - 63) / 1000
FOUND_WITHIN_M = 5.0  # the map itself is as far off as the GPS that made it
RATES = (1, 2, 4)
# Each survey's season, its day, and how many changes have been made by then.
WITHIN = [("summer", 1 + 7 * week, round(CHANGES * week / 7)) for week in range(8)]
ACROSS = [
    (season, day + number, round(CHANGES * number / 3))
    for number, season in enumerate((*SEEN_SEASONS, "winter"))
    for day in (2, 16)
]


def rows(path: Path) -> list[dict[str, str]]:
    if not path.exists():
        return []
    with path.open() as file:
        return list(csv.DictReader(file))


def places(table: list[dict[str, str]], prefix: str = "") -> np.ndarray:
    return np.array(
        [complex(*CENTRE.to_map(float(r[f"{prefix}latitude"]), float(r[f"{prefix}longitude"]))) for r in table]
    )


def figures(findings: list[dict[str, str]], truth: list[dict[str, str]]) -> list[str]:
    """Each thing is matched with one finding at most; a second finding of it is false."""
    counts, details = [], []
    for rate in RATES:
        listed = [finding for finding in findings if float(finding["false_per_km"]) <= rate]
        apart = abs(places(truth)[:, None] - places(listed, "object_"))
        pairs = np.transpose(linear_sum_assignment(np.minimum(apart, FOUND_WITHIN_M)))
        pairs = pairs[apart[*pairs.T] < FOUND_WITHIN_M]
        counts.append(f"{len(pairs)} of {len(truth)}; {(len(listed) - len(pairs)) / ROUTE_KM:.1f}")
        dated = sum(truth[thing]["survey"] == listed[finding]["first_survey"] for thing, finding in pairs)
        details.append([f"{dated} of {len(pairs)}", f"{np.median(apart[*pairs.T]):.1f} m"])
    return counts + details[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where surveys and models are kept between runs")
    parser.add_argument("--data", type=Path, help="the public sets")
    parser.add_argument("--lake", type=int, default=0)
    arguments = parser.parse_args()
    work, lake = arguments.work, {"length": LENGTH, "rate": 0.34, "lake": arguments.lake}
    os.environ["LAKE_LOCALIZER_CACHE"] = str(work / "cache")
    model = trained(work / "model", *(simulated(work / season, season=season, **lake) for season in SEEN_SEASONS))
    heading("Series (simulated)", *(f"Found; false a km, at {rate}" for rate in RATES), "Dated right", "Position")
    for title, plan in (("Eight weeks of summer", WITHIN), ("Four seasons, with changes between them", ACROSS)):
        surveys = [
            simulated(
                work / f"{season}-{day}-{made}",
                **lake | {"season": season, "seed": day, "changes": CHANGES, "made": made},
                passing=PASSING * (0 < number < len(plan) - 1),  # no later survey could tell that these had gone
            )
            for number, (season, day, made) in enumerate(plan)
        ]
        for name, chosen in ((title, surveys), ("Only its first and its last survey", surveys[::7])):
            truth = {
                change["latitude"]: change | {"survey": survey.name}
                for survey in chosen[::-1]
                for change in rows(survey / "true_changes.csv")
            }
            out = work / f"{surveys[0].name}-{len(chosen)}-changes"
            run("changes", model, *chosen, "--out", out, "--false-per-km", RATES[-1])
            row(name, *figures(rows(out / "changes.csv"), list(truth.values())))
    if arguments.data:
        place = arguments.data / "stromovka"
        method = Localizer.load(trained(work / "stromovka", place / "summer")).method
        pairs = zip(*(open_survey(place / season).frames() for season in ("summer", "winter")), strict=True)
        images = ([frame.image.decode() for frame in pair] for pair in pairs)
        shifts = [register(summer, winter, method)[1][0] * summer.shape[1] for summer, winter in images]
        misses = abs(shifts - np.loadtxt(place / "displacements.csv", delimiter=",", skiprows=1)[:, 1])
        print(f"Stromovka: {np.mean(misses <= 35):.0%} aligned within 35 px across; median {np.median(misses):.0f} px")


if __name__ == "__main__":
    main()
