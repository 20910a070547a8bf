"""localizer_node, as a real process."""

import ctypes.util
import math
import signal
from array import array
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import command, written

pytest.importorskip("rclpy")
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import DescribeParameters, ListParameters
from ros_probe import Boat
from sensor_msgs.msg import CompressedImage, Image, NavSatFix
from std_srvs.srv import Empty
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Classification

from lake_localizer import Localizer, open_survey
from lake_localizer.core.frame import Fix
from lake_localizer.core.images import EncodedImage
from lake_localizer.core.pose import moved
from lake_localizer.nodes import convert
from lake_localizer.nodes.parameters import DESCRIPTIONS
from lake_localizer.nodes.process import BEST_EFFORT
from lake_localizer.surveys.readings import stamp_of

POSE = PoseWithCovarianceStamped


@pytest.fixture(scope="module")
def frames(lake):
    return list(open_survey(lake / "spring").frames(range(60)))


def test_every_output_under_a_namespace_without_gps_or_compass(ros, model, frames):
    process = ros.start("localizer_node", [("__ns", "/boat")], model=model)
    kinds = {"pose": POSE, "place": Classification, "fix": NavSatFix, "debug_image/compressed": CompressedImage}
    heard = {name: ros.listen(kind, f"/boat/lake_localizer/{name}") for name, kind in kinds.items()}
    transforms, blind = ros.listen(TFMessage, "/tf"), [replace(frame, fix=None, heading=None) for frame in frames[:20]]
    boat = Boat(ros, "/boat", BEST_EFFORT).ready()
    boat.show(blind)
    localizer = Localizer.load(model)
    expected = [localizer.update(frame) for frame in blind][-1]
    ros.until(
        lambda: (
            all(heard.values())
            and all(stamp_of(heard[name][-1]) == expected.stamp for name in ("pose", "place", "fix"))
        )
    )
    pose, fix = heard["pose"][-1], heard["fix"][-1]
    assert pose.header.frame_id == "lake_map" and convert.pose_of(pose.pose.pose) == pytest.approx(
        expected.pose, abs=1e-6
    )
    assert pose.pose.covariance[[0, 7, 35]] == pytest.approx(expected.covariance.diagonal())
    assert np.linalg.eigvalsh(pose.pose.covariance.reshape(6, 6)).min() > 0
    assert heard["place"][-1].results[0].class_id == expected.place
    assert np.array(localizer.model.map_frame.to_map(fix.latitude, fix.longitude)) == pytest.approx(
        expected.pose[:2], abs=1e-3
    )
    assert {(t.header.frame_id, t.child_frame_id) for tf in transforms for t in tf.transforms} == {
        ("lake_map", "lake_localizer_base")
    }
    assert EncodedImage(heard["debug_image/compressed"][0].data.tobytes()).size() == (704, 264)
    values = boat.diagnosed(lambda values: values["frames_processed"] == "20")
    assert values["provider"] in ("CPUExecutionProvider", "CUDAExecutionProvider") and values["frames_dropped"] == "0"
    names = ros.call(ListParameters, "/boat/lake_localizer/list_parameters").result.names
    ours = [name for name in names if name not in ("use_sim_time", "start_type_description_service")]
    described = {
        d.name: d
        for d in ros.call(DescribeParameters, "/boat/lake_localizer/describe_parameters", names=ours).descriptors
    }
    assert set(ours) == {"model", "config", *DESCRIPTIONS}  # which the launch file forwards
    assert all(d.description for d in described.values()) and described["threads"].integer_range[0].to_value == 256
    assert ros.interrupt(process) == 0


