"""The default method on the demo lake, on surveys that training never saw."""

import math
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import column, command, refusal, rows, simulated, written

from lake_localizer import Localizer, open_survey
from lake_localizer.core.frame import Fix
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.core.pose import SECOND, Pose, wrap
from lake_localizer.core.settings import Runtime
from lake_localizer.localization.keyframes.encoder import IMAGE_SIZE
from lake_localizer.localization.model import Model
from lake_localizer.localization.sessions import Graph
from lake_localizer.localization.smoothing import smoothed
from lake_localizer.surveys.truth import reference_track


def errors(localizer, frames, truth):
    poses = np.array([localizer.update(frame).pose or [np.nan] * 4 for frame in frames])
    return np.linalg.norm(poses[:, :2] - truth[:, :2], axis=1)


def restamped(frames):
    return [replace(frame, stamp=number * SECOND) for number, frame in enumerate(frames)]


def test_a_held_out_season_is_tracked_with_an_honest_covariance(spring, spring_poses):
    table, truth = rows(spring_poses), spring[1]
    assert (
        ",".join(table[0])
        == "time,state,x,y,z,yaw,var_x,cov_xy,var_y,var_yaw,latitude,longitude,place,place_confidence,source"
    )
    offsets = np.column_stack([column(table, "x"), column(table, "y")]) - truth[:, :2]
    distances, tracking = np.hypot(*offsets.T), np.array([row["state"] == "tracking" for row in table])
    assert (np.isfinite(distances) == tracking).all() and tracking.mean() > 0.93
    assert np.nanmedian(distances) < 2 and np.nanmax(distances) < 6
    assert np.degrees(np.nanmedian(abs(wrap(column(table, "yaw") - truth[:, 3])))) < 5
    covariances = np.column_stack([column(table, k) for k in ("var_x", "cov_xy", "cov_xy", "var_y")]).reshape(-1, 2, 2)
    assert (
        np.mean(
            np.einsum("ni,nij,nj->n", offsets[tracking], np.linalg.inv(covariances[tracking]), offsets[tracking])
            < 5.991
        )
        > 0.85
    )


def test_only_the_camera_feeds_the_estimate(model, spring):
    frames = spring[0][:25]
    blind = [replace(frame, stamp=frame.stamp + 10**17, fix=Fix(1.0, 2.0), heading=0.0) for frame in frames]
    first, second = (
        [localizer.update(f).pose for f in part]
        for localizer, part in ((Localizer.load(model), frames), (Localizer.load(model), blind))
    )
    assert first == second and first[-1]


def test_exact_labels_give_decimetres_at_ten_hertz(tmp_path, lake):
    exact = simulated(tmp_path / "exact", season="spring", seed=5, laps=0.6, rate=0.5, gps_error=0, compass_error=0)
    command("train", exact, "--out", tmp_path / "model")
    localizer, survey = Localizer.load(tmp_path / "model"), open_survey(lake / "fast")
    truth = reference_track(survey, lake / "fast.truth.csv").to(localizer.model.map_frame).poses
    found = errors(localizer, survey.frames(), truth)
    assert np.isfinite(found[120:]).all() and np.median(found[-40:]) < 0.5


def test_going_backward_stopping_and_being_carried_off(model, spring):
    order = [*range(60, 20, -1), *[20] * 20, *range(140, 180)]
    frames, rng = [spring[0][i] for i in order], np.random.default_rng(0)
    for at in range(40, 60):  # a camera at rest still has noise
        pixels = frames[at].image.decode() + rng.normal(0, 3, (480, 704, 3))
        frames[at] = replace(frames[at], image=EncodedImage(to_jpeg(pixels.clip(0, 255).astype(np.uint8))))
    found = errors(Localizer.load(model), restamped(frames), spring[1][order])
    assert np.nanmax(found) < 6 and np.isfinite(found[30:60]).all() and np.isfinite(found[70:]).all()


