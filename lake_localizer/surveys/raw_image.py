"""An uncompressed sensor_msgs/Image."""

from types import SimpleNamespace
from typing import Any, cast

import cv2
import numpy as np
from rosbags.image.image import ImageError, image_to_cvimage, to_cvtype

from lake_localizer.core.errors import Unusable
from lake_localizer.core.images import BROKEN, MAX_PIXELS, TOO_LARGE, resized
from lake_localizer.core.pose import Array


class RawImage:
    def __init__(self, message: Any) -> None:
        self._message = message

    def _row_bytes(self) -> int:
        encoding = self._message.encoding
        try:
            bits, layout, _, channels = to_cvtype(encoding)
            if (layout.name == "GENERIC" and encoding not in ("8UC1", "8UC3")) or layout.name.startswith("YUV_NV"):
                raise ImageError
        except ImageError as error:
            raise Unusable(f"image encoding {encoding!r}") from error
        return int(self._message.width * channels * bits // 8)

    def size(self) -> tuple[int, int]:
        message = self._message
        if message.width * message.height > MAX_PIXELS:
            raise Unusable(TOO_LARGE)
        if not 0 < self._row_bytes() <= message.step or not 0 < message.step * message.height <= len(message.data):
            raise Unusable(BROKEN)
        return message.width, message.height

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        message, (width, height) = self._message, self.size()
        # rosbags-image ignores `step`, so the padding goes first.
        rows = np.frombuffer(message.data, np.uint8, height * message.step).reshape(height, -1)
        packed = SimpleNamespace(
            width=width,
            height=height,
            encoding={"8UC1": "mono8", "8UC3": "bgr8"}.get(message.encoding, message.encoding),
            is_bigendian=bool(message.is_bigendian),
            data=np.ascontiguousarray(rows[:, : self._row_bytes()]),
        )
        try:
            return resized(image_to_cvimage(cast(Any, packed), "bgr8"), size)
        except (ImageError, cv2.error) as error:
            raise Unusable(BROKEN) from error

    def compressed(self) -> bytes:
        return cv2.imencode(".png", self.decode())[1].tobytes()
