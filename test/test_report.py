import math
import re
import shutil

import numpy as np
import pytest
from helpers import command, metrics, refusal

from lake_localizer.core.estimate import Estimate
from lake_localizer.core.places import name_of, place_of
from lake_localizer.core.pose import Mount, Pose
from lake_localizer.core.track import Track
from lake_localizer.evaluation.metrics import Scored
from lake_localizer.evaluation.run import Run
from lake_localizer.localization.model import Model


def test_metrics_of_known_offsets(model):
    north, loaded = math.pi / 2 + 0.01, Model(model)
    answers = [Pose(1, 1, 0, north), Pose(1, 4, 0, north), Pose(-11, 1, 0, north), None]
    estimates = [
        Estimate(i, pose, np.eye(3), name_of(place_of(pose)) if pose else "", mount=Mount())
        for i, pose in enumerate(answers)
    ]
    scored = Scored(
        Run("model", loaded.map_frame, estimates, loaded.settings()),
        Track(np.arange(4), np.tile([1, 1, 0, north], (4, 1)), loaded.map_frame),
    )
    assert (scored.along[1], scored.across[2]) == pytest.approx((3, 12), abs=0.01)
    expected = {
        "tracking": 0.75,
        "wrong": 0.25,
        "median_m": 3,
        "place_exact": 0.25,
        "place_within_one": 0.5,
        "in_95_ellipse": 0.3333,
    }
    assert {key: scored.metrics()[key] for key in expected} == expected


def test_a_report_of_two_models_against_true_poses(tmp_path, lake, model):
    odd = shutil.copytree(model, tmp_path / "<img src=x> $\\bad{$")
    out = tmp_path / "report"
    command("evaluate", model, odd, "--survey", lake / "fast", "--reference", lake / "fast.truth.csv", "--out", out)
    page, found = (out / "report.html").read_text(), metrics(out)
    assert found["measure"] == "error" and found["simulated"] and list(found["models"]) == ["model", odd.name]
    assert "<img src=x>" not in page and "&lt;img src=x&gt;" in page and 'caution">' not in page
    assert all(source.startswith("data:image/") for source in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert {path.stem for path in out.glob("*.pdf")} == {"lake", "over_time", "distribution", "timing"}
    estimate, reference = np.loadtxt(out / "estimate.tum"), np.loadtxt(out / "reference.tum")
    paired = reference[np.searchsorted(reference[:, 0], estimate[:, 0])]
    distance = np.median(np.linalg.norm(estimate[:, 1:4] - paired[:, 1:4], axis=1))
    assert estimate.shape[1] == 8 and distance == pytest.approx(found["models"]["model"]["median_m"], abs=1e-3)


def test_against_gps_it_says_so_and_flags_what_flatters(tmp_path, lake, model):
    command("evaluate", model, "--survey", lake / "summer", "--use", "gps", "--out", tmp_path / "report")
    text = re.sub(r'"data:[^"]*"', "", (tmp_path / "report/report.html").read_text())
    assert "Median distance to GPS" in text and "error" not in text.lower()
    assert "overlaps the training survey summer" in text and "it used the gps" in text


def test_true_poses_of_another_survey_are_refused(tmp_path, lake, model):
    words = (
        "evaluate",
        model,
        "--survey",
        lake / "fast",
        "--reference",
        lake / "summer.truth.csv",
        "--out",
        tmp_path / "report",
    )
    assert "no pose at the time of any frame" in refusal(*words)
