"""The accuracy table of docs/figures.md: python benchmarks/accuracy.py WORK [--data DIR]"""

import argparse
import json
from pathlib import Path

import numpy as np
from common import QUICK, SEEN_SEASONS, heading, row, run, simulated, trained
from scipy.cluster.vq import kmeans2, vq

from lake_localizer import Localizer, open_survey
from lake_localizer.localization.keyframes.encoder import IMAGE_SIZE
from lake_localizer.surveys.truth import reference_track

METHODS = ("keyframes", "place-cnn", "pose-cnn", "surf-cnn")
PUBLIC_STEPS = 600  # these sets have only a few hundred images


def vlad_errors(model: Path, mapped: list[Path], survey: Path, truth: Path | None) -> np.ndarray:
    """AnyLoc's recipe on our own tokens: 32 centres, residuals normalized per centre, the nearest image's pose."""
    localizer, known, poses = Localizer.load(model), [], []

    def unit(rows: np.ndarray) -> np.ndarray:
        return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-9)

    def tokens(frame) -> np.ndarray:
        return unit(localizer.method.encoder(frame.image.decode(IMAGE_SIZE)).reshape(-1, 384))

    for each in (open_survey(path, training=True) for path in mapped):
        reference = each.reference()
        numbers = np.flatnonzero(reference.camera.known)[:: max(1, each.frame_count // 250)]
        known += [tokens(frame) for frame in each.frames(numbers.tolist())]
        poses.append(reference.base.to(localizer.model.map_frame).poses[numbers])
    centres = kmeans2(np.concatenate(known)[:: len(known) // 100 + 1], 32, minit="++", seed=0)[0]

    def vlad(grid: np.ndarray) -> np.ndarray:
        nearest = vq(grid, centres)[0]
        return unit(unit(np.eye(32, dtype=np.float32)[nearest].T @ (grid - centres[nearest])).ravel())

    database, queries = np.array([vlad(grid) for grid in known]), open_survey(survey)
    best = [(database @ vlad(tokens(frame))).argmax() for frame in queries.frames()]
    true = reference_track(queries, truth).to(localizer.model.map_frame).poses
    return np.linalg.norm(np.concatenate(poses)[best, :3] - true[:, :3], axis=1)


def cell(errors: np.ndarray, frames: int, in_metres: bool) -> str:
    if not in_metres:
        return f"{(errors <= 2).sum() / frames:.2f}"
    answered = f" ({len(errors) / frames:.0%})" if len(errors) < frames else ""
    return f"{np.median(errors):.2f} m{answered}" if len(errors) else "lost"


def compare(
    work: Path, title: str, name: str, mapped: list[Path], survey: Path, truth: Path | None, tracked: bool
) -> None:
    steps = [] if name == "lake" else ["--iterations", PUBLIC_STEPS]
    models = [
        trained(
            work / name / method,
            *mapped,
            "--method",
            method,
            *([] if method == "keyframes" else ["--config", QUICK, *steps]),
        )
        for method in METHODS
    ]
    out, in_metres = work / "report", name in ("lake", "redkitchen")
    options = [*(["--reference", truth] if truth else []), *([] if tracked else ["--single-frame"])]
    run("evaluate", *models, "--survey", survey, "--out", out, *options)
    reference, cells = np.loadtxt(out / "reference.tum"), []
    for number, figures in enumerate(json.loads((out / "metrics.json").read_text())["models"].values(), 1):
        lines = (out / ("estimate.tum" if number == 1 else f"estimate-{number}.tum")).read_text().split()
        poses = np.array(lines, float).reshape(-1, 8)
        errors = np.linalg.norm(poses[:, 1:4] - reference[np.searchsorted(reference[:, 0], poses[:, 0]), 1:4], axis=1)
        cells.append(cell(errors, figures["frames"], in_metres))
    baseline = "–" if tracked else cell(vlad_errors(models[0], mapped, survey, truth), len(reference), in_metres)
    row(title, *cells, baseline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where surveys and models are kept between runs")
    parser.add_argument("--data", type=Path, help="the public sets; without it, only the demo lake")
    arguments = parser.parse_args()
    work, data = arguments.work, arguments.data
    heading("", *METHODS, "VLAD")
    seen = [simulated(work / f"{season}{seed}", season=season, seed=seed) for seed in (1, 2) for season in SEEN_SEASONS]
    for season, tracked in (("summer", False), ("winter", False), ("winter", True)):
        survey, title = simulated(work / f"{season}9", season=season, seed=9), f"Demo lake (simulated), {season}"
        compare(work, title + ", tracked" * tracked, "lake", seen, survey, work / f"{season}9.truth.csv", tracked)
    if not data:
        return
    for title, place, mapped, queries in (
        ("Stromovka, summer map, winter queries", "stromovka", "summer", "winter"),
        ("Stromovka, winter map, summer queries", "stromovka", "winter", "summer"),
        ("Stromovka, winter walk, tracked", "stromovka", "summer", "winter_walk"),
        ("Gardens Point, day map, night queries", "gardens_point", "day_right", "night_right"),
        ("Gardens Point, night walk, tracked", "gardens_point", "day_right", "night_walk"),
    ):
        truth = data / place / f"{queries}.truth.csv" if (walk := queries.endswith("walk")) else None
        compare(work, title, f"{place}-{mapped}", [data / place / mapped], data / place / queries, truth, walk)
    scene = data / "seven_scenes/redkitchen"
    compare(work, "RedKitchen", "redkitchen", [scene], scene, None, False)


if __name__ == "__main__":
    main()
