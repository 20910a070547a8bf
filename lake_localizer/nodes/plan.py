"""From launch arguments to the nodes to start.

`ros2 launch` runs in the system's Python, which lacks our dependencies. So the launch file asks this program,
which checks the arguments and prints the plan as JSON.
"""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.geo import MAP_FRAME
from lake_localizer.core.settings import Settings
from lake_localizer.localization.model import Model
from lake_localizer.nodes.parameters import DESCRIPTIONS, OWN_PARAMETERS, SENSOR_PARAMETERS, SETTING_PARAMETERS
from lake_localizer.surveys.topics import DEFAULT_TOPICS

LOCALIZERS = ("lake_localizer", "lake_localizer_second")
GLOBAL_TOPICS = ("clock", "tf", "tf_static", "diagnostics", "rosout", "parameter_events")
PATHS = ("model", "survey", "config", "compare", "out", "reference", "calibration")
ARGUMENTS = (*PATHS, "rviz", "rate", "start", "loop", "localizer", "namespace", "use_sim_time", "links", *DESCRIPTIONS)


def plan(words: list[str]) -> dict[str, Any]:
    """`words` are `name:=value`, as on the command line of `ros2 launch`."""
    given = {name: value for name, _, value in (word.partition(":=") for word in words) if value}
    if unknown := sorted(given.keys() - set(ARGUMENTS)):
        raise UserError(f"there is no argument {unknown[0]}:=")
    paths = {name: str(Path(given[name]).expanduser().absolute()) for name in PATHS if name in given}
    settings = Settings().with_file(paths.get("config"))
    settings.changed({"use": given.get("use", "").replace(",", " ").split()}, "use:=")
    forwarded = _parameters(given | paths, settings)
    rate, start = _number(given, "rate", 1.0), _number(given, "start", 0.0)
    rviz, loop, with_localizer = (
        _flag(given, "rviz", True),
        _flag(given, "loop", False),
        _flag(given, "localizer", True),
    )
    home = "replay" if "survey" in paths else ""
    if settings.model:
        paths.setdefault("model", settings.model)
    if "model" not in paths:
        if "survey" in paths or not with_localizer:
            raise UserError("this needs model:=DIR, a folder made by 'lake-localizer train'")
        paths, home = paths | _demo(), "demo"
    models = [Model(paths[name]) for name in ("model", "compare") if name in paths]
    models[0].settings(paths.get("config"))
    if len({model.map_frame is None for model in models}) > 1:
        raise UserError("model:= and compare:= cannot share a map: only one of them was trained with GPS")
    if missing := [paths[name] for name in ("survey", "reference") if name in paths and not Path(paths[name]).exists()]:
        raise UserError(f"{missing[0]} does not exist")
    replaying, namespace = "survey" in paths, "/" + given.get("namespace", home).strip("/")
    if not re.fullmatch(r"/|(/[A-Za-z_]\w*)+", namespace, re.ASCII):
        raise UserError(f"namespace:={given['namespace']} is not a ROS name: use letters, digits, _ and /")

    def some(*names: str) -> dict[str, str]:
        return {name: paths[name] for name in names if name in paths}

    shared: dict[str, Any] = some("model", "config") | {"use_sim_time": _flag(given, "use_sim_time", False)}
    sensors = {name: value for name, value in forwarded.items() if name in SENSOR_PARAMETERS}
    localizer, map_frame = shared | forwarded, forwarded.get("map_frame", MAP_FRAME)
    comparison = shared | sensors | some("compare", "out", "survey", "reference")
    comparison |= {"links": given.get("links", ""), "map_frame": map_frame}
    nodes: list[tuple[str, str, dict[str, Any]]] = []
    if replaying:  # whatever the settings call the boat's own topics, these are the replay's
        topics = {f"{role}_topic": topic for role, topic in DEFAULT_TOPICS.items()}
        localizer = {"reliable": True} | localizer | topics
        replay = (
            shared
            | sensors
            | some("survey", "reference")
            | {"rate": rate, "start": start, "loop": loop, "use_sim_time": False}
        )
        nodes.append(
            (
                "replay_node",
                "replay",
                replay | {"localizers": ",".join(LOCALIZERS[: len(models)]), "await_comparison": True},
            )
        )
    if with_localizer:
        nodes.append(("localizer_node", LOCALIZERS[0], localizer))
    if "compare" in paths:  # its origin may differ, so its frame has another name
        second = localizer | {"model": paths["compare"], "map_frame": f"{map_frame}_second", "tf": "none"}
        second.pop("route", None)  # a survey of the first model
        nodes.append(("localizer_node", LOCALIZERS[1], second))
    nodes.append(("comparison_node", "comparison", comparison))
    isolated = replaying and namespace != "/"
    return {
        "namespace": namespace,
        "remappings": [(f"/{topic}", f"{namespace}/{topic}") for topic in GLOBAL_TOPICS if isolated],
        "nodes": nodes,
        "rviz": rviz,
        "map_frame": map_frame,
        "rviz_sim_time": replaying or shared["use_sim_time"],
    }


def _parameters(given: dict[str, str], settings: Settings) -> dict[str, Any]:
    """Those of the localizer that were given, each as its own type."""
    values: dict[str, Any] = {}
    for name in given.keys() & SETTING_PARAMETERS:
        section, key = SETTING_PARAMETERS[name].split(".")
        values[name] = getattr(getattr(settings.changed({section: {key: given[name]}}, f"{name}:="), section), key)
    for name in given.keys() & OWN_PARAMETERS:
        default = OWN_PARAMETERS[name].default
        read = _flag if isinstance(default, bool) else _number if isinstance(default, float) else dict.get
        values[name] = read(given, name, default)
    return values


def _demo() -> dict[str, str]:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lake_localizer" / "demo"
    print(f"No model:= was given, so this is the simulated demo lake, kept in {folder}", file=sys.stderr, flush=True)
    command = [sys.executable, "-m", "lake_localizer", "demo", "--no-replay", "--out", str(folder)]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise UserError("the demo lake is not ready: see the line above, or give model:=DIR")
    return {
        "model": str(folder / "model"),
        "survey": str(folder / "winter"),
        "reference": str(folder / "winter.truth.csv"),
    }


def _flag(given: dict[str, str], name: str, default: bool) -> bool:
    text = given.get(name, str(default)).lower()
    if text not in ("true", "false", "1", "0"):
        raise UserError(f"{name}:={given[name]} must be true or false")
    return text in ("true", "1")


def _number(given: dict[str, str], name: str, default: float) -> float:
    try:
        if 0 <= (value := float(given.get(name, default))) < math.inf:
            return value
    except ValueError:
        pass
    raise UserError(f"{name}:={given[name]} must be a number, 0 or more")


def main() -> None:
    try:
        print(json.dumps(plan(sys.argv[1:])))
    except (UserError, OSError) as error:
        print(json.dumps({"error": one_line(error)}))
    except KeyboardInterrupt:
        sys.exit(130)
