"""What the localizer is given."""

from dataclasses import dataclass
from typing import NamedTuple

from lake_localizer.core.images import Image
from lake_localizer.core.lens import Lens
from lake_localizer.core.pose import Mount

NO_PAN = "no recent pan"
ZOOMED = "another zoom"


class Fix(NamedTuple):
    latitude: float
    longitude: float


@dataclass(frozen=True)
class Frame:
    """An image and the latest valid readings before it. A reading that is missing or stale is None."""

    stamp: int  # nanoseconds
    image: Image
    mount: Mount | None
    lens: Lens | None = None
    fix: Fix | None = None
    heading: float | None = None  # the boat's ENU yaw


def is_zoomed(lens: Lens | None, mount: Mount | None, usual_lens: Lens | None, usual_zoom: float | None) -> bool:
    if lens and usual_lens and abs(lens.focal / usual_lens.focal - 1) > 0.15:
        return True
    # An Axis camera counts its zoom from 1 to 9999; 100 steps change the focal length by a tenth or more.
    return bool(mount and mount.zoom and usual_zoom and abs(mount.zoom - usual_zoom) > 100)
