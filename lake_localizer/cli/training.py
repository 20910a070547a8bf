"""train"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from lake_localizer.cli.options import Config, Iterations, Surveys
from lake_localizer.core.errors import UserError, require_extra
from lake_localizer.core.text import counted

MethodName = StrEnum("MethodName", {name: name for name in ("keyframes", "place-cnn", "pose-cnn", "surf-cnn")})  # type: ignore[misc]


def train(
    surveys: Surveys,
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    method: Annotated[MethodName, Option(help="How to localize.")] = MethodName["keyframes"],
    iterations: Iterations = None,
    add: Annotated[bool, Option("--add", help="Extend the keyframes model at --out with these surveys.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model at --out.")] = False,
    config: Config = None,
) -> None:
    """Build a model from surveys with recorded poses."""
    if add and (overwrite or method != "keyframes"):
        raise UserError("--add extends a keyframes model: leave out --overwrite and --method")
    if iterations and method == "keyframes":
        raise UserError("keyframes trains no network: leave out --iterations, or choose another --method")
    require_extra("train")
    from lake_localizer.core.settings import Settings
    from lake_localizer.localization.model import Manifest
    from lake_localizer.training import train as training

    manifest: Manifest | None
    if add:
        manifest = training.add(surveys, out, config)
    else:
        settings = Settings().with_file(config)
        if iterations:
            settings = settings.changed({method.replace("-", "_"): {"iterations": iterations}})
        manifest = training.train(surveys, out, settings, method.value, overwrite)
    if manifest is None:
        return
    for survey in manifest.surveys[-len(surveys) :]:
        print(f"{survey.name}: {survey.labelled:,} of {survey.frames:,} frames labelled")
        print(f"  skipped: {counted(survey.skipped)}")
        for notice in survey.notices:
            print(f"  warning: {notice}")
        if "gps_off_m" in survey.figures:
            print(
                "  its GPS was {gps_off_m:.1f} m and its compass {compass_off_deg:.1f}° off the map".format(
                    **survey.figures
                )
            )
        if "matched" in survey.figures:
            sentence = "  {matched:.0%} matched the map; {contradicting:.0f} keyframes that contradict it are left out"
            print(sentence.format(**survey.figures))
    figures = ", ".join(f"{key.replace('_', ' ')} {value:,.5g}" for key, value in manifest.figures.items())
    print(f"Wrote the {manifest.method} model {out} ({figures})")
