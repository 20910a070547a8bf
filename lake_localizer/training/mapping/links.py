"""Links by sight, from the keyframes of the newest survey to those of the others and of its own earlier laps."""

from dataclasses import replace

import numpy as np

from lake_localizer.core.pose import Array, count_places
from lake_localizer.core.progress import progress
from lake_localizer.geometry.gaussians import PLANAR, difference, mahalanobis, turned
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.keyframes import coarse, fine
from lake_localizer.localization.keyframes.calibration import Calibration
from lake_localizer.localization.keyframes.matcher import Matcher
from lake_localizer.localization.keyframes.search import Candidates, search, spread_over
from lake_localizer.training.mapping.graph import relative
from lake_localizer.training.mapping.store import LINK, MATCH, Keyframes, Store

STRIDE = 3  # keyframes between those that are linked; the odometry ties the others
MAX_SURVEYS = 3  # that one keyframe is linked to
RADIUS = 8.0  # keyframe spacings around its label, and around each survey's last link, in which it is sought
WIDE_SEARCH, WIDE_STRIDE = 1500, 5  # keyframes of the whole map, for every so many linked ones
LAP = 30  # keyframes after which a place counts as visited again
MIN_Z = 4.0
MIN_SHARE = 0.2  # the inlier share that most fits to another shore stay below
PLACE = 0.6  # of the depth: the size of a place, as the filter has it
CORRELATED = 3.0  # links in a row that see the same things, and so make the same error


def link(store: Store, optics: Optics | None, matcher: Matcher, spacing: float, title: str) -> Store:
    """`optics` is None where the newest survey has no geometry; then it gets only its likeness."""
    keyframes, newest = store.keyframes, store.nodes["survey"][-1]
    own, likeness = np.flatnonzero(keyframes.surveys == newest), keyframes.likeness.copy()
    links, matches, last = [], [], {}  # type: ignore[var-annotated]
    for turn, index in enumerate(progress(own[::STRIDE].tolist(), title)):
        around = [keyframes.poses[each] for each in (index, *last.values())]
        near = np.unique(np.concatenate([keyframes.around(pose, RADIUS * spacing) for pose in around]))
        near = near[(near < own[0]) | (near < index - LAP)]
        wide = turn % WIDE_STRIDE == 0
        sample = spread_over(own[0], WIDE_SEARCH if wide else 64, turn) if own[0] else spread_over(len(own), 64, turn)
        if not len(near) and not (wide and own[0]):
            continue
        found = search(keyframes.descriptors[index], optics, keyframes, near, sample, matcher, spacing)
        local, linked = np.isin(found.keyframes, near), {}
        if local.any() and found.z_scores[local].max() > MIN_Z:
            likeness[index : index + STRIDE] = found.cosines[local].max()
        for survey, best in _best_of_each(keyframes, found, local, wide and own[0] > 0, own[0]) if optics else []:
            assert optics
            if row := _measure(keyframes, index, found, best, optics, matcher, fine_only=not local[best]):
                linked[survey] = row
                links.append((keyframes.nodes[index], keyframes.nodes[row[0]], *row[1:]))
        last = {survey: row[0] for survey, row in linked.items()}
        if optics and wide and linked:
            matches += _examples(keyframes, index, found, optics, matcher, next(iter(linked.values())), own[0])
    links_found, matches_found = np.array(links, LINK), np.array(matches, MATCH)
    return replace(
        store,
        keyframes=replace(keyframes, likeness=likeness),
        links=np.concatenate([store.links, links_found]),
        matches=np.concatenate([store.matches, matches_found]),
    )


def _best_of_each(
    keyframes: Keyframes, found: Candidates, local: Array, wide: bool, first: int
) -> list[tuple[int, int]]:
    """Surveys and their best candidates. One far from the label counts only where nothing near it is half as good."""
    scores = np.where(local, found.z_scores, -np.inf)
    if wide:
        for survey in np.unique(keyframes.surveys[found.keyframes[found.keyframes < first]]):
            theirs = keyframes.surveys[found.keyframes] == survey
            far = theirs & (found.z_scores > 2 * max(MIN_Z, scores[theirs].max()))
            scores[far] = found.z_scores[far]
    order = np.argsort(-scores, kind="stable")[: (scores > MIN_Z).sum()]
    firsts = np.sort(np.unique(keyframes.surveys[found.keyframes[order]], return_index=True)[1])[:MAX_SURVEYS]
    return [(int(keyframes.surveys[found.keyframes[best]]), int(best)) for best in order[firsts]]


