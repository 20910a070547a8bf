"""ONNX Runtime sessions, on the CPU or on CUDA."""

import ctypes
import io
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnxruntime

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Runtime

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
onnxruntime.disable_telemetry_events()  # for a program that imported ONNX Runtime before this package


class _NoCuda(Exception):
    """Its message gives the cause and the cure."""


class Graph:
    """CUDA runs `for_gpu`, and the CPU runs `for_cpu`; without `for_gpu` it is the CPU's."""

    def __init__(self, for_cpu: Path, runtime: Runtime, for_gpu: Path | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = runtime.threads
        options.log_severity_level = 3
        # Workers wait busily between operators, which is fast, but sleep between frames.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = None
        if for_gpu and runtime.provider != "cpu":
            try:
                session = _on_cuda(for_gpu, options)
            except _NoCuda as cause:
                if runtime.provider == "cuda":
                    raise UserError(f"the provider cuda does not work here, since {cause}") from cause
        self._session = session or _open(for_cpu, options, [CPU])
        self._inputs = [port.name for port in self._session.get_inputs()]
        self.provider: str = self._session.get_providers()[0]

    def __call__(self, *inputs: Array) -> Array:
        return np.asarray(self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))[0])


def _open(path: Path, options: onnxruntime.SessionOptions, providers: list[str]) -> onnxruntime.InferenceSession:
    try:
        return onnxruntime.InferenceSession(path, options, providers=providers)
    except Exception as error:  # its errors have no common base class
        cause = f"ONNX Runtime {onnxruntime.__version__} cannot load {path} ({one_line(error)[-200:]})"
        raise UserError(f"{cause}: upgrade it, or train the model again") from error


def _on_cuda(path: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    """onnxruntime-gpu lists CUDA on every machine, and falls back loudly. So ask the driver first, then the session."""
    if CUDA not in onnxruntime.get_available_providers():
        raise _NoCuda("this ONNX Runtime is built without CUDA: install onnxruntime-gpu in place of onnxruntime")
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise _NoCuda("NVIDIA's driver (libcuda.so.1) is missing: install it, or set the provider to auto") from error
    if code := driver.cuInit(0):
        driver.cuGetErrorString(code, ctypes.byref(text := ctypes.c_char_p()))
        raise _NoCuda(f"NVIDIA's driver says '{(text.value or b'').decode()}' (error {code}): check nvidia-smi")
    built, offered = getattr(onnxruntime, "cuda_version", ""), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(offered))
    if built and int(built.partition(".")[0]) > offered.value // 1000:
        versions = f"CUDA {built}, and NVIDIA's driver offers only {offered.value // 1000}"
        raise _NoCuda(f"ONNX Runtime is built for {versions}: upgrade the driver, or install an older onnxruntime-gpu")
    onnxruntime.set_default_logger_severity(4)
    with redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()
        session = _open(path, options, [CUDA, CPU])
    if session.get_providers()[0] == CUDA:
        return session
    try:
        ctypes.CDLL(str(Path(onnxruntime.__file__).with_name("capi") / "libonnxruntime_providers_cuda.so"))
    except OSError as error:
        if "cannot open shared object" in str(error):
            raise _NoCuda(f"{str(error).partition(':')[0]} is missing: install the extra 'cuda'") from error
    raise _NoCuda("ONNX Runtime fell back to the CPU: check that the GPU is supported, and has free memory")
