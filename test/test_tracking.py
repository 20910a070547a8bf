"""The filter, PnP, the flow and the odometry, each on its own."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lake_localizer.geometry.gaussians import Gaussian, inverse
from lake_localizer.geometry.lens import Lens
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.pnp import solve_pnp
from lake_localizer.geometry.se3 import Points, Pose3
from lake_localizer.geometry.triangulation import triangulate
from lake_localizer.localization.filter.mixture import Measurements, MixtureFilter, Motion
from lake_localizer.localization.keyframes import flow
from lake_localizer.localization.keyframes.calibration import Calibration
from lake_localizer.localization.keyframes.matcher import summit
from lake_localizer.localization.keyframes.odometry import Interval, Odometry
from lake_localizer.simulation.lake import clouds
from lake_localizer.training.mapping.tracks import CornerTracker

ALONG = np.arange(1000)
METRE = Motion(np.array([1.0, 0, 0, 0]), np.diag([0.01, 0.01, 1e-4]), novelty=0.25)
seeds = st.integers(0, 2**32 - 1)


def seen(z_scores):
    """Along a straight shore, with a keyframe every metre."""
    poses = np.column_stack([ALONG, np.zeros((len(ALONG), 3))])
    return Measurements(
        poses, np.tile(np.diag([1, 1, 0.01]), (len(ALONG), 1, 1)), Calibration().coarse_log_ratios(z_scores)
    )


def sailed(scores_at, metres):
    belief, estimates = MixtureFilter(reach=6, places=170), []
    for x in range(100, 100 + metres):
        belief.predict(METRE)
        belief.update(seen(sum(np.where(abs(ALONG - place) <= 1, z, 0.0) for place, z in scores_at(x))))
        estimates.append(belief.estimate())
    return estimates


@pytest.mark.parametrize(("z", "metres", "tracked"), [(8, 5, False), (4.5, 40, True), (30, 3, True), (3, 200, False)])
def test_a_short_resemblance_is_not_believed_but_a_lasting_or_a_plain_one_is(z, metres, tracked):
    estimates = sailed(lambda x: [(x, z)], metres)
    assert any(estimates) == bool(estimates[-1]) == tracked


def test_a_long_run_of_good_matches_does_not_excuse_many_metres_without_any():
    estimates = sailed(lambda x: [(x, 25.0 * (x < 280))], 240)
    assert all(estimates[5:200]) and not estimates[-1]


def test_two_places_that_look_the_same_stay_two_until_one_of_them_ends():
    estimates = sailed(lambda x: [(x, 20.0), (x + 400, 20.0 * (x < 150))], 60)
    assert not any(estimates[:50]) and estimates[-1].pose[0] == pytest.approx(159, abs=1)


def test_a_place_that_matches_better_than_a_good_rival_is_not_believed_at_once():
    alone, rivalled = (sailed(lambda x, z=z: [(x, 13.0), (x + 400, z)], 9) for z in (0.0, 7.0))
    assert alone[4] and not any(rivalled)


def test_a_hypothesis_that_slipped_gives_way_to_what_is_measured():
    belief, tight = MixtureFilter(reach=6, places=170), np.diag([0.01, 0.01, 1e-4])
    belief.reset(Gaussian(np.array([100.0, 0, 0, 0]), tight))
    for x in range(105, 109):
        belief.predict(METRE)
        belief.update(Measurements(np.array([[x, 0.0, 0, 0]]), tight[None], np.array([10.0])))
    assert belief.estimate().pose[0] == pytest.approx(108, abs=0.1)


def test_a_recognized_place_whose_pose_is_far_off_does_not_take_the_estimate_with_it():
    belief, spread = MixtureFilter(reach=6, places=170), np.diag([0.25, 0.25, 1e-3])
    belief.reset(Gaussian(np.zeros(4), spread / 25))
    for x, y in enumerate((0.0, 0.0, 4.0), 1):
        belief.predict(METRE)
        belief.update(Measurements(np.array([[x, y, 0, 0]]), spread[None], np.array([12.0])))
    assert belief.estimate().pose[:2] == pytest.approx([3, 0], abs=0.3)


def test_ten_looks_at_one_view_are_worth_one():
    def variance(looks):
        belief = MixtureFilter(reach=6, places=170)
        belief.reset(Gaussian(np.zeros(4), np.eye(3)))
        for _ in range(1 + looks):
            belief.predict(Motion(np.zeros(4), np.zeros((3, 3)), novelty=1 / looks))
            belief.update(Measurements(np.zeros((1, 4)), np.eye(3)[None], np.array([7.0])))
        return belief.estimate().covariance[0, 0]

    assert variance(1) == pytest.approx(1 / 3, rel=0.05) and variance(10) == pytest.approx(1 / 3, rel=0.05)


def test_a_likely_jump_ends_the_estimate():
    belief = MixtureFilter(reach=6, places=170)
    belief.reset(Gaussian(np.zeros(4), np.eye(3)))
    before = belief.certainty
    belief.predict(replace(METRE, p_jump=0.5))
    assert belief.certainty == pytest.approx(before / 2) and not belief.estimate()


@given(st.floats(-0.5, 0.5))
def test_the_summit_of_three_samples_is_that_of_their_parabola(peak):
    assert summit(*(1 - (np.array([-1, 0, 1]) - peak) ** 2)) == pytest.approx(peak, abs=1e-9)


@given(seeds)
def test_the_inverse_is_lapacks(seed):
    matrices = np.random.default_rng(seed).normal(size=(5, 3, 3)) + 3 * np.eye(3)
    assert inverse(matrices) == pytest.approx(np.linalg.inv(matrices), rel=1e-6, abs=1e-9)


def scene(rng, count=120):
    camera = Pose3.of(rng.uniform(-3, 3, 4) + np.array([3e5, 5e6, 0, 0]), rng.uniform(-1.2, 1.2), rng.uniform(-3, 3))
    return camera, Points.of(camera, rng.uniform(-0.5, 0.5, (count, 2)), 1 / rng.uniform(5, 30, count), np.zeros(count))


def nudged(camera, rng, metres, radians):
    return Pose3(
        cv2.Rodrigues(rng.normal(0, radians, 3))[0] @ camera.rotation, camera.position + rng.normal(0, metres, 3)
    )


@given(seeds)
def test_pnp_finds_a_camera_that_looks_any_way_among_outliers(seed):
    rng = np.random.default_rng(seed)
    origin, points = scene(rng)
    camera = nudged(origin, rng, 0.4, 0.05)
    rays = points.seen_from(camera)[:, :2] + rng.normal(0, 0.0005, (120, 2))
    rays[:25] += rng.normal(0, 0.05, (25, 2))
    solved = solve_pnp(origin, np.repeat([3.0, 0.3], 3), points, rays, np.array(0.0005), steps=8)
    assert np.abs(solved.camera.position - camera.position).max() < 0.015
    assert np.abs(solved.camera.rotation - camera.rotation).max() < 0.001
    assert np.mean(solved.errors[:25] > 36) > 0.8 and (solved.errors[25:] < 36).all()


def test_the_covariance_of_pnp_is_that_of_its_errors_also_with_uncertain_depths():
    rng, errors = np.random.default_rng(0), []
    for _ in range(150):
        origin = Pose3.of(rng.normal(size=4), 0.2)
        points = Points.of(origin, rng.uniform(-0.5, 0.5, (80, 2)), depths := 1 / rng.uniform(5, 30, 80), 0.1 * depths)
        camera = nudged(origin, rng, 0.4, 0.03)
        rays = points.seen_from(camera)[:, :2] + rng.normal(0, 0.001, (80, 2))
        rough = points._replace(inverse_depths=depths * rng.normal(1, 0.1, 80))
        solved = solve_pnp(origin, np.repeat([3.0, 0.3], 3), rough, rays, np.array(0.001), steps=8)
        offset = (solved.camera.planar - camera.planar)[:2]
        errors.append(offset @ np.linalg.solve(solved.covariance[:2, :2], offset))
    assert 0.7 < np.median(errors) < 2.5


@given(seeds)
def test_triangulation_finds_points_and_knows_those_without_parallax(seed):
    rng = np.random.default_rng(seed)
    origin, points = scene(rng, 20)
    points.inverse_depths[0] = 0
    cameras = [
        origin,
        *(
            nudged(origin._replace(position=origin.position + origin.rotation[:, 1] * k), rng, 0.1, 0.02)
            for k in (1, 2)
        ),
    ]
    rotations, origins = (np.repeat(part, 20, 0) for part in zip(*cameras, strict=True))
    rays = np.vstack([points.seen_from(camera)[:, :2] for camera in cameras])
    found = triangulate(rotations, origins, rays, np.tile(np.arange(20), 3), np.ones(60, bool))
    assert found.depths[1:20] == pytest.approx(1 / points.inverse_depths[1:], rel=1e-3)
    assert 0.001 * found.depth_sigmas[0] > abs(found.depths[0])


def texture(seed, size=(352, 240)):
    return (128 + 40 * clouds(np.random.default_rng(seed), size[::-1], 8, 3)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("zoom", [0.5, 1.0, 2.0])
def test_corners_are_followed_through_a_zoom_and_another_light_but_not_into_another_scene(zoom):
    source, matrix = flow.Picture(texture(0)), cv2.getRotationMatrix2D((175.5, 119.5), 4, zoom)
    lit = cv2.convertScaleAbs(cv2.warpAffine(source.grey, matrix, source.size), alpha=0.5, beta=90)
    pixels = flow.find_corners(source, 250)
    truth = (cv2.transform(pixels[None] * source.size - 0.5, matrix)[0] + 0.5) / source.size
    shown = source.shows(truth)
    ends, found = flow.follow_warped(source, flow.Picture(lit), pixels[shown], truth[shown] + 0.007)
    assert found.mean() > 0.7 and np.median(abs(ends - truth[shown])[found] * source.size) < 0.25
    assert flow.follow_warped(source, flow.Picture(texture(1)), pixels[shown], truth[shown])[1].mean() < 0.15


def picture(far, near):
    """Far trees above a near bank, which have slid by so many pixels."""
    return flow.Picture(np.vstack([np.roll(texture(0), far, 1)[:180], np.roll(texture(1), near, 1)[180:]]))


def test_a_near_bank_tells_a_step_from_a_turn():
    optics, first, camera = Optics(Lens(352, 240, 380, 380, 175.5, 119.5)), picture(0, 0), Pose3.of(np.zeros(4))
    odometry, pixels = Odometry(), flow.find_corners(first, 100)
    inverse_depths = np.where(pixels[:, 1] > 0.75, 48, 2) / 380
    points = Points.of(camera, optics.unproject(pixels), inverse_depths, 0.3 * inverse_depths + 0.01)
    odometry.anchor(first, 0, camera, pixels, points, 0.2)
    motion = odometry.step(picture(2, 48), 1, optics, Interval(0.06, 0.06, 1), far_apart=True)
    assert motion.step[:2] == pytest.approx([0, 1], abs=0.15)


def test_a_near_bank_is_followed_before_far_trees():
    tracker = CornerTracker()
    first = tracker.add(picture(0, 0)) * (352, 240)
    second = tracker.add(picture(8, 48)) * (352, 240)
    points = tracker.tracks().points[len(first) :]
    kept, bank = points < len(first), (first[:, 1] > 190) & (first[:, 0] < 290)
    moves = (second[kept] - first[points[kept]])[bank[points[kept]]]
    assert len(moves) > 0.7 * bank.sum() > 10 and np.median(moves, 0) == pytest.approx([48, 0], abs=0.1)


def before_a_wall(depth, inverse_depth_sigma):
    """An odometry that is anchored there, its optics, and what it saw."""
    optics, first = Optics(Lens(352, 240, 380, 380, 175.5, 119.5)), flow.Picture(texture(0))
    odometry, camera, pixels = Odometry(), Pose3.of(np.zeros(4)), flow.find_corners(first, 100)
    depths = (np.full(len(pixels), value) for value in (1 / depth, inverse_depth_sigma))
    odometry.anchor(first, 0, camera, pixels, Points.of(camera, optics.unproject(pixels), *depths), 0.02)
    return odometry, optics, first


def test_odometry_measures_a_step_beside_a_wall_and_refuses_another_scene():
    travel, depth = 0.9, 10.0
    odometry, optics, first = before_a_wall(depth, 0.008)
    shifted = cv2.warpAffine(first.grey, np.array([[1, 0, 380 * travel / depth], [0, 1, 0]]), first.size)
    assert odometry.step(flow.Picture(texture(1)), 1, optics, Interval(0.06, 0.06, 1)) is None
    motion = odometry.step(flow.Picture(shifted), 2, optics, Interval(0.06, 0.06, 1))
    assert motion.step == pytest.approx([0, travel, 0, 0], abs=0.02) and 0.1 < motion.novelty < 0.4


@pytest.mark.parametrize(
    ("zoom", "right", "seconds", "due"), [(1, 20, 1, False), (1, 45, 1, True), (1.04, 0, 1, True), (1, 0, 4, True)]
)
def test_a_look_is_due_after_a_step_aside_a_smaller_step_ahead_or_a_wait(zoom, right, seconds, due):
    odometry, optics, first = before_a_wall(10.0, 0.002)
    matrix = cv2.getRotationMatrix2D((175.5, 119.5), 0, zoom) + np.array([[0, 0, right], [0, 0, 0]])
    second = flow.Picture(cv2.warpAffine(first.grey, matrix, first.size))
    assert (odometry.step(second, seconds * 10**9, optics, Interval(0.1, 0.02, 3)).novelty > 0) == due
