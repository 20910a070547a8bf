"""From one frame to measured poses: search the map, then fit each likely place as finely as the view allows."""

from dataclasses import dataclass, replace

import numpy as np

from lake_localizer.core.pose import Array, moved
from lake_localizer.geometry.gaussians import blend, difference, fuse, turned
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.se3 import Pose3
from lake_localizer.localization.filter.mixture import Measurements
from lake_localizer.localization.keyframes import coarse, fine
from lake_localizer.localization.keyframes.calibration import Calibration
from lake_localizer.localization.keyframes.flow import Picture
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.localization.keyframes.matcher import Matcher
from lake_localizer.localization.keyframes.search import Candidates, lookalikes
from lake_localizer.localization.keyframes.zoom import Query

FINE_KEYFRAMES = 8
MISPLACED = 0.25  # an inlier share under this, where the whole image matches well, shows that the start was too far off
# As a share of the depth. The whole image says only that its zoom is about right, and must not hold a track at that.
DISTANCE_SIGMA = 0.3
FINE_Z, FINE_COSINE = 10.0, 0.14  # corners seldom hold where the patches score less in both


@dataclass(frozen=True)
class Sight:
    """One frame, as the stages need it."""

    picture: Picture
    optics: Optics | None  # None without a lens, or on a map without depths
    attitude: Array  # tilt and roll, as far as they are known
    mounted: bool  # whether the mount gives them; if not, each fit must find them
    effort: int = 1  # of the fine stage

    def camera(self, pose: Array) -> Pose3:
        return Pose3.of(pose, *self.attitude)


@dataclass(frozen=True)
class Located:
    pose: Array
    covariance: Array
    shared_covariance: Array
    log_ratio: float
    keyframe: int
    fit: fine.FineFit | coarse.CoarseFit | None = None

    @property
    def is_fine(self) -> bool:
        return isinstance(self.fit, fine.FineFit)


def measurements_of(located: list[Located]) -> Measurements:
    return Measurements(
        *map(np.array, zip(*((each.pose, each.covariance, each.log_ratio) for each in located), strict=True))
    )


