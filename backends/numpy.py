"""A backend in plain numpy. It gathers by coordinates, so it shares no code with the reference."""

from collections.abc import Sequence

import numpy as np

from tensor_conformance import Backend, Supports, Tensor, layouts, ops
from tensor_conformance.backends._checks import refusing, require_indices, require_valid
from tensor_conformance.backends._numpy_kernels import results_of

__all__ = ["NumpyBackend"]

_EVERYTHING = Supports(
    ops=[
        *("permute", "transpose", "copy_offset", "slice", "select", "index_select", "split", "concat", "expand"),
        *("repeat", "reshape", "squeeze", "unsqueeze", "flip", "pad", "clone", "take", "gather", "index_copy"),
        *("scatter", "roll", "depth_to_space", "space_to_depth", "convert"),
        *("batch_take", "gather_elements", "scatter_elements", "gather_nd", "scatter_nd", "dynamic_slice"),
        *("dynamic_update", "cache_update", "where", "repeat_interleave", "resize", "triangle", "unfold", "fill"),
        *("pad_or_crop", "bitcast", "mixed_concat", "quantize", "dequantize", "chain"),
        *("graph", "add", "multiply", "reduce_max"),
    ],
    dtypes=[
        *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float16", "bfloat16", "float32"),
        *("float64", "uint64", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2", "int4", "uint4"),
        *("float4_e2m1fn", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "int2", "uint2"),
    ],
    layouts=[
        layouts.Buffer,
        layouts.Strided,
        layouts.Texture,
        layouts.Blocked,
        layouts.RowMajor,
        layouts.Tiled,
        layouts.Tagged,
    ],
    dynamic_shapes=True,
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
    capabilities: Sequence[Supports] = (_EVERYTHING,)

    def setup(self) -> None:
        if type(self) is NumpyBackend:  # a subclass has kernels of its own, and says for itself what they refuse
            self.capabilities = refusing(self.capabilities, bad_indices="refuse")

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        require_valid(op, inputs, outputs)
        if isinstance(op, (ops.Take, ops.Gather, ops.IndexCopy, ops.Scatter)) and (indices := inputs[1].numpy()).size:
            extent = (outputs if op.writes_by_index else inputs)[0].shape[op.dim]
            require_indices(int(indices.min()), int(indices.max()), extent)
        elif isinstance(op, ops.Indexed) and not (isinstance(op, ops.CacheUpdate) and op.circular):
            limits = np.ravel(op.index_limit([tensor.shape for tensor in inputs])).tolist()
            for limit, indices in zip(limits, inputs[1].numpy().reshape(-1, len(limits)).T, strict=True):
                if indices.size:
                    require_indices(int(indices.min()), int(indices.max()), limit)
        op = op.normalized([tensor.shape for tensor in inputs])
        results = results_of(op, [tensor.numpy() for tensor in inputs], outputs[0].numpy)
        for output, result in zip(outputs, results, strict=True):
            if output.layout.pads_with_zeros:
                output.storage.view(np.uint8)[:] = 0
            output.assign(result)
