"""What to do about the faults that can spoil a whole survey."""

from collections import Counter

from lake_localizer.core.frame import MISFIT, NARROW, NO_PAN, ZOOMED
from lake_localizer.core.text import counted
from lake_localizer.surveys.video import NO_PICTURE

_CALIBRATE = "calibrate it as plumb_bob, rational_polynomial or equidistant, and name the file in camera.calibration"
CURES = {  # by a part of the reason
    NO_PAN: "name its topic with topics.pan, or for a fixed camera set camera.fixed_pan_deg (90 is starboard)",
    MISFIT: "name a calibration of this image size in camera.calibration",
    "calibration ": "name a calibration of this image size in camera.calibration",
    "distortion model": f"the camera's lens cannot be used; {_CALIBRATE}",
    ZOOMED: "zoom the camera as in the map's surveys, or calibrate it at its zoom and give that in camera.zoom",
    NARROW: "train a model whose first survey is by this camera",
    NO_PICTURE: "the stream needs a key frame, with its parameter sets",
    "video codec": "record H.264 or H.265",
    "no GPS fix": "it can be localized, but training needs a NavSatFix or GPSFix topic (topics.fix)",
    "no heading": "it needs a compass (topics.heading), or a boat that keeps moving",
    "no recorded pose": "it can be localized, but training needs poses",
}


def cure_of(reason: str) -> str | None:
    return next((cure for part, cure in CURES.items() if part in reason), None)


def explained(reasons: Counter[str]) -> str:
    """The commonest reasons for which frames were skipped, and the cure for the first that has one."""
    commonest = dict(reasons.most_common(4))
    cure = next(filter(None, map(cure_of, commonest)), "leave it out")
    return f"({counted(commonest) if reasons else 'it holds no image'}): {cure}"
