"""Which lens an image was taken through: the one that `camera_info` gives, or else the calibration file's."""

import re
from pathlib import Path
from typing import Any

from lake_localizer.core.errors import Unusable
from lake_localizer.core.images import Image
from lake_localizer.core.settings import Camera
from lake_localizer.geometry.calibration import Calibration, read_calibration
from lake_localizer.geometry.lens import Lens
from lake_localizer.surveys.readings import is_replayed


class Lenses:
    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._calibration: Calibration | None = None
        self._declared: Lens | None = None
        self._fault = ""
        self.use_topic("")

    def use_topic(self, image_topic: str) -> None:
        """Only its name tells that a topic is rectified: image_rect, image_rect_color, rect/image."""
        by_name = bool(re.search(r"(^|[/_])(rect|rectified|undistorted)($|[/_])", image_topic))
        self._rectified = by_name if self._camera.rectified is None else self._camera.rectified
        path = self._camera.calibration
        self._from_file = read_calibration(Path(path), self._rectified) if path else None
        self._calibration = None

    def add(self, message: Any) -> None:
        if (calibration := Calibration.of(message)) == self._calibration:
            return
        self._calibration = calibration
        try:
            self.declare(calibration.as_replayed() if is_replayed(message) else calibration.lens(self._rectified))
        except Unusable as fault:
            self._declared, self._fault = None, str(fault)

    def declare(self, lens: Lens | None) -> None:
        if lens:
            self._declared, self._fault = lens, ""

    def lens_of(self, image: Image) -> Lens | None:
        """It raises `Unusable` where the camera declares a lens that cannot be used, and no file stands in."""
        if self._from_file and not (self._declared and self._declared.fits(image.size())):
            return self._from_file
        if self._fault:
            raise Unusable(self._fault)
        return self._declared
