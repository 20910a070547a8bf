"""Other cameras localize on a Kingfisher's map, and make maps of their own."""

import re
from dataclasses import replace

import cv2
import field
import numpy as np
import pytest
import rigs
from helpers import command, metrics, refusal, simulated, written

from lake_localizer import Localizer, open_survey
from lake_localizer.core.frame import MISFIT, NARROW
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.core.pose import wrap
from lake_localizer.core.settings import Settings
from lake_localizer.geometry.lens import KINGFISHER_LENS
from lake_localizer.localization.model import Model
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.bag_writer import new_message
from lake_localizer.surveys.messages import MessageMaker
from lake_localizer.surveys.summary import summarize
from lake_localizer.surveys.truth import reference_track

SIZE = (480, 340)


@pytest.fixture(scope="module")
def shore(tmp_path_factory):
    """Two surveys with exact sensors, and a map of the first."""
    folder = tmp_path_factory.mktemp("shore")
    for name, seed, laps in (("first", 1, 0.3), ("second", 2, 0.2)):
        simulated(folder / name, seed=seed, laps=laps, gps_error=0, compass_error=0)
    command("train", folder / "first", "--out", folder / "model")
    return folder


def with_info(made, **fields):
    for info in field.of(made, "camera_info"):
        for name, value in fields.items():
            setattr(info, name, np.ravel(value).astype(float) if name in "dkrp" else value)
    return made


def fisheye(made):
    k, d = np.array([[570.0, 0, 236], [0, 570, 172], [0, 0, 1]]), np.array([-0.4, 0.1, 0, 0])
    rays = cv2.convertPointsToHomogeneous(cv2.fisheye.undistortPoints(rigs.pixel_grid(*SIZE), k, d))
    made = rigs.repainted(made, rigs.seen_along(rays, SIZE))
    return with_info(made, width=SIZE[0], height=SIZE[1], k=k, d=d, distortion_model="equidistant")


def rectified(made):
    p, r = np.array([[800.0, 0, 300], [0, 800, 280], [0, 0, 1]]), cv2.Rodrigues(np.array([0.02, 0.06, 0.03]))[0]
    rays = cv2.convertPointsToHomogeneous(rigs.pixel_grid(704, 480))[:, 0] @ np.linalg.inv(p).T @ r
    made = rigs.repainted(made, rigs.seen_along(rays, (704, 480)), "/axis/image_rect_color/compressed")
    return with_info(made, r=r, p=np.c_[p, np.zeros(3)])


def cropped_and_binned(made):
    roi = new_message(
        "sensor_msgs/RegionOfInterest", x_offset=130, y_offset=40, height=440, width=560, do_rectify=False
    )
    made = rigs.repainted(made, lambda image: cv2.resize(image[40:, 130:690], (280, 220), interpolation=cv2.INTER_AREA))
    return with_info(made, roi=roi, binning_x=2, binning_y=2)


def upside_down(made):
    lens = KINGFISHER_LENS
    k = [[lens.fx, 0, 703 - lens.cx], [0, lens.fy, 479 - lens.cy], [0, 0, 1]]
    return with_info(rigs.repainted(made, lambda image: image[::-1, ::-1]), k=k)


def fixed_and_hanging_in_tf_static(made):
    """With no pan topic, and the transforms recorded late."""
    pan, tilt = np.degrees(field.of(made, "pan")[0].position[:2])
    made = [entry for entry in upside_down(made) if entry[0] != "pan"]
    links = rigs.transforms(
        ("base_link", "mast", (-0.43, 0, 0), rigs.turn(-pan)),
        ("mast", "camera", (0, 0, 0.255), rigs.turn(0, -tilt, 180) * rigs.OPTICAL),
    )
    return [*made[:20], ["/tf_static", links, made[20][2]], *made[20:]]


def assert_localizes(model, survey, shore):
    """The Kingfisher's own camera is 0.3 m off here, and one that is misread several metres."""
    localizer = Localizer.load(model)
    poses = np.array([localizer.update(frame).pose or [np.nan] * 4 for frame in open_survey(survey).frames()])
    truth = reference_track(open_survey(shore / "second"), shore / "second.truth.csv").to(localizer.model.map_frame)
    errors = np.hypot(*(poses - truth.poses)[:, :2].T)
    assert np.isfinite(errors).mean() > 0.85 and np.nanmedian(errors) < 0.7 and np.nanmax(errors) < 2.5
    assert np.degrees(np.nanmedian(abs(wrap(poses[:, 3] - truth.poses[:, 3])))) < 2


