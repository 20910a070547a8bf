"""One sensor message to one value. Messages of rclpy and of rosbags have the same fields."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.frame import Fix, zoom_steps
from lake_localizer.core.images import Image
from lake_localizer.core.pose import CHI2_95, SECOND, Mount
from lake_localizer.core.settings import Position
from lake_localizer.surveys.raw_image import RawImage, compressed_image

# A replay has already applied its survey's own settings and transforms. It says so with this frame_id, so that
# they are not applied twice, and sends the rest of the mount as more joints.
REPLAYED = "lake_localizer_replay"
POSITION_JOINTS = ("camera_x_joint", "camera_y_joint", "camera_z_joint")
ANTENNA_JOINTS = ("antenna_x_joint", "antenna_y_joint", "antenna_z_joint")
PAN_JOINT, TILT_JOINT, ROLL_JOINT, ZOOM_JOINT = (f"axis_{axis}_joint" for axis in ("pan", "tilt", "roll", "zoom"))
_PAN_JOINT = re.compile(r"(?:(.*)_)?pan(_joint)?")
MAX_FIX_SIGMA_M = 100.0  # receivers say that they have no fix with a variance such as 10⁶


class PanTilt(NamedTuple):
    """As the head reports them, in radians. The zoom is in an Axis camera's steps."""

    pan: float
    tilt: float = math.nan
    zoom: float | None = None
    head: str = ""  # what its joints' names start with


def stamp_of(message: Any) -> int:
    """The message's stamp, or 0 without one."""
    stamp = message.header.stamp if hasattr(message, "header") else getattr(message, "timestamp", None)
    return int(stamp.sec * SECOND + stamp.nanosec) if stamp else 0


def frame_id_of(message: Any) -> str:
    return str(getattr(getattr(message, "header", message), "frame_id", ""))


def is_replayed(message: Any) -> bool:
    return frame_id_of(message) == REPLAYED


def read_image(message: Any) -> Image:
    return compressed_image(message) if hasattr(message, "format") else RawImage(message)


def read_pan_tilts(message: Any) -> list[PanTilt]:
    """One for each head in the message, so none for the joint states of other parts of the boat."""
    if hasattr(message, "pan"):
        # Of the driver's three messages, only its first one, Axis, is in degrees.
        scale = math.pi / 180 if type(message).__name__.endswith("Axis") else 1.0
        return [PanTilt(scale * message.pan, scale * getattr(message, "tilt", math.nan), read_zoom(message))]
    joints, found = _joints(message), []
    for name, pan in joints.items():
        if match := _PAN_JOINT.fullmatch(name):
            tilt, zoom = (_joint_beside(joints, match[1] or "", axis) for axis in ("tilt", "zoom"))
            found.append(PanTilt(pan, tilt, zoom if zoom > 0 else None, match[1] or ""))
    return found


def _joints(message: Any) -> dict[str, float]:
    return dict(zip(message.name, map(float, message.position), strict=False))


def _joint_beside(joints: dict[str, float], head: str, axis: str) -> float:
    names = [name for name in joints if f"_{name}".endswith((f"_{axis}_joint", f"_{axis}"))]
    own = [name for name in names if name.startswith(f"{head}_{axis}")] or names
    return joints[own[0]] if own else math.nan


def read_zoom(message: Any) -> float | None:
    """In an Axis camera's steps. A PtzState, which alone has a mode, gives a magnification."""
    if not 0 < (zoom := getattr(message, "zoom", math.nan)) < math.inf:
        return None
    return max(1.0, zoom_steps(zoom)) if hasattr(message, "mode") else float(zoom)


def read_replayed_mount(message: Any) -> tuple[Mount, Position]:
    """The camera's mount, and the GPS antenna's position."""
    joints = _joints(message)
    x, y, z, forward, left, up, pan, tilt, roll = (
        joints.get(name, 0.0) for name in (*POSITION_JOINTS, *ANTENNA_JOINTS, PAN_JOINT, TILT_JOINT, ROLL_JOINT)
    )
    if not all(math.isfinite(value) for name, value in joints.items() if name != TILT_JOINT) or math.isinf(tilt):
        raise Unusable("pan is not a number")
    return Mount((x, y, z), pan, tilt, joints.get(ZOOM_JOINT), roll), (forward, left, up)


def make_fix(latitude: float, longitude: float, covariance: tuple[float, float, float] | None = None) -> Fix:
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:
        raise Unusable("fix with an impossible position")
    if covariance and max(covariance) > MAX_FIX_SIGMA_M**2:
        raise Unusable("fix with a huge variance")
    return Fix(float(latitude), float(longitude), covariance)


def read_fix(message: Any) -> Fix:
    """From a NavSatFix or a GPSFix."""
    if message.status.status < 0:
        raise Unusable("fix with status 'no fix'")
    return make_fix(message.latitude, message.longitude, _declared_covariance(message))


def _declared_covariance(message: Any) -> tuple[float, float, float] | None:
    if getattr(message, "position_covariance_type", 0):
        east, both, _, _, north, *_ = np.asarray(message.position_covariance, float).tolist()
        if east > 0 and north > 0:
            return east, both if both * both < east * north else 0.0, north
    if (radius := getattr(message, "err_horz", 0.0)) > 0:  # GPSFix: 95% of the fixes are within it
        return radius * radius / CHI2_95, 0.0, radius * radius / CHI2_95
    return None
