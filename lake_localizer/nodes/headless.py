"""Start the nodes of the launch file without `ros2 launch` or RViz: for the demo, on a machine with only rclpy."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from typing import Any

from lake_localizer.core.errors import UserError
from lake_localizer.nodes.plan import plan


def node_command(executable: str, parameters: dict[str, Any], remappings: Iterable[tuple[str, str]] = ()) -> list[str]:
    module = executable.removesuffix("_node")
    command = [sys.executable, "-c", f"from lake_localizer.nodes.{module} import main; main()", "--ros-args"]
    for source, target in remappings:
        command += ["-r", f"{source}:={target}"]
    for name, value in parameters.items():
        command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return command


def main() -> int:
    planned = plan(sys.argv[1:])
    shared = [("__ns", planned["namespace"]), *planned["remappings"]]
    commands = [node_command(kind, values, [("__node", name), *shared]) for kind, name, values in planned["nodes"]]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    processes = [subprocess.Popen(command) for command in commands]
    try:
        while processes[-1].poll() is None and not any(process.poll() for process in processes):
            time.sleep(0.1)
    except KeyboardInterrupt:
        pass
    for process in processes:
        process.send_signal(signal.SIGINT)
    return int(any([process.wait() for process in processes]))  # noqa: C419 (every one must be waited for)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(f"error: {error}")
