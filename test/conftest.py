import os
from pathlib import Path

import pytest
from helpers import command, simulated
from hypothesis import settings

from lake_localizer import open_survey
from lake_localizer.localization.model import Model
from lake_localizer.surveys.truth import reference_track

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["LAKE_LOCALIZER_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """The public test data."""
    if "LAKE_LOCALIZER_DATA" not in os.environ:
        pytest.skip("LAKE_LOCALIZER_DATA is not set")
    return Path(os.environ["LAKE_LOCALIZER_DATA"])


@pytest.fixture(scope="session")
def lake(tmp_path_factory):
    """A small demo lake: two surveys to train on, and two that are held out."""
    folder = tmp_path_factory.mktemp("lake")
    for season in ("summer", "autumn"):
        simulated(folder / season, season=season, rate=0.5)
    simulated(folder / "spring", season="spring", laps=0.65)
    simulated(folder / "fast", season="spring", seed=1, laps=0.05, rate=10)
    return folder


@pytest.fixture(scope="session")
def model(lake):
    command("train", lake / "summer", lake / "autumn", "--out", lake / "model")
    return lake / "model"


@pytest.fixture(scope="session")
def exact_model(tmp_path_factory):
    """Of half the lake, from two surveys with exact sensors, which lie beside it."""
    folder, exact = tmp_path_factory.mktemp("exact"), {"laps": 0.5, "rate": 1 / 3, "gps_error": 0, "compass_error": 0}
    surveys = [simulated(folder / season, season=season, **exact) for season in ("summer", "autumn")]
    command("train", *surveys, "--out", folder / "model")
    return folder / "model"


@pytest.fixture(scope="session")
def spring(lake, model):
    """The frames of a held-out survey, and their true poses."""
    survey = open_survey(lake / "spring")
    return list(survey.frames()), reference_track(survey, lake / "spring.truth.csv").to(Model(model).map_frame).poses


@pytest.fixture(scope="session")
def spring_poses(lake, model):
    command("localize", model, lake / "spring", "--out", lake / "spring.csv")
    return lake / "spring.csv"


@pytest.fixture
def ros():
    pytest.importorskip("rclpy")
    from ros_probe import Probe

    probe = Probe()
    yield probe
    probe.close()
