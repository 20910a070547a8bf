"""The pixels of a sensor_msgs/Image, in every encoding that sensor_msgs defines."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.images import BROKEN, MAX_PIXELS, TOO_LARGE, EncodedImage, Image, resized, to_png
from lake_localizer.core.pixels import to_8_bits
from lake_localizer.core.pose import Array

# OpenCV names a mosaic after its second row.
_MOSAICS = {
    "bayer_rggb": cv2.COLOR_BayerBG2BGR,
    "bayer_bggr": cv2.COLOR_BayerRG2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGR2BGR,
    "bayer_grbg": cv2.COLOR_BayerGB2BGR,
}
_COLOURS = {  # channels, and the conversion
    "mono": (1, cv2.COLOR_GRAY2BGR),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
} | {name: (1, conversion) for name, conversion in _MOSAICS.items()}


class _Layout(NamedTuple):
    sample: str  # numpy's name for its type
    channels: int
    conversion: int | None = None
    planes: float = 1  # the data's size, in multiples of `step` times `height`


_YUV = {
    "uyvy": _Layout("u1", 2, cv2.COLOR_YUV2BGR_UYVY),
    "yuv422": _Layout("u1", 2, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": _Layout("u1", 2, cv2.COLOR_YUV2BGR_YUY2),
    "yuv422_yuy2": _Layout("u1", 2, cv2.COLOR_YUV2BGR_YUY2),
    "nv12": _Layout("u1", 1, cv2.COLOR_YUV2BGR_NV12, 1.5),
    "nv21": _Layout("u1", 1, cv2.COLOR_YUV2BGR_NV21, 1.5),
    "nv24": _Layout("u1", 1, cv2.COLOR_YUV2BGR_NV12, 3),
}


def _layout_of(encoding: str) -> _Layout:
    name = encoding.strip().lower()
    if name in _YUV:
        return _YUV[name]
    if (named := re.fullmatch(r"(\D+)(8|16)", name)) and named[1] in _COLOURS:
        return _Layout(f"u{int(named[2]) // 8}", *_COLOURS[named[1]])
    if generic := re.fullmatch(r"(8u|8s|16u|16s|32s|32f|64f)c([1-9]\d{0,2})?", name):
        kind = {"u": "u", "s": "i", "f": "f"}[generic[1][-1]]
        return _Layout(f"{kind}{int(generic[1][:-1]) // 8}", int(generic[2] or 1))
    raise Unusable(f"image encoding {encoding!r}")


class RawImage:
    def __init__(self, message: Any) -> None:
        self._message = message

    def size(self) -> tuple[int, int]:
        self._rows()
        return self._message.width, self._message.height

    def _rows(self) -> Array:
        """The bytes of each row of each plane, with their padding."""
        message, layout = self._message, _layout_of(self._message.encoding)
        if message.width * message.height > MAX_PIXELS:
            raise Unusable(TOO_LARGE)
        count, step = int(message.height * layout.planes), message.step
        if step * message.height == len(message.data) and count:  # some drivers count every plane into the step
            step = len(message.data) // count
        row_bytes = message.width * layout.channels * np.dtype(layout.sample).itemsize
        if not 0 < row_bytes <= step or not 0 < step * count <= len(message.data):
            raise Unusable(BROKEN)
        return np.frombuffer(message.data, np.uint8, count * step).reshape(count, step)

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        message, layout, rows = self._message, _layout_of(self._message.encoding), self._rows()
        if layout.planes == 3:
            rows = _as_nv12(rows, message.width, message.height)
        sample = np.dtype(layout.sample).newbyteorder(">" if message.is_bigendian else "<")
        packed = np.ascontiguousarray(rows[:, : message.width * layout.channels * sample.itemsize])
        samples = packed.view(sample).reshape(len(rows), -1, layout.channels)
        # Channels without a name are taken as OpenCV does: grey, or blue, green and red. Alpha may fill more bits.
        if layout.channels >= 3:
            pixels = to_8_bits(samples[..., :3])
        else:
            pixels = to_8_bits(samples if layout.conversion is not None else samples[..., [0, 0, 0]])
        try:
            return resized(pixels if layout.conversion is None else cv2.cvtColor(pixels, layout.conversion), size)
        except cv2.error as error:
            raise Unusable(BROKEN) from error

    def compressed(self) -> bytes:
        return to_png(self.decode())


def _as_nv12(rows: Array, width: int, height: int) -> Array:
    """OpenCV converts no NV24, so its colour is halved each way: less is lost than in resizing the image."""
    colour = rows[height:].reshape(height, -1)[::2, : 2 * width].reshape(-1, width, 2)[:, ::2]
    return np.vstack([rows[:height, :width], colour.reshape(len(colour), -1)[:, :width]])


def compressed_image(message: Any) -> Image:
    """A sensor_msgs/CompressedImage, whose `format` may say that the file holds a mosaic, or red before blue."""
    image, (original, _, stored) = EncodedImage(message.data.tobytes()), message.format.lower().partition(";")
    pixel_format = stored.partition("compressed")[2].strip()
    mosaic = _MOSAICS.get(original.strip().rstrip("168"))
    if mosaic is not None and (not pixel_format or pixel_format.startswith("bayer")):
        return _Converted(image, mosaic, channels=1)
    return _Converted(image, cv2.COLOR_RGB2BGR, channels=3) if pixel_format.startswith("rgb") else image


class _Converted:
    def __init__(self, image: Image, conversion: int, channels: int) -> None:
        self._image, self._conversion, self._channels = image, conversion, channels

    def size(self) -> tuple[int, int]:
        return self._image.size()

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        try:
            return resized(cv2.cvtColor(self._image.decode()[..., : self._channels], self._conversion), size)
        except cv2.error as error:
            raise Unusable(BROKEN) from error

    def compressed(self) -> bytes:
        return to_png(self.decode())
