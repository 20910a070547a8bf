"""Labels stay right, or are withheld, whatever the sensors do."""

import math

import cv2
import field
import numpy as np
import pytest
from helpers import refusal, written

from lake_localizer import open_survey
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND
from lake_localizer.core.settings import Settings


def reference(tmp_path, made, **settings):
    if not (tmp_path / "bag").exists():
        field.bag(tmp_path / "bag", made)
    return open_survey(tmp_path / "bag", Settings().changed(settings)).reference()


@pytest.mark.parametrize("home", [field.HOME, MapFrame(49.1, 6.0), MapFrame(-41.3, 174.0), MapFrame(-16.8, 180.0)])
def test_poses_are_right_anywhere_on_earth(tmp_path, home):
    field.assert_true_poses(reference(tmp_path, field.messages(home)), home=home)


@pytest.mark.parametrize("where", [0, 100])
@pytest.mark.parametrize(
    "fault",
    [
        {"status": -1},
        {"latitude": math.nan},
        {"latitude": -2e7},
        {"latitude": 0.0, "longitude": 0.0},
        {"latitude": 49.106},
    ],
)
def test_a_bad_fix_moves_nothing(tmp_path, where, fault):
    made = field.messages()
    fix = field.of(made, "fix")[where]
    for name, value in fault.items():
        setattr(fix.status if name == "status" else fix, name, value)
    found = reference(tmp_path, made)
    assert (
        found.base.frame == field.HOME
        and sum(count for why, count in found.skipped.items() if why.startswith("fix")) == 1
    )
    field.assert_true_poses(found, missing=[0] if where == 0 else [], metres=0.01)


def test_half_a_minute_of_fixes_far_off_is_dropped(tmp_path):
    made = field.messages()
    for fix in field.of(made, "fix")[60:90]:
        fix.latitude += 30 / 111_000
    field.assert_true_poses(reference(tmp_path, made), missing=range(60, 90))


def test_nothing_is_interpolated_across_a_minute_without_gps(tmp_path):
    made = field.messages()
    gone = [id(fix) for fix in field.of(made, "fix")[60:120]]
    found = reference(tmp_path, [entry for entry in made if id(entry[1]) not in gone])
    field.assert_true_poses(found, missing=range(60, 120))
    assert found.skipped == {"no GPS fix": 60}
    assert [frame.fix is None for frame in open_survey(tmp_path / "bag").frames([61, 70])] == [False, True]


def test_no_orientation_is_no_heading(tmp_path):
    made = field.messages()
    for imu in field.of(made, "heading")[20:30]:
        imu.orientation.z = imu.orientation.w = 0.0
    for imu in field.of(made, "heading")[50:60]:
        imu.orientation_covariance[0] = -1
    found = reference(tmp_path, made)
    field.assert_true_poses(found, missing=[*range(20, 30), *range(50, 60)])
    assert found.skipped == {"compass without an orientation": 20, "no heading": 20}


@pytest.mark.parametrize(
    ("reading", "key", "value"),
    [
        (lambda yaw: math.pi / 2 - yaw, "convention", "ned"),
        (lambda yaw: -yaw, "convention", "upside_down"),
        (math.degrees, "unit", "degrees"),
        (lambda yaw: yaw + math.pi / 2, "declination_deg", 90),
    ],
)
def test_a_compass_clash_names_the_setting_that_mends_it(tmp_path, reading, key, value):
    bag = field.ros1_bag(tmp_path / "one.bag", compass=reading)
    (clash,) = open_survey(bag).reference().clashes
    assert clash.endswith(f"set compass.{key}: {value}")
    written(tmp_path / "one.yaml", f"compass: {{{key}: {value}}}")
    assert open_survey(bag).reference().clashes == []
    field.assert_true_poses(open_survey(bag).reference())


def test_an_east_declination_turns_a_bearing_clockwise(tmp_path):
    magnetic_bearing = field.messages(heading=lambda yaw: math.pi / 2 - yaw - math.radians(7))
    field.assert_true_poses(reference(tmp_path, magnetic_bearing, compass={"convention": "ned", "declination_deg": 7}))


