import os
from pathlib import Path

import pytest
from helpers import command, simulated
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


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
