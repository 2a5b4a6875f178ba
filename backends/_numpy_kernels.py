"""The kernels of the `numpy` backend. They gather by coordinates, so they share no code with the reference."""

from collections.abc import Callable, Sequence
from functools import singledispatch
from itertools import accumulate
from math import prod
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tensor_conformance import Unsupported, ops

Array = NDArray[Any]
Shape = tuple[int, ...]


def results_of(op: ops.Op, inputs: list[Array], destination: Callable[[], Array]) -> list[Array]:
    """For a normalised op. `destination` gives what the output holds, for the ops that write only part of it."""
    if isinstance(op, (ops.Chain, ops.Graph)):
        return _results_of_graph(op, inputs)
    if isinstance(op, ops.CopyOffset) or (isinstance(op, ops.Indexed) and op.writes_by_index):
        return [_written_into(destination(), op, inputs)]
    shapes = op.output_shapes([x.shape for x in inputs])
    return _pieces(op, inputs[0], shapes) if isinstance(op, ops.Split) else [_result(op, inputs, shapes[0])]


def _results_of_graph(op: ops.Chain | ops.Graph, inputs: list[Array]) -> list[Array]:
    flow, values = ops.dataflow(op, inputs, ()), dict(enumerate(inputs))
    for node in flow.nodes:
        read = [values[number] for number in node.reads]
        results = results_of(node.op, read[: len(node.inputs)], read[-1].copy)  # a destination may be read again
        values |= zip(node.outputs, results, strict=True)
    return [values[number] for number in flow.outputs]


def _written_into(out: Array, op: ops.Op, inputs: list[Array]) -> Array:
    x = inputs[0]
    if isinstance(op, ops.CopyOffset):
        out[_box(op.extent, dict(enumerate(op.dst_offset)))] = x[_box(op.extent, dict(enumerate(op.src_offset)))]
    elif x.size:
        out[*_target(op, list(np.indices(x.shape, sparse=True)), inputs[1].astype(np.int64))] = x
    return out


def _target(op: ops.Op, i: list[Array], table: Array) -> list[Array]:
    """Where the element `i` of the input goes."""
    match op:
        case ops.IndexCopy(dim):
            return [*i[:dim], table[i[dim]], *i[dim + 1 :]]
        case ops.Scatter(dim) | ops.ScatterElements(dim):
            return [*i[:dim], table, *i[dim + 1 :]]
        case ops.ScatterNd(depth):
            free = table.ndim - 1
            return [*(table[*i[:free], number] for number in range(depth)), *i[free:]]
        case ops.DynamicUpdate():
            return [at + start for at, start in zip(i, table, strict=True)]
        case ops.CacheUpdate(dim):
            along = table[i[0]] + i[dim]
            return [*i[:dim], along % op.dst_shape[dim] if op.circular else along, *i[dim + 1 :]]
    raise Unsupported(f"there is no numpy kernel for {op.name}")


def _pieces(op: ops.Split, x: Array, shapes: Sequence[Shape]) -> list[Array]:
    starts = accumulate((shape[op.dim] for shape in shapes), initial=0)
    return [x[_box(shape, {op.dim: start})] for shape, start in zip(shapes, starts, strict=False)]


def _box(shape: Sequence[int], starts: dict[int, int]) -> Any:
    return (*(slice(starts.get(dim, 0), starts.get(dim, 0) + n) for dim, n in enumerate(shape)), ...)


def _gather(x: Array, shape: Sequence[int], source: Callable[[list[Array]], Sequence[Any]]) -> Array:
    """`out[i] = x[source(i)]` for every index `i` of `shape`."""
    out = np.empty(shape, x.dtype)
    if out.size:
        out[...] = x[tuple(source(list(np.indices(shape, sparse=True))))]
    return out


@singledispatch
def _result(op: ops.Op, inputs: list[Array], shape: Shape) -> Array:
    raise Unsupported(f"there is no numpy kernel for {op.name}")


