"""Between the image of an upright camera and the rays of a level one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.rotations import OPTICAL_AXES, attitude

OUT_OF_VIEW = -1.0


@dataclass(frozen=True)
class Optics:
    """A spot is a position in the image, from 0 to 1 across and down. A ray is (left, up) per unit ahead."""

    lens: Lens
    tilt: float

    @cached_property
    def _to_level(self) -> Array:
        return attitude(tilt=self.tilt) @ OPTICAL_AXES

    def rays(self, spots: Array) -> Array:
        level = self.lens.unproject(spots * self.lens.size - 0.5) @ self._to_level.T
        return level[:, 1:] / level[:, :1]

    def spots(self, rays: Array) -> Array:
        pixels = self.lens.project(np.column_stack([np.ones(len(rays)), rays[:, :2]]) @ self._to_level)
        return np.where(np.isnan(pixels), OUT_OF_VIEW, ((pixels + 0.5) / self.lens.size).clip(-1, 2))