@pytest.mark.parametrize("encoding", ["rgb8", "mono8", "bayer_bggr8"])
def test_raw_padded_images_at_another_size_from_an_uncalibrated_camera(ros, model, frames, encoding):
    def as_raw(role, message):
        if role == "camera_info":
            message.k = np.zeros(9)
        if role != "image":
            return message
        # Small: images of half a megabyte, sent at fifty times real time, can hold up the pan for seconds.
        bgr = EncodedImage(message.data.tobytes()).decode((256, 192))
        mosaic = bgr[..., 1].copy()
        mosaic[::2, ::2], mosaic[1::2, 1::2] = bgr[::2, ::2, 0], bgr[1::2, 1::2, 2]
        pixels = {"rgb8": bgr[..., ::-1], "mono8": cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), "bayer_bggr8": mosaic}[
            encoding
        ]
        rows = np.pad(pixels.reshape(192, -1), ((0, 0), (0, 12)))
        return Image(
            header=message.header,
            height=192,
            width=256,
            encoding=encoding,
            step=rows.shape[1],
            data=array("B", rows.tobytes()),
        )

    ros.start("localizer_node", [("axis/image_raw/compressed", "eye/image")], model=model, reliable=True)
    boat = Boat(ros, image=(Image, "eye/image")).ready()
    status, localizer = boat.show(frames[:50], change=as_raw), Localizer.load(model)
    expected = [localizer.update(frame) for frame in frames[:50]][-1]
    assert status["state"] == "tracking", status["reason"]
    assert math.dist((float(status["x"]), float(status["y"])), expected.pose[:2]) < 3


def test_no_pan_no_pose_and_bad_messages_are_counted(ros, model, frames):
    process, poses = ros.start("localizer_node", model=model), ros.listen(POSE, "/lake_localizer/pose")
    boat = Boat(ros).ready()
    assert boat.show([replace(frame, mount=None) for frame in frames[:10]])["state"] == "lost"
    said = boat.diagnosed(lambda values: "pan" in values["message"])["message"]
    assert "/axis/joint_states" in said and "camera.fixed_pan_deg" in said and not poses
    assert boat.show(frames[10:30])["state"] == "tracking"
    assert (
        boat.show([replace(frames[30], image=EncodedImage(b"\xff\xd8junk"), fix=Fix(-2e7, 0.0))])["reason"]
        == "broken image"
    )
    assert (
        boat.show([replace(frame, mount=replace(frame.mount, pan=math.nan)) for frame in frames[31:37]])["reason"]
        == "no recent pan"
    )
    values = boat.diagnosed(lambda values: values["frames_processed"] == "37")
    assert (
        values["lost: broken image"],
        values["skipped: pan is not a number"],
        values["skipped: fix with an impossible position"],
    ) == ("1", "6", "1")
    assert process.poll() is None


def test_a_backlog_is_dropped_and_counted(ros, model, frames):
    process = ros.start("localizer_node", model=model, fixed_pan_deg=90, reliable=True)
    boat = Boat(ros).ready()
    boat.show(frames[:1])
    tiny = EncodedImage(cv2.imencode(".jpg", frames[0].image.decode((88, 60)))[1].tobytes())
    process.send_signal(signal.SIGSTOP)
    for frame in frames[1:41]:
        boat.send(replace(frame, image=tiny, mount=None, lens=None, fix=None, heading=None))
    process.send_signal(signal.SIGCONT)
    ros.until(lambda: stamp_of(boat.statuses[-1]) == frames[40].stamp)
    values = boat.diagnosed(lambda values: int(values["frames_processed"]) + int(values["frames_dropped"]) == 41)
    assert int(values["frames_dropped"]) > 20


