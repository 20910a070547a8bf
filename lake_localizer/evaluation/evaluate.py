"""Run models over a survey, and report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lake_localizer.core.errors import UserError
from lake_localizer.core.outputs import whole_folder
from lake_localizer.evaluation.metrics import Yardstick
from lake_localizer.evaluation.report import REPORT, write_report
from lake_localizer.evaluation.run import Run, localize
from lake_localizer.localization.localizer import Localizer
from lake_localizer.surveys.formats import open_survey, open_surveys
from lake_localizer.surveys.truth import reference_track


def evaluate(
    localizers: list[Localizer],
    path: Path,
    out: Path,
    reference: Path | None = None,
    links: Sequence[str] = (),
    smooth: bool = False,
) -> dict[str, Any]:
    (survey,) = open_surveys([path], localizers[0].settings, out)
    with whole_folder(out, REPORT) as folder:
        track = reference_track(survey, reference)
        if not track.known.any():
            raise UserError(f"{path} has no recorded poses to compare with: give --reference, or use localize")
        runs = []
        for localizer in localizers:
            in_its_frame = track.to(localizer.model.map_frame)
            own = open_survey(path, localizer.settings)
            estimates = [estimate for _, estimate in localize(localizer, own, smooth)]
            survey.notices += [text for text in own.notices if text not in survey.notices]
            runs.append((Run(localizer.model, localizer.settings, estimates, localizer.single_frame), in_its_frame))
        yardstick = Yardstick(reference.name) if reference else Yardstick.recorded(survey.reference().sensors)
        return write_report(folder, runs, yardstick, survey, links)
