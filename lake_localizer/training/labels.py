"""The labelled frames of the training surveys, checked and put into one map frame."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.frame import MIN_GPS_SIGMA_M, Frame, zooms_differ
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.images import UnusableImage
from lake_localizer.core.pose import SECOND, Array, is_new_view
from lake_localizer.core.progress import progress
from lake_localizer.core.settings import Settings
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.reprojection import MIN_COVERAGE, coverage_of, upright, view_of
from lake_localizer.localization.model import TrainingSurvey
from lake_localizer.surveys.reference import NO_HEADING
from lake_localizer.surveys.survey import Survey

MAX_ORIGIN_DISTANCE_M = 20_000
VIEWS_ON_A_SHORT_ROUTE = 300
BREAK_S = 3600
LISTED_SIGMAS = (1e-3, 1e-4)  # listed poses are taken as exact, until another survey shows otherwise
COURSE_SIGMA = np.radians(15)  # between the course over ground and the heading


@dataclass
class Labelled:
    survey: Survey
    numbers: Array  # of the labelled frames
    stamps: Array
    cameras: Array
    view: Lens | None = None  # the model's
    lens_estimated: bool = False

    @property
    def aimed(self) -> Array:
        """Which frames have a heading of their own."""
        return np.asarray(self.survey.reference().camera.known[self.numbers])

    def sigmas(self) -> Array:
        """(frames, 2): the error of each label's position along an axis, and of its yaw."""
        reference, settings = self.survey.reference(), self.survey.settings
        if not reference.sensors:
            return np.tile(LISTED_SIGMAS, (len(self.numbers), 1))
        position = np.sqrt(reference.position_covariances[self.numbers][:, [0, 2]].mean(1))
        position = np.where(position > 0, np.maximum(position, MIN_GPS_SIGMA_M), settings.gps.sigma_m)
        # A compass declares its noise, and seldom its bias or the boat's own iron.
        usual = np.radians(settings.compass.sigma_deg) if "compass" in reference.sensors else COURSE_SIGMA
        yaw = np.fmax(np.sqrt(reference.heading_variances[self.numbers]), usual)
        return np.column_stack([position, np.where(self.aimed, yaw, np.inf)])

    def attitudes(self, rows: Array, tilts: Array) -> Array:
        """(rows, 2): tilt and roll, as the survey lists them, or else those of an upright camera with these tilts."""
        listed = self.survey.reference().attitudes
        return np.column_stack([tilts, np.zeros(len(rows))]) if listed is None else listed[self.numbers[rows]]

    def frames(self, rows: Array) -> Iterator[Frame]:
        """These of the labelled frames, as the model sees them."""
        for frame in self.survey.frames(self.numbers[rows].tolist()):
            try:
                yield upright(frame, self.view, self.survey.reference().lens)
            except Unusable as reason:
                yield replace(frame, image=UnusableImage(str(reason)))

    def record(self) -> TrainingSurvey:
        reference = self.survey.reference()
        stamps = reference.base.stamps
        parts = np.split(np.sort(stamps), np.flatnonzero(np.diff(np.sort(stamps)) > BREAK_S * SECOND) + 1)
        spans = [(int(part[0]), int(part[-1])) for part in parts]
        notices = self.survey.notices + reference.notices
        return TrainingSurvey(
            name=self.survey.name,
            spans=spans,
            notices=notices,
            frames=len(stamps),
            labelled=len(self.numbers),
            skipped=dict(reference.skipped - Counter({NO_HEADING: int((~self.aimed).sum())})),
            lens=reference.lens,
            lens_estimated=self.lens_estimated,
            has_headings="compass" in reference.sensors or not reference.sensors,
        )

    def spaced(self, spacing: float) -> Array:
        """Which labelled frames to keep so that each has moved or turned from the last one kept."""
        kept, last = [], None
        for index, camera in enumerate(self.cameras.tolist()):
            if is_new_view(camera, last, spacing):
                kept.append(index)
                last = camera
        return np.array(kept)


def by_date(labelled: list[Labelled]) -> list[Labelled]:
    """The order in which surveys are worked on, so that the order in which they are named changes nothing."""
    return sorted(labelled, key=lambda each: (each.stamps[0], each.survey.name, each.cameras.tobytes()))


