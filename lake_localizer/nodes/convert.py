"""Estimates and poses to ROS messages and back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs import msg as geometry
from nav_msgs.msg import Odometry
from sensor_msgs.msg import NavSatFix, NavSatStatus
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from lake_localizer.core.estimate import Estimate
from lake_localizer.core.geo import MAP_FRAME, MapFrame
from lake_localizer.core.pose import SECOND, Array, Pose, yaw_of
from lake_localizer.localization.extrapolation import State

UNKNOWN_VARIANCE = 1e6
AFLOAT_VARIANCE = 0.01  # of the rates of heave, roll and pitch
_PLANAR = np.ix_([0, 1, 5], [0, 1, 5])


def header(stamp: int, frame_id: str = MAP_FRAME) -> Header:
    return Header(stamp=Time(sec=int(stamp) // SECOND, nanosec=int(stamp) % SECOND), frame_id=frame_id)


def point(position: Any) -> geometry.Point:
    return geometry.Point(x=float(position[0]), y=float(position[1]), z=float(position[2]))


def ros_pose(pose: Any) -> geometry.Pose:
    half = pose[3] / 2 if math.isfinite(pose[3]) else 0.0
    return geometry.Pose(position=point(pose), orientation=geometry.Quaternion(z=math.sin(half), w=math.cos(half)))


def pose_of(message: geometry.Pose) -> Pose:
    """A quaternion of zeros gives no yaw."""
    at, turn = message.position, message.orientation
    return Pose(at.x, at.y, at.z, yaw_of(turn) if any((turn.x, turn.y, turn.z, turn.w)) else math.nan)


def pose_with_covariance(stamped: Header, pose: Any, planar: Array) -> geometry.PoseWithCovarianceStamped:
    # Height, roll and pitch are those of a boat afloat.
    covariance = np.diag([0, 0, 0.25, 0.01, 0.01, 0])
    covariance[_PLANAR] = planar
    if math.isnan(pose[3]):
        covariance[5, :] = covariance[:, 5] = 0
        covariance[5, 5] = UNKNOWN_VARIANCE
    inner = geometry.PoseWithCovariance(pose=ros_pose(pose), covariance=covariance.ravel())
    return geometry.PoseWithCovarianceStamped(header=stamped, pose=inner)


def planar_covariance(message: geometry.PoseWithCovariance) -> Array:
    return np.reshape(message.covariance, (6, 6))[_PLANAR]


def odometry(stamped: Header, child: str, state: State) -> Odometry:
    forward, left, turn = state.twist.tolist()
    twist = geometry.Twist(linear=geometry.Vector3(x=forward, y=left), angular=geometry.Vector3(z=turn))
    covariance = np.diag(np.full(6, AFLOAT_VARIANCE))
    covariance[_PLANAR] = np.diag(state.twist_variances)
    if math.isnan(state.pose[3]):  # then nothing says which way the boat's own axes lie
        twist, covariance = geometry.Twist(), UNKNOWN_VARIANCE * np.eye(6)
    return Odometry(
        header=stamped,
        child_frame_id=child,
        pose=pose_with_covariance(stamped, state.pose, state.covariance).pose,
        twist=geometry.TwistWithCovariance(twist=twist, covariance=covariance.ravel()),
    )


def nav_sat_fix(estimate: Estimate, pose: Pose, map_frame: MapFrame) -> NavSatFix:
    latitude, longitude = map_frame.to_degrees(pose.x, pose.y)
    covariance = np.diag([0, 0, UNKNOWN_VARIANCE])
    covariance[:2, :2] = estimate.covariance[:2, :2]
    return NavSatFix(
        header=header(estimate.stamp, "base_link"),
        status=NavSatStatus(status=NavSatStatus.STATUS_FIX),
        latitude=float(latitude),
        longitude=float(longitude),
        altitude=0.0,  # navsat_transform drops a fix whose altitude is NaN
        position_covariance=covariance.ravel(),
        position_covariance_type=NavSatFix.COVARIANCE_TYPE_KNOWN,
    )


def transform(stamped: Header, child: str, pose: Any) -> TFMessage:
    placed = ros_pose(pose)
    shift = geometry.Vector3(x=placed.position.x, y=placed.position.y, z=placed.position.z)
    link = geometry.Transform(translation=shift, rotation=placed.orientation)
    return TFMessage(transforms=[geometry.TransformStamped(header=stamped, child_frame_id=child, transform=link)])


def diagnostic(stamp: int, name: str, warn: bool, message: str, values: Mapping[str, object]) -> DiagnosticArray:
    level = DiagnosticStatus.WARN if warn else DiagnosticStatus.OK
    pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
    status = DiagnosticStatus(level=level, name=name, message=message, hardware_id="camera", values=pairs)
    return DiagnosticArray(header=header(stamp, ""), status=[status])


def values_of(message: DiagnosticArray) -> dict[str, str]:
    return {pair.key: pair.value for status in message.status for pair in status.values}
