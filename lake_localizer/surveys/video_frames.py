"""The frames of a video file, each upright and at its own time."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import av
import numpy as np

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.images import MAX_PIXELS, TOO_LARGE, Image, to_png
from lake_localizer.core.pose import SECOND, Array

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts", ".mpg", ".lrv")
# Named, since FFmpeg would also follow a playlist to other files and hosts.
CONTAINERS = "mov,mp4,m4a,3gp,3g2,mj2,matroska,webm,avi,mpegts,mpeg"
MISSING_S = 1.0  # a stream may end so much before its file's stated duration, as beside a longer sound track


class VideoFrames:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.damage: str | None = None  # known once the whole file has been read
        with self._open() as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise UserError(f"{path} has no video that can be decoded: convert it to H.264")
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise UserError(f"{path} has an {TOO_LARGE}: scale it down")
            own = stream.duration and float(stream.duration * stream.time_base)
            self.duration_s: float = own or (container.duration or 0) / av.time_base
            self.count: int = stream.frames or round(self.duration_s * (stream.average_rate or 0))
            self._start = _start_of(container.metadata | stream.metadata)

    def __iter__(self) -> Iterator[tuple[int, Image]]:
        """Stamps, on the camera's clock, and images."""
        count, broken, seconds = 0, False, -np.inf
        with self._open() as container:
            stream = container.streams.best("video")
            stream.codec_context.thread_type = "AUTO"
            first, unit, aspect = stream.start_time, float(stream.time_base), float(stream.sample_aspect_ratio or 1)
            for frame in _decoded(container, stream):
                if frame is None or frame.is_corrupt or frame.pts is None:
                    broken = True
                    continue
                first = frame.pts if first is None else first
                if (now := (frame.pts - first) * unit) > seconds:
                    seconds, count = now, count + 1
                    yield self._start + round(max(seconds, 0) * SECOND), _Image(frame, aspect)
        if broken or seconds * (1 + 1 / max(count - 1, 1)) < self.duration_s - MISSING_S:
            self.damage = f"{self._path.name} is cut or damaged: its {count:,} whole frames were read"

    def _open(self) -> Any:
        try:
            return av.open(f"file:{self._path}", options={"format_whitelist": CONTAINERS})
        except av.FFmpegError as error:
            cure = "an MP4 that was cut before its index was written needs repair, as by untrunc"
            raise UserError(f"{self._path} cannot be read as a video ({one_line(error)[-60:]}): {cure}") from error


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """Frames, and None for each packet that is cut or cannot be decoded."""
    try:
        for packet in container.demux(stream):
            try:
                yield from [None] if packet.is_corrupt else packet.decode()
            except av.FFmpegError:
                yield None
    except av.FFmpegError:
        yield None
    with suppress(av.FFmpegError):  # after a cut, the decoder may still hold frames
        yield from stream.decode(None)


def _start_of(metadata: dict[str, str]) -> int:
    """When the camera says that it began; 0 if it does not."""
    named = {key.lower(): value for key, value in metadata.items()}
    for key in ("com.apple.quicktime.creationdate", "creation_time"):
        with suppress(KeyError, ValueError):
            moment = datetime.fromisoformat(named[key])
            if 0 <= (seconds := moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) < 2**31:
                return round(seconds * 1e6) * 1000
    return 0


class _Image:
    """With square pixels, and turned as a player would show it."""

    __slots__ = ("_aspect", "_frame")

    def __init__(self, frame: Any, aspect: float) -> None:
        self._frame, self._aspect = frame, aspect

    @property
    def _turns(self) -> int:
        return round(float(self._frame.rotation) / 90) % 4

    def size(self) -> tuple[int, int]:
        width, height = round(self._frame.width * self._aspect), self._frame.height
        return (height, width) if self._turns % 2 else (width, height)

    def decode(self, size: tuple[int, int] | None = None) -> Array:
        width, height = (size or self.size())[:: -1 if self._turns % 2 else 1]
        pixels = self._frame.to_ndarray(width=width, height=height, format="bgr24", interpolation="AREA")
        return np.ascontiguousarray(np.rot90(pixels, self._turns))

    def compressed(self) -> bytes:
        return to_png(self.decode())