def read_labels(
    surveys: list[Survey], settings: Settings, unaimed: bool = False
) -> tuple[list[Labelled], MapFrame | None]:
    """`unaimed` also takes the frames that lack only a heading."""
    references = [survey.reference() for survey in progress(surveys, "Reading the surveys' sensors")]
    pairs = list(zip(surveys, references, strict=True))
    if clashes := [f"{survey.path}: {clash}" for survey, reference in pairs for clash in reference.clashes]:
        cure = "Put each setting into a YAML file named like its survey, beside it, or into --config for all."
        raise UserError("\n".join([*clashes, cure]))
    for survey in surveys:
        if cause := survey.why_unlabelled():
            raise UserError(f"{survey.path} has {cause}")
    frames = [reference.camera.frame for reference in references if reference.camera.frame]
    map_frame = MapFrame(*settings.origin) if settings.origin else None
    if frames and not map_frame:
        map_frame = MapFrame.near([frame.latitude for frame in frames], [frame.longitude for frame in frames])
    labelled = []
    for survey, reference in pairs:
        track = reference.placed if unaimed else reference.camera
        track = track.to(map_frame) if frames else track
        numbers = np.flatnonzero(track.known)
        labelled.append(Labelled(survey, numbers, track.stamps[numbers], track.poses[numbers]))
    if frames:
        check_one_lake({str(each.survey.path): each.cameras for each in labelled}, settings)
        if (far := np.hypot(*labelled[0].cameras[:, :2].T).min()) > MAX_ORIGIN_DISTANCE_M:
            cure = "use surveys of the model's lake, or set origin: [latitude, longitude] on this one"
            raise UserError(f"{surveys[0].path} is {far / 1000:,.0f} km from the origin: {cure}")
    return labelled, map_frame


def set_view(labelled: list[Labelled], view: Lens | None) -> None:
    """`view` is that of an existing model. A new one takes the earliest that all cameras see enough of."""
    cameras = [
        (each, lens, each.survey.reference().roll)
        for each in by_date(labelled)
        if (lens := each.survey.reference().lens)
    ]
    views = [view] if view else list(dict.fromkeys(view_of(lens, roll) for _, lens, roll in cameras))

    def least_covered(view: Lens) -> tuple[float, str]:
        return min(
            ((coverage_of(lens, roll, view), str(each.survey.path)) for each, lens, roll in cameras), default=(1.0, "")
        )

    view = next((each for each in views if least_covered(each)[0] >= MIN_COVERAGE), None)
    if views and not view:
        share, path = max(map(least_covered, views))
        raise UserError(f"the camera of {path} sees only {share:.0%} of the model's view: train a new model with it")
    for each in labelled:
        each.view = view


def check_one_lake(routes: dict[str, Array], settings: Settings) -> None:
    """Every route must be near the first, or near one that is."""
    (first, joined), *waiting = ((name, poses[:: len(poses) // 500 + 1, :2]) for name, poses in routes.items())
    while waiting:
        tree = KDTree(np.nan_to_num(joined, posinf=1e9))
        gaps = [tree.query(np.nan_to_num(points, posinf=1e9))[0].min() for _, points in waiting]
        near = [gap <= settings.training.max_survey_gap_m for gap in gaps]
        if not any(near):
            cure = "train a model for each lake, or raise training.max_survey_gap_m"
            raise UserError(f"{waiting[0][0]} is {gaps[0] / 1000:,.1f} km from {first}: {cure}")
        joined = np.vstack([joined, *(points for (_, points), close in zip(waiting, near, strict=True) if close)])
        waiting = [route for route, close in zip(waiting, near, strict=True) if not close]


def check_one_zoom(labelled: list[Labelled], zoom: float | None) -> None:
    """`camera_info` does not follow the zoom, so at most one zoom can have the lens that it gives."""
    for each in labelled:
        if zoom and (own := each.survey.reference().zoom) and zooms_differ(own, zoom):
            cure = "leave it out, or give it camera.zoom and a camera.calibration made at that zoom"
            raise UserError(f"{each.survey.path} was recorded at another zoom than the model's first survey: {cure}")


def usual_speed(labelled: list[Labelled]) -> float:
    """What the camera does while it moves: the upper quartile, so that time at the dock does not count."""
    speeds = [np.empty(0)]
    for each in labelled:
        seconds = np.diff(each.stamps) / SECOND
        speeds.append(np.linalg.norm(np.diff(each.cameras[:, :3], axis=0), axis=1)[seconds > 0] / seconds[seconds > 0])
    return max(0.01, float(np.quantile(np.concatenate(speeds), 0.75))) if sum(map(len, speeds)) else 1.0


def view_spacing(labelled: list[Labelled], settings: Settings) -> float:
    """The setting; or less on a short route whose poses are listed, as indoors, and so are finer than a GPS's."""
    spacing = settings.keyframes.spacing_m
    if any(each.survey.reference().sensors for each in labelled):
        return spacing
    steps = max((np.linalg.norm(np.diff(each.cameras[:, :3], axis=0), axis=1) for each in labelled), key=np.sum)
    finest = max(steps.sum() / VIEWS_ON_A_SHORT_ROUTE, np.median(steps) if len(steps) else 0, 0.02 * spacing)
    return float(min(spacing, finest))
