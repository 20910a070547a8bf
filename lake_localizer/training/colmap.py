"""A COLMAP model, in its text format."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.rotations import OPTICAL_AXES
from lake_localizer.geometry.se3 import Pose3


@dataclass
class ColmapModel:
    """Images and points are numbered from 1, in the order in which they are added."""

    lenses: dict[Lens, int] = field(default_factory=dict)
    images: list[str] = field(default_factory=list)
    points: list[str] = field(default_factory=list)

    def add_image(self, name: str, lens: Lens, camera: Pose3, pixels: Array, points: Array) -> None:
        """It shows the points with these numbers at these pixels."""
        rotation = lens.rotation @ (camera.rotation @ OPTICAL_AXES).T
        x, y, z, w = Rotation.from_matrix(rotation).as_quat()
        pose = _words(w, x, y, z, *-rotation @ camera.position)
        # COLMAP has the centre of the first pixel at 0.5.
        seen = (f"{u + 0.5:.2f} {v + 0.5:.2f} {point}" for (u, v), point in zip(pixels.tolist(), points, strict=True))
        number = self.lenses.setdefault(lens, len(self.lenses) + 1)
        self.images.append(f"{len(self.images) + 1} {pose} {number} {name}\n{' '.join(seen)}")

    def add_point(self, position: Array, rgb: Array, error: float, track: Array) -> None:
        """`track` has a row for each image that shows it: the image's number, and the point's rank among its own."""
        x, y, z = position
        numbers = " ".join(map(str, track.ravel().tolist()))
        self.points.append(f"{len(self.points) + 1} {x:.5f} {y:.5f} {z:.5f} {_words(*rgb)} {error:.3f} {numbers}")

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        cameras = [f"{number} {_camera(lens)}" for lens, number in self.lenses.items()]
        for name, lines in (("cameras", cameras), ("images", self.images), ("points3D", self.points)):
            with (folder / f"{name}.txt").open("w", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in lines)


def _camera(lens: Lens) -> str:
    coefficients = np.array([*lens.distortion, *[0.0] * 8][:8])
    if lens.model == "equidistant":
        model, count = "OPENCV_FISHEYE", 4
    else:
        model, count = (
            ("FULL_OPENCV", 8) if coefficients[4:].any() else ("OPENCV", 4) if coefficients.any() else ("PINHOLE", 0)
        )
    return f"{model} {_words(*lens.size, lens.fx, lens.fy, lens.cx + 0.5, lens.cy + 0.5, *coefficients[:count])}"


def _words(*numbers: float) -> str:
    return " ".join(f"{number:.15g}" for number in numbers)
