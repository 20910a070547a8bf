"""Surveys in, a model folder out."""

from pathlib import Path

from lake_localizer.core.errors import UserError
from lake_localizer.core.outputs import check_folder, whole_folder
from lake_localizer.core.settings import Settings
from lake_localizer.localization.model import Manifest, Model, save_manifest
from lake_localizer.surveys.formats import open_survey
from lake_localizer.training.cache import cache_beside
from lake_localizer.training.keyframes.build import build
from lake_localizer.training.labels import Labelled, check_one_lake, read_labels, usual_speed, view_spacing


def train(
    paths: list[Path], out: Path, settings: Settings, method: str = "keyframes", overwrite: bool = False
) -> Manifest | None:
    """Under torchrun, every process but the first gives None."""
    check_folder(out, "model", overwrite)
    labelled, manifest = start_model(paths, settings, method)
    if method != "keyframes":
        from lake_localizer.training.networks.build import train_network

        return manifest if train_network(out, manifest, labelled, overwrite) else None
    with cache_beside(out) as cache, whole_folder(out, "model", overwrite) as folder:
        build(folder, manifest, labelled, cache, None)
        save_manifest(folder, manifest)
    return manifest


def add(paths: list[Path], base: Model, settings: Settings) -> Manifest:
    """Extend a model in place. Its origin, encoder and projection stay as they are."""
    if base.manifest.method != "keyframes":
        raise UserError(f"--add extends only a keyframes model, and {base.path} is a {base.manifest.method}")
    check_folder(base.path, "model")
    labelled, added = start_model(paths, settings, "keyframes")
    if added.origin != base.manifest.origin:
        raise UserError(f"{base.path} was trained without GPS: add surveys with x and y in its own coordinates")
    if base.map_frame:
        check_one_lake({str(base.path): base.poses} | {str(e.survey.path): e.cameras for e in labelled}, settings)
    manifest = base.manifest.model_copy(deep=True)
    manifest.surveys += added.surveys
    _check_distinct(manifest)
    with cache_beside(base.path) as cache, whole_folder(base.path, "model") as folder:
        build(folder, manifest, labelled, cache, base)
        save_manifest(folder, manifest)
    return manifest


def start_model(paths: list[Path], settings: Settings, method: str) -> tuple[list[Labelled], Manifest]:
    """The labelled surveys, and the part of the manifest that does not depend on the method."""
    surveys = [open_survey(path, settings, training=True) for path in paths]
    labelled, map_frame = read_labels(surveys, settings)
    origin = (map_frame.latitude, map_frame.longitude) if map_frame else None
    references = [survey.reference() for survey in surveys]
    # The lens is in the manifest, so the model needs no file outside itself; and sensors help only when asked.
    saved = settings.changed({"origin": origin, "model": None, "use": (), "camera": {"calibration": None}})
    manifest = Manifest(
        method=method,
        origin=origin,
        settings=saved,
        surveys=[each.record() for each in labelled],
        lens=next((reference.lens for reference in references if reference.lens), None),
        zoom=next((reference.zoom for reference in references if reference.zoom), None),
        speed=usual_speed(labelled),
        spacing=view_spacing(labelled, settings),
    )
    _check_distinct(manifest)
    return labelled, manifest


def _check_distinct(manifest: Manifest) -> None:
    """A survey that counted twice would make its own errors look confirmed."""
    seen = set()
    for survey in manifest.surveys:
        if (key := (survey.name, *survey.spans)) in seen:
            raise UserError(f"the survey {survey.name} would be in the model twice: leave it out")
        seen.add(key)
