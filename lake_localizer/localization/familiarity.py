"""Whether a regressor's answer is to be believed. It answers whatever it is shown, and smoothly when wrong."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.localization.model import Model

FAMILIAR = 2.5  # the log-likelihood ratio of an answer to a frame like those of training


@dataclass(frozen=True)
class Familiarity:
    """A frame must look like the training frames of the place that was answered, as much as right answers do."""

    feature_scaling: Array  # each feature's mean and spread
    known_features: Array  # of training frames, scaled and of unit length
    usual_cosines: Array  # the 10th and 50th percentile, over the held-out frames that were answered well
    # Without these, as in the models of release 0.1.0, the training frames of every place count.
    known_positions: Array | float = 0.0
    search_radius: Array | float = math.inf

    @classmethod
    def fit(cls, known: Array, positions: Array, held_out: Array, answers: Array, errors: Array) -> "Familiarity":
        """From the features and positions of training frames, and the features and answers of held-out ones."""
        scaling, usual_error = np.array([known.mean(0), known.std(0) + 0.1 * known.std() + 1e-9]), np.median(errors)
        fitted = cls(scaling, _unit(known, scaling), np.zeros(2), positions, 2 * float(usual_error))
        right = errors <= usual_error
        cosines = list(map(fitted._cosine, held_out[right], answers[right]))
        return replace(fitted, usual_cosines=np.percentile(cosines, [10, 50]))

    @classmethod
    def of(cls, model: Model) -> "Familiarity":
        stored = [field.name for field in fields(cls) if f"{field.name}.npy" in model.manifest.checksums]
        return cls(*(np.array(model.array(name)) for name in stored))

    def score(self, features: Array, answer: Array) -> float:
        low, usual = self.usual_cosines
        return float(FAMILIAR * min(1.0, (self._cosine(features, answer) - low) / max(usual - low, 0.02)))

    def _cosine(self, features: Array, answer: Array) -> float:
        near = np.linalg.norm(answer - self.known_positions, axis=-1) <= self.search_radius
        return float(np.where(near, self.known_features @ _unit(features, self.feature_scaling), 0).max())


def _unit(features: Array, scaling: Array) -> Array:
    scaled = (features - scaling[0]) / scaling[1]
    return np.asarray(scaled / (np.linalg.norm(scaled, axis=-1, keepdims=True) + 1e-9), np.float32)
