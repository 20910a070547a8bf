"""The lens that a `CameraInfo` message or a calibration file describes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.settings import read_yaml
from lake_localizer.geometry.lens import DistortionModel, Lens

MAX_COEFFICIENTS: dict[DistortionModel, int] = {"plumb_bob": 14, "rational_polynomial": 14, "equidistant": 4}
Numbers = tuple[float, ...]


@dataclass(frozen=True)
class Calibration:
    """The fields of sensor_msgs/CameraInfo."""

    width: int
    height: int
    distortion_model: str
    d: Numbers
    k: Numbers
    r: Numbers = ()
    p: Numbers = ()
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)  # left, top, width and height, in unbinned pixels
    rectify_roi: bool = False

    @classmethod
    def of(cls, message: Any) -> "Calibration":
        names = "DKRP" if hasattr(message, "K") else "dkrp"  # ROS 1 and ROS 2
        d, k, r, p = (tuple(np.asarray(getattr(message, name), float).tolist()) for name in names)
        roi, binning = message.roi, (message.binning_x or 1, message.binning_y or 1)
        window = roi.x_offset, roi.y_offset, roi.width, roi.height
        return cls(message.width, message.height, message.distortion_model, d, k, r, p, binning, window, roi.do_rectify)

    def lens(self, rectified: bool) -> Lens | None:
        """That of the camera's raw or rectified images; None for an uncalibrated camera. It may raise `Unusable`."""
        whole = self._rectified() if rectified else self._raw()
        if whole is None:
            return None
        if not (0 < whole.cx < whole.width and 0 < whole.cy < whole.height):
            raise Unusable("calibration for another image size")
        left, top, width, height = self.roi
        if width and height:
            window = self._rectified_roi(whole) if rectified and self.rectify_roi else (left, top, width, height)
            whole = whole.cropped(*window)
        if not (lens := whole.binned(*self.binning) if self.binning != (1, 1) else whole).calibrated:
            raise Unusable("calibration with an impossible region or binning")
        return lens

    def as_replayed(self) -> Lens | None:
        """A replay sends the lens of its own images, already cropped and binned, with R if they are rectified."""
        lens = self._raw()
        return lens and self._turned(lens)

    def _pinhole(self, matrix: Numbers) -> Lens | None:
        if not matrix or not matrix[0]:
            return None
        (fx, _, cx, *_), (_, fy, cy, *_), _ = np.reshape(matrix, (3, -1)).tolist()
        lens = Lens(self.width, self.height, fx, fy, cx, cy)
        return lens if lens.calibrated else None

    def _raw(self) -> Lens | None:
        if not (lens := self._pinhole(self.k)):
            return None
        # Files from before the field existed are plumb_bob, and drivers without distortion often leave it empty.
        name = self.distortion_model.strip().lower() or "plumb_bob"
        if not (model := next((known for known in MAX_COEFFICIENTS if known == name), None)):
            raise Unusable(f"distortion model {self.distortion_model!r}")
        lens = replace(lens, distortion=self.d, model=model)
        if any(self.d[MAX_COEFFICIENTS[model] :]) or not lens.calibrated:
            raise Unusable(f"impossible coefficients for the distortion model {model!r}")
        return lens

    def _rectified(self) -> Lens | None:
        lens = self._pinhole(self.p) or self._pinhole(self.k)
        return lens and self._turned(lens)

    def _turned(self, lens: Lens) -> Lens:
        if not any(self.r) or np.allclose(rotation := np.reshape(self.r, (3, 3)), np.eye(3)):
            return lens
        if not (abs(rotation).max() < 1.01 and np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01)):
            raise Unusable("calibration whose R is no rotation")
        return replace(lens, rectification=self.r)

    def _rectified_roi(self, rectified: Lens) -> tuple[int, int, int, int]:
        """The box round the region's rectified corners, as image_geometry has it."""
        left, top, width, height = self.roi
        corners = np.array([(left, top), (left + width, top), (left, top + height), (left + width, top + height)])
        moved = rectified.project((self._raw() or rectified).unproject(corners))
        if np.isnan(moved).any():
            raise Unusable("calibration with an impossible region or binning")
        (left, top), (right, bottom) = np.ceil(moved.min(0) - 1e-6), np.floor(moved.max(0) + 1e-6)
        return int(left), int(top), int(right - left), int(bottom - top)


def read_calibration(path: Path, rectified: bool = False) -> Lens:
    """Read the YAML that ROS's camera_calibration writes, which may also have a binning and a roi."""
    fields = read_yaml(path)

    def numbers(key: str, count: int | None = None, needed: bool = True) -> Numbers:
        if not needed and key not in fields:
            return ()
        values = tuple(map(float, fields[key]["data"]))
        if count and len(values) != count:
            raise ValueError(f"{key}, which needs {count} numbers")
        return values

    try:
        roi = fields.get("roi") or {}
        left, top, width, height = (int(roi.get(key, 0)) for key in ("x_offset", "y_offset", "width", "height"))
        lens = Calibration(
            int(fields["image_width"]),
            int(fields["image_height"]),
            str(fields.get("distortion_model") or ""),
            numbers("distortion_coefficients"),
            numbers("camera_matrix", 9),
            numbers("rectification_matrix", 9, needed=False),
            numbers("projection_matrix", 12, needed=False),
            (int(fields.get("binning_x") or 1), int(fields.get("binning_y") or 1)),
            (left, top, width, height),
            bool(roi.get("do_rectify")),
        ).lens(rectified)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UserError(f"{path} is not a camera_calibration file: missing or bad {error}") from error
    except Unusable as fault:
        cure = f"calibrate the camera as {', '.join(MAX_COEFFICIENTS)}"
        raise UserError(f"{path} cannot be used ({fault}): {cure}") from fault
    if lens is None:
        raise UserError(f"{path} has no focal length: calibrate the camera, or unset camera.calibration")
    return lens
