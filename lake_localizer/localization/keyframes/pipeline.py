"""The stages of `keyframes`, in order."""

from dataclasses import replace

import cv2
import numpy as np

from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import Array, moved
from lake_localizer.core.settings import Runtime
from lake_localizer.geometry.gaussians import levered
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.rotations import angles_of
from lake_localizer.geometry.se3 import Points, Pose3
from lake_localizer.localization.filter.hypotheses import Hypotheses
from lake_localizer.localization.filter.mixture import Measurements, MixtureFilter, Motion
from lake_localizer.localization.keyframes import coarse, fine, flow, odometry
from lake_localizer.localization.keyframes.calibration import Calibration
from lake_localizer.localization.keyframes.encoder import (
    COLUMNS,
    GRID,
    IMAGE_SIZE,
    ROWS,
    Projection,
    open_encoder,
    seen_patches,
)
from lake_localizer.localization.keyframes.keyframe_map import KeyframeMap
from lake_localizer.localization.keyframes.locator import Located, Locator, Sight, measurements_of
from lake_localizer.localization.keyframes.matcher import Matcher
from lake_localizer.localization.keyframes.search import Candidates, search, spread_over
from lake_localizer.localization.keyframes.zoom import MAX_STEPS, ZOOM_STEP, Query, lead_of, zoom_at, zoomed
from lake_localizer.localization.method import Method, Observation
from lake_localizer.localization.model import Model

CERTAIN = 0.9999  # with this much weight at one place, the rest of the map is hardly searched
SAMPLE_WHILE_CERTAIN, SAMPLE_WHILE_LOST = 64, 1600  # keyframes
MAX_SIGMA_M, MAX_SIGMA_ANGLE = 1.5, 0.15  # so that 5 m is beyond three sigmas; and as a share of the depth, indoors
FITTED_WEIGHT = 0.05  # a hypothesis with less gets no fit of its own
CLEARLY = 1.25  # times the z-score, for another zoom to be believed
SWING = 0.1  # radians of pan between two frames that explain why the one does not follow on from the other
BREAK_JUMP = 0.5  # the chance that the camera is elsewhere, if an image does not follow on from the last
FINE_VIEW, COARSE_VIEW = 0.02, 0.06  # radians that the scene moves before that stage runs again
MAX_WAIT_S = 0.95  # or seconds that pass
# A sure belief needs fewer looks. That holds only for motion aside: a step ahead scales the image, and flow drifts.
SURE_VIEW, SURE_WAIT_S = 0.12, 3.9
FAR_APART = 0.1  # keyframe spacings between two frames at the usual speed: a bank 4 m off then slides by 10 pixels
SINGLE_EFFORT = 3  # a frame on its own is fitted to more keyframes, since no filter averages their errors
FINE_RETRIES = 20  # looks after which corners that have failed are tried only where the patches match well
# By where the odometry's depths come from: the share by which they are off, each and all together, and the share by
# which its tilt and roll, which drift the more the worse they are, are drawn to the mount's at each look.
# A patch's depth says little of one corner in it: through a bare tree, that may lie far behind.
FINE_DEPTHS, MAP_DEPTHS, USUAL_DEPTHS = (0.02, 0.02, 0.0), (1.0, 0.03, 0.1), (1.0, 0.2, 1.0)


