"""demo"""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from lake_localizer.cli.monitoring import FALSE_PER_KM
from lake_localizer.cli.options import Config, OutFolder
from lake_localizer.core.errors import UserError, require_extra

ROS_MODULES = ("rclpy", "tf2_msgs", "vision_msgs")
EXAMPLES = ("revisit", "changes")


def demo(
    out: OutFolder = Path("demo"),
    replay: Annotated[bool, Option(help="Without it, stop once the model is trained.")] = True,
    config: Config = None,
) -> None:
    """Simulate four seasons, train on three, localize in the fourth, and write a report."""
    if not (model := out / "model").exists():
        require_extra("map")
    from lake_localizer.core.locks import sole_writer
    from lake_localizer.core.settings import Settings
    from lake_localizer.simulation.recording import simulate_seasons, truth_beside

    settings = Settings().with_file(config)
    with sole_writer(model):  # a second demo finds the surveys and the model ready
        *seen, winter = simulate_seasons(out, settings)
        if not model.exists():
            from lake_localizer.training.train import train

            train(seen, model, settings)
    if not replay:
        return
    _monitor(model, [*seen, winter], out, config)
    given = {"model": model, "survey": winter, "reference": truth_beside(winter), "out": out / "report"}
    if all(map(find_spec, ROS_MODULES)):
        print("Replaying the winter, which training never saw, through the ROS 2 nodes ...", flush=True)
        options = given | {"config": config or "", "rate": 0, "namespace": "demo", "links": ",".join(EXAMPLES)}
        command = [sys.executable, "-m", "lake_localizer.nodes.headless", *(f"{k}:={v}" for k, v in options.items())]
        if subprocess.run(command, check=False).returncode:
            raise UserError("the replay stopped early: see the nodes' messages above")
    else:
        from lake_localizer.evaluation.evaluate import evaluate
        from lake_localizer.evaluation.report import summary_text
        from lake_localizer.localization.localizer import Localizer

        print("Localizing the winter, which training never saw, without the nodes: they need ROS 2 ...", flush=True)
        summary = evaluate([Localizer.load(model, config)], winter, given["out"], given["reference"], EXAMPLES)
        print(summary_text(summary, given["out"]))


def _monitor(model: Path, surveys: list[Path], out: Path, config: Path | None) -> None:
    from lake_localizer.core.outputs import whole_folder
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.monitoring import changes, revisit
    from lake_localizer.monitoring.decisions import Decisions
    from lake_localizer.monitoring.series import series_of
    from lake_localizer.monitoring.sites import Site
    from lake_localizer.surveys.formats import open_survey

    localizer = Localizer.load(model, config)
    series = series_of(localizer, [open_survey(path, localizer.settings) for path in surveys])
    site = Site("", localizer.model.poses[len(localizer.model.poses) // 20])
    with whole_folder(out / EXAMPLES[0], revisit.KIND) as folder:
        revisit.revisit(localizer, series, [site], folder, named=False)
    with whole_folder(out / EXAMPLES[1], changes.KIND) as folder:
        decisions = Decisions.of(out / EXAMPLES[1], None, localizer.model.map_frame)
        changes.changes(localizer, series, FALSE_PER_KM, decisions, folder)
