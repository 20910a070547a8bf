"""inspect"""

import json
from typing import Annotated

from typer import Option

from lake_localizer.cli.options import Config, Surveys
from lake_localizer.core.text import aligned, counted


def inspect(
    surveys: Surveys,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object per survey, a line each.")] = False,
    config: Config = None,
) -> None:
    """Say what a survey holds, what is skipped, and what is wrong with it."""
    import numpy as np

    from lake_localizer.core.settings import Settings
    from lake_localizer.surveys.formats import open_survey
    from lake_localizer.surveys.summary import summarize

    settings = Settings().with_file(config)
    for path in surveys:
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
            print("  lens: {width} × {height}, {model}, focal length {fx:.1f} × {fy:.1f} px".format(**lens))
        for key, mount in summary["mounts"].items():
            numbers = ", ".join(f"{round(number, 3) + 0:g}" for number in np.ravel(mount["value"]))
            print(f"  {key}: {numbers} ({mount['source']})")
        for key, value in summary["declared"].items():
            print(f"  declared {key}: {value:g}")
        print(f"  skipped: {counted(summary['skipped'])}")
        for label, key in (("warning", "notices"), ("problem", "problems")):
            for text in summary[key]:
                print(f"  {label}: {text}")
