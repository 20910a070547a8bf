"""A lens for each survey that has no calibration."""

from functools import partial

import numpy as np

from lake_localizer.geometry.lens import Lens
from lake_localizer.training.keyframes.encoding import usable_pictures
from lake_localizer.training.labels import Labelled
from lake_localizer.training.mapping.lens_fit import MIN_KEYFRAMES, fit_lens, most_turning, usual_lens
from lake_localizer.training.mapping.tracks import CornerTracker

FOCALS = (0.55, 0.75, 1.0, 1.35)  # in image widths, to start from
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
    fit = partial(
        fit_lens,
        tracks,
        labelled.cameras[kept],
        np.nan_to_num(labelled.attitudes(np.array(kept), np.array(tilts))),
        labelled.sigmas()[kept, 1],
    )
    # Cameras, points and lens must all move together, so the adjustment stays near its start.
    alike = [lens.resized(size) for lens in dict.fromkeys(known) if lens.fits(size) and lens.model == "plumb_bob"]
    starts = [*alike, *(usual_lens(size, focal) for focal in FOCALS)]
    if not (fits := [each for start in starts if (each := fit(start, rounds=2))]):
        return None
    nearest = sorted(fits, key=lambda each: each.error)[:2]
    best = min((fit(each.lens, rounds=3) or each for each in nearest), key=lambda each: each.error)
    same = (lens for lens in known if lens.fits(size) and abs(best.lens.focal / lens.focal - 1) < SAME_CAMERA)
    return next(same, best.lens)
