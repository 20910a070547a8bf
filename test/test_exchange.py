"""Outputs as GDAL, evo and pycolmap read them; other systems' trajectories; and a researcher's own method."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pycolmap
import pyogrio.raw
import pytest
from evo.tools.file_interface import read_tum_trajectory_file
from helpers import column, command, metrics, refusal, rows, simulated, written

from lake_localizer import open_survey
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.rotations import OPTICAL_AXES, attitude
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.model import Model
from lake_localizer.surveys.truth import reference_track
from lake_localizer.training.colmap import ColmapModel


@pytest.fixture(scope="module")
def outputs(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("outputs")
    survey = simulated(folder / "short", season="winter", seed=2, laps=0.15)
    for suffix in ("csv", "geojson", "GPX", "tum"):
        command("localize", model, survey, "--out", folder / f"poses.{suffix}")
    return folder


def gdal(path, layer=None):
    """Each feature's geometry as WKB, and the columns."""
    about, _, geometries, columns = pyogrio.raw.read(path, layer)
    return geometries, dict(zip(about["fields"], columns, strict=True))


def points_of(geometries):
    return np.array([np.frombuffer(each[5:21]) for each in geometries if each])


def test_gdal_and_evo_read_the_poses(outputs):
    table = [row for row in rows(outputs / "poses.csv") if row["state"] == "tracking"]
    degrees = np.column_stack([column(table, "longitude"), column(table, "latitude")])
    geometries, columns = gdal(outputs / "poses.geojson")
    assert 10 < len(table) < len(geometries) == len(rows(outputs / "poses.csv"))
    assert points_of(geometries) == pytest.approx(degrees, abs=1e-9)
    assert list(columns["source"][columns["state"] == "tracking"]) == [row["source"] for row in table]
    geometries, columns = gdal(outputs / "poses.GPX", "track_points")
    assert points_of(geometries) == pytest.approx(degrees, abs=1e-9)
    assert columns["time"].astype("datetime64[s]").astype(int) == pytest.approx(column(table, "time"), abs=0.5)
    trajectory = read_tum_trajectory_file(outputs / "poses.tum")
    assert trajectory.check()[0] and trajectory.positions_xyz[:, 0] == pytest.approx(column(table, "x"), abs=1e-4)
    assert trajectory.get_orientations_euler()[:, 2] == pytest.approx(column(table, "yaw"), abs=1e-5)


def test_only_an_earlier_output_is_replaced(tmp_path, outputs, model):
    command("localize", model, outputs / "short", "--out", shutil.copy(outputs / "poses.GPX", tmp_path))
    theirs = written(tmp_path / "walk.gpx", (outputs / "poses.GPX").read_text().replace("lake_localizer", "a watch"))
    assert "not an earlier output" in refusal("localize", model, outputs / "short", "--out", theirs)


def test_a_trajectory_scores_as_the_model_that_made_it(tmp_path, outputs, model):
    bare = written(tmp_path / "bare.txt", (outputs / "poses.tum").read_text().partition("\n")[2])
    words = "--survey", outputs / "short", "--reference", outputs / "short.truth.csv", "--out", tmp_path / "report"
    command("evaluate", outputs / "poses.csv", model, outputs / "poses.tum", bare, *words)
    found = metrics(tmp_path / "report")["models"]
    for key in ("tracking", "median_m", "median_deg", "place_within_one"):
        assert [each[key] for each in found.values()] == pytest.approx([found["model"][key]] * 4, abs=2e-3)
    assert found["poses.csv"]["in_95_ellipse"] == found["model"]["in_95_ellipse"]
    assert found["poses.tum"]["in_95_ellipse"] is None and found["poses.tum"]["mean_ms"] is None
    command("evaluate", outputs / "poses.tum", *words)
    assert metrics(tmp_path / "report")["models"]["poses.tum"]["median_m"] == found["poses.tum"]["median_m"]
    assert "does not say from where" in refusal("evaluate", bare, *words)
    assert "nor a TUM trajectory" in refusal("evaluate", outputs / "poses.GPX", *words)


