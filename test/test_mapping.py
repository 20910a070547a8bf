"""Maps of the demo lake, from real bags."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import column, command, refusal, rows, simulated

from lake_localizer import open_survey
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.core.settings import Settings
from lake_localizer.geometry.lens import KINGFISHER_LENS
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.localization.model import Model, checksum
from lake_localizer.simulation.camera import EYE_HEIGHT
from lake_localizer.surveys.truth import reference_track
from lake_localizer.training import labels
from lake_localizer.training.train import add, remove, train

EXACT = {"gps_error": 0, "compass_error": 0, "rate": 1 / 3, "laps": 0.5}


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exact")
    return [simulated(folder / f"<b>{seed}", seed=seed, **EXACT) for seed in (1, 2, 3)]


@pytest.fixture(scope="module")
def pair(tmp_path_factory, exact):
    train(exact[:2], out := tmp_path_factory.mktemp("pair") / "model", Settings())
    return out


def added(monkeypatch, pair, paths, out, spoil=lambda labelled: None):
    def read(*arguments, **options):
        labelled, frame = labels.read_labels(*arguments, **options)
        spoil(labelled[-1])
        return labelled, frame

    monkeypatch.setattr("lake_localizer.training.train.read_labels", read)
    add(paths, shutil.copytree(pair, out))
    return Model(out)


def errors(model, number, path):
    """Of a survey's keyframes, against its true poses."""
    survey, own = open_survey(path), model.array("surveys") == number
    truth = reference_track(survey, path.with_name(f"{path.name}.truth.csv")).to(model.map_frame)
    frames = np.searchsorted(truth.stamps, model.array("graph_nodes")["stamp"][model.array("nodes")[own]])
    cameras = [
        frame.mount.camera_pose(truth.poses[at]) for at, frame in zip(frames, survey.frames(frames), strict=True)
    ]
    return np.hypot(*(model.poses[own] - cameras)[:, :2].T)


def test_a_survey_that_is_far_off_is_named_and_put_right_and_can_be_removed(tmp_path, monkeypatch, exact, pair):
    def spoil(labelled):
        labelled.cameras += (12, 0, 0, np.radians(6))
        labelled.cameras[10:20, 1] += 60

    model = added(monkeypatch, pair, exact[2:], tmp_path / "model", spoil)
    assert max(errors(model, number, path).max() for number, path in enumerate(exact)) < 0.5
    summary = json.loads(command("inspect", model.path, "--json"))
    assert [survey["verdict"] for survey in summary["surveys"]] == ["good", "good", "corrected"]
    assert (
        summary["surveys"][2]["gps_off_m"] == pytest.approx(12, abs=0.3) and "12.0 m" in summary["surveys"][2]["reason"]
    )
    assert summary["surveys"][2]["compass_bias_deg"] == pytest.approx(6, abs=0.5)
    assert [(lens["fx"], len(lens["surveys"])) for lens in summary["lenses"]] == [(KINGFISHER_LENS.fx, 3)]

    assert "Open" in command("inspect", model.path, "--out", tmp_path / "page")
    page = (tmp_path / "page/index.html").read_text()
    assert "&lt;b&gt;3" in page and "<b>3" not in page and page.count("data:image/png") == 2

    assert "choose from" in refusal("train", "--out", model.path, "--remove", "nothing")
    command("train", "--out", model.path, "--remove", "<b>3")
    assert Model(model.path).manifest == Model(pair).manifest


def test_the_order_of_the_surveys_does_not_matter(tmp_path, exact, pair):
    train(exact[1::-1], tmp_path / "model", Settings())
    assert np.abs(Model(tmp_path / "model").poses - Model(pair).poses).max() < 1e-3


def test_a_copy_and_a_blind_camera_are_rejected_and_change_nothing(tmp_path, monkeypatch, exact, pair):
    def blind(labelled):
        rng, frames = np.random.default_rng(0), labelled.frames
        noise = (EncodedImage(to_jpeg(rng.integers(100, 156, (480, 704), np.uint8))) for _ in labelled.numbers)
        labelled.frames = lambda rows: (replace(frame, image=next(noise)) for frame in frames(rows))

    model = added(
        monkeypatch, pair, [shutil.copytree(exact[0], tmp_path / "copy"), exact[2]], tmp_path / "model", blind
    )
    assert [survey.verdict for survey in model.manifest.surveys] == ["good", "good", "rejected", "rejected"]
    assert "copy of <b>1" in model.manifest.surveys[2].reason and (model.poses == Model(pair).poses).all()
    assert [survey.name for survey in remove("copy", model.path).surveys] == ["<b>1", "<b>2", "<b>3"]


def test_a_survey_that_matches_nothing_stays_with_its_own_uncertainty(tmp_path, monkeypatch, pair):
    stranger = simulated(tmp_path / "stranger", lake=1, season="winter", laps=0.3, rate=1 / 3)
    model = added(monkeypatch, pair, [stranger], tmp_path / "model")
    own, variances = model.array("surveys") == 2, model.array("covariances")[:, 0, 0]
    assert own.sum() > 0.7 * open_survey(stranger).frame_count and model.manifest.surveys[2].verdict == "good"
    assert np.abs(model.poses[~own] - Model(pair).poses).max() < 0.02
    assert variances[own].min() > 9 * np.median(variances[~own])


