"""GPS and compass in the filter, on the demo lake."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated, written

from lake_localizer import Localizer, open_survey
from lake_localizer.core.errors import UserError
from lake_localizer.core.frame import Fix
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.core.pose import CHI2_95, Pose, wrap
from lake_localizer.surveys.truth import reference_track

GLARE = EncodedImage(to_jpeg(np.full((480, 704), 255, np.uint8)))
BOTH = ["gps", "compass"]


def north(frame, metres):
    return replace(frame, fix=Fix(frame.fix.latitude + metres / 111_200, frame.fix.longitude))


def run(localizer, frames, truth):
    """The estimates, their errors, and the share of those that the 95% ellipse holds."""
    estimates = [localizer.update(frame) for frame in frames]
    offsets = (np.array([each.pose or [np.nan] * 4 for each in estimates]) - truth[: len(frames)])[:, :2]
    pairs = [(offset, each.covariance[:2, :2]) for offset, each in zip(offsets, estimates, strict=True) if each.pose]
    return estimates, np.hypot(*offsets.T), np.mean([o @ np.linalg.solve(c, o) < CHI2_95 for o, c in pairs])


def test_there_is_a_pose_whenever_sight_or_gps_works(model, spring):
    frames = spring[0][:110]
    frames[:5] = [replace(frame, image=GLARE) for frame in frames[:5]]
    frames[30:45] = [north(frame, 30) for frame in frames[30:45]]
    frames[55:70] = [replace(frame, fix=None) for frame in frames[55:70]]
    frames[60:63] = [replace(frame, image=GLARE) for frame in frames[60:63]]
    frames[80:100] = [replace(frame, mount=None) for frame in frames[80:100]]
    estimates, errors, inside = run(Localizer.load(model, use=BOTH), frames, spring[1])
    assert errors.max() < 5 and inside > 0.9
    sources = [each.source for each in estimates]
    assert set(sources[:5] + sources[80:100]) == {"gps"} and set(sources[60:63]) == {"odometry"}
    assert "gps" not in sources[30:45] and sources[-1] != "gps"
    assert [each.faulty for each in estimates[28:47]] == [()] * 2 + [("gps",)] * 15 + [()] * 2


def test_a_gps_that_walks_away_is_named_and_gives_no_pose(model, spring):
    frames = [north(frame, 0.2 * number) for number, frame in enumerate(spring[0][:120])]
    frames[90:] = [replace(frame, image=GLARE) for frame in frames[90:]]
    estimates, errors, _ = run(Localizer.load(model, use=BOTH), frames, spring[1])
    alone = run(Localizer.load(model), frames[:90], spring[1])[1]
    assert estimates[89].faulty == ("gps",) and np.nanmax(errors) < 5 and not estimates[-1].pose
    assert np.median(errors[60:90]) < np.median(alone[60:90]) + 0.15


def test_sight_overrules_a_gps_that_is_wrong_from_the_start(model, spring):
    frames = [north(frame, 30) for frame in spring[0][:125]]
    frames[:3] = [replace(frame, image=GLARE) for frame in frames[:3]]
    estimates, errors, _ = run(Localizer.load(model, use=["gps"]), frames, spring[1])
    assert estimates[0].source == "gps" and errors[105:].max() < 5
    assert all(each.source == "gps" for each, error in zip(estimates, errors, strict=True) if error > 5)


def test_off_the_map_the_gps_carries_on_and_says_so(tmp_path, model):
    survey = open_survey(simulated(tmp_path / "other", lake=1, laps=0.15))
    localizer = Localizer.load(model, use=["gps"])
    truth = reference_track(survey, tmp_path / "other.truth.csv").to(localizer.model.map_frame).poses
    estimates, errors, _ = run(localizer, list(survey.frames()), truth)
    assert errors.max() < 5 and {each.source for each in estimates} == {"gps"}
    assert min(each.covariance[:2, :2].trace() / 2 for each in estimates) > 0.8 * localizer.settings.gps.sigma_m**2


def test_a_declared_covariance_counts(model, spring):
    localizer, (frames, truth) = Localizer.load(model, use=BOTH), spring
    degrees = np.column_stack(localizer.model.map_frame.to_degrees(*truth[:40, :2].T)).tolist()
    exact = [
        replace(frame, fix=Fix(*at, (4e-4, 0, 4e-4)), antenna=(0, 0, 0))
        for frame, at in zip(frames, degrees, strict=False)
    ]
    errors, alone = run(localizer, exact, truth)[1], run(Localizer.load(model), exact, truth)[1]
    assert np.median(errors[20:]) < min(0.25, np.median(alone[20:]) / 2)


def test_a_sound_compass_helps_and_a_wrong_one_is_named(tmp_path, model, spring):
    frames, truth = spring[0][:60], spring[1][:60]
    exact = [replace(frame, heading=pose[3]) for frame, pose in zip(frames, truth, strict=True)]
    config = written(tmp_path / "a.yaml", "compass: {sigma_deg: 0.3}")
    alone, helped = (
        run(each, exact, truth)[0][-1]
        for each in (Localizer.load(model), Localizer.load(model, config, use=["compass"]))
    )
    assert abs(wrap(helped.pose.yaw - truth[-1, 3])) < abs(wrap(alone.pose.yaw - truth[-1, 3]))
    assert helped.covariance[2, 2] < alone.covariance[2, 2]
    turned = run(Localizer.load(model, use=["compass"]), [replace(f, heading=f.heading + 1) for f in exact], truth)[0][
        -1
    ]
    assert turned.faulty == ("compass",) and turned.pose == pytest.approx(alone.pose, abs=0.05)


def test_an_initial_pose_keeps_its_covariance(model, spring):
    def variance(covariance):
        localizer = Localizer.load(model)
        localizer.reset(Pose(*spring[1][30]), covariance)
        return next(each for each in map(localizer.update, spring[0][30:50]) if each.pose).covariance[:2, :2].trace()

    assert variance(np.diag([0.5, 0.5, 0.01])) < variance(None) == variance(np.zeros((3, 3)))
    for wrong in (-np.eye(3), np.full((3, 3), np.nan), 1e300 * np.eye(3)):
        with pytest.raises(UserError, match="covariance"):
            variance(wrong)
