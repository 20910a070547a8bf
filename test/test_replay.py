"""Replay and comparison, as real processes, and the launch file's plan."""

import itertools
import shutil
import sys
from pathlib import Path

import field
import numpy as np
import pytest
from helpers import column, command, metrics, rows, written

pytest.importorskip("rclpy")
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Path as PathMessage
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from ros_probe import Boat
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Imu
from std_srvs.srv import SetBool
from visualization_msgs.msg import Marker, MarkerArray

from lake_localizer import open_survey
from lake_localizer.core.errors import UserError
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.pose import SECOND
from lake_localizer.core.settings import Settings, read_yaml
from lake_localizer.localization.model import Model
from lake_localizer.nodes.convert import diagnostic, pose_of
from lake_localizer.nodes.display import MAX_PATH_POINTS, Trail
from lake_localizer.nodes.plan import plan
from lake_localizer.nodes.process import BEST_EFFORT, LATCHED, RELIABLE
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.readings import stamp_of

IMAGES = "/axis/image_raw/compressed"
DISPLAY_TYPES = {
    "Marker": Marker,
    "MarkerArray": MarkerArray,
    "Path": PathMessage,
    "Pose": PoseStamped,
    "PoseWithCovariance": PoseWithCovarianceStamped,
    "Image": CompressedImage,
}


def headless(ros, **arguments):
    return ros.spawn(
        [sys.executable, "-m", "lake_localizer.nodes.headless", *(f"{k}:={v}" for k, v in arguments.items())]
    )


def assert_same_poses(found, expected):
    found, expected = rows(found), rows(expected)
    assert [(row["time"], row["state"], row["place"]) for row in found] == [
        (row["time"], row["state"], row["place"]) for row in expected
    ]
    for name in ("x", "y", "yaw", "var_x", "var_yaw"):
        assert column(found, name) == pytest.approx(column(expected, name), abs=1e-5, nan_ok=True)


def test_a_replay_with_a_camera_swing_gives_the_poses_of_localize(ros, tmp_path, lake, model, spring_poses):
    assert np.ptp([frame.mount.pan for frame in open_survey(lake / "spring").frames()]) > 3
    process = headless(ros, model=model, survey=lake / "spring", rate=0, out=tmp_path / "run")
    assert ros.ended(process) == 0 and "Median distance to GPS" in process.said()
    assert_same_poses(tmp_path / "run/poses.csv", spring_poses)
    command("evaluate", model, "--survey", lake / "spring", "--out", tmp_path / "report")
    live, offline = (metrics(tmp_path / name)["models"]["model"] for name in ("run", "report"))
    assert all(live[key] == pytest.approx(offline[key], abs=1e-3) for key in ("median_m", "median_deg", "place_exact"))


def test_an_image_folder_replays_without_a_mount(ros, tmp_path, lake, model):
    (tmp_path / "folder").mkdir()
    for number, frame in enumerate(open_survey(lake / "spring").frames(range(20))):
        (tmp_path / f"folder/{number}.jpg").write_bytes(frame.image.compressed())
    written(tmp_path / "folder/poses.csv", "image,time\n" + "".join(f"{n}.jpg,{n}\n" for n in range(20)))
    command("localize", model, tmp_path / "folder", "--out", tmp_path / "a.csv")
    assert ros.ended(headless(ros, model=model, survey=tmp_path / "folder", rate=0, out=tmp_path / "run")) == 0
    assert_same_poses(tmp_path / "run/poses.csv", tmp_path / "a.csv")


