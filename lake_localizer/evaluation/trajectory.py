"""Another system's trajectory, as a run that can be scored like a model's."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from lake_localizer.core import places
from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND, Array, Mount, Pose
from lake_localizer.core.settings import Settings
from lake_localizer.core.track import Track, interpolate
from lake_localizer.evaluation.pose_files import TUM_HEADER, TUM_ORIGIN
from lake_localizer.evaluation.run import Run
from lake_localizer.surveys.pose_table import PoseTable

COVARIANCE_COLUMNS = ("var_x", "cov_xy", "var_y", "var_yaw")
MISSED_ROWS = 1.5  # times the usual step between rows, after which the system counts as lost


def trajectory_run(
    path: Path, reference: Track, mounts: list[Mount | None], origin: MapFrame | None, settings: Settings
) -> Run:
    """With an estimate at each stamp of the reference. x and y without degrees are measured from `origin`."""
    track, variances = _read_csv(path) if path.suffix.lower() == ".csv" else _read_tum(path)
    if reference.frame and not track.frame:
        if not origin:
            cure = "name the model of that map too, or set origin: [latitude, longitude] in --config"
            raise UserError(f"{path} has x and y, and does not say from where: {cure}")
        track = Track(track.stamps, track.poses, origin)
    track = track.to(reference.frame and (origin or reference.frame))
    times = (track.stamps - track.stamps[0]) / SECOND
    gap = MISSED_ROWS * float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    poses = track.at(reference.stamps, gap).poses
    if not np.isfinite(poses[:, 0]).any() and track.known.any():
        raise UserError(f"{path} has no pose at the time of any frame: its times must be the images' seconds")
    at = (reference.stamps - track.stamps[0]) / SECOND
    east, both, north, turn = (interpolate(at, times, column, gap, 0.005) for column in variances.T)
    covariances = np.stack([east, both, 0 * east, both, north, 0 * east, 0 * east, 0 * east, turn], 1).reshape(-1, 3, 3)
    rows = zip(reference.stamps.tolist(), poses, covariances, mounts, strict=True)
    return Run(path.name, track.frame, [_estimate(*row) for row in rows], settings)


def _estimate(stamp: int, pose: Array, covariance: Array, mount: Mount | None) -> Estimate:
    if not np.isfinite(pose[:3]).all():
        return Estimate(stamp, reason="no pose in the file", mount=mount, seconds=np.nan)
    place = places.name_of(places.place_of((mount or Mount()).camera_pose(pose))) if np.isfinite(pose[3]) else ""
    return Estimate(stamp, Pose(*pose.tolist()), covariance, place, mount=mount, seconds=np.nan)


def _read_csv(path: Path) -> tuple[Track, Array]:
    table = PoseTable(path)
    return table.track(), np.column_stack([table.numbers(name) for name in COVARIANCE_COLUMNS])


def _read_tum(path: Path) -> tuple[Track, Array]:
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    rows = [line for line in lines if line.partition("#")[0].strip()]
    try:
        table = np.loadtxt(rows, ndmin=2) if rows else np.empty((0, 0))
        if table.shape[1] != 8 or not (abs(table[:, 0]) < 2**31).all():
            raise ValueError("a row must be: seconds x y z qx qy qz qw")
        table = table[np.argsort(table[:, 0], kind="stable")]
        ahead = Rotation.from_quat(table[:, 4:]).apply((1, 0, 0))
        origin = lines[0].partition(TUM_ORIGIN)[2].split() if lines[0].startswith(TUM_HEADER) else []
        frame = MapFrame(*map(float, origin[:2])) if len(origin) == 2 else None
    except ValueError as error:
        cause = f"{path} is neither a model's folder, nor a .csv, nor a TUM trajectory"
        raise UserError(f"{cause} ({one_line(error)[:100]})") from error
    poses = np.column_stack([table[:, 1:4], np.arctan2(ahead[:, 1], ahead[:, 0])])
    return Track(np.rint(table[:, 0] * 1e6).astype(np.int64) * 1000, poses, frame), np.full((len(table), 4), np.nan)
