"""Reference poses: the labels of training, and what estimates are compared with. They never travel in a frame."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from lake_localizer.core.frame import NO_PAN, ZOOMED, is_zoomed
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.lens import Lens
from lake_localizer.core.pose import Array, moved
from lake_localizer.core.settings import Settings
from lake_localizer.core.track import Track, interpolate
from lake_localizer.surveys import conventions, gps_track
from lake_localizer.surveys.readings import true_heading
from lake_localizer.surveys.sensor_log import SensorLog, Shot

SWING = np.radians(2)
SWING_MARGIN_S = 1.1  # the pan is reported once a second, so a swing starts up to a second before it shows
REACH_S = 0.25


@dataclass
class Reference:
    """A row per frame."""

    base: Track  # base_link; its yaw may be NaN where its position is known
    camera: Track  # known only for the frames that are fit to train on
    sensors: tuple[str, ...] = ()  # which of gps and compass it comes from
    lens: Lens | None = None
    zoom: float | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    notices: list[str] = field(default_factory=list)
    clashes: list[str] = field(default_factory=list)


def reference_from_poses(log: SensorLog, track: Track) -> Reference:
    """For surveys that list the camera's own poses."""
    reference = Reference(track, track, skipped=log.skipped)
    shots = log.series["image"].values
    reference.lens = next((shot.lens for shot in shots if shot.lens), None)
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
    cameras = moved(base, settings.camera.position, -pan)
    faults = {
        "no GPS fix": np.isnan(base[:, 0]),
        "no heading": np.isnan(base[:, 3]),
        NO_PAN: np.isnan(pan),
        "camera swinging": swinging,
        ZOOMED: zoomed,
    }
    _withhold(reference, shots, cameras, faults)
    focal = reference.lens.focal if reference.lens else 1.0
    if clash := conventions.check_pan(log.pairs, reference.camera.poses, course, focal, settings.camera):
        reference.clashes.append(clash)
    return reference


def _locate(reference: Reference, log: SensorLog, times: dict[str, Array], settings: Settings) -> Array:
    """Fill in the boat's track, and give its course."""
    at, gap = times["image"], settings.gps.max_gap_s
    latitudes, longitudes = np.array(log.series["fix"].values).T
    frame = MapFrame.near(latitudes, longitudes)
    points = np.nan_to_num(np.column_stack(frame.to_map(latitudes, longitudes)), posinf=1e9, neginf=-1e9)
    keep = gps_track.plausible(times["fix"], points)
    reference.skipped += Counter({"fix far off the track": int((~keep).sum())})
    fix_times, points = times["fix"][keep], points[keep]
    course = gps_track.course(at, fix_times, points, gap)
    if readings := log.series["heading"].values:
        seconds = np.unique(times["heading"].astype(int), return_index=True)[1]
        sampled_course = gps_track.course(times["heading"][seconds], fix_times, points, gap)
        compass, clash = conventions.check_compass(np.array(readings)[seconds], sampled_course, settings.compass)
        reference.clashes += [clash] if clash else []
        reference.sensors = ("gps", "compass")
        yaw = interpolate(at, times["heading"], true_heading(readings, compass), gap, REACH_S, angle=True)
    else:
        reference.notices.append("no compass: the heading is the GPS course, known only while the boat moves")
        reference.sensors, yaw = ("gps",), course
    x, y = (interpolate(at, fix_times, axis, gap, REACH_S) for axis in points.T)
    antenna = np.column_stack([x, y, np.full(len(at), settings.gps.position[2]), yaw])
    base = moved(antenna, np.negative(settings.gps.position))
    base[np.isnan(x)] = np.nan
    reference.base = Track(reference.base.stamps, base, frame)
    return course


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
    return np.array([is_zoomed(shot.lens, shot.mount, reference.lens, reference.zoom) for shot in shots])


def _withhold(reference: Reference, shots: list[Shot], cameras: Array, faults: dict[str, Array]) -> None:
    """Label the frames without a fault, and count each of the others under its first."""
    reasons = np.array([shot.fault for shot in shots], object)
    for reason, applies in faults.items():
        reasons[applies & (reasons == "")] = reason
    reference.skipped += Counter(reason for reason in reasons if reason)
    labels = np.where((reasons == "")[:, None], cameras, np.nan)
    reference.camera = Track(reference.base.stamps, labels, reference.base.frame)
