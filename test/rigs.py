"""Messages of other drivers and other cameras, made from a survey's own."""

from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from rosbags.typesys import get_types_from_msg
from scipy.spatial.transform import Rotation

from lake_localizer import open_survey
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.geometry.lens import KINGFISHER_LENS
from lake_localizer.surveys.bag_writer import STORE, new_message
from lake_localizer.surveys.definitions import driver_types
from lake_localizer.surveys.messages import MessageMaker

STORE.register(driver_types())
STORE.register(get_types_from_msg("float32 pan\nfloat32 tilt\nfloat32 zoom", "axis_msgs/msg/Ptz"))
OPTICAL = Rotation.from_euler("ZYX", [-90, 0, -90], degrees=True)


def turn(yaw=0, pitch=0, roll=0):
    return Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True)


def quaternion(rotation, new=new_message):
    return new("geometry_msgs/Quaternion", **dict(zip("xyzw", rotation.as_quat().tolist(), strict=True)))


def rotation_of(message):
    return Rotation.from_quat([message.x, message.y, message.z, message.w])


def header(frame_id, new=new_message):
    return new("std_msgs/Header", stamp=new("builtin_interfaces/Time", sec=0, nanosec=0), frame_id=frame_id)


def transforms(*links, new=new_message):
    """Each link is a parent, a child, a position and a rotation."""
    made = []
    for parent, child, position, rotation in links:
        shift = new("geometry_msgs/Vector3", **dict(zip("xyz", map(float, position), strict=True)))
        link = new("geometry_msgs/Transform", translation=shift, rotation=quaternion(rotation, new))
        made.append(
            new("geometry_msgs/TransformStamped", header=header(parent, new), child_frame_id=child, transform=link)
        )
    return new("tf2_msgs/TFMessage", transforms=made)


def blank(kind, **given):
    """A message whose other fields are zero or empty."""

    def zero(node, value):
        if node.name == "NAME":
            return blank(value.replace("/msg/", "/"))
        if node.name == "BASE":
            return "" if value[0] == "string" else 0
        return np.zeros(value[1] if node.name == "ARRAY" else 0, value[0][1][0])

    fields = STORE.fielddefs[kind.replace("/", "/msg/")][1]
    return new_message(kind, **{name: given[name] if name in given else zero(*field) for name, field in fields})


def swapped(made, role, topic, change=lambda message: message):
    """With each message of this role changed, and under another topic."""
    return [[topic, change(message), time] if name == role else [name, message, time] for name, message, time in made]


def messages_of(path):
    maker = MessageMaker(new_message, replayed=False)
    return [
        [role, message, frame.stamp + order]
        for frame in open_survey(path).frames()
        for order, (role, message) in enumerate(maker.messages(frame))
    ]


def repainted(made, paint, topic="image"):
    def change(message):
        message.data = np.frombuffer(to_jpeg(paint(EncodedImage(message.data.tobytes()).decode()), 92), np.uint8)
        return message

    return swapped(made, "image", topic, change)


@cache
def pixel_grid(width, height):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).reshape(-1, 1, 2).astype(float)


def seen_along(rays, size):
    """Turns a Kingfisher's image into that of a camera whose pixels have these rays."""
    lens = KINGFISHER_LENS
    pixels = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), lens.matrix, np.array(lens.distortion))[0]
    where = pixels.reshape(size[1], size[0], 2).astype(np.float32)
    return lambda image: cv2.remap(image, where, None, cv2.INTER_CUBIC)


def packets(images, encoder, b_frames=0):
    """Each packet's image number and bytes, in the order in which they are sent."""
    codec = av.CodecContext.create(encoder, "w")
    codec.height, codec.width = images[0].shape[:2]
    codec.pix_fmt, codec.time_base, codec.gop_size = "yuv420p", Fraction(1), 10
    tuning = f"bframes={b_frames}:b-adapt=0:scenecut=0:keyint=10:min-keyint=10:open-gop=0"
    codec.options = {"crf": "16", f"{encoder[3:]}-params": tuning + ":log-level=none" * (encoder == "libx265")}
    made = []
    for number, image in enumerate(images):
        frame = av.VideoFrame.from_ndarray(image, format="bgr24")
        frame.pts = number
        made += codec.encode(frame)
    return [(packet.pts, np.frombuffer(bytes(packet), np.uint8)) for packet in [*made, *codec.encode(None)]]