@pytest.mark.parametrize("view", ["covered", "glare", "sky"])
def test_a_blind_camera_is_lost_within_five_seconds(lake, model, view):
    localizer, rng = Localizer.load(model), np.random.default_rng(0)
    frames = list(open_survey(lake / "fast").frames())
    assert [localizer.update(frame) for frame in frames[:160]][-1].pose
    clouds = cv2.resize(rng.normal(0, 25, (6, 8)), (704, 480), interpolation=cv2.INTER_CUBIC)[..., None]
    picture = {"covered": 6 + 0 * clouds, "glare": 252 + clouds / 3, "sky": np.array([220, 190, 160]) + clouds}[view]
    blind = (
        EncodedImage(to_jpeg((picture + rng.normal(0, 2, (480, 704, 3))).clip(0, 255).astype(np.uint8))) for _ in frames
    )
    states = [
        localizer.update(replace(frame, image=image)).state for frame, image in zip(frames[160:], blind, strict=False)
    ]
    assert set(states[50:]) == {"lost"}


def test_a_frozen_image_is_no_evidence(model, spring):
    localizer, frames = Localizer.load(model), spring[0][:80]
    frames[40:60] = [replace(frame, image=frames[39].image) for frame in frames[40:60]]
    estimates = [localizer.update(frame) for frame in frames]
    assert estimates[39].pose and {each.reason for each in estimates[40:60]} == {"frozen image"} and estimates[-1].pose
    localizer.reset()
    assert not [localizer.update(replace(frame, image=frames[0].image)) for frame in frames][-1].pose


def test_hindsight_places_the_first_frames_and_a_glare(model, spring):
    frames, truth = spring[0][:70], spring[1][:70]
    frames[40:43] = [
        replace(frame, image=EncodedImage(to_jpeg(np.full((480, 704), 255, np.uint8)))) for frame in frames[40:43]
    ]
    forward = errors(Localizer.load(model), frames, truth)
    again, estimates = zip(*smoothed(Localizer.load(model), frames), strict=True)
    assert np.isnan(forward[[0, 40, 41, 42]]).all() and np.isfinite(forward[45:]).all()
    assert [each.stamp for each in estimates] == [frame.stamp for frame in frames] == [frame.stamp for frame in again]
    assert all(each.pose for each in estimates) and estimates[41].source == "odometry"
    found = np.linalg.norm(np.array([each.pose for each in estimates])[:, :2] - truth[:, :2], axis=1)
    assert found.max() < np.nanmax(forward) + 0.7 and (found == forward)[np.isfinite(forward)].all()


def test_an_exact_map_gives_a_decimetre_in_its_season_and_a_few_in_winter(tmp_path, exact_model):
    for season, source, limit, tracked in (("summer", "fine", 0.12, 0.95), ("winter", "coarse", 0.5, 0.8)):
        localizer, survey = (
            Localizer.load(exact_model),
            open_survey(simulated(tmp_path / f"{season}2", season=season, seed=7, laps=0.45)),
        )
        truth = reference_track(survey, tmp_path / f"{season}2.truth.csv").to(localizer.model.map_frame).poses
        estimates = [localizer.update(frame) for frame in survey.frames()]
        found = np.hypot(*(np.array([each.pose or [np.nan] * 4 for each in estimates]) - truth)[:, :2].T)
        assert np.nanmedian(found) < limit and np.nanmax(found) < 3 and np.isfinite(found).mean() > tracked
        shown = [each for each in estimates if each.source == source]
        assert np.mean([each.source == "odometry" for each in estimates]) > 0.4  # looks are what takes the time
        assert len(shown) > 20 and np.median([len(each.matches) for each in shown if each.matches is not None]) > 5


def test_another_lake_is_not_tracked(tmp_path, model):
    localizer = Localizer.load(model)
    frames = open_survey(simulated(tmp_path / "other", lake=1, laps=0.4)).frames()
    assert np.mean([localizer.update(frame).pose is not None for frame in frames]) <= 0.01


def test_unusable_frames_are_lost_even_one_at_a_time(model, spring):
    localizer, frame = Localizer.load(model, single_frame=True), spring[0][30]
    assert math.dist(localizer.update(frame).pose[:2], spring[1][30, :2]) < 5
    spoiled = (
        replace(frame, mount=None),
        replace(frame, image=EncodedImage(b"")),
        replace(frame, lens=replace(frame.lens, fx=1500)),
    )
    assert [localizer.update(each).reason for each in spoiled] == ["no recent pan", "broken image", "another zoom"]


