"""Generate the ROS messages that have no wheel, into the running venv. For machines without ROS."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lake_localizer.surveys.definitions import DRIVER_MESSAGES

PACKAGES = {  # what each needs, and its messages
    "tf2_msgs": ("geometry_msgs", {"TFMessage": "geometry_msgs/TransformStamped[] transforms"}),
    "vision_msgs": (
        "std_msgs",
        {
            "ObjectHypothesis": "string class_id\nfloat64 score",
            "Classification": "std_msgs/Header header\nObjectHypothesis[] results",
        },
    ),
}
for kind, fields in DRIVER_MESSAGES.items():
    package, _, message = kind.split("/")
    PACKAGES.setdefault(package, ("std_msgs", {}))[1][message] = "\n".join(fields)
MANIFEST = """<package format="3"><name>{name}</name><version>0.0.0</version><description>Generated</description>
<maintainer email="maintainers@example.org">lake_localizer</maintainer><license>MIT</license>
<member_of_group>rosidl_interface_packages</member_of_group><export><build_type>ament_cmake</build_type></export>
</package>"""
CMAKE = """cmake_minimum_required(VERSION 3.20)
project({name})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package({needs} REQUIRED)
rosidl_generate_interfaces({name} {files} DEPENDENCIES {needs})
ament_package()
"""


def main() -> None:
    if not find_spec("rclpy"):
        print("There are no ROS 2 wheels for this platform, so the nodes and their tests are left out.")
        return
    venv = Path(sys.prefix)
    # The wheels name the headers of the machine that built them.
    headers = f'INTERFACE_INCLUDE_DIRECTORIES "{sysconfig.get_path("include")};{np.get_include()}"'
    for export in venv.glob("share/*/cmake/*__rosidl_generator_pyExport.cmake"):
        export.write_text(re.sub(r'INTERFACE_INCLUDE_DIRECTORIES ".*"', headers, export.read_text()))
    with TemporaryDirectory() as workspace:
        for name, (needs, messages) in PACKAGES.items():
            source = Path(workspace, "src", name)
            (source / "msg").mkdir(parents=True)
            for message, fields in messages.items():
                (source / "msg" / f"{message}.msg").write_text(fields + "\n")
            files = " ".join(f"msg/{message}.msg" for message in messages)
            (source / "package.xml").write_text(MANIFEST.format(name=name))
            (source / "CMakeLists.txt").write_text(CMAKE.format(name=name, needs=needs, files=files))
        path = f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"AMENT_PREFIX_PATH": str(venv), "CMAKE_PREFIX_PATH": str(venv), "PATH": path}
        options = ["--merge-install", "--cmake-args", "-DBUILD_TESTING=OFF", f"-DPython3_EXECUTABLE={sys.executable}"]
        command = [sys.executable, "-m", "colcon", "build", *options]
        built = subprocess.run(command, cwd=workspace, env=environment, capture_output=True, text=True, check=False)
        if built.returncode:
            sys.exit(
                f"{built.stdout}{built.stderr}\nTo build the ROS messages, install cmake, g++ and Python's headers"
            )
        shutil.copytree(Path(workspace, "install", "lib"), venv / "lib", dirs_exist_ok=True)


if __name__ == "__main__":
    main()