def test_a_stretch_without_fixes_is_a_hole(tmp_path, monkeypatch, exact):
    def read(*arguments, **options):
        (labelled,), frame = labels.read_labels(*arguments, **options)
        kept = np.r_[:20, 45:65]
        return [
            replace(labelled, **{name: getattr(labelled, name)[kept] for name in ("numbers", "stamps", "cameras")})
        ], frame

    monkeypatch.setattr("lake_localizer.training.train.read_labels", read)
    train(exact[:1], tmp_path / "model", Settings())
    (hole,) = json.loads(command("inspect", tmp_path / "model", "--json"))["holes"]
    assert hole["length_m"] == pytest.approx(23, abs=5)
    assert "delete the model" in refusal("train", "--out", tmp_path / "model", "--remove", "<b>1")


@pytest.mark.parametrize("water", [{"waves": 3}, {"calm": True}], ids=["waves", "calm"])
def test_waves_and_reflections_do_no_harm(tmp_path, monkeypatch, pair, water):
    path = simulated(tmp_path / "survey", **EXACT | {"seed": 4, "gps_error": 1.5, "compass_error": 3} | water)
    model = added(monkeypatch, pair, [path], tmp_path / "model")
    assert np.median(errors(model, 2, path)) < 0.15
    keyframes, heights = KeyframeMap.read(model.array), []
    for view in np.flatnonzero(keyframes.surveys == 2):
        points, _ = keyframes.corner_points(view, Optics(KINGFISHER_LENS))
        heights += (points.directions[:, 2] / points.inverse_depths).tolist()
    assert len(heights) > 4000 and np.mean(np.array(heights) < -EYE_HEIGHT) < 0.01


def test_a_lens_is_estimated_and_a_wrong_one_is_named(tmp_path, monkeypatch, exact, pair):
    def without(labelled):
        frames, labelled.survey.reference().lens = labelled.survey.frames, lens
        labelled.survey.frames = lambda numbers: (replace(frame, lens=lens) for frame in frames(numbers))

    lens = None
    record = added(monkeypatch, pair, exact[2:], tmp_path / "none", without).manifest.surveys[2]
    assert record.lens_estimated and record.lens == KINGFISHER_LENS and record.figures["matched"] > 0.9
    lens = replace(KINGFISHER_LENS, fx=620, fy=564)
    record = added(monkeypatch, pair, exact[2:], tmp_path / "wrong", without).manifest.surveys[2]
    assert "calibrate the camera again" in record.reason
    assert not any("calibrate" in survey.reason for survey in Model(pair).manifest.surveys)


def as_format_1(source, out):
    """The files that release 0.1.0 wrote, and no others."""
    model, count = Model(source), len(Model(source).poses)
    out.mkdir()
    for path in source.glob("*.onnx"):
        shutil.copy(path, out)
    arrays = {
        name: model.array(name)
        for name in ("poses", "descriptors", "surveys", "likeness", "thumbnails", "thumbnail_offsets")
    }
    points = model.array("points").astype(float)
    points[..., 2] /= model.array("scales")[:, None]
    arrays |= {"points": points.astype(np.float16), "recorded": model.poses, "votes": np.full(count, 2)}
    for name, values in (arrays | {"label_sigmas": np.tile([0.05, 0.003], (count, 1))}).items():
        np.save(out / f"{name}.npy", values)
    manifest = json.loads((source / "model.json").read_text())
    del manifest["view"], manifest["calibration"]
    manifest["surveys"] = [
        {key: each[key] for key in ("name", "spans", "frames", "labelled")} for each in manifest["surveys"]
    ]
    manifest |= {"format_version": 1, "checksums": {path.name: checksum(path) for path in out.iterdir()}}
    (out / "model.json").write_text(json.dumps(manifest))
    (out / ".lake_localizer").write_text("\n".join(["model", *(path.name for path in out.iterdir())]))
    return out


def test_a_model_of_format_1_localizes_and_takes_and_gives_back_a_survey(tmp_path, exact, pair):
    old, truth = as_format_1(pair, tmp_path / "old"), reference_track(open_survey(exact[2]), None)

    def localized():
        command("localize", old, exact[2], "--out", tmp_path / "a.csv")
        table = rows(tmp_path / "a.csv")
        offsets = (
            np.column_stack([column(table, "x"), column(table, "y")]) - truth.to(Model(old).map_frame).poses[:, :2]
        )
        assert np.isfinite(offsets[:, 0]).mean() > 0.9 and np.nanmedian(np.hypot(*offsets.T)) < 0.3
        return {row["source"] for row in table}

    assert "fine" not in localized() and "format 1" in command("inspect", old, "--out", tmp_path / "page")
    before = Model(old).poses
    assert add(exact[2:], old).surveys[2].figures["matched"] > 0.8
    assert Model(old).manifest.format_version == 2 and "fine" in localized()
    remove("<b>3", old)
    assert np.abs(Model(old).poses - before).max() < 1e-6