@pytest.mark.parametrize("namespace", ["/replay", "/demo", "/"])
def test_every_topic_of_the_rviz_layout_is_published(ros, tmp_path, lake, model, namespace):
    second = shutil.copytree(model, tmp_path / "second")
    layout, heard = read_yaml(Path(__file__).parents[1] / "config/localize.rviz")["visualization manager"], {}
    for display in (display for display in layout["displays"] if "Topic" in display):
        topic = display["Topic"]
        qos = LATCHED if topic["Durability Policy"] == "Transient Local" else RELIABLE
        assert topic["Reliability Policy"] == "Reliable" and qos.reliability == ReliabilityPolicy.RELIABLE
        assert (qos.durability == DurabilityPolicy.VOLATILE) == (topic["Durability Policy"] == "Volatile")
        kind = DISPLAY_TYPES[display["Class"].partition("/")[2]]
        heard[topic["Value"]] = ros.listen(kind, f"{namespace.rstrip('/')}/{topic['Value']}", qos)
    process = headless(
        ros,
        model=model,
        compare=second,
        survey=lake / "spring",
        rate=0,
        loop="true",
        namespace=namespace,
        out=tmp_path / "run",
    )
    ros.until(lambda: len(heard) == 9 and all(heard.values()))
    # One localizer's estimates fill every topic, so the other may still be starting.
    seed_topic = f"{namespace.rstrip('/')}/{layout['tools'][-1]['Topic']['Value']}"
    ros.until(lambda: ros.node.count_subscribers(seed_topic) == 2)
    published = {
        name
        for name, _ in ros.node.get_topic_names_and_types()
        if any(p.node_name != "probe" for p in ros.node.get_publishers_info_by_topic(name))
    }
    assert [name for name in published if not name.startswith(namespace)] == []
    assert {f"{namespace.rstrip('/')}/{name}" for name in ("clock", "tf", "tf_static", "diagnostics")} <= published
    assert ros.interrupt(process) == 0 and list(metrics(tmp_path / "run")["models"]) == ["model", "second"]


