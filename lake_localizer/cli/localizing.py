"""localize and evaluate"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lake_localizer.cli.options import Config, OneModel, OneSurvey, OutFolder, SingleFrame, Smooth, Use
from lake_localizer.core.errors import UserError
from lake_localizer.core.text import counted


def localize(
    model: OneModel,
    survey: OneSurvey,
    out: Annotated[Path, Option(metavar="POSES.csv", help="The file to write.")],
    single_frame: SingleFrame = False,
    smooth: Smooth = False,
    use: Use = None,
    config: Config = None,
) -> None:
    """Estimate the pose and the place of every frame."""
    from lake_localizer.core.estimate import POSE_COLUMNS
    from lake_localizer.core.outputs import whole_file
    from lake_localizer.evaluation import run
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.surveys.formats import open_surveys

    if out.suffix.lower() != ".csv":
        raise UserError(f"localize writes CSV, and {out} does not end in .csv: name it {out.stem}.csv")
    localizer = Localizer.load(model, config, use or (), single_frame)
    (opened,) = open_surveys([survey], localizer.settings, out)
    reasons: Counter[str] = Counter()

    def estimates() -> Iterator[Any]:
        for _, estimate in run.localize(localizer, opened, smooth):
            reasons[estimate.reason] += 1
            yield estimate

    with whole_file(out, ",".join(POSE_COLUMNS[:-1])) as draft:  # earlier releases wrote no source
        run.write_poses(draft, estimates(), localizer.model.map_frame)
    for notice in opened.notices:
        print(f"warning: {notice}", file=sys.stderr)
    total, tracking = reasons.total(), reasons.pop("", 0)
    print(f"Wrote {out}: {tracking:,} of {total:,} frames tracking" + (f"; lost {counted(reasons)}" if reasons else ""))


def evaluate(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Folders made by train.", exists=True)],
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
    """Compare models with the recorded or the true poses, and write a report."""
    from lake_localizer.evaluation import evaluate as evaluation
    from lake_localizer.evaluation.report import summary_text
    from lake_localizer.localization.localizer import Localizer

    localizers = [Localizer.load(model, config, use or (), single_frame) for model in models]
    print(summary_text(evaluation.evaluate(localizers, survey, out, reference, smooth=smooth), out))
