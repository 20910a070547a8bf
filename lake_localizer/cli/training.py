"""train"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lake_localizer.cli.options import Config, Iterations
from lake_localizer.core.errors import UserError, require_extra
from lake_localizer.core.text import counted


def train(
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    surveys: Annotated[
        list[Path] | None,
        Argument(metavar="SURVEY...", help="Bags, videos or folders, with recorded poses.", exists=True),
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="keyframes, place-cnn, pose-cnn, surf-cnn, or a plugin's.")
    ] = "keyframes",
    iterations: Iterations = None,
    add: Annotated[bool, Option("--add", help="Extend the keyframes model at --out with these surveys.")] = False,
    remove: Annotated[
        str | None, Option(metavar="SURVEY_NAME", help="Take this survey out of the keyframes model at --out.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model at --out.")] = False,
    config: Config = None,
) -> None:
    """Build a model from surveys with recorded poses."""
    if remove is not None and (surveys or add or overwrite or config or method != "keyframes"):
        raise UserError("--remove takes only the name of a survey, and --out")
    if remove is None and not surveys:
        raise UserError("name the surveys to train on")
    if add and (overwrite or method != "keyframes"):
        raise UserError("--add extends a keyframes model: leave out --overwrite and --method")
    from lake_localizer.core import plugins
    from lake_localizer.core.settings import Settings

    plugins.find(plugins.TRAINERS, method)
    if iterations and not hasattr(getattr(Settings(), method.replace("-", "_"), None), "iterations"):
        raise UserError(f"{method} trains no network of the papers: leave out --iterations, or choose another --method")
    require_extra("map")
    if method in ("place-cnn", "pose-cnn", "surf-cnn"):
        require_extra("train")
    from lake_localizer.evaluation.model_summary import verdict_lines
    from lake_localizer.localization.model import Manifest
    from lake_localizer.training import train as training

    manifest: Manifest | None
    surveys = surveys or []
    if remove is not None:
        manifest = training.remove(remove, out)
    elif add:
        manifest = training.add(surveys, out, config)
    else:
        settings = Settings().with_file(config)
        if iterations:
            settings = settings.changed({method.replace("-", "_"): {"iterations": iterations}})
        manifest = training.train(surveys, out, settings, method, overwrite)
    if manifest is None:
        return
    for number, survey in enumerate(manifest.surveys):
        if number >= len(manifest.surveys) - len(surveys):
            print(f"{survey.name}: {survey.labelled:,} of {survey.frames:,} frames labelled")
            print(f"  skipped: {counted(survey.skipped)}")
            for notice in survey.notices:
                print(f"  warning: {notice}")
        elif survey.verdict == "good":
            continue
        else:
            print(f"{survey.name}:")
        if manifest.method == "keyframes":
            print(*(f"  {line}" for line in verdict_lines(survey)), sep="\n")
    figures = ", ".join(f"{key.replace('_', ' ')} {value:,.5g}" for key, value in manifest.figures.items())
    print(f"Wrote the {manifest.method} model {out} ({figures})")
