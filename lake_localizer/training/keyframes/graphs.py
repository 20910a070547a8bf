"""The ONNX graphs of a `keyframes` model."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Keyframes
from lake_localizer.localization.keyframes import encoder
from lake_localizer.training.keyframes.dinov2 import encoder_graph

OPSET = 20


def write_encoder(folder: Path, settings: Keyframes) -> None:
    _save(encoder_graph(settings), folder / encoder.FLOAT_GRAPH)
    quantize(folder / encoder.FLOAT_GRAPH, folder / encoder.INT8_GRAPH)


def quantize(source: Path, target: Path) -> None:
    logging.disable(logging.WARNING)  # it advises a preprocessing step that a static graph does not need
    try:
        # Without reduce_range, sums saturate on CPUs that lack VNNI.
        quantize_dynamic(source, target, ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)
    finally:
        logging.disable(logging.NOTSET)


def fit_projection(grids: list[Array]) -> tuple[Array, Array]:
    """The mean token of each position, and the matrix that whitens what is left.

    DINOv2 writes a patch's position into its token, which makes any two images match best unshifted.
    """
    mean, scatter = np.zeros(grids[0].shape), np.zeros((grids[0].shape[-1],) * 2)
    for grid in map(encoder.centred, grids):
        tokens = grid.reshape(-1, grid.shape[-1])
        mean, scatter = mean + grid / len(grids), scatter + tokens.T @ tokens / len(grids)
    flat = mean.reshape(-1, mean.shape[-1])
    # If the images all show one scene, their mean is that scene, and must stay.
    removed = 1 - min(1.0, float((flat**2).sum() / (np.trace(scatter) + 1e-9))) ** 2
    scatter -= (2 * removed - removed**2) * flat.T @ flat
    variances, axes = (part[..., -encoder.DIMENSIONS :] for part in np.linalg.eigh(scatter))
    matrix = axes / np.sqrt(variances.clip(0) / (variances[-1] + 1e-9) + 1e-4)
    return (removed * mean).astype(np.float32), matrix.astype(np.float32)


def write_matching(folder: Path, mean: Array, matrix: Array) -> None:
    """The projection, and the product of 8-bit matrices: numpy has no fast one."""
    nodes = [
        helper.make_node("Sub", ["tokens", "mean"], ["unusual"]),
        helper.make_node("MatMul", ["unusual", "matrix"], ["projected"]),
        helper.make_node("LpNormalization", ["projected"], ["output"], axis=-1),
    ]
    ports = {"tokens": TensorProto.FLOAT, "output": TensorProto.FLOAT}
    _write(folder / encoder.PROJECTION_GRAPH, nodes, ports, {"mean": mean, "matrix": matrix})
    nodes = [helper.make_node("MatMulInteger", ["rows", "columns", "zero"], ["output"])]
    ports = {"rows": TensorProto.UINT8, "columns": TensorProto.INT8, "output": TensorProto.INT32}
    _write(folder / encoder.PRODUCT_GRAPH, nodes, ports, {"zero": np.array(encoder.ZERO, np.uint8)})


def _write(path: Path, nodes: list[onnx.NodeProto], ports: Mapping[str, int], constants: dict[str, Array]) -> None:
    *inputs, output = (helper.make_tensor_value_info(name, kind, None) for name, kind in ports.items())
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    _save(helper.make_graph(nodes, path.stem, inputs, [output], tensors), path)


def _save(graph: onnx.GraphProto, path: Path) -> None:
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9), path)
