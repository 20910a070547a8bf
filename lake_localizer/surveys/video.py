"""A camera that sends H.264 or H.265: packets in, images out."""

import re
from collections import Counter
from typing import Any, NamedTuple

import av

from lake_localizer.core.errors import Unusable
from lake_localizer.core.images import MAX_PIXELS, Image, resized, to_png
from lake_localizer.core.pose import Array

# Drivers name the codec, or the encoder that they ran: h264, libx264, hevc_nvenc.
DECODERS = {"h264": r"[hx]\.?264|avc", "hevc": r"[hx]\.?265|hevc", "vp9": r"vp9", "libdav1d": r"av1"}
NO_PICTURE = "video packet that gave no image"
MAX_WAITING = 64  # packets; a decoder holds back at most 16


class Picture(NamedTuple):
    image: Image
    stamp: int
    received: int


def codec_of(message: Any) -> str | None:
    """None for a still image."""
    if hasattr(message, "step"):
        return None
    name = message.encoding if hasattr(message, "pts") else message.format
    codec = next((codec for codec, pattern in DECODERS.items() if re.search(pattern, name, re.IGNORECASE)), None)
    if not codec and (hasattr(message, "pts") or hasattr(message, "timestamp")):
        raise Unusable(f"video codec {name!r}")
    return codec


class VideoStream:
    """It needs every packet, in order. Images may come a few packets late, and none comes before a key frame."""

    def __init__(self, codec: str, skipped: Counter[str]) -> None:
        self.codec, self._skipped = codec, skipped
        self._decoder: Any = av.CodecContext.create(codec, "r")
        self._decoder.options = {"max_pixels": str(MAX_PIXELS)}
        self._decoder.thread_type = "SLICE"  # a thread for each frame would delay the images
        self._waiting: dict[int, tuple[int, int]] = {}  # by the packet's number: its stamp and when it was received
        self._count = 0

    def decode(self, data: bytes, stamp: int, received: int) -> list[Picture]:
        self._count += 1
        self._waiting[self._count] = stamp, received
        self._give_up_before(self._count - MAX_WAITING)
        packet = av.Packet(data)
        packet.pts = self._count
        try:
            if data:  # an empty packet would end the stream
                return self._pictures(self._decoder.decode(packet))
        except av.FFmpegError:
            pass
        self._give_up(self._count)
        return []

    def finish(self) -> list[Picture]:
        try:
            pictures = self._pictures(self._decoder.decode(None))
        except av.FFmpegError:
            pictures = []
        self._give_up_before(self._count + 1)
        return pictures

    def _pictures(self, frames: list[Any]) -> list[Picture]:
        pictures = []
        for frame in frames:
            if frame.pts not in self._waiting:
                continue
            if frame.key_frame or not self._decoder.has_b_frames:
                self._give_up_before(frame.pts)
            # Images come in the order in which they were taken, whether packets are stamped in that order or not.
            stamps, times = (sorted(column) for column in zip(*self._waiting.values(), strict=True))
            del self._waiting[frame.pts]
            self._waiting = dict(zip(self._waiting, zip(stamps[1:], times[1:], strict=True), strict=True))
            if frame.is_corrupt:
                self._skipped[NO_PICTURE] += 1
            else:
                pictures.append(Picture(_VideoImage(frame), stamps[0], times[0]))
        return pictures

    def _give_up_before(self, number: int) -> None:
        for earlier in [each for each in self._waiting if each < number]:
            self._give_up(earlier)

    def _give_up(self, number: int) -> None:
        del self._waiting[number]
        self._skipped[NO_PICTURE] += 1


class _VideoImage:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def size(self) -> tuple[int, int]:
        return self._frame.width, self._frame.height

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        return resized(self._frame.to_ndarray(format="bgr24"), size)

    def compressed(self) -> bytes:
        return to_png(self.decode())
