"""OpenVINO's CPU plugin. Each case is a small ONNX model, which reads and writes the suite's own memory."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from tensor_conformance import Case, Supports, ops
from tensor_conformance._model.where import ForOps
from tensor_conformance.backends._links import (
    BY_INDEX,
    COMPOSITES,
    pads_within_extents,
    reflects_nothing,
    resizes_clearly,
)
from tensor_conformance.backends._versions import imported
from tensor_conformance.backends.onnx import REFUSABLE, OnnxBackend

__all__ = ["OpenVinoBackend"]

_CONVERTER = "openvino.tools.ovc"  # importing it would send telemetry
_OWN = "OpenVinoOp"  # a node that stands for the function of OpenVINO's op set in its attribute `op`
# Without the hint, a CPU that has bfloat16 would use it for float32.
_CONFIG = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_NUM_THREADS": 2, "ENABLE_CPU_PINNING": False}
_PLAIN: dict[str, Any] = {"pad_modes": ["constant"], "aliasing": (), "where": None}  # for ops that have neither
_INT64 = np.iinfo(np.int64)


def _is_specified(case: Case) -> bool:
    """Pad reflects only once, and never an empty tensor."""
    return (
        not reflects_nothing(case)
        and pads_within_extents(case, {"reflect": 1, "symmetric": 0})
        and resizes_clearly(case)
    )


def _has_bfloat16(case: Case) -> bool:
    return _is_specified(case) and any(dtype.name == "bfloat16" for dtype in case.dataflow.dtypes)


def _flushes_a_constant(case: Case) -> bool:
    return any(x.constant for x in case.inputs) and _is_specified(case)


_MOST = Supports(
    ops=[
        *(*Supports().ops, *BY_INDEX, "batch_take", "dynamic_slice", "roll", "where", "repeat_interleave", "resize"),
        *("triangle", "unfold", "fill", "pad_or_crop", "depth_to_space", "space_to_depth", "convert", *COMPOSITES),
    ],
    dtypes=["float32", "float16", "bfloat16", "int32", "int8", "uint8"],  # its documented precisions
    min_rank=1,
    pad_modes=["constant", "edge", "reflect", "symmetric"],
    aliasing=["inputs"],
    where=_is_specified,
    constants=True,
    symbolic_shapes=True,
)
_ROWS = (
    _MOST,
    replace(_MOST, ops=["reshape", "squeeze", "unsqueeze", "expand", "select"], min_rank=0, **_PLAIN),
    replace(_MOST, ops=["index_copy"], raw_arguments=False, **_PLAIN),  # ScatterUpdate has no negative indices
)
# The plugin computes these in float32, unless it is told to use them and the CPU has them.
_WIDENED = tuple(replace(row, dtypes=["float16", "bfloat16"], relax=["nan_payload"]) for row in _ROWS)
# Its bfloat16 is Intel's, which has no subnormals.
_FLUSHED = (
    *(replace(row, dtypes=["bfloat16"], relax=["subnormals"]) for row in _ROWS),
    replace(_MOST, relax=["subnormals"], where=ForOps(["convert", "chain", "graph"], _has_bfloat16)),
)
# It flushes those of any constant too, and -0 with them.
_CONSTANT = tuple(
    replace(row, dtypes=["float32"], relax=["subnormals", "signed_zero"], where=_flushes_a_constant) for row in _ROWS
)
# An index out of range gives zeros in Gather, and is not defined in the others.
_CHECKED = Supports(ops=REFUSABLE, dtypes=["float32"], min_rank=1, refuses=True)


class OpenVinoBackend(OnnxBackend):
    name = "openvino"
    capabilities = (*_ROWS, *_WIDENED, *_FLUSHED, *_CONSTANT, _CHECKED)
    writes_outputs = True
    refusals = (RuntimeError,)

    def setup(self) -> None:
        sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]  # None makes its import fail
        self.runtime_version = imported("openvino", extra="openvino").__version__
        super().setup()
        processor = _core().get_property("CPU", "FULL_DEVICE_NAME").strip()
        self.device = f"{processor}, OpenVINO {self.runtime_version.partition('-')[0]}"

    def load(self, model: bytes) -> Callable[..., None]:
        core = _core()
        request = core.compile_model(core.read_model(model), "CPU", _CONFIG).create_infer_request()

        def run(inputs: list[Any], outputs: list[Any]) -> None:
            for number, (array, port) in enumerate(zip(inputs, request.model_inputs, strict=True)):
                request.set_input_tensor(number, _tensor(array, port))
            for number, (array, port) in enumerate(zip(outputs, request.model_outputs, strict=True)):
                request.set_output_tensor(number, _tensor(array, port))
            request.infer()

        return run

    def _lower_as_its_own(self, graph: Any, op: ops.Op, inputs: Sequence[Any]) -> list[str]:
        """OpenVINO has ops that ONNX lacks or defines otherwise. The full spelling reaches those."""
        x, is_symmetric = inputs[0], getattr(op, "mode", None) == "symmetric"
        match op if graph.spelling == "full" or is_symmetric else None:
            case ops.Pad(before, after) | ops.PadOrCrop(before, after) if is_symmetric:
                return [graph.node(_OWN, x, before, after, op="pad", mode="symmetric")]
            case ops.Slice(starts, stops, steps):
                firsts, ends = zip(*map(_bounds, starts, stops, steps), strict=True)
                return [graph.node(_OWN, x, firsts, ends, steps, op="slice")]
            case ops.Roll(dims, shifts) if dims:
                return [graph.node(_OWN, x, shifts, dims, op="roll")]
            case ops.SpaceToDepth(block, "CRD"):
                return [graph.node(_OWN, x, op="space_to_depth", mode="depth_first", block_size=block)]
            case ops.IndexCopy(dim):
                return [graph.node(_OWN, *inputs[::-1], dim, op="scatter_update")]
            case ops.CopyOffset(extent, source, target):
                read, written = (
                    [at, list(map(sum, zip(at, extent, strict=True))), [1] * len(at)] for at in (source, target)
                )
                return [
                    graph.node(_OWN, inputs[1], graph.node(_OWN, x, *read, op="slice"), *written, op="slice_scatter")
                ]
        return list(graph.lower(op, inputs))

    lower_pad = lower_pad_or_crop = lower_slice = lower_roll = _lower_as_its_own
    lower_space_to_depth = lower_index_copy = lower_copy_offset = _lower_as_its_own


@cache
def _core() -> Any:
    sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
    import openvino as ov
    import openvino.opset15 as opset
    from openvino.frontend.onnx import ConversionExtension

    def own_op(node: Any) -> Any:
        arguments = [node.get_input(number) for number in range(node.get_input_size())]
        arguments += [node.get_attribute(name) for name in ("mode", "block_size") if node.has_attribute(name)]
        return getattr(opset, node.get_attribute("op"))(*arguments).outputs()

    core = ov.Core()
    core.add_extension(ConversionExtension(_OWN, own_op))
    return core


def _tensor(array: Any, port: Any) -> Any:
    """It shares the array's memory. Older bindings take no 0-D array, and none takes bfloat16."""
    import openvino as ov

    bits = np.atleast_1d(array).view(np.uint16 if array.dtype.name == "bfloat16" else array.dtype)
    return ov.Tensor(bits, ov.Shape(array.shape), port.element_type)


def _bounds(start: Any, stop: Any, step: int) -> tuple[Any, Any]:
    first, end = (0, _INT64.max) if step > 0 else (-1, _INT64.min)
    return first if start is None else start, end if stop is None else stop
