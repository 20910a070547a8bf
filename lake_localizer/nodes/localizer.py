"""localizer_node: images in, pose and place out."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import NavSatFix
from std_srvs.srv import Empty
from vision_msgs.msg import Classification, ObjectHypothesis

from lake_localizer.core.errors import UserError
from lake_localizer.core.estimate import Estimate
from lake_localizer.core.images import UnusableImage
from lake_localizer.core.pose import SECOND, Pose
from lake_localizer.localization.localizer import TIME_JUMP, Localizer
from lake_localizer.nodes import convert
from lake_localizer.nodes.broadcaster import Broadcaster
from lake_localizer.nodes.debug_image import DebugImage
from lake_localizer.nodes.health import SILENCE_S, Health
from lake_localizer.nodes.inputs import NewestImage, listen
from lake_localizer.nodes.lifecycle import ManagedNode
from lake_localizer.nodes.parameters import OWN_PARAMETERS, SETTING_PARAMETERS
from lake_localizer.nodes.process import BEST_EFFORT, RELIABLE, WITH_HISTORY, run
from lake_localizer.nodes.steering import Steering
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.video import Picture

NO_IMAGE = UnusableImage("no image")
BLIND_PERIOD_S = 0.5


class LocalizerNode(ManagedNode):
    def __init__(self) -> None:
        super().__init__("lake_localizer")
        model, settings = self.load()
        assert model
        settings = self.with_parameters(settings, SETTING_PARAMETERS)
        use = self.parameter("use", ",".join(settings.use), OWN_PARAMETERS["use"].description)
        settings = settings.changed({"use": use.replace(",", " ").split()}, "the parameter use")
        qos, self._map_name = RELIABLE if self.own("reliable") else BEST_EFFORT, self.own("map_frame")
        self._localizer, self._assembler = Localizer(model, settings), Assembler(settings)
        self._newest_stamp, self._warning = 0, ""

        self._pose = self.create_publisher(PoseWithCovarianceStamped, "~/pose", RELIABLE)
        self._place = self.create_publisher(Classification, "~/place", RELIABLE)
        self._fix = self.create_publisher(NavSatFix, "~/fix", RELIABLE)
        self._status = self.create_publisher(DiagnosticArray, "~/status", WITH_HISTORY)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", RELIABLE)
        self._tf, self._debug = Broadcaster(self, self._map_name), DebugImage(self, model)
        self._steering = Steering(self, model, self._map_name, settings.camera.position)
        self.create_subscription(PoseWithCovarianceStamped, "initialpose", self._seed, BEST_EFFORT)
        self.create_service(Empty, "~/reset", self._reset)
        roles = ("tf_static", "pan", "zoom", "camera_info", "fix", *(["heading"] if "compass" in settings.use else []))
        self._inputs = listen(self, self._assembler.add, settings.topics, qos, *roles)
        self._camera = NewestImage(self, self._assembler, settings.topics, qos, self._localize)
        self._health = Health(self._camera, self._inputs, model.map_frame)
        self.every(1.0, self._diagnose)
        if "gps" in settings.use:
            self.every(BLIND_PERIOD_S, self._go_on_blind)
        if self.own("autostart"):
            self.start()
        where = self._localizer.method.provider.removesuffix("ExecutionProvider")
        self.get_logger().info(
            f"{model.manifest.method} model {model.name} on {where}, listening to {self._camera.input.topic}"
        )

    def pause(self) -> None:
        self._steering.extrapolator.forget()

    def on_cleanup(self, state: Any) -> Any:
        self._localizer.reset()
        return super().on_cleanup(state)

    def _go_on_blind(self) -> None:
        """While the camera is silent, the GPS alone gives the poses."""
        now, fix = time.monotonic_ns(), self._assembler.last_received("fix")
        patience = max(SILENCE_S * SECOND, min(2.5 * self._camera.period, 4 * SILENCE_S * SECOND))
        if fix and now - fix < SILENCE_S * SECOND / 2 and now - self._camera.arrived > patience:
            self._localize(Picture(NO_IMAGE, self._steering.now(), now), self.get_clock().now().nanoseconds)

    def _localize(self, picture: Picture, arrived: int | None = None) -> None:
        if not self.active:
            return
        self._assembler.rig.pans |= self._inputs["pan"].publishers() > 0
        frame = self._assembler.frame_of(*picture)
        estimate = self._localizer.update(frame)
        late = self._newest_stamp - TIME_JUMP <= frame.stamp < self._newest_stamp
        if not late:  # a filter downstream needs stamps that never go back
            self._newest_stamp = frame.stamp
            self._steering.add(estimate, self._camera.arrived_by_clock if arrived is None else arrived)
            if estimate.pose:
                self._publish(estimate, estimate.pose)
        row = estimate.to_row(self._localizer.model.map_frame) | {"use": ",".join(self._localizer.settings.use)}
        self._status.publish(convert.diagnostic(frame.stamp, self.get_name(), not estimate.pose, estimate.state, row))
        self._health.note(frame, estimate)
        self._debug.show(frame, estimate)

    def _publish(self, estimate: Estimate, pose: Pose) -> None:
        header = convert.header(estimate.stamp, self._map_name)
        self._pose.publish(convert.pose_with_covariance(header, pose, estimate.covariance))
        place = ObjectHypothesis(class_id=estimate.place, score=estimate.place_confidence)
        self._place.publish(Classification(header=header, results=[place]))
        if map_frame := self._localizer.model.map_frame:
            self._fix.publish(convert.nav_sat_fix(estimate, pose, map_frame))
        self._tf.send(estimate.stamp, pose)

    def _seed(self, message: PoseWithCovarianceStamped) -> None:
        try:
            if message.header.frame_id not in (self._map_name, ""):
                raise UserError(f"it must be a valid pose in {self._map_name}")
            self._localizer.reset(convert.pose_of(message.pose.pose), convert.planar_covariance(message.pose))
            self._steering.extrapolator.forget()
        except UserError as error:
            self.get_logger().warning(f"ignored an initial pose: {error}")

    def _reset(self, _: Empty.Request, response: Empty.Response) -> Empty.Response:
        self._localizer.reset()
        self._steering.extrapolator.forget()
        return response

    def _diagnose(self) -> None:
        warning = (self._health.warning() or self._tf.warning or "") if self.active else ""
        values = self._health.values() | ({} if self.active else {"state": "inactive"})
        values |= {"provider": self._localizer.method.provider, "jumps": self._steering.extrapolator.jumps}
        values |= {f"skipped: {reason}": count for reason, count in self._assembler.skipped.items()}
        now, name = self.get_clock().now().nanoseconds, self.get_fully_qualified_name()
        self._diagnostics.publish(convert.diagnostic(now, name, bool(warning), warning or str(values["state"]), values))
        if warning and warning != self._warning:
            self.get_logger().warning(warning)
        self._warning = warning


def main() -> None:
    run(LocalizerNode)
