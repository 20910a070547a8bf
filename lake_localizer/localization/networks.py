"""The papers' networks as methods. Each graph holds its own input scaling, and gives metres or class scores."""

from dataclasses import replace

import numpy as np

from lake_localizer.core import places
from lake_localizer.core.errors import require_extra
from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Runtime
from lake_localizer.localization import network_inputs
from lake_localizer.localization.filter.mixture import Measurements, MixtureFilter, Motion
from lake_localizer.localization.keyframes.flow import Picture
from lake_localizer.localization.method import Method, Observation
from lake_localizer.localization.model import Model
from lake_localizer.localization.sessions import Graph
from lake_localizer.localization.verification import MAX_LOG_RATIO, Verifier

GRAPH = "network.onnx"
CHECKED = 6.0  # view spacings around an answer, in which an image must match
AXIS_POINT_M = 10.0
CELL_COVARIANCE = np.diag([places.CELL_M**2, places.CELL_M**2, np.radians(places.SECTOR_DEG) ** 2]) / 3


def poses_of(outputs: Array) -> Array:
    """From pose-cnn's position and point on the optical axis, or from surf-cnn's x, y and z."""
    if outputs.shape[1] == 3:
        return np.column_stack([outputs, np.full(len(outputs), np.nan)])
    east, north = (outputs[:, 2:] - outputs[:, :2]).T
    return np.column_stack([outputs[:, :2], np.zeros(len(outputs)), np.arctan2(north, east)])


class NetworkMethod(Method):
    def __init__(self, model: Model, runtime: Runtime) -> None:
        super().__init__(model, runtime)
        self.graph = Graph(model.file(GRAPH), runtime, for_gpu=model.file(GRAPH))
        self.provider = self.graph.provider
        self._error = np.array(model.array("error_covariance"))  # on frames that were held out
        self.reach = max(self.reach, 3 * np.sqrt(self._error[0, 0] + self._error[1, 1]))
        self._verifier = Verifier(model)
        self._height = float(np.median(model.poses[:, 2]))
        if self.manifest.method == "surf-cnn" and self.manifest.settings.surf_cnn.detector == "surf":
            require_extra("surf")

    def track(self, frame: Frame, picture: Picture, belief: MixtureFilter, coasting: Motion) -> Observation:
        """An answer is no more evidence than the images of its place bear out."""
        seen = self.observe(frame, picture)
        poses, covariances, log_ratios = seen.measurements
        best = log_ratios.argmax()
        radius = CHECKED * self.manifest.spacing
        excess = max(0.0, log_ratios[best] - self._verifier.log_ratio(frame, poses[best, :2], radius))
        belief.predict(coasting)
        belief.update(measured := Measurements(poses, covariances, log_ratios - excess))
        return replace(seen, measurements=measured)

    def prepare(self, frame: Frame) -> Array:
        settings = self.manifest.settings
        if self.manifest.method == "surf-cnn":
            return network_inputs.descriptors(frame.image, settings.surf_cnn).astype(np.float32)[None]
        recipe = settings.place_cnn if self.manifest.method == "place-cnn" else settings.pose_cnn
        return network_inputs.centre_crop(network_inputs.square(frame.image, recipe), recipe.image_size)[None]


class RegressionMethod(NetworkMethod):
    def observe(self, frame: Frame, picture: Picture) -> Observation:
        poses = poses_of(self.graph(self.prepare(frame)))
        if self.manifest.method == "pose-cnn":
            poses[:, 2] = self._height
        return Observation(Measurements(poses, self._error[None] / 2, np.array([MAX_LOG_RATIO])), self._error)


class PlaceMethod(NetworkMethod):
    def __init__(self, model: Model, runtime: Runtime) -> None:
        super().__init__(model, runtime)
        self._places = np.array(model.array("places"))
        self._poses = places.centre_of(self._places) + np.array([0, 0, self._height, 0])
        self._covariances = np.tile(CELL_COVARIANCE, (len(self._places), 1, 1))

    def observe(self, frame: Frame, picture: Picture) -> Observation:
        logits = self.graph(self.prepare(frame))[0].astype(float)
        scores = logits - np.logaddexp.reduce(logits)
        # "None of these" is as likely as a class that is a few times likelier than chance.
        none = min(-3.0, 1.5 - np.log(len(scores)))
        return Observation(
            Measurements(self._poses, self._covariances, scores - none), self._error, places=self._places
        )
