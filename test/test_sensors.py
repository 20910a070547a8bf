"""Every driver's messages give the same labels."""

import math

import field
import numpy as np
import pytest
import rigs
from helpers import command, written
from mcap.writer import Writer
from rosbags import rosbag1

from lake_localizer import open_survey
from lake_localizer.core.frame import ZOOMED, is_zoomed
from lake_localizer.core.pose import SECOND, wrap
from lake_localizer.core.settings import Settings
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.bag_writer import new_message
from lake_localizer.surveys.definitions import deserializer
from lake_localizer.surveys.messages import MessageMaker
from lake_localizer.surveys.storage import SqliteFile
from lake_localizer.surveys.summary import summarize
from lake_localizer.surveys.topics import Topic


def survey(tmp_path, made, **settings):
    return open_survey(
        field.bag(tmp_path / "bag", sorted(made, key=lambda entry: entry[2])), Settings().changed(settings)
    )


def static(*links, topic="/tf_static"):
    return [[topic, rigs.transforms(*links), field.START + 2 * SECOND]]


def in_frame(made, role, frame_id):
    for message in field.of(made, role):
        message.header.frame_id = frame_id
    return made


def yaw_of(imu):
    return rigs.rotation_of(imu.orientation).as_euler("ZYX")[0]


def assert_causal_headings(opened, since=0):
    headings = np.array([frame.heading for frame in opened.frames()][since:], float)
    assert abs(wrap(headings - [field.true_pose(second)[3] for second in range(since, field.SECONDS)])).max() < 1e-4


@pytest.mark.parametrize("angles", [(20, 0, 0), (-135, 0, 180), (45, 90, 0)])
def test_an_imu_may_be_bolted_on_any_way(tmp_path, angles):
    made, mount = in_frame(field.messages(), "heading", "/imu"), rigs.turn(*angles)
    for imu in field.of(made, "heading"):
        imu.orientation = rigs.quaternion(rigs.rotation_of(imu.orientation) * mount)
    links = [
        ("base_footprint", "base_link", (0, 0, 1), rigs.turn(30)),
        ("base_footprint", "imu", (1, 0, 0), rigs.turn(30) * mount),
    ]
    opened = survey(tmp_path, made + static(*links))
    field.assert_true_poses(opened.reference())
    assert_causal_headings(opened)


def test_settings_override_tf_static_and_inspect_names_each_source(tmp_path):
    made = in_frame(field.messages(heading=lambda yaw: yaw + math.radians(20)), "heading", "imu")
    links = [("base_link", "imu", (0, 0, 0), rigs.turn(70)), ("base_link", "gps", (2.08, -0.118, 0.01), rigs.turn())]
    opened = survey(tmp_path, made + static(*links), compass={"yaw_deg": 20})
    assert np.hypot(*(opened.reference().base.to(field.HOME).poses[0] - field.true_pose(0))[:2]) == pytest.approx(
        2, abs=1e-3
    )
    assert next(opened.frames()).antenna == (2.08, -0.118, 0.01)
    said = command("inspect", opened.path)
    assert (
        "gps.position: 2.08, -0.118, 0.01 (tf_static)" in said and "camera.position: -0.43, 0, 0.255 (default)" in said
    )
    written(tmp_path / "bag.yaml", "{gps: {position: [0.08, -0.118, 0.01]}, compass: {yaw_deg: 20}}")
    field.assert_true_poses(open_survey(opened.path).reference())
    assert summarize(open_survey(opened.path))["mounts"]["compass.yaw_deg"] == {"value": 20, "source": "settings"}


