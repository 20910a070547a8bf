"""Bundle adjustment, by GTSAM."""

from itertools import count, pairwise

import gtsam
import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.rotations import OPTICAL_AXES, attitude
from lake_localizer.geometry.se3 import Pose3

SWAY = 0.05  # radians by which waves or a slope tip the camera from its mount's tilt
FIRST_CAMERA = 1 << 40  # its key; the points' keys are their numbers


class Bundle:
    """The cameras and points of one survey. The caller adds the factors that project the one into the other."""

    def __init__(self, cameras: list[Pose3], attitudes: Array, points: Array, positions: Array) -> None:
        self.graph, self.values, self._count = gtsam.NonlinearFactorGraph(), gtsam.Values(), len(cameras)
        poses = [_optical(camera) for camera in cameras]
        upright, sway = gtsam.Unit3(np.array([0.0, 0, 1])), gtsam.noiseModel.Isotropic.Sigma(2, SWAY)
        for key, (pose, angles) in enumerate(zip(poses, attitudes, strict=True), FIRST_CAMERA):
            self.values.insert(key, pose)
            up = gtsam.Unit3((attitude(0, *angles) @ OPTICAL_AXES)[2].copy())
            self.graph.add(gtsam.AttitudeFactorPose3(key, upright, sway, up))
        # Loose ties to the first guess fix the scale, and hold a camera that shares no point with the others.
        for key, (before, after) in enumerate(pairwise(poses), FIRST_CAMERA):
            step = before.between(after)
            sigmas = np.repeat([SWAY, np.linalg.norm(step.translation()) + 0.01], 3)
            self.graph.add(gtsam.BetweenFactorPose3(key, key + 1, step, gtsam.noiseModel.Diagonal.Sigmas(sigmas)))
        self.graph.add(gtsam.PriorFactorPose3(FIRST_CAMERA, poses[0], gtsam.noiseModel.Isotropic.Sigma(6, 1.0)))
        for point in points.tolist():
            self.values.insertPoint3(point, positions[point])

    def add_turns(self, labels: Array, attitudes: Array, sigmas: Array, robust: bool) -> None:
        """How far the labels turn from each keyframe to the next."""
        poses = [_optical(Pose3.of(label, *angles)) for label, angles in zip(labels, attitudes, strict=True)]
        for key, (before, after), sigma in zip(count(FIRST_CAMERA), pairwise(poses), sigmas[1:]):
            noise = gtsam.noiseModel.Diagonal.Sigmas(np.array([1, sigma, 1, 1e3, 1e3, 1e3]))
            self.graph.add(
                gtsam.BetweenFactorPose3(key, key + 1, before.between(after), _robust(noise) if robust else noise)
            )

    def add_positions(self, positions: Array, covariances: Array) -> None:
        """Where the map has each camera."""
        for key, (position, covariance) in enumerate(zip(positions, covariances, strict=True), FIRST_CAMERA):
            self.graph.add(
                gtsam.GPSFactor(key, position.copy(), _robust(gtsam.noiseModel.Gaussian.Covariance(covariance)))
            )

    def adjust(self, iterations: int, tolerance: float = 0.003) -> list[Pose3]:
        parameters = gtsam.LevenbergMarquardtParams()
        parameters.setMaxIterations(iterations)
        parameters.setRelativeErrorTol(tolerance)
        self.values = gtsam.LevenbergMarquardtOptimizer(self.graph, self.values, parameters).optimize()
        poses = (self.values.atPose3(FIRST_CAMERA + number) for number in range(self._count))
        return [Pose3(pose.rotation().matrix() @ OPTICAL_AXES.T, pose.translation()) for pose in poses]


def robust_noise(sigma: float) -> "gtsam.noiseModel.Robust":
    """That of a projection."""
    return _robust(gtsam.noiseModel.Isotropic.Sigma(2, sigma))


def _robust(noise: "gtsam.noiseModel.Base") -> "gtsam.noiseModel.Robust":
    return gtsam.noiseModel.Robust.Create(gtsam.noiseModel.mEstimator.Cauchy.Create(2.0), noise)


def _optical(camera: Pose3) -> "gtsam.Pose3":
    return gtsam.Pose3(gtsam.Rot3(camera.rotation @ OPTICAL_AXES), camera.position)
