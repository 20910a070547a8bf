"""What an autopilot gets: velocity, coasting, jumps and the route, on their own and through the real node."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lake_localizer.core.estimate import Estimate
from lake_localizer.core.pose import SECOND, Mount, Pose, moved, wrap
from lake_localizer.localization.extrapolation import Extrapolator
from lake_localizer.localization.route import Route

COVARIANCE = np.diag([0.04, 0.04, 1e-3])
TURNS = np.arange(0, 6.2, 0.05)
CIRCLE = np.column_stack([20 * np.cos(TURNS), 20 * np.sin(TURNS), 0 * TURNS, wrap(TURNS + np.pi / 2)])


@pytest.mark.parametrize("twist", [None, np.array([0.3, 0, 0.0])])
def test_a_jump_is_counted_and_never_becomes_speed(twist):
    extrapolator = Extrapolator(speed=0.3, spacing=1.0)
    for second in range(40):
        x, y, z, yaw = moved((0, 50 * (second >= 20), 0, 2.0), (0.3 * second, 0, 0))
        extrapolator.add(Estimate(second * SECOND, Pose(x, y, z, yaw), COVARIANCE, twist=twist))
        assert extrapolator.jumps == (second >= 20)
        assert second < 6 or extrapolator.at(second * SECOND).twist == pytest.approx([0.3, 0, 0], abs=0.02)
    coasted = [extrapolator.at(second * SECOND) for second in range(39, 46)]
    assert coasted[-1] is None and coasted[5].pose == pytest.approx(moved((x, y, z, yaw), (1.5, 0, 0)), abs=0.05)
    assert all(later.covariance.trace() > earlier.covariance.trace() for earlier, later in pairwise(coasted[:-1]))
    extrapolator.add(Estimate(50 * SECOND, Pose(x, y, z, yaw), COVARIANCE))
    assert extrapolator.jumps == 2


@given(st.floats(0.3, 5.9), st.floats(-2, 2), st.floats(-0.5, 0.5))
def test_the_errors_from_a_route_have_their_signs(turn, left, heading):
    mount = Mount((-0.43, 0.2, 0.3), pan=1.2)
    pose = moved((20 * math.cos(turn), 20 * math.sin(turn), 0, turn + np.pi / 2), (0, left, 0), heading)
    found = Route(mount.camera_pose(CIRCLE), mount.position).deviation(pose)
    assert found == pytest.approx((left, heading, 1.2 + heading), abs=0.04)


def test_a_boat_keeps_to_its_own_pass_of_a_route_that_comes_by_twice():
    route = Route(np.vstack([CIRCLE, CIRCLE * (1.05, 1.05, 1, 1)]), (0, 0, 0))
    found = [
        route.deviation(moved(pose, (0, -0.02 * number, 0))).cross_track for number, pose in enumerate(CIRCLE[:45])
    ]
    assert found[-1] == pytest.approx(-0.88, abs=0.03)


def test_a_boat_repeats_a_route_by_the_messages_alone(ros, exact_model):
    from closed_loop import demo_lake, repeat_route

    sailed = repeat_route(ros, exact_model, exact_model.with_name("autumn.truth.csv"), demo_lake(200, "summer"), 20)
    assert sailed.metres > 19.9 and sailed.steered > 0.95 and sailed.strays.max() < 0.3
    assert np.median(sailed.speeds) == pytest.approx(0.3, abs=0.03)


def test_a_manager_drives_the_node_and_a_wrong_transition_is_only_refused(ros, model, spring):
    from lifecycle_msgs.msg import Transition
    from lifecycle_msgs.srv import ChangeState, GetState
    from nav_msgs.msg import Odometry, Path
    from ros_probe import Boat

    from lake_localizer.nodes.process import LATCHED

    def change(name):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name}"))
        done = ros.call(ChangeState, "/lake_localizer/change_state", transition=transition).success
        return done, ros.call(GetState, "/lake_localizer/get_state").current_state.label

    process = ros.start("localizer_node", model=model, autostart=False, route="summer")
    odometry, routes = (
        ros.listen(Odometry, "/lake_localizer/odometry"),
        ros.listen(Path, "/lake_localizer/route", LATCHED),
    )
    boat = Boat(ros).ready()
    assert change("ACTIVATE") == (False, "unconfigured") and change("CONFIGURE") == (True, "inactive")
    boat.send(spring[0][0])
    assert boat.diagnosed(bool)["state"] == "inactive" and not boat.statuses
    assert change("ACTIVATE") == (True, "active") and boat.show(spring[0][:25])["state"] == "tracking"
    ros.until(lambda: len(odometry) > 5 and routes)
    assert odometry[-1].child_frame_id == "base_link" and 100 < len(routes[-1].poses) < 200
    assert change("DEACTIVATE") == (True, "inactive")
    boat.diagnosed(bool)
    odometry.clear()
    assert boat.diagnosed(bool) and not odometry
    assert change("CLEANUP") == (True, "unconfigured") and change("UNCONFIGURED_SHUTDOWN") == (True, "finalized")
    assert ros.interrupt(process) == 0


def test_the_node_names_a_false_gps_and_carries_on_by_a_sound_one_without_images(ros, model, spring):
    from nav_msgs.msg import Odometry
    from ros_probe import Boat

    from lake_localizer.nodes.convert import values_of
    from lake_localizer.nodes.replay import new_message
    from lake_localizer.surveys.messages import MessageMaker
    from lake_localizer.surveys.readings import stamp_of

    ros.start("localizer_node", model=model, use="gps")
    boat, odometry, frames = Boat(ros).ready(), ros.listen(Odometry, "/lake_localizer/odometry"), spring[0]
    boat.show(frames[:20])
    boat.show([replace(each, fix=each.fix._replace(latitude=each.fix.latitude + 3e-4)) for each in frames[20:25]])
    assert "contradicts the GPS" in boat.diagnosed(lambda values: values["faulty_sensors"] == "gps")["message"]
    boat.show(frames[25:28])
    _, fix = next(MessageMaker(new_message, replayed=False).readings(frames[27].stamp, fix=frames[27].fix))
    count = len(boat.statuses)
    ros.until(lambda: len(boat.statuses) > count + 2, doing=lambda: boat.publishers["fix"].publish(fix))
    assert values_of(boat.statuses[-1])["source"] == "gps"
    assert len(odometry) > 20 and all(stamp_of(a) < stamp_of(b) for a, b in pairwise(odometry))
