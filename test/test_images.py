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
LAYOUTS = {
    "bgr8": (BGR, [200, 100, 30]),
    "rgb8": (BGR[..., ::-1], [200, 100, 30]),
    "rgba8": (cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA), [200, 100, 30]),
    "bayer_rggb8": (np.tile(np.uint8([[30, 100], [100, 200]]), (4, 5)), [200, 100, 30]),
    "bayer_grbg8": (np.tile(np.uint8([[100, 30], [200, 100]]), (4, 5)), [200, 100, 30]),
    "mono8": (BGR[..., 1], [100, 100, 100]),
    "mono16": (np.full((8, 10), 100 * 257 + 9, "<u2"), [100, 100, 100]),
}


def raw(encoding, pixels, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(8, -1), ((0, 0), (0, padding)))
    return SimpleNamespace(encoding=encoding, height=8, width=10, step=rows.shape[1], is_bigendian=0, data=rows.ravel())


@given(st.sampled_from(sorted(LAYOUTS)), st.integers(0, 9))
def test_raw_images_keep_their_colours_with_any_padding(encoding, padding):
    pixels, colour = LAYOUTS[encoding]
    image = read_image(raw(encoding, pixels, padding))
    assert (image.decode() == colour).all() and (EncodedImage(image.compressed()).decode((5, 4)) == colour).all()


def test_depth_and_short_raw_images_are_unusable():
    short = raw("bgr8", BGR)
    short.data = short.data[:-1]
    for message, reason in ((short, "broken"), (raw("16UC1", LAYOUTS["mono16"][0]), "16UC1")):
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