@pytest.mark.parametrize(
    ("frame_id", "link", "pans", "expected"),
    [
        ("eye_optical", ("eye_optical", rigs.turn(-80, -10, 5) * rigs.OPTICAL), False, (80, 10, 5)),
        ("eye_link", ("eye_link", rigs.turn(100, 4, 180)), False, (-100, -4, 180)),
        ("eye", ("eye", rigs.turn(0, 0, 180) * rigs.OPTICAL), True, (90, math.degrees(0.2), 180)),
        ("eye", ("eye", rigs.turn(30)), True, (60, math.degrees(0.2), 0)),
        ("eye", ("eye", rigs.turn(-90) * rigs.OPTICAL), True, (90, math.degrees(0.2), 0)),
        ("axis_camera_frame", ("axis_base_link", rigs.turn(30)), True, (60, math.degrees(0.2), 0)),
        ("axis_camera_frame", ("axis_base_link", rigs.turn(0, 0, 180)), True, (-90, -math.degrees(0.2), 180)),
    ],
    ids=[
        "optical frame",
        "body frame",
        "with a pan topic",
        "at pan 0",
        "at the usual pan",
        "turned head",
        "hanging head",
    ],
)
def test_the_camera_is_where_tf_static_says(tmp_path, frame_id, link, pans, expected):
    made = [entry for entry in in_frame(field.messages(), "image", frame_id) if pans or entry[0] != "pan"]
    opened = survey(tmp_path, made + static(("boat/base_link", link[0], (1, 2, 3), link[1])))
    mount = next(opened.frames()).mount
    assert mount.position == (1, 2, 3)
    assert wrap(np.array([mount.pan, mount.tilt, mount.roll]) - np.radians(expected)) == pytest.approx(0, abs=1e-6)
    assert opened.reference().camera.to(field.HOME).poses[0] == pytest.approx(
        mount.camera_pose(field.true_pose(0)), abs=1e-3
    )


def test_a_late_pan_is_not_taken_for_a_fixed_camera(tmp_path):
    made = [entry for entry in field.messages() if entry[0] != "pan" or entry[2] > field.START + 40 * SECOND]
    opened = survey(tmp_path, made + static(("base_link", "camera", (0, 0, 1), rigs.OPTICAL)))
    assert [frame.mount is None for frame in opened.frames([0, 39, 41])] == [True, True, False]


def test_declared_covariances_reach_frames_labels_and_the_replay(tmp_path):
    made = field.messages()
    for number, (fix, imu) in enumerate(zip(field.of(made, "fix"), field.of(made, "heading"), strict=True)):
        fix.position_covariance[[0, 1, 3, 4]], fix.position_covariance_type = (4, 1, 1, 9 + 1e6 * (number == 9)), 3
        imu.orientation_covariance[[0, 4, 8]] = 1e6, 1e6, 1000 if 30 <= number < 50 else 0.01
    opened = survey(tmp_path, made)
    reference, frame, assembler = opened.reference(), next(opened.frames()), Assembler(Settings())
    field.assert_true_poses(reference, missing=range(30, 50), metres=0.01)
    assert reference.skipped == {"heading with a huge variance": 20, "no heading": 20, "fix with a huge variance": 1}
    assert reference.position_covariances[0].tolist() == [4, 1, 9] and reference.heading_variances[0] == 0.01
    for role, message in list(MessageMaker(new_message, replayed=True).messages(frame))[:-1]:
        assembler.add(role, message, 0)
    replayed = assembler.frame_of(frame.image, frame.stamp, 0)
    assert (replayed.fix.covariance, replayed.heading_variance) == ((4, 1, 9), 0.01)


def test_a_compass_that_stands_still_while_the_boat_turns_is_none(tmp_path):
    made = field.messages()
    for imu in field.of(made, "heading")[60:120]:
        imu.orientation = rigs.quaternion(rigs.turn(10))
    opened = survey(tmp_path, made)
    field.assert_true_poses(opened.reference(), missing=range(60, 120))
    assert [frame.heading is None for frame in opened.frames([59, 95, 119, 120])] == [False, True, True, False]


def test_a_compass_that_never_changes_leaves_the_course(tmp_path):
    found = survey(tmp_path, field.messages(heading=lambda yaw: float(np.float64(0)))).reference()
    assert found.sensors == ("gps",) and not found.clashes and found.camera.known[6:-6].all()


