"""The camera model, against OpenCV's own functions and the definition of CameraInfo."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import written
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import EncodedImage, to_png
from lake_localizer.core.pose import Mount
from lake_localizer.geometry.calibration import Calibration, read_calibration
from lake_localizer.geometry.lens import KINGFISHER_LENS, Lens
from lake_localizer.geometry.reprojection import upright, view_of
from lake_localizer.geometry.rotations import angles_of, attitude

SPREADS = {
    "plumb_bob": [0.1, 0.02, 0.002, 0.002, 0.005],
    "rational_polynomial": [0.1, 0.02, 0.002, 0.002, 0.005, 0.1, 0.02, 0.005],
    "equidistant": [0.03, 0.005, 0.001, 0.0002],
}
models, seeds = st.sampled_from(sorted(SPREADS)), st.integers(0, 2**32)
K = (500.0, 0, 330, 0, 480, 235, 0, 0, 1)


def drawn(model, seed):
    rng = np.random.default_rng(seed)
    focal = rng.uniform(*((260, 400) if model == "equidistant" else (480, 900)))
    k = np.array(
        [[focal, 0, rng.uniform(300, 340)], [0, focal * rng.uniform(0.9, 1.1), rng.uniform(220, 260)], [0, 0, 1]]
    )
    d = rng.uniform(-1, 1, len(SPREADS[model])) * SPREADS[model]
    r, p = cv2.Rodrigues(rng.normal(0, 0.04, 3))[0], np.c_[k * [[0.9], [0.95], [1]], [-40, 0, 0]]
    return Calibration(640, 480, model, *(tuple(part.ravel().tolist()) for part in (d, k, r, p))), k, d, r, p, rng


@given(models, seeds)
def test_projection_and_its_inverse_are_opencvs(model, seed):
    calibration, k, d, _, _, rng = drawn(model, seed)
    lens, pixels = calibration.lens(rectified=False), rng.uniform(0, (640, 480), (50, 2))
    rays, library = (
        lens.unproject(pixels) * rng.uniform(0.5, 30, (50, 1)),
        cv2.fisheye if model == "equidistant" else cv2,
    )
    assert library.projectPoints(rays[:, None], np.zeros(3), np.zeros(3), k, d)[0][:, 0] == pytest.approx(
        pixels, abs=1e-3
    )
    assert lens.project(rays) == pytest.approx(pixels, abs=1e-3)
    assert np.isnan(lens.project(-rays)).all()


@given(models, seeds)
def test_a_rectified_pixel_shows_the_ray_that_opencv_rectifies_to_it(model, seed):
    calibration, k, d, r, p, rng = drawn(model, seed)
    library, (u, v) = cv2.fisheye if model == "equidistant" else cv2, rng.integers((640, 480), size=(50, 2)).T
    x, y = library.initUndistortRectifyMap(k, d, r, p[:, :3], (640, 480), cv2.CV_32FC1)
    rays = calibration.lens(rectified=True).unproject(np.column_stack([u, v]))
    assert calibration.lens(rectified=False).project(rays) == pytest.approx(np.c_[x[v, u], y[v, u]], abs=0.01)


@given(models, seeds, st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_a_binned_region_keeps_the_rays_of_its_pixels(model, seed, across, down, rectified):
    whole, *_, rng = drawn(model, seed)
    left, top = rng.integers(200, size=2).tolist()
    part = replace(whole, roi=(left, top, 240, 120), binning=(across, down)).lens(rectified)
    block_centre = [[left + 7 * across + (across - 1) / 2, top + 5 * down + (down - 1) / 2]]
    assert part.size == (240 // across, 120 // down)
    assert part.unproject([[7, 5]]) == pytest.approx(whole.lens(rectified).unproject(block_centre), abs=1e-6)


def test_a_region_to_rectify_is_moved_with_its_corners():
    p = (250.0, 0, 330, 0, 0, 240, 235, 0, 0, 0, 1, 0)
    lens = Calibration(640, 480, "plumb_bob", (), K, (), p, roi=(130, 35, 400, 400), rectify_roi=True).lens(True)
    assert (lens.size, lens.cx, lens.cy) == ((200, 200), 100, 100)


def test_no_ray_is_imaged_beyond_where_the_polynomial_turns_back():
    lens = Lens(640, 480, 400, 400, 320, 240, (-0.4, 0, 0, 0, 0))
    pixels = lens.project(np.array([[0.5, 0, 1], [1.5, 0, 1]]))
    assert pixels[0] == pytest.approx([500, 240]) and np.isnan(pixels[1]).all()
    view, corners = view_of(lens, 0.0), np.array([[0, 0], [639, 479]])
    assert view.project(view.unproject(corners)) == pytest.approx(corners, abs=0.1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"distortion_model": "double_sphere"}, "double_sphere"),
        ({"distortion_model": "equidistant", "d": (0.1,) * 5}, "coefficients"),
        ({"d": (np.nan,) * 5}, "coefficients"),
        ({"width": 320, "height": 240}, "another image size"),
    ],
)
def test_a_lens_that_cannot_be_used_is_named(change, cause):
    with pytest.raises(Unusable, match=cause):
        replace(Calibration(640, 480, "plumb_bob", (0.0,) * 5, K), **change).lens(False)


def test_a_calibration_file_keeps_the_whole_lens(tmp_path):
    calibration, *_ = drawn("equidistant", 1)
    matrices = {"camera": calibration.k, "rectification": calibration.r, "projection": calibration.p}
    fields = {f"{name}_matrix": {"data": data} for name, data in matrices.items()}
    fields |= {"image_width": 640, "image_height": 480, "distortion_coefficients": {"data": calibration.d}}
    path = written(tmp_path / "a.yaml", json.dumps(fields | {"distortion_model": "equidistant"}))
    assert [read_calibration(path, each) for each in (False, True)] == [calibration.lens(False), calibration.lens(True)]
    with pytest.raises(UserError, match="'fov'"):
        read_calibration(written(path, json.dumps(fields | {"distortion_model": "fov"})))


def test_an_image_fits_when_resized_evenly_or_to_square_pixels():
    fitting = [KINGFISHER_LENS.fits(size) for size in ((704, 480), (235, 160), (640, 480), (640, 360), (480, 704))]
    assert fitting == [True, True, True, False, False]


@given(st.floats(-3, 3), st.floats(-1.5, 1.5), st.floats(-3, 3))
def test_pan_tilt_and_roll_are_euler_angles(pan, tilt, roll):
    assert attitude(pan, tilt, roll) == pytest.approx(Rotation.from_euler("ZYX", [-pan, -tilt, roll]).as_matrix())
    assert angles_of(attitude(pan, tilt, roll)) == pytest.approx((pan, tilt, roll), abs=1e-6)


@pytest.mark.parametrize("lens", [None, Lens(60, 40, 70, 65, 25.0, 22.0)])
@pytest.mark.parametrize("quarters", [0, 1, 2, 3])
def test_a_quarter_turn_loses_no_pixel(lens, quarters):
    pixels = cv2.resize(np.random.default_rng(0).integers(255, size=(4, 6, 3), dtype=np.uint8), (60, 40))
    frame = upright(Frame(0, EncodedImage(to_png(pixels)), Mount(roll=quarters * np.pi / 2), lens), None)
    errors = abs(frame.image.decode().astype(int) - np.rot90(pixels, -quarters))
    assert errors[1:-1, 1:-1].max() < 6 and frame.mount.roll == 0
