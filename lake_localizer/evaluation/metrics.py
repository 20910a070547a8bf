"""How far a run's estimates are from the reference."""

from dataclasses import dataclass

import numpy as np

from lake_localizer.core import places
from lake_localizer.core.pose import CHI2_95, SECOND, Array, Mount, moved, or_zero, wrap
from lake_localizer.core.track import Track
from lake_localizer.evaluation.run import Run

WRONG_M = 10.0


@dataclass(frozen=True)
class Yardstick:
    """What estimates are compared with."""

    name: str
    sensors: tuple[str, ...] = ()  # the boat's own, if it comes from them

    @property
    def measure(self) -> str:
        return f"distance to {self.name}" if self.sensors or self.name == "recorded poses" else "error"

    @classmethod
    def recorded(cls, sensors: tuple[str, ...]) -> "Yardstick":
        return cls("GPS" if sensors else "recorded poses", sensors)


class Scored:
    """A run beside its reference, which has a row per estimate. The arrays are NaN where either has no pose."""

    def __init__(self, run: Run, reference: Track) -> None:
        self.run, self.estimated, self.reference = run, run.track(), reference.to(run.map_frame)
        mounts = [estimate.mount or Mount() for estimate in run.estimates]
        base, estimated = self.reference.poses, self.estimated.poses
        self._cameras = moved(base, [mount.position for mount in mounts], [-mount.pan for mount in mounts])
        # A method without yaw gives the camera's position.
        self.offsets = (estimated - np.where(np.isnan(estimated[:, 3:]), self._cameras, base))[:, :3]
        self.distances = np.linalg.norm(self.offsets, axis=1)
        self.degrees = np.degrees(abs(wrap(estimated[:, 3] - base[:, 3])))
        # The boat follows the shore, so its heading is the shore's direction.
        heading = np.where(np.isnan(base[:, 3]), estimated[:, 3], base[:, 3])
        local = (self.offsets[:, 0] + 1j * self.offsets[:, 1]) * np.exp(-1j * heading)
        self.along, self.across = local.real, local.imag
        self.seconds = (self.estimated.stamps - self.estimated.stamps.min()) / SECOND
        self.milliseconds = np.array([estimate.seconds * 1000 for estimate in run.estimates])

    def metrics(self) -> dict[str, float | None]:
        compared = np.flatnonzero(np.isfinite(self.distances))
        estimates, offsets = [self.run.estimates[index] for index in compared], self.offsets[compared, :2, None]
        covariances = np.array([estimate.covariance[:2, :2] for estimate in estimates]).reshape(-1, 2, 2)
        stated = np.linalg.det(or_zero(covariances)) > 0  # another system's file may have none
        offsets, covariances = offsets[stated], covariances[stated]
        referenced = self.reference.known
        steps = self._place_steps()
        return {
            "frames": len(self.distances),
            "compared_frames": len(compared),
            "tracking": _mean(self.estimated.known),
            "wrong": _mean(self.distances[referenced] > WRONG_M),
            "median_m": _quantile(self.distances, 0.5),
            "mean_m": _mean(self.distances[compared]),
            "p95_m": _quantile(self.distances, 0.95),
            "median_along_m": _quantile(abs(self.along), 0.5),
            "median_across_m": _quantile(abs(self.across), 0.5),
            "median_deg": _quantile(self.degrees, 0.5),
            "in_95_ellipse": _mean((offsets * np.linalg.solve(covariances, offsets)).sum((1, 2)) <= CHI2_95),
            "median_sigma_m": _quantile(np.sqrt(np.trace(covariances, axis1=1, axis2=2) / 2), 0.5),
            "place_exact": _mean(steps == 0),
            "place_within_one": _mean(steps <= 1),
            "mean_ms": _mean(self.milliseconds[np.isfinite(self.milliseconds)]),
            "median_ms": _quantile(self.milliseconds, 0.5),
            "p99_ms": _quantile(self.milliseconds, 0.99),
        }

    def worst(self, count: int) -> list[int]:
        """The frames furthest off, each from another part of the survey."""
        distances, chosen = np.nan_to_num(self.distances, nan=-1), list[int]()
        apart = len(distances) // (5 * count)
        while len(chosen) < count and distances.max() >= 0:
            chosen.append(int(distances.argmax()))
            distances[max(0, chosen[-1] - apart) : chosen[-1] + apart + 1] = -1
        return chosen

    def _place_steps(self) -> Array:
        """For each frame whose place is known, how many classes off the answer is. No answer is a miss."""
        known = np.flatnonzero(np.isfinite(self._cameras).all(1))
        names = [self.run.estimates[index].place for index in known]
        answers = np.array([places.place_named(name) if name else (10**6, 0, 0) for name in names]).reshape(-1, 3)
        return places.steps_between(answers, places.place_of(self._cameras[known]))


def _mean(values: Array) -> float | None:
    return round(float(values.mean()), 4) if len(values) else None


def _quantile(values: Array, share: float) -> float | None:
    known = values[np.isfinite(values)]
    return round(float(np.quantile(known, share)), 4) if len(known) else None


def cautions(run: Run, yardstick: Yardstick) -> list[str]:
    """Why the figures may look better than the model is."""
    stamps = [estimate.stamp for estimate in run.estimates]
    found = [
        f"this survey overlaps the training survey {survey.name} in time, so it may have been seen in training"
        for survey in (run.model.manifest.surveys if run.model else ())
        if any(start <= stamp <= end for start, end in survey.spans for stamp in stamps)
    ]
    if shared := [sensor for sensor in run.settings.use if run.model and sensor in yardstick.sensors]:
        found.append(f"it used the {' and the '.join(shared)}, which it is also scored against")
    return found
