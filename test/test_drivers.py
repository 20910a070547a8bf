"""localizer_node, behind other drivers than the Kingfisher's."""

import math
from dataclasses import replace

import numpy as np
import pytest
import rigs

pytest.importorskip("rclpy")
from ros_probe import Boat
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Float64
from tf2_msgs.msg import TFMessage

from lake_localizer import Localizer, open_survey
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.nodes.process import BEST_EFFORT, LATCHED
from lake_localizer.nodes.replay import new_message


@pytest.fixture(scope="module")
def frames(lake):
    return list(open_survey(lake / "spring").frames(range(25)))


def assert_near(status, model, frames):
    localizer = Localizer.load(model)
    expected = [localizer.update(frame) for frame in frames][-1].pose
    assert status["state"] == "tracking", status["reason"]
    assert math.dist((float(status["x"]), float(status["y"])), expected[:2]) < 0.5


def publisher(ros, kind, topic, qos=10):
    """Once the localizer listens."""
    made = ros.node.create_publisher(kind, topic, qos)
    ros.until(made.get_subscription_count)
    return made


def test_a_base_topic_and_best_effort_sensors_under_reliable(ros, model, frames):
    process = ros.start("localizer_node", model=model, image_topic="/cam/image_raw", reliable=True)
    boat = Boat(ros, qos=BEST_EFFORT, image=(CompressedImage, "cam/image_raw/compressed")).ready()
    assert_near(boat.show(frames), model, frames)
    assert "listening to /cam/image_raw/compressed" in process.said()


def test_a_fixed_camera_that_hangs_as_tf_static_says(ros, model, frames):
    mount = frames[0].mount
    attitude = rigs.turn(-math.degrees(mount.pan), -math.degrees(mount.tilt), 180) * rigs.OPTICAL
    ros.start("localizer_node", model=model, pan_topic="none")
    links = rigs.transforms(("base_link", "camera", mount.position, attitude), new=new_message)
    publisher(ros, TFMessage, "/tf_static", LATCHED).publish(links)
    lens = replace(frames[0].lens, cx=703 - frames[0].lens.cx, cy=479 - frames[0].lens.cy)
    hanging = [replace(f, image=EncodedImage(to_jpeg(f.image.decode()[::-1, ::-1], 95)), lens=lens) for f in frames]
    assert_near(Boat(ros).ready().show(hanging), model, frames)


def test_video_zoom_gpsfix_and_mavros(ros, model, frames):
    from ffmpeg_image_transport_msgs.msg import FFMPEGPacket
    from gps_msgs.msg import GPSFix
    from ptz_action_server_msgs.msg import PtzState

    topics = {"image_topic": "/axis/image_raw", "fix_topic": "/extfix", "heading_topic": "/compass_hdg"}
    ros.start("localizer_node", model=model, use="compass", reliable=True, **topics)
    boat = Boat(ros, image=(FFMPEGPacket, "axis/image_raw/ffmpeg"))
    boat.publishers |= {"fix": publisher(ros, GPSFix, "/extfix"), "heading": publisher(ros, Float64, "/compass_hdg")}
    zooms, stream = (
        publisher(ros, PtzState, "/axis/ptz_state"),
        iter(rigs.packets([f.image.decode() for f in frames], "libx264")),
    )

    def change(role, message):
        if role == "image":
            fields = {"header": message.header, "encoding": "libx264", "data": next(stream)[1]}
            return new_message("ffmpeg_image_transport_msgs/FFMPEGPacket", **fields)
        if role == "fix":
            return GPSFix(header=message.header, latitude=message.latitude, longitude=message.longitude)
        return Float64(data=np.nan) if role == "heading" else message

    assert_near(boat.ready().show(frames[:20], change=change), model, frames[:20])
    values = boat.diagnosed(lambda values: values["frames_processed"] == "20")
    assert float(values["distance_to_gps_m"]) < 8 and values["skipped: compass without an orientation"] == "20"
    zooms.publish(PtzState(zoom=2.0))
    boat.diagnosed(bool)
    assert boat.show(frames[20:], change=change)["reason"] == "another zoom"


def test_a_second_comparison_cannot_write_the_same_folder(ros, tmp_path, model):
    first = ros.start("comparison_node", model=model, out=tmp_path / "run")
    ros.until(lambda: "recording into" in first.said())
    second = ros.start("comparison_node", model=model, out=tmp_path / "run")
    assert ros.ended(second) == 1 and "another run is writing" in second.said()
    assert ros.interrupt(first) == 0 and [path.name for path in tmp_path.iterdir()] == ["run"]
