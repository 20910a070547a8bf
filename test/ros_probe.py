"""A test's own ROS node, and the node processes that it starts."""

import itertools
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CompressedImage

from lake_localizer.nodes.convert import values_of
from lake_localizer.nodes.headless import node_command
from lake_localizer.nodes.inputs import SENSOR_TYPES
from lake_localizer.nodes.process import RELIABLE
from lake_localizer.nodes.replay import new_message
from lake_localizer.surveys.messages import MessageMaker
from lake_localizer.surveys.topics import KINGFISHER_TOPICS

DOMAINS = itertools.count(os.getpid())


class Probe:
    def __init__(self):
        os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(20 + next(DOMAINS) % 80))
        self._context = rclpy.Context()
        self._context.init(args=[])
        self.node = rclpy.create_node("probe", context=self._context, enable_rosout=False)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._folder, self._processes = tempfile.TemporaryDirectory(), []

    def spawn(self, command):
        log = Path(self._folder.name, f"{len(self._processes)}.log")
        with log.open("w") as file:
            process = subprocess.Popen(command, stdout=file, stderr=file, cwd=self._folder.name, start_new_session=True)
        process.said = log.read_text
        self._processes.append(process)
        return process

    def start(self, executable, remappings=(), **parameters):
        values = {name: str(value) if isinstance(value, Path) else value for name, value in parameters.items()}
        return self.spawn(node_command(executable, values, remappings))

    def listen(self, kind, topic, qos=RELIABLE):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def until(self, condition, seconds=90, doing=None):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "\n".join(process.said() for process in self._processes)
            if doing:
                doing()
            self._executor.spin_once(timeout_sec=0.02)
        return result

    def ended(self, process, seconds=120):
        self.until(lambda: process.poll() is not None, seconds)
        assert "Traceback" not in process.said(), process.said()
        return process.returncode

    def interrupt(self, process):
        """As Ctrl-C does."""
        os.killpg(process.pid, signal.SIGINT)
        return self.ended(process)

    def call(self, kind, service, **fields):
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        future = client.call_async(kind.Request(**fields))
        self.until(future.done)
        return future.result()

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()
        self._folder.cleanup()


class Boat:
    """Publishes frames as the Kingfisher's drivers do, and hears the localizer."""

    def __init__(self, probe, prefix="", qos=RELIABLE, image=(CompressedImage, KINGFISHER_TOPICS["image"])):
        kinds = {role: (kind, KINGFISHER_TOPICS[role]) for role, kind in SENSOR_TYPES.items()} | {"image": image}
        self.publishers = {
            role: probe.node.create_publisher(kind, f"{prefix}/{topic}", qos) for role, (kind, topic) in kinds.items()
        }
        self._probe = probe
        self.statuses = probe.listen(DiagnosticArray, f"{prefix}/lake_localizer/status")
        self._diagnostics = probe.listen(DiagnosticArray, "/diagnostics")

    def ready(self):
        """Wait until the localizer has run for a while, so that it knows of every publisher."""
        self._probe.until(self.publishers["image"].get_subscription_count)
        self._diagnostics.clear()
        self._probe.until(lambda: len(self._diagnostics) >= 2)
        return self

    def send(self, frame, change=lambda role, message: message):
        for role, message in MessageMaker(new_message, replayed=False).messages(frame):
            self.publishers[role].publish(change(role, message))

    def show(self, frames, **options):
        """Send each frame once the last is answered, and give the last status."""
        for frame in frames:
            count = len(self.statuses)
            self.send(frame, **options)
            self._probe.until(lambda count=count: len(self.statuses) > count, 20)
        return values_of(self.statuses[-1])

    def diagnosed(self, condition):
        def newest():
            return self._diagnostics and values_of(self._diagnostics[-1]) | {
                "message": self._diagnostics[-1].status[0].message
            }

        self._diagnostics.clear()
        self._probe.until(lambda: newest() and condition(newest()), 20)
        return newest()