def gps_fix(fix):
    status = rigs.blank("gps_msgs/GPSStatus", status=18)
    given = {"header": fix.header, "latitude": fix.latitude, "longitude": fix.longitude, "err_horz": 4.895}
    return rigs.blank("gps_msgs/GPSFix", status=status, **given)


def test_gpsfix_with_its_95_percent_radius(tmp_path):
    opened = survey(tmp_path, rigs.swapped(field.messages(), "fix", "/gps/extfix", gps_fix))
    field.assert_true_poses(opened.reference())
    assert summarize(opened)["declared"]["gps_sigma_m"] == pytest.approx(2, abs=1e-3)


def test_a_real_gpsfix_is_read_without_its_definition(data):
    file = SqliteFile(data / "bags/sensors/ros2_novatel/bestpos.db3")
    full, plain = (
        [deserializer(file.topics[name])(raw) for _, _, raw in file.messages([name])]
        for name in ("/novatel/oem7/gps", "/novatel/oem7/fix")
    )
    assert file.topics["/novatel/oem7/gps"] == Topic("gps_msgs/msg/GPSFix", 11)
    assert [(m.latitude, m.position_covariance_type) for m in full] == [
        (m.latitude, m.position_covariance_type) for m in plain
    ]


def stamped(angle):
    def change(imu):
        turned = rigs.quaternion(rigs.turn(math.degrees(angle(yaw_of(imu)))))
        return new_message("geometry_msgs/QuaternionStamped", header=imu.header, quaternion=turned)

    return change


@pytest.mark.parametrize(
    ("topic", "change", "settled"),
    [
        ("/heading", stamped(lambda yaw: yaw), 25),
        ("/heading", stamped(lambda yaw: math.pi / 2 - yaw), 25),
        (
            "/mavros/global_position/compass_hdg",
            lambda imu: new_message("std_msgs/Float64", data=(90 - math.degrees(yaw_of(imu))) % 360),
            0,
        ),
    ],
    ids=["ENU quaternion", "NMEA bearing", "MAVROS"],
)
def test_other_headings_need_no_settings(tmp_path, topic, change, settled):
    made = rigs.swapped(field.messages(), "heading", topic, change)
    made += copies(field.messages(heading=lambda yaw: float(np.float64(0))), "heading", "/imu/data")
    made += [["/mavros/global_position/rel_alt", new_message("std_msgs/Float64", data=1.0), field.START]]
    opened = survey(tmp_path, made)
    assert opened.reference().clashes == []
    field.assert_true_poses(opened.reference())
    assert_causal_headings(opened, settled)
    assert (next(opened.frames()).heading is None) == bool(settled)


def ptz_states(made, topic, zoom=lambda second: 1.0):
    return [
        [
            topic,
            new_message("ptz_action_server_msgs/PtzState", mode=0, pan=math.pi / 2, tilt=0.2, zoom=zoom(second)),
            time - 1,
        ]
        for second, time in enumerate(time for role, _, time in made if role == "pan")
    ]


def test_the_ros2_drivers_zoom_is_noticed(tmp_path):
    made = field.messages()
    opened = survey(
        tmp_path, made + ptz_states(made, "/axis/ptz_state", lambda second: 1.5 if 50 <= second < 70 else 1.02)
    )
    assert opened.reference().skipped == {ZOOMED: 20}
    assert [is_zoomed(None, frame.mount, None, None) for frame in opened.frames([49, 50])] == [False, True]
    written(tmp_path / "bag.yaml", "camera: {zoom: 1.5}")
    assert open_survey(opened.path).reference().skipped == {ZOOMED: 180}


def copies(made, role, topic, change=lambda message: message):
    return [[topic, change(message), time] for name, message, time in made if name == role]


