"""One side of a comparison: a survey's views as tokens, and which of their patches may show a given spot."""

from dataclasses import dataclass

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.core.progress import progress
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.se3 import Pose3, level_points_from
from lake_localizer.localization.keyframes.encoder import COLUMNS, GRID, IMAGE_SIZE, PATCH_CENTRES, ROWS
from lake_localizer.localization.keyframes.pipeline import KeyframeMethod
from lake_localizer.monitoring.views import Views, view_distances

PARTNERS = 3
MAX_VIEW_DISTANCE_M = 4.5
SLACK = 1.3  # patches by which poses and depths may misplace a spot
DEPTH_DOUBT = (-0.03, 0.0, 0.03)  # added to a patch's inverse depth: at an edge it holds two depths
WATER = -0.03  # rays below this slope show water
SAMPLE = 300  # views from which a survey's usual looks are learned


@dataclass
class Side:
    views: Views
    tokens: Array
    points: Array  # the ray and inverse depth of each patch

    @classmethod
    def of(cls, views: Views, method: KeyframeMethod) -> "Side":
        tokens, points = [], []
        frames = progress(views.upright_frames(views.numbers), "Describing the views", len(views.numbers))
        for frame, camera, optics in zip(frames, views.cameras, views.optics, strict=True):
            assert optics
            tokens.append(method.encoder(frame.image.decode(IMAGE_SIZE)).reshape(ROWS * COLUMNS, -1).astype(np.float16))
            points.append(
                np.column_stack(
                    [optics.unproject(PATCH_CENTRES), method.inverse_depths_at(Pose3.of(camera), optics).ravel()]
                )
            )
        return cls(views, np.array(tokens), np.array(points))

    def optics(self, index: int) -> Optics:
        optics = self.views.optics[index]
        assert optics
        return optics

    def partners(self, camera: Array, most: int = PARTNERS) -> Array:
        """The views that are most like this camera's, best first."""
        distances = view_distances(self.views.cameras, camera)
        best = np.argsort(distances)[:most]
        return best[distances[best] < MAX_VIEW_DISTANCE_M]

    def gaps(self, points: Array, camera: Array, partners: Array) -> Array:
        """For each of that camera's points, how many patches from it each patch of each partner lies."""
        doubted = np.tile(points, (len(DEPTH_DOUBT), 1, 1))
        doubted[..., 2] = (doubted[..., 2] + np.array(DEPTH_DOUBT)[:, None]).clip(0)
        gaps = np.hstack([self._gaps_in(partner, doubted, camera) for partner in partners])
        gaps[points[:, 1] < WATER] = np.inf
        return gaps

    def _gaps_in(self, view: int, doubted: Array, camera: Array) -> Array:
        seen = level_points_from(self.views.cameras[view], doubted.reshape(-1, 3), camera)
        spots = self.optics(view).project(seen).reshape(len(doubted), -1, 2).astype(np.float32)
        across, down = (abs(spots[..., i, None] * GRID[i] - 0.5 - np.arange(GRID[i], dtype=np.float32)) for i in (0, 1))
        gaps = np.maximum(across[..., None, :], down[..., None]).min(0).reshape(doubted.shape[1], -1)
        gaps[(abs(spots - 0.5) > 0.49).any((0, 2))] = np.inf
        return gaps

    def principal_axes(self, sample: list[int]) -> tuple[Array, Array, Array]:
        """The mean of these views' tokens, and their variances and axes, smallest first."""
        tokens = self.tokens[sample].reshape(-1, self.tokens.shape[-1]).astype(np.float32)
        tokens -= (mean := tokens.mean(0))
        variances, axes = np.linalg.eigh(tokens.T @ tokens / len(tokens))
        return mean, variances.clip(0), axes
