"""The oldest release of each runtime that its adapter can drive. ci/lowest runs those that need no GPU."""

import re
from importlib import import_module
from importlib.metadata import version
from typing import Any

from tensor_conformance import Unavailable

# pyproject.toml has the same bounds.
OLDEST = {
    "cupy": "14.0",
    "executorch": "1.4",
    "ggml": "0.9.11",
    "jax": "0.4.36",
    "mlx": "0.32.1",
    "MNN": "3.6",
    "ncnn": "1.0.20260114",
    "numpy": "2.1",
    "onednn": "3.0",
    "onnx": "1.19",
    "onnxruntime": "1.20",
    "onnxruntime for WebGPU": "1.24.4",
    "onnxruntime_ep_webgpu": "0.4",  # the first that takes a software driver
    "openvino": "2025.0",
    "tinygrad": "0.13",
    "torch": "2.6",
    "tvm": "0.27",
    "the array API standard": "2024.12",
}


def imported(module: str, extra: str) -> Any:
    """Raises `Unavailable` if it is missing or too old."""
    try:
        runtime = import_module(module)
    except ImportError as error:
        raise Unavailable(f"{error}; install tensor-conformance with its `{extra}` extra") from None
    require_recent(module, getattr(runtime, "__version__", None) or version(module))
    return runtime


def require_recent(runtime: str, found: str) -> None:
    if _numbers(found) < _numbers(OLDEST[runtime]):
        raise Unavailable(f"{runtime} {found} is too old for this backend, which needs {OLDEST[runtime]} or newer")


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)]
