"""The papers' networks, their training loop and their studies."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import COMMAND, column, command, metrics, refusal, rows, simulated, written

from lake_localizer import Localizer, open_survey
from lake_localizer.core.errors import UserError
from lake_localizer.core.settings import Settings
from lake_localizer.localization.model import Model
from lake_localizer.localization.network_inputs import descriptors
from lake_localizer.studies.pose import error_figures
from lake_localizer.studies.prototypes import Distances
from lake_localizer.training.networks import selection
from lake_localizer.training.networks.build import pose_task, weights_of
from lake_localizer.training.networks.caffenet import CAFFE_WEIGHTS, CaffeNet, LocalResponseNorm
from lake_localizer.training.networks.samples import Samples
from lake_localizer.training.networks.surfcnn import SurfNet
from lake_localizer.training.networks.tasks import PlaceTask, PoseTask
from lake_localizer.training.train import train

QUICK = Path(__file__).parents[1] / "config/quick.yaml"
TINY = """
place_cnn: &tiny {width: 0.1, image_size: 67, iterations: 40}
pose_cnn: *tiny
surf_cnn: {detector: sift, filters: [8, 8, 8, 8, 8], hidden: 8, iterations: 20}
"""


def samples_at(xs):
    cameras = np.column_stack([xs, np.zeros((len(xs), 3))]).astype(float)
    return Samples([], np.zeros(len(xs), int), np.arange(len(xs)), cameras)


def share_tracked(model, survey):
    localizer = Localizer.load(model)
    return np.mean([localizer.update(frame).pose is not None for frame in open_survey(survey).frames()])


def test_caffenet_is_as_published():
    network = CaffeNet(Settings().place_cnn, 1000, CAFFE_WEIGHTS)
    assert sum(parameter.numel() for parameter in network.parameters()) == 60_965_224
    shapes = [tuple(maps.shape[1:3]) for maps in network.responses(torch.zeros(1, 227, 227, 3))]
    assert shapes == [(96, 55), (256, 27), (384, 13), (384, 13), (256, 13), (256, 6)]


def test_our_normalization_is_the_usual_one():
    maps = torch.rand(2, 9, 4, 4, generator=torch.Generator().manual_seed(0)) * 300
    assert torch.allclose(LocalResponseNorm(9)(maps), torch.nn.functional.local_response_norm(maps, 5), rtol=1e-4)


def test_surfcnn_has_13_million_parameters():
    assert round(sum(parameter.numel() for parameter in SurfNet(Settings().surf_cnn).parameters()) / 1e6) == 13


def test_the_papers_rates_and_labels():
    samples = samples_at([0, 40])
    pose, place = PoseTask(Settings().pose_cnn, samples), PlaceTask(Settings().place_cnn, samples)
    assert [pose.rates(f"{layer}.weight") for layer in ("conv1", "conv2", "fc8")] == [
        (1e-3, 1e-3),
        (5e-4, 5e-4),
        (5e-4, 2.5e-6),
    ]
    assert [pose.rate_factor(step) for step in (24_999, 25_000, 149_999)] == [1, 0.5, 1 / 32]
    assert len({place.rate_factor(step) for step in range(0, 300_000, 1000)}) == 11
    assert pose.labels(np.array([[1, 2, 0, np.pi / 2]]))[0] == pytest.approx([1, 2, 1, 12])
    assert pose.targets(samples.cameras).tolist()[0] == pytest.approx([-(2**0.5), 0, -(2**0.5), 0])


def test_idling_at_the_dock_starves_the_papers_class_rule_but_not_ours():
    samples = samples_at([0.1] * 2000 + list(np.arange(0, 100, 0.1)))
    assert len(selection.classes_of(selection.balanced(samples, "paper"))) == 1
    covered = selection.balanced(samples, "covered")
    assert len(selection.classes_of(covered)) == 40 and (covered.cameras[:, 0] < 2.5).sum() <= 100


@pytest.mark.parametrize(("detector", "length"), [("surf", 64), ("sift", 128)])
def test_descriptors_are_the_strongest_first_and_padded(lake, detector, length):
    image = next(open_survey(lake / "summer").frames()).image
    few, many = (
        descriptors(image, Settings().surf_cnn.model_copy(update={"detector": detector, "features": n}))
        for n in (20, 10_000)
    )
    assert few.shape == (20, length) and few.any(1).all() and (few[:10] == many[:10]).all() and not many[-1].any()


def test_the_studies_measures():
    assert error_figures(np.zeros((2, 4)), np.array([[3.0, 4, 0, 0], [-3, -4, 0, 0]])) == [12.5, 2.5, 3, 4, 5]
    distances = Distances(np.array([[0.1, 0.4, 0.4], [0.2, 0.2, 0.1], [0.9, 0.3, 0.1]]), np.arange(3))
    assert distances.ratio() == pytest.approx(3.5) and distances.among(np.array([1, 2])).ratio() == pytest.approx(
        0.2 / 0.15
    )


@pytest.mark.parametrize("mixed_precision", [True, False])
def test_both_caffenets_learn_the_lake(tmp_path, lake, mixed_precision):
    if mixed_precision and not (torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported()):
        pytest.skip("this machine trains only in float32")
    config = written(tmp_path / "a.yaml", f"{QUICK.read_text()}training: {{mixed_precision: {mixed_precision}}}")
    # Held to AVX2, float32 rounds as on the CPUs that have no bfloat16.
    limits = {} if mixed_precision else {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
    for method in ("place-cnn", "pose-cnn"):
        said = command(
            "train",
            lake / "summer",
            lake / "autumn",
            "--method",
            method,
            "--config",
            config,
            "--iterations",
            700,
            "--out",
            tmp_path / method,
            env=os.environ | limits,
        )
        assert "This takes about" in said and (tmp_path / method / "loss.pdf").exists()
    words = "--survey", lake / "spring", "--reference", lake / "spring.truth.csv", "--out", tmp_path / "report"
    command("evaluate", tmp_path / "place-cnn", tmp_path / "pose-cnn", *words, "--single-frame")
    found, route = metrics(tmp_path / "report")["models"], Model(tmp_path / "pose-cnn").poses[:, :2]
    constant = np.median(np.linalg.norm(route - np.median(route, 0), axis=1))
    assert found["pose-cnn"]["median_m"] < 0.7 * constant and found["place-cnn"]["median_m"] < constant / 2
    command("evaluate", tmp_path / "place-cnn", tmp_path / "pose-cnn", *words)
    tracked = metrics(tmp_path / "report")["models"]
    assert (
        tracked["pose-cnn"]["wrong"] < 0.2 and tracked["place-cnn"]["tracking"] > 0.05 > tracked["place-cnn"]["wrong"]
    )
    assert all(each["in_95_ellipse"] is None or each["in_95_ellipse"] > 0.85 for each in tracked.values())
    own, other = (simulated(tmp_path / f"lake{number}", lake=number, seed=6, laps=0.5, rate=0.5) for number in (0, 1))
    for method in ("place-cnn", "pose-cnn"):
        assert share_tracked(tmp_path / method, own) > 0.6 and share_tracked(tmp_path / method, other) == 0

    recipe = (
        Settings()
        .with_file(QUICK)
        .changed({"pose_cnn": {"approach": "from_classifier", "classifier": str(tmp_path / "place-cnn")}})
    )
    started = pose_task(recipe.pose_cnn, samples_at([0, 9])).network()
    assert torch.equal(started.conv4.weight, weights_of(Model(tmp_path / "place-cnn"))["conv4.weight"])


def test_surf_cnn_gives_a_position_and_no_yaw_and_is_lost_on_another_lake(tmp_path, lake):
    command(
        "train",
        lake / "fast",
        "--method",
        "surf-cnn",
        "--config",
        written(tmp_path / "a.yaml", TINY),
        "--out",
        tmp_path / "model",
    )
    localizer = Localizer.load(tmp_path / "model", single_frame=True)
    row = localizer.update(next(open_survey(lake / "spring").frames())).to_row(localizer.model.map_frame)
    assert (
        localizer.settings.surf_cnn.detector == "sift"
        and row["x"]
        and row["var_x"]
        and not row["yaw"]
        and not row["var_yaw"]
    )
    assert share_tracked(tmp_path / "model", simulated(tmp_path / "other", lake=1, laps=0.15)) == 0


def test_a_killed_run_resumes_to_the_same_result(tmp_path, lake):
    config = written(tmp_path / "a.yaml", TINY + "training: {checkpoint_seconds: 0}")
    words = [
        "train",
        str(lake / "summer"),
        "--method",
        "pose-cnn",
        "--iterations",
        "150",
        "--config",
        str(config),
        "--out",
    ]
    command(*words, tmp_path / "straight")
    process = subprocess.Popen([*COMMAND, *words, tmp_path / "killed"])
    while process.poll() is None and not any(
        path.is_file() and path.name[0] != "." for path in tmp_path.glob(".killed.cache/*")
    ):
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert "Resuming at step" in command(*words, tmp_path / "killed")
    assert Model(tmp_path / "killed").manifest.checksums == Model(tmp_path / "straight").manifest.checksums
    assert (
        rows(tmp_path / "killed/loss.csv") == rows(tmp_path / "straight/loss.csv")
        and not (tmp_path / ".killed.cache").exists()
    )


def test_two_processes_train_one_model(tmp_path, lake):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={20_000 + os.getpid() % 9999}",
    ]
    words = [
        "train",
        lake / "summer",
        "--method",
        "pose-cnn",
        "--config",
        QUICK,
        "--iterations",
        "150",
        "--out",
        tmp_path / "model",
    ]
    done = subprocess.run(
        [*launcher, "-m", "lake_localizer", *words],
        capture_output=True,
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        check=False,
    )
    assert (
        done.returncode == 0 and done.stdout.count("Wrote the pose-cnn model") == done.stdout.count("This takes") == 1
    ), done.stderr
    losses = column(rows(tmp_path / "model/loss.csv"), "training")
    assert losses[-5:].mean() < losses[0] / 2


def test_divergence_and_a_small_disk_stop_with_advice(tmp_path, lake, monkeypatch):
    config = written(
        tmp_path / "a.yaml", "pose_cnn: {width: 0.1, image_size: 67, learning_rate: 1000, max_gradient_norm: null}"
    )
    assert "lower pose_cnn.learning_rate" in refusal(
        "train", lake / "fast", "--method", "pose-cnn", "--config", config, "--out", tmp_path / "a"
    )
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match="GB of disk"):
        train([lake / "fast"], tmp_path / "b", Settings().with_file(config), "pose-cnn")
    assert not (tmp_path / ".b.cache").exists()


def test_the_studies_share_one_page_and_their_networks(tmp_path, lake):
    out, config = tmp_path / "study", written(tmp_path / "a.yaml", TINY + "training: {max_frames: 200}")
    trained = [
        command(
            "study", name, lake / "summer", lake / "autumn", "--test", lake / "spring", "--out", out, "--config", config
        ).count("This takes")
        for name in ("places", "prototypes", "pose", "surf", "pose")
    ]
    assert trained == [1, 1, 3, 6, 0]
    assert {f"figure_{number}.pdf" for number in range(2, 8)} <= {path.name for path in out.iterdir()}
    assert [row["layer"] for row in rows(out / "table_1.csv")] == [
        "conv1",
        "conv2",
        "conv3",
        "conv4",
        "conv5",
        "pool5",
        "keyframes",
    ]
    assert float(rows(out / "table_1.csv")[-1]["ratio, unseen half"]) > 1.1
    assert [row["test set"] for row in rows(out / "places.csv")] == ["random frames", "held-out survey"]
    assert (out / "index.html").read_text().count("<h2>") == 4
