"""Between normalized pixels, which run from 0 to 1 across and down at any resolution, and rays in body axes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.rotations import OPTICAL_AXES, attitude

OUT_OF_VIEW = -1.0


@dataclass(frozen=True)
class Optics:
    """A ray is (left, up) per unit ahead: along the optical axis, or along the level ground if `tilt` is given."""

    lens: Lens
    tilt: float = 0.0

    @cached_property
    def _to_body(self) -> Array:
        return attitude(tilt=self.tilt) @ OPTICAL_AXES

    def unproject(self, pixels: Array) -> Array:
        body = self.lens.unproject(pixels * self.lens.size - 0.5) @ self._to_body.T
        return body[:, 1:] / body[:, :1]

    def project(self, rays: Array) -> Array:
        pixels = self.lens.project(np.column_stack([np.ones(len(rays)), rays[:, :2]]) @ self._to_body)
        return np.where(np.isnan(pixels), OUT_OF_VIEW, ((pixels + 0.5) / self.lens.size).clip(-1, 2))
