"""Follow corners from one grey image into another by Lucas-Kanade. Positions are normalized pixels."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lake_localizer.core.frame import Frame
from lake_localizer.core.images import grey, resized, slide
from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import Lens

AREA = 352 * 240  # pixels of the images in which corners are followed
WINDOW = 13  # pixels
CONTRAST = 45.0  # grey levels of one local standard deviation, so that few pixels saturate
NOISE = 3.0  # grey levels of sensor and JPEG noise, which must not be amplified into texture
MIN_CORRELATION = 0.6  # of a corner's window with its match; chance matches seldom reach it
SHRINK = 4  # of the images that find a corner roughly
MIN_CORNERS = 12
PARALLAX = np.array([56, 5])  # pixels across and down by which a corner may move otherwise than most do
MIN_PEAK = 0.7  # the correlation that chance seldom reaches in so wide a search
PIXEL_NOISE = 0.25
INLIER_ERROR = (1.5 / PIXEL_NOISE) ** 2  # leaves sway by a pixel or so
_DOWN, _ACROSS = np.indices((WINDOW, WINDOW), np.float32).reshape(2, -1) - WINDOW // 2
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)


def flow_size(size: tuple[int, int]) -> tuple[int, int]:
    """The size, with the same shape, at which corners are followed."""
    scale = math.sqrt(AREA / (size[0] * size[1]))
    return max(4 * WINDOW, round(size[0] * scale)), max(4 * WINDOW, round(size[1] * scale))


def ray_noise(lens: Lens) -> float:
    """Radians by which a followed corner is off."""
    return PIXEL_NOISE / (lens.focal * flow_size(lens.size)[0])


def normalized(image: Array) -> Array:
    """Less the local mean and over the local contrast, which change with the light and the season."""
    detail = cv2.subtract(image, cv2.boxFilter(image, cv2.CV_32F, (9, 9)), dtype=cv2.CV_32F)
    contrast = cv2.sqrt(cv2.blur(detail * detail, (9, 9)) + NOISE**2)
    return cv2.addWeighted(detail / contrast, CONTRAST, detail, 0, 128, dtype=cv2.CV_8U)


@dataclass(eq=False)
class Picture:
    grey: Array
    coverage: Array | None = None  # a coarse mask of the part that the camera saw

    @classmethod
    def of(cls, frame: Frame) -> "Picture":
        return cls(grey(frame.image.decode(flow_size(frame.image.size()))), frame.coverage)

    @property
    def size(self) -> tuple[int, int]:
        return self.grey.shape[1], self.grey.shape[0]

    @cached_property
    def detail(self) -> Array:
        return normalized(self.grey)

    @cached_property
    def small(self) -> "Picture":
        return self.shrunk(SHRINK)

    @cached_property
    def mask(self) -> Array:
        """Where most of a window lies on what the camera saw."""
        seen = np.ones((1, 1), np.uint8) if self.coverage is None else self.coverage.astype(np.uint8)
        sized = cv2.resize(seen, self.size, interpolation=cv2.INTER_NEAREST)
        return cv2.erode(sized, np.ones((WINDOW // 2 + 1,) * 2), borderType=cv2.BORDER_CONSTANT, borderValue=(0,))

    @property
    def blank(self) -> bool:
        """Whether it shows nothing but noise, as under glare or a lens cap."""
        return bool(resized(self.small.grey, (16, 12)).std() < 2 * NOISE / 3)

    def repeats(self, other: "Picture") -> bool:
        """A camera's noise makes any two exposures differ, so this is a driver that sends its last one again."""
        return self.size == other.size and cv2.norm(self.grey, other.grey, cv2.NORM_INF) == 0

    def shrunk(self, factor: float) -> "Picture":
        width, height = (max(WINDOW, round(side / factor)) for side in self.size)
        return Picture(resized(self.grey, (width, height)), self.coverage)

    def shows(self, pixels: Array) -> Array:
        column, row = (pixels * self.size).clip(0, np.subtract(self.size, 1)).astype(int).T
        return self.mask[row, column] > 0


def find_corners(picture: Picture, count: int, taken: Array | None = None) -> Array:
    """Up to `count` in all, spread over the picture and away from those that are `taken`."""
    mask = picture.mask.copy()
    distance = 0.6 * math.sqrt(cv2.countNonZero(mask) / count)
    for column, row in [] if taken is None else (taken * picture.size).astype(int).tolist():
        cv2.circle(mask, (column, row), round(distance), (0,), -1)
    if (wanted := count - (0 if taken is None else len(taken))) <= 0:
        return np.empty((0, 2))
    found = cv2.goodFeaturesToTrack(picture.grey, wanted, 0.005, distance, mask=mask)
    return np.empty((0, 2)) if found is None else (found[:, 0] + 0.5) / picture.size


