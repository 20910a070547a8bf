"""What differs between the three networks: input, labels, loss and learning rates."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lake_localizer.core.errors import require_extra
from lake_localizer.core.places import centre_of
from lake_localizer.core.pose import Array, moved
from lake_localizer.core.settings import CaffeNetRecipe, PlaceCnn, PoseCnn, Recipe, SurfCnn
from lake_localizer.localization import network_inputs
from lake_localizer.localization.networks import AXIS_POINT_M, poses_of
from lake_localizer.training.networks.caffenet import CAFFE_WEIGHTS, POSE_WEIGHTS, CaffeNet
from lake_localizer.training.networks.samples import Preparation, Samples
from lake_localizer.training.networks.selection import class_index, classes_of
from lake_localizer.training.networks.surfcnn import SurfNet


class Task(ABC):
    method: str
    recipe: Recipe
    preparation: Preparation

    @abstractmethod
    def network(self) -> nn.Module: ...

    @abstractmethod
    def inputs(self, prepared: Array, rng: np.random.Generator | None = None) -> Array:
        """A batch for the network, varied by `rng` in training."""

    @abstractmethod
    def targets(self, cameras: Array) -> Array: ...

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def poses(self, outputs: Array) -> Array: ...

    @abstractmethod
    def rate_factor(self, step: int) -> float: ...

    def rates(self, name: str) -> tuple[float, float]:
        """The learning rate and the weight decay of a parameter."""
        return self.recipe.learning_rate, self.recipe.weight_decay

    def exported(self, network: nn.Module) -> nn.Module:
        return network


class ImageTask(Task):
    recipe: CaffeNetRecipe

    def __init__(self, recipe: CaffeNetRecipe) -> None:
        self.recipe, side = recipe, network_inputs.stored_side(recipe)
        self.preparation = Preparation(side, (side, side, 3), np.uint8, partial(network_inputs.square, recipe=recipe))

    def inputs(self, prepared: Array, rng: np.random.Generator | None = None) -> Array:
        side = self.recipe.image_size
        if rng is None:
            return network_inputs.centre_crop(prepared, side)
        # No mirroring: a mirrored shore is another place.
        corners = rng.integers(prepared.shape[1] - side + 1, size=(len(prepared), 2))
        crops = np.stack([image[y : y + side, x : x + side] for image, (y, x) in zip(prepared, corners, strict=True)])
        if jitter := self.recipe.colour_jitter:
            for crop in crops:
                mix = np.eye(3) * rng.normal(1, jitter) + rng.normal(0, jitter / 2, (3, 3)) @ (np.eye(3) - 0.3)
                cv2.transform(crop, np.column_stack([mix, np.full(3, rng.normal(0, 60 * jitter))]), crop)
        return crops

    def rates(self, name: str) -> tuple[float, float]:
        rate, decay = self.weight_rates(name.partition(".")[0])
        return (2 * rate, 0.0) if name.endswith("bias") else (rate, decay)  # as in Caffe's own CaffeNet

    def weight_rates(self, layer: str) -> tuple[float, float]:
        return self.recipe.learning_rate, self.recipe.weight_decay


class PlaceTask(ImageTask):
    method = "place-cnn"
    recipe: PlaceCnn

    def __init__(self, recipe: PlaceCnn, samples: Samples) -> None:
        super().__init__(recipe)
        self.classes = classes_of(samples)

    def network(self) -> nn.Module:
        return CaffeNet(self.recipe, len(self.classes), CAFFE_WEIGHTS)

    def targets(self, cameras: Array) -> Array:
        return class_index(self.classes, cameras)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, targets, ignore_index=-1, reduction="sum") / (
            targets >= 0
        ).sum().clamp(1)

    def poses(self, outputs: Array) -> Array:
        return centre_of(self.classes[outputs.argmax(1)])

    def rate_factor(self, step: int) -> float:
        return self.recipe.rate_step_factor ** (step * (self.recipe.rate_steps + 1) // self.recipe.iterations)


class Unscaled(nn.Module):
    """Gives metres."""

    def __init__(self, network: Any, centre: Array, scale: float) -> None:
        super().__init__()
        self.network, self.centre, self.scale = network, torch.tensor(centre, dtype=torch.float64), scale

    def forward(self, inputs: Tensor) -> Tensor:
        # In double precision, for surveys whose x and y are as large as UTM's.
        return self.network(inputs).double() * self.scale + self.centre


class Regression(Task):
    """Labels are centred, and scaled alike on every axis, so that the loss stays a squared distance."""

    def fit_labels(self, samples: Samples) -> None:
        labels = self.labels(samples.cameras)
        self.centre = labels.mean(0)
        self.scale = max(1e-3, float(np.sqrt(np.mean((labels - self.centre) ** 2))))

    @abstractmethod
    def labels(self, cameras: Array) -> Array: ...

    def targets(self, cameras: Array) -> Array:
        return np.asarray((self.labels(cameras) - self.centre) / self.scale, np.float32)

    def poses(self, outputs: Array) -> Array:
        return poses_of(outputs * self.scale + self.centre)

    def exported(self, network: nn.Module) -> nn.Module:
        return Unscaled(network, self.centre, self.scale)


class PoseTask(ImageTask, Regression):
    method = "pose-cnn"
    recipe: PoseCnn

    def __init__(self, recipe: PoseCnn, samples: Samples, convolutions: dict[str, Any] | None = None) -> None:
        super().__init__(recipe)
        self.fit_labels(samples)
        self._convolutions = convolutions or {}

    def network(self) -> nn.Module:
        network = CaffeNet(self.recipe, 4, POSE_WEIGHTS)
        network.load_state_dict(self._convolutions, strict=False)
        return network

    def labels(self, cameras: Array) -> Array:
        return np.hstack([cameras[:, :2], moved(cameras, (AXIS_POINT_M, 0, 0))[:, :2]])

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((outputs - targets) ** 2).sum(1).mean() / 2  # Caffe's Euclidean loss

    def weight_rates(self, layer: str) -> tuple[float, float]:
        if layer == "fc8":
            return self.recipe.last_layer_learning_rate, self.recipe.last_layer_weight_decay
        times = 2 if layer == "conv1" and self.recipe.approach == "conv1_doubled" else 1
        return times * self.recipe.learning_rate, times * self.recipe.weight_decay

    def rate_factor(self, step: int) -> float:
        return 0.5 ** (step * self.recipe.rate_periods // self.recipe.iterations)


class SurfTask(Regression):
    method = "surf-cnn"
    recipe: SurfCnn

    def __init__(self, recipe: SurfCnn, samples: Samples) -> None:
        if recipe.detector == "surf":
            require_extra("surf")
        self.recipe, shape = recipe, (recipe.features, network_inputs.DESCRIPTOR_LENGTH[recipe.detector])
        self.preparation = Preparation(shape, shape, np.float16, partial(network_inputs.descriptors, recipe=recipe))
        self.fit_labels(samples)

    def network(self) -> nn.Module:
        return SurfNet(self.recipe)

    def inputs(self, prepared: Array, rng: np.random.Generator | None = None) -> Array:
        strongest = prepared[:, : self.recipe.features].astype(np.float32)
        if rng is None or not self.recipe.rank_jitter:
            return strongest
        # From another viewpoint the same features come in another order.
        ranks = np.arange(1, strongest.shape[1] + 1) * rng.lognormal(0, self.recipe.rank_jitter, strongest.shape[:2])
        return np.take_along_axis(strongest, ranks.argsort(1)[..., None], 1)

    def labels(self, cameras: Array) -> Array:
        return cameras[:, :3]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(outputs, targets)

    def rate_factor(self, step: int) -> float:
        return float(1 + np.cos(np.pi * step / self.recipe.iterations)) / 2