def test_train_lists_the_clashes_of_all_surveys(tmp_path, lake):
    ned = field.bag(tmp_path / "ned", field.messages(heading=lambda yaw: math.pi / 2 - yaw))
    (tmp_path / "mirrored").symlink_to(lake / "summer")
    assert open_survey(tmp_path / "mirrored").reference().clashes == []
    written(tmp_path / "mirrored.yaml", "camera: {pan_direction: anticlockwise}")
    said = refusal("train", ned, tmp_path / "mirrored", "--out", tmp_path / "model", lines=3)
    assert "compass.convention: ned" in said and "camera.pan_direction: clockwise" in said
    assert not (tmp_path / "model").exists()


def test_without_a_compass_the_course_is_the_heading(tmp_path):
    found = reference(tmp_path, [entry for entry in field.messages() if entry[0] != "heading"])
    assert "no compass" in found.notices[0] and found.camera.known[6:-6].all()
    field.assert_true_poses(found, missing=np.flatnonzero(~found.camera.known), metres=0.02, degrees=4)


def test_a_swinging_camera_gets_no_label_and_frames_keep_the_last_pan(tmp_path):
    made = field.messages(pan=lambda second: np.interp(second, [100, 103], [1.57, -1.57]))
    gone = [id(pan) for pan in field.of(made, "pan")[101:103]]
    found = reference(tmp_path, [entry for entry in made if id(entry[1]) not in gone])
    assert found.skipped == {"camera swinging": 2} and not found.camera.known[101:103].any()
    assert [frame.mount.pan for frame in open_survey(tmp_path / "bag").frames([102, 103])] == [1.57, -1.57]


def test_a_stale_pan_is_no_pan(tmp_path):
    made = field.messages(pan=lambda second: 1.57 if second < 100 else math.nan)
    assert reference(tmp_path, made).skipped == {"pan is not a number": 100, "no recent pan": 97}
    assert [frame.mount is None for frame in open_survey(tmp_path / "bag").frames([101, 104])] == [False, True]
    assert reference(tmp_path, made, camera={"fixed_pan_deg": 90}).camera.known.all()


@pytest.mark.parametrize("role", ["image", "fix"])
@pytest.mark.parametrize(
    "clock",
    [
        lambda i, s: 0,
        lambda i, s: 0 if i == 50 else s,
        lambda i, s: s - i % 2,
        lambda i, s: s - 9 * (i > 90),
        lambda i, s: s + 3600,
        lambda i, s: s + 3600 * (i > 90),
    ],
    ids=["zero", "one zero", "repeated", "backward", "an hour off", "stepped"],
)
def test_frames_get_the_right_poses_under_a_bad_clock(tmp_path, role, clock):
    made = field.messages()
    for number, message in enumerate(field.of(made, role)):
        message.header.stamp.sec = clock(number, message.header.stamp.sec)
    field.assert_true_poses(reference(tmp_path, made), metres=0.01)


def test_sound_stamps_beat_a_slow_recorder(tmp_path):
    made = [[role, message, time + (SECOND // 2 if role == "image" else 0)] for role, message, time in field.messages()]
    field.assert_true_poses(reference(tmp_path, made))


def test_broken_and_zoomed_frames_are_skipped(tmp_path):
    made = field.messages()
    images = field.of(made, "image")
    images[3].data, images[4].data = images[3].data[:0], images[4].data[:-40]
    images[5].format, images[6].format = "jpg", "rgb8; jpeg compressed bgr8"
    images[7].format, images[7].data = (
        "png",
        cv2.imencode(".png", np.full((9, 12, 3), (255, 0, 9), np.uint8))[1].ravel(),
    )
    for info in field.of(made, "camera_info")[50:70]:
        info.k[[0, 4]] *= 2
    assert reference(tmp_path, made).skipped == {"broken image": 2, "another zoom": 20}
    assert next(open_survey(tmp_path / "bag").frames([7])).image.decode()[0, 0].tolist() == [255, 0, 9]
    zoomed = field.ros1_bag(tmp_path / "one.bag", zoom=lambda second: 3000.0 if second < 30 else 1.0)
    assert open_survey(zoomed).reference().skipped == {"another zoom": 30}


def test_two_lakes_are_refused_with_their_distance(tmp_path):
    here, there = field.bag(tmp_path / "here"), field.bag(tmp_path / "there", field.messages(MapFrame(49.204, 6.217)))
    assert "11.1 km" in refusal("train", here, there, "--out", tmp_path / "model")