def follow(source: Picture, target: Picture, pixels: Array, guesses: Array, levels: int = 1) -> tuple[Array, Array]:
    """Where each corner is in the target, and whether it was found. A guess may be 4 pixels off, times 2 a level."""
    starts, ends = ((each * target.size - 0.5).astype(np.float32) for each in (pixels, guesses))
    shape = {"winSize": (WINDOW, WINDOW), "maxLevel": levels, "criteria": _STOP, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    ends, found, _ = cv2.calcOpticalFlowPyrLK(source.detail, target.detail, starts, ends, **shape)  # type: ignore[call-overload]
    correlations = np.einsum("ni,ni->n", _windows(source, starts), _windows(target, ends))
    ends = (ends + 0.5) / target.size
    return ends, (found[:, 0] == 1) & (correlations > MIN_CORRELATION) & target.shows(ends)


def _windows(picture: Picture, centres: Array) -> Array:
    """(N, WINDOW²), each of unit length."""
    values = cv2.remap(picture.detail, centres[:, :1] + _ACROSS, centres[:, 1:] + _DOWN, cv2.INTER_LINEAR)
    values = values - np.float32(128)
    return values / np.sqrt(np.einsum("ni,ni->n", values, values) + 1)[:, None]


def follow_warped(
    source: Picture, target: Picture, pixels: Array, guesses: Array, rough: bool = False
) -> tuple[Array, Array]:
    """As `follow`, with the source first warped to the guessed view. `rough` guesses may be 30 pixels off."""
    if len(pixels) < MIN_CORNERS / 2 or (homography := cv2.findHomography(pixels, guesses)[0]) is None:
        return guesses, np.zeros(len(pixels), bool)
    starts = cv2.perspectiveTransform(pixels[None], homography)[0]
    zoom = math.sqrt(np.var(starts * target.size, 0).sum() / (np.var(pixels * source.size, 0).sum() + 1e-9))
    if not 1 / SHRINK < zoom < SHRINK:
        return guesses, np.zeros(len(pixels), bool)
    # The finer image gives up the detail that the other lacks.
    source = source.shrunk(1 / zoom) if zoom < 0.75 else source
    target = target.shrunk(zoom) if zoom > 1.5 else target
    matrix = _to_pixels(target) @ homography @ np.linalg.inv(_to_pixels(source))
    warped = Picture(cv2.warpPerspective(source.grey, matrix, target.size, borderMode=cv2.BORDER_REPLICATE))
    if rough:
        guesses = follow(warped.small, target.small, starts, guesses)[0]
    return follow(warped, target, starts, guesses)


def follow_blind(source: Picture, target: Picture, pixels: Array) -> tuple[Array, Array]:
    """As `follow`, for two images of one survey and no guess of how the camera moved."""
    if len(pixels) < MIN_CORNERS:
        return pixels, np.zeros(len(pixels), bool)
    best = pixels, np.zeros(len(pixels), bool)
    # Phase correlation fails in a sharp turn among near things, so then some turns are tried.
    for shift in (slide(source.grey, target.grey)[0], *((right, 0) for right in (0, 0.1, -0.1, 0.2, -0.2))):
        ends, found = follow(source.small, target.small, pixels, pixels + shift, levels=2)
        best = max(
            best, follow_warped(source, target, pixels, consensus(pixels, ends, found)), key=lambda each: each[1].sum()
        )
        if best[1].mean() > 0.25:
            break
    return best


def with_other_depths(
    source: Picture, target: Picture, pixels: Array, ends: Array, found: Array
) -> tuple[Array, Array]:
    """Flow follows the depth that most corners have, and loses a near bank before far trees. So the rest are sought."""
    if (usual := cv2.estimateAffinePartial2D(pixels[found] * source.size, ends[found] * target.size)[0]) is None:
        return ends, found
    guesses, window = (pixels * source.size) @ usual[:, :2].T + usual[:, 2], (WINDOW,) * 2
    lost = np.flatnonzero(~found & target.shows(guesses / target.size))
    starts, guesses = pixels[lost] * source.size - 0.5, guesses[lost] - 0.5
    strip, peaks = (2 * PARALLAX + window).tolist(), np.zeros(len(lost))
    for index, (start, guess) in enumerate(zip(starts.tolist(), guesses.tolist(), strict=True)):
        around, own = cv2.getRectSubPix(target.detail, strip, guess), cv2.getRectSubPix(source.detail, window, start)
        _, peaks[index], _, at = cv2.minMaxLoc(cv2.matchTemplate(around, own, cv2.TM_CCOEFF_NORMED))
        guesses[index] += at - PARALLAX
    if (plain := peaks > MIN_PEAK).any():
        ends, found, lost = ends.copy(), found.copy(), lost[plain]
        ends[lost], found[lost] = follow(source, target, pixels[lost], (guesses[plain] + 0.5) / target.size, 0)
    return ends, found


def consensus(pixels: Array, ends: Array, found: Array) -> Array:
    """The ends that were found, and for the other corners the place that most of those suggest."""
    affine = (
        cv2.estimateAffine2D(pixels[found], ends[found], ransacReprojThreshold=0.02)[0] if found.sum() > 3 else None
    )
    if affine is None:
        return ends
    usual = pixels @ affine[:, :2].T + affine[:, 2]
    return np.where((found & (abs(ends - usual) < 0.1).all(1))[:, None], ends, usual)


def _to_pixels(picture: Picture) -> Array:
    return np.array([[picture.size[0], 0, -0.5], [0, picture.size[1], -0.5], [0, 0, 1]])
