"""ONNX Runtime sessions, on the CPU or on CUDA."""

import ctypes
import io
from contextlib import redirect_stdout
from pathlib import Path

import onnxruntime

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Runtime

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
onnxruntime.disable_telemetry_events()  # for a program that imported ONNX Runtime before this package


class Graph:
    """CUDA runs `for_gpu`, and the CPU runs `for_cpu`; without `for_gpu` it is the CPU's."""

    def __init__(self, for_cpu: Path, runtime: Runtime, for_gpu: Path | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = runtime.threads
        options.log_severity_level = 3
        # Workers wait busily between operators, which is fast, but sleep between frames.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = _on_cuda(for_gpu, options) if for_gpu and runtime.provider != "cpu" else None
        if for_gpu and session is None and runtime.provider == "cuda":
            cure = "install NVIDIA's driver and the extra 'cuda', or set the provider to auto"
            raise UserError(f"the provider cuda does not work on this machine: {cure}")
        self._session = session or _open(for_cpu, options, [CPU])
        self._inputs = [port.name for port in self._session.get_inputs()]
        self.provider: str = self._session.get_providers()[0]

    def __call__(self, *inputs: Array) -> Array:
        return self.outputs(*inputs)[0]

    def outputs(self, *inputs: Array) -> list[Array]:
        return list(self._session.run(None, dict(zip(self._inputs, inputs, strict=True))))


def _open(path: Path, options: onnxruntime.SessionOptions, providers: list[str]) -> onnxruntime.InferenceSession:
    try:
        return onnxruntime.InferenceSession(path, options, providers=providers)
    except Exception as error:  # its errors have no common base class
        cause = f"ONNX Runtime {onnxruntime.__version__} cannot load {path} ({one_line(error)[-200:]})"
        raise UserError(f"{cause}: upgrade it, or train the model again") from error


def _on_cuda(path: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession | None:
    """onnxruntime-gpu lists CUDA on every machine, and falls back loudly. So ask the driver first, then the session."""
    try:
        if CUDA not in onnxruntime.get_available_providers() or ctypes.CDLL("libcuda.so.1").cuInit(0) != 0:
            return None
    except OSError:
        return None
    onnxruntime.set_default_logger_severity(4)
    with redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()
        session = _open(path, options, [CUDA, CPU])
    return session if session.get_providers()[0] == CUDA else None
