import math
from pathlib import Path

import numpy as np
import pytest
from helpers import written
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from lake_localizer.core import places
from lake_localizer.core.errors import UserError
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import Mount, Pose, wrap
from lake_localizer.core.settings import Settings, flatten
from lake_localizer.core.track import interpolate

ROOT = Path(__file__).parents[1]
metres, angles = st.floats(-2000, 2000), st.floats(-math.pi, math.pi)
poses = st.tuples(metres, metres, st.just(0.0), angles)


def test_a_positive_pan_looks_to_starboard():
    camera = Mount((-0.43, 0, 0.255), pan=math.pi / 2).camera_pose((10, 20, 0, math.pi / 2))
    assert camera == pytest.approx([10, 19.57, 0.255, 0])


@given(poses, angles)
def test_the_mount_can_be_undone(pose, pan):
    mount = Mount((-0.43, 0.1, 0.255), pan)
    back = mount.base_pose(mount.camera_pose(pose))
    assert back[:3] == pytest.approx(pose[:3], abs=1e-9) and abs(wrap(back[3] - pose[3])) < 1e-9


@given(st.floats(-80, 80), st.floats(-180, 180), metres, metres)
def test_map_distances_are_true_anywhere(latitude, longitude, x, y):
    frame = MapFrame(latitude, longitude)
    there = frame.to_degrees(x, y)
    assert Geod(ellps="WGS84").inv(longitude, latitude, there[1], there[0])[2] == pytest.approx(
        math.hypot(x, y), abs=1e-3
    )
    assert np.array(frame.to_map(*there)) == pytest.approx([x, y], abs=1e-5)


@given(poses)
def test_a_place_keeps_its_name_and_holds_its_centre(pose):
    place = places.place_of(pose)
    assert (places.place_named(places.name_of(place)) == place).all()
    assert (places.place_of(places.centre_of(place)) == place).all()


def test_places_are_named_by_their_corner_and_sectors_wrap():
    assert places.name_of(places.place_of((13, -28, 0, math.radians(-85)))) == "x12.5_y-30.0_yaw270"
    assert places.steps_between(np.array([0, 0, 35]), np.array([1, 0, 0])) == 1


def test_interpolation_bridges_no_gap_and_turns_the_short_way():
    times, yaws = np.array([0.0, 1, 10]), np.radians([179, -179, 0])
    found = interpolate(np.array([0.5, 5, 10.1, 11]), times, yaws, max_gap=3, reach=0.25, angle=True)
    assert abs(found[0]) == pytest.approx(math.pi) and np.isnan(found[[1, 3]]).all() and found[2] == pytest.approx(0)


@given(st.integers(0, 2**60), poses)
def test_an_estimate_survives_its_row(stamp, pose):
    estimate = Estimate(
        stamp, Pose(*pose), np.diag([1e-5, 2, 0.1]), "x0.0_y0.0_yaw0", 0.5, 7, mount=Mount((1, 2, 3), 0.5)
    )
    back = Estimate.from_row(estimate.to_row(None))
    assert (back.stamp, back.place, back.match, back.mount) == (stamp, estimate.place, 7, estimate.mount)
    assert back.pose == pytest.approx(pose, abs=1e-6) and back.covariance == pytest.approx(estimate.covariance)


def test_the_kingfisher_file_holds_the_defaults():
    assert Settings().with_file(ROOT / "config/kingfisher.yaml") == Settings()


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [key for key in flatten(Settings().model_dump()) if f"{key.rpartition('.')[2]}`" not in page] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_as_people_save_them(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes(
        "Compass:\r\n\r\n  Convention: NED\r\n  declination_deg: 15e-1\r\ngps:\r\n".encode(encoding)
    )
    compass = Settings().with_file(tmp_path / "a.yaml").compass
    assert (compass.convention, compass.declination_deg) == ("ned", 1.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("camera: {fixed_pan: 90}", "did you mean camera.fixed_pan_deg"),
        ("compass:\n  declination_deg: 1,5", "declination_deg is '1,5'"),
        ("origin: [6.2, 249]", "origin.1"),
        ("gps: {sigma_m: .nan}", "finite"),
        ("use: [gps]\nuse: []", "duplicate key"),
        ("gps:\n\tsigma_m: 1", "line 2"),
        ("- a list", "key: value"),
    ],
)
def test_bad_settings_name_the_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        Settings().with_file(written(tmp_path / "a.yaml", text))
