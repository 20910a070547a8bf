"""The frame beside its best match."""

import time
from array import array

import cv2
from sensor_msgs.msg import CompressedImage

from lake_localizer.core.estimate import Estimate
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import to_jpeg
from lake_localizer.evaluation.match_picture import match_picture
from lake_localizer.localization.model import Model
from lake_localizer.nodes.convert import header
from lake_localizer.nodes.process import LakeNode

PERIOD_S = 0.5


class DebugImage:
    def __init__(self, node: LakeNode, model: Model) -> None:
        self._publisher = node.create_publisher(CompressedImage, "~/debug_image/compressed", 1)
        self._model, self._due = model, 0.0

    def show(self, frame: Frame, estimate: Estimate) -> None:
        if time.monotonic() < self._due or not self._publisher.get_subscription_count():
            return
        self._due = time.monotonic() + PERIOD_S
        picture = cv2.copyMakeBorder(match_picture(frame, estimate, self._model), 24, 0, 0, 0, cv2.BORDER_CONSTANT)
        colour = (120, 230, 120) if estimate.pose else (80, 160, 255)
        text = f"{estimate.state}: {estimate.place or estimate.reason} {estimate.source}"
        cv2.putText(picture, text, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)
        message = CompressedImage(data=array("B", to_jpeg(picture, 95)))
        message.header, message.format = header(frame.stamp, "camera"), "bgr8; jpeg compressed bgr8"
        self._publisher.publish(message)
