"""The first blocks of a pretrained DINOv2, for images of one size."""

from typing import Any

import huggingface_hub.constants
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Dinov2Model
from transformers.utils import logging

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.settings import Keyframes

PATCH = 14
MEAN, SPREAD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Block(nn.Module):
    """One transformer block, with its three projections joined and its scales folded in: fewer, larger MatMuls."""

    def __init__(self, layer: nn.Module, heads: int) -> None:
        super().__init__()
        query, key, value, out, up, down = (part for part in layer.modules() if isinstance(part, nn.Linear))
        self.norm1, self.norm2 = layer.get_submodule("norm1"), layer.get_submodule("norm2")
        self.heads, self.up = heads, up
        scale = (query.in_features / heads) ** -0.5
        weight = torch.cat([query.weight * scale, key.weight, value.weight])
        self.qkv = _linear(weight, torch.cat([query.bias * scale, key.bias, value.bias]))
        first, second = (layer.get_parameter(f"layer_scale{i}.lambda1") for i in (1, 2))
        self.out = _linear(out.weight * first[:, None], out.bias * first)
        self.down = _linear(down.weight * second[:, None], down.bias * second)

    def forward(self, tokens: Tensor) -> Tensor:
        count = int(tokens.shape[1])
        parts = self.qkv(self.norm1(tokens)).reshape(count, 3 * self.heads, -1).transpose(0, 1)
        query, key, value = parts.split(self.heads)
        mixed = (query @ key.transpose(1, 2)).softmax(-1) @ value
        tokens = tokens + self.out(mixed.transpose(0, 1).reshape(1, count, -1))
        return tokens + self.down(functional.gelu(self.up(self.norm2(tokens))))


class PatchEncoder(nn.Module):
    """8-bit BGR pixels (height, width, 3) to patch tokens (rows, columns, channels)."""

    offsets: Tensor
    class_token: Tensor

    @torch.no_grad()
    def __init__(self, settings: Keyframes, rows: int, columns: int) -> None:
        super().__init__()
        dino = load_dinov2(settings.weights)
        self.rows, self.columns = rows, columns
        # What a black image embeds to holds the bias, the mean colour and the positions.
        black = (-MEAN / SPREAD)[None, :, None, None].expand(1, 3, rows * PATCH, columns * PATCH)
        offsets = dino.embeddings(black)
        self.register_buffer("class_token", offsets[:, :1].clone())
        self.register_buffer("offsets", offsets[:, 1:].clone())
        kernel = dino.embeddings.patch_embeddings.projection.weight / (255 * SPREAD[:, None, None])
        self.embed = _linear(kernel.flip(1).permute(0, 2, 3, 1).flatten(1), None)
        layers = dino.encoder.layer[: settings.blocks]
        self.blocks = nn.Sequential(*(Block(layer, dino.config.num_attention_heads) for layer in layers))
        self.norm = dino.layernorm

    def forward(self, pixels: Tensor) -> Tensor:
        patches = pixels.reshape(self.rows, PATCH, self.columns, PATCH * 3).transpose(1, 2).float()
        tokens = self.embed(patches.reshape(1, self.rows * self.columns, -1)) + self.offsets
        tokens = self.norm(self.blocks(torch.cat([self.class_token, tokens], 1)))
        return tokens[0, 1:].reshape(self.rows, self.columns, -1)


def load_dinov2(weights: str) -> Dinov2Model:
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        dino, report = _fetched(weights)
        if report["missing_keys"] or dino.config.use_swiglu_ffn or dino.config.patch_size != PATCH:
            raise ValueError("they are not those of DINOv2 small, base or large")
    except (OSError, ValueError, RuntimeError) as error:
        cure = "connect to huggingface.co once, or set keyframes.weights to a folder with a copy"
        raise UserError(f"cannot load the weights {weights} ({one_line(error)[:100]}): {cure}") from error
    return dino


def _fetched(weights: str) -> tuple[Dinov2Model, dict[str, Any]]:
    """The hub is asked only for weights that are not yet on this machine."""
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # for a program that imported it before this package
    try:
        return Dinov2Model.from_pretrained(weights, output_loading_info=True, local_files_only=True)
    except OSError:
        return Dinov2Model.from_pretrained(weights, output_loading_info=True)


def _linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=bias is not None)
    layer.weight = nn.Parameter(weight.detach().clone())
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach().clone())
    return layer
