"""A backend in plain numpy. It gathers by coordinates, so it shares no code with the reference."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensor_conformance import Backend, Supports, Tensor, Unsupported, layouts, ops

__all__ = ["NumpyBackend"]

Array = NDArray[Any]

_LAYOUTS = (layouts.Buffer, layouts.Strided, layouts.Texture, layouts.Blocked, layouts.RowMajor, layouts.Tiled)
_OPT_IN_DTYPES = ("uint64", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2", "int4", "uint4", "float4_e2m1fn")
_INHERITED = Supports(layouts=_LAYOUTS, dynamic_shapes=True)
_EVERYTHING = replace(
    _INHERITED,
    dtypes=[*_INHERITED.dtypes, *_OPT_IN_DTYPES],
    layouts=[*_LAYOUTS, layouts.Tagged],
    negative_strides=True,
    zero_padding=True,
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
        arrays = [tensor.numpy() for tensor in inputs]
        results = _pieces(op, arrays[0], outputs) if isinstance(op, ops.Split) else [_result(op, arrays, outputs[0])]
        for output, result in zip(outputs, results, strict=True):
            if output.layout.pads_with_zeros:
                output.storage.view(np.uint8)[:] = 0
            output.assign(result)


def _pieces(op: ops.Split, x: Array, outputs: Sequence[Tensor]) -> list[Array]:
    starts = accumulate((output.shape[op.dim] for output in outputs), initial=0)
    return [x[_box(output.shape, {op.dim: start})] for output, start in zip(outputs, starts, strict=False)]


def _box(shape: Sequence[int], starts: dict[int, int]) -> Any:
    return (*(slice(starts.get(dim, 0), starts.get(dim, 0) + n) for dim, n in enumerate(shape)), ...)


def _gather(x: Array, shape: Sequence[int], source: Callable[[list[Array]], Sequence[Any]]) -> Array:
    """`out[i] = x[source(i)]` for every index `i` of `shape`."""
    out = np.empty(shape, x.dtype)
    if out.size:
        out[...] = x[tuple(source(list(np.indices(shape, sparse=True))))]
    return out


@singledispatch
def _result(op: ops.Op, inputs: list[Array], output: Tensor) -> Array:
    raise Unsupported(f"there is no numpy kernel for {op.name}")


@_result.register
def _(op: ops.Clone | ops.Reshape | ops.Squeeze | ops.Unsqueeze, inputs: list[Array], output: Tensor) -> Array:
    out = np.empty(output.shape, output.dtype)
    out.reshape(prod(output.shape))[:] = inputs[0].ravel()
    return out


@_result.register
def _(op: ops.Permute, inputs: list[Array], output: Tensor) -> Array:
    return _gather(inputs[0], output.shape, lambda i: [i[op.dims.index(dim)] for dim in range(len(i))])


@_result.register
def _(op: ops.Transpose, inputs: list[Array], output: Tensor) -> Array:
    swap = {op.dim0: op.dim1, op.dim1: op.dim0}
    return _gather(inputs[0], output.shape, lambda i: [i[swap.get(dim, dim)] for dim in range(len(i))])


@_result.register
def _(op: ops.Flip, inputs: list[Array], output: Tensor) -> Array:
    return _gather(inputs[0], output.shape, lambda i: [-1 - at if dim in op.dims else at for dim, at in enumerate(i)])


@_result.register
def _(op: ops.Slice, inputs: list[Array], output: Tensor) -> Array:
    # A step only matters between two elements, and may otherwise be too large for an index array.
    walks = [(start, step * (count > 1)) for start, count, step in op.ranges(inputs[0].shape)]
    return _gather(inputs[0], output.shape, lambda i: [a + at * step for at, (a, step) in zip(i, walks, strict=True)])


@_result.register
def _(op: ops.Select, inputs: list[Array], output: Tensor) -> Array:
    return _gather(inputs[0], output.shape, lambda i: [*i[: op.dim], op.index, *i[op.dim :]])


@_result.register
def _(op: ops.IndexSelect, inputs: list[Array], output: Tensor) -> Array:
    table = np.array(op.indices)
    return _gather(inputs[0], output.shape, lambda i: [*i[: op.dim], table[i[op.dim]], *i[op.dim + 1 :]])


@_result.register
def _(op: ops.Expand | ops.Repeat, inputs: list[Array], output: Tensor) -> Array:
    x = inputs[0]
    return _gather(x, output.shape, lambda i: [at % n for at, n in zip(i[len(i) - x.ndim :], x.shape, strict=True)])


@_result.register
def _(op: ops.Concat, inputs: list[Array], output: Tensor) -> Array:
    out, start = np.empty(output.shape, output.dtype), 0
    for x in inputs:
        out[_box(x.shape, {op.dim: start})] = x
        start += x.shape[op.dim]
    return out


@_result.register
def _(op: ops.CopyOffset, inputs: list[Array], output: Tensor) -> Array:
    out = output.numpy()
    out[_box(op.extent, dict(enumerate(op.dst_offset)))] = inputs[0][_box(op.extent, dict(enumerate(op.src_offset)))]
    return out


@_result.register
def _(op: ops.Pad, inputs: list[Array], output: Tensor) -> Array:
    if not op.before:
        return inputs[0]
    value = np.array(op.value, output.dtype)
    return np.pad(inputs[0], list(zip(op.before, op.after, strict=True)), constant_values=value)
