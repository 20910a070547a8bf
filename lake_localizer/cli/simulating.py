"""simulate and demo"""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lake_localizer.cli.options import Config, OutFolder
from lake_localizer.core.errors import UserError, require_extra

ROS_MODULES = ("rclpy", "cv_bridge", "tf2_msgs", "vision_msgs")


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
    config: Config = None,
) -> None:
    """Record a survey of the demo lake."""
    from lake_localizer.core.settings import Settings
    from lake_localizer.simulation import recording

    scenario = recording.Scenario(season.lower(), seed, lake, length, laps, rate, gps_error, compass_error, changes)
    recording.simulate(out, scenario, Settings().with_file(config))
    print(f"Wrote the simulated survey {out} and {recording.truth_beside(out)}")


def demo(
    out: OutFolder = Path("demo"),
    replay: Annotated[bool, Option(help="Without it, stop once the model is trained.")] = True,
    config: Config = None,
) -> None:
    """Simulate four seasons, train on three, localize in the fourth, and write a report."""
    if not (out / "model").exists():
        require_extra("train")
    from lake_localizer.core.settings import Settings
    from lake_localizer.simulation.recording import simulate_seasons, truth_beside

    settings = Settings().with_file(config)
    *seen, winter = simulate_seasons(out, settings)
    if not (out / "model").exists():
        from lake_localizer.training.train import train

        train(seen, out / "model", settings)
    if not replay:
        return
    if all(map(find_spec, ROS_MODULES)):
        print("Replaying the winter, which training never saw, through the ROS 2 nodes ...", flush=True)
        given = {"model": out / "model", "survey": winter, "reference": truth_beside(winter), "out": out / "report"}
        arguments = [f"{key}:={value}" for key, value in (given | {"config": config}).items() if value]
        command = [sys.executable, "-m", "lake_localizer.nodes.headless", *arguments, "rate:=0", "namespace:=demo"]
        if subprocess.run(command, check=False).returncode:
            raise UserError("the replay stopped early: see the nodes' messages above")
    else:
        from lake_localizer.cli.localizing import evaluate

        print(f"Localizing the winter without the nodes, which need ROS 2 ({', '.join(ROS_MODULES)}) ...", flush=True)
        evaluate([out / "model"], winter, out / "report", truth_beside(winter), config=config)
