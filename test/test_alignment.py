"""Surveys are aligned with each other by sight."""

import numpy as np
import pytest
from helpers import simulated
from lake_localizer.training.keyframes.growing_map import GrowingMap

from lake_localizer import open_survey
from lake_localizer.core.settings import Settings
from lake_localizer.localization.model import Model
from lake_localizer.training import labels
from lake_localizer.training.train import train


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("exact"), {"gps_error": 0, "compass_error": 0, "rate": 1 / 3}
    return [simulated(folder / str(seed), seed=seed, laps=0.7, **options) for seed in (1, 2)]


def trained(monkeypatch, paths, out, spoil, **settings):
    """With the labels of the last survey spoiled."""

    def read(*arguments):
        labelled, frame = labels.read_labels(*arguments)
        spoil(labelled[-1].cameras)
        return labelled, frame

    monkeypatch.setattr("lake_localizer.training.train.read_labels", read)
    train(paths, out, Settings().changed(settings))
    return Model(out)


def test_two_surveys_meet_half_way_and_report_their_sensors(tmp_path, monkeypatch, exact):
    def drift(cameras):
        cameras += (3, 0, 0, np.radians(6))

    model = trained(monkeypatch, exact, tmp_path / "model", drift)
    for number, sign in ((0, 1), (1, -1)):
        moves = (model.poses - model.array("recorded"))[model.array("surveys") == number]
        assert np.median(moves, 0) == pytest.approx(sign * np.array([1.5, 0, 0, np.radians(3)]), abs=0.25, rel=0)
        figures = model.manifest.surveys[number].figures
        assert figures["gps_off_m"] == pytest.approx(1.5, abs=0.3) and figures["compass_off_deg"] == pytest.approx(
            3, abs=0.7
        )


def test_a_stretch_labelled_as_another_place_is_left_out(tmp_path, monkeypatch, exact):
    def misplace(cameras):
        cameras[10:35] = cameras[70:95]

    model = trained(monkeypatch, exact, tmp_path / "model", misplace)
    assert 15 <= model.manifest.surveys[1].figures["contradicting"] <= 32


def test_a_survey_that_cannot_be_matched_stays_as_labelled(tmp_path, monkeypatch, exact):
    stranger = simulated(tmp_path / "stranger", lake=1, season="winter", laps=0.3, rate=1 / 3)
    model = trained(monkeypatch, [*exact, stranger], tmp_path / "model", lambda cameras: None)
    own = model.array("surveys") == 2
    assert own.sum() > 0.7 * open_survey(stranger).frame_count
    assert np.abs(model.poses - model.array("recorded"))[own].max() < 1e-9
    assert model.array("label_sigmas")[own, 0].min() > 3 * np.median(model.array("label_sigmas")[~own, 0])


def test_a_place_keeps_only_so_many_looks(tmp_path, monkeypatch, exact):
    model = trained(monkeypatch, exact, tmp_path / "model", lambda cameras: None, keyframes={"looks": 1})
    first, second = np.bincount(model.array("surveys"), minlength=2)
    assert first > 70 and second < first / 2


def test_surveys_that_match_nothing_do_not_grow_the_map_without_end():
    def survey(number):
        poses = np.column_stack([np.arange(100.0), np.zeros((100, 3))])
        return GrowingMap(poses, *[np.zeros(100)] * 4, np.full(100, number), *[np.zeros(100)] * 3)

    keyframes = survey(0)
    for number in range(1, 12):
        keyframes = keyframes.joined(survey(number)).thinned(looks=3, spacing=1.0)
    assert 200 < len(keyframes.poses) < 330 and (keyframes.surveys == 11).sum() > 90
