"""Real photographs."""

import itertools

import cv2
import numpy as np
import pytest
from helpers import column, command, metrics, rows
from pyproj import Geod, Proj

from lake_localizer import open_survey
from lake_localizer.core.images import resized
from lake_localizer.localization.keyframes import fine, flow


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


@pytest.mark.parametrize(("options", "limit"), [([], 0.055), (["--method", "surf-cnn", "--iterations", 300], 0.4)])
def test_redkitchen_beats_the_best_constant(tmp_path, data, options, limit):
    scene = data / "seven_scenes/redkitchen"
    command("train", scene, "--out", tmp_path / "model", *options)
    command("evaluate", tmp_path / "model", "--survey", scene, "--single-frame", "--out", tmp_path / "report")
    figures = metrics(tmp_path / "report")["models"]["model"]
    assert figures["median_m"] < limit and figures["tracking"] == 1 and figures["cautions"] == []


def test_corners_hold_through_months_but_not_between_places(data):
    def picture(place, month):
        grey = cv2.imread(str(data / f"months/place{place}_month{month:02d}.jpg"), cv2.IMREAD_GRAYSCALE)
        return flow.Picture(resized(grey, flow.flow_size(grey.shape[::-1])))

    def holds(first, second):
        """The set has no poses, so a shift stands in for the predicted pose, and an epipolar fit for PnP."""
        small = (each.small.detail - np.float32(128) for each in (first, second))
        shift = cv2.phaseCorrelate(*small, cv2.createHanningWindow(first.small.size, cv2.CV_32F))[0]
        corners = flow.find_corners(first, 250)
        ends, found = flow.follow_warped(first, second, corners, corners + np.divide(shift, first.small.size), True)
        if found.sum() >= flow.MIN_CORNERS:
            ends, found = flow.follow_warped(first, second, corners, flow.consensus(corners, ends, found))
        if found.sum() < fine.MIN_INLIERS:
            return False
        inliers = cv2.findFundamentalMat(corners[found] * first.size, ends[found] * first.size, cv2.FM_RANSAC, 0.7)[1]
        return inliers is not None and inliers.sum() >= fine.MIN_INLIERS

    places, months = range(1, 6), range(1, 13)
    seen = {key: picture(*key) for key in itertools.product(places, months)}
    shares = [np.mean([holds(seen[p, m], seen[p, m + gap]) for p in places for m in months[:-gap]]) for gap in (1, 3)]
    false = sum(holds(seen[p, m], seen[q, m]) for p, q in itertools.permutations(places, 2) for m in months)
    print(f"one month: {shares[0]:.0%}, three: {shares[1]:.0%}, different places: {false}")
    assert shares[0] >= 0.9 and shares[1] >= 0.7 and not false


def test_phone_photographs_need_no_settings(tmp_path, data):
    reference = open_survey(data / "lund").reference()
    assert reference.camera.known.all() and reference.lens.focal == pytest.approx(1.01, abs=0.01)
    command("train", data / "lund", "--out", tmp_path / "model")
    command("evaluate", tmp_path / "model", "--survey", data / "lund", "--single-frame", "--out", tmp_path / "report")
    assert metrics(tmp_path / "report")["models"]["model"]["median_m"] < 1  # its own photographs, so only the plumbing
