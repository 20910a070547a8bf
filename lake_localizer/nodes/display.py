"""What RViz shows of the comparison."""

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, Vector3
from nav_msgs.msg import Path
from std_msgs.msg import ColorRGBA, Float64
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from lake_localizer.core import places
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.geo import MAP_FRAME
from lake_localizer.core.pose import Array
from lake_localizer.nodes import convert
from lake_localizer.nodes.process import LATCHED, LakeNode

MAX_PATH_POINTS = 1000
MAX_ROUTE_POINTS = 5000
WHITE, GREY, YELLOW, RED = (1.0, 1.0, 1.0, 1.0), (0.6, 0.6, 0.6, 0.6), (1.0, 0.85, 0.2, 0.45), (1.0, 0.3, 0.3, 1.0)


class Trail:
    """A path that thins itself, so that a day's run costs no more than ten minutes."""

    def __init__(self, node: LakeNode, topic: str, frame: str = MAP_FRAME) -> None:
        self._frame = frame
        self._publisher = node.create_publisher(Path, topic, LATCHED)
        self._poses: list[PoseStamped] = []
        self._last, self._spacing, self._changed = (math.inf, math.inf), 0.1, False

    def add(self, stamp: int, pose: Array) -> None:
        if math.dist(pose[:2], self._last) >= self._spacing:
            self._poses.append(PoseStamped(header=convert.header(stamp, self._frame), pose=convert.ros_pose(pose)))
            self._last, self._changed = (pose[0], pose[1]), True
        if len(self._poses) > MAX_PATH_POINTS:
            self._poses, self._spacing = self._poses[::2], min(2 * self._spacing, 2.0)

    def publish(self) -> None:
        if self._changed:
            self._publisher.publish(Path(header=convert.header(0, self._frame), poses=self._poses))
            self._changed = False


class Display:
    def __init__(self, node: LakeNode, route: Array, frame: str) -> None:
        self._frame = frame
        self._trails = [Trail(node, f"~/{name}_path", frame) for name in ("estimate", "second", "reference")]
        self._reference = node.create_publisher(PoseStamped, "~/reference_pose", 1)
        self._second = node.create_publisher(PoseWithCovarianceStamped, "~/second_pose", 1)
        self._distance = node.create_publisher(Float64, "~/distance", 10)
        self._markers = node.create_publisher(MarkerArray, "~/markers", 1)
        self._label_at = route[0]
        dots = self._marker("route", Marker.POINTS, (0.5, 0.5, 0), GREY)
        dots.points = [convert.point(pose) for pose in route[:: len(route) // MAX_ROUTE_POINTS + 1]]
        node.create_publisher(Marker, "~/route", LATCHED).publish(dots)
        # RViz flags a fixed frame that no transform mentions, as when the localizer is lost.
        centre = convert.transform(convert.header(0, self._frame), "lake_centre", (*route[:, :2].mean(0), 0, 0))
        node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(centre)
        node.every(1.0, self.publish_paths)

    def publish_paths(self) -> None:
        for trail in self._trails:
            trail.publish()

    def show_second(self, estimate: Estimate, pose: Array) -> None:
        self._trails[1].add(estimate.stamp, pose)
        self._second.publish(
            convert.pose_with_covariance(convert.header(estimate.stamp, self._frame), pose, estimate.covariance)
        )

    def show(self, estimate: Estimate, reference: Array) -> None:
        pose, known = np.array(estimate.pose or [np.nan] * 4), math.isfinite(reference[0])
        if known:
            self._trails[2].add(estimate.stamp, reference)
            self._reference.publish(
                PoseStamped(header=convert.header(estimate.stamp, self._frame), pose=convert.ros_pose(reference))
            )
        if estimate.pose:
            self._trails[0].add(estimate.stamp, pose)
        if math.isfinite(distance := math.dist(pose[:3], reference[:3])):
            self._distance.publish(Float64(data=distance))
        self._label_at = pose if estimate.pose else reference if known else self._label_at
        if self._markers.get_subscription_count():
            self._markers.publish(MarkerArray(markers=self._annotations(estimate, reference, distance)))

    def _annotations(self, estimate: Estimate, reference: Array, distance: float) -> list[Marker]:
        label = self._marker("number", Marker.TEXT_VIEW_FACING, (0, 0, 4), WHITE if estimate.pose else RED)
        label.pose.position = convert.point(self._label_at[:3] + np.array([0, 5, 1]))
        label.text = f"{distance:.1f}m" if math.isfinite(distance) else estimate.state
        line = self._marker("distance", Marker.LINE_LIST, (0.25, 0, 0), WHITE, shown=math.isfinite(distance))
        if math.isfinite(distance):
            line.points = [convert.point(estimate.pose), convert.point(reference)]
        cell = self._marker(
            "place", Marker.CUBE, (places.CELL_M, places.CELL_M, 0.05), YELLOW, shown=bool(estimate.place)
        )
        if estimate.place:
            cell.pose.position = convert.point(places.centre_of(places.place_named(estimate.place)))
        return [label, line, cell]

    def _marker(
        self, name: str, kind: int, size: tuple[Any, ...], colour: tuple[float, ...], shown: bool = True
    ) -> Marker:
        scale = Vector3(**dict(zip("xyz", map(float, size), strict=True)))
        tint = ColorRGBA(**dict(zip("rgba", colour, strict=True)))
        return Marker(
            header=convert.header(0, self._frame),
            ns=name,
            type=kind,
            action=Marker.ADD if shown else Marker.DELETE,
            scale=scale,
            color=tint,
        )
