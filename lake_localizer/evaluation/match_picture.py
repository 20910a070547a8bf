"""A frame beside the view that it was matched with."""

from contextlib import suppress

import cv2
import numpy as np

from lake_localizer.core.errors import Unusable
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.frame import Frame
from lake_localizer.core.images import EncodedImage
from lake_localizer.core.pose import Array
from lake_localizer.localization.model import Model

SIZE = (352, 240)


def match_picture(frame: Frame | None, estimate: Estimate, model: Model) -> Array:
    """Each match is a ring of one colour in both halves. A half that is not known stays black."""
    halves = [np.zeros((*SIZE[::-1], 3), np.uint8) for _ in range(2)]
    if frame:
        with suppress(Unusable):
            halves[0] = frame.image.decode(SIZE)  # for a frame that the model cannot use
            halves[0] = model.manifest.upright(frame).image.decode(SIZE)
    if estimate.match is not None:
        halves[1] = EncodedImage(model.thumbnail(estimate.match)).decode(SIZE)
    picture = np.hstack(halves)
    if estimate.matches is not None and len(estimate.matches):
        places = (estimate.matches.astype(float) * (*SIZE, *SIZE) + (0, 0, SIZE[0], 0)).astype(int).tolist()
        colours = cv2.applyColorMap((np.arange(len(places)) * 97 % 256).astype(np.uint8), cv2.COLORMAP_HSV)
        for (*here, column, row), colour in zip(places, colours.reshape(-1, 3).tolist(), strict=True):
            for centre in (here, (column, row)):
                cv2.circle(picture, centre, 4, colour, 1, cv2.LINE_AA)
    return picture
