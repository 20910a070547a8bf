"""Reference poses: the labels of training, and what estimates are compared with. They never travel in a frame."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from lake_localizer.core.frame import NO_PAN, WIDEST_ZOOM, ZOOMED, is_zoomed, zooms_differ
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import Array, Mount, moved
from lake_localizer.core.settings import Settings
from lake_localizer.core.track import Track, interpolate
from lake_localizer.geometry.lens import Lens
from lake_localizer.surveys import conventions, gps_track
from lake_localizer.surveys.headings import STUCK, true_heading
from lake_localizer.surveys.rig import Choice
from lake_localizer.surveys.sensor_log import SensorLog, Shot

SWING = np.radians(2)
SWING_MARGIN_S = 1.1  # the pan is reported once a second, so a swing starts up to a second before it shows
REACH_S = 0.25
NO_HEADING = "no heading"


@dataclass
class Reference:
    """A row per frame."""

    base: Track  # base_link; its yaw may be NaN where its position is known
    camera: Track  # known only for the frames that are fit to train on
    sensors: tuple[str, ...] = ()  # which of gps and compass it comes from
    lens: Lens | None = None
    zoom: float | None = None
    roll: float = 0.0
    attitudes: Array | None = None  # each frame's tilt and roll, if the survey lists them
    clock_estimated: bool = False  # the sensors' clock was matched with the camera's only roughly
    skipped: Counter[str] = field(default_factory=Counter)
    notices: list[str] = field(default_factory=list)
    clashes: list[str] = field(default_factory=list)
    mounts: dict[str, Choice] = field(default_factory=dict)  # by the setting that would override each
    # As the sensors declare them, or NaN: east, east with north, and north, in m²; and rad².
    position_covariances: Array = field(init=False)
    heading_variances: Array = field(init=False)
    # `camera`, and also the frames that lack only a heading, with one from those around them.
    placed: Track = field(init=False)

    def __post_init__(self) -> None:
        self.placed = self.camera
        self.position_covariances = np.full((len(self.base.stamps), 3), np.nan)
        self.heading_variances = np.full(len(self.base.stamps), np.nan)


def reference_from_poses(log: SensorLog, track: Track, roll: float) -> Reference:
    """For surveys that list the camera's own poses."""
    reference = Reference(track, track, skipped=log.skipped)
    shots = log.series["image"].values
    reference.lens = next((shot.lens for shot in shots if shot.lens), None)
    reference.roll = roll
    _withhold(reference, shots, track.poses, {"no recorded pose": ~track.known})
    return reference


def reference_from_sensors(log: SensorLog, settings: Settings) -> Reference:
    stamps, shots = np.array(log.series["image"].stamps, np.int64), log.series["image"].values
    nowhere = Track(stamps, np.full((len(stamps), 4), np.nan), None)
    reference = Reference(nowhere, nowhere, skipped=log.skipped, notices=log.notices)
    if not shots:
        return reference
    times = log.times()
    pan, swinging = _pans(log, times, settings)
    course = np.full(len(stamps), np.nan)
    if log.series["fix"].values:
        course = _locate(reference, log, times, settings)
    zoomed = _find_zoom(reference, shots)
    base = reference.base.poses
    mounts = [shot.mount for shot in shots if shot.mount] or log.series["pan"].values or [Mount()]
    reference.roll = mounts[0].roll
    order = np.argsort(times["image"], kind="stable")
    yaw = interpolate(times["image"], times["image"][order], base[order, 3], np.inf, np.inf, angle=True)
    guessed = np.column_stack([base[:, :3], np.where(np.isnan(base[:, 3]), yaw, base[:, 3])])
    cameras = moved(guessed, [(shot.mount or mounts[0]).position for shot in shots], -pan)
    faults = {
        "no GPS fix": np.isnan(base[:, 0]),
        NO_HEADING: np.isnan(base[:, 3]),
        NO_PAN: np.isnan(pan),
        "camera swinging": swinging,
        ZOOMED: zoomed,
    }
    _withhold(reference, shots, cameras, faults)
    if clash := conventions.check_camera(
        log.pairs, reference.camera.poses, course, settings.camera, len(times["pan"]) > 0
    ):
        reference.clashes.append(clash)
    return reference


