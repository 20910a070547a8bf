"""The boat's topics, fed to an assembler."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, JointState, NavSatFix

from lake_localizer.core.frame import Frame
from lake_localizer.core.settings import Settings
from lake_localizer.nodes.process import LakeNode
from lake_localizer.surveys.assembler import Assembler

SENSOR_TYPES = {"pan": JointState, "camera_info": CameraInfo, "fix": NavSatFix, "heading": Imu}
IMAGE_TYPES = {"sensor_msgs/msg/CompressedImage": CompressedImage, "sensor_msgs/msg/Image": Image}


def listen(node: LakeNode, assembler: Assembler, settings: Settings, qos: Any, *roles: str) -> dict[str, str]:
    """Subscribe, and give each role's full topic name."""

    def take(role: str, message: Any) -> None:
        assembler.add(role, message, time.monotonic_ns())

    return {
        role: node.create_subscription(
            SENSOR_TYPES[role], getattr(settings.topics, role), partial(take, role), qos
        ).topic_name
        for role in roles
    }


class NewestImage:
    """Hands on only the newest image, so that latency cannot grow, and counts the others."""

    def __init__(
        self, node: LakeNode, assembler: Assembler, topic: str, qos: Any, on_frame: Callable[[Frame], None]
    ) -> None:
        self._node, self._assembler, self._name, self._qos, self._on_frame = node, assembler, topic, qos, on_frame
        self.topic: str = node.resolve_topic_name(topic)
        self.received = self.dropped = 0
        self.arrived = time.monotonic_ns()
        self._waiting: Any = None
        self._just_came = False
        self._sequence: int | None = None
        self._guard = node.create_guard_condition(self._hand_on)
        self._subscribe(CompressedImage if self.topic.endswith("/compressed") else Image)

    def _subscribe(self, kind: Any) -> None:
        self._subscription = self._node.create_subscription(kind, self._name, self._take, self._qos)

    def _take(self, message: Any, info: dict[str, Any]) -> None:
        # A gap in the publisher's numbers is frames that the queue or the network lost. Not every RMW has them.
        sequence = info.get("publication_sequence_number")
        if (
            sequence
            and self._sequence
            and sequence > self._sequence + 1
            and self._subscription.get_publisher_count() == 1
        ):
            self.dropped += sequence - self._sequence - 1
        self.dropped += self._waiting is not None
        self._sequence, self._waiting, self._just_came = sequence, message, True
        self.received, self.arrived = self.received + 1, time.monotonic_ns()
        self._guard.trigger()

    def _hand_on(self) -> None:
        # The executor runs this after a round of the subscriptions. Work starts once a round brings no image,
        # which also lets in the readings that were sent just before it.
        if self._just_came:
            self._just_came = False
            self._guard.trigger()
        elif self._waiting is not None:
            message, self._waiting = self._waiting, None
            self._on_frame(self._assembler.frame(message, self.arrived, self._node.get_clock().now().nanoseconds))

    def explain_silence(self) -> str:
        """Also switches between raw and compressed, if the topic turns out to carry the other."""
        for publisher in self._node.get_publishers_info_by_topic(self.topic)[:1]:
            if (kind := IMAGE_TYPES.get(publisher.topic_type)) and kind is not self._subscription.msg_type:
                self._node.destroy_subscription(self._subscription)
                self._subscribe(kind)
        topics = self._node.get_topic_names_and_types()
        others = [
            name for name, kinds in topics if set(kinds) & IMAGE_TYPES.keys() and self._node.count_publishers(name)
        ]
        others = [name for name in others if not name.endswith("/debug_image/compressed")]
        return (
            f"no image on {self.topic}; image topics that exist: {', '.join(others) or 'none'} (parameter image_topic)"
        )
