"""One sensor message to one value. Messages of rclpy and of rosbags have the same fields."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import Fix
from lake_localizer.core.images import EncodedImage, Image
from lake_localizer.core.lens import Lens
from lake_localizer.core.pose import SECOND, Array, Mount, wrap, yaw_of
from lake_localizer.core.settings import Camera, Compass
from lake_localizer.surveys.raw_image import RawImage

# A replay has already applied its survey's own settings. It says so with this frame_id, so that
# they are not applied twice, and sends the camera's position as three more joints.
REPLAYED = "lake_localizer_replay"
POSITION_JOINTS = ("camera_x_joint", "camera_y_joint", "camera_z_joint")


def stamp_of(message: Any) -> int:
    """The header's stamp, or 0 without one."""
    header = getattr(message, "header", None)
    return int(header.stamp.sec * SECOND + header.stamp.nanosec) if header else 0


def is_replayed(message: Any) -> bool:
    return bool(hasattr(message, "header") and message.header.frame_id == REPLAYED)


def read_image(message: Any) -> Image:
    return EncodedImage(message.data.tobytes()) if hasattr(message, "format") else RawImage(message)


def read_lens(message: Any) -> Lens | None:
    matrix, distortion = (message.K, message.D) if hasattr(message, "K") else (message.k, message.d)
    fx, _, cx, _, fy, cy, *_ = map(float, matrix)
    lens = Lens(message.width, message.height, fx, fy, cx, cy, tuple(map(float, distortion)))
    return lens if lens.calibrated else None


def make_mount(pan: float, tilt: float, zoom: float | None, camera: Camera) -> Mount:
    if not math.isfinite(pan):
        raise Unusable("pan is not a number")
    tilt = tilt if math.isfinite(tilt) else math.radians(camera.fixed_tilt_deg)
    zoom = zoom if zoom is not None and zoom > 0 else None
    return Mount(camera.position, pan if camera.pan_direction == "clockwise" else -pan, tilt, zoom)


def read_mount(message: Any, camera: Camera) -> Mount | None:
    """None for the joint states of other parts of the boat."""
    if hasattr(message, "pan"):
        tilt, zoom = getattr(message, "tilt", math.nan), getattr(message, "zoom", None)
        return make_mount(math.radians(message.pan), math.radians(tilt), zoom, camera)
    joints = dict(zip(message.name, map(float, message.position), strict=False))
    pan, tilt, zoom = (
        next((value for name, value in joints.items() if f"_{name}".endswith((f"_{axis}_joint", f"_{axis}"))), None)
        for axis in ("pan", "tilt", "zoom")
    )
    if pan is None:
        return None
    if is_replayed(message):
        camera = Camera().model_copy(update={"position": tuple(joints.get(name, 0.0) for name in POSITION_JOINTS)})
    return make_mount(pan, math.nan if tilt is None else tilt, zoom, camera)


def make_fix(latitude: float, longitude: float) -> Fix:
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:
        raise Unusable("fix with an impossible position")
    return Fix(float(latitude), float(longitude))


def read_fix(message: Any) -> Fix:
    if message.status.status < 0:
        raise Unusable("fix with status 'no fix'")
    return make_fix(message.latitude, message.longitude)


def read_compass(message: Any) -> float:
    """The heading as the sensor gives it, before `true_heading`."""
    if hasattr(message, "heading"):
        return float(message.heading)
    turn = message.orientation
    if message.orientation_covariance[0] == -1 or not math.hypot(turn.x, turn.y, turn.z, turn.w) > 0.5:
        return math.nan
    return yaw_of(turn)


def true_heading(reading: ArrayLike, compass: Compass) -> Array:
    angle = np.radians(reading) if compass.unit == "degrees" else np.asarray(reading)
    yaw = {"enu": angle, "ned": np.pi / 2 - angle, "upside_down": -angle}[compass.convention]
    return wrap(yaw - np.radians(compass.declination_deg))
