"""ONNX Runtime, on the CPU and on Vulkan through its WebGPU provider."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any, ClassVar

import numpy as np

from tensor_conformance import Case, Supports, TensorSpec, Unavailable, Unsupported, ops
from tensor_conformance._model.backend import Hooks
from tensor_conformance._model.where import ForOps
from tensor_conformance.backends._links import BY_INDEX, COMPOSITES, links_in, pads_within_extents, resizes_clearly
from tensor_conformance.backends._probing import drop_missing_kernels
from tensor_conformance.backends._versions import imported, require_recent
from tensor_conformance.backends.onnx import REFUSABLE, OnnxBackend

__all__ = ["OnnxRuntimeBackend", "WebGpuBackend"]

# The runtime says which dtypes an op has only when a model loads, in one of these ways.
_NO_KERNEL = ("NOT_IMPLEMENTED", "Provider type for", "fallback to CPU EP has been explicitly disabled")
_FATAL = 4
_WIDENING = ("pad", "pad_or_crop", "repeat", "repeat_interleave", "resize", "triangle", "where")


def _is_taken(case: Case) -> bool:
    """The runtime, like ONNX's evaluator, refuses to reflect by more than the extent less one."""
    return pads_within_extents(case, {"reflect": 1}) and resizes_clearly(case)


def _converts_int4(case: Case) -> bool:
    return isinstance(case.op, ops.Convert) and "int4" in (case.dtype.name, case.op.to)


def _is_widened(case: Case) -> bool:
    """The CPU provider has no float16 kernel for some ops, and puts casts to float32 and back around them."""
    return _is_taken(case) and any(link.name in _WIDENING for link, _, _ in links_in(case))


_DEFAULT = Supports()
_MOST = Supports(
    ops=[
        *(*_DEFAULT.ops, *BY_INDEX, "index_copy", "batch_take", "dynamic_slice", "dynamic_update", "roll", "where"),
        *("repeat_interleave", "resize", "triangle", "unfold", "fill", "pad_or_crop", "convert", *COMPOSITES),
    ],
    pad_modes=["constant", "reflect", "edge", "wrap"],
    aliasing=["inputs", "overlap"],
    relax=["double_rounding"],  # ONNX does not say how a cast to float16 rounds, and float64 goes through float32
    where=_is_taken,
    constants=True,
    symbolic_shapes=True,
    knobs={"spelling": ["full", "short", "fed", "dynamic"]},
)
_OF_BLOCKS = ("depth_to_space", "space_to_depth")
_EVERYTHING = (
    _MOST,
    # These two have kernels for few dtypes. The other ops are here to be chained with them.
    replace(
        _MOST,
        ops=[*_MOST.ops, *_OF_BLOCKS],
        dtypes=["float32", "float64", "int8", "uint8"],
        where=ForOps([*_OF_BLOCKS, "chain", "graph"], _is_taken),
    ),
    Supports(ops=["convert"], dtypes=[*_DEFAULT.dtypes, "uint64", "float8_e4m3fn", "float8_e5m2"], relax=_MOST.relax),
    # ONNX says that a cast to 4 bits rounds to the nearest integer. That rules out uint4, where -0.75 wraps to 15.
    Supports(ops=["convert"], dtypes=[*_DEFAULT.dtypes, "int4"], relax=["nearest_integer"], where=_converts_int4),
    Supports(ops=["mixed_concat"], dtypes=["int8", "int32", "float32"], constants=True),
    Supports(
        ops=["quantize", "dequantize"],
        dtypes=["float32", "float16", "int8", "uint8", "int16", "uint16", "int4", "uint4"],
        where="not e8m0_scale",
        constants=True,
    ),
)
_WIDENED = replace(
    _MOST, dtypes=["float16"], relax=["nan_payload"], where=ForOps([*_WIDENING, "chain", "graph"], _is_widened)
)
_CHECKED = Supports(ops=REFUSABLE, dtypes=["float32"], refuses=True, bad_indices="refuse")
_ON_THE_CPU = (*_EVERYTHING, _WIDENED, _CHECKED)


