"""What the localizer is given."""

from dataclasses import dataclass
from typing import NamedTuple

from lake_localizer.core.errors import Unusable
from lake_localizer.core.images import Image
from lake_localizer.core.pose import Array, Mount
from lake_localizer.core.settings import KINGFISHER_ANTENNA, Position
from lake_localizer.geometry.lens import Lens

NO_PAN = "no recent pan"
ZOOMED = "another zoom"
MISFIT = "image of another shape than its lens"
NARROW = "lens that sees too little of the model's view"
WIDEST_ZOOM = 1.0
MIN_GPS_SIGMA_M = 0.02  # whatever a fix declares


class Fix(NamedTuple):
    latitude: float
    longitude: float
    covariance: tuple[float, float, float] | None = None  # as declared: east, east with north, and north, in m²


@dataclass(frozen=True)
class Frame:
    """An image and the latest valid readings before it. A reading that is missing or stale is None."""

    stamp: int  # nanoseconds
    image: Image
    mount: Mount | None
    lens: Lens | None = None
    fix: Fix | None = None
    heading: float | None = None  # the boat's ENU yaw
    heading_variance: float | None = None  # as declared, in rad²
    antenna: Position = KINGFISHER_ANTENNA  # where on the boat the fix is taken
    coverage: Array | None = None  # of a reprojected image: a coarse mask of the part that the camera saw


def check_image(image: Image, lens: Lens | None) -> tuple[int, int]:
    """Its size. It raises `Unusable` for an image that is broken, or that cannot have come through this lens."""
    size = image.size()
    if lens and not lens.fits(size):
        raise Unusable(MISFIT)
    return size


def is_zoomed(lens: Lens | None, mount: Mount | None, usual_lens: Lens | None, usual_zoom: float | None) -> bool:
    """Whether the camera has zoomed since it was calibrated."""
    # A driver may scale the focal length with the zoom, but then still gives the distortion of the wide lens.
    same = lens and usual_lens and (lens.size, lens.distortion) == (usual_lens.size, usual_lens.distortion)
    if lens and usual_lens and same and lens.focal > 1.15 * usual_lens.focal:
        return True
    return bool(mount and mount.zoom and zooms_differ(mount.zoom, usual_zoom or WIDEST_ZOOM))


def zooms_differ(first: float, second: float) -> bool:
    # An Axis camera counts its zoom from 1 to 9999; 100 steps change the focal length by a tenth or more.
    return abs(first - second) > 100


def zoom_steps(magnification: float) -> float:
    """The ROS 2 Axis driver spreads the camera's steps evenly over magnifications from 1 to 24."""
    return WIDEST_ZOOM + (magnification - 1) * 9998 / 23
