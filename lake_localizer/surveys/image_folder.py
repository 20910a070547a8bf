"""Surveys that list images with the camera's own poses: a folder with a `poses.csv`, or 7-Scenes."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import SECOND, Array, Mount
from lake_localizer.core.settings import Settings
from lake_localizer.core.track import Track
from lake_localizer.geometry.rotations import OPTICAL_AXES, angles_of
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.pose_table import PoseTable
from lake_localizer.surveys.reference import Reference, reference_from_poses
from lake_localizer.surveys.sensor_log import SensorLog
from lake_localizer.surveys.survey import Survey, image_file, in_number_order

SEQUENCE_SPACING_S = 10_000


class ListedImages(Survey):
    lists_poses = True
    _tilt = 0.0

    def __init__(self, path: Path, settings: Settings, images: list[Path], track: Track) -> None:
        super().__init__(path, settings)
        self._images, self._track = images, track
        self._roll = math.radians(settings.camera.roll_deg or 0.0)
        self.frame_count, self.duration_s = len(images), float(np.ptp(track.stamps)) / SECOND

    def _read(self, assembler: Assembler) -> Iterator[Frame]:
        for path, stamp in zip(self._images, self._track.stamps.tolist(), strict=True):
            yield replace(
                assembler.frame_of(image_file(path), stamp, stamp), mount=Mount(tilt=self._tilt, roll=self._roll)
            )

    def _label(self, log: SensorLog) -> Reference:
        return reference_from_poses(log, self._track, self._roll)


class ImageFolder(ListedImages):
    format = "image folder"

    def __init__(self, table_path: Path, settings: Settings) -> None:
        table, folder = PoseTable(table_path, ("image", "time")), table_path.parent
        images = [folder / name.replace("\\", "/") for name in table.texts("image")]
        if not any(image.is_file() for image in images):
            raise UserError(f"{table_path} names no image that exists, such as {images[0]}: correct its column image")
        super().__init__(folder, settings, images, table.track())


class SevenScenes(ListedImages):
    format = "7-Scenes"
    _tilt = math.nan  # the camera is in a hand

    def __init__(self, path: Path, settings: Settings, training: bool) -> None:
        images, stamps = [], []
        for sequence in _sequences(path, "TrainSplit.txt" if training else "TestSplit.txt"):
            if not (found := in_number_order(sequence.glob("frame-*.color.*"))):
                raise UserError(f"{sequence} holds no frame-*.color.png: unzip the scene's sequences")
            # Sequences lie far apart in time, so that nothing is tracked from one into the next.
            start = int(re.sub(r"\D", "", sequence.resolve().name)[-4:] or 0) * SEQUENCE_SPACING_S * SECOND
            images += found
            stamps += [start + number * SECOND // 30 for number in range(len(found))]
        poses = np.array([_pose(image.with_name(image.name.partition(".")[0] + ".pose.txt")) for image in images])
        self._attitudes = poses[:, 4:]
        super().__init__(path, settings, images, Track(np.array(stamps, np.int64), poses[:, :4], None))

    def _label(self, log: SensorLog) -> Reference:
        reference = super()._label(log)
        reference.attitudes = self._attitudes
        return reference


def _sequences(path: Path, split: str) -> list[Path]:
    if not (path / split).exists():
        return [path]
    numbers = sorted(map(int, re.findall(rb"\d+", (path / split).read_bytes())))
    return [path / f"seq-{number:02d}" for number in numbers] or [path]


def _pose(path: Path) -> Array:
    """x, y, z, yaw, tilt and roll. The file's axes are right, down and forward; ours are right, forward and up."""
    if not path.exists():
        return np.full(6, np.nan)
    try:
        matrix = np.loadtxt(path).reshape(4, 4)
    except ValueError as error:
        raise UserError(f"{path} is not a 4 x 4 matrix: download the scene again") from error
    right, down, forward = matrix[:3, 3]
    pan, tilt, roll = angles_of(np.array([matrix[0, :3], matrix[2, :3], -matrix[1, :3]]) @ OPTICAL_AXES.T)
    pose = np.array([right, forward, -down, -pan, tilt, roll])
    return pose if np.isfinite(pose).all() else np.full(6, np.nan)
