import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lake_localizer.core.errors import Unusable
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.surveys.readings import read_image

BGR = np.full((8, 10, 3), (200, 100, 30), np.uint8)
COLOUR, GREY = [200, 100, 30], [100, 100, 100]
Y, U, V = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420).ravel()[[0, 80, 100]]
LAYOUTS = {
    "bgr8": (BGR, COLOUR),
    "rgb8": (BGR[..., ::-1], COLOUR),
    "rgba8": (cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA), COLOUR),
    "bgra8": (cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA), COLOUR),
    "bayer_rggb8": (np.tile(np.uint8([[30, 100], [100, 200]]), (4, 5)), COLOUR),
    "bayer_bggr8": (np.tile(np.uint8([[200, 100], [100, 30]]), (4, 5)), COLOUR),
    "bayer_grbg8": (np.tile(np.uint8([[100, 30], [200, 100]]), (4, 5)), COLOUR),
    "bayer_gbrg8": (np.tile(np.uint8([[100, 200], [30, 100]]), (4, 5)), COLOUR),
    "mono8": (BGR[..., 1], GREY),
}
YUV = {
    **dict.fromkeys(("uyvy", "yuv422"), np.tile([U, Y, V, Y], (8, 5))),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), np.tile([Y, U, Y, V], (8, 5))),
    "nv12": np.vstack([np.full((8, 10), Y), np.tile([U, V], (4, 5))]),
    "nv21": np.vstack([np.full((8, 10), Y), np.tile([V, U], (4, 5))]),
}


def raw(encoding, pixels, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    order = pixels.dtype.byteorder == ">"
    return SimpleNamespace(
        encoding=encoding, height=8, width=10, step=rows.shape[1], is_bigendian=order, data=rows.ravel()
    )


@given(st.sampled_from(sorted(LAYOUTS)), st.integers(0, 9))
def test_raw_images_keep_their_colours_with_any_padding(encoding, padding):
    pixels, colour = LAYOUTS[encoding]
    image = read_image(raw(encoding, pixels, padding))
    assert (image.decode() == colour).all() and (EncodedImage(image.compressed()).decode((5, 4)) == colour).all()


@given(st.sampled_from(sorted(LAYOUTS)), st.sampled_from([8, 10, 12, 14, 16]), st.sampled_from("<>"), st.integers(0, 9))
def test_16_bit_images_may_fill_any_bits(encoding, bits, order, padding):
    pixels, colour = LAYOUTS[encoding]
    deep = (pixels.astype(int) << bits - 8).astype(f"{order}u2")
    assert (read_image(raw(encoding.replace("8", "16"), deep, padding)).decode() == colour).all()
    if encoding in ("bgr8", "mono8"):
        assert (EncodedImage(cv2.imencode(".png", deep.astype(np.uint16))[1].tobytes()).decode() == colour).all()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("depth", "sample", "scale"),
    [
        ("8U", "u1", 1),
        ("8S", "i1", 1),
        ("16U", "u2", 16),
        ("16S", "i2", 4),
        ("32S", "i4", 256),
        ("32F", "f4", 1 / 255),
        ("64F", "f8", 1),
    ],
)
def test_opencvs_own_encodings(depth, sample, scale, channels):
    pixels = (np.full((8, 10, 4), (100, 70, 30, 127))[..., :channels] * scale).astype(sample)
    assert (read_image(raw(f"{depth}C{channels}", pixels)).decode() == ([100, 70, 30] if channels > 2 else GREY)).all()


@given(st.sampled_from([*YUV, "nv24"]), st.integers(0, 4))
def test_yuv_images(encoding, padding):
    if encoding == "nv24":  # its rows of colour are twice as long, and so is their padding
        colour = np.pad(np.tile([U, V], (8, 10)), ((0, 0), (0, 2 * padding))).reshape(16, -1)
        message = raw(encoding, np.vstack([np.full((8, 10 + padding), Y), colour]))
    else:
        message = raw(encoding, YUV[encoding], padding)
    assert abs(read_image(message).decode().astype(int) - COLOUR).max() <= 2


@pytest.mark.parametrize(
    ("said", "layout"),
    [
        ("bayer_grbg8; png compressed ", "bayer_grbg8"),
        ("rgb8; png compressed rgb8", "rgb8"),
        ("rgb8; png compressed bgr8", "bgr8"),
    ],
)
def test_a_compressed_image_holds_what_its_format_says(said, layout):
    image = read_image(SimpleNamespace(format=said, data=cv2.imencode(".png", LAYOUTS[layout][0])[1]))
    assert (image.decode() == COLOUR).all() and (EncodedImage(image.compressed()).decode() == COLOUR).all()


def test_unknown_and_short_raw_images_are_unusable():
    short = raw("bgr8", BGR)
    short.data = short.data[:-1]
    for message, reason in ((short, "broken"), (raw("cmyk8", BGR), "cmyk8")):
        with pytest.raises(Unusable, match=reason):
            read_image(message).decode()


@given(st.sampled_from([".jpg", ".png"]), st.floats(0, 0.9))
def test_a_file_cut_anywhere_is_broken(kind, share):
    whole = cv2.imencode(kind, np.random.default_rng(0).integers(255, size=(40, 40, 3), dtype=np.uint8))[1].tobytes()
    assert EncodedImage(whole + b"\r\n").size() == (40, 40)
    with pytest.raises(Unusable, match="broken"):
        EncodedImage(whole[: int(share * len(whole))]).size()


@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_huge_image_is_refused_from_its_header(side):
    small = to_jpeg(BGR)
    at = small.index(b"\xff\xc0") + 5
    with pytest.raises(Unusable, match="64 megapixels"):
        EncodedImage(small[:at] + struct.pack(">HH", side, side) + small[at + 4 :]).decode()
