"""Build a `keyframes` model, add surveys to one, or remove a survey."""

import shutil
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import Array
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes import encoder
from lake_localizer.localization.keyframes.matcher import Matcher
from lake_localizer.localization.keyframes.search import spread_over
from lake_localizer.localization.model import FORMAT_VERSION, Manifest, Model, checksum
from lake_localizer.training.cache import Cache, cache_beside
from lake_localizer.training.job import Job
from lake_localizer.training.keyframes import graphs
from lake_localizer.training.keyframes.encoding import encode_survey
from lake_localizer.training.keyframes.survey_map import survey_map
from lake_localizer.training.labels import Labelled, by_date
from lake_localizer.training.mapping.evidence_fit import fit_calibration
from lake_localizer.training.mapping.links import link
from lake_localizer.training.mapping.migration import store_of_format_1
from lake_localizer.training.mapping.placement import place, routes
from lake_localizer.training.mapping.store import Keyframes, Store
from lake_localizer.training.mapping.verdicts import judge

WHITENING_GRIDS = 1500
SAME_VIEW = 0.3  # cosine
BLANK = "none of its images can be decoded and shows anything"


def train_keyframes(job: Job) -> None:
    with cache_beside(job.out) as cache, job.model_folder() as folder:
        build(folder, job.manifest, job.labelled, cache, None)


def build(folder: Path, manifest: Manifest, labelled: list[Labelled], cache: Cache, base: Model | None) -> None:
    """Fill the folder, and complete the manifest, whose last surveys are those of `labelled`."""
    cv2.setNumThreads(1)
    settings, first = manifest.settings, len(manifest.surveys) - len(labelled)
    numbers, ordered = {id(each): number for number, each in enumerate(labelled, first)}, by_date(labelled)
    store = _reopen(base, folder) if base else None
    if not base:
        graphs.write_encoder(folder, settings.keyframes)
    graph, weights = encoder.open_encoder(folder, settings.runtime), checksum(folder / encoder.INT8_GRAPH)
    entries = [
        cache.entry(
            partial(encode_survey, each, manifest.spacing, graph),
            *(each.survey.fingerprint(), each.cameras.tobytes(), each.survey.reference().lens, each.view),
            *(manifest.spacing, weights, FORMAT_VERSION),
        )
        for each in ordered
    ]
    if not base:
        _fit_projection(folder, [_tokens(entry) for entry in entries if len(_array(entry, "rows"))], ordered[0])

    projection, matcher = encoder.Projection(folder), Matcher(folder, settings.runtime)
    for each, entry in zip(ordered, entries, strict=True):
        record = manifest.surveys[number := numbers[id(each)]]
        if not len(_array(entry, "rows")):
            record.verdict, record.reason = "rejected", BLANK
            continue
        descriptors = np.array(list(map(projection, _tokens(entry), _array(entry, "seen"))))
        new = survey_map(partial(_array, entry), descriptors, each, number, record)
        if not len(new.keyframes.poses):
            record.verdict, record.reason = (
                "rejected",
                "it has no headings, and its images do not follow on from each other",
            )
            continue
        if store and (original := _original_of(new.nodes, store.nodes)) is not None:
            record.verdict, record.reason = "rejected", f"it is a copy of {manifest.surveys[original].name}"
            continue
        alone = place(new, with_covariances=False).store
        optics = Optics(each.view) if each.view and np.isfinite(new.keyframes.corners).any() else None
        store = link(
            store.extended(alone) if store else alone, optics, matcher, manifest.spacing, f"Linking {record.name}"
        )
        if len(store.thinned(settings.keyframes.looks, manifest.spacing).keyframes.poses) < len(store.keyframes.poses):
            store = place(store, with_covariances=False).store.thinned(settings.keyframes.looks, manifest.spacing)
    if not store:
        raise UserError(
            f"{labelled[0].survey.path} gives no keyframe, since {manifest.surveys[0].reason}: leave it out"
        )
    _finish(folder, manifest, store, matcher)


def remove(folder: Path, manifest: Manifest, number: int, base: Model) -> None:
    store = _reopen(base, folder).without(number)
    if not len(store.keyframes.poses):
        raise UserError(f"{manifest.surveys[number].name} is all that {base.path} has a map from: delete the model")
    del manifest.surveys[number]
    _finish(folder, manifest, store, Matcher(folder, manifest.settings.runtime))


def _reopen(base: Model, folder: Path) -> Store:
    for path in base.path.glob("*.onnx"):
        shutil.copyfile(path, folder / path.name)
    return Store.read(base) if base.manifest.format_version > 1 else store_of_format_1(base)


def _finish(folder: Path, manifest: Manifest, store: Store, matcher: Matcher) -> None:
    placement = place(store)
    judge(placement, manifest.surveys)
    keyframes, manifest.calibration = placement.store.keyframes, fit_calibration(placement)
    manifest.figures = {
        "keyframes": len(keyframes.poses),
        "with_depth": float(np.isfinite(keyframes.inverse_depths).mean()),
        "median_sigma_m": float(np.sqrt(np.median(keyframes.covariances[:, :2, :2].trace(axis1=1, axis2=2)) / 2)),
        "view_blur_m": max(manifest.spacing, _view_blur(keyframes, matcher)),
    }
    placement.store.save(folder)
    np.save(folder / "routes.npy", routes(placement))


def _original_of(new: Array, nodes: Array) -> int | None:
    """The survey that has the same labels and the same images, whatever its name and its clock."""
    for survey in np.flatnonzero(np.bincount(nodes["survey"]) == len(new)).tolist():
        old = nodes[nodes["survey"] == survey]
        if (
            abs(old["label"] - new["label"])[:, :2].max() < 0.05
            and abs(old["brightness"] - new["brightness"]).max() < 1
        ):
            return int(survey)
    return None


def _fit_projection(folder: Path, surveys: list[Array], first: Labelled) -> None:
    if not surveys:
        raise UserError(f"{first.survey.path} gives no keyframe, since {BLANK}: leave it out")
    share = WHITENING_GRIDS // len(surveys) + 1
    sample = [grid for tokens in surveys for grid in tokens[:: len(tokens) // share + 1]]
    graphs.write_matching(folder, *graphs.fit_projection(sample))


def _array(entry: Path, name: str) -> Array:
    return np.asarray(np.load(entry / f"{name}.npy"))


def _tokens(entry: Path) -> Array:
    shape = len(_array(entry, "rows")), encoder.ROWS, encoder.COLUMNS, -1
    return np.memmap(entry / "tokens", np.float16, "r").reshape(shape)


def _view_blur(keyframes: Keyframes, matcher: Matcher) -> float:
    """How far the camera can move, along each axis, while its view stays much the same."""
    count, distances = len(keyframes.poses), [np.zeros(1)]
    for index in spread_over(count, 20):
        others = np.union1d(spread_over(count, 500), index)
        alike = others[matcher.grids(keyframes.descriptors[index], keyframes.descriptors, others)[0] > SAME_VIEW]
        distances.append(
            np.linalg.norm(keyframes.poses[alike[alike != index], :3] - keyframes.poses[index, :3], axis=1)
        )
    return float(np.median(np.concatenate(distances)))
