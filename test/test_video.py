"""Cameras that send H.264 or H.265."""

from itertools import product

import field
import numpy as np
import pytest
import rigs

from lake_localizer import open_survey
from lake_localizer.core.pose import SECOND
from lake_localizer.surveys.bag_writer import new_message
from lake_localizer.surveys.summary import summarize

COUNT = 40
COLOURS = np.array(list(product(range(30, 240, 60), repeat=3))[:COUNT], np.uint8)


def packet(header, data, encoder):
    return rigs.blank("ffmpeg_image_transport_msgs/FFMPEGPacket", header=header, encoding=encoder, data=data)


def foxglove(header, data, encoder):
    fields = {"timestamp": header.stamp, "frame_id": "camera", "data": data, "format": f"h{encoder[-3:]}"}
    return new_message("foxglove_msgs/CompressedVideo", **fields)


def compressed(header, data, encoder):
    return new_message("sensor_msgs/CompressedImage", header=header, format=f"h{encoder[-3:]}", data=data)


def recorded(path, wrap, encoder, b_frames=0, own_stamps=True, sent=slice(None)):
    made = field.messages()[: 5 * COUNT]
    headers, times = zip(*((m.header, time) for role, m, time in made if role == "image"), strict=True)
    stream = rigs.packets([np.full((96, 128, 3), colour) for colour in COLOURS], encoder, b_frames)
    video = [
        ["/axis/image_raw/ffmpeg", wrap(headers[number if own_stamps else order], data, encoder), times[order]]
        for order, (number, data) in enumerate(stream)
    ]
    entries = [entry for entry in made if entry[0] != "image"] + video[sent]
    return open_survey(field.bag(path, sorted(entries, key=lambda entry: entry[2])))


def assert_frames(survey, numbers):
    frames = list(survey.frames())
    assert [frame.stamp for frame in frames] == [field.START + number * SECOND for number in numbers]
    assert abs(np.array([frame.image.decode().mean((0, 1)) for frame in frames]) - COLOURS[numbers]).max() < 10


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
@pytest.mark.parametrize("wrap", [packet, foxglove, compressed])
def test_every_image_of_a_stream_is_labelled(tmp_path, wrap, encoder):
    survey = recorded(tmp_path / "bag", wrap, encoder)
    assert_frames(survey, range(COUNT))
    assert survey.reference().camera.known.all() and not survey.reference().skipped


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
@pytest.mark.parametrize(("b_frames", "own_stamps"), [(0, True), (2, True), (2, False)])
def test_a_reordered_stream_that_is_joined_late(tmp_path, encoder, b_frames, own_stamps):
    survey = recorded(tmp_path / "bag", packet, encoder, b_frames, own_stamps, slice(4, None))
    assert_frames(survey, range(10, COUNT))
    assert survey.reference().skipped == {"video packet that gave no image": 6}


def test_a_stream_without_a_key_frame_says_so(tmp_path):
    assert "key frame" in summarize(recorded(tmp_path / "bag", packet, "libx264", sent=slice(1, 9)))["problems"][0]
