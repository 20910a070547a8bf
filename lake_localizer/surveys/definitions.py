"""How to read a recorded message. Bags before ROS 2 Iron hold no definitions, so the drivers' own are listed here."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from lake_localizer.surveys.topics import Topic


def _fields(kind: str, names: str) -> list[str]:
    return [f"{kind} {name}" for name in names.split()]


DRIVER_MESSAGES = {
    "gps_msgs/msg/GPSStatus": [
        "std_msgs/Header header",
        *("uint16 satellites_used", "int32[] satellite_used_prn", "uint16 satellites_visible"),
        *(f"int32[] satellite_visible_{name}" for name in ("prn", "z", "azimuth", "snr")),
        "int16 status",
        *_fields("uint16", "motion_source orientation_source position_source"),
    ],
    "gps_msgs/msg/GPSFix": [
        *("std_msgs/Header header", "GPSStatus status"),
        *_fields("float64", "latitude longitude altitude track speed climb pitch roll dip time"),
        *_fields("float64", "gdop pdop hdop vdop tdop"),
        *_fields("float64", "err err_horz err_vert err_track err_speed err_climb err_time err_pitch err_roll err_dip"),
        *("float64[9] position_covariance", "uint8 position_covariance_type"),
    ],
    "ptz_action_server_msgs/msg/PtzState": ["int8 mode", *_fields("float32", "pan tilt zoom")],
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": [
        *("std_msgs/Header header", "int32 width", "int32 height", "string encoding"),
        *("uint64 pts", "uint8 flags", "bool is_bigendian", "uint8[] data"),
    ],
    "foxglove_msgs/msg/CompressedVideo": [
        "builtin_interfaces/Time timestamp",
        *("string frame_id", "uint8[] data", "string format"),
    ],
}


def driver_types() -> dict[str, Any]:
    """For a rosbags type store."""
    parsed = (get_types_from_msg("\n".join(fields), kind) for kind, fields in DRIVER_MESSAGES.items())
    return {kind: fields for types in parsed for kind, fields in types.items()}


def deserializer(topic: Topic) -> Callable[[bytes], Any]:
    """It raises `TypesysError` where the definition is missing or unreadable."""
    return _deserializer(f"{topic.type.partition('/')[0]}/msg/{topic.kind}", topic.definition, topic.ros1)


@cache
def _deserializer(kind: str, definition: str, ros1: bool) -> Callable[[bytes], Any]:
    store = get_typestore(Stores.EMPTY if ros1 else Stores.ROS2_JAZZY)
    if kind not in store.types:
        try:
            types = get_types_from_msg(definition, kind)
            if not types[kind][1]:
                raise TypesysError("none was recorded")
        except TypesysError:
            if ros1 or kind not in DRIVER_MESSAGES:
                raise
            types = driver_types()
        store.register({key: fields for key, fields in types.items() if key not in store.types})
    return partial(store.deserialize_ros1 if ros1 else store.deserialize_cdr, typename=kind)
