"""ONNX Runtime, on the CPU and on Vulkan through its WebGPU provider."""

from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from importlib.metadata import version
from typing import Any, ClassVar

import numpy as np

from tensor_conformance import Backend, Supports, Tensor, Unavailable, Unsupported, ops

__all__ = ["OnnxRuntimeBackend", "WebGpuBackend"]

# The runtime says which dtypes an op has only when a model loads, in one of these ways.
_REFUSALS = ("NOT_IMPLEMENTED", "Provider type for", "fallback to CPU EP has been explicitly disabled")
_NO_SCALARS = ("slice", "pad", "copy_offset")


class OnnxRuntimeBackend(Backend):
    """The CPU provider. It reads and writes the suite's own memory, between the guards."""

    name = "onnxruntime"
    environment: ClassVar = {"ORT_DISABLE_TELEMETRY": "1"}
    capabilities = (Supports(min_rank=1), Supports(ops=[op for op in Supports().ops if op not in _NO_SCALARS]))

    def setup(self) -> None:
        self._ort, self._onnx = self._require("onnxruntime"), self._require("onnx")
        self._options = self._ort.SessionOptions()
        self._options.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._options.intra_op_num_threads = 2  # the threaded paths, whatever the host has
        self._options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = lru_cache(maxsize=1)(self._load)  # a case is run several times, with new data
        self.device = f"{self._choose_device()}, ONNX Runtime {self._ort.__version__}"

    def teardown(self) -> None:
        self._session.cache_clear()

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        dtype = inputs[0].dtype
        feeds = [(tensor.shape, tensor.storage) for tensor in inputs]
        if isinstance(op, ops.CopyOffset):
            feeds.append((outputs[0].shape, outputs[0].storage.copy()))
        session = self._session(op, tuple(shape for shape, _ in feeds), dtype)
        binding, element_type = session.io_binding(), self._onnx.helper.np_dtype_to_tensor_dtype(dtype)
        for i, (shape, storage) in enumerate(feeds):
            binding.bind_input(f"x{i}", "cpu", 0, element_type, shape, storage.ctypes.data)
        for i, tensor in enumerate(outputs):
            binding.bind_output(f"y{i}", "cpu", 0, element_type, tensor.shape, tensor.storage.ctypes.data)
        session.run_with_iobinding(binding)

    def _require(self, module: str) -> Any:
        try:
            return import_module(module)
        except ImportError as error:
            raise Unavailable(f"{error}; install tensor-conformance with its `{self.name}` extra") from None

    def _choose_device(self) -> str:
        self._providers: list[str] | None = ["CPUExecutionProvider"]
        return "CPU"

    def _load(self, op: ops.Op, shapes: tuple[tuple[int, ...], ...], dtype: np.dtype[Any]) -> Any:
        from tensor_conformance.backends._onnx_model import model

        try:
            return self._ort.InferenceSession(
                model(op, shapes, dtype), self._options, self._providers, enable_fallback=0
            )
        except Exception as error:
            if any(refusal in str(error) for refusal in _REFUSALS):
                raise Unsupported(f"the provider has no kernel for {dtype}") from None
            raise


class WebGpuBackend(OnnxRuntimeBackend):
    """The WebGPU provider, with the fallback to the CPU provider turned off."""

    name = "onnxruntime-webgpu"
    environment: ClassVar = {**OnnxRuntimeBackend.environment, "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}

    def _choose_device(self) -> str:
        plugin = self._require("onnxruntime_ep_webgpu")
        if not any(found.ep_name == plugin.get_ep_name() for found in self._ort.get_ep_devices()):
            self._ort.register_execution_provider_library("webgpu", plugin.get_library_path())
        devices = [found for found in self._ort.get_ep_devices() if found.ep_name == plugin.get_ep_name()]
        advice = "it needs a Vulkan driver: a GPU's, or a recent lavapipe such as conda-forge's mesa-lavapipe"
        if not devices:
            raise Unavailable(f"the WebGPU provider lists no device; {advice}")
        self._providers = None
        self._options.add_provider_for_devices(devices[:1], {})
        self._options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        try:  # a listed device may still be unusable
            self._load(ops.Permute((1, 0)), ((2, 3),), np.dtype("float32")).run(None, {"x0": np.ones((2, 3), "f4")})
        except Exception as error:
            raise Unavailable(f"the WebGPU provider cannot run a transpose; {advice}. It said: {error}") from None
        return f"WebGPU provider {version('onnxruntime-ep-webgpu')}"
