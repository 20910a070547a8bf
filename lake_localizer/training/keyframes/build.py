"""Build a `keyframes` model, or add to one: encode each survey, then align it with the map so far."""

import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.pose import Array
from lake_localizer.core.progress import progress
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes import encoder
from lake_localizer.localization.keyframes.matcher import Matcher
from lake_localizer.localization.keyframes.search import spread_over
from lake_localizer.localization.model import Manifest, Model, checksum
from lake_localizer.training.cache import Cache, fingerprint
from lake_localizer.training.keyframes import graphs
from lake_localizer.training.keyframes.alignment import align
from lake_localizer.training.keyframes.encoding import encode_survey
from lake_localizer.training.keyframes.growing_map import GrowingMap
from lake_localizer.training.labels import Labelled

WHITENING_GRIDS = 1500
SAME_VIEW = 0.3  # cosine


def build(folder: Path, manifest: Manifest, labelled: list[Labelled], cache: Cache, base: Model | None) -> None:
    """Fill the folder, and complete the manifest, whose last surveys are those of `labelled`."""
    cv2.setNumThreads(1)
    settings = manifest.settings
    if base:
        for path in base.path.glob("*.onnx"):
            shutil.copyfile(path, folder / path.name)
    else:
        graphs.write_encoder(folder, settings.keyframes, _sample_images(labelled[0]))
    graph, weights = encoder.open_encoder(folder, settings.runtime), checksum(folder / encoder.INT8_GRAPH)
    entries = [
        cache.entry(
            partial(encode_survey, each, manifest.spacing, graph),
            *(fingerprint(each.survey), each.cameras.tobytes(), each.view, manifest.spacing, weights),
        )
        for each in labelled
    ]
    if not base:
        share = WHITENING_GRIDS // len(entries) + 1
        sample = [grid for tokens in map(_tokens, entries) for grid in tokens[:: len(tokens) // share + 1]]
        graphs.write_matching(folder, *graphs.fit_projection(sample))

    keyframes = GrowingMap.read(base.array) if base else None
    projection, matcher = encoder.Projection(folder), Matcher(folder, settings.runtime)
    first = len(manifest.surveys) - len(labelled)
    for number, (each, entry) in enumerate(progress(list(zip(labelled, entries, strict=True)), "Aligning"), first):
        new = _keyframes_of(entry, each, number, projection)
        if keyframes:
            has_yaws = np.isfinite(new.poses[:, 3]).all() and np.isfinite(keyframes.poses[:, 3]).all()
            lens = each.view if each.survey.reference().lens and has_yaws else None
            optics = [Optics(lens, tilt) if lens else None for tilt in np.load(entry / "tilts.npy")]
            aligned = align(keyframes, new, optics, matcher, manifest.spacing)
            manifest.surveys[number].figures = aligned.figures
            new = aligned.old.joined(aligned.new).thinned(settings.keyframes.looks, manifest.spacing)
        keyframes = new
    assert keyframes
    _assess(keyframes, manifest)
    manifest.figures["view_blur_m"] = max(manifest.spacing, _view_blur(keyframes, matcher))
    keyframes.save(folder)


def _sample_images(labelled: Labelled) -> list[Array]:
    images = []
    for frame in labelled.frames(np.arange(len(labelled.numbers))[:3]):
        with suppress(Unusable):
            images.append(frame.image.decode(encoder.IMAGE_SIZE))
    return images or [np.zeros((*encoder.IMAGE_SIZE[::-1], 3), np.uint8)]


def _tokens(entry: Path) -> Array:
    count = len(np.load(entry / "stamps.npy"))
    return np.memmap(entry / "tokens", np.float16, "r").reshape(count, encoder.ROWS, encoder.COLUMNS, -1)


def _keyframes_of(entry: Path, labelled: Labelled, number: int, projection: encoder.Projection) -> GrowingMap:
    poses, settings = np.load(entry / "poses.npy"), labelled.survey.settings
    sigmas = (settings.gps.sigma_m, np.radians(settings.compass.sigma_deg))
    return GrowingMap.read(
        lambda name: np.load(entry / f"{name}.npy"),
        descriptors=np.array(list(map(projection, _tokens(entry), np.load(entry / "seen.npy")))),
        # Listed poses are taken as exact, until another survey shows otherwise.
        label_sigmas=np.tile(sigmas if labelled.survey.reference().sensors else (0.0, 0.0), (len(poses), 1)),
        recorded=poses.copy(),
        surveys=np.full(len(poses), number),
        votes=np.ones(len(poses), int),
        likeness=np.zeros(len(poses)),
    )


def _view_blur(keyframes: GrowingMap, matcher: Matcher) -> float:
    """How far the camera can move, along each axis, while its view stays much the same."""
    count, distances = len(keyframes.poses), [np.zeros(1)]
    for index in spread_over(count, 20):
        others = np.union1d(spread_over(count, 500), index)
        alike = others[matcher.grids(keyframes.descriptors[index], keyframes.descriptors, others)[0] > SAME_VIEW]
        distances.append(
            np.linalg.norm(keyframes.poses[alike[alike != index], :3] - keyframes.poses[index, :3], axis=1)
        )
    return float(np.median(np.concatenate(distances)))


def _assess(keyframes: GrowingMap, manifest: Manifest) -> None:
    """Set the uncertainties from how well the surveys agreed, each being new to the map that it was compared with."""
    compared = [survey.figures for survey in manifest.surveys if "label_sigma_m" in survey.figures]
    manifest.figures = {"keyframes": len(keyframes.poses), "with_depth": float(np.isfinite(keyframes.nearness).mean())}
    if not compared:
        return
    shares = [figures["matched"] for figures in compared]
    sigmas = np.sqrt(np.average([[f["label_sigma_m"] ** 2, f["label_sigma_rad"] ** 2] for f in compared], 0, shares))
    joined = keyframes.votes > 1
    keyframes.label_sigmas[joined] = sigmas / np.sqrt(keyframes.votes[joined, None])
    keyframes.label_sigmas[~joined] = np.maximum(keyframes.label_sigmas[~joined], sigmas)
    manifest.figures["fit_variance_ratio"] = float(np.average([f["fit_variance_ratio"] for f in compared], 0, shares))
    moves = keyframes.poses - keyframes.recorded
    for number, survey in enumerate(manifest.surveys):
        if (own := joined & (keyframes.surveys == number)).any():
            survey.figures["gps_off_m"] = float(np.median(np.hypot(*moves[own, :2].T)))
            survey.figures["compass_off_deg"] = float(np.median(abs(np.angle(np.exp(1j * moves[own, 3]), deg=True))))
