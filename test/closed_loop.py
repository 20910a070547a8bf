"""A simulated boat that is steered by the localizer's messages alone, in simulated time."""

import time
from dataclasses import dataclass

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from ros_probe import Boat
from rosgraph_msgs.msg import Clock
from scipy.spatial import KDTree
from std_msgs.msg import Float64

from lake_localizer.core.frame import Frame
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.core.pose import SECOND, Mount, moved, wrap
from lake_localizer.core.settings import KINGFISHER_CAMERA
from lake_localizer.geometry.lens import KINGFISHER_LENS
from lake_localizer.localization.model import Model
from lake_localizer.nodes import convert
from lake_localizer.nodes.steering import DEVIATIONS
from lake_localizer.simulation.camera import TILT, Camera
from lake_localizer.simulation.lake import CENTRE, Lake
from lake_localizer.simulation.voyage import SPEED, STARBOARD
from lake_localizer.simulation.weather import Weather
from lake_localizer.surveys.pose_table import PoseTable

STEP_S, STEPS_PER_IMAGE = 0.2, 5
CURRENT = np.array([0.01, -0.005, 0, 0])  # metres a second, which the controller does not know
HEADING_GAIN, CROSS_TRACK_GAIN, MAX_TURN = 0.8, 0.5, 0.15
MAX_UNSTEERED = 50  # steps without a message, after which the voyage is given up
PAN_SLACK = 0.3  # radians that the view may be off before the camera is turned


@dataclass
class Voyage:
    strays: np.ndarray  # the true distance from the survey's true route, at each step
    speeds: np.ndarray  # as the odometry had them
    metres: float
    steered: float  # the share of the steps that had a message to steer by


def demo_lake(length, season, seed=0):
    """A function from the camera's pose to a JPEG."""
    lake, rng = Lake(length, 0), np.random.default_rng(seed)
    camera = Camera(lake, lake.things, Weather.draw(season, rng), rng)
    return lambda x, y, yaw: to_jpeg(camera.picture(complex(x, y), yaw))


def repeat_route(ros, model, truth, render, metres, start=3):
    """Sail so far along the survey with these true poses, from an `initialpose` at one of them."""
    route, map_frame = PoseTable(truth).track().to(CENTRE).poses, Model(model).map_frame
    along = np.arange(0, len(route) - 1, 0.02)
    line = KDTree(np.column_stack([np.interp(along, np.arange(len(route)), axis) for axis in route[:, :2].T]))
    ros.start("localizer_node", model=model, use_sim_time=True, odometry_rate=1 / STEP_S, reliable=True, threads=1)
    clock = ros.node.create_publisher(Clock, "/clock", 10)
    seeds = ros.node.create_publisher(PoseWithCovarianceStamped, "/initialpose", 1)
    odometry = ros.listen(Odometry, "/lake_localizer/odometry")
    heard = [ros.listen(Float64, f"/lake_localizer/{name}") for name in DEVIATIONS]
    boat, pose, pan, stamp = Boat(ros).ready(), route[start], STARBOARD, 1_500_000_000 * SECOND
    clock.publish(Clock(clock=convert.header(stamp).stamp))
    seed = np.add([*map_frame.to_map(*CENTRE.to_degrees(*pose[:2])), *pose[2:]], (0.2, -0.2, 0, 0.03))
    seeds.publish(convert.pose_with_covariance(convert.header(stamp), seed, np.diag([0.25, 0.25, 0.07])))
    boat.diagnosed(bool)

    strays, steered, turn = [], 0, 0.0
    for step in range(round(metres / SPEED / STEP_S)):
        if step % STEPS_PER_IMAGE == 0:
            mount = Mount(KINGFISHER_CAMERA, pan, TILT)
            x, y, _, yaw = mount.camera_pose(pose)
            boat.show([Frame(stamp, EncodedImage(render(x, y, yaw)), mount, KINGFISHER_LENS)])
        pose = moved(pose, (SPEED * STEP_S, 0, 0), turn * STEP_S) + CURRENT * STEP_S
        stamp, count, patience = stamp + round(STEP_S * SECOND), len(heard[0]), time.monotonic() + 0.5
        clock.publish(Clock(clock=convert.header(stamp).stamp))
        ros.until(lambda count=count, due=patience: min(map(len, heard)) > count or time.monotonic() > due)
        turn = 0.0
        if min(map(len, heard)) > count:
            cross_track, heading, wanted_pan = (each[-1].data for each in heard)
            turn = np.clip(-HEADING_GAIN * heading - CROSS_TRACK_GAIN * cross_track, -MAX_TURN, MAX_TURN)
            pan, steered = wanted_pan if abs(wrap(wanted_pan - pan)) > PAN_SLACK else pan, steered + 1
        strays.append(line.query(pose[:2])[0])
        if len(strays) - steered > MAX_UNSTEERED:
            break
    return Voyage(
        np.array(strays),
        np.array([each.twist.twist.linear.x for each in odometry]),
        len(strays) * STEP_S * SPEED,
        steered / len(strays),
    )
