"""Repeat a route on an exact map of the demo lake, through the real node: python benchmarks/steering.py WORK"""

import argparse
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from common import ROOT, heading, row, simulated, trained

sys.path.append(str(ROOT / "test"))
from closed_loop import demo_lake, repeat_route
from ros_probe import Probe

LENGTH, METRES = 300, 225  # of the shore, and of one lap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where surveys and the model are kept between runs")
    work = parser.parse_args().work.resolve() / "steering"
    exact = {"length": LENGTH, "rate": 0.5, "gps_error": 0, "compass_error": 0, "laps": 1.03}
    surveys = [simulated(work / season, season=season, **exact) for season in ("spring", "autumn", "summer")]
    model = trained(work / "model", *surveys)
    heading("Season", "Sailed", "Median from the route", "95th percentile", "Worst", "Steps with a pose")
    for season in ("summer", "winter"):
        with closing(Probe()) as ros:
            sailed = repeat_route(ros, model, work / "summer.truth.csv", demo_lake(LENGTH, season), METRES)
        strays = (f"{each:.2f} m" for each in np.percentile(sailed.strays, [50, 95, 100]))
        row(season, f"{sailed.metres:.0f} of {METRES} m", *strays, f"{sailed.steered:.1%}")


if __name__ == "__main__":
    main()
