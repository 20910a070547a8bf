"""Whether a regressor has seen anything like a frame. It answers whatever it is shown, and smoothly when wrong."""

from dataclasses import dataclass, fields

import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.localization.model import Model

FAMILIAR = 2.5  # the log-likelihood ratio of an answer to a frame like those of training


@dataclass(frozen=True)
class Familiarity:
    feature_scaling: Array  # each feature's mean and spread
    known_features: Array  # of training frames, scaled and of unit length
    usual_cosines: Array  # the 10th and 50th percentile of held-out frames' best cosine with those

    @classmethod
    def fit(cls, trained_on: Array, held_out: Array) -> "Familiarity":
        scaling = np.array([trained_on.mean(0), trained_on.std(0) + 0.1 * trained_on.std() + 1e-9])
        known = _unit(trained_on, scaling)
        return cls(scaling, known, np.percentile((_unit(held_out, scaling) @ known.T).max(1), [10, 50]))

    @classmethod
    def of(cls, model: Model) -> "Familiarity":
        return cls(*(np.array(model.array(field.name)) for field in fields(cls)))

    def score(self, features: Array) -> float:
        low, usual = self.usual_cosines
        cosine = (self.known_features @ _unit(features, self.feature_scaling)).max()
        return float(min(FAMILIAR, 1 + 3 * (cosine - low) / max(usual - low, 0.02)))


def _unit(features: Array, scaling: Array) -> Array:
    scaled = (features - scaling[0]) / scaling[1]
    return np.asarray(scaled / (np.linalg.norm(scaled, axis=-1, keepdims=True) + 1e-9), np.float32)
