"""simulate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lake_localizer.cli.options import Config


def simulate(
    out: Annotated[Path, Argument(metavar="OUT", help="The bag to write. The true poses go to OUT.truth.csv.")],
    season: Annotated[str, Option(metavar="S", help="spring, summer, autumn or winter.")] = "summer",
    seed: Annotated[int, Option(min=0, metavar="N", help="The day: its route, weather and sensor error.")] = 0,
    lake: Annotated[int, Option(min=0, metavar="N", help="Which lake.")] = 0,
    length: Annotated[float, Option(help="Metres of shore.")] = 300.0,
    laps: Annotated[float, Option(help="Times round the lake.")] = 1.0,
    rate: Annotated[float, Option(help="Images a second.")] = 1.0,
    gps_error: Annotated[float, Option(min=0, max=100, help="Metres along each axis.")] = 1.5,
    compass_error: Annotated[float, Option(min=0, max=90, help="Degrees.")] = 3.0,
    changes: Annotated[int, Option(metavar="N", help="Add or remove this many things on the shore.")] = 0,
    made: Annotated[int | None, Option(min=0, metavar="N", help="Make only the first N of those changes.")] = None,
    passing: Annotated[int, Option(metavar="N", help="Moor this many boats on this day only.")] = 0,
    waves: Annotated[float, Option(help="Degrees of pitch and of roll.")] = 0.23,
    calm: Annotated[bool, Option("--calm", help="Make the water a mirror.")] = False,
    config: Config = None,
) -> None:
    """Record a survey of the demo lake."""
    from lake_localizer.core.settings import Settings
    from lake_localizer.simulation import recording

    scenario = recording.Scenario(
        season.lower(), seed, lake, length, laps, rate, gps_error, compass_error, changes, waves, calm, made, passing
    )
    recording.simulate(out, scenario, Settings().with_file(config))
    print(f"Wrote the simulated survey {out} and {recording.truth_beside(out)}")
