"""The GPS and the compass, for those who ask for their help. Either may be wrong, so neither can overrule sight."""

import numpy as np
from scipy.spatial import KDTree

from lake_localizer.core.frame import MIN_GPS_SIGMA_M, Frame
from lake_localizer.core.pose import Array, Mount, moved, wrap
from lake_localizer.core.settings import Settings
from lake_localizer.geometry.gaussians import Gaussian, fuse
from lake_localizer.localization.filter.hypotheses import SENSOR_GATE, Reading
from lake_localizer.localization.filter.mixture import FAULTY, MixtureFilter
from lake_localizer.localization.model import Model

NOISE_SHARE = 0.15  # of a sensor's error, this much is new each second
AGE_S, TURN_RATE = 0.5, 0.04  # how old a reading may be, and radians a second that the boat turns meanwhile
DISTRUST_S = 120.0  # for so long after sight has contradicted it, a GPS gives no pose by itself
SWITCH_S = 30.0  # without sight, a GPS that has jumped is believed after about so long
STILL_PAN = 0.02  # radians; while the pan swings further, the compass says little of the camera


class Fusion:
    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings, self._route = model, settings, KDTree(model.poses[:, :2])
        self.reset()

    def reset(self) -> None:
        self._distrust_s = 0.0
        self.faulty: tuple[str, ...] = ()

    def readings(self, frame: Frame, mount: Mount, yaw: float | None, swing: float = 0.0) -> dict[str, Reading]:
        """What each sensor in use says of the camera, whose likely `yaw` turns the lever arm."""
        settings, readings, heading = self._settings, {}, None
        if "compass" in settings.use and frame.heading is not None and swing < STILL_PAN:
            heading = float(wrap(frame.heading - mount.pan))
        if "gps" in settings.use and frame.fix and self._model.map_frame:
            x, y = map(float, self._model.map_frame.to_map(frame.fix.latitude, frame.fix.longitude))
            # With nothing better, the camera looks as the surveys did there.
            *_, z, usual = self._model.poses[self._route.query(np.nan_to_num((x, y), posinf=1e9))[1]]
            yaw = usual if np.isnan(usual) else next(each for each in (heading, yaw, usual) if each is not None)
            pose = moved((x, y, z, yaw + mount.pan), np.subtract(mount.position, frame.antenna) * (1, 1, 0), -mount.pan)
            east, both, north = frame.fix.covariance or (settings.gps.sigma_m**2, 0, settings.gps.sigma_m**2)
            both = np.clip(both, -(limit := 0.9 * np.sqrt(east * north)), limit)
            covariance = (
                np.array([[east, both, 0], [both, north, 0], [0, 0, 0]]) + np.diag([1, 1, 0]) * MIN_GPS_SIGMA_M**2
            )
            if np.isfinite(pose[:2]).all():
                readings["gps"] = _reading(pose, covariance, self._model.manifest.speed * AGE_S)
        if heading is not None:
            # A compass declares its noise, and seldom its bias or the boat's own iron.
            variance = max(np.radians(settings.compass.sigma_deg) ** 2, frame.heading_variance or 0.0)
            readings["compass"] = _reading(np.array([0, 0, 0, heading]), np.diag([0, 0, variance]), TURN_RATE * AGE_S)
        return readings

    def update(
        self, belief: MixtureFilter, readings: dict[str, Reading], seconds: float, shared: Array, sighted: bool
    ) -> None:
        """`shared` is the map's error here, which looks like a sensor's bias. `sighted` says that sight holds."""
        self.faulty, self._distrust_s = (), self._distrust_s - seconds
        for name, own in readings.items():
            reading = own._replace(covariance=own.covariance + shared * np.outer(own.axes, own.axes))
            leading = belief.likeliest(0.5)
            agrees = leading is not None and reading.errors(*leading) < SENSOR_GATE
            if name == "gps" and (agrees or sighted):
                self._distrust_s = 0.0 if agrees else DISTRUST_S
            trusted = name == "gps" and self._distrust_s <= 0
            if (sighted and not agrees) or (name == "gps" and not trusted):
                self.faulty += (name,)
            # Once dead reckoning is no better than the fix, only the fix is left to believe.
            if trusted and leading and not agrees and leading.covariance[:2, :2].trace() > own.covariance.trace() / 2:
                belief.jump(1 - np.exp(-seconds / SWITCH_S))
            # A sensor that drifts faster than its model would drag a pose that sight holds.
            belief.sense(reading, seconds, moves=not sighted, may_start=trusted)

    def by_gps(self, belief: MixtureFilter, readings: dict[str, Reading], shared: Array) -> Gaussian | None:
        """The belief where a sound GPS has the camera, unless sight favours another place."""
        if "gps" not in readings or "gps" in self.faulty:
            return None
        held = belief.hypotheses
        agreeing = readings["gps"].errors(held.poses, held.covariances + shared) < SENSOR_GATE
        if not agreeing.any() or held.weights[~agreeing].sum() > 0.5:
            return None
        pose, covariance = held.poses[agreeing.argmax()], held.covariances[agreeing.argmax()]
        return Gaussian(pose, covariance + shared)


def likelihoods(poses: Array, covariances: Array, readings: dict[str, Reading]) -> Array:
    """Of each pose, over that of a pose anywhere else."""
    return np.prod(
        [np.ones(len(poses)), *(each.likelihoods(poses, covariances, FAULTY) for each in readings.values())], 0
    )


def refined(sight: Gaussian, readings: dict[str, Reading]) -> Gaussian:
    """By each sound sensor that is surer than sight and the map together, as an RTK receiver is."""
    for reading in readings.values():
        surer = reading.covariance.trace() < sight.covariance.diagonal() @ reading.axes
        if surer and reading.errors(*sight) < SENSOR_GATE:
            sight = fuse(*sight, reading.offsets(sight.pose), reading.spread)
    return sight


def _reading(pose: Array, covariance: Array, drift: float) -> Reading:
    """`drift` is how far the boat moves on while the reading ages."""
    return Reading(pose, covariance, NOISE_SHARE**2 * covariance + np.diag(drift**2 * (covariance.diagonal() > 0)))
