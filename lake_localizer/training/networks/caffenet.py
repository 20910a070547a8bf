"""CaffeNet, the AlexNet of Gout et al.: pooling comes before normalization, and three layers are in two groups."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from lake_localizer.core.settings import CaffeNetRecipe

LAYERS = ("conv1", "conv2", "conv3", "conv4", "conv5", "pool5")
# Standard deviations and biases, for conv1 to fc8.
CAFFE_WEIGHTS = (0.01, 0.01, 0.01, 0.01, 0.01, 0.005, 0.005, 0.01)
CAFFE_BIASES = (0, 1, 0, 1, 1, 1, 1, 0)
POSE_WEIGHTS = (0.1, 0.05, 0.05, 0.05, 0.05, *CAFFE_WEIGHTS[5:])


class LocalResponseNorm(nn.Module):
    """Over 5 channels, with alpha 1e-4 and beta 0.75. As a convolution it is many times faster than torch's own."""

    band: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        index = torch.arange(channels)
        self.register_buffer(
            "band", ((index - index[:, None]).abs() <= 2)[..., None, None] * 1e-4 / 5, persistent=False
        )

    def forward(self, maps: Tensor) -> Tensor:
        root = (1 + functional.conv2d(maps * maps, self.band)).sqrt()
        return maps / (root * root.sqrt())


class CaffeNet(nn.Module):
    """8-bit BGR crops (batch, height, width, 3) to class scores or scaled labels."""

    mean: Tensor

    def __init__(self, recipe: CaffeNetRecipe, outputs: int, spreads: tuple[float, ...]) -> None:
        super().__init__()
        one, two, three, hidden = (2 * max(1, round(size * recipe.width / 2)) for size in (96, 256, 384, 4096))
        self.conv1, self.norm1 = nn.Conv2d(3, one, 11, stride=4), LocalResponseNorm(one)
        self.conv2, self.norm2 = nn.Conv2d(one, two, 5, padding=2, groups=2), LocalResponseNorm(two)
        self.conv3 = nn.Conv2d(two, three, 3, padding=1)
        self.conv4 = nn.Conv2d(three, three, 3, padding=1, groups=2)
        self.conv5 = nn.Conv2d(three, two, 3, padding=1, groups=2)
        self.register_buffer("mean", torch.tensor([104.0, 117.0, 123.0]))  # Caffe's
        self.input_scale, self.dropout = recipe.input_scale, nn.Dropout(recipe.dropout)
        *_, pool5 = self.responses(torch.zeros(1, recipe.image_size, recipe.image_size, 3))
        self.fc6, self.fc7, self.fc8 = (
            nn.Linear(pool5.numel(), hidden),
            nn.Linear(hidden, hidden),
            nn.Linear(hidden, outputs),
        )
        layers = (self.conv1, self.conv2, self.conv3, self.conv4, self.conv5, self.fc6, self.fc7, self.fc8)
        for layer, spread, bias in zip(layers, spreads, CAFFE_BIASES, strict=True):
            as_published = recipe.initialization == "paper" or layer is self.fc8
            weight = layer.get_parameter("weight")
            nn.init.normal_(weight, std=spread if as_published else (2 / weight[0].numel()) ** 0.5)
            nn.init.constant_(layer.get_parameter("bias"), bias if as_published else 0)

    def responses(self, pixels: Tensor) -> Iterator[Tensor]:
        """Those of each of LAYERS."""
        maps = ((pixels.float() - self.mean) * self.input_scale).permute(0, 3, 1, 2)
        yield (maps := self.conv1(maps).relu_())
        yield (maps := self.conv2(self.norm1(_pool(maps))).relu_())
        yield (maps := self.conv3(self.norm2(_pool(maps))).relu_())
        yield (maps := self.conv4(maps).relu_())
        yield (maps := self.conv5(maps).relu_())
        yield _pool(maps)

    def features(self, pixels: Tensor) -> Tensor:
        *_, pool5 = self.responses(pixels)
        return pool5.flatten(1)

    def head(self, features: Tensor) -> Tensor:
        return self.fc8(self.dropout(self.fc7(self.dropout(self.fc6(features).relu())).relu()))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))


def _pool(maps: Tensor) -> Tensor:
    return functional.max_pool2d(maps, 3, 2, ceil_mode=True)