def test_a_wrong_seed_gives_way(model, spring):
    localizer = Localizer.load(model)
    localizer.reset(Pose(*spring[1][150]))
    found = errors(localizer, spring[0][:40], spring[1][:40])
    assert np.nanmax(found) < 6 and np.isfinite(found[-1])


def test_add_needs_no_old_bags_and_keeps_origin_and_projection(tmp_path, lake, model):
    copy = shutil.copytree(model, tmp_path / "model")
    assert "its GPS was" in command("train", lake / "spring", "--out", copy, "--add")
    old, new = Model(model), Model(copy)
    assert (
        new.map_frame == old.map_frame
        and new.manifest.checksums["projection.onnx"] == old.manifest.checksums["projection.onnx"]
    )
    assert [survey.name for survey in new.manifest.surveys] == ["summer", "autumn", "spring"] and len(new.poses) > len(
        old.poses
    )
    assert "twice" in refusal("train", lake / "spring", "--out", copy, "--add")


def test_what_training_fixed_cannot_be_changed(tmp_path, lake, model):
    config = written(tmp_path / "a.yaml", "origin: [49, 6]")
    assert "training fixed origin" in refusal(
        "localize", model, lake / "fast", "--out", tmp_path / "a.csv", "--config", config
    )


def test_the_encoder_is_dinov2_as_transformers_computes_it(lake, model):
    import torch
    from transformers import Dinov2Model

    settings = Model(model).manifest.settings.keyframes
    dino = Dinov2Model.from_pretrained(settings.weights, num_hidden_layers=settings.blocks, local_files_only=True)
    pixels = next(open_survey(lake / "spring").frames([20])).image.decode(IMAGE_SIZE)
    scaled = (pixels[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        expected = dino(torch.tensor(scaled.transpose(2, 0, 1)[None]).float()).last_hidden_state[0, 1:].numpy()
    tokens = Graph(model / "encoder.onnx", Runtime())(pixels)
    assert np.abs(tokens.reshape(expected.shape) - expected).max() < 1e-3 * np.abs(expected).max()


def test_the_default_method_trains_without_torch(tmp_path, lake):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "accelerate"]))
from lake_localizer.cli.main import main
sys.argv[1:] = ["train", {str(lake / "fast")!r}, "--out", "model"]
main()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(Model(tmp_path / "model").poses) > 3


@pytest.mark.parametrize("files", [{}, {"config.json": "{}", "model.safetensors": "not weights"}])
def test_a_folder_without_weights_is_refused(tmp_path, lake, files):
    (tmp_path / "weights").mkdir()
    for name, text in files.items():
        written(tmp_path / "weights" / name, text)
    config = written(tmp_path / "a.yaml", "keyframes: {weights: weights}")
    assert "cannot load the weights" in refusal("train", lake / "fast", "--out", tmp_path / "model", "--config", config)


def test_a_copied_model_runs_without_torch_or_network(tmp_path, lake, model):
    shutil.copytree(model, tmp_path / "copy")
    script = f"""
import socket, sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "huggingface_hub", "onnx", "rclpy"]))
socket.socket.connect = None
from lake_localizer import Localizer, open_survey
localizer = Localizer.load("copy")
print([localizer.update(frame).state for frame in open_survey({str(lake / "spring")!r}).frames(range(20))][-1])
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == "tracking\n"


def test_a_northing_and_a_yaw_near_pi_survive_a_model(tmp_path, spring):
    poses = [(296_869.351 + 100 * n, 5_442_295.05, (-1) ** n * 3.1405) for n in range(4)]
    (survey := tmp_path / "survey").mkdir()
    for number in range(4):
        (survey / f"{number}.jpg").write_bytes(spring[0][50 * number].image.compressed())
    lines = "".join(f"{n}.jpg,{n},{x},{y},{yaw}\n" for n, (x, y, yaw) in enumerate(poses))
    written(survey / "poses.csv", f"image,time,x,y,yaw\n{lines}")
    command("train", survey, "--out", tmp_path / "model")
    command("localize", tmp_path / "model", survey, "--single-frame", "--out", tmp_path / "found.csv")
    found = np.column_stack([column(rows(tmp_path / "found.csv"), name) for name in ("x", "y", "yaw")])
    assert np.abs(found - poses).max() < 1e-3