def _patch_fit(
    keyframes: Keyframes, index: int, found: Candidates, best: int, among: Array, optics: Optics, matcher: Matcher
) -> coarse.CoarseFit | None:
    start = Pose3.of(found.poses[best], *keyframes.attitudes[index])
    views = coarse.nearest_views(keyframes, found.poses[best], found.keyframes[among], found.cosines[among])
    return coarse.fit_patches(keyframes.descriptors[index], optics, start, keyframes, views, matcher, rounds=2)


def _corner_fit(keyframes: Keyframes, index: int, found: Candidates, best: int, optics: Optics) -> fine.FineFit | None:
    views = fine.best_views(keyframes, found.poses[best], found.keyframes[[best]])
    start = Pose3.of(found.poses[best], *keyframes.attitudes[index])
    return fine.fit_corners(keyframes.picture(index), optics, start, keyframes, views, rough=True)


def _measure(
    keyframes: Keyframes, index: int, found: Candidates, best: int, optics: Optics, matcher: Matcher, fine_only: bool
) -> tuple[int, Array, Array, bool] | None:
    """The keyframe that is linked to, the offset from it, its covariance, and whether the fine stage gave it."""
    view, defaults = int(found.keyframes[best]), Calibration()
    fit: fine.FineFit | coarse.CoarseFit | None = _corner_fit(keyframes, index, found, best, optics)
    if isinstance(fit, fine.FineFit):
        covariance = CORRELATED * defaults.fine_covariances(fit)[1]
    else:
        same_pass = (abs(found.keyframes - view) < LAP / 2) & (
            keyframes.surveys[found.keyframes] == keyframes.surveys[view]
        )
        fit = _patch_fit(keyframes, index, found, best, same_pass & (found.keyframes != index), optics, matcher)
        if not fit or fit.inlier_share < (3 * MIN_SHARE if fine_only else MIN_SHARE):
            return None
        covariance = np.add(*defaults.coarse_covariances(fit, keyframes.inverse_depths[fit.keyframe]))
    origin, units = keyframes.poses[fit.keyframe], np.array([*[1 / keyframes.scales[fit.keyframe]] * 2, 1])
    offset = relative(fit.camera.planar[None, PLANAR], origin[None, PLANAR])[0] * units
    return fit.keyframe, offset, turned(covariance, -origin[3]) * np.outer(units, units), isinstance(fit, fine.FineFit)


def _examples(
    keyframes: Keyframes,
    index: int,
    found: Candidates,
    optics: Optics,
    matcher: Matcher,
    row: tuple[int, Array, Array, bool],
    first: int,
) -> list[tuple[int, bool, float, int, float, float]]:
    """The best coarse match at the place that a link has shown to be right, and the best one anywhere else."""
    view, offset, _, is_fine = row
    truth = keyframes.poses[view].copy()
    step = complex(*offset[:2]) * keyframes.scales[view] * np.exp(1j * truth[3])
    truth += (step.real, step.imag, 0, offset[2])
    apart = np.hypot(*(keyframes.poses[found.keyframes, :2] - truth[:2]).T) * keyframes.inverse_depths[view]
    node, examples = keyframes.nodes[index], []
    if (among := (apart < 1) & (found.keyframes < first)).any():
        best, error = int(np.where(among, found.z_scores, -np.inf).argmax()), np.nan
        if is_fine and (fit := _patch_fit(keyframes, index, found, best, among, optics, matcher)):
            covariances = Calibration().coarse_covariances(fit, keyframes.inverse_depths[fit.keyframe])
            error = float(mahalanobis(difference(fit.camera.planar, truth), np.add(*covariances)))
        examples.append((node, True, found.z_scores[best], 0, 1.0, error))
    # Another survey's labels may be far off, so that its view of this very place is not near the truth.
    if (
        among := (apart > 3)
        & (found.keyframes < first)
        & (keyframes.surveys[found.keyframes] == keyframes.surveys[view])
    ).any():
        best = int(np.where(among, found.z_scores, -np.inf).argmax())
        corners = _corner_fit(keyframes, index, found, best, optics)
        places = count_places(found.poses[among], PLACE / keyframes.inverse_depths[view])
        examples.append((node, False, found.z_scores[best], len(corners.pixels) if corners else 0, places, np.nan))
    return examples
