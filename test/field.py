"""A tiny survey whose every pose is known, as messages that a test can spoil."""

import math

import numpy as np
from rosbags import rosbag1
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from lake_localizer.core.frame import Fix, Frame
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.core.pose import SECOND, Mount
from lake_localizer.geometry.lens import KINGFISHER_LENS
from lake_localizer.surveys.bag_writer import new_message, write_bag
from lake_localizer.surveys.formats import open_survey
from lake_localizer.surveys.messages import MessageMaker

HOME = MapFrame(49.104, 6.217)
START = 1_400_000_000 * SECOND
SECONDS, RADIUS, SPEED = 200, 20.0, 0.5


def true_pose(second):
    """Round a circle, with a yaw that passes 180°."""
    angle = second * SPEED / RADIUS
    return RADIUS * math.cos(angle), RADIUS * math.sin(angle), 0.0, math.remainder(angle + math.pi / 2, math.tau)


def jpeg(number=0):
    return to_jpeg(np.random.default_rng(number).integers(255, size=(24, 32, 3), dtype=np.uint8))


def antenna(second, home=HOME):
    x, y, _, yaw = true_pose(second)
    at = complex(x, y) + (0.08 - 0.118j) * np.exp(1j * yaw)
    return Fix(*map(float, home.to_degrees(at.real, at.imag)))


def messages(home=HOME, heading=lambda yaw: yaw, pan=lambda second: math.pi / 2):
    """Lists of role, message and time received: one of each role a second."""
    maker, made = MessageMaker(new_message, replayed=False), []
    for second in range(SECONDS):
        stamp, mount, yaw = (
            START + second * SECOND,
            Mount(pan=float(np.float64(pan(second))), tilt=0.2),
            true_pose(second)[3],
        )
        frame = Frame(stamp, EncodedImage(jpeg(second)), mount, KINGFISHER_LENS, antenna(second, home), heading(yaw))
        made += [[role, message, stamp + 10**7 + order] for order, (role, message) in enumerate(maker.messages(frame))]
    return made


def of(made, role):
    return [message for name, message, _ in made if name == role]


def bag(path, made=None, storage="MCAP"):
    write_bag(path, messages() if made is None else made, storage)
    return path


def ros1_bag(path, seconds=range(SECONDS), compass=lambda yaw: yaw, zoom=lambda second: 1.0):
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("float32 pan\nfloat32 tilt\nfloat32 zoom", "axis_camera/msg/Axis"))
    store.register(get_types_from_msg("Header header\nfloat64 compass\nfloat64 heading", "kf_yaw_kf/msg/CompassKF"))

    def new(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    links = {}
    with rosbag1.Writer(path) as writer:
        for second in seconds:
            header = new("std_msgs/Header", second, new("builtin_interfaces/Time", START // SECOND + second, 0), "")
            status, yaw = new("sensor_msgs/NavSatStatus", 0, 1), compass(true_pose(second)[3])
            for order, (topic, message) in enumerate(
                (
                    ("/axis/state", new("axis_camera/Axis", 90.0, 11.5, zoom(second))),
                    (
                        "/gps/fix",
                        new("sensor_msgs/NavSatFix", header, status, *antenna(second)[:2], 0.0, np.zeros(9), 0),
                    ),
                    ("/compass/compass", new("kf_yaw_kf/CompassKF", header, math.pi / 2 - yaw, yaw)),
                    (
                        "/axis/image_raw/compressed",
                        new("sensor_msgs/CompressedImage", header, "jpeg", np.frombuffer(jpeg(second), np.uint8)),
                    ),
                )
            ):
                if topic not in links:
                    links[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
                writer.write(
                    links[topic],
                    START + second * SECOND + 10**7 + order,
                    store.serialize_ros1(message, message.__msgtype__),
                )
    return path


def contents(path):
    return [(frame.stamp, frame.image.compressed()) for frame in open_survey(path).frames()]


CLEAN = [(START + second * SECOND, jpeg(second)) for second in range(SECONDS)]


def assert_true_poses(reference, missing=(), home=HOME, metres=1e-3, degrees=0.1):
    poses = reference.base.to(home).poses
    assert set(np.flatnonzero(~reference.camera.known)) == set(missing)
    known = reference.camera.known
    errors = (poses - [true_pose(second) for second in range(SECONDS)])[known]
    assert np.abs(errors[:, :3]).max() < metres
    assert np.abs(np.angle(np.exp(1j * errors[:, 3]), deg=True)).max() < degrees