@pytest.mark.parametrize("camera", [fisheye, rectified, cropped_and_binned, fixed_and_hanging_in_tf_static])
def test_another_camera_localizes_maps_and_replays(tmp_path, shore, camera):
    first, second = (field.bag(tmp_path / name, camera(rigs.messages_of(shore / name))) for name in ("first", "second"))
    assert_localizes(shore / "model", second, shore)
    command("train", first, "--out", tmp_path / "model")
    assert_localizes(tmp_path / "model", second, shore)
    frame, assembler = next(open_survey(second).frames()), Assembler(Settings())
    assert Model(tmp_path / "model").manifest.lens == frame.lens
    for role, message in list(MessageMaker(new_message, replayed=True).messages(frame))[:-1]:
        assembler.add(role, message, 0)
    replayed = assembler.frame_of(frame.image, frame.stamp, 0)
    assert (replayed.lens, replayed.mount, replayed.antenna) == (frame.lens, frame.mount, frame.antenna)


@pytest.mark.parametrize(
    ("camera", "given", "cure"),
    [
        (upside_down, "{}", "camera.roll_deg: 180"),
        (upside_down, "{pan_direction: anticlockwise}", "camera.roll_deg: 180 and camera.pan_direction: clockwise"),
        (lambda made: made, "{pan_direction: anticlockwise}", "camera.pan_direction: clockwise"),
        (lambda made: made, "{roll_deg: 180}", "camera.roll_deg: 0"),
        (lambda made: made, "{roll_deg: 90}", "camera.roll_deg: 0"),
        (lambda made: made, "{roll_deg: -90}", "camera.roll_deg: 0"),
    ],
)
def test_the_advice_for_a_clash_is_the_true_mount(tmp_path, shore, camera, given, cure):
    bag = field.bag(tmp_path / "bag", camera(rigs.messages_of(shore / "first")))
    written(tmp_path / "bag.yaml", f"camera: {given}")
    (clash,) = open_survey(bag).reference().clashes
    assert clash.endswith(f": set {cure}")
    written(tmp_path / "bag.yaml", "camera: {" + ", ".join(re.findall(r"camera\.(\w+: \w+)", cure)) + "}")
    assert open_survey(bag).reference().clashes == []


def test_where_no_turn_tells_the_advice_is_to_look(tmp_path, shore):
    made = [entry for entry in upside_down(rigs.messages_of(shore / "first")) if entry[0] != "heading"]
    (clash,) = open_survey(field.bag(tmp_path / "bag", made)).reference().clashes
    assert "if it is upside down, set camera.roll_deg: 180; if not, camera.pan_direction: anticlockwise" in clash


def test_an_image_of_another_shape_is_never_used_with_that_lens(tmp_path, shore):
    bag = field.bag(tmp_path / "bag", rigs.repainted(rigs.messages_of(shore / "second"), lambda image: image[:, :400]))
    localizer, frame = Localizer.load(shore / "model", single_frame=True), next(open_survey(bag).frames())
    assert [localizer.update(each).reason for each in (frame, replace(frame, lens=None))] == [MISFIT] * 2
    assert MISFIT in summarize(open_survey(bag))["problems"][0]
    said = command("evaluate", shore / "model", "--survey", bag, "--out", tmp_path / "report")
    assert "camera.calibration" in said and metrics(tmp_path / "report")["models"]["model"]["tracking"] == 0
    sliver = replace(frame, image=EncodedImage(to_jpeg(frame.image.decode()[:, :80])))
    assert localizer.update(replace(sliver, lens=frame.lens.cropped(0, 0, 80, 480))).reason == NARROW


def test_an_unknown_distortion_model_is_refused_by_name(tmp_path, shore):
    bag = field.bag(tmp_path / "bag", with_info(rigs.messages_of(shore / "second"), distortion_model="double_sphere"))
    assert "double_sphere" in summarize(open_survey(bag))["problems"][0]
    assert "double_sphere" in refusal("train", bag, "--out", tmp_path / "model")
    assert "double_sphere" in refusal("localize", shore / "model", bag, "--out", tmp_path / "a.csv")


@pytest.mark.parametrize("calibrated_map", [False, True])
def test_a_map_without_yaws_takes_a_calibration(tmp_path, shore, calibrated_map):
    survey, folder = open_survey(shore / "first"), tmp_path / "folder"
    folder.mkdir()
    lines = ["image,time,x,y"]
    for number, (frame, pose) in enumerate(zip(survey.frames(), survey.reference().camera.poses, strict=True)):
        (folder / f"{number}.jpg").write_bytes(frame.image.compressed())
        lines.append(f"{number}.jpg,{number},{pose[0]},{pose[1]}")
    written(folder / "poses.csv", "\n".join(lines))
    matrix = KINGFISHER_LENS.matrix.ravel().tolist()
    fields = f"camera_matrix: {{data: {matrix}}}\ndistortion_coefficients: {{data: []}}"
    written(tmp_path / "lens.yaml", f"image_width: 704\nimage_height: 480\n{fields}")
    config = ["--config", written(tmp_path / "a.yaml", "camera: {calibration: lens.yaml}")]
    command("train", folder, "--out", tmp_path / "model", *config * calibrated_map)
    said = command("localize", tmp_path / "model", folder, "--out", tmp_path / "a.csv", *config)
    assert int(re.search(r"(\d+) of", said)[1]) > 0.9 * len(lines)
