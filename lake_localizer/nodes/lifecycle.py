"""A managed node, which works only while it is active."""

from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNodeMixin, TransitionCallbackReturn

from lake_localizer.nodes.process import LakeNode


class ManagedNode(LifecycleNodeMixin, LakeNode):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        LakeNode.__init__(self, name)  # type: ignore[call-arg]
        LifecycleNodeMixin.__init__(self)
        self.active = False
        service = next(each for each in self.services if each.srv_name.endswith("/change_state"))
        self._change_state, service.callback = service.callback, self._try_to_change_state

    def start(self) -> None:
        self.trigger_configure()
        self.trigger_activate()

    def pause(self) -> None:
        """Called when it stops being active."""

    def on_activate(self, _: Any) -> Any:
        self.active = True
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: Any) -> Any:
        self.active = False
        self.pause()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_deactivate

    def _try_to_change_state(self, request: Any, response: Any) -> Any:
        # Jazzy's rclpy raises for a transition that the state does not have, which would end the process.
        try:
            return self._change_state(request, response)
        except rclpy_implementation.RCLError:
            response.success = False
            return response
