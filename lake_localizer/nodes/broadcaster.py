"""The localizer's TF: its own child of the map frame, or map to odom as REP 105 has it."""

import math
from collections import deque

import numpy as np
from nav_msgs.msg import Odometry
from tf2_msgs.msg import TFMessage

from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import SECOND, Pose, moved
from lake_localizer.core.track import interpolate
from lake_localizer.nodes import convert
from lake_localizer.nodes.process import BEST_EFFORT, RELIABLE, LakeNode
from lake_localizer.surveys.readings import stamp_of

MAX_ODOMETRY_GAP_S = 0.5


class Broadcaster:
    def __init__(self, node: LakeNode, map_frame: str) -> None:
        self._map_frame = map_frame
        self._mode, self._child = node.own("tf"), node.own("child_frame") or f"{node.get_name()}_base"
        topic, self._ahead = node.own("odometry_topic"), node.own("transform_tolerance")
        if self._mode not in ("own", "odom", "none") or (self._mode == "odom" and not topic):
            raise UserError(f"the parameter tf is {self._mode!r}: give own, none, or odom together with odometry_topic")
        self._odometry: deque[tuple[int, Pose]] = deque(maxlen=500)
        self.warning: str | None = None
        if self._mode == "odom":
            self._topic = node.create_subscription(Odometry, topic, self._take, BEST_EFFORT).topic_name
        if self._mode != "none":
            self._publisher = node.create_publisher(TFMessage, "/tf", RELIABLE)

    def _take(self, message: Odometry) -> None:
        if self._odometry and stamp_of(message) <= self._odometry[-1][0]:
            self._odometry.clear()
        self._odometry.append((stamp_of(message), convert.pose_of(message.pose.pose)))
        self._child = message.header.frame_id

    def send(self, stamp: int, pose: Pose) -> None:
        if self._mode == "none" or math.isnan(pose.yaw):
            return
        if self._mode == "odom":
            times = np.array([(when - stamp) / SECOND for when, _ in self._odometry])
            axes, gap = np.array([at for _, at in self._odometry]).reshape(-1, 4).T, MAX_ODOMETRY_GAP_S
            odom = np.array([interpolate(np.zeros(1), times, axis, gap, gap, i == 3)[0] for i, axis in enumerate(axes)])
            self.warning = (
                None if np.isfinite(odom).all() else f"no TF: no odometry on {self._topic} near the image's stamp"
            )
            if self.warning:
                return
            pose, stamp = Pose(*moved(moved(pose, (0, 0, 0), -odom[3]), -odom[:3])), stamp + round(self._ahead * SECOND)
        self._publisher.publish(convert.transform(convert.header(stamp, self._map_frame), self._child, pose))
