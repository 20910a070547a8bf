"""inspect"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lake_localizer.cli.options import Config
from lake_localizer.core.errors import UserError
from lake_localizer.core.text import aligned, counted

LENS = "{width} × {height}, {model}, focal length {fx:.1f} × {fy:.1f} px"


def inspect(
    paths: Annotated[
        list[Path], Argument(metavar="SURVEY|MODEL...", help="Surveys, or folders made by train.", exists=True)
    ],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object for each, a line each.")] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write a page on one model, and its route and points, into this folder."),
    ] = None,
    config: Config = None,
) -> None:
    """Say what a survey holds, what is skipped, and what is wrong with it; or how good a model's surveys were."""
    import numpy as np

    from lake_localizer.core.settings import Settings
    from lake_localizer.surveys.formats import open_survey
    from lake_localizer.surveys.summary import summarize

    is_model = [(path / "model.json").is_file() for path in paths]
    if out and is_model != [True]:
        raise UserError("--out writes a page on one model: name one folder made by train")
    settings = Settings().with_file(config)
    for path, model in zip(paths, is_model, strict=True):
        if model:
            _inspect_model(path, as_json, out)
            continue
        summary = summarize(open_survey(path, settings))
        if as_json:
            print(json.dumps(summary))
            continue
        print(f"{path}: {summary['format']}, {summary['duration_s']:,.1f} s")
        print(f"  {summary['frames']:,} frames, {summary['posed_frames']:,} with a pose to train on")
        role_of = {
            name: ", ".join(r for r, topic in summary["roles"].items() if topic == name) for name in summary["topics"]
        }
        if rows := [[f"  {name}", f"{count:,}", role_of[name]] for name, count in summary["topics"].items()]:
            print(aligned(rows))
        if lens := summary["lens"]:
            print(f"  lens: {LENS.format(**lens)}")
        for key, mount in summary["mounts"].items():
            numbers = ", ".join(f"{round(number, 3) + 0:g}" for number in np.ravel(mount["value"]))
            print(f"  {key}: {numbers} ({mount['source']})")
        for key, value in summary["declared"].items():
            print(f"  declared {key}: {value:g}")
        print(f"  skipped: {counted(summary['skipped'])}")
        for label, key in (("warning", "notices"), ("problem", "problems")):
            for text in summary[key]:
                print(f"  {label}: {text}")


def _inspect_model(path: Path, as_json: bool, out: Path | None) -> None:
    from lake_localizer.evaluation.model_summary import summarize, verdict_lines
    from lake_localizer.localization.model import Model

    model = Model(path)
    summary = summarize(model)
    if out:
        from lake_localizer.core.outputs import whole_folder
        from lake_localizer.evaluation.model_files import write_model_files
        from lake_localizer.evaluation.model_page import KIND, write_model_page

        if out.resolve().is_relative_to(path.resolve()):
            raise UserError(f"{out} lies in the model, which holds nothing but itself: name another folder")
        with whole_folder(out, KIND) as folder:
            write_model_page(folder, model, summary)
            write_model_files(folder, model)
    if as_json:
        print(json.dumps(summary))
        return
    print(f"{path}: {summary['method']} model of format {summary['format_version']}, {summary['views']:,} views")
    for survey in model.manifest.surveys:
        print(f"  {survey.name}", *verdict_lines(survey), sep="\n    ")
    for lens in summary["lenses"]:
        origin = f"{'estimated' if lens['estimated'] else 'calibrated'}; {', '.join(lens['surveys'])}"
        print(f"  lens: {LENS.format(**lens)} ({origin})")
    for hole in summary["holes"]:
        print("  hole: {length_m:g} m around x {x:g}, y {y:g}".format(**hole))
    if out:
        print(f"Open {(out / 'index.html').resolve()}")