def test_gdal_and_colmap_read_a_model(tmp_path, model):
    command("inspect", model, "--out", tmp_path / "page")
    loaded, (geometries, columns) = Model(model), gdal(tmp_path / "page/keyframes.geojson")
    assert np.column_stack(loaded.map_frame.to_map(*points_of(geometries).T[::-1])) == pytest.approx(
        loaded.poses[:, :2], abs=1e-3
    )
    assert (
        list(gdal(tmp_path / "page/route.geojson")[1]["survey"]) == ["summer", "autumn"]
        and columns["sigma_m"].min() > 0
    )
    cloud = pycolmap.Reconstruction()
    cloud.import_PLY(str(tmp_path / "page/points.ply"))
    points = np.array([each.xyz for each in cloud.points3D.values()])
    distances = np.linalg.norm(points[::20, None, :2] - loaded.poses[:, :2], axis=2).min(1)
    assert len(points) > 2000 and 6 < np.median(distances) < 25 and np.mean(points[:, 2] > 0) > 0.95


def test_exported_points_reproject_and_exported_cameras_are_where_they_were(tmp_path, exact_model):
    surveys = [simulated(tmp_path / f"{s} day", season=s, seed=3, laps=0.2) for s in ("summer", "winter")]
    command("export", exact_model, *surveys, "--out", tmp_path / "out")
    found, truths = pycolmap.Reconstruction(tmp_path / "out/sparse/0"), {}
    for survey in map(open_survey, surveys):
        track = reference_track(survey, Path(f"{survey.path}.truth.csv")).to(Model(exact_model).map_frame)
        truths |= {
            f.stamp // 10**9: f.mount.camera_pose(pose) for f, pose in zip(survey.frames(), track.poses, strict=True)
        }
    offsets, errors = {"summer_day": [], "winter_day": []}, []
    for image in found.images.values():
        path = tmp_path / "out/images" / image.name
        assert path.is_file()
        offsets[path.parent.name].append(np.linalg.norm(image.projection_center() - truths[int(float(path.stem))][:3]))
        errors += [
            np.linalg.norm(image.project_point(found.points3D[each.point3D_id].xyz) - each.xy)
            for each in image.points2D
        ]
    assert min(map(len, offsets.values())) > 15 and len(errors) > 50 * len(found.images) and max(errors) < 2
    assert np.median(offsets["summer_day"]) < 0.15 and np.median(offsets["winter_day"]) < 0.6


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"distortion": (-0.2, 0.05, 0.001, 0.002, 0.01)},
        {"distortion": (0.3, 0.1, 0, 0, 0, 0.5, 0.1, 0.02), "model": "rational_polynomial"},
        {"distortion": (0.05, 0.01, 0, 0), "model": "equidistant"},
        {"rectification": tuple(attitude(0.05, 0.02, 0.03).ravel())},
    ],
)
def test_colmap_projects_as_every_lens_does(tmp_path, more):
    lens, colmap = Lens(640, 480, 500, 510, 322, 236, **more), ColmapModel()
    camera, ray = Pose3.of(np.array([3.0, 4, 1, 2]), 0.2, 0.1), np.array([[3.0, -2, 9]])
    colmap.add_image("a.jpg", lens, camera, lens.project(ray), np.array([1]))
    colmap.add_point(camera.position + camera.rotation @ OPTICAL_AXES @ ray[0], np.zeros(3), 0.0, np.array([[1, 0]]))
    colmap.write(tmp_path / "0")
    found = pycolmap.Reconstruction(tmp_path / "0")
    assert found.images[1].project_point(found.points3D[1].xyz) == pytest.approx(
        found.images[1].points2D[0].xy, abs=0.01
    )


def test_the_plugin_of_the_docs_trains_and_localizes(tmp_path, lake):
    page = (Path(__file__).parents[1] / "docs/plugins.md").read_text()
    written(tmp_path / "tiny_images.py", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    declared = re.findall(r'\[project\.entry-points\."(.*)"\]\n(.*) = "(.*)"', page)
    (installed := tmp_path / "tiny_images-1.dist-info").mkdir()  # as pip leaves it
    written(installed / "METADATA", "Metadata-Version: 2.1\nName: tiny-images\nVersion: 1\n")
    written(installed / "entry_points.txt", "".join("[{}]\n{} = {}\n".format(*each) for each in declared))
    words, env = (
        ("train", lake / "summer", "--method", "tiny", "--out", tmp_path / "model"),
        os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    assert "choose from keyframes, place-cnn" in refusal(*words)
    command(*words, env=env)
    words = "evaluate", tmp_path / "model", "--survey", lake / "summer", "--out", tmp_path / "report"
    command(*words, env=env)
    found = metrics(tmp_path / "report")["models"]["model"]
    assert found["method"] == "tiny" and found["tracking"] > 0.8 and found["median_m"] < 1
    assert "no method tiny" in refusal(*words)
