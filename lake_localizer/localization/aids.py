"""The compass and the GPS, for those who ask for their help. Either may be wrong, so neither can overrule sight."""

import numpy as np

from lake_localizer.core.frame import Frame
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import Array, moved, or_zero, wrap
from lake_localizer.core.settings import Settings
from lake_localizer.geometry.gaussians import Gaussian, difference, fuse, mahalanobis

UNKNOWN = 1e6  # the variance of what a sensor does not measure
FAULTY = 0.05  # how likely a reading is, next to a perfect one, if it has nothing to do with the pose
GATE = 9.0
NEWS = 0.1  # how much of a reading is news, next to the last one


def sensor_pose(frame: Frame, yaw: Array, settings: Settings, map_frame: MapFrame | None) -> list[Gaussian]:
    """What each sensor in use says of the camera's pose, given the camera's likely `yaw`.

    A declared variance counts where it is larger than the setting's: a smaller one seldom includes the slow drift.
    """
    assert frame.mount
    poses, said = np.zeros((*np.shape(yaw), 4)), []
    if "compass" in settings.use and frame.heading is not None:
        variance = max(np.radians(settings.compass.sigma_deg) ** 2, frame.heading_variance or 0.0)
        heading = poses + np.array([np.nan, np.nan, np.nan, frame.heading - frame.mount.pan])
        said.append(Gaussian(heading, np.diag([UNKNOWN, UNKNOWN, variance])))
    if "gps" in settings.use and frame.fix and map_frame:
        poses[..., 0], poses[..., 1] = map_frame.to_map(frame.fix.latitude, frame.fix.longitude)
        poses[..., 3] = wrap(yaw + frame.mount.pan)
        camera = moved(poses, np.subtract(frame.mount.position, frame.antenna))
        camera[..., 2:] = np.nan
        east, _, north = np.maximum(frame.fix.covariance or (0, 0, 0), settings.gps.sigma_m**2)
        said.append(Gaussian(camera, np.diag([east, north, UNKNOWN])))
    return said


def likelihoods(poses: Array, covariances: Array, readings: list[Gaussian]) -> Array:
    """Of each pose, over that of a pose anywhere else."""
    result = np.ones(len(poses))
    for reading in readings:
        offsets = or_zero(difference(reading.pose, poses))
        result *= 1 + np.exp(-mahalanobis(offsets, covariances + reading.covariance) / 2) / FAULTY
    return result


def aided(sight: Gaussian, readings: list[Gaussian]) -> Gaussian:
    """A sensor's error drifts slowly, so it joins each answer once, and never the tracker's memory."""
    for reading in readings:
        offset = or_zero(difference(reading.pose, sight.pose))
        if mahalanobis(offset, sight.covariance + reading.covariance) < GATE:
            sight = fuse(sight.pose, sight.covariance, offset, reading.covariance)
    return sight
