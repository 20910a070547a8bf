"""What an autopilot needs: odometry at a steady rate, and how far the boat is from a mapped route."""

import math

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from std_msgs.msg import Float64, UInt32

from lake_localizer.core.estimate import Estimate
from lake_localizer.core.settings import KINGFISHER_CAMERA, Position
from lake_localizer.localization.extrapolation import Extrapolator
from lake_localizer.localization.localizer import TIME_JUMP
from lake_localizer.localization.model import Model
from lake_localizer.localization.route import Route, track_of
from lake_localizer.nodes import convert
from lake_localizer.nodes.process import LATCHED, RELIABLE, LakeNode

DEVIATIONS = ("cross_track_error", "heading_error", "route_pan")


class Steering:
    def __init__(self, node: LakeNode, model: Model, map_frame: str, mount: Position | None) -> None:
        self._clock, self._map_frame, self._base_frame = node.get_clock(), map_frame, node.own("base_frame")
        self._track = track_of(model, node.own("route"))
        self.extrapolator = Extrapolator(model.manifest.speed, model.manifest.spacing)
        self._odometry = node.create_publisher(Odometry, "~/odometry", RELIABLE)
        self._jumps = node.create_publisher(UInt32, "~/jumps", LATCHED)
        self._path = node.create_publisher(Path, "~/route", LATCHED)
        self._deviations = [node.create_publisher(Float64, f"~/{name}", RELIABLE) for name in DEVIATIONS]
        self._camera_ahead = self._sent = 0  # of the node's clock; and the last stamp that went out
        self._mount: Position | None = None
        self._route: Route | None = None
        self._follow(mount or KINGFISHER_CAMERA)
        self._jumps.publish(UInt32(data=0))
        if rate := node.own("odometry_rate"):
            node.create_timer(1 / rate, self._publish)

    def now(self) -> int:
        """On the camera's clock, which every stamp follows."""
        return int(self._clock.now().nanoseconds) + self._camera_ahead

    def add(self, estimate: Estimate, arrived: int) -> None:
        """`arrived` is when its frame did, on the node's clock."""
        self._camera_ahead, jumps = estimate.stamp - arrived, self.extrapolator.jumps
        if estimate.stamp < self._sent - TIME_JUMP and not self.extrapolator.at(estimate.stamp):
            self._sent = 0
        self.extrapolator.add(estimate)
        if self.extrapolator.jumps != jumps:
            self._jumps.publish(UInt32(data=self.extrapolator.jumps))
        if estimate.mount:
            self._follow(estimate.mount.position)

    def _follow(self, mount: Position) -> None:
        if self._track is None or mount == self._mount:
            return
        self._mount, self._route, header = mount, Route(self._track, mount), convert.header(0, self._map_frame)
        poses = [PoseStamped(header=header, pose=convert.ros_pose(pose)) for pose in self._route.poses]
        self._path.publish(Path(header=header, poses=poses))

    def _publish(self) -> None:
        stamp = max(self.now(), self._sent + 1)  # a filter downstream needs stamps that never go back
        if not (state := self.extrapolator.at(stamp)):
            return
        self._sent = stamp
        self._odometry.publish(convert.odometry(convert.header(stamp, self._map_frame), self._base_frame, state))
        if self._route and math.isfinite(state.pose[3]):
            for publisher, value in zip(self._deviations, self._route.deviation(state.pose), strict=True):
                publisher.publish(Float64(data=value))
