"""The localizer's parameters, which the node declares and the launch file forwards.

The launch file reads this in the system's Python, so it imports only the standard library.
"""

from typing import Any, NamedTuple


class Parameter(NamedTuple):
    default: Any
    description: str
    span: tuple[Any, Any] | None = None


OWN_PARAMETERS = {
    "use": Parameter("", "Sensors that help the camera: compass, gps or compass,gps"),
    "reliable": Parameter(False, "Subscribe reliably where the publisher allows it, as large raw images need"),
    "map_frame": Parameter("lake_map", "The name of the map frame"),
    "tf": Parameter("own", "own: to child_frame; odom: to the odometry's frame; none"),
    "child_frame": Parameter("", "The frame at the estimated pose; by default the node's name and _base"),
    "odometry_topic": Parameter("", "nav_msgs/Odometry of base_link, for tf:=odom"),
    "transform_tolerance": Parameter(0.0, "Seconds by which map to odom is post-dated", (0, 10)),
    "odometry_rate": Parameter(10.0, "Hertz of ~/odometry and of the errors from the route; 0 for none", (0, 200)),
    "base_frame": Parameter("base_link", "The child frame of ~/odometry"),
    "route": Parameter("", "The mapped survey whose route is to be repeated; by default the last"),
    "autostart": Parameter(True, "Become active at once, without a lifecycle manager"),
}
# These stand for a setting. Those of the sensors also tell the replay and the comparison how to read a survey.
SENSOR_PARAMETERS = {
    key: f"camera.{key}"
    for key in ("fixed_pan_deg", "fixed_tilt_deg", "roll_deg", "max_pan_age_s", "calibration", "rectified", "zoom")
} | {
    f"{role}_topic": f"topics.{role}" for role in ("image", "camera_info", "pan", "zoom", "fix", "heading", "tf_static")
}
SETTING_PARAMETERS = {"provider": "runtime.provider", "threads": "runtime.threads"} | SENSOR_PARAMETERS
DESCRIPTIONS = {name: parameter.description for name, parameter in OWN_PARAMETERS.items()} | {
    name: f"The setting {key}" for name, key in SETTING_PARAMETERS.items()
}
