"""Sensor messages to frames, causally. The node and every reader use this one assembler."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import Image
from lake_localizer.core.lens import read_calibration
from lake_localizer.core.pose import SECOND, Mount
from lake_localizer.core.settings import Compass, Settings
from lake_localizer.surveys import readings

Listener = Callable[[str, int, int, Any], None]  # role, header stamp, time received, value


@dataclass
class _Reading:
    value: Any
    received: int
    age: int | None = None  # None until a frame has followed it


class Assembler:
    def __init__(self, settings: Settings, listener: Listener | None = None) -> None:
        self.skipped: Counter[str] = Counter()
        self._settings, self._listener = settings, listener
        self._latest: dict[str, _Reading] = {}
        self._last_stamp: int | None = None
        camera, gap = settings.camera, settings.gps.max_gap_s
        self._max_age_s = {"pan": camera.max_pan_age_s, "fix": gap, "heading": gap, "camera_info": math.inf}
        self._calibration = read_calibration(Path(camera.calibration)) if camera.calibration else None
        self._fixed_mount = None
        if camera.fixed_pan_deg is not None:
            angles = math.radians(camera.fixed_pan_deg), math.radians(camera.fixed_tilt_deg)
            self._fixed_mount = Mount(camera.position, *angles)

    def add(self, role: str, message: Any, received: int) -> None:
        """Take in a message of any role but the image."""
        readers: dict[str, Callable[[], Any]] = {
            "camera_info": lambda: readings.read_lens(message),
            "pan": lambda: readings.read_mount(message, self._settings.camera),
            "fix": lambda: readings.read_fix(message),
            "heading": lambda: readings.read_compass(message),
        }
        self.add_reading(role, readers[role], readings.stamp_of(message), received, readings.is_replayed(message))

    def add_reading(self, role: str, read: Callable[[], Any], stamp: int, received: int, final: bool = False) -> None:
        """Take in the value that `read` gives, or count why it gives none. A `final` value needs no correction."""
        if role == "pan" and self._fixed_mount and not final:
            return
        try:
            value = read()
            if role == "heading" and not math.isfinite(value):
                raise Unusable("compass without an orientation")
        except Unusable as reason:
            self.skipped[str(reason)] += 1
            return
        if value is None:
            return
        if self._listener:
            self._listener(role, stamp, received, value)
        if role == "heading":
            value = float(readings.true_heading(value, Compass() if final else self._settings.compass))
        self._latest[role] = _Reading(value, received)

    def frame(self, message: Any, received: int, now: int | None = None) -> Frame:
        """The frame of an image message. One without a stamp gets the time when it was received, or `now`."""
        stamp = readings.stamp_of(message)
        stamp = stamp if stamp or readings.is_replayed(message) else received if now is None else now
        return self.frame_of(readings.read_image(message), stamp, received)

    def frame_of(self, image: Image, stamp: int, received: int) -> Frame:
        fresh = self.readings_at(stamp, received)
        mount, lens = fresh.get("pan", self._fixed_mount), fresh.get("camera_info", self._calibration)
        frame = Frame(stamp, image, mount, lens, fresh.get("fix"), fresh.get("heading"))
        if self._listener:
            self._listener("image", stamp, received, frame)
        return frame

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
