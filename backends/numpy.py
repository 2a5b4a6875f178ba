"""A backend in plain numpy. It gathers by coordinates, so it shares no code with the reference."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensor_conformance import Backend, Supports, Tensor, layouts, ops
from tensor_conformance.backends._numpy_kernels import results_of

__all__ = ["NumpyBackend"]

_LAYOUTS = (layouts.Buffer, layouts.Strided, layouts.Texture, layouts.Blocked, layouts.RowMajor, layouts.Tiled)
_OPT_IN_DTYPES = ("uint64", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2", "int4", "uint4", "float4_e2m1fn")
_OPT_IN_OPS = (
    "take",
    "gather",
    "index_copy",
    "scatter",
    "roll",
    "depth_to_space",
    "space_to_depth",
    "convert",
    "chain",
)
_INHERITED = Supports(layouts=_LAYOUTS, dynamic_shapes=True)
_EVERYTHING = replace(
    _INHERITED,
    ops=[*_INHERITED.ops, *_OPT_IN_OPS],
    dtypes=[*_INHERITED.dtypes, *_OPT_IN_DTYPES],
    layouts=[*_LAYOUTS, layouts.Tagged],
    negative_strides=True,
    zero_padding=True,
    index_dtypes=["int32", "int64", "uint32", "int16", "uint16", "int8", "uint8", "uint64"],
    pad_modes=["constant", "reflect", "symmetric", "edge", "wrap"],
    aliasing=["inputs", "in_place", "overlap"],
)


class NumpyBackend(Backend):
    """Every op in every layout and dtype, on the host."""

    name = "numpy"
    device = f"host memory, numpy {np.__version__}"
    capabilities = (_EVERYTHING,)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A subclass may bring kernels of its own, so what is opt-in stays so: it must state these rows to get them."""
        super().__init_subclass__(**kwargs)
        if next(base for base in cls.__mro__ if "capabilities" in vars(base)) is NumpyBackend:
            cls.capabilities = (_INHERITED,)

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        op = op.normalized([tensor.shape for tensor in inputs])
        results = results_of(op, [tensor.numpy() for tensor in inputs], outputs[0].numpy)
        for output, result in zip(outputs, results, strict=True):
            if output.layout.pads_with_zeros:
                output.storage.view(np.uint8)[:] = 0
            output.assign(result)
