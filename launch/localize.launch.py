"""Localize live (model:=), on a replayed survey (and survey:=), or on the demo lake (neither)."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from lake_localizer.nodes.parameters import DESCRIPTIONS

PACKAGE = "lake_localizer"
ARGUMENTS = {
    "model": ("", "The model folder; the config may name it instead"),
    "survey": ("", "A survey to replay, in place of the boat's topics"),
    "config": ("", "A YAML file of settings"),
    "rviz": ("true", "Open RViz, if there is a display"),
    "rate": ("1.0", "Replay speed; 0 is as fast as the localizer answers, with no frame lost"),
    "start": ("0", "Seconds of the survey to skip"),
    "loop": ("false", "Replay for ever"),
    "compare": ("", "A second model to show in the same view"),
    "reference": ("", "A CSV file of true poses for the replayed survey"),
    "out": ("", "The folder for poses.csv and the report; by default a new one in lake_localizer_runs/"),
    "localizer": ("true", "false runs only the comparison and RViz, beside a localizer elsewhere"),
    "namespace": ("", "By default /replay or /demo when replaying, and none when live"),
    "use_sim_time": ("false", "Follow /clock, as behind 'ros2 bag play --clock'"),
} | {name: ("", text) for name, text in DESCRIPTIONS.items()}


def nodes(context):
    planner = Path(get_package_prefix(PACKAGE), "lib", PACKAGE, "plan_launch")
    words = [f"{name}:={context.launch_configurations[name]}" for name in ARGUMENTS]
    answer = subprocess.run([planner, *words], stdout=subprocess.PIPE, check=False)
    if answer.returncode == 130:  # Ctrl-C
        return []
    if answer.returncode:
        raise RuntimeError("lake_localizer's Python dependencies are missing: install them as its README says")
    plan = json.loads(answer.stdout)
    if "error" in plan:
        raise RuntimeError(plan["error"])

    actions = []
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    rviz = bool(plan["rviz"] and has_display and shutil.which("rviz2"))
    shared = {"namespace": plan["namespace"], "remappings": [tuple(pair) for pair in plan["remappings"]]}
    if rviz:
        layout = str(Path(get_package_share_directory(PACKAGE), "config", "localize.rviz"))
        clock = {"use_sim_time": plan["rviz_sim_time"]}
        # Closing the window ends a replay, but never a boat's localizer.
        end = [Shutdown()] if plan["nodes"][0][0] == "replay_node" else []
        actions.append(
            Node(
                executable=shutil.which("rviz2"),
                arguments=["-d", layout, "-f", plan["map_frame"]],
                parameters=[clock],
                on_exit=end,
                **shared,
            )
        )
    elif plan["rviz"]:
        actions.append(LogInfo(msg=f"Going on without RViz: {'it is not installed' if has_display else 'no display'}"))
    for executable, name, values in plan["nodes"]:
        if executable == "comparison_node":
            values["exit_when_finished"] = not rviz
        typed = {key: ParameterValue(value, value_type=type(value)) for key, value in values.items()}
        on_exit = ending(name, plan)
        actions.append(
            Node(
                package=PACKAGE,
                executable=executable,
                name=name,
                parameters=[typed],
                output="screen",
                on_exit=on_exit,
                sigterm_timeout="120",
                sigkill_timeout="10",
                **shared,
            )
        )
    return actions


def ending(name, plan):
    """A replay ends with its report or with any failure. Live, only the last node that matters ends the launch."""
    replaying = plan["nodes"][0][0] == "replay_node"

    def on_exit(event, context):
        ends = (event.returncode or name == "comparison") if replaying else name == plan["nodes"][0][1]
        return [Shutdown(reason=f"{name} has ended")] if ends and not context.is_shutdown else []

    return on_exit


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
