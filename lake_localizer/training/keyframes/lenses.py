"""A lens for each survey that has no calibration."""

import numpy as np

from lake_localizer.geometry.lens import Lens
from lake_localizer.training.keyframes.encoding import usable_pictures
from lake_localizer.training.labels import Labelled
from lake_localizer.training.mapping.lens_fit import MIN_KEYFRAMES, fit_lens, most_turning, usual_lens
from lake_localizer.training.mapping.tracks import CornerTracker

MAX_FOCAL_SIGMA = 0.02
SAME_CAMERA = 0.06  # the share by which two estimates of one focal length may differ


def estimate_lenses(labelled: list[Labelled], known: list[Lens], spacing: float) -> None:
    """Put the estimates into the surveys' references. One that is like a `known` lens is taken to be that lens."""
    known = [*known, *(lens for each in labelled if (lens := each.survey.reference().lens))]
    for each in labelled:
        reference = each.survey.reference()
        if not reference.lens and not reference.roll and (lens := _estimate(each, spacing)):
            alike = (
                other for other in known if other.fits(lens.size) and abs(lens.focal / other.focal - 1) < SAME_CAMERA
            )
            reference.lens, each.lens_estimated = next(alike, lens), True
            known.append(reference.lens)


def _estimate(labelled: Labelled, spacing: float) -> Lens | None:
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
    fit = fit_lens(
        tracker.tracks(),
        labelled.cameras[kept],
        np.array(tilts),
        labelled.sigmas()[kept, 1],
        usual_lens(*sizes),
        rounds=3,
    )
    return fit.lens if fit and fit.focal_sigma < MAX_FOCAL_SIGMA else None