def _locate(reference: Reference, log: SensorLog, times: dict[str, Array], settings: Settings) -> Array:
    """Fill in the boat's track, and give its course."""
    at, gap = times["image"], settings.gps.max_gap_s
    fixes = log.series["fix"].values
    latitudes, longitudes = np.array([fix[:2] for fix in fixes]).T
    frame = MapFrame.near(latitudes, longitudes)
    points = np.nan_to_num(np.column_stack(frame.to_map(latitudes, longitudes)), posinf=1e9, neginf=-1e9)
    keep = gps_track.plausible(times["fix"], points)
    reference.skipped += Counter({"fix far off the track": int((~keep).sum())})
    fix_times, points = times["fix"][keep], points[keep]
    course = gps_track.course(at, fix_times, points, gap)
    yaw = _headings(reference, log, times, gps_track.course(times["heading"], fix_times, points, gap), settings)
    reference.sensors = ("gps",) if yaw is None else ("gps", "compass")
    if yaw is None:
        reference.notices.append("no compass: the heading is the GPS course, known only while the boat moves")
    declared = np.array([fix.covariance or (np.nan,) * 3 for fix in fixes])[keep]
    x, y, *covariances = (interpolate(at, fix_times, axis, gap, REACH_S) for axis in (*points.T, *declared.T))
    reference.position_covariances = np.column_stack(covariances)
    antennas = np.array([shot.antenna for shot in log.series["image"].values])
    base = moved(np.column_stack([x, y, antennas[:, 2], course if yaw is None else yaw]), -antennas)
    base[np.isnan(x)] = np.nan
    reference.base = Track(reference.base.stamps, base, frame)
    return course


def _headings(
    reference: Reference, log: SensorLog, times: dict[str, Array], course: Array, settings: Settings
) -> Array | None:
    """Each frame's yaw, or None without a working compass. `course` is that at each of its readings."""
    if not (headings := log.series["heading"].values):
        return None
    angles, variances = np.array([(heading.angle, heading.variance or np.nan) for heading in headings]).T
    works = ~conventions.stuck(times["heading"], angles, course)
    reference.skipped += Counter({STUCK: int((~works).sum())})
    if not works.any():
        return None
    at, when, gap = times["image"], times["heading"][works], settings.gps.max_gap_s
    angles, seconds = angles[works], np.unique(when.astype(int), return_index=True)[1]
    meant = headings[0].readings(settings.compass)
    compass, clash = conventions.check_compass(angles[seconds], course[works][seconds], meant)
    reference.clashes += [clash] if clash else []
    reference.heading_variances = interpolate(at, when, variances[works], gap, REACH_S)
    return interpolate(at, when, true_heading(angles, compass), gap, REACH_S, angle=True)


def _pans(log: SensorLog, times: dict[str, Array], settings: Settings) -> tuple[Array, Array]:
    """Each frame's pan, and whether the camera was swinging."""
    at, when = times["image"], times["pan"]
    received = np.array([shot.mount.pan if shot.mount else np.nan for shot in log.series["image"].values])
    if not len(when):
        return received, np.zeros(len(at), bool)
    pans = np.unwrap([mount.pan for mount in log.series["pan"].values])
    first = np.minimum(np.searchsorted(when, at - SWING_MARGIN_S), np.searchsorted(when, at, "right") - 1).clip(0)
    last = np.maximum(np.searchsorted(when, at + SWING_MARGIN_S, "right"), np.searchsorted(when, at) + 1)
    swinging = np.array([np.ptp(pans[a:b]) > SWING for a, b in zip(first, last, strict=True)])
    age = settings.camera.max_pan_age_s
    return interpolate(at, when, pans, age, age), swinging


def _find_zoom(reference: Reference, shots: list[Shot]) -> Array:
    """Note the survey's usual lens and zoom, and say which frames have another."""
    if lenses := Counter(shot.lens for shot in shots if shot.lens):
        reference.lens = lenses.most_common(1)[0][0]
    if zooms := Counter(shot.mount.zoom for shot in shots if shot.mount and shot.mount.zoom):
        reference.zoom = zooms.most_common(1)[0][0]
        if zooms_differ(reference.zoom, WIDEST_ZOOM):
            reference.notices.append("the camera is zoomed in: its lens must have been calibrated at that zoom")
    return np.array([is_zoomed(shot.lens, shot.mount, reference.lens, reference.zoom) for shot in shots])


def _withhold(reference: Reference, shots: list[Shot], cameras: Array, faults: dict[str, Array]) -> None:
    """Label the frames without a fault, and count each of the others under its first."""
    reasons = np.array([shot.fault for shot in shots], object)
    for reason, applies in faults.items():
        reasons[applies & (reasons == "")] = reason
    reference.skipped += Counter(reason for reason in reasons if reason)
    labels = np.where((reasons == "")[:, None], cameras, np.nan)
    reference.camera = Track(reference.base.stamps, labels, reference.base.frame)
    others = np.any([applies for reason, applies in faults.items() if reason != NO_HEADING], axis=0)
    placed = np.where(((reasons == NO_HEADING) & ~others)[:, None], cameras, labels)
    reference.placed = Track(reference.base.stamps, placed, reference.base.frame)
