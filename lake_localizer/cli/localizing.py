"""localize, evaluate and export"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lake_localizer.cli.options import Config, OneModel, OneSurvey, OutFolder, SingleFrame, Smooth, Surveys, Use
from lake_localizer.core.errors import UserError, require_extra
from lake_localizer.core.text import counted


def localize(
    model: OneModel,
    survey: OneSurvey,
    out: Annotated[Path, Option(metavar="POSES", help="The file to write: .csv, .geojson, .gpx or .tum.")],
    single_frame: SingleFrame = False,
    smooth: Smooth = False,
    use: Use = None,
    config: Config = None,
) -> None:
    """Estimate the pose and the place of every frame."""
    from lake_localizer.core.outputs import whole_file
    from lake_localizer.evaluation import run
    from lake_localizer.evaluation.pose_files import format_of
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.surveys.formats import open_surveys

    form, localizer = format_of(out), Localizer.load(model, config, use or (), single_frame)
    if form.needs_gps and not localizer.model.map_frame:
        raise UserError(f"{model} was trained without GPS, so it has no latitudes for {out}: write .csv or .tum")
    (opened,) = open_surveys([survey], localizer.settings, out)
    reasons: Counter[str] = Counter()

    def estimates() -> Iterator[Any]:
        for _, estimate in run.localize(localizer, opened, smooth):
            reasons[estimate.reason] += 1
            yield estimate

    with whole_file(out, form.header) as draft:
        form.write(draft, estimates(), localizer.model.map_frame)
    for notice in opened.notices:
        print(f"warning: {notice}", file=sys.stderr)
    total, tracking = reasons.total(), reasons.pop("", 0)
    print(f"Wrote {out}: {tracking:,} of {total:,} frames tracking" + (f"; lost {counted(reasons)}" if reasons else ""))


def evaluate(
    models: Annotated[
        list[Path],
        Argument(metavar="MODEL|POSES...", help="Folders made by train, or trajectories in CSV or TUM.", exists=True),
    ],
    survey: Annotated[
        Path, Option("--survey", metavar="SURVEY", help="A survey that training never saw.", exists=True)
    ],
    out: OutFolder,
    reference: Annotated[
        Path | None, Option(metavar="POSES.csv", help="True poses, in place of the recorded ones.", exists=True)
    ] = None,
    single_frame: SingleFrame = False,
    smooth: Smooth = False,
    use: Use = None,
    config: Config = None,
) -> None:
    """Compare models and trajectories with the recorded or the true poses, and write a report."""
    from lake_localizer.core.settings import Settings
    from lake_localizer.evaluation import evaluate as evaluation
    from lake_localizer.evaluation.report import summary_text
    from lake_localizer.localization.localizer import Localizer

    systems = [path if path.is_file() else Localizer.load(path, config, use or (), single_frame) for path in models]
    settings = Settings().with_file(config)
    print(summary_text(evaluation.evaluate(systems, survey, out, reference, smooth=smooth, settings=settings), out))


def export(model: OneModel, surveys: Surveys, out: OutFolder, config: Config = None) -> None:
    """Write the surveys' images with their lenses and 6-DoF poses in the map frame, as a COLMAP model."""
    require_extra("map")
    from lake_localizer.core.outputs import whole_folder
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.surveys.formats import open_surveys
    from lake_localizer.training.posed_images import KIND, export_surveys

    localizer = Localizer.load(model, config)
    opened = open_surveys(surveys, localizer.settings, out)
    with whole_folder(out, KIND) as folder:
        counts = export_surveys(localizer, opened, folder)
    for survey, (images, points) in zip(opened, counts, strict=True):
        print(
            f"{survey.name}: {images:,} images, {points:,} points",
            *(f"  warning: {n}" for n in survey.notices),
            sep="\n",
        )
    print(f"Wrote {out / 'images'} and {out / 'sparse/0'}")
