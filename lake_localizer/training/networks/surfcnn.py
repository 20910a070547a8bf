"""SurfCNN of Elmoogy et al.: five convolutions along the list of descriptors, then one hidden layer."""

import math

from torch import Tensor, nn

from lake_localizer.core.settings import SurfCnn
from lake_localizer.localization.network_inputs import DESCRIPTOR_LENGTH


class SurfNet(nn.Module):
    """Descriptors (batch, features, length) to x, y and z, scaled."""

    def __init__(self, recipe: SurfCnn) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        channels, length = DESCRIPTOR_LENGTH[recipe.detector], recipe.features
        for filters, width in zip(recipe.filters, recipe.kernel_widths, strict=True):
            convolution = nn.Conv1d(channels, filters, width, padding="same", bias=False)
            self.layers.extend([convolution, nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True), nn.BatchNorm1d(filters)])
            channels, length = filters, math.ceil(length / 2)
        hidden = nn.Linear(channels * length, recipe.hidden)
        self.head = nn.Sequential(nn.Dropout(recipe.dropout), hidden, nn.ReLU(), nn.Linear(recipe.hidden, 3))

    def features(self, descriptors: Tensor) -> Tensor:
        return self.layers(descriptors.transpose(1, 2)).flatten(1)

    def forward(self, descriptors: Tensor) -> Tensor:
        return self.head(self.features(descriptors))
