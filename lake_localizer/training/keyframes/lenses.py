"""A lens for each survey that has no calibration."""

from dataclasses import replace

import numpy as np

from lake_localizer.geometry.lens import Lens
from lake_localizer.localization.keyframes.flow import PIXEL_NOISE
from lake_localizer.training.keyframes.encoding import usable_pictures
from lake_localizer.training.labels import Labelled
from lake_localizer.training.mapping.lens_fit import (
    MIN_KEYFRAMES,
    RADIAL_SIGMAS,
    LensFit,
    fit_lens,
    most_turning,
    usual_lens,
)
from lake_localizer.training.mapping.levelling import usual_attitude
from lake_localizer.training.mapping.tracks import CornerTracker

FOCALS = (0.55, 0.75, 1.0, 1.35)  # in image widths, to start from
RADIALS = (0.0, -0.25)  # seen from the side, barrel distortion that is left out passes for a turn the wrong way
FISHEYE_FOCALS = (0.4, 0.55)  # an action camera's field is too wide for `plumb_bob`
MAX_REFITS, SETTLED = 5, 0.98  # a fit is made again while its error falls below this share
SAME_CAMERA = 0.06  # the share by which two estimates of one focal length may differ


def estimate_lenses(labelled: list[Labelled], known: list[Lens], spacing: float) -> None:
    """Put the estimates into the surveys' references. One that is like a `known` lens is taken to be that lens."""
    known = [*known, *(lens for each in labelled if (lens := each.survey.reference().lens))]
    for each in labelled:
        reference = each.survey.reference()
        if not reference.lens and not reference.roll and (lens := _estimate(each, known, spacing)):
            reference.lens, each.lens_estimated = lens, True
            known.append(lens)


def _estimate(labelled: Labelled, known: list[Lens], spacing: float) -> Lens | None:
    rows = labelled.spaced(spacing)
    # Labels that never turn cannot show a focal length, and may be no more than the images' numbers.
    if len(rows) < MIN_KEYFRAMES or not np.ptp(labelled.cameras[rows, 3]) > 0:
        return None
    tracker, kept, tilts, sizes = CornerTracker(), [], [], set()
    stretch = rows[most_turning(labelled.cameras[rows])]
    for row, frame, picture in usable_pictures(labelled, stretch, f"Estimating the lens of {labelled.survey.name}"):
        tracker.add(picture)
        kept.append(row)
        tilts.append(frame.mount.tilt if frame.mount else 0.0)
        sizes.add(frame.image.size())
    if len(sizes) != 1:
        return None
    (size,), tracks = sizes, tracker.tracks()
    labels, sigmas = labelled.cameras[kept], labelled.sigmas()[kept, 1]
    given = labelled.attitudes(np.array(kept), np.array(tilts))

    def fit(start: Lens, last: LensFit | None = None) -> LensFit | None:
        """A first fit is a quick one. Each gives the next its tilt, where that is not known."""
        attitudes = np.nan_to_num(given)
        if last and np.isnan(given).any():
            attitudes[:] = usual_attitude(last.cameras, labels, np.arange(len(labels)) > 0)
        return fit_lens(tracks, labels, attitudes, sigmas, start, rounds=3 if last else 2)

    def settled(best: LensFit) -> LensFit:
        for _ in range(MAX_REFITS):
            last, best = best, min(best, fit(best.lens, best) or best, key=lambda each: each.error)
            if best.error > SETTLED * last.error:
                break
        return best

    def is_like(found: LensFit, lens: Lens) -> bool:
        return abs(found.lens.focal / lens.focal - 1) < SAME_CAMERA

    alike = [lens for lens in dict.fromkeys(known) if lens.fits(size)]
    fits = []
    for lens in (each for each in alike if each.model in RADIAL_SIGMAS):
        if found := fit(lens.resized(size)):
            fits.append(found := settled(found))
            if found.error < PIXEL_NOISE and is_like(found, lens):
                return lens
    # Cameras, points and lens must all move together, so the adjustment stays near its start.
    starts = [usual_lens(size, focal, radial) for focal in FOCALS for radial in RADIALS]
    starts += [replace(usual_lens(size, focal), model="equidistant") for focal in FISHEYE_FOCALS]
    fits += map(settled, sorted(filter(None, map(fit, starts)), key=lambda each: each.error)[:2])
    if not fits:
        return None
    best = min(fits, key=lambda each: each.error)
    return next((lens for lens in alike if is_like(best, lens)), best.lens)