def test_the_kingfishers_own_topic_list(tmp_path):
    made = field.messages()
    state = new_message("axis_msgs/Ptz", pan=math.pi / 2, tilt=0.2, zoom=1.0)
    order = new_message("axis_msgs/Ptz", pan=0.0, tilt=0.0, zoom=1.0)
    extra = copies(made, "image", "/camera/image_color/compressed") + copies(made, "camera_info", "/camera/camera_info")
    extra += copies(made, "fix", "/gps/extfix", gps_fix) + copies(made, "pan", "/axis/cmd/position", lambda _: order)
    opened = survey(tmp_path, rigs.swapped(made, "pan", "/axis/state/position", lambda _: state) + extra)
    assert sorted(opened.roles.chosen.values()) == [
        *("/axis/camera_info", "/axis/image_raw/compressed", "/axis/state/position", "/gps/fix", "/imu/data")
    ]
    field.assert_true_poses(opened.reference())
    assert next(opened.frames()).mount.pan == pytest.approx(math.pi / 2)


@pytest.mark.parametrize("with_pan_joints", [True, False])
def test_clearpaths_topic_list(tmp_path, with_pan_joints):
    made, robot = in_frame(field.messages(), "image", "camera_1_camera_frame"), "/a200_0000"

    def joints(head, pan):
        names = [f"{head}_pan_joint", f"{head}_tilt_joint"] if head else ["left_wheel_joint", "right_wheel_joint"]
        rest = {"position": np.array([pan, 0.2]), "velocity": np.empty(0), "effort": np.empty(0)}
        return lambda message: new_message("sensor_msgs/JointState", header=message.header, name=names, **rest)

    def no_orientation(imu):
        return rigs.blank("sensor_msgs/Imu", header=imu.header, orientation_covariance=np.full(9, -1.0))

    topics = {
        "camera_1/color/image/compressed": "image",
        "camera_1/color/camera_info": "camera_info",
        "camera_2/color/compressed": "image",
        "camera_2/color/camera_info": "camera_info",
        "gps_0/fix": "fix",
        "gps_1/fix": "fix",
        "imu_1/data": "heading",
    }
    bag = [entry for name, role in topics.items() for entry in copies(made, role, f"{robot}/sensors/{name}")]
    bag += copies(made, "heading", f"{robot}/sensors/imu_0/data", no_orientation)
    bag += ptz_states(made, f"{robot}/sensors/camera_1/ptz_state")
    for head, pan in [("", 7.0), *[("camera_0", -1.0), ("camera_1", math.pi / 2)] * with_pan_joints]:
        bag += copies(made, "pan", f"{robot}/platform/joint_states", joints(head, pan))
    bag += static(("base_link", "camera_1_base_link", (0.5, 0, 1), rigs.turn()), topic=f"{robot}/tf_static")
    opened = survey(tmp_path, bag)
    assert summarize(opened)["problems"] == [] and opened.roles.chosen["fix"].endswith("gps_0/fix")
    field.assert_true_poses(opened.reference())
    assert {(round(frame.mount.pan, 3), frame.mount.position) for frame in opened.frames()} == {(1.571, (0.5, 0, 1))}


def test_a_base_topic_names_its_compressed_images(tmp_path):
    assert len(list(survey(tmp_path, field.messages(), topics={"image": "/axis/image_raw"}).frames())) == field.SECONDS


def test_ros1_messages_in_an_mcap(tmp_path):
    with rosbag1.Reader(field.ros1_bag(tmp_path / "one.bag")) as bag, (tmp_path / "one.mcap").open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start("ros1")
        for link in bag.connections:
            schema = writer.register_schema(link.msgtype.replace("/msg", ""), "ros1msg", link.msgdef.data.encode())
            channels[link.id] = writer.register_channel(link.topic, "ros1", schema)
        for link, time, raw in bag.messages():
            writer.add_message(channels[link.id], time, raw, time)
        writer.finish()
    assert field.contents(tmp_path / "one.mcap") == field.CLEAN
    field.assert_true_poses(open_survey(tmp_path / "one.mcap").reference())


@pytest.mark.parametrize(
    ("role", "cause"), [("fix", "no GPS fix"), ("pan", "camera.fixed_pan_deg"), ("image", "no image topic")]
)
def test_a_survey_without_labels_lists_the_cause(tmp_path, role, cause):
    (problem,) = summarize(survey(tmp_path, [entry for entry in field.messages() if entry[0] != role]))["problems"]
    assert cause in problem
