"""revisit and changes"""

from pathlib import Path
from typing import Annotated

from typer import Option

from lake_localizer.cli.options import Config, OneModel, OutFolder, Surveys
from lake_localizer.core.errors import UserError

FALSE_PER_KM = 1.0


def revisit(
    model: OneModel,
    surveys: Surveys,
    out: OutFolder,
    at: Annotated[
        str | None, Option(metavar="LAT,LON", help="A point on the route or the shore, or a place's name.")
    ] = None,
    sites: Annotated[
        Path | None, Option(metavar="FILE", help="Named sites, as CSV or GeoJSON.", exists=True, dir_okay=False)
    ] = None,
    config: Config = None,
) -> None:
    """Show a place, or each of several, in every survey: aligned pictures, a time-lapse and their greenness."""
    if (at is None) == (sites is None):
        raise UserError("say where to look, with either --at LAT,LON or --sites FILE")
    from lake_localizer.core.outputs import whole_folder
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.monitoring import revisit as revisiting
    from lake_localizer.monitoring.series import series_of
    from lake_localizer.monitoring.sites import read_sites, site_at
    from lake_localizer.monitoring.views import keyframe_method
    from lake_localizer.monitoring.visits import viewpoint
    from lake_localizer.surveys.formats import open_surveys

    localizer = Localizer.load(model, config)
    keyframe_method(localizer)
    map_frame = localizer.model.map_frame
    wanted = read_sites(sites, map_frame) if sites else [site_at(at or "", map_frame)]
    for site in wanted:  # a wrong one is refused before the long work
        viewpoint(localizer.model, site)
    opened = open_surveys(surveys, localizer.settings, out)
    with whole_folder(out, revisiting.KIND) as folder:
        entries = revisiting.revisit(localizer, series_of(localizer, opened), wanted, folder, named=bool(sites))
    for entry in entries:
        seen, missed = entry["visits"], entry["missed"]
        if sites:
            print(f"{entry['name']}: seen by {len(seen)} of {len(seen) + len(missed)} surveys")
        else:
            lines = [f"{visit['survey']}: {visit['date']}" for visit in seen]
            print(*lines, *(f"{name}: never saw this place" for name in missed), sep="\n")
    print(f"Open {(out / 'index.html').resolve()}")


def changes(
    model: OneModel,
    surveys: Surveys,
    out: OutFolder,
    false_per_km: Annotated[
        float, Option(min=0, max=20, metavar="N", help="List findings until this many a kilometre would be false.")
    ] = FALSE_PER_KM,
    decisions: Annotated[
        Path | None, Option(metavar="FILE", help="A list that the page exported.", exists=True, dir_okay=False)
    ] = None,
    config: Config = None,
) -> None:
    """Find what changed on the shore, where and when, in two surveys or more."""
    if len(surveys) < 2:
        raise UserError("name at least two surveys to compare")
    from lake_localizer.core.outputs import whole_folder
    from lake_localizer.localization.localizer import Localizer
    from lake_localizer.monitoring import changes as comparing
    from lake_localizer.monitoring.decisions import Decisions
    from lake_localizer.monitoring.series import series_of
    from lake_localizer.surveys.formats import open_surveys

    localizer = Localizer.load(model, config)
    comparing.check_model(localizer)
    opened = open_surveys(surveys, localizer.settings, out)
    with whole_folder(out, comparing.KIND) as folder:
        decided = Decisions.of(out, decisions, localizer.model.map_frame)
        comparison = comparing.changes(localizer, series_of(localizer, opened), false_per_km, decided, folder)
    count, share = len(comparison.findings), comparison.share
    print(f"Findings: {count}. {share:.0%} of the mapped route was compared; the rest is unknown.")
    print(f"Open {(out / 'index.html').resolve()}")