def test_reset_seed_and_a_jump_back_in_time(ros, model, frames):
    process = ros.start("localizer_node", model=model)
    seeds, boat = ros.node.create_publisher(POSE, "/initialpose", 1), Boat(ros).ready()
    localizer = Localizer.load(model)

    def agree(part):
        expected = [localizer.update(frame) for frame in part][-1].to_row(None)
        found = boat.show(part)
        assert (found["x"], found["var_x"]) == (expected["x"], expected["var_x"])
        return found

    where = agree(frames[:20])
    ros.call(Empty, "/lake_localizer/reset")
    localizer.reset()
    agree(frames[20:22])
    seed = convert.Pose(*(float(where[key]) for key in ("x", "y", "z", "yaw")))
    seeds.publish(convert.pose_with_covariance(convert.header(0), seed, np.eye(3)))
    boat.diagnosed(bool)
    localizer.reset(seed, np.eye(3))
    for wild in (seed._replace(x=1e300), seed._replace(z=-1e300), seed._replace(y=math.nan)):
        count = process.said().count("ignored an initial pose")
        seeds.publish(convert.pose_with_covariance(convert.header(0), wild, np.eye(3)))
        ros.until(lambda count=count: process.said().count("ignored an initial pose") > count)
    assert agree(frames[22:24])["state"] == "tracking"
    localizer.reset()
    agree(frames[:20])


def test_map_to_odom_puts_base_link_at_the_estimate(ros, model, frames):
    ros.start("localizer_node", model=model, tf="odom", odometry_topic="odom")
    wheels, transforms = ros.node.create_publisher(Odometry, "/odom", 10), ros.listen(TFMessage, "/tf")
    boat, odometry = Boat(ros).ready(), Odometry(child_frame_id="base_link")
    odometry.pose.pose = convert.ros_pose((5, -2, 0, 1.0))
    for frame in frames[:20]:
        odometry.header = convert.header(frame.stamp, "odom")
        wheels.publish(odometry)
        status = boat.show([frame])
    ros.until(lambda: transforms and stamp_of(transforms[-1].transforms[0]) == frames[19].stamp)
    (link,) = transforms[-1].transforms
    shift, turn = link.transform.translation, convert.yaw_of(link.transform.rotation)
    assert (link.header.frame_id, link.child_frame_id) == ("lake_map", "odom")
    assert moved((shift.x, shift.y, shift.z, turn), (5, -2, 0), 1.0) == pytest.approx(
        [float(status[k]) for k in ("x", "y", "z", "yaw")], abs=1e-4
    )


def test_warnings_for_a_silent_camera_and_a_gps_that_disagrees(ros, model, frames):
    ros.start("localizer_node", model=model)
    ros.node.create_publisher(Image, "/bow/image_raw", 1)
    boat = Boat(ros).ready()
    said = boat.diagnosed(lambda values: "no image" in values["message"])["message"]
    assert "/axis/image_raw/compressed" in said and "/bow/image_raw" in said
    boat.show([replace(frame, fix=Fix(frame.fix.latitude + 3e-4, frame.fix.longitude)) for frame in frames[:45]])
    assert float(boat.diagnosed(lambda values: "sight and GPS" in values["message"])["distance_to_gps_m"]) > 25


def test_a_method_without_yaw_says_so_and_sends_no_tf(ros, tmp_path, lake):
    config = written(
        tmp_path / "a.yaml", "surf_cnn: {detector: sift, filters: [8, 8, 8, 8, 8], hidden: 8, iterations: 60}"
    )
    command("train", lake / "fast", "--method", "surf-cnn", "--config", config, "--out", tmp_path / "model")
    ros.start("localizer_node", model=tmp_path / "model")
    poses, transforms = ros.listen(POSE, "/lake_localizer/pose"), ros.listen(TFMessage, "/tf")
    Boat(ros).ready().show(open_survey(lake / "fast").frames(range(0, 150, 10)))  # all that so small a model knows
    assert ros.until(lambda: poses)[-1].pose.covariance[35] >= 1e6 and not transforms


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"model": "nowhere"}, "no model at nowhere"),
        ({"provider": "cuda"}, "cuda does not work"),
        ({"threads": 0}, "threads"),
        ({"tf": "odom"}, "odometry_topic"),
    ],
)
def test_a_bad_start_is_one_line(ros, model, parameters, cause):
    if "provider" in parameters and ctypes.util.find_library("cuda"):
        pytest.skip("this machine has NVIDIA's driver")
    process = ros.start("localizer_node", **{"model": model} | parameters)
    assert ros.ended(process) == 1 and len(process.said().splitlines()) == 1 and cause in process.said()
