"""Sensor messages to frames, causally. The node and every reader use this one assembler."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import ZOOMED, Fix, Frame, zoom_steps, zooms_differ
from lake_localizer.core.images import Image, UnusableImage
from lake_localizer.core.pose import SECOND, Mount
from lake_localizer.core.settings import Position, Settings
from lake_localizer.geometry.lens import Lens
from lake_localizer.surveys import readings
from lake_localizer.surveys.headings import ALIGNED, CompassWatch, Heading, has_axes, read_heading
from lake_localizer.surveys.lenses import Lenses
from lake_localizer.surveys.readings import PanTilt
from lake_localizer.surveys.rig import Rig
from lake_localizer.surveys.video import Picture, VideoStream, codec_of

Listener = Callable[[str, int, int, Any], None]  # role, header stamp, time received, value


@dataclass
class _Reading:
    value: Any
    received: int
    age: int | None = None  # None until a frame has followed it


class Assembler:
    def __init__(self, settings: Settings, listener: Listener | None = None) -> None:
        self.skipped: Counter[str] = Counter()
        self.rig, self.lenses = Rig(settings), Lenses(settings.camera)
        self._settings, self._listener = settings, listener or (lambda *_: None)
        self._latest: dict[str, _Reading] = {}
        self._last_stamp: int | None = None
        gap = settings.gps.max_gap_s
        self._max_age_s = {"pan": settings.camera.max_pan_age_s, "fix": gap, "heading": gap}
        self._compass = None if listener else CompassWatch(settings.compass)  # a listener judges with hindsight
        self._zoom: float | None = None
        self._replayed_antenna: Position | None = None
        self._video: VideoStream | None = None

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count a reading that is `Unusable`, and go on without it."""
        try:
            yield
        except Unusable as reason:
            self.skipped[str(reason)] += 1

    def add(self, role: str, message: Any, received: int) -> None:
        """Take in a message of any role but the image."""
        stamp, replayed = readings.stamp_of(message), readings.is_replayed(message)
        self.describe(role, message)
        with self.counting():
            if role == "pan" and replayed:
                mount, self._replayed_antenna = readings.read_replayed_mount(message)
                self._listener(role, stamp, received, mount)
                self._latest[role] = _Reading((None, mount), received)
            elif role == "pan":
                for reading in filter(self.rig.turns_the_camera, readings.read_pan_tilts(message)):
                    self.add_pan(reading, stamp, received)
            elif role == "fix":
                self.add_fix(readings.read_fix(message), stamp, received)
            elif role == "heading" and replayed:
                heading = read_heading(message)
                self._listener(role, stamp, received, heading)
                self._latest[role] = _Reading(heading, received)
            elif role == "heading":
                axes = self.rig.compass_axes(readings.frame_id_of(message)) if has_axes(message) else ALIGNED
                self.add_heading(read_heading(message, axes), stamp, received)

    def describe(self, role: str, message: Any) -> None:
        """Take in what a message says of the boat's make-up. It holds before the message too, so may be read ahead."""
        if role == "image":
            self.rig.camera_frame = readings.frame_id_of(message) or self.rig.camera_frame
        elif role == "fix":
            self.rig.gps_frame = readings.frame_id_of(message)
        elif role == "camera_info":
            self.rig.camera_frame = self.rig.camera_frame or readings.frame_id_of(message)
            self.lenses.add(message)
        elif role == "zoom":
            self._zoom = readings.read_zoom(message) or self._zoom
        elif role == "pan" and not readings.is_replayed(message):
            self.rig.pans |= any([*map(self.rig.turns_the_camera, readings.read_pan_tilts(message))])
        elif role == "tf_static":
            for link in message.transforms:
                with self.counting():
                    self.rig.transforms.add(link)

    def add_pan(self, reading: PanTilt, stamp: int, received: int) -> None:
        self._zoom, self._replayed_antenna = reading.zoom or self._zoom, None
        if self._settings.camera.fixed_pan_deg is not None:
            return
        if not math.isfinite(reading.pan):
            raise Unusable("pan is not a number")
        mount = self.rig.mount(reading, self._zoom)
        self._listener("pan", stamp, received, mount)
        self._latest["pan"] = _Reading((reading, mount), received)

    def add_fix(self, fix: Fix, stamp: int, received: int) -> None:
        self._listener("fix", stamp, received, fix)
        if self._compass:
            self._compass.add_fix(fix)
        self._latest["fix"] = _Reading(fix, received)

    def add_heading(self, heading: Heading, stamp: int, received: int) -> None:
        self._listener("heading", stamp, received, heading)
        if self._compass:
            self._latest["heading"] = _Reading(heading._replace(angle=self._compass.true_heading(heading)), received)

    def pictures(self, message: Any, received: int, now: int | None = None) -> list[Picture]:
        """The image of an image message, or those that a video packet completes.

        A message without a stamp gets the time when it was received, or `now`.
        """
        self.describe("image", message)
        stamp = readings.stamp_of(message)
        stamp = stamp if stamp or readings.is_replayed(message) else received if now is None else now
        try:
            codec = codec_of(message)
        except Unusable as reason:
            return [Picture(UnusableImage(str(reason)), stamp, received)]
        if not codec:
            return [Picture(readings.read_image(message), stamp, received)]
        if not self._video or self._video.codec != codec:
            self._video = VideoStream(codec, self.skipped)
        return self._video.decode(message.data.tobytes(), stamp, received)

    def last_pictures(self) -> list[Picture]:
        """Those that a video decoder still holds at the end of a recording."""
        return self._video.finish() if self._video else []

    def frame_of(self, image: Image, stamp: int, received: int) -> Frame:
        fresh = self.readings_at(stamp, received)
        mount, heading = self._mount(*fresh.get("pan", (None, None))), fresh.get("heading")
        lens: Lens | None = None
        try:
            lens = self.lenses.lens_of(image)
            mount = self._without_known_zoom(mount)
        except Unusable as reason:
            image = UnusableImage(str(reason))
        angle, variance = (heading.angle, heading.variance) if heading else (None, None)
        frame = Frame(stamp, image, mount, lens, fresh.get("fix"), angle, variance, self.antenna())
        self._listener("image", stamp, received, frame)
        return frame

    def last_received(self, role: str) -> int | None:
        return self._latest[role].received if role in self._latest else None

    def antenna(self) -> Position:
        return self._replayed_antenna or self.rig.antenna()

    def _mount(self, reading: PanTilt | None, earlier: Mount | None) -> Mount | None:
        if self._replayed_antenna:
            return earlier
        mount = self.rig.mount(reading, self._zoom)
        return earlier if mount == earlier else mount  # the same object tells a replay that nothing new was read

    def _without_known_zoom(self, mount: Mount | None) -> Mount | None:
        """Where the settings say at which zoom the lens holds, the map's own zoom does not matter."""
        if (magnification := self._settings.camera.zoom) is None or mount is None or mount.zoom is None:
            return mount
        if zooms_differ(mount.zoom, zoom_steps(magnification)):
            raise Unusable(ZOOMED)
        return replace(mount, zoom=None)

    def readings_at(self, stamp: int, received: int) -> dict[str, Any]:
        """Age the readings up to this image stamp, and give those that are still fresh.

        Ages follow the image stamps, so they hold at any replay rate, and when the sensors' clocks differ.
        """
        step = None if self._last_stamp is None else abs(stamp - self._last_stamp)
        self._last_stamp = stamp
        for reading in self._latest.values():
            waited = max(0, received - reading.received)
            if not step:  # the first image, or a camera whose stamps stand still
                reading.age = waited
            else:
                reading.age = min(waited, step) if reading.age is None else reading.age + step
        return {role: r.value for role, r in self._latest.items() if (r.age or 0) <= self._max_age_s[role] * SECOND}
