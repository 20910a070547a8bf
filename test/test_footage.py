"""Videos with GPX files, and geotagged photographs."""

import json
import math
from datetime import timedelta, timezone

import cv2
import numpy as np
import pytest
from footage import gpx_text, write_photograph, write_video
from helpers import column, command, refusal, rows, written
from scipy.ndimage import gaussian_filter1d

from lake_localizer import open_survey
from lake_localizer.core.errors import UserError
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.images import to_jpeg
from lake_localizer.core.pose import SECOND, wrap
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.simulation.lake import clouds
from lake_localizer.surveys.clock_offset import find_offset
from lake_localizer.surveys.gps_track import course
from lake_localizer.surveys.gpx import read_gpx
from lake_localizer.surveys.image_motion import ImageMotion
from lake_localizer.training.keyframes.lenses import estimate_lenses
from lake_localizer.training.labels import read_labels
from lake_localizer.training.mapping.levelling import usual_attitude

START = 1_700_000_000
POINTS = [(START + second, 49.1 + second * 1e-5, -6.2) for second in range(-10, 40)]
SHORE = (128 + 40 * clouds(np.random.default_rng(0), (120, 1200), 8, 3)).clip(0, 255).astype(np.uint8)


def passing(times):
    """From a camera that looks to starboard."""
    return ((t, np.repeat(SHORE[:, 1000 - round(30 * t) :][:, :160, None], 3, 2)) for t in times)


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_frames_have_their_own_times_and_stand_upright(tmp_path, rotation):
    times, upright = [0, 0.03, 0.07, 0.5, 0.53, 2.0], np.zeros((64, 96, 3), np.uint8)
    upright[:32, :48] = 255
    stored = np.ascontiguousarray(np.rot90(upright, -rotation // 90))
    survey = open_survey(write_video(tmp_path / "a b:c.MOV", [(t, stored) for t in times], START, rotation))
    frames = list(survey.frames())
    assert [frame.stamp for frame in frames] == [START * SECOND + round(t * SECOND) for t in times]
    assert frames[0].image.size() == (96, 64) and not survey.notices
    assert abs(frames[-1].image.decode((48, 32)) - upright[::2, ::2].astype(int)).mean() < 8


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_cut_video_gives_its_whole_frames_and_a_warning(tmp_path, name, options):
    path = write_video(tmp_path / name, passing(np.arange(200) / 10), START, **options)
    whole = {frame.stamp: frame.image.decode() for frame in open_survey(path).frames()}
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    frames = list((survey := open_survey(path)).frames())
    assert 60 < len(frames) < 190 and "is cut" in survey.notices[0]
    assert all((frame.image.decode() == whole[frame.stamp]).all() for frame in frames)


def test_what_is_no_video_is_refused_with_the_cause(tmp_path):
    path = write_video(tmp_path / "a.mp4", passing(np.arange(50) / 10))
    assert "training needs a.gpx" in refusal("train", path, "--out", tmp_path / "model")
    playlist = written(tmp_path / "b.mp4", "ffconcat version 1.0\nfile a.mp4\n")
    assert "cannot be read as a video" in refusal("inspect", playlist)
    path.write_bytes(path.read_bytes()[:2000])
    assert "cut before its index" in refusal("inspect", path)


@pytest.mark.parametrize(
    "content",
    [
        gpx_text(POINTS, version="1.0", more="<speed>1.1</speed><fix>3d</fix>").encode(),
        gpx_text([*POINTS[20:], None, None, *POINTS[:21]]).encode(),
        gpx_text(POINTS, zone=timezone(timedelta(hours=-3, minutes=-30))).encode(),
        gpx_text(POINTS, more="<extensions><w:data><w:hr>90</w:hr></w:data></extensions>").encode(),
        gpx_text(POINTS).replace("Z<", ".000Z<").replace("\n", "\r\n").encode("utf-8-sig"),
        gpx_text(POINTS).replace("Z<", "<").replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        gpx_text([(START - 99, 0, 0), *POINTS]).replace("<trkseg>", '<trkseg><trkpt lat="1" lon="1"/>').encode(),
    ],
    ids=["1.0", "segments", "zone", "extensions", "windows", "latin-1", "no fix"],
)
def test_gpx_files_as_devices_write_them(tmp_path, content):
    (tmp_path / "a.gpx").write_bytes(content)
    assert np.column_stack(read_gpx(tmp_path / "a.gpx")) == pytest.approx(np.array(POINTS), abs=1e-8, rel=0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (gpx_text(POINTS).replace("time>", "name>"), "without times"),
        (gpx_text([]), "no track points"),
        (gpx_text(POINTS)[:900], "not a whole GPX file"),
    ],
)
def test_a_track_that_cannot_be_used_is_refused_with_the_reason(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read_gpx(written(tmp_path / "a.gpx", text))


def test_steady_motion_cannot_tell_the_clock_and_a_pause_gives_no_labels(tmp_path):
    path = write_video(tmp_path / "a.mp4", passing(np.arange(150) / 5), START + 3600)
    written(tmp_path / "A.GPX", gpx_text([*POINTS[:20], None, *POINTS[30:]]))
    assert "gps.clock_offset_s" in refusal("train", path, "--out", tmp_path / "model")
    written(tmp_path / "a.yaml", "gps: {clock_offset_s: 3600}")
    track = open_survey(path).reference().base
    assert track.known[:45].all() and not track.known[48:98].any() and track.known[100:].all()
    assert track.frame.to_degrees(*track.poses[25, :2])[0] == pytest.approx(POINTS[15][1], abs=1e-7)
    assert np.nanmedian(track.poses[:, 3]) == pytest.approx(0, abs=0.1)  # east, from a boat that goes north
    assert all(frame.fix is None for frame in open_survey(path).frames())


def wandering(rng, seconds=1500):
    """What a camera to starboard sees of a shore at a changing distance, and the boat's track."""
    speed, turn, depth = (gaussian_filter1d(rng.normal(0, 8, seconds), 20) for _ in range(3))
    speed, turn, times = 0.3 * np.exp(0.3 * speed), 0.01 * turn, np.arange(float(seconds))
    steps = np.column_stack([speed / 10 * np.exp(0.1 * depth) + turn, 0 * turn]) + rng.normal(0, 0.003, (seconds, 2))
    return ImageMotion(list(times + 500), list(map(tuple, steps))), times, np.cumsum(speed * 1j ** np.cumsum(turn))


def test_a_clock_is_found_from_its_own_track_and_never_from_another():
    rng = np.random.default_rng(0)
    for _ in range(5):
        (motion, *own), (_, *other) = wandering(rng), wandering(rng)
        assert find_offset(motion, *own, 3.0) == pytest.approx(500, abs=3)  # a metre of travel
        assert find_offset(motion, *other, 3.0) is None


def test_the_course_of_a_fast_vehicle_does_not_cut_its_corners():
    times = np.arange(41.0)
    points = 7 * np.column_stack([np.minimum(times, 20), np.maximum(times - 20, 0)])
    assert np.degrees(course(np.array([17.0, 23.0]), times, points, 3.0)) == pytest.approx([0, 90], abs=2)


def test_the_way_up_follows_from_how_a_camera_travels_and_turns():
    rng, yaws = np.random.default_rng(0), np.cumsum(0.02 * np.sin(np.arange(400) / 20))
    labels = np.column_stack([np.cumsum(-np.sin(yaws)), np.cumsum(np.cos(yaws)), 0 * yaws, yaws])
    cameras = [Pose3.of(label, *rng.normal((0.25, -0.1), 0.02)) for label in labels]
    assert usual_attitude(cameras, labels, np.arange(400) > 0) == pytest.approx([0.25, -0.1], abs=0.03)


def test_the_lens_of_an_action_camera_is_estimated(tmp_path):
    """It sees 120° of a square yard's walls, as it goes round in it."""
    wall = (128 + 40 * clouds(np.random.default_rng(0), (800, 2400), 8, 3)).clip(0, 255).astype(np.uint8)
    lens, lines = Lens(352, 240, 168, 168, 175.5, 119.5, (0, 0, 0, 0), "equidistant"), ["image,time,x,y,yaw"]
    right, down, _ = lens.unproject(np.indices((352, 240)).T.reshape(-1, 2)).T.reshape(3, 240, 352)
    for step in range(30):
        at, yaw = 6 * 1j ** (step / 15), step * math.pi / 30 + 0.1 * math.sin(step)
        way = (1 - 1j * right) * np.exp(1j * yaw)
        ahead = np.minimum(*((12 - part(at) * np.sign(part(way))) / abs(part(way)) for part in (np.real, np.imag)))
        where = np.dstack([np.angle(-1j * (at + ahead * way)) * 370 + 1200, 400 + 25 * ahead * down])
        cv2.imwrite(str(tmp_path / f"{step}.png"), cv2.remap(wall, where.astype("f4"), None, cv2.INTER_LINEAR))
        lines.append(f"{step}.png,{step},{at.real},{at.imag},{yaw}")
    written(tmp_path / "poses.csv", "\n".join(lines))
    survey = open_survey(tmp_path)
    estimate_lenses(read_labels([survey], survey.settings)[0], [], 0.5)
    assert survey.reference().lens.model == "equidistant" and survey.reference().lens.fx == pytest.approx(168, rel=0.02)


def test_a_real_drive_as_a_video_with_a_wrong_clock(tmp_path, data):
    poses = {int(line[0]): line[[4, 12]] for line in np.loadtxt(data / "kitti/poses.txt")}
    frame = MapFrame(49.0, 8.4)

    def video(name, numbers, start):
        read = (cv2.imread(str(data / f"kitti/images/{number:06d}.jpg")) for number in numbers)
        return write_video(tmp_path / name, zip((np.array(numbers) - numbers[0]) / 10, read, strict=True), start)

    written(tmp_path / "map.gpx", gpx_text([(START + n / 10, *frame.to_degrees(*poses[n])) for n in range(0, 700, 10)]))
    said = command("train", video("map.mp4", range(0, 600, 2), START + 7207), "--out", tmp_path / "model")
    assert float(said.partition("gps.clock_offset_s: ")[2].partition(")")[0]) == pytest.approx(7207, abs=0.35)
    assert "its GPS was" in said and "its compass" not in said
    command("localize", tmp_path / "model", video("other.mp4", range(1, 600, 2), None), "--out", tmp_path / "a.csv")
    found = np.column_stack(frame.to_map(*(column(rows(tmp_path / "a.csv"), key) for key in ("latitude", "longitude"))))
    errors = np.hypot(*(found - [poses[number] for number in range(1, 600, 2)]).T)
    print(
        f"median {np.nanmedian(errors):.2f} m, worst {np.nanmax(errors):.2f} m, {np.isfinite(errors).mean():.1%} placed"
    )
    assert np.isfinite(errors).mean() > 0.95 and np.nanmedian(errors) < 0.5 and np.nanmax(errors) < 5
    assert "part of the survey" in refusal(
        "localize", tmp_path / "model", tmp_path / "other.mp4", "--out", tmp_path / "other.gpx"
    )


def test_photographs_give_their_times_places_headings_and_lens(tmp_path):
    jpeg = to_jpeg(SHORE[:, :160])
    for name, second, more in (("b.JPG", 1, "50"), ("c.jpg", 9, "0"), ("a.jpeg", 1, "25")):
        camera = {"DateTimeOriginal": f"2023:11:14 23:13:2{second}", "SubsecTimeOriginal": more}
        camera |= {"OffsetTimeOriginal": "+01:00", "FocalLengthIn35mmFilm": 26}
        gps = {"GPSImgDirection": 120.0, "GPSImgDirectionRef": "T", "GPSHPositioningError": 4.0}
        write_photograph(tmp_path / name, jpeg, -33.9 - second * 1e-4, -70.6, camera, gps, orientation=6)
    written(tmp_path / "._a.jpg", "left by macOS")
    written(tmp_path / "d.jpg", "broken")
    survey = open_survey(tmp_path)
    reference, frames = survey.reference(), list(survey.frames())
    assert [frame.stamp / SECOND - START for frame in frames] == [1.25, 1.5, 9, 9.5]
    assert reference.skipped == {"broken image": 1} and reference.sensors == ("gps", "compass")
    x, y, _, yaw = reference.camera.poses[2]
    assert wrap(yaw) == pytest.approx(math.radians(-30))
    assert np.array(reference.camera.frame.to_degrees(x, y)) == pytest.approx([-33.9009, -70.6], abs=1e-7)
    assert reference.lens.size == frames[0].image.size() == (120, 160)
    assert reference.lens.fx == pytest.approx(26 * 200 / 43.27, abs=0.1)
    assert json.loads(command("inspect", tmp_path, "--json"))["declared"]["gps_sigma_m"] == 4
