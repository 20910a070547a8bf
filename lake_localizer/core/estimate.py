"""What the localizer gives, and its form as a row of text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np

from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND, Array, Mount, Pose

POSE_COLUMNS = (
    *("time", "state", "x", "y", "z", "yaw", "var_x", "cov_xy", "var_y", "var_yaw"),
    *("latitude", "longitude", "place", "place_confidence", "source"),
)
DETAIL_COLUMNS = ("milliseconds", "match", "reason", "pan", "camera_x", "camera_y", "camera_z")


def seconds_text(stamp: int) -> str:
    return f"{Decimal(int(stamp)) / SECOND:.9f}"


def number_text(value: float, form: str = ".4f") -> str:
    return format(value, form) if math.isfinite(value) else ""


@dataclass(frozen=True)
class Estimate:
    stamp: int
    pose: Pose | None = None  # of base_link; of the camera, with a NaN yaw, for a method without yaw
    covariance: Array = field(default_factory=lambda: np.full((3, 3), np.nan))  # of x, y and yaw
    place: str = ""
    place_confidence: float = math.nan
    match: int | None = None  # the model's view that the frame was matched with, or the one at its pose
    reason: str = ""  # why it is lost
    mount: Mount | None = None
    seconds: float = 0.0
    source: str = ""  # fine, coarse, odometry or gps: what gave the pose
    matches: Array | None = None  # (N, 4): normalized pixels in the model's view of the frame, and in the match
    attitude: tuple[float, float] | None = None  # the camera's tilt, and its roll beyond the mount's, where fitted
    fitted: Array | None = None  # the camera's pose by this frame's corners alone, where they hold
    twist: Array | None = None  # forward, left and turn of base_link per second, where the odometry measured them
    faulty: tuple[str, ...] = ()  # the sensors in use that contradict sight, and are left out

    @property
    def state(self) -> str:
        return "lost" if self.pose is None else "tracking"

    def to_row(self, map_frame: MapFrame | None) -> dict[str, str]:
        row = dict.fromkeys(POSE_COLUMNS + DETAIL_COLUMNS, "")
        row |= {
            "time": seconds_text(self.stamp),
            "state": self.state,
            "reason": self.reason,
            "place": self.place,
            "source": self.source,
        }
        row |= {"milliseconds": f"{self.seconds * 1000:.2f}", "place_confidence": number_text(self.place_confidence)}
        if self.match is not None:
            row["match"] = str(self.match)
        if self.mount:
            values = (self.mount.pan, *self.mount.position)
            row |= {key: f"{value:.6f}" for key, value in zip(DETAIL_COLUMNS[3:], values, strict=True)}
        if self.pose:
            row |= {key: number_text(value, ".6f") for key, value in self.pose._asdict().items()}
            spread = self.covariance[[0, 0, 1, 2], [0, 1, 1, 2]]
            row |= {key: number_text(value, ".8g") for key, value in zip(POSE_COLUMNS[6:10], spread, strict=True)}
        if self.pose and map_frame:
            latitude, longitude = map_frame.to_degrees(self.pose.x, self.pose.y)
            row |= {"latitude": f"{latitude:.9f}", "longitude": f"{longitude:.9f}"}
        return row

    @classmethod
    def from_row(cls, row: Mapping[str, str]) -> "Estimate":
        def numbers(*keys: str) -> list[float]:
            return [float(row[key] or "nan") for key in keys]

        var_x, cov_xy, var_y, var_yaw = numbers(*POSE_COLUMNS[6:10])
        pan, forward, left, up = numbers(*DETAIL_COLUMNS[3:])
        return cls(
            stamp=int(Decimal(row["time"]) * SECOND),
            pose=Pose(*numbers(*Pose._fields)) if row["x"] else None,
            covariance=np.array([[var_x, cov_xy, 0], [cov_xy, var_y, 0], [0, 0, var_yaw]]),
            place=row["place"],
            place_confidence=numbers("place_confidence")[0],
            match=int(row["match"]) if row["match"] else None,
            reason=row["reason"],
            mount=Mount((forward, left, up), pan) if row["pan"] else None,
            seconds=float(row["milliseconds"]) / 1000,
            source=row["source"],
        )
