"""Where the sensors are on the boat: as the settings say, or else `/tf_static`, or else as on a Kingfisher."""

import math
from typing import Any, NamedTuple

import numpy as np

from lake_localizer.core.pose import VIEW_TURN, Array, Mount
from lake_localizer.core.settings import KINGFISHER_ANTENNA, KINGFISHER_CAMERA, Position, Settings
from lake_localizer.geometry.rotations import OPTICAL_AXES, angles_of, attitude
from lake_localizer.surveys.headings import ALIGNED
from lake_localizer.surveys.readings import PanTilt
from lake_localizer.surveys.transforms import StaticTransforms, is_base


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
        self._frame_has_the_pan: bool | None = None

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
        placed = _position(head if rigid is None else rigid)
        position = self._choose("camera.position", camera.position, placed, KINGFISHER_CAMERA)
        fixed_pan, fixed_tilt, fixed_roll = [None] * 3 if rigid is None else map(math.degrees, angles_of(rigid[:3, :3]))
        if camera.fixed_pan_deg is not None or (fixed_pan is not None and not reading and not self.pans):
            reading = None
            pan = math.radians(self._choose("camera.fixed_pan_deg", camera.fixed_pan_deg, fixed_pan, 0.0))
        elif reading:
            pan = reading.pan if camera.pan_direction == "clockwise" else -reading.pan
        else:
            return None
        if reading and math.isfinite(reading.tilt):
            tilt = reading.tilt
        else:
            tilt = math.radians(self._choose("camera.fixed_tilt_deg", camera.fixed_tilt_deg, fixed_tilt, 0.0))
        if reading and camera.roll_deg is None and head is not None:  # the head itself may be turned, or hang
            pan, tilt, roll = angles_of(head[:3, :3] @ attitude(pan, tilt))
            fixed_roll = math.degrees(roll)
        elif reading and camera.roll_deg is None and fixed_pan is not None:
            pan += self._pan_of_foot(math.radians(fixed_pan), pan)
        roll = math.radians(self._choose("camera.roll_deg", camera.roll_deg, fixed_roll, 0.0))
        return Mount(position, pan, tilt, zoom, roll)

    def _pan_of_foot(self, fixed_pan: float, pan: float) -> float:
        """The fixed frame of a camera that pans is its pose at pan 0, unless it already looks where the pan says."""
        if self._frame_has_the_pan is None:
            self._frame_has_the_pan = abs(math.remainder(fixed_pan - pan, math.tau)) < VIEW_TURN
        return 0.0 if self._frame_has_the_pan else fixed_pan

    def antenna(self) -> Position:
        placed = _position(self.transforms.pose_of(self.gps_frame))
        return self._choose("gps.position", self._settings.gps.position, placed, KINGFISHER_ANTENNA, self.gps_frame)

    def compass_axes(self, frame: str) -> Array:
        """The sensor's axes in base_link. A turn that the settings give is applied later, with the declination."""
        given, pose = self._settings.compass.yaw_deg, self.transforms.pose_of(frame)
        turn = None if pose is None else math.degrees(math.atan2(pose[1, 0], pose[0, 0]))
        self._choose("compass.yaw_deg", given, turn, 0.0, frame)
        return ALIGNED if given is not None or pose is None else pose[:3, :3]

    def _choose[T](self, key: str, given: T | None, placed: T | None, default: T, frame: str = "") -> T:
        value, source = (
            (given, "settings") if given is not None else (placed, "frame_id" if is_base(frame) else "tf_static")
        )
        if value is None:
            value, source = default, "default"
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
