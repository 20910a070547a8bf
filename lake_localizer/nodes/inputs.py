"""The boat's topics, fed to an assembler."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, JointState, NavSatFix
from tf2_msgs.msg import TFMessage

from lake_localizer.core.settings import Topics
from lake_localizer.nodes.process import WITH_HISTORY, LakeNode
from lake_localizer.nodes.subscriptions import Input
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.topics import DEFAULT_TOPICS, ROLE_TYPES, TRANSPORTS, base_topic
from lake_localizer.surveys.video import Picture

SENSOR_TYPES = {"pan": JointState, "camera_info": CameraInfo, "fix": NavSatFix, "heading": Imu}
BESIDE_THE_CAMERA = {"camera_info": "camera_info", "zoom": "ptz_state", "tf_static": "tf_static"}


def listen(
    node: LakeNode, add: Callable[[str, Any, int], None], topics: Topics, qos: QoSProfile, *roles: str
) -> dict[str, Input]:
    """`add` gets each message's role, the message, and when it came."""

    def take(role: str, message: Any) -> None:
        add(role, message, time.monotonic_ns())

    return {
        role: Input(
            node,
            getattr(topics, role) or DEFAULT_TOPICS[role],
            _options(node, topics, role),
            TFMessage if role == "tf_static" else SENSOR_TYPES.get(role),
            ROLE_TYPES[role],
            WITH_HISTORY if role == "tf_static" else qos,
            partial(take, role),
        )
        for role in roles
    }


def _options(node: LakeNode, topics: Topics, role: str) -> list[str]:
    """A topic that is neither named nor remapped is also sought in the namespaces of the images, nearest first."""
    name = getattr(topics, role) or DEFAULT_TOPICS[role]
    if getattr(topics, role) or node.resolve_topic_name(name) != node.resolve_topic_name(name, only_expand=True):
        return [name]
    image = PurePosixPath(base_topic(node.resolve_topic_name(topics.image or DEFAULT_TOPICS["image"])))
    namespaces = [image, *image.parents][:-1]
    if role == "pan":
        return [name, *(f"{namespace}/{BESIDE_THE_CAMERA['zoom']}" for namespace in namespaces)]
    return [*(f"{namespace}/{BESIDE_THE_CAMERA[role]}" for namespace in namespaces if role in BESIDE_THE_CAMERA), name]


class NewestImage:
    """Hands on only the newest image, so that latency cannot grow, and counts the others."""

    def __init__(
        self,
        node: LakeNode,
        assembler: Assembler,
        topics: Topics,
        qos: QoSProfile,
        on_picture: Callable[[Picture], None],
    ) -> None:
        self._node, self._assembler, self._on_picture = node, assembler, on_picture
        self.received = self.dropped = 0
        self.arrived, self.arrived_by_clock = time.monotonic_ns(), 0  # the latter is the node's own, perhaps simulated
        self.period = 0  # nanoseconds between the last two images
        self._waiting: Picture | None = None
        self._just_came = False
        self._sequence: int | None = None
        self._guard = node.create_guard_condition(self._hand_on)
        name = topics.image or DEFAULT_TOPICS["image"]
        topic = node.resolve_topic_name(name)
        options = [name, *(f"{topic}/{transport}" for transport in TRANSPORTS if base_topic(topic) == topic)]
        usual = CompressedImage if topic.endswith("/compressed") else Image
        self.input = Input(node, name, options, usual, ROLE_TYPES["image"], qos, self._take)
        assembler.lenses.use_topic(topic)

    def _take(self, message: Any, info: dict[str, Any]) -> None:
        # A gap in the publisher's numbers is frames that the queue or the network lost. Not every RMW has them.
        sequence = info.get("publication_sequence_number")
        if sequence and self._sequence and sequence > self._sequence + 1 and self.input.publishers() == 1:
            self.dropped += sequence - self._sequence - 1
        self._sequence, self._just_came = sequence, True
        now, self.arrived_by_clock = time.monotonic_ns(), self._node.get_clock().now().nanoseconds
        self.received, self.arrived, self.period = self.received + 1, now, (now - self.arrived) * bool(self.received)
        for picture in self._assembler.pictures(message, self.arrived, self.arrived_by_clock):
            self.dropped += self._waiting is not None
            self._waiting = picture
        self._guard.trigger()

    def _hand_on(self) -> None:
        # The executor runs this after a round of the subscriptions. Work starts once a round brings no image,
        # which also lets in the readings that were sent just before it.
        if self._just_came:
            self._just_came = False
            self._guard.trigger()
        elif self._waiting is not None:
            picture, self._waiting = self._waiting, None
            self._on_picture(picture)

    def explain_silence(self) -> str:
        others = [
            name
            for name, kinds in self._node.get_topic_names_and_types()
            if kinds[0].rpartition("/")[2] in ROLE_TYPES["image"] and self._node.count_publishers(name)
        ]
        listed = ", ".join(name for name in others if not name.endswith("/debug_image/compressed")) or "none"
        return f"no image on {self.input.topic}; image topics that exist: {listed} (parameter image_topic)"