@dataclass(frozen=True)
class Locator:
    keyframes: KeyframeMap
    matcher: Matcher
    calibration: Calibration
    reach: float

    def by_corners(self, sight: Sight, start: Pose3, like: int, rough: bool) -> Located | None:
        """It starts with the survey of the keyframe `like`, whose season is the likeliest to match."""
        assert sight.optics
        keyframes = self.keyframes
        views = fine.best_views(keyframes, start.planar, keyframes.around(start.planar, 4 * self.reach))
        first = views[keyframes.surveys[views] == keyframes.surveys[like]][:1]
        views = np.append(first, views[~np.isin(views, first)])[:FINE_KEYFRAMES]
        if not (fit := fine.fit_corners(sight.picture, sight.optics, start, keyframes, views, rough, sight.effort)):
            return None
        covariances, log_ratio = self.calibration.fine_covariances(fit), self.calibration.fine_log_ratio(fit)
        return Located(fit.camera.planar, *covariances, log_ratio, fit.keyframe, fit)

    def among(
        self, sight: Sight, query: Query, found: Candidates, priors: Array, had_corners: bool
    ) -> tuple[list[Located], Measurements]:
        """Fits at the `priors` and at the best candidate; and as measurements, those and the other candidates."""
        fitted, left = [], np.ones(len(found.keyframes), bool)
        seeming = moved(found.poses, (-query.lead, 0, 0))
        for pose, tracked in (*((pose, True) for pose in priors), (found.best, False)):
            here = np.hypot(*(seeming - moved(pose, (-query.lead, 0, 0)))[:, :2].T) < self.reach / 2
            if (here & left).any() and (tracked or left[found.z_scores.argmax()]):
                fitted.append(self._fit(sight, query, found, here, pose, tracked, tracked and had_corners))
                left &= ~here
        # A second plain match may be a twin of the first, and must not lose to it for want of a fit.
        rivals = np.where(left, found.z_scores, 0)
        for each in fitted:
            rivals[np.hypot(*(found.poses - each.pose)[:, :2].T) < 2 * self.reach] = 0
        if sight.optics and rivals.max() > FINE_Z:
            pose = found.poses[rivals.argmax()]
            here = np.hypot(*(found.poses - pose)[:, :2].T) < self.reach / 2
            fitted.append(self._fit(sight, query, found, here, pose, False, False))
            left &= ~here
        others = found.poses[left], found.covariances[left], self.calibration.coarse_log_ratios(found.z_scores[left])
        return fitted, Measurements(*map(np.concatenate, zip(measurements_of(fitted), others, strict=True)))

    def with_lookalikes(self, measured: Measurements, leading: Located, among: Array) -> Measurements:
        """Sight cannot tell apart two places that the map itself cannot, however their scores may differ."""
        twins = self.keyframes.poses[lookalikes(self.keyframes, leading.keyframe, among, self.matcher, 2 * self.reach)]
        apart = np.hypot(*(measured.poses[:, None, axis] - twins[:, axis] for axis in (0, 1)))
        tied = (apart < self.reach / 4).any(1)
        return measured._replace(
            log_ratios=np.where(tied, np.nextafter(leading.log_ratio, -np.inf), measured.log_ratios)
        )

    def _fit(
        self, sight: Sight, query: Query, found: Candidates, here: Array, pose: Array, tracked: bool, try_corners: bool
    ) -> Located:
        """The best that any stage can say of the place of the candidates `here`, starting at `pose`."""
        z_scores, keyframes = found.z_scores[here], self.keyframes
        mean = blend(found.poses[here], found.covariances[here], np.exp(z_scores - z_scores.max()))
        log_ratio = float(self.calibration.coarse_log_ratios(z_scores.max()))
        located = Located(*mean, mean.covariance / 2, log_ratio, int(found.keyframes[here][z_scores.argmax()]))
        if not sight.optics:
            return located
        attitude = sight.attitude if sight.mounted or tracked else keyframes.attitudes[located.keyframe]
        start = Pose3.of(np.array([*pose[:2], mean.pose[2], pose[3]]), *attitude)
        views = coarse.nearest_views(keyframes, moved(pose, (-query.lead, 0, 0)), found.keyframes, found.cosines)
        optics, rounds = Optics(query.lens or sight.optics.lens), 1 if tracked else 2
        prior = coarse.PRIOR_SIGMAS if sight.mounted else coarse.HANDHELD_SIGMAS
        fit = coarse.fit_patches(query.descriptors, optics, start, keyframes, views, self.matcher, rounds, prior)
        if tracked and z_scores.max() > FINE_Z and (not fit or fit.inlier_share < MISPLACED):
            return self._fit(sight, query, found, here, mean.pose, False, try_corners)
        if fit:
            covariance, shared = self.calibration.coarse_covariances(fit, keyframes.inverse_depths[fit.keyframe])
            # The shift of the whole image still holds where few single patches do.
            whole, offset = (
                mean.covariance / 2 / (1.05 - fit.inlier_share) ** 2,
                difference(fit.camera.planar, mean.pose),
            )
            if tracked:
                whole = whole + turned(
                    np.diag([(DISTANCE_SIGMA / keyframes.inverse_depths[fit.keyframe]) ** 2, 0, 0]), pose[3]
                )
            located = Located(
                *fuse(mean.pose, whole, offset * (1, 1, 0, 1), covariance), shared, log_ratio, fit.keyframe, fit
            )
            start = start if tracked and fit.inlier_share < 0.5 else fit.camera
        promising = try_corners or z_scores.max() > FINE_Z or found.cosines[here].max() > FINE_COSINE
        if not (finer := self.by_corners(sight, start, located.keyframe, rough=True) if promising else None):
            return located
        surer = min(finer, located, key=lambda each: each.covariance.trace())
        return replace(surer, log_ratio=max(finer.log_ratio, log_ratio))
