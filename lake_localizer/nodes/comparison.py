"""comparison_node: estimates beside the reference, for RViz and for the report."""

import math
import time
from collections import deque
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Header

from lake_localizer.core.estimate import Estimate
from lake_localizer.core.pose import SECOND, Array, moved
from lake_localizer.core.track import Track
from lake_localizer.evaluation.journal import Journal
from lake_localizer.evaluation.metrics import Yardstick
from lake_localizer.localization.model import Model
from lake_localizer.nodes import convert
from lake_localizer.nodes.display import Display
from lake_localizer.nodes.inputs import listen
from lake_localizer.nodes.parameters import SENSOR_PARAMETERS
from lake_localizer.nodes.plan import LOCALIZERS
from lake_localizer.nodes.process import BEST_EFFORT, LATCHED, RELIABLE, WITH_HISTORY, LakeNode, run
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.formats import open_surveys
from lake_localizer.surveys.readings import stamp_of

REMEMBERED_REFERENCES = 2000
LAST_STATUS_WAIT_S = 2.0
SENSORS = ("fix", "heading")


class ComparisonNode(LakeNode):
    def __init__(self) -> None:
        super().__init__("comparison")
        model, settings = self.load()
        assert model
        settings, map_name = self.with_parameters(settings, SENSOR_PARAMETERS), self.own("map_frame")
        second = self.parameter("compare", "", f"The model of a second localizer, named {LOCALIZERS[1]}")
        out = self.parameter("out", "", "The folder for poses.csv and the report; by default a new one")
        survey = self.parameter("survey", "", "The survey that is replayed, whose frames the report then shows")
        self._truth = self.parameter("reference", "", "The file of true poses that the replay was given")
        self._links = self.parameter("links", "", "Folders beside out, with commas between, that the report links to")
        self._exit = self.parameter("exit_when_finished", True, "Exit once the report of a replay is saved")
        self._models = [model, *([Model(second)] if second else [])]
        folder = Path(out or f"lake_localizer_runs/{datetime.now().astimezone():%Y-%m-%d_%H-%M-%S}")
        self._survey = open_surveys([Path(survey)], settings, folder)[0] if survey else None
        self._journal: Journal | None = Journal(folder, self._models, settings)
        self._display, self._assembler = Display(self, model.poses, map_name), Assembler(settings)
        self._references: dict[int, Array] = {}
        self._readings: deque[tuple[str, Any, int]] = deque(maxlen=REMEMBERED_REFERENCES)
        self._same_clock = settings.gps.max_gap_s * SECOND
        self._replayed, self._report_due = bool(survey), math.inf

        self.create_subscription(PoseStamped, "reference_pose", self._take_reference, RELIABLE)
        if not survey:
            listen(self, self._assembler.add, settings.topics, BEST_EFFORT, "tf_static")
            listen(self, lambda *reading: self._readings.append(reading), settings.topics, BEST_EFFORT, *SENSORS)
        qos = WITH_HISTORY if survey else RELIABLE
        self._statuses = [
            self.create_subscription(DiagnosticArray, f"{name}/status", partial(self._take_status, index), qos)
            for index, name in enumerate(LOCALIZERS[: len(self._models)])
        ]
        self._end = None
        self.every(0.5, self._save)
        self.get_logger().info(f"recording into {folder}")

    def _take_reference(self, message: PoseStamped) -> None:
        self._replayed = True
        self._remember(stamp_of(message), np.array(convert.pose_of(message.pose)))

    def _remember(self, stamp: int, pose: Array) -> None:
        self._references.pop(stamp, None)
        self._references[stamp] = pose
        if len(self._references) > REMEMBERED_REFERENCES:
            del self._references[next(iter(self._references))]

    def _catch_up(self, stamp: int) -> None:
        """A status comes later than its frame, so readings that were made since wait. Those on another clock cannot."""
        for _ in range(len(self._readings)):
            reading = self._readings.popleft()
            if 0 < stamp_of(reading[1]) - stamp <= self._same_clock:
                self._readings.append(reading)
            else:
                self._assembler.add(*reading)

    def _reference_at(self, stamp: int) -> Array:
        map_frame = self._models[0].map_frame
        if not self._replayed and map_frame and stamp not in self._references:
            self._catch_up(stamp)
            fresh = self._assembler.readings_at(stamp, time.monotonic_ns())
            if "fix" in fresh:
                antenna, yaw = self._assembler.antenna(), fresh["heading"].angle if "heading" in fresh else np.nan
                pose = np.array([*map_frame.to_map(*fresh["fix"][:2]), antenna[2], yaw])
                self._remember(stamp, moved(pose, np.negative(antenna)))
        return self._references.get(stamp, np.full(4, np.nan))

    def _take_status(self, index: int, message: DiagnosticArray) -> None:
        row = convert.values_of(message)
        try:
            estimate = Estimate.from_row(row)
        except (KeyError, ValueError, ArithmeticError):
            self.get_logger().warning("skipped a status that is not a localizer's", throttle_duration_sec=10)
            return
        reference = self._reference_at(estimate.stamp)
        if self._journal:
            self._journal.add(index, row, reference)
        if index == 0:
            self._display.show(estimate, reference)
        elif estimate.pose:
            own = Track(np.zeros(1), np.array([estimate.pose]), self._models[index].map_frame)
            self._display.show_second(estimate, own.to(self._models[0].map_frame).poses[0])

    def _take_end(self, _: Header) -> None:
        self._report_due = time.monotonic() + LAST_STATUS_WAIT_S

    def _save(self) -> None:
        # The replay starts when it sees this subscription, so it waits until the localizers can be heard.
        if not self._end and all(status.get_publisher_count() for status in self._statuses):
            self._end = self.create_subscription(Header, "survey_finished", self._take_end, LATCHED)
        if self._journal:
            self._journal.flush()
        if time.monotonic() > self._report_due:
            self.finish()
            self.done = self._exit

    def finish(self) -> None:
        from lake_localizer.evaluation.report import summary_text

        journal, self._journal = self._journal, None
        if not journal:
            return
        self._display.publish_paths()
        sensors = ("gps", "compass") if self._models[0].map_frame else ()
        yardstick = Yardstick(Path(self._truth).name) if self._truth else Yardstick.recorded(sensors)
        summary = journal.report(yardstick, self._survey, list(filter(None, self._links.split(","))))
        print(
            summary_text(summary, journal.folder) if summary else "No estimate came, so there is no report.", flush=True
        )


def main() -> None:
    run(ComparisonNode)
