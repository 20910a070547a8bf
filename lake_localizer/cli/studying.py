"""study"""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lake_localizer.cli.options import Config, Iterations, OutFolder, Surveys
from lake_localizer.core.errors import UserError, require_extra
from lake_localizer.core.text import aligned

Study = StrEnum("Study", ("places", "prototypes", "pose", "surf"))


def study(
    which: Annotated[Study, Argument(metavar="places|prototypes|pose|surf")],
    surveys: Surveys,
    out: OutFolder,
    test: Annotated[
        Path | None, Option(metavar="SURVEY", help="The survey to hold out; by default the last.", exists=True)
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="A place-cnn model to use as the classifier.", exists=True)
    ] = None,
    iterations: Iterations = None,
    config: Config = None,
) -> None:
    """Make the tables and figures of one of the papers' experiments."""
    if model and which == Study.surf:
        raise UserError("study surf trains a network for each number of features: leave out --model")
    require_extra("map")
    require_extra("train")
    from lake_localizer.core.locks import sole_writer
    from lake_localizer.core.outputs import is_earlier
    from lake_localizer.core.settings import Settings
    from lake_localizer.localization.model import Model
    from lake_localizer.studies import results
    from lake_localizer.studies.bench import Bench
    from lake_localizer.surveys.formats import open_surveys
    from lake_localizer.training.cache import cache_beside

    is_earlier(out, results.KIND)  # to refuse another folder before the work, not after
    settings = (Settings(origin=Model(model).manifest.origin) if model else Settings()).with_file(config)
    if iterations:
        settings = settings.changed(
            {name: {"iterations": iterations} for name in ("place_cnn", "pose_cnn", "surf_cnn")}
        )
    open_surveys([*surveys, *filter(None, [test])], settings, out)  # to refuse an --out in one of them
    with sole_writer(out), cache_beside(out) as cache:
        bench = Bench(surveys, test, settings, out.resolve().with_name(f"{out.resolve().name}.networks"), cache)
        if bench.accelerator.num_processes > 1:
            raise UserError("a study runs in one process: train the classifier under torchrun, and give it as --model")
        if model:
            bench.use_classifier(model)
        found = import_module(f"lake_localizer.studies.{which}").study(bench)
        results.publish(out, which, found)
    print(found.notes, *(aligned(results.as_text(rows)) for _, rows in found.tables.values()), sep="\n")
    print(f"Open {(out / 'index.html').resolve()}")
