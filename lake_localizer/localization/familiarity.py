"""Whether a regressor's answer is to be believed. It answers whatever it is shown, and smoothly when wrong."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.localization.model import Model

FAMILIAR = 2.5  # the log-likelihood ratio of an answer to a frame like those of training
NEUTRAL = 2 / 3  # of the way from the cosine of a wrong place to that of the right one: a wrong pose is worse than none


@dataclass(frozen=True)
class Familiarity:
    """A frame must look like the training frames of the place that was answered, as much as right answers do."""

    feature_scaling: Array  # each feature's mean and spread
    known_features: Array  # of training frames, scaled and of unit length
    usual_cosines: Array  # the one that is no evidence either way, and the median of right answers
    # Without these, as in the models of release 0.1.0, the training frames of every place count.
    known_positions: Array | float = 0.0
    search_radius: Array | float = math.inf

    @classmethod
    def fit(cls, known: Array, positions: Array, held_out: Array, answers: Array, truths: Array) -> "Familiarity":
        """From the features and x, y of training frames, and the features, answers and labels of held-out ones."""
        scaling, errors = (
            np.array([known.mean(0), known.std(0) + 0.1 * known.std() + 1e-9]),
            np.hypot(*(answers - truths).T),
        )
        fitted = cls(scaling, _unit(known, scaling), np.zeros(2), positions, 2 * float(np.median(errors)))
        good = errors <= np.median(errors)
        right = np.median([fitted._cosines(*each)[0] for each in zip(held_out[good], answers[good], strict=True)])
        wrong = np.median([fitted._cosines(*each)[1] for each in zip(held_out, truths, strict=True)])
        return replace(fitted, usual_cosines=np.array([wrong + NEUTRAL * (right - wrong), right]))

    @classmethod
    def of(cls, model: Model) -> "Familiarity":
        stored = [field.name for field in fields(cls) if f"{field.name}.npy" in model.manifest.checksums]
        return cls(*(np.array(model.array(name)) for name in stored))

    def score(self, features: Array, answer: Array) -> float:
        (neutral, usual), (cosine, _) = self.usual_cosines, self._cosines(features, answer)
        return float(FAMILIAR * min(1.0, (cosine - neutral) / max(usual - neutral, 0.02)))

    def _cosines(self, features: Array, position: Array) -> tuple[float, float]:
        """The best with the training frames near this position, and the best with those elsewhere."""
        near = np.linalg.norm(position - self.known_positions, axis=-1) <= self.search_radius
        cosines = self.known_features @ _unit(features, self.feature_scaling)
        return float(np.where(near, cosines, 0).max()), float(np.where(near, 0, cosines).max())


def _unit(features: Array, scaling: Array) -> Array:
    scaled = (features - scaling[0]) / scaling[1]
    return np.asarray(scaled / (np.linalg.norm(scaled, axis=-1, keepdims=True) + 1e-9), np.float32)
