"""The camera's calibration."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import read_yaml


@dataclass(frozen=True)
class Lens:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()

    @property
    def calibrated(self) -> bool:
        return all(0 < value < math.inf for value in (self.width, self.height, self.fx, self.fy))

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def focal(self) -> float:
        """The focal length in image widths, which is the same at every resolution."""
        return self.fx / self.width


KINGFISHER_LENS = Lens(
    704, 480, 759.308012, 690.43984, 370.91545, 250.909693, (-0.302805, 0.171088, 0.001151, -0.00038, 0.0)
)


def read_calibration(path: Path) -> Lens:
    """Read the YAML that ROS's camera_calibration writes."""
    fields = read_yaml(path)
    try:
        fx, _, cx, _, fy, cy, *_ = map(float, fields["camera_matrix"]["data"])
        distortion = tuple(map(float, fields["distortion_coefficients"]["data"]))
        lens = Lens(int(fields["image_width"]), int(fields["image_height"]), fx, fy, cx, cy, distortion)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a camera_calibration file: missing or bad {error}") from error
    if not lens.calibrated:
        raise UserError(f"{path} has no focal length: calibrate the camera, or unset camera.calibration")
    return lens
