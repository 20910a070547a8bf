"""Choose the view that shows a place, and redraw it as one camera would have seen it, whichever survey it is from."""

import cv2
import numpy as np

from lake_localizer.core.images import resized
from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.se3 import Points, Pose3
from lake_localizer.monitoring.views import Views

USUAL_DEPTH_M = 10.0
MESH = 8  # pixels between the rays that are traced


def view_distances(cameras: Array, pose: Array, depth: float = USUAL_DEPTH_M) -> Array:
    """How unlike each camera's view is to that of the pose, in metres: where they stand, and what they look at."""
    apart = (cameras[:, 0] - pose[0]) + 1j * (cameras[:, 1] - pose[1])
    turn = np.nan_to_num(np.exp(1j * cameras[:, 3]) - np.exp(1j * pose[3]))
    return np.hypot(abs(apart), abs(apart + depth * turn)) / np.sqrt(2)


def showing(cameras: Array, point: Array, half_angle: float) -> Array:
    """A cost for each camera, in metres: least from near by with the point in the middle, and infinite out of view."""
    seen = ((point[0] - cameras[:, 0]) + 1j * (point[1] - cameras[:, 1])) * np.exp(-1j * cameras[:, 3])
    return np.where(abs(np.angle(seen)) < half_angle, abs(seen) + 3 * abs(seen.imag), np.inf)


def redrawn(views: Views, view: int, camera: Pose3, lens: Lens, inverse_depths: Array) -> tuple[Array, Array]:
    """BGR pixels through that camera and lens, and which of them the view shows. The depths cover the lens's image."""
    across, down = (np.arange(-1, -(-side // MESH) + 1) for side in lens.size)
    mesh = (np.stack(np.meshgrid(across, down), -1) + 0.5) * MESH / lens.size
    depths = resized(inverse_depths, (len(across), len(down))).ravel()
    points = Points.of(camera, Optics(lens).unproject(mesh.reshape(-1, 2)), depths, depths)
    own, picture = views.lenses[view], views.picture(view)
    assert own
    spots = Optics(own).project(points.seen_from(views.camera(view))).reshape(mesh.shape).astype(np.float32)
    size = picture.shape[1], picture.shape[0]
    fine = cv2.resize(spots, None, fx=MESH, fy=MESH)[MESH : MESH + lens.height, MESH : MESH + lens.width]
    x, y = np.moveaxis(fine * size - 0.5, -1, 0).astype(np.float32)
    shown = cv2.remap(resized(views.seen[view].astype(np.uint8), size), x, y, cv2.INTER_NEAREST) > 0
    return cv2.remap(picture, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE) * shown[..., None], shown
