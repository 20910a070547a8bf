"""A subscription that takes its topic, its type and its reliability from the publishers that it finds."""

from collections.abc import Callable, Sequence
from copy import copy
from importlib import import_module
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import QoSProfile, ReliabilityPolicy

from lake_localizer.nodes.process import BEST_EFFORT, LakeNode

LOOK_PERIOD_S = 0.5


class Input:
    """It starts on `topic` with the type `usual`, and moves to the first of `options` that is published as a `kind`."""

    def __init__(
        self,
        node: LakeNode,
        topic: str,
        options: Sequence[str],
        usual: Any,
        kinds: Sequence[str],
        qos: QoSProfile,
        callback: Callable[..., None],
    ) -> None:
        self._node, self._kinds, self._qos, self._callback = node, kinds, qos, callback
        self._options = {node.resolve_topic_name(name): name for name in options}
        self.topic: str = node.resolve_topic_name(topic)
        self.warning: str | None = None
        self._subscription: Any = None
        if usual:
            self._subscribe(topic, usual, qos)
        node.every(LOOK_PERIOD_S, self._look)

    def publishers(self) -> int:
        return int(self._subscription.get_publisher_count()) if self._subscription else 0

    def _subscribe(self, name: str, kind: Any, qos: QoSProfile) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)  # a mismatch is mended at the next look
        self._subscription = self._node.create_subscription(
            kind, name, self._callback, copy(qos), event_callbacks=quiet
        )

    def _look(self) -> None:
        for topic, name in self._options.items():
            found = self._node.get_publishers_info_by_topic(topic)
            if found := [each for each in found if each.topic_type.rpartition("/")[2] in self._kinds]:
                self._follow(topic, name, found)
                return

    def _follow(self, topic: str, name: str, publishers: list[Any]) -> None:
        package, _, kind_name = publishers[0].topic_type.split("/")
        try:
            kind, self.warning = getattr(import_module(f"{package}.msg"), kind_name), None
        except (ImportError, AttributeError):
            self.warning = f"{topic} cannot be read: install the package {package}, and source it"
            return
        offered = [each.qos_profile.reliability for each in publishers]
        qos = BEST_EFFORT if ReliabilityPolicy.BEST_EFFORT in offered else self._qos
        held = self._subscription
        if held and (topic, kind, qos.reliability) == (self.topic, held.msg_type, held.qos_profile.reliability):
            return
        self._subscribe(name, kind, qos)
        if topic != self.topic:
            self.topic = topic
            self._node.get_logger().info(f"listening to {topic}")