class KeyframeMethod(Method):
    def __init__(self, model: Model, runtime: Runtime) -> None:
        super().__init__(model, runtime)
        cv2.setNumThreads(1)  # its threads gain nothing on images this small, and fight those of ONNX Runtime
        self.keyframes = KeyframeMap.read(model.array)
        self.encoder, self._projection = open_encoder(model.path, runtime), Projection(model.path)
        self.matcher, self.provider = Matcher(model.path, runtime), self.encoder.provider
        known = self.keyframes.inverse_depths[np.isfinite(self.keyframes.inverse_depths)]
        self._inverse_depth = float(np.median(known)) if len(known) else None
        self._blur = self.manifest.figures["view_blur_m"]
        self.reach = max(self.reach, 3 * self._blur, 0.6 / (self._inverse_depth or np.inf))
        self._locator = Locator(self.keyframes, self.matcher, Calibration(**self.manifest.calibration), self.reach)
        self._usual_attitude = np.median(self.keyframes.attitudes, 0)
        self._has_yaws = bool(np.isfinite(model.poses[:, 3]).all())
        self.forget()

    @property
    def max_sigma(self) -> float:
        return min(MAX_SIGMA_M, MAX_SIGMA_ANGLE / self._inverse_depth) if self._inverse_depth else super().max_sigma

    def forget(self) -> None:
        self._odometry, self._searches, self._since_fine = odometry.Odometry(), 0, FINE_RETRIES
        self._levelling, self._attitude = 1.0, self._usual_attitude  # the latter stands in for an unknown tilt
        self._keyframe: int | None = None  # the last that was matched

    def track(self, frame: Frame, picture: flow.Picture, belief: MixtureFilter, coasting: Motion) -> Observation | None:
        optics, holding = self._geometry(frame), self._since_fine == 0

        # Predict, by odometry where the image follows on from the last.
        view, sparing = FINE_VIEW if holding else COARSE_VIEW, belief.certainty > CERTAIN and not self.thorough
        interval = odometry.Interval(SURE_VIEW if sparing else view, view, SURE_WAIT_S if sparing else MAX_WAIT_S)
        far_apart = coasting.novelty > FAR_APART
        motion = self._odometry.step(picture, frame.stamp, optics, interval, far_apart) if optics else None
        if motion is None:
            broken = bool(optics) and self._keyframe is not None and abs(coasting.step[3]) < SWING
            motion = replace(coasting, novelty=1.0, p_jump=max(coasting.p_jump, BREAK_JUMP)) if broken else coasting
        belief.predict(motion)
        if motion is not coasting and not motion.novelty:
            return None

        # Measure, by corners alone while they hold; or else by a search, which needs the encoder.
        sight, located = self._sight(frame, picture), None
        if optics and holding and self._keyframe is not None and belief.certainty > CERTAIN:
            located = self._locator.by_corners(
                sight, sight.camera(belief.hypotheses.poses[0]), self._keyframe, rough=False
            )
        located, measured = (located, measurements_of([located])) if located else self._search(frame, sight, belief)

        # Update, and give the odometry this frame to measure from.
        belief.update(measured)
        self._keyframe, self._since_fine = located.keyframe, 0 if located.is_fine else self._since_fine + 1
        held = located.fit if belief.certainty > 0.5 else None
        self._attitude = np.array(angles_of(held.camera.rotation)[1:]) if held else self._usual_attitude
        if optics:
            self._anchor(frame, sight, belief, located)
        return self._observation(located, measured)

    def observe(self, frame: Frame, picture: flow.Picture) -> Observation:
        sight = replace(self._sight(frame, picture), effort=SINGLE_EFFORT)
        return self._observation(*self._search(frame, sight, None))

    def describe(self, pixels: Array, coverage: Array | None = None) -> Array:
        return self._projection(self.encoder(pixels), seen_patches(coverage))

    def inverse_depths_at(self, camera: Pose3, optics: Optics) -> Array:
        """Of each patch, as the map has it for this camera."""
        assert self._inverse_depth
        mapped = coarse.inverse_depths_at(self.keyframes, *self._views_at(camera), optics)
        if mapped is None:
            return np.full((ROWS, COLUMNS), self._inverse_depth)
        return np.nan_to_num(mapped, nan=np.nanmedian(mapped))

    def optics(self, frame: Frame) -> Optics | None:
        """For an upright frame, with level rays. A map without yaws has no geometry."""
        return Optics(frame.lens, self.tilt(frame)) if frame.lens and self._has_yaws else None

    def tilt(self, frame: Frame) -> float:
        return frame.mount.tilt if frame.mount and np.isfinite(frame.mount.tilt) else float(self._attitude[0])

    def _geometry(self, frame: Frame) -> Optics | None:
        return Optics(frame.lens) if frame.lens and self._inverse_depth else None

    def _sight(self, frame: Frame, picture: flow.Picture) -> Sight:
        mounted = bool(frame.mount and np.isfinite(frame.mount.tilt))
        usual = np.array([self.tilt(frame), 0.0]) if mounted else self._attitude
        followed = np.array(angles_of(self._odometry.camera.rotation)[1:]) if self._odometry.camera else usual
        return Sight(picture, self._geometry(frame), followed + self._levelling * (usual - followed), mounted)

    def _search(self, frame: Frame, sight: Sight, belief: MixtureFilter | None) -> tuple[Located, Measurements]:
        """The leading fit, and all measurements. Without a belief, the whole map is searched."""
        count, certain = len(self.keyframes.poses), belief is not None and belief.certainty > CERTAIN
        held, sample = Hypotheses(), np.arange(count)
        if belief:
            self._searches += 1
            held = belief.hypotheses.take(np.arange(len(belief.hypotheses.weights))[: 3 if certain else None])
            sample = spread_over(count, SAMPLE_WHILE_CERTAIN if certain else SAMPLE_WHILE_LOST, self._searches)
        priors = held.poses[(held.weights > FITTED_WEIGHT) & bool(sight.optics)][:2]
        steps, depth = zoom_at(self.keyframes, priors[0], 4 * self.reach) if len(priors) else (0, np.nan)
        spreads = np.sqrt(held.covariances[:, :2, :2].trace(axis1=1, axis2=2))
        radii = np.minimum(0.6 * self.reach + 2 * spreads, 3 * self.reach)
        centres = moved(held.poses, (-lead_of(steps, depth), 0, 0))
        near = np.concatenate([np.empty(0, int), *map(self.keyframes.around, centres, radii)])
        # A zoom confirms the distance that it was chosen for, so a rough hypothesis must not choose it alone.
        trusted = steps if steps and spreads[0] < depth * (ZOOM_STEP - 1) / 2 else 0
        query, found = self._scores(frame, trusted, depth, near, sample)
        # A first lock takes the keyframes' distance from the scene for its own, so other distances are tried.
        if (
            belief
            and self._since_fine
            and (steps != trusted or (np.isfinite(depth) and 0.5 < belief.certainty < CERTAIN))
        ):
            other = (
                steps if steps != trusted else int(np.clip(steps + 2 * (-1) ** self._searches, -MAX_STEPS, MAX_STEPS))
            )
            tried = self._scores(frame, other, depth, near, sample[:: len(sample) // SAMPLE_WHILE_CERTAIN + 1])
            query, found = tried if tried[1].z_scores.max() > CLEARLY * found.z_scores.max() else (query, found)
        fitted, measured = self._locator.among(sight, query, found, priors, self._since_fine < FINE_RETRIES)
        leads = belief and len(priors) and belief.certainty > 0.5
        leading = fitted[0] if leads else max(fitted, key=lambda each: each.log_ratio)
        if sight.optics and not certain:
            measured = self._locator.with_lookalikes(measured, leading, found.keyframes)
        return leading, measured

    def _scores(self, frame: Frame, steps: int, depth: float, near: Array, sample: Array) -> tuple[Query, Candidates]:
        frame, lead = zoomed(frame, steps, self.tilt(frame)), lead_of(steps, depth)
        query = Query(self.describe(frame.image.decode(IMAGE_SIZE), frame.coverage), frame.lens, lead)
        found = search(query.descriptors, self.optics(frame), self.keyframes, near, sample, self.matcher, self._blur)
        if not lead:
            return query, found
        poses = moved(found.poses, (lead, 0, 0))
        return query, found._replace(poses=poses, covariances=levered(found.covariances, poses - found.poses))

    def _anchor(self, frame: Frame, sight: Sight, belief: MixtureFilter, located: Located) -> None:
        """Choose corners of this frame, with the best depths that are known."""
        assert self._inverse_depth and sight.optics
        if isinstance(fit := located.fit, fine.FineFit) and len(fit.pixels) >= odometry.CORNERS / 2:
            every = len(fit.pixels) // odometry.CORNERS + 1
            camera, pixels, errors = fit.camera, fit.pixels[::every], FINE_DEPTHS
            inverse_depths = fit.points[::every, 2]
        elif belief.certainty > 0.5 and not self.by_gps and (mapped := self._mapped_corners(sight, belief)):
            (camera, pixels, inverse_depths), errors = mapped, MAP_DEPTHS
        else:
            camera, pixels = sight.camera(np.zeros(4)), flow.find_corners(sight.picture, odometry.CORNERS)
            last = self._odometry.inverse_depth or self._inverse_depth
            inverse_depths, errors = np.full(len(pixels), (9 * last + self._inverse_depth) / 10), USUAL_DEPTHS
        self._levelling = errors[2]
        points = Points.of(camera, sight.optics.unproject(pixels), inverse_depths, errors[0] * inverse_depths)
        self._odometry.anchor(sight.picture, frame.stamp, camera, pixels, points, errors[1])

    def _mapped_corners(self, sight: Sight, belief: MixtureFilter) -> tuple[Pose3, Array, Array] | None:
        """The camera, and its corners that have a depth in the map. A cloud, given one, would say that it lay still."""
        assert sight.optics
        camera = sight.camera(belief.hypotheses.poses[0])
        if (mapped := coarse.inverse_depths_at(self.keyframes, *self._views_at(camera), sight.optics)) is None:
            return None
        pixels = flow.find_corners(sight.picture, odometry.CORNERS)
        column, row = (pixels * GRID).astype(int).T
        known = np.isfinite(inverse_depths := mapped[row, column])
        return (camera, pixels[known], inverse_depths[known]) if known.sum() >= 2 * flow.MIN_CORNERS else None

    def _views_at(self, camera: Pose3) -> tuple[Array, Pose3]:
        pose = moved(camera.planar, (-lead_of(*zoom_at(self.keyframes, camera.planar, 4 * self.reach)), 0, 0))
        near = self.keyframes.around(pose, self.reach)
        return coarse.nearest_views(self.keyframes, pose, near, np.ones(len(near))), camera

    def _observation(self, located: Located, measured: Measurements) -> Observation:
        shared = located.shared_covariance + self.keyframes.covariances[located.keyframe]
        source = "fine" if located.is_fine else "coarse"
        if not (fit := located.fit):
            return Observation(measured, shared, source, located.keyframe)
        attitude, fitted = angles_of(fit.camera.rotation)[1:], located.pose if located.is_fine else None
        return Observation(measured, shared, source, located.keyframe, fit.matches, attitude, fitted=fitted)
