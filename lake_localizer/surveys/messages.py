"""Frames to sensor messages, for the simulator and the replay."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import Fix, Frame
from lake_localizer.core.pose import SECOND, Mount
from lake_localizer.core.settings import KINGFISHER_ANTENNA
from lake_localizer.geometry.lens import Lens
from lake_localizer.surveys import readings

New = Callable[..., Any]  # makes a message of rclpy or of rosbags from a type's name and its fields


class MessageMaker:
    """Gives a reading only when it is new, so that each sensor keeps its own rate."""

    def __init__(self, new: New, replayed: bool) -> None:
        self._new, self._replayed = new, replayed
        self._sent: dict[str, Any] = {}
        self._antenna, self._heading_variance = KINGFISHER_ANTENNA, 0.0

    def messages(self, frame: Frame) -> Iterator[tuple[str, Any]]:
        """Roles and messages, with the image last."""
        self._antenna, self._heading_variance = frame.antenna, frame.heading_variance or 0.0
        yield from self.readings(frame.stamp, pan=frame.mount, fix=frame.fix, heading=frame.heading)
        if frame.lens:
            yield "camera_info", self._camera_info(self._header(frame.stamp, "camera"), frame.lens)
        try:
            data = frame.image.compressed()
        except Unusable:
            data = b""  # it stays a broken image, and gets its answer like any other
        fields = {"format": "png" if data.startswith(b"\x89PNG") else "jpeg", "data": np.frombuffer(data, np.uint8)}
        yield "image", self._new("sensor_msgs/CompressedImage", header=self._header(frame.stamp, "camera"), **fields)

    def readings(self, stamp: int, **values: Any) -> Iterator[tuple[str, Any]]:
        makers: dict[str, tuple[Callable[[Any, Any], Any], str]] = {
            "pan": (self._pan, ""),
            "fix": (self._fix, "gps"),
            "heading": (self._imu, "base_link"),
        }
        for role, value in values.items():
            if value is not None and value is not self._sent.get(role):
                self._sent[role] = value
                make, frame_id = makers[role]
                yield role, make(self._header(stamp, frame_id), value)

    def _header(self, stamp: int, frame_id: str) -> Any:
        time = self._new("builtin_interfaces/Time", sec=stamp // SECOND, nanosec=stamp % SECOND)
        return self._new("std_msgs/Header", stamp=time, frame_id=readings.REPLAYED if self._replayed else frame_id)

    def _pan(self, header: Any, mount: Mount) -> Any:
        joints = {readings.PAN_JOINT: mount.pan, readings.TILT_JOINT: mount.tilt}
        if self._replayed:
            names = (*readings.POSITION_JOINTS, *readings.ANTENNA_JOINTS, readings.ROLL_JOINT)
            joints |= dict(zip(names, (*mount.position, *self._antenna, mount.roll), strict=True))
        if mount.zoom is not None:
            joints[readings.ZOOM_JOINT] = mount.zoom
        fields = {"name": list(joints), "position": np.array(list(joints.values()), float)}
        return self._new("sensor_msgs/JointState", header=header, velocity=np.empty(0), effort=np.empty(0), **fields)

    def _fix(self, header: Any, fix: Fix) -> Any:
        east, both, north = fix.covariance or (0.0, 0.0, 0.0)
        return self._new(
            "sensor_msgs/NavSatFix",
            header=header,
            status=self._new("sensor_msgs/NavSatStatus", status=0, service=1),
            latitude=fix.latitude,
            longitude=fix.longitude,
            altitude=math.nan,
            position_covariance=np.array([east, both, 0, both, north, 0, 0, 0, east + north]),
            position_covariance_type=3 if fix.covariance else 0,
        )

    def _imu(self, header: Any, yaw: Any) -> Any:
        zero, absent = self._new("geometry_msgs/Vector3", x=0.0, y=0.0, z=0.0), np.array([-1.0] + [0.0] * 8)
        return self._new(
            "sensor_msgs/Imu",
            header=header,
            orientation=self._new("geometry_msgs/Quaternion", x=0.0, y=0.0, z=math.sin(yaw / 2), w=math.cos(yaw / 2)),
            orientation_covariance=np.eye(3).ravel() * self._heading_variance,
            angular_velocity=zero,
            angular_velocity_covariance=absent,
            linear_acceleration=zero,
            linear_acceleration_covariance=absent,
        )

    def _camera_info(self, header: Any, lens: Lens) -> Any:
        whole = self._new("sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
        return self._new(
            "sensor_msgs/CameraInfo",
            header=header,
            height=lens.height,
            width=lens.width,
            distortion_model=lens.model,
            d=np.array(lens.distortion, float),
            k=lens.matrix.flatten(),
            r=lens.rotation.flatten(),
            p=np.column_stack([lens.matrix, np.zeros(3)]).ravel(),
            binning_x=0,
            binning_y=0,
            roi=whole,
        )
