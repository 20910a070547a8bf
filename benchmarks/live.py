"""The parts of speed.py that run real nodes."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np
import psutil
from common import ROOT, Inputs, row
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped

from lake_localizer import open_survey
from lake_localizer.nodes.convert import values_of
from lake_localizer.nodes.process import RELIABLE
from lake_localizer.surveys.readings import stamp_of

sys.path.append(str(ROOT / "test"))
from ros_probe import Boat, Probe


def megabytes(process) -> float:
    return psutil.Process(process.pid).memory_info().rss / 2**20


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def latency(inputs: Inputs) -> None:
    with closing(Probe()) as ros:
        ros.start("localizer_node", model=inputs.model(300))
        sent, received, extra = {}, {}, []
        ros.node.create_subscription(
            PoseWithCovarianceStamped,
            "/lake_localizer/pose",
            lambda m: received.update({stamp_of(m): time.perf_counter()}),
            RELIABLE,
        )
        boat = Boat(ros).ready()

        def timed(role, message):
            if role == "image":
                time.sleep(0.01)  # the other sensors do not publish at the very moment that the camera does
                sent[stamp_of(message)] = time.perf_counter()
            return message

        for frame in open_survey(inputs.short(300)).frames():
            status = boat.show([frame], change=timed)
            if frame.stamp in received:
                extra.append(1000 * (received[frame.stamp] - sent[frame.stamp]) - float(status["milliseconds"]))
    row("Through ROS, from publish to pose received", f"{np.median(extra):.1f} ms more")


def load(inputs: Inputs) -> None:
    frames, model = list(open_survey(inputs.fast()).frames()), inputs.model(300)
    with closing(Probe()) as ros, busy_process(), busy_process():
        boat, started = Boat(ros), time.monotonic()
        node, first = ros.start("localizer_node", model=model), None
        for number, frame in enumerate(frames):
            ros.until(lambda number=number: time.monotonic() > started + number / 10)
            boat.send(frame)
            if first is None and boat.statuses:
                first = time.monotonic() - started
            if number == 200:
                used, since = sum(psutil.Process(node.pid).cpu_times()[:2]), time.monotonic()
        share = (sum(psutil.Process(node.pid).cpu_times()[:2]) - used) / (time.monotonic() - since)
        dropped = boat.diagnosed(bool)["frames_dropped"]
        row(
            "The node at 10 Hz in winter, beside two busy processes",
            f"{share:.0%} of one core; {megabytes(node):.0f} MB; first estimate after {first:.1f} s; {dropped} dropped",
        )


def soak(inputs: Inputs) -> None:
    """The camera is restarted after a fifth of the survey, and the localizer after two fifths."""
    survey, model, out = open_survey(inputs.long()), inputs.model(), inputs.folder / "soak"
    with closing(Probe()) as ros:
        answered, memory, drops = set(), [], ros.listen(DiagnosticArray, "/diagnostics")
        ros.node.create_subscription(
            DiagnosticArray, "/lake_localizer/status", lambda m: answered.add(stamp_of(m)), RELIABLE
        )
        options = {"survey": survey.path, "model": model, "rate": 0, "await_comparison": True}
        comparison = ros.start("comparison_node", model=model, out=out)
        localizer, camera, started = (
            ros.start("localizer_node", model=model),
            ros.start("replay_node", **options),
            time.monotonic(),
        )
        for tenth in range(1, 11):
            ros.until(lambda tenth=tenth: len(answered) >= tenth * survey.frame_count // 10, 600)
            memory.append((megabytes(localizer), megabytes(comparison)))
            if tenth == 2:
                ros.interrupt(camera)
                camera = ros.start("replay_node", **options, start=(len(answered) - 1) / 10)
            if tenth == 4:
                ros.interrupt(localizer)
                localizer = ros.start("localizer_node", model=model)
        rate = len(answered) / (time.monotonic() - started)
        ros.ended(comparison)
    dropped = max(int(values_of(message)["frames_dropped"]) for message in drops)
    spans = [
        f"{name} {memory[4][i]:.0f} to {memory[-1][i]:.0f} MB" for i, name in enumerate(("localizer", "comparison"))
    ]
    row(
        "Three nodes, with two restarts",
        f"{len(answered):,} of {survey.frame_count:,} frames at {rate:.0f} Hz; {dropped} dropped; "
        f"over the second half, {', '.join(spans)}",
    )