class OnnxRuntimeBackend(OnnxBackend):
    """The CPU provider. It reads and writes the suite's own memory, between the guards."""

    name = "onnxruntime"
    environment: ClassVar = {"ORT_DISABLE_TELEMETRY": "1"}
    capabilities: Sequence[Supports] = _ON_THE_CPU
    writes_outputs = True
    refusals = (Exception,)  # its own have no common base
    _extra = "onnxruntime"

    def setup(self) -> None:
        self.runtime_version = imported("onnxruntime", self._extra).__version__
        imported("onnx", self._extra)
        self.device = f"{self._choose_device()}, ONNX Runtime {self.runtime_version}"
        drop_missing_kernels(self, lambda case: self.load(self.model_file(case)[1]), _ON_THE_CPU, _EVERYTHING)

    def load(self, model: bytes) -> Callable[..., None]:
        import onnx
        import onnxruntime as ort

        options, graph = ort.SessionOptions(), onnx.load_from_string(model).graph
        options.intra_op_num_threads = 2  # the threaded paths, whatever the host has
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = _FATAL  # it would log each refusal, which it also raises
        if graph.name not in ("chain", "graph"):  # a single op is there to test its kernel, and not the optimiser
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            session = ort.InferenceSession(model, options, self._providers(options), enable_fallback=0)
        except Exception as error:
            if any(words in str(error) for words in _NO_KERNEL):
                raise Unsupported("the provider has no kernel for one of its dtypes") from None
            raise

        def run(inputs: list[Any], outputs: list[Any]) -> None:
            binding = session.io_binding()
            sides = [(binding.bind_input, graph.input, inputs), (binding.bind_output, graph.output, outputs)]
            for bind, values, arrays in sides:
                for value, array in zip(values, arrays, strict=True):
                    bind(value.name, "cpu", 0, value.type.tensor_type.elem_type, array.shape, array.ctypes.data)
            session.run_with_iobinding(binding)

        return run

    def _suite_hooks(self) -> Hooks:
        """A model loads in a millisecond, so it gets as many cases as any kernel."""
        return super()._suite_hooks()._replace(expect=None, batch=1, compiles=False)

    def _choose_device(self) -> str:
        return "CPU"

    def _providers(self, options: Any) -> list[str] | None:
        return ["CPUExecutionProvider"]


class WebGpuBackend(OnnxRuntimeBackend):
    """The WebGPU provider, with the fallback to the CPU provider turned off."""

    name = "onnxruntime-webgpu"
    environment: ClassVar = {**OnnxRuntimeBackend.environment, "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}
    capabilities = _EVERYTHING
    _extra = "onnxruntime-webgpu"

    def teardown(self) -> None:
        super().teardown()
        self._first_model: object = None

    def _choose_device(self) -> str:
        require_recent("onnxruntime for WebGPU", self.runtime_version)
        imported("onnxruntime_ep_webgpu", self._extra)
        advice = "it needs a Vulkan driver: a GPU's, or a recent lavapipe such as conda-forge's mesa-lavapipe"
        if not _webgpu_devices():
            raise Unavailable(f"the WebGPU provider lists no device; {advice}")
        try:  # a listed device may still be unusable
            transpose = Case(ops.Permute((1, 0)), "float32", [TensorSpec((2, 2))])
            # The device is open while any session lives, and is slow to open.
            self._first_model = run = self.load(self.model_file(transpose)[1])
            run([np.ones((2, 2), np.float32)], [np.ones((2, 2), np.float32)])
        except Exception as error:
            raise Unavailable(f"the WebGPU provider cannot run a transpose; {advice}. It said: {error}") from None
        return f"WebGPU provider {version('onnxruntime-ep-webgpu')}"

    def _providers(self, options: Any) -> None:
        options.add_provider_for_devices(_webgpu_devices()[:1], {})
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")


def _webgpu_devices() -> list[Any]:
    import onnxruntime as ort
    import onnxruntime_ep_webgpu as webgpu

    if not any(device.ep_name == webgpu.get_ep_name() for device in ort.get_ep_devices()):
        ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == webgpu.get_ep_name()]