@_result.register
def _(op: ops.Clone | ops.Reshape | ops.Squeeze | ops.Unsqueeze, inputs: list[Array], shape: Shape) -> Array:
    out = np.empty(shape, inputs[0].dtype)
    out.reshape(prod(shape))[:] = inputs[0].ravel()
    return out


@_result.register
def _(op: ops.Permute, inputs: list[Array], shape: Shape) -> Array:
    return _gather(inputs[0], shape, lambda i: [i[op.dims.index(dim)] for dim in range(len(i))])


@_result.register
def _(op: ops.Transpose, inputs: list[Array], shape: Shape) -> Array:
    swap = {op.dim0: op.dim1, op.dim1: op.dim0}
    return _gather(inputs[0], shape, lambda i: [i[swap.get(dim, dim)] for dim in range(len(i))])


@_result.register
def _(op: ops.Flip, inputs: list[Array], shape: Shape) -> Array:
    return _gather(inputs[0], shape, lambda i: [-1 - at if dim in op.dims else at for dim, at in enumerate(i)])


@_result.register
def _(op: ops.Roll, inputs: list[Array], shape: Shape) -> Array:
    back = {dim: -shift % max(shape[dim], 1) for dim, shift in zip(op.dims, op.shifts, strict=True)}
    return _gather(inputs[0], shape, lambda i: [(at + back.get(dim, 0)) % shape[dim] for dim, at in enumerate(i)])


@_result.register
def _(op: ops.Slice, inputs: list[Array], shape: Shape) -> Array:
    # A step only matters between two elements, and may otherwise be too large for an index array.
    walks = [(start, step * (count > 1)) for start, count, step in op.ranges(inputs[0].shape)]
    return _gather(inputs[0], shape, lambda i: [a + at * step for at, (a, step) in zip(i, walks, strict=True)])


@_result.register
def _(op: ops.Select, inputs: list[Array], shape: Shape) -> Array:
    return _gather(inputs[0], shape, lambda i: [*i[: op.dim], op.index, *i[op.dim :]])


@_result.register
def _(op: ops.IndexSelect | ops.Take, inputs: list[Array], shape: Shape) -> Array:
    table = np.array(inputs[1] if isinstance(op, ops.Take) else op.indices, np.int64)
    end = op.dim + table.ndim
    return _gather(inputs[0], shape, lambda i: [*i[: op.dim], table[*i[op.dim : end]], *i[end:]])


@_result.register
def _(op: ops.Gather | ops.GatherElements, inputs: list[Array], shape: Shape) -> Array:
    return _gather(inputs[0], shape, lambda i: [*i[: op.dim], inputs[1].astype(np.int64), *i[op.dim + 1 :]])


@_result.register
def _(op: ops.Expand | ops.Repeat, inputs: list[Array], shape: Shape) -> Array:
    return _repeated(inputs[0], shape)


def _repeated(x: Array, shape: Shape) -> Array:
    return _gather(x, shape, lambda i: [at % n for at, n in zip(i[len(i) - x.ndim :], x.shape, strict=True)])


@_result.register
def _(op: ops.Concat, inputs: list[Array], shape: Shape) -> Array:
    out, start = np.empty(shape, inputs[0].dtype), 0
    for x in inputs:
        out[_box(x.shape, {op.dim: start})] = x
        start += x.shape[op.dim]
    return out


