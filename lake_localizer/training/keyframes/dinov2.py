"""The first blocks of a pretrained DINOv2, written as an ONNX graph for images of one size."""

import json
from pathlib import Path
from typing import Any

import cv2
import huggingface_hub.constants
import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper
from safetensors import SafetensorError
from safetensors.numpy import load_file

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Keyframes
from lake_localizer.localization.keyframes.encoder import COLUMNS, PATCH, ROWS

MEAN, SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # of red, green and blue
FILES = ("config.json", "model.safetensors")


def encoder_graph(settings: Keyframes) -> GraphProto:
    """8-bit BGR pixels (height, width, 3) to patch tokens (rows, columns, channels)."""
    try:
        config, weights = (_file(settings.weights, name) for name in FILES)
        return _Writer(json.loads(config.read_bytes()), load_file(weights)).encoder(settings.blocks)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        cause = "they are not those of DINOv2 small, base or large" if isinstance(error, KeyError) else one_line(error)
        cure = "connect to huggingface.co once, or set keyframes.weights to a folder with a copy"
        raise UserError(f"cannot load the weights {settings.weights} ({cause[:100]}): {cure}") from error


def _file(weights: str, name: str) -> Path:
    """The hub is asked only for a file that is not yet on this machine."""
    if Path(weights).is_dir():
        return Path(weights, name)
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # for a program that imported it before this package
    cached = huggingface_hub.try_to_load_from_cache(weights, name)
    return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(weights, name))


class _Writer:
    """Each method adds nodes to the graph, and gives the name of their output."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Array]) -> None:
        self._config = config
        self._weights = {name.removeprefix("dinov2."): value for name, value in weights.items()}
        self._graph = GraphProto(name="encoder")

    def encoder(self, blocks: int) -> GraphProto:
        tokens = self._embedding("input")
        for block in range(min(blocks, self._config["num_hidden_layers"])):
            name = f"encoder.layer.{block}"
            tokens = self._node("Add", tokens, self._attention(self._norm(tokens, f"{name}.norm1"), name))
            hidden = self._linear(self._norm(tokens, f"{name}.norm2"), *self._layer(f"{name}.mlp.fc1"))
            down = self._layer(f"{name}.mlp.fc2", self._weights[f"{name}.layer_scale2.lambda1"])
            tokens = self._node("Add", tokens, self._linear(self._node("Gelu", hidden), *down))
        patches = self._node("Slice", self._norm(tokens, "layernorm"), [1], [1 + ROWS * COLUMNS], [1])
        shape = [ROWS, COLUMNS, self._config["hidden_size"]]
        output = self._node("Reshape", patches, shape)
        self._graph.input.append(
            helper.make_tensor_value_info("input", TensorProto.UINT8, [ROWS * PATCH, COLUMNS * PATCH, 3])
        )
        self._graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, shape))
        return self._graph

    def _embedding(self, pixels: str) -> str:
        """The scaling of the colours is folded into the kernel, and their mean into the positions."""
        kernel, bias = self._layer("embeddings.patch_embeddings.projection")
        kernel = kernel.reshape(len(bias), 3, PATCH, PATCH) / SPREAD[:, None, None]
        positions = self._weights["embeddings.position_embeddings"][0]
        side = round(np.sqrt(len(positions) - 1))
        down, across = (
            cv2.resize(np.eye(side), (side, size), interpolation=cv2.INTER_CUBIC) for size in (ROWS, COLUMNS)
        )
        grid = np.einsum("ri,cj,ijd->rcd", down, across, positions[1:].reshape(side, side, -1), optimize=True)
        offsets = grid.reshape(ROWS * COLUMNS, -1) + bias - kernel.sum((2, 3)) @ MEAN

        patches = self._node("Transpose", self._node("Reshape", pixels, [ROWS, PATCH, COLUMNS, -1]), perm=[0, 2, 1, 3])
        patches = self._node("Reshape", self._node("Cast", patches, to=TensorProto.FLOAT), [1, ROWS * COLUMNS, -1])
        tokens = self._linear(patches, kernel[:, ::-1].transpose(0, 2, 3, 1).reshape(len(bias), -1) / 255, offsets)
        return self._node("Concat", self._weights["embeddings.cls_token"] + positions[0], tokens, axis=1)

    def _attention(self, tokens: str, name: str) -> str:
        """With the three projections joined and the scales folded in: fewer, larger MatMuls."""
        heads, count = self._config["num_attention_heads"], 1 + ROWS * COLUMNS
        scales = {"query": (self._config["hidden_size"] / heads) ** -0.5, "key": 1.0, "value": 1.0}
        layers = [self._layer(f"{name}.attention.attention.{part}", scale) for part, scale in scales.items()]
        joined = self._linear(tokens, *map(np.concatenate, zip(*layers, strict=True)))
        parts = self._node("Transpose", self._node("Reshape", joined, [count, 3 * heads, -1]), perm=[1, 0, 2])
        query, key, value = (self._node("Slice", parts, [part * heads], [(part + 1) * heads]) for part in range(3))
        shares = self._node("Softmax", self._node("MatMul", query, self._node("Transpose", key, perm=[0, 2, 1])))
        mixed = self._node("Transpose", self._node("MatMul", shares, value), perm=[1, 0, 2])
        out = self._layer(f"{name}.attention.output.dense", self._weights[f"{name}.layer_scale1.lambda1"])
        return self._linear(self._node("Reshape", mixed, [1, count, -1]), *out)

    def _layer(self, name: str, scale: Array | float = 1.0) -> tuple[Array, Array]:
        return (self._weights[f"{name}.weight"].T * scale).T, self._weights[f"{name}.bias"] * scale

    def _linear(self, tokens: str, weight: Array, bias: Array) -> str:
        return self._node("Add", self._node("MatMul", tokens, weight.T), bias)

    def _norm(self, tokens: str, name: str) -> str:
        return self._node("LayerNormalization", tokens, *self._layer(name), epsilon=self._config["layer_norm_eps"])

    def _node(self, operator: str, *inputs: str | Array | list[int], **attributes: Any) -> str:
        output = f"{operator}_{len(self._graph.node)}"
        names = [each if isinstance(each, str) else f"{output}_{number}" for number, each in enumerate(inputs)]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                constant = np.array(each, np.int64 if isinstance(each, list) else np.float32)
                self._graph.initializer.append(numpy_helper.from_array(constant, name))
        self._graph.node.append(helper.make_node(operator, names, [output], output, **attributes))
        return output
