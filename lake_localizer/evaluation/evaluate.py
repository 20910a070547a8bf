"""Run models over a survey, and report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lake_localizer.core.errors import UserError
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.outputs import whole_folder
from lake_localizer.core.settings import Settings
from lake_localizer.core.track import Track
from lake_localizer.evaluation.metrics import Yardstick
from lake_localizer.evaluation.report import REPORT, write_report
from lake_localizer.evaluation.run import Run, localize
from lake_localizer.evaluation.trajectory import trajectory_run
from lake_localizer.localization.localizer import Localizer
from lake_localizer.surveys.formats import open_survey, open_surveys
from lake_localizer.surveys.survey import Survey
from lake_localizer.surveys.truth import reference_track


def evaluate(
    systems: Sequence[Localizer | Path],
    path: Path,
    out: Path,
    reference: Path | None = None,
    links: Sequence[str] = (),
    smooth: bool = False,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """A path is another system's trajectory. `settings` serve where there is no localizer."""
    settings = next((each.settings for each in systems if isinstance(each, Localizer)), settings or Settings())
    (survey,) = open_surveys([path], settings, out)
    with whole_folder(out, REPORT) as folder:
        track = reference_track(survey, reference)
        if not track.known.any():
            raise UserError(f"{path} has no recorded poses to compare with: give --reference, or use localize")
        origin = MapFrame(*settings.origin) if settings.origin else None
        mounts = [frame.mount for frame in survey.frames()] if any(isinstance(each, Path) for each in systems) else []
        runs = [
            trajectory_run(each, track, mounts, origin, settings)
            if isinstance(each, Path)
            else _model_run(each, survey, track, smooth)
            for each in systems
        ]
        yardstick = Yardstick(reference.name) if reference else Yardstick.recorded(survey.reference().sensors)
        return write_report(folder, [(run, track) for run in runs], yardstick, survey, links)


def _model_run(localizer: Localizer, survey: Survey, reference: Track, smooth: bool) -> Run:
    model, own = localizer.model, open_survey(survey.path, localizer.settings)
    reference.to(model.map_frame)  # poses of the other kind are refused before the long run
    estimates = [estimate for _, estimate in localize(localizer, own, smooth)]
    survey.notices += [text for text in own.notices if text not in survey.notices]
    return Run(model.name, model.map_frame, estimates, localizer.settings, model, localizer.single_frame)
