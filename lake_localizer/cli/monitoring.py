"""revisit and changes"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lake_localizer.cli.options import Config, OneModel, OutFolder, Surveys


def revisit(
    model: OneModel,
    surveys: Surveys,
    at: Annotated[str, Option(metavar="LAT,LON", help="A point on the route or the shore, or a place's name.")],
    out: OutFolder,
    config: Config = None,
) -> None:
    """Show one place in every survey, as a dated gallery and a time-lapse."""
    from lake_localizer.core.outputs import whole_folder
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.monitoring import revisit as revisiting
    from lake_localizer.monitoring.views import find_views, keyframe_method
    from lake_localizer.surveys.formats import open_surveys

    localizer = Localizer.load(model, config)
    keyframe_method(localizer)
    pose = revisiting.viewpoint(localizer, at)
    opened = open_surveys(surveys, localizer.settings, out)
    with whole_folder(out, revisiting.KIND) as folder:
        entries = revisiting.revisit(localizer, find_views(localizer, opened, density=4), pose, folder)
    for entry in entries:
        print(f"{entry['survey']}: {entry.get('date', 'never saw this place')}")
    print(f"Open {(out / 'index.html').resolve()}")


def changes(
    model: OneModel,
    before: Annotated[Path, Argument(metavar="BEFORE", help="The earlier survey.", exists=True)],
    after: Annotated[Path, Argument(metavar="AFTER", help="The later survey.", exists=True)],
    out: OutFolder,
    config: Config = None,
) -> None:
    """Rank the places where the shore's structure differs between two surveys."""
    from lake_localizer.core.outputs import whole_folder
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.monitoring import changes as comparing
    from lake_localizer.monitoring.views import find_views
    from lake_localizer.surveys.formats import open_surveys

    localizer = Localizer.load(model, config)
    comparing.check_model(localizer)
    opened = open_surveys([before, after], localizer.settings, out)
    with whole_folder(out, comparing.KIND) as folder:
        earlier, later = find_views(localizer, opened, comparing.DENSITY)
        count, compared = comparing.changes(localizer, earlier, later, folder)
    print(f"Findings: {count}. {compared:.0%} of the mapped route was compared; the rest is unknown.")
    print(f"Open {(out / 'index.html').resolve()}")
