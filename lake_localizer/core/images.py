"""Images that are decoded only when asked."""

import warnings
from collections.abc import Callable
from functools import cached_property
from io import BytesIO
from typing import ClassVar, NamedTuple, Protocol

import cv2
import numpy as np
import PIL.ExifTags
import PIL.Image

from lake_localizer.core.errors import Unusable
from lake_localizer.core.pixels import to_8_bits
from lake_localizer.core.pose import Array

MAX_PIXELS = 64_000_000
MAX_IMAGE_BYTES = 256 * 2**20
BROKEN = "broken image"
TOO_LARGE = f"image over {MAX_PIXELS // 10**6} megapixels or {MAX_IMAGE_BYTES // 2**20} MiB"
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_WHOLE = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
_END_MARKS = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}


class Image(Protocol):
    """Every method raises `Unusable` for an image that is broken or too large."""

    def size(self) -> tuple[int, int]:
        """Width and height, found without decoding."""

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        """8-bit BGR pixels, stretched to `size` if it is given."""

    def compressed(self) -> bytes:
        """A file's bytes that decode to the same pixels."""


def resized(pixels: Array, size: tuple[int, int] | None) -> Array:
    return pixels if size is None else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def grey(pixels: Array) -> Array:
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def slide(before: Array, after: Array, size: tuple[int, int] = (64, 48)) -> tuple[Array, float]:
    """How far a whole grey image moved, in widths and heights, and how plainly, from 0 to 1."""
    old, new = [resized(image, size).astype(np.float32) for image in (before, after)]
    shift, strength = cv2.phaseCorrelate(old, new, cv2.createHanningWindow(size, cv2.CV_32F))
    return np.divide(shift, size), strength


def to_jpeg(pixels: Array, quality: int = 80) -> bytes:
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def to_png(pixels: Array) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


class UnusableImage:
    """Stands in for an image that must not be used, so that its frame still gets an answer."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def size(self) -> tuple[int, int]:
        raise Unusable(self._reason)

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        raise Unusable(self._reason)

    def compressed(self) -> bytes:
        raise Unusable(self._reason)


class _Header(NamedTuple):
    data: bytes
    format: str
    size: tuple[int, int]


def _read_header(data: bytes) -> _Header:
    stream = BytesIO(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            image = PIL.Image.open(stream, formats=["JPEG", "PNG", "BMP", "TIFF", "PPM", "WEBP"])
    except PIL.Image.DecompressionBombError as error:
        raise Unusable(TOO_LARGE) from error
    except (OSError, ValueError) as error:
        raise Unusable(BROKEN) from error
    if image.width * image.height > MAX_PIXELS:
        raise Unusable(TOO_LARGE)
    # OpenCV turns a photograph as its EXIF says.
    turned = image.format == "JPEG" and image.getexif().get(PIL.ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return _Header(data[: stream.tell()], image.format or "", (image.height, image.width) if turned else image.size)


class EncodedImage:
    """A JPEG, a PNG or the like, as bytes or as a function that reads them."""

    _last_jpeg: ClassVar[_Header | None] = None

    def __init__(self, source: bytes | Callable[[], bytes]) -> None:
        self._source = source

    def compressed(self) -> bytes:
        if callable(self._source):
            self._source = self._source()
        return self._source

    @cached_property
    def _header(self) -> tuple[str, int, int]:
        data = self.compressed()
        # A camera gives every JPEG the same header, and parsing it takes longer than reading the file.
        header = EncodedImage._last_jpeg
        if not header or not data.startswith(header.data):
            header = _read_header(data)
            EncodedImage._last_jpeg = header if header.format == "JPEG" else None
        # A decoder would fill the rest of a cut file with grey.
        if data.rfind(_END_MARKS.get(header.format, b""), len(header.data)) < 0:
            raise Unusable(BROKEN)
        return header.format, *header.size

    def size(self) -> tuple[int, int]:
        return self._header[1:]

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        kind, width, height = self._header
        spare = min(width / size[0], height / size[1]) if size and kind == "JPEG" else 1
        mode = next((mode for factor, mode in _REDUCED.items() if factor <= spare), _WHOLE)
        pixels = cv2.imdecode(np.frombuffer(self.compressed(), np.uint8), mode)
        if pixels is None:
            raise Unusable(BROKEN)
        return resized(to_8_bits(pixels), size)
