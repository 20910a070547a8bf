"""Torch modules to ONNX graphs."""

import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import Array

OPSET = 20


def export(module: torch.nn.Module, inputs: list[Array], path: Path) -> None:
    """Write a graph with static shapes, and check it against torch on each of the inputs."""
    module = module.cpu().eval()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        example = (torch.tensor(inputs[0]),)
        names = {"input_names": ["input"], "output_names": ["output"]}
        torch.onnx.export(module, example, path, opset_version=OPSET, dynamo=False, **names)  # type: ignore[arg-type]
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        for sample in inputs:
            _check(module(torch.tensor(sample)).numpy(), session.run(None, {"input": sample})[0])


def _check(expected: Array, found: Array) -> None:
    if not (gap := np.abs(found - expected).max()) <= 1e-3 * max(1, np.abs(expected).max()):
        raise UserError(f"the ONNX graph differs from torch by {gap:.3g}: install the versions of the lock file")
