"""Nothing is ever lost."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import COMMAND, command, refusal, written

from lake_localizer.core.errors import UserError
from lake_localizer.core.outputs import extended_folder, whole_folder
from lake_localizer.localization.model import Model, save_manifest


def fill(out, text, kind="report"):
    with whole_folder(out, kind) as folder:
        written(folder / "file", text)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_writer_leaves_the_old_output(tmp_path, stop):
    fill(tmp_path / "out", "old")
    script = f"""
import os, pathlib, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
from lake_localizer.core.outputs import whole_folder
with whole_folder(pathlib.Path("out"), "report") as folder:
    (folder / "file").write_text("half")
    os.kill(os.getpid(), {int(stop)})
    time.sleep(30)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=False).returncode
    assert (tmp_path / "out/file").read_text() == "old"
    fill(tmp_path / "out", "new")
    assert [path.name for path in tmp_path.iterdir()] == ["out"] and (tmp_path / "out/file").read_text() == "new"


def test_only_an_untouched_output_of_the_same_kind_is_replaced(tmp_path):
    fill(tmp_path / "out", "old")
    with pytest.raises(UserError, match="not an earlier model"):
        fill(tmp_path / "out", "new", "model")
    written(tmp_path / "out/notes.txt", "mine")
    with pytest.raises(UserError, match=r"would delete .*notes\.txt"):
        fill(tmp_path / "out", "new")
    assert (tmp_path / "out/file").read_text() == "old"


def test_a_write_that_fails_keeps_the_old_report(tmp_path, lake, model):
    fill(tmp_path / "out", "old")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    words = "evaluate", model, "--survey", lake / "fast", "--out", tmp_path / "out"
    assert "File too large" in refusal(*words, preexec_fn=little_room)
    assert [path.name for path in tmp_path.iterdir()] == ["out"] and (tmp_path / "out/file").read_text() == "old"


def test_commands_replace_no_other_file(tmp_path, lake, model):
    assert "--overwrite" in refusal("train", lake / "summer", "--out", model)
    assert "not an earlier model" in refusal("train", lake / "summer", "--out", lake / "autumn", "--overwrite")
    assert "not an earlier report" in refusal("evaluate", model, "--survey", lake / "fast", "--out", model)
    assert "not an earlier output" in refusal("localize", model, lake / "fast", "--out", lake / "fast.truth.csv")
    for _ in range(2):
        command("localize", model, lake / "fast", "--out", tmp_path / "poses.csv")


def test_nothing_is_written_into_a_survey_or_under_another_formats_name(tmp_path, lake, model):
    survey, link = shutil.copytree(lake / "fast", tmp_path / "survey"), tmp_path / "link"
    link.symlink_to(survey)
    before = set(tmp_path.rglob("*"))
    for words in (
        ["evaluate", model, "--survey", survey / "metadata.yaml"],
        ["train", survey],
        ["localize", model, survey],
        [
            "revisit",
            model,
            survey,
            "--at",
            "{},{}".format(*Model(model).map_frame.to_degrees(*Model(model).poses[0, :2])),
        ],
        ["changes", model, lake / "fast", survey],
        ["study", "pose", survey],
    ):
        assert "part of the survey" in refusal(*words, "--out", link / "sub/a.csv")
    assert ".csv, .geojson" in refusal("localize", model, survey, "--out", tmp_path / "a.kml")
    assert set(tmp_path.rglob("*")) == before


def test_two_additions_at_once_both_reach_the_model(tmp_path, lake, model):
    copy = shutil.copytree(model, tmp_path / "model")
    runs = [subprocess.Popen([*COMMAND, "train", lake / name, "--add", "--out", copy]) for name in ("spring", "fast")]
    assert [run.wait() for run in runs] == [0, 0] and list(tmp_path.iterdir()) == [copy]
    assert sorted(survey.name for survey in Model(copy).manifest.surveys) == ["autumn", "fast", "spring", "summer"]


def test_writers_take_turns(tmp_path):
    def count_up(_):
        with extended_folder(tmp_path / "out", "report") as folder:
            written(folder / "file", (folder / "file").read_text() + "+")

    fill(tmp_path / "out", "")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(40)))
    assert (tmp_path / "out/file").read_text() == "+" * 40


def test_a_graph_that_cannot_be_loaded_gets_one_line(tmp_path, lake, model):
    copy = shutil.copytree(model, tmp_path / "model")
    manifest = Model(copy).manifest
    written(copy / "product.onnx", "from a later ONNX")
    save_manifest(copy, manifest)
    assert "product.onnx" in refusal("localize", copy, lake / "fast", "--out", tmp_path / "a.csv")


def test_a_model_of_the_first_release_opens_and_heeds_tf_static(tmp_path, lake, model, spring_poses):
    copy = shutil.copytree(model, tmp_path / "model")
    manifest = json.loads((copy / "model.json").read_text())
    del manifest["view"], manifest["lens"]["model"], manifest["lens"]["rectification"]
    manifest["settings"] |= {
        "camera": {"position": [-0.43, 0, 0.255], "fixed_tilt_deg": 0},
        "gps": {"position": [1, 2, 3]},
        "compass": {"convention": "enu", "unit": "radians"},
    }
    written(copy / "model.json", json.dumps(manifest))
    assert (Model(copy).settings().camera.position, Model(copy).settings().gps.position) == (None, (1, 2, 3))
    command("localize", copy, lake / "spring", "--out", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == spring_poses.read_text()


def test_a_damaged_or_newer_model_is_refused(tmp_path, lake, model):
    copy = shutil.copytree(model, tmp_path / "model")
    with (copy / "descriptors.npy").open("r+b") as file:
        file.seek(100_000)
        file.write(b"\0" * 8)
    assert "descriptors.npy is missing or changed" in refusal(
        "localize", copy, lake / "fast", "--out", tmp_path / "a.csv"
    )
    manifest = json.loads((copy / "model.json").read_text())
    for text, cause in (
        (json.dumps(manifest | {"format_version": 99}), "newer version"),
        ("{", "damaged"),
        ("[]", "damaged"),
    ):
        written(copy / "model.json", text)
        with pytest.raises(UserError, match=cause):
            Model(copy)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["inspect", "nowhere"], "nowhere"),
        (["inspect", "."], "is not a survey"),
        (["train", "."], "--out"),
        (["simulate", "a", "--season", "monsoon"], "winter"),
        (["localize", ".", ".", "--out", "a.csv"], "no model"),
        (["frobnicate"], "frobnicate"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, words, cause):
    assert cause in refusal(*words, cwd=tmp_path)
