"""The tracker and the odometry, each on its own."""

import cv2
import numpy as np
import pytest
from lake_localizer.localization.belief import Gaussian, Motion, Observation, Refinement
from lake_localizer.localization.tracker import Tracker

from lake_localizer.geometry.lens import KINGFISHER_LENS
from lake_localizer.geometry.optics import Optics
from lake_localizer.localization.keyframes import evidence
from lake_localizer.localization.keyframes.encoder import COLUMNS, IMAGE_SIZE, ROWS
from lake_localizer.localization.keyframes.odometry import Odometry
from lake_localizer.simulation.lake import clouds

KEYFRAMES = 1000


def seen(z_scores, refinement=None):
    """Along a straight shore, with a keyframe every metre."""
    poses = np.column_stack([np.arange(KEYFRAMES), np.zeros((KEYFRAMES, 3))])
    covariances, worth = np.tile(np.diag([1, 1, 0.01]), (KEYFRAMES, 1, 1)), evidence.worth_of_matches(z_scores)
    return Observation(poses, covariances, z_scores, evidence.neutral_z(KEYFRAMES, True), np.eye(3), refinement, worth)


@pytest.mark.parametrize(("z", "metres", "tracked"), [(11, 6, False), (4, 30, True), (25, 2, True)])
def test_a_short_resemblance_is_not_believed_but_a_lasting_or_a_plain_one_is(z, metres, tracked):
    tracker, states = Tracker(), []
    for x in range(100, 100 + metres):
        tracker.predict(Motion(np.array([1.0, 0, 0]), np.diag([0.01, 0.01, 1e-4]), 0.5))
        tracker.correct(seen(np.where(abs(np.arange(KEYFRAMES) - x) <= 2, z, 0.0)), 0.5)
        states.append(tracker.estimate(reach=6) is not None)
    assert any(states) == states[-1] == tracked


def test_a_long_run_of_good_matches_does_not_excuse_many_metres_without_any():
    tracker, states = Tracker(), []
    for x in range(100, 300):
        tracker.predict(Motion(np.array([1.0, 0, 0]), np.diag([0.01, 0.01, 1e-4]), 0.5))
        tracker.correct(seen(np.where(abs(np.arange(KEYFRAMES) - x) <= 2, 25.0 * (x < 280), 0.0)), 0.5)
        states.append(tracker.estimate(reach=6) is not None)
    assert all(states[5:185]) and not states[-1]


@pytest.mark.parametrize(("refutes", "moves_to"), [(True, 112), (False, 100)])
def test_only_a_fit_that_refutes_the_prior_pulls_it_far(refutes, moves_to):
    tracker, tight = Tracker(), np.diag([0.1, 0.1, 1e-4])
    tracker.reset(Gaussian(np.array([100.0, 0, 0, 0]), tight))
    tracker.correct(seen(np.zeros(KEYFRAMES), Refinement(Gaussian(np.array([112.0, 0, 0, 0]), tight), 5, refutes)))
    assert tracker.hypotheses.poses[0, 0] == pytest.approx(moves_to, abs=0.5)


def test_odometry_owns_up_to_not_telling_travel_from_turning_when_all_is_far():
    rng, optics, travel, depth = np.random.default_rng(0), Optics(KINGFISHER_LENS, 0.0), 0.9, 40.0
    scene = (128 + 40 * clouds(rng, IMAGE_SIZE[::-1], 6, 2)).clip(0, 255).astype(np.uint8)
    right = travel / depth * KINGFISHER_LENS.focal * IMAGE_SIZE[0]
    later = cv2.warpAffine(scene, np.array([[1, 0, right], [0, 1, 0]]), IMAGE_SIZE, borderMode=cv2.BORDER_REFLECT)
    odometry = Odometry()
    odometry.anchor(scene, optics, rng.normal(1 / depth, 0.015, (ROWS, COLUMNS)).clip(0), 0.1)
    motion = odometry.step(later, optics, seconds=3.0, speed=0.3)
    assert abs(motion.step[1] - travel) < 2.5 * np.sqrt(motion.covariance[1, 1])
