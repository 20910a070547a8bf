"""The real `ros2 launch`, wherever it and this package are installed."""

import shutil

import pytest
from helpers import metrics

pytest.importorskip("launch_ros.actions")
from ament_index_python.packages import get_packages_with_prefixes
from geometry_msgs.msg import PoseWithCovarianceStamped
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from ros_probe import Boat

from lake_localizer import open_survey

if not shutil.which("ros2") or "lake_localizer" not in get_packages_with_prefixes():
    pytest.skip("needs ros2 and a sourced colcon install", allow_module_level=True)


def launch(ros, **arguments):
    return ros.spawn(
        [
            "ros2",
            "launch",
            "lake_localizer",
            "localize.launch.py",
            "rviz:=false",
            *(f"{k}:={v}" for k, v in arguments.items()),
        ]
    )


def stop(ros, process):
    assert ros.interrupt(process) == 0 and "[ERROR]" not in process.said(), process.said()


def test_live(ros, tmp_path, lake, model):
    process = launch(ros, model=model, out=tmp_path / "run")
    assert Boat(ros).ready().show(open_survey(lake / "spring").frames(range(30)))["state"] == "tracking"
    stop(ros, process)
    assert (tmp_path / "run/report.html").exists()


def test_the_localizers_parameters_are_forwarded(ros, tmp_path, model):
    process = launch(ros, model=model, out=tmp_path / "run", image_topic="/eye", threads=1, tf="none", roll_deg=180)
    values = ros.call(
        GetParameters, "/lake_localizer/get_parameters", names=["image_topic", "threads", "tf", "roll_deg"]
    )
    assert list(map(parameter_value_to_python, values.values)) == ["/eye", 1, "none", 180.0]
    stop(ros, process)


def test_a_replay_loses_no_frame_and_exits(ros, tmp_path, lake, model):
    assert ros.ended(launch(ros, model=model, survey=lake / "fast", rate=0, out=tmp_path / "run")) == 0
    assert metrics(tmp_path / "run")["models"]["model"]["frames"] == open_survey(lake / "fast").frame_count


@pytest.mark.parametrize("namespace", ["/replay", "/demo"])
def test_a_replay_stays_in_its_namespace(ros, tmp_path, lake, model, monkeypatch, namespace):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    poses = ros.listen(PoseWithCovarianceStamped, f"{namespace}/lake_localizer/pose")
    process = launch(ros, rate=10, **({"model": model, "survey": lake / "spring"} if namespace == "/replay" else {}))
    ros.until(lambda: poses, 600)
    names = [name for name, _ in ros.node.get_topic_names_and_types() if not name.startswith(f"{namespace}/")]
    assert {publisher.node_name for name in names for publisher in ros.node.get_publishers_info_by_topic(name)} <= {
        "probe"
    }
    stop(ros, process)
    assert ("demo lake" in process.said()) == (namespace == "/demo")


def test_a_missing_model_stops_it_with_one_line(ros):
    process = launch(ros, model="nowhere")
    assert ros.ended(process) == 1
    (error,) = (line for line in process.said().splitlines() if "[INFO]" not in line)
    assert "there is no model at" in error
