"""What SALAD, BoQ and MegaLoc run for every frame: DINOv2 base at 322 x 322. Its speed needs no trained weights."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import Dinov2Config, Dinov2Model

from lake_localizer.core.settings import Runtime
from lake_localizer.localization.sessions import Graph
from lake_localizer.training.keyframes.graphs import quantize
from lake_localizer.training.networks.export import export


def median_ms(work: Callable[[], object], repeats: int = 9) -> float:
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times[1:]))


class Backbone(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.dino = Dinov2Model(Dinov2Config(image_size=322, patch_size=14))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.dino(pixels).last_hidden_state


def peer_ms(folder: Path) -> tuple[float, float]:
    """In torch, and under ONNX Runtime with int8."""
    backbone, pixels = Backbone().eval(), torch.rand(1, 3, 322, 322)
    if not (folder / "peer.int8.onnx").exists():
        export(backbone, [pixels.numpy()], folder / "peer.onnx")
        quantize(folder / "peer.onnx", folder / "peer.int8.onnx")
    graph = Graph(folder / "peer.int8.onnx", Runtime())
    with torch.inference_mode():
        return median_ms(lambda: backbone(pixels)), median_ms(lambda: graph(pixels.numpy()))