@_result.register
def _(op: ops.DepthToSpace, inputs: list[Array], shape: Shape) -> Array:
    def source(i: list[Array]) -> list[Array]:
        n, c, y, x = i
        place = y % op.block * op.block + x % op.block
        return [n, place * shape[1] + c if op.mode == "DCR" else c * op.block**2 + place, y // op.block, x // op.block]

    return _gather(inputs[0], shape, source)


@_result.register
def _(op: ops.SpaceToDepth, inputs: list[Array], shape: Shape) -> Array:
    def source(i: list[Array]) -> list[Array]:
        n, depth, y, x = i
        place, c = np.divmod(depth, inputs[0].shape[1]) if op.mode == "DCR" else np.divmod(depth, op.block**2)[::-1]
        return [n, c, y * op.block + place // op.block, x * op.block + place % op.block]

    return _gather(inputs[0], shape, source)


@_result.register
def _(op: ops.Pad, inputs: list[Array], shape: Shape) -> Array:
    x = inputs[0]
    if op.mode != "constant":
        return _gather(x, shape, lambda i: [_folded(at - op.before[d], x.shape[d], op.mode) for d, at in enumerate(i)])
    return (
        np.pad(x, list(zip(op.before, op.after, strict=True)), constant_values=np.array(op.value, x.dtype))
        if shape
        else x
    )


def _folded(at: Array, extent: int, mode: str) -> Array:
    """The coordinate inside a dim that stands for one outside it."""
    if mode == "wrap":
        return at % extent
    if mode == "edge" or extent == 1:
        return np.clip(at, 0, extent - 1)
    turn = 2 * extent - 2 if mode == "reflect" else 2 * extent - 1  # a coordinate and its mirror image add up to this
    phase = at % (turn if mode == "reflect" else turn + 1)
    return np.where(phase < extent, phase, turn - phase)


@_result.register
def _(op: ops.Add | ops.Multiply, inputs: list[Array], shape: Shape) -> Array:
    a, b = (_result(ops.Expand(shape), [x], shape).astype(np.float64) for x in inputs)
    return np.asarray(a + b if isinstance(op, ops.Add) else a * b).astype(inputs[0].dtype)


@_result.register
def _(op: ops.ReduceMax, inputs: list[Array], shape: Shape) -> Array:
    x = inputs[0]
    rows = np.moveaxis(x, op.dims, range(len(op.dims))).reshape(prod(x.shape[dim] for dim in op.dims), *shape)
    return np.asarray(np.sort(rows.astype(np.float64), 0)[-1]).astype(x.dtype)


@_result.register
def _(op: ops.Convert, inputs: list[Array], shape: Shape) -> Array:
    x, to = inputs[0], np.dtype(op.to)
    if x.dtype.kind == "c" and to.kind not in "cb":
        x = x.real
    if not np.can_cast(x.dtype, to, "unsafe"):  # ml_dtypes lacks some casts between its narrow types
        x = x.astype(np.float32)
    with np.errstate(all="ignore"):
        return x.astype(to)


@_result.register
def _(op: ops.BatchTake, inputs: list[Array], shape: Shape) -> Array:
    table = inputs[1].astype(np.int64)
    end = op.dim + table.ndim - op.batch_dims
    return _gather(inputs[0], shape, lambda i: [*i[: op.dim], table[*i[: op.batch_dims], *i[op.dim : end]], *i[end:]])


@_result.register
def _(op: ops.GatherNd, inputs: list[Array], shape: Shape) -> Array:
    table, free = inputs[1].astype(np.int64), inputs[1].ndim - 1

    def source(i: list[Array]) -> list[Array]:
        return [*i[: op.batch_dims], *(table[*i[:free], number] for number in range(op.depth)), *i[free:]]

    return _gather(inputs[0], shape, source)


@_result.register
def _(op: ops.DynamicSlice, inputs: list[Array], shape: Shape) -> Array:
    return _gather(inputs[0], shape, lambda i: [at + int(start) for at, start in zip(i, inputs[1], strict=True)])


@_result.register
def _(op: ops.Where, inputs: list[Array], shape: Shape) -> Array:
    x, mask, out = (_repeated(operand, shape) for operand in inputs)
    out[mask] = x[mask]
    return out


@_result.register
def _(op: ops.RepeatInterleave, inputs: list[Array], shape: Shape) -> Array:
    ends = np.cumsum(np.broadcast_to(np.array(op.repeats, np.int64), inputs[0].shape[op.dim]))
    return _gather(inputs[0], shape, lambda i: [*i[: op.dim], ends.searchsorted(i[op.dim], "right"), *i[op.dim + 1 :]])


@_result.register
def _(op: ops.Resize, inputs: list[Array], shape: Shape) -> Array:
    x = inputs[0]
    return _gather(x, shape, lambda i: [_nearest(op, at, x.shape[dim], shape[dim]) for dim, at in enumerate(i)])


def _nearest(op: ops.Resize, at: Array, old: int, new: int) -> Array:
    """In float64, whose one division keeps a whole number or a half exact."""
    if op.coordinates == "align_corners":
        real = at * (old - 1) / max(new - 1, 1)
    else:
        real = at * old / new if op.coordinates == "asymmetric" else (at + 0.5) * old / new - 0.5
    if op.rounding.startswith("round"):
        whole = np.ceil(real - 0.5) if op.rounding == "round_prefer_floor" else np.floor(real + 0.5)
    else:
        whole = np.floor(real) if op.rounding == "floor" else np.ceil(real)
    return np.asarray(np.clip(whole, 0, old - 1), np.int64)


@_result.register
def _(op: ops.Triangle, inputs: list[Array], shape: Shape) -> Array:
    out, (rows, columns) = np.zeros(shape, inputs[0].dtype), np.indices(shape[-2:])
    is_kept = columns - rows >= op.diagonal if op.upper else columns - rows <= op.diagonal
    out[..., is_kept] = inputs[0][..., is_kept]
    return out


@_result.register
def _(op: ops.Unfold, inputs: list[Array], shape: Shape) -> Array:
    return _gather(inputs[0], shape, lambda i: [*i[: op.dim], i[op.dim] * op.step + i[-1], *i[op.dim + 1 : -1]])


@_result.register
def _(op: ops.Fill, inputs: list[Array], shape: Shape) -> Array:
    return _repeated(np.array(op.value, inputs[0].dtype), shape)


@_result.register
def _(op: ops.PadOrCrop, inputs: list[Array], shape: Shape) -> Array:
    x = inputs[0]
    for dim, (before, after) in enumerate(zip(op.before, op.after, strict=True)):
        at, first, end = np.arange(shape[dim]) - before, max(-before, 0), x.shape[dim] + min(after, 0)
        if op.mode == "constant":  # which then lies just past the end
            value = np.full((*x.shape[:dim], 1, *x.shape[dim + 1 :]), np.array(op.value, x.dtype))
            x = np.concatenate([x, value], dim).take(np.where((at >= first) & (at < end), at, -1), dim)
        else:
            x = x.take(first + _folded(at - first, max(end - first, 1), op.mode), dim)
    return x


@_result.register
def _(op: ops.Bitcast, inputs: list[Array], shape: Shape) -> Array:
    return np.frombuffer(inputs[0].tobytes(), op.to).reshape(shape)


@_result.register
def _(op: ops.MixedConcat, inputs: list[Array], shape: Shape) -> Array:
    return _result(ops.Concat(op.dim), [_result(ops.Convert(op.to), [x], x.shape) for x in inputs], shape)


@_result.register
def _(op: ops.Quantize, inputs: list[Array], shape: Shape) -> Array:
    x, scale, zero_point = _for_each_element(op, inputs)
    limits: Any = (ml_dtypes.finfo if "float" in op.to else ml_dtypes.iinfo)(np.dtype(op.to))
    with np.errstate(invalid="ignore"):  # a signalling NaN
        steps = x / scale if "float" in op.to else np.round(x / scale) + zero_point
    return np.asarray(np.maximum(np.minimum(steps, float(limits.max)), float(limits.min))).astype(op.to)


@_result.register
def _(op: ops.Dequantize, inputs: list[Array], shape: Shape) -> Array:
    x, scale, zero_point = _for_each_element(op, inputs)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(scale * (x - zero_point)).astype(op.to)


def _for_each_element(op: ops.Quantize | ops.Dequantize, inputs: list[Array]) -> list[Array]:
    """The data, its scale and its zero point, as float64."""

    def source(i: list[Array]) -> list[Array]:
        if op.block:
            return [at // op.block if dim in op.dims else at for dim, at in enumerate(i)]
        return [i[dim] for dim in op.dims]

    with np.errstate(invalid="ignore"):
        x, *parameters = (operand.astype(np.float64) for operand in inputs)
    return [x, *(_gather(parameter, x.shape, source) for parameter in parameters), np.zeros(())][:3]
