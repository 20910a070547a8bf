"""replay_node: any survey, as the boat's topics."""

import math
import time
from array import array
from collections.abc import Generator, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, Quaternion
from rclpy.duration import Duration
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from lake_localizer.core.errors import UserError
from lake_localizer.core.frame import Frame
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND, Array
from lake_localizer.nodes import convert
from lake_localizer.nodes.inputs import SENSOR_TYPES
from lake_localizer.nodes.parameters import SENSOR_PARAMETERS
from lake_localizer.nodes.process import LATCHED, RELIABLE, WITH_HISTORY, LakeNode, run
from lake_localizer.surveys.formats import open_survey
from lake_localizer.surveys.messages import MessageMaker
from lake_localizer.surveys.readings import stamp_of
from lake_localizer.surveys.topics import KINGFISHER_TOPICS
from lake_localizer.surveys.truth import reference_track

TICK_S = 0.05  # the clock is published at least this often
SETTLE_S = 0.5  # we may know of a listener a moment before it knows of us
RESEND_S = 10.0
MAX_PAUSE_S = 60.0  # of survey time; a longer gap, as between 7-Scenes sequences, is cut to this


def new_message(kind: str, **fields: Any) -> Any:
    package, name = kind.split("/")
    if isinstance(data := fields.get("data"), np.ndarray):
        fields["data"] = array("B", data.tobytes())  # anything else is checked byte by byte
    return getattr(import_module(f"{package}.msg"), name)(**fields)


class ReplayNode(LakeNode):
    def __init__(self) -> None:
        super().__init__("replay")
        model, settings = self.load(needs_model=False)
        settings = self.with_parameters(settings, SENSOR_PARAMETERS)
        path = self.parameter("survey", "", "The survey to replay")
        self._rate = self.parameter("rate", 1.0, "Times real time; 0 waits for each status", (0, 1000))
        start = self.parameter("start", 0.0, "Seconds to skip", (0, 1e9))
        self._loop = self.parameter("loop", False, "Start again at the end")
        reference = self.parameter("reference", "", "A CSV file of true poses, in place of the recorded ones")
        localizers = self.parameter("localizers", "lake_localizer", "Names of the localizer nodes, with commas between")
        self._await_comparison = self.parameter("await_comparison", False, "Start only once the comparison listens")
        if not path:
            raise UserError("no survey: set the parameter survey")
        self._survey = open_survey(path, settings)
        track = reference_track(self._survey, Path(reference) if reference else None)
        origin = MapFrame(*settings.origin) if settings.origin else None
        self._reference = track.to(origin) if model or (origin and track.frame) else track
        if not len(late_enough := np.flatnonzero(track.stamps - track.stamps[:1] >= start * SECOND)):
            raise UserError(f"start is {start:g} s, but {path} has no frame that late")
        self._numbers = range(late_enough[0], len(track.stamps))

        kinds = SENSOR_TYPES | {"image": CompressedImage}
        self._outputs = {
            role: self.create_publisher(kinds[role], topic, RELIABLE) for role, topic in KINGFISHER_TOPICS.items()
        }
        self._pose = self.create_publisher(PoseStamped, "reference_pose", RELIABLE)
        self._time = self.create_publisher(Clock, "/clock", 10)
        self._finished = self.create_publisher(Header, "survey_finished", LATCHED)
        self._statuses = {
            name: self.create_subscription(
                DiagnosticArray, f"{name}/status", partial(self._answered, name), WITH_HISTORY
            )
            for name in localizers.split(",")
        }
        self._unanswered: set[str] = set()
        self._paused, self._stamp = False, 0
        self.create_service(SetBool, "~/pause", self._pause)
        self._script = self._play()
        self._timer = self.every(TICK_S, self._advance)

    def _advance(self) -> None:
        """Run the script to its next wait, which is at most a tick."""
        wait = next(self._script, None)
        if wait is None:
            self.done = True
        else:
            self._timer.timer_period_ns = max(1, round(min(wait, TICK_S) * SECOND))
            self._timer.reset()

    def _play(self) -> Iterator[float]:
        self.get_logger().info(f"replaying {self._survey.name} once {self._outputs['image'].topic_name} has a listener")
        while not self._has_listeners():
            yield TICK_S
        yield from self._wait(time.monotonic() + SETTLE_S)
        while True:
            maker, due, first = MessageMaker(new_message, replayed=True), time.monotonic(), True
            for frame, pose in zip(
                self._survey.frames(self._numbers), self._reference.poses[self._numbers], strict=True
            ):
                if self._rate:
                    gap = 0 if first else np.clip((frame.stamp - self._stamp) / SECOND, 0, MAX_PAUSE_S)
                    due = yield from self._wait(max(due + gap / self._rate, time.monotonic() - 1), frame.stamp)
                yield from self._deliver(frame, pose, maker)
                first = False
            if not self._loop:
                break
            self._stamp = 0
        self._finished.publish(convert.header(self._stamp))
        self.get_logger().info("the survey has finished")
        self._finished.wait_for_all_acked(Duration(seconds=5))
        yield from self._wait(time.monotonic() + SETTLE_S)

    def _has_listeners(self) -> bool:
        roles = ("image", "pan", "camera_info") if self._await_comparison or not self._rate else ("image",)
        if any(self._outputs[role].get_subscription_count() < len(self._statuses) for role in roles):
            return False
        if self._await_comparison and not all(out.get_subscription_count() for out in (self._finished, self._pose)):
            return False
        return bool(self._rate) or all(status.get_publisher_count() for status in self._statuses.values())

    def _wait(self, due: float, next_stamp: int = 0) -> Generator[float, None, float]:
        """Wait, with the clock running up to `next_stamp`. A pause moves `due`, which is given back."""
        while True:
            before = time.monotonic()
            yield TICK_S if self._paused else max(0, due - before)
            if self._paused:
                due += time.monotonic() - before
            elif (left := due - time.monotonic()) <= 0:
                return due
            elif self._stamp and (now := next_stamp - round(left * self._rate * SECOND)) > self._stamp:
                self._time.publish(Clock(clock=convert.header(now).stamp))

    def _deliver(self, frame: Frame, pose: Array, maker: MessageMaker) -> Iterator[float]:
        while self._paused:
            yield TICK_S
        self._stamp, header = frame.stamp, convert.header(frame.stamp)
        self._time.publish(Clock(clock=header.stamp))
        if math.isfinite(pose[0]):
            reference = PoseStamped(header=header, pose=convert.ros_pose(pose))
            if math.isnan(pose[3]):
                reference.pose.orientation = Quaternion(w=0.0)
            self._pose.publish(reference)
        self._unanswered = set() if self._rate else set(self._statuses)
        while True:
            for role, message in maker.messages(frame):
                self._outputs[role].publish(message)
            resend = time.monotonic() + RESEND_S
            while self._unanswered and time.monotonic() < resend:
                yield TICK_S
            if not self._unanswered:
                return
            # The localizer was restarted, or a best-effort link lost the image.
            self.get_logger().warning(f"no status from {', '.join(self._unanswered)}: sending the frame again")
            maker = MessageMaker(new_message, replayed=True)

    def _answered(self, name: str, status: DiagnosticArray) -> None:
        if name in self._unanswered and stamp_of(status) == self._stamp:
            self._unanswered.discard(name)
            self._advance()

    def _pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._paused, response.success = request.data, True
        return response


def main() -> None:
    run(ReplayNode)
