"""The CaffeNets at their published width, on a held-out survey: python benchmarks/papers.py WORK"""

import argparse
from pathlib import Path

import numpy as np
from common import ROOT, Inputs, heading, row, run
from ruamel.yaml import YAML

from lake_localizer import Localizer, open_survey
from lake_localizer.studies.pose import APPROACHES
from lake_localizer.surveys.pose_table import PoseTable

LENGTH = 300


def errors(model: Path, survey: Path) -> tuple[np.ndarray, np.ndarray]:
    """Metres from the truth: of the network's answer for each frame on its own, and of the mean label."""
    localizer = Localizer.load(model, single_frame=True)
    truth = PoseTable(survey.with_suffix(".truth.csv")).track().to(localizer.model.map_frame).poses[:, :2]
    answers = np.array([localizer.update(frame).pose[:2] for frame in open_survey(survey).frames()])
    return np.hypot(*(answers - truth).T), np.hypot(*(localizer.model.poses[:, :2].mean(0) - truth).T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where inputs are kept between runs")
    inputs, yaml = Inputs(parser.parse_args().work), YAML(typ="safe")
    surveys, held_out = inputs.seen(LENGTH), inputs.lap("summer", LENGTH)
    settings, config = yaml.load(ROOT / "config/full_width.yaml"), inputs.folder / "full_width.yaml"
    heading("Network", "Training", "Median error", "Mean error", "The mean label's")
    for method, approach in (("place-cnn", None), *(("pose-cnn", each) for each in APPROACHES)):
        model = inputs.folder / f"full_{approach or 'classifier'}"
        if approach:
            source = "full_classifier" if approach == "from_classifier" else None
            settings["pose_cnn"] |= {"approach": approach, "classifier": source}
        yaml.dump(settings, config)
        seconds, memory = run("train", *surveys, "--method", method, "--config", config, "--out", model, "--overwrite")
        ours, constant = errors(model, held_out)
        metres = (f"{each:.1f} m" for each in (np.median(ours), ours.mean(), constant.mean()))
        row(f"`{method}`" + f", `{approach}`" * bool(approach), f"{seconds / 60:.0f} min, {memory:.0f} MB", *metres)


if __name__ == "__main__":
    main()
