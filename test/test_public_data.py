"""Real photographs."""

import numpy as np
import pytest
from helpers import column, command, metrics, rows
from pyproj import Geod, Proj


@pytest.mark.parametrize(
    ("place", "mapped", "queries", "share", "walk"),
    [
        ("stromovka", "summer", "winter", 0.87, "winter_walk"),
        ("stromovka", "winter", "summer", 0.87, None),
        ("gardens_point", "day_right", "night_right", 0.96, "night_walk"),
    ],
)
def test_routes_across_seasons_and_night(tmp_path, data, place, mapped, queries, share, walk):
    def near(survey, truth, *options):
        command("localize", tmp_path / "model", data / place / survey, "--out", tmp_path / "a.csv", *options)
        return np.mean(abs(column(rows(tmp_path / "a.csv"), "x") - column(rows(data / place / truth), "x")) <= 2)

    command("train", data / place / mapped, "--out", tmp_path / "model")
    assert near(queries, f"{queries}/poses.csv", "--single-frame") >= share
    assert not walk or near(walk, f"{walk}.truth.csv") >= 0.92


def test_the_symphony_sample_localizes_to_its_own_coordinates(tmp_path, data):
    survey = data / "symphony/sample/VBags/140106"
    command("train", survey, "--out", tmp_path / "model")
    command("localize", tmp_path / "model", survey, "--out", tmp_path / "a.csv")
    table, recorded = (
        rows(tmp_path / "a.csv"),
        np.loadtxt(survey / "image_auxilliary.csv", delimiter=",", comments="%")[:7],
    )
    there = Proj("EPSG:32632")(recorded[:, 2], recorded[:, 3], inverse=True)
    assert Geod(ellps="WGS84").inv(*there, column(table, "longitude"), column(table, "latitude"))[2].max() < 0.5


@pytest.mark.parametrize(("options", "limit"), [([], 0.24), (["--method", "surf-cnn", "--iterations", 300], 0.4)])
def test_redkitchen_beats_the_best_constant(tmp_path, data, options, limit):
    scene = data / "seven_scenes/redkitchen"
    command("train", scene, "--out", tmp_path / "model", *options)
    command("evaluate", tmp_path / "model", "--survey", scene, "--single-frame", "--out", tmp_path / "report")
    figures = metrics(tmp_path / "report")["models"]["model"]
    assert figures["median_m"] < limit and figures["tracking"] == 1 and figures["cautions"] == []
