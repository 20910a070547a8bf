"""Surveys in, a model folder out."""

import os
from contextlib import nullcontext
from pathlib import Path

from lake_localizer.core import plugins
from lake_localizer.core.errors import UserError
from lake_localizer.core.frame import WIDEST_ZOOM
from lake_localizer.core.locks import sole_writer
from lake_localizer.core.outputs import check_folder, whole_folder
from lake_localizer.core.settings import Settings
from lake_localizer.localization.model import Manifest, Model, save_manifest
from lake_localizer.surveys.formats import open_surveys
from lake_localizer.surveys.survey import Survey
from lake_localizer.training.cache import cache_beside
from lake_localizer.training.job import Job
from lake_localizer.training.keyframes import build
from lake_localizer.training.keyframes.lenses import estimate_lenses
from lake_localizer.training.labels import (
    Labelled,
    by_date,
    check_one_lake,
    check_one_zoom,
    read_labels,
    set_view,
    usual_speed,
    view_spacing,
)


def train(
    paths: list[Path], out: Path, settings: Settings, method: str = "keyframes", overwrite: bool = False
) -> Manifest | None:
    """Under torchrun, every process but the first gives None."""
    surveys, first = open_surveys(paths, settings, out, training=True), os.environ.get("RANK", "0") == "0"
    # The lock also covers the cache. Under torchrun, the first process holds it for all.
    with sole_writer(out) if first else nullcontext():
        check_folder(out, "model", overwrite)
        labelled, manifest = start_model(surveys, settings, method)
        plugins.load(plugins.TRAINERS, method)(Job(out, manifest, labelled, overwrite))
    return manifest if first else None


def add(paths: list[Path], out: Path, config: Path | None = None) -> Manifest:
    """Extend a model in place. Its origin, encoder and projection stay as they are."""
    with sole_writer(out):  # from before the model is read, or another run's survey would be lost
        return _add(paths, _changeable(out, "--add"), config)


def remove(name: str, out: Path) -> Manifest:
    """Take a survey out of a model in place. Of several with this name, the last one goes."""
    with sole_writer(out):
        base = _changeable(out, "--remove")
        manifest = base.manifest.model_copy(deep=True)
        if name not in (names := [survey.name for survey in manifest.surveys]):
            raise UserError(f"{out} has no survey named {name}: choose from {', '.join(names)}")
        with whole_folder(base.path, "model") as folder:
            build.remove(folder, manifest, len(names) - 1 - names[::-1].index(name), base)
            save_manifest(folder, manifest)
    return manifest


def _changeable(out: Path, option: str) -> Model:
    base = Model(out)
    if base.manifest.method != "keyframes":
        raise UserError(f"{option} changes only a keyframes model, and {base.path} is a {base.manifest.method}")
    check_folder(base.path, "model")
    return base


def _add(paths: list[Path], base: Model, config: Path | None) -> Manifest:
    settings, manifest = base.settings(config), base.manifest.model_copy(deep=True)
    surveys = open_surveys(paths, settings, base.path, training=True)
    labelled, added = start_model(surveys, settings, "keyframes", manifest)
    if added.origin != manifest.origin:
        raise UserError(f"{base.path} was trained without GPS: add surveys with x and y in its own coordinates")
    if base.map_frame:
        check_one_lake({str(base.path): base.poses} | {str(e.survey.path): e.cameras for e in labelled}, settings)
    check_one_zoom(labelled, manifest.zoom or WIDEST_ZOOM)
    manifest.surveys += added.surveys
    manifest.view, manifest.lens = added.view, manifest.lens or added.lens
    _check_distinct(manifest)
    with cache_beside(base.path) as cache, whole_folder(base.path, "model") as folder:
        build.build(folder, manifest, labelled, cache, base)
        save_manifest(folder, manifest)
    return manifest


def start_model(
    surveys: list[Survey], settings: Settings, method: str, base: Manifest | None = None
) -> tuple[list[Labelled], Manifest]:
    """The labelled surveys, and the part of the manifest that does not depend on the method."""
    labelled, map_frame = read_labels(surveys, settings, unaimed=method == "keyframes")
    spacing = base.spacing if base else view_spacing(labelled, settings)
    if method == "keyframes":
        known = [lens for lens in (base.lens, *(each.lens for each in base.surveys)) if lens] if base else []
        estimate_lenses(by_date(labelled), known, spacing)
    set_view(labelled, (base.view or base.lens) if base else None)
    origin = (map_frame.latitude, map_frame.longitude) if map_frame else None
    references = [each.survey.reference() for each in by_date(labelled)]
    # The lens is in the manifest, so the model needs no file outside itself; and sensors help only when asked.
    saved = settings.changed({"origin": origin, "model": None, "use": (), "camera": {"calibration": None}})
    manifest = Manifest(
        method=method,
        origin=origin,
        settings=saved,
        surveys=[each.record() for each in labelled],
        lens=next((reference.lens for reference in references if reference.lens), None),
        view=labelled[0].view,
        zoom=next((reference.zoom for reference in references if reference.zoom), None),
        speed=usual_speed(labelled),
        spacing=spacing,
    )
    check_one_zoom(labelled, manifest.zoom)
    _check_distinct(manifest)
    return labelled, manifest


def _check_distinct(manifest: Manifest) -> None:
    """A survey that counted twice would make its own errors look confirmed."""
    seen = set()
    for survey in manifest.surveys:
        if (key := (survey.name, *survey.spans)) in seen:
            raise UserError(f"the survey {survey.name} would be in the model twice: leave it out")
        seen.add(key)
