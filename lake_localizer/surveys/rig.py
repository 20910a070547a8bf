"""Where the sensors are on the boat: as the settings say, or else `/tf_static`, or else as on a Kingfisher."""

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lake_localizer.core.pose import Array, Mount
from lake_localizer.core.settings import KINGFISHER_ANTENNA, KINGFISHER_CAMERA, Position, Settings
from lake_localizer.geometry.rotations import OPTICAL_AXES, angles_of, attitude
from lake_localizer.surveys.headings import ALIGNED
from lake_localizer.surveys.readings import PanTilt
from lake_localizer.surveys.transforms import StaticTransforms, is_base

SETTINGS, TRANSFORMS, DEFAULT = "settings", "tf_static", "default"
T = TypeVar("T")


class Choice(NamedTuple):
    value: Any
    source: str


class Rig:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.transforms = settings, StaticTransforms()
        self.camera_frame = self.gps_frame = ""
        self.pans = False  # whether a topic gives the pan, so that a lack of readings is not taken for a fixed camera
        self.choices: dict[str, Choice] = {}  # by the setting that would override each
        self._heads: dict[str, None] = {}  # in the order of their first readings

    def turns_the_camera(self, reading: PanTilt) -> bool:
        """A robot's joint states may hold several heads. Joints and frames of one camera start with the same name."""
        self._heads.setdefault(reading.head)
        if own := [head for head in self._heads if head and self.camera_frame.startswith(f"{head}_")]:
            return reading.head == max(own, key=len)
        # A camera that is fixed to the boat is not on a head that the transforms know as a part of its own.
        is_apart = self._rigid_camera() is not None and self._head(reading) is not None
        return reading.head == next(iter(self._heads)) and not is_apart

    def mount(self, reading: PanTilt | None, zoom: float | None) -> Mount | None:
        """None if the camera pans and there is no reading."""
        camera, rigid = self._settings.camera, self._rigid_camera()
        head = self._head(reading) if rigid is None else None
        fixed_pan, fixed_tilt, fixed_roll = (
            map(math.degrees, angles_of(rigid[:3, :3])) if rigid is not None else [None] * 3
        )
        position = self._choose(
            "camera.position", camera.position, _position(head if rigid is None else rigid), KINGFISHER_CAMERA
        )
        if reading and camera.fixed_pan_deg is None:
            pan = reading.pan if camera.pan_direction == "clockwise" else -reading.pan
        elif camera.fixed_pan_deg is not None or (fixed_pan is not None and not self.pans):
            pan = math.radians(self._choose("camera.fixed_pan_deg", camera.fixed_pan_deg, fixed_pan, 0.0))
            reading = None
        else:
            return None
        if reading and math.isfinite(reading.tilt):
            tilt = reading.tilt
        else:
            tilt = math.radians(self._choose("camera.fixed_tilt_deg", camera.fixed_tilt_deg, fixed_tilt, 0.0))
        if reading and head is not None and camera.roll_deg is None:  # the head itself may be turned, or hang
            pan, tilt, roll = angles_of(head[:3, :3] @ attitude(pan, tilt))
            fixed_roll = math.degrees(roll)
        roll = math.radians(self._choose("camera.roll_deg", camera.roll_deg, fixed_roll, 0.0))
        return Mount(position, pan, tilt, zoom, roll)

    def antenna(self) -> Position:
        placed = _position(self.transforms.pose_of(self.gps_frame))
        return self._choose("gps.position", self._settings.gps.position, placed, KINGFISHER_ANTENNA)

    def compass_axes(self, frame: str) -> Array:
        """The sensor's axes in base_link. A turn that the settings give is applied later, with the declination."""
        given, pose = self._settings.compass.yaw_deg, self.transforms.pose_of(frame)
        turn = None if pose is None else math.degrees(math.atan2(pose[1, 0], pose[0, 0]))
        self._choose("compass.yaw_deg", given, turn, 0.0)
        return ALIGNED if given is not None or pose is None else pose[:3, :3]

    def _choose(self, key: str, given: T | None, placed: T | None, default: T) -> T:
        value, source = (given, SETTINGS) if given is not None else (placed, TRANSFORMS)
        if value is None:
            value, source = default, DEFAULT
        self.choices[key] = Choice(value, source)
        return value

    def _rigid_camera(self) -> Array | None:
        """The pose of the camera's body axes, if fixed transforms lead to its images' frame."""
        pose = None if is_base(self.camera_frame) else self.transforms.pose_of(self.camera_frame)
        # The frame should be an optical one, but many drivers give the body's, whose z is up and not ahead.
        if pose is None or ("optical" not in self.camera_frame and abs(pose[2, 2]) > math.sqrt(0.5)):
            return pose
        return np.column_stack([pose[:, :3] @ OPTICAL_AXES.T, pose[:, 3]])

    def _head(self, reading: PanTilt | None) -> Array | None:
        """The pose of the foot of a pan-tilt head, under the names that the Axis description gives it."""
        name = (reading and reading.head) or self.camera_frame.rpartition("_camera_")[0]
        return self.transforms.pose_of(f"{name}_base_link") if name else None


def _position(pose: Array | None) -> Position | None:
    return None if pose is None else (float(pose[0, 3]), float(pose[1, 3]), float(pose[2, 3]))
