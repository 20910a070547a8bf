"""What the three nodes share: their life as a process, their parameters and their settings."""

import signal
import sys
from collections.abc import Callable, Mapping
from typing import Any

import rclpy
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException, ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.settings import Settings
from lake_localizer.localization.model import Model
from lake_localizer.nodes.parameters import OWN_PARAMETERS

RELIABLE = QoSProfile(depth=200)
BEST_EFFORT = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
# Discovery is slow and one-sided: with a history, a listener that is found late still gets every status.
WITH_HISTORY = QoSProfile(depth=200, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class LakeNode(Node):  # type: ignore[misc]
    done = False

    def parameter(self, name: str, default: Any, description: str, span: tuple[Any, Any] | None = None) -> Any:
        """Declare a parameter that is read once. A whole number will do for a real one."""
        loose = default is None or isinstance(default, float)
        descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=loose)
        if span and loose:
            descriptor.floating_point_range = [FloatingPointRange(from_value=float(span[0]), to_value=float(span[1]))]
        elif span:
            descriptor.integer_range = [IntegerRange(from_value=span[0], to_value=span[1])]
        value = self.declare_parameter(name, default, descriptor).value
        if span and value is not None and not (isinstance(value, int | float) and span[0] <= value <= span[1]):
            raise UserError(f"the parameter {name} is {value!r}: give a number from {span[0]} to {span[1]}")
        return value

    def own(self, name: str) -> Any:
        return self.parameter(name, *OWN_PARAMETERS[name])

    def with_parameters(self, settings: Settings, parameters: Mapping[str, str]) -> Settings:
        """Declare a parameter for each of these settings, from the setting's own field, and apply it."""
        for name, setting in parameters.items():
            section, key = setting.split(".")
            part = getattr(settings, section)
            field, current = type(part).model_fields[key], getattr(part, key)
            bounds = [getattr(rule, end) for rule in field.metadata for end in ("ge", "gt", "le") if hasattr(rule, end)]
            default = "" if current is None and field.annotation == str | None else current
            if (value := self.parameter(name, default, field.description, tuple(bounds) or None)) not in ("", None):
                settings = settings.changed({section: {key: value}}, f"the parameter {name}")
        return settings

    def load(self, needs_model: bool = True) -> tuple[Model | None, Settings]:
        config = self.parameter("config", "", "A YAML file of settings")
        settings = Settings().with_file(config)
        path = self.parameter("model", settings.model or "", "The model folder")
        if needs_model and not path:
            raise UserError("no model: set the parameter model to a folder made by 'lake-localizer train'")
        model = Model(path) if path else None
        return model, model.settings(config) if model else settings

    def every(self, seconds: float, callback: Callable[[], None]) -> Any:
        """A timer that runs on whether or not simulated time does."""
        return self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def finish(self) -> None:
        """Called once, when the node is done or told to stop."""


def run(make_node: Callable[[], LakeNode]) -> None:
    stopping: list[int] = []
    # Ctrl-C reaches a launched node twice, and the second must not cut short what the first began.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: stopping.append(received))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node, executor = make_node(), SingleThreadedExecutor()
        executor.add_node(node)
        while not (stopping or node.done):
            executor.spin_once(timeout_sec=0.25)
        node.finish()
        node.destroy_node()
    except (UserError, OSError, ParameterException, InvalidTopicNameException) as error:
        print(f"error: {one_line(error)}", file=sys.stderr, flush=True)
        sys.exit(1)
    finally:
        rclpy.try_shutdown()