def test_replay_waits_starts_late_loops_and_pauses(ros, tmp_path):
    process = ros.start("replay_node", survey=field.bag(tmp_path / "bag"), rate=20, start=190, loop=True)
    ros.until(lambda: "has a listener" in process.said())
    clock, images = ros.listen(Clock, "/clock"), ros.listen(CompressedImage, IMAGES)
    ros.until(lambda: len(images) >= 15)
    assert [(stamp_of(image) - field.START) // SECOND for image in images[:15]] == [*range(190, 200), *range(190, 195)]
    assert clock and ros.call(SetBool, "/replay/pause", data=True).success
    for _ in range(5):  # round trips, in which the images already sent arrive
        ros.call(SetBool, "/replay/pause", data=True)
    count, last = len(images), stamp_of(images[-1])
    for _ in range(20):
        ros.call(SetBool, "/replay/pause", data=True)
    assert len(images) == count
    ros.call(SetBool, "/replay/pause", data=False)
    assert stamp_of(ros.until(lambda: images[count:])[0]) - last in (SECOND, -9 * SECOND)


def test_a_replayed_compass_is_not_corrected_twice(ros, tmp_path):
    config = written(tmp_path / "a.yaml", "compass: {convention: ned}")
    ros.start(
        "replay_node",
        survey=field.bag(tmp_path / "bag", field.messages(heading=lambda yaw: np.pi / 2 - yaw)),
        config=config,
        rate=5,
    )
    headings, _ = ros.listen(Imu, "/imu/data"), ros.listen(CompressedImage, IMAGES, BEST_EFFORT)
    message, assembler = ros.until(lambda: headings)[0], Assembler(Settings().with_file(config))
    assembler.add("heading", message, 0)
    assert assembler.readings_at(0, 0)["heading"].angle == pytest.approx(
        field.true_pose((stamp_of(message) - field.START) / SECOND)[3]
    )


def test_live_comparison_survives_restarts_and_a_power_cut(ros, tmp_path, lake, model):
    frames, out = list(open_survey(lake / "spring").frames(range(60))), tmp_path / "run"
    localizer, ashore = ros.start("localizer_node", model=model), ros.start("comparison_node", model=model, out=out)
    boat = Boat(ros)
    ros.until(lambda: ros.node.count_subscribers("/lake_localizer/status") == 2)
    boat.ready().show(frames[:20])
    ashore_rows = lambda: rows(out / "poses.csv") if (out / "poses.csv").exists() else []  # noqa: E731
    ros.until(lambda: len(ashore_rows()) == 20)
    ashore.kill()
    assert ros.interrupt(localizer) == 0
    for publisher in boat.publishers.values():
        ros.node.destroy_publisher(publisher)
    ros.start("localizer_node", model=model)
    ashore, boat = ros.start("comparison_node", model=model, out=out), Boat(ros)
    # Nodes find each other's topics one by one, so the boat lies still until GPS and compass reach the shore.
    heard = ros.listen(PoseStamped, "/comparison/reference_pose")
    boat.ready()
    ros.until(lambda: heard and heard[-1].pose.orientation.w != 1, doing=lambda: boat.show(frames[19:20]))
    assert boat.show(frames[20:])["state"] == "tracking"
    stranger = ros.node.create_publisher(DiagnosticArray, "/lake_localizer/status", 1)
    ros.until(lambda: "not a localizer's" in ashore.said(), doing=lambda: stranger.publish(DiagnosticArray()))
    ros.until(lambda: column(ashore_rows(), "time").max(initial=0) == frames[-1].stamp / SECOND)
    assert ros.interrupt(ashore) == 0 and metrics(out)["measure"] == "distance to GPS"
    recorded = open_survey(lake / "spring").reference().base.to(Model(model).map_frame).poses[20:60]
    assert np.median(np.abs(np.loadtxt(out / "reference.tum")[-40:, 1:3] - recorded[:, :2])) < 0.05
    assert len(rows(tmp_path / "run.1/poses.csv")) == 20


def test_a_late_status_is_compared_with_the_gps_of_its_own_frame(ros, tmp_path, lake, model):
    survey = open_survey(lake / "spring")
    frame, later = survey.frames([20, 22])
    ros.start("comparison_node", model=model, out=tmp_path / "run")
    boat, heard = Boat(ros), ros.listen(PoseStamped, "/comparison/reference_pose")
    statuses, turns = ros.node.create_publisher(DiagnosticArray, "/lake_localizer/status", 1), itertools.count()

    def send():
        if (turn := next(turns)) % 2:
            row = Estimate(frame.stamp + turn).to_row(None)
            statuses.publish(diagnostic(frame.stamp, "lake_localizer", True, "lost", row))
        else:
            boat.send(frame)
            boat.send(later)

    ros.until(lambda: sum(each.pose.orientation.w != 1 for each in heard) > 5, doing=send)
    recorded = survey.reference().base.to(Model(model).map_frame).poses[20]
    assert pose_of(heard[-1].pose)[:2] == pytest.approx(recorded[:2], abs=0.15)


def test_a_path_stays_bounded_and_whole(ros):
    trail, paths = Trail(ros.node, "path"), ros.listen(PathMessage, "/path", LATCHED)
    for step in range(6000):
        trail.add(step, np.array([step, 0, 0, 0.0]))
    trail.publish()
    poses = ros.until(lambda: paths)[0].poses
    assert len(poses) <= MAX_PATH_POINTS and poses[0].pose.position.x == 0 and poses[-1].pose.position.x > 5990


def test_the_plan_of_each_mode(tmp_path, lake, model):
    live = plan([f"config:={written(tmp_path / 'a.yaml', f'model: {model}')}", "use:=compass"])
    assert (live["namespace"], live["remappings"]) == ("/", []) and live["nodes"][0][2]["use"] == "compass"
    assert [node[0] for node in plan([f"model:={model}", "localizer:=false"])["nodes"]] == ["comparison_node"]
    given = ["provider:=cpu", "threads:=1", "image_topic:=/eye", "tf:=none", "fixed_pan_deg:=90", "reliable:=1"]
    typed = {
        "provider": "cpu",
        "threads": 1,
        "image_topic": "/eye",
        "tf": "none",
        "fixed_pan_deg": 90.0,
        "reliable": True,
    }
    assert plan([f"model:={model}", *given])["nodes"][0][2].items() >= typed.items()
    replay, localizer, _ = (node[2] for node in plan([f"model:={model}", f"survey:={lake}", *given])["nodes"])
    assert (replay["image_topic"], localizer["image_topic"]) == ("/eye", IMAGES[1:])
    for words, cause in (
        (["threads:=many"], "threads"),
        (["treads:=2"], "treads"),
        ([f"survey:={lake}"], "model:="),
        ([f"model:={lake}"], "no model"),
        (["rate:=fast"], "rate"),
        (["use:=sonar"], "use"),
    ):
        with pytest.raises(UserError, match=cause):
            plan(words)
