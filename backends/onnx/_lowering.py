"""Each op as ONNX nodes. Arguments stay as the case wrote them wherever ONNX gives them numpy's meaning."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from tensor_conformance import Unsupported, ops
from tensor_conformance._host.models.draft import FED, SHORT, Extent, Value, is_static
from tensor_conformance.backends.onnx import REFUSABLE
from tensor_conformance.backends.onnx._graph import INT64, Graph, fixed, type_of

CRD_OPSET = 28  # gives SpaceToDepth its `mode`
_PARAMETERS = "self, graph, op, inputs"


class Lowering(Graph):
    def _lowered(self, op: ops.Op, operands: list[Value], results: int) -> Sequence[str]:
        if lower := getattr(self._backend, f"lower_{op.name}", None):
            names = lower(self, op, operands)
        else:
            # ONNX does not forbid a Squeeze to name an axis twice.
            repeats_a_dim = (broken := self.cases[-1].broken) and broken.rule == "repeated_dim"
            self._require_literal(op, () if repeats_a_dim and isinstance(op, ops.Squeeze) else REFUSABLE)
            names = self.lower(op, operands)
        given = {operand.name for operand in operands}
        return [self.node("Identity", name) if name in given else name for name in names]

    def lower(self, op: ops.Op, inputs: Sequence[Value]) -> list[str]:
        """A built-in op, in the case's spelling. A destination is the last input. Returns the names of its results."""
        if isinstance(op, ops.Split):
            return self._split(op, inputs[0])
        short = self._short(op, inputs[0]) if self.spelling == SHORT and is_static(*inputs[0].shape) else None
        if name := short or self._moved(op, *inputs) or self._by_place(op, *inputs) or self._computed(op, *inputs):
            return [name]
        raise self._no_lowering(op, _PARAMETERS)

    def _moved(self, op: ops.Op, x: Value, *others: Value) -> str | None:
        node, rank = self.node, len(x.shape)
        match op:
            case ops.Permute(dims):
                return node("Transpose", x, perm=[dim + rank if -rank <= dim < 0 else dim for dim in dims] or None)
            case ops.Transpose(dim0, dim1):
                return node("Transpose", x, perm=_swapped(rank, dim0, dim1))
            case ops.Slice(steps=steps) if rank:
                starts, stops = zip(*map(_bounds, op.starts, op.stops, steps, x.shape), strict=True)
                return node("Slice", x, starts, stops, fixed(range(rank)), steps)
            case ops.Flip(dims) if dims:
                return node("Slice", x, [-1] * len(dims), [INT64.min] * len(dims), fixed(dims), [-1] * len(dims))
            case ops.Roll(dims, shifts):
                return self._rolled(x, dims, shifts)
            case ops.Select(dim, indices) | ops.IndexSelect(dim, indices):
                is_fed = self.spelling == FED and is_static(*np.array(indices, object).flat)
                return node("Gather", x, self.fed(fixed(indices)) if is_fed else indices, axis=dim)
            case ops.Concat(dim):
                return node("Concat", x, *others, axis=dim)
            case ops.Expand(grown):
                return node("Expand", x, grown)
            case ops.Repeat(repeats) if len(repeats) > rank:
                return node("Tile", node("Unsqueeze", x, fixed(range(len(repeats) - rank))), repeats)
            case ops.Repeat(repeats):
                return node("Tile", x, repeats)
            case ops.Reshape(new):
                return self._reshaped(x, new)
            case ops.Squeeze(dims) if dims:
                return node("Squeeze", x, fixed(dims))
            case ops.Unsqueeze(dim):
                return node("Unsqueeze", x, fixed([dim]))
            case ops.Pad(before, after, value, mode) | ops.PadOrCrop(before, after, value, mode) if rank:
                if mode == "symmetric":
                    raise self._no_lowering(op, _PARAMETERS, "ONNX has no symmetric pad")
                return node("Pad", x, before + after, np.array(value, x.dtype), mode=mode)
            case ops.DepthToSpace(block, order):
                return node("DepthToSpace", x, blocksize=block, mode=order)
            case ops.SpaceToDepth(block, order) if order == "DCR" or self.opset >= CRD_OPSET:
                return node("SpaceToDepth", x, blocksize=block, mode=None if order == "DCR" else order)
            case ops.SpaceToDepth(block):  # as exporters write a pixel unshuffle
                n, c, h, w = x.shape
                blocks = self._reshaped(x, (n, c, h // block, block, w // block, block))
                moved = node("Transpose", blocks, perm=(0, 1, 3, 5, 2, 4))
                return self._reshaped(moved, (n, c * block * block, h // block, w // block))
            case ops.Where():
                return node("Where", others[0], x, others[1])
            case ops.Triangle(upper, diagonal):
                return node("Trilu", x, diagonal, upper=int(upper))
            case ops.Fill(value):
                return node("ConstantOfShape", node("Shape", x), value=from_array(np.array([value], x.dtype)))
            case ops.Resize(shape, coordinates, rounding):
                modes = {"mode": "nearest", "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
                return node("Resize", x, None, None, shape, **modes)
            case ops.RepeatInterleave(dim, repeats):
                return self._interleaved(x, dim % rank, repeats)
            case ops.Unfold(dim, size, step):
                firsts = node("Range", fixed(0), x.shape[dim] - size + 1, fixed(step))
                windows = node("Add", node("Unsqueeze", firsts, fixed([1])), node("Range", fixed(0), size, fixed(1)))
                within = dim % rank + 1
                axes = [*range(within), *range(within + 1, rank + 1), within]
                return node("Transpose", node("Gather", x, windows, axis=dim), perm=axes)
            # To ONNX an empty list of axes would mean all of them, and it neither slices nor pads a scalar.
            case ops.Clone() | ops.Flip() | ops.Squeeze() | ops.Slice() | ops.Pad() | ops.PadOrCrop():
                return x.name
        return None

    def _by_place(self, op: ops.Op, x: Value, *others: Value) -> str | None:
        """The ops that take indices or offsets, or write into a destination."""
        node, rank = self.node, len(x.shape)
        match op:
            case ops.Take(dim):
                return node("Gather", x, *others, axis=dim)
            case ops.Gather(dim) | ops.GatherElements(dim):
                return node("GatherElements", x, *others, axis=dim)
            case ops.Scatter(dim) | ops.ScatterElements(dim):
                return node("ScatterElements", *reversed(others), x, axis=dim)
            case ops.IndexCopy(dim):  # ScatterND indexes the leading dims
                swap = _swapped(rank, 0, dim)
                slabs, destination = (node("Transpose", tensor, perm=swap) for tensor in (x, others[1]))
                places = node("Unsqueeze", self._as_int64(others[0]), fixed([1]))
                return node("Transpose", node("ScatterND", destination, places, slabs), perm=swap)
            case ops.GatherNd(batch_dims=batch_dims):
                return node("GatherND", x, self._as_int64(others[0]), batch_dims=batch_dims)
            case ops.ScatterNd():
                return node("ScatterND", others[1], self._as_int64(others[0]), x)
            case ops.BatchTake(dim, batch_dims):
                return self._taken_in_batches(x, others[0], dim % rank, batch_dims)
            case ops.CacheUpdate(dim, circular=circular):
                offsets, wrapping = self._as_int64(others[0]), "circular" if circular else "linear"
                return node("TensorScatter", others[1], x, offsets, axis=dim, mode=wrapping)
            case ops.CopyOffset(extent, source, target):
                box = node("Slice", x, source, _ends(source, extent)) if rank else x
                if rank and is_static(*extent, *target):
                    return node("ScatterND", others[0], np.moveaxis(np.indices(extent, np.int64), 0, -1) + target, box)
                return self._written(others[0], box, [target, _ends(target, extent)] if rank else [])
            case ops.DynamicSlice(extent):
                return node("Slice", x, starts := self._as_int64(others[0]), node("Add", starts, extent))
            case ops.DynamicUpdate(extent):
                return self._written(others[1], x, [starts := self._as_int64(others[0]), node("Add", starts, extent)])
        return None

    def _computed(self, op: ops.Op, x: Value, *others: Value) -> str | None:
        node = self.node
        match op:
            case ops.Convert(to):
                return self._cast(x, to)
            case ops.Bitcast(to):
                return node("BitCast", x, to=type_of(to))
            case ops.MixedConcat(to, dim):
                return node("Concat", *(self._cast(y, to) for y in (x, *others)), axis=dim)
            case ops.Quantize() | ops.Dequantize():
                return self._scaled(op, x, *others)
            case ops.Add():
                return node("Add", x, *others)
            case ops.Multiply():
                return node("Mul", x, *others)
            case ops.ReduceMax(dims, keepdims):
                if x.dtype in (np.int16, np.uint16):
                    raise Unsupported(f"ONNX has no ReduceMax of {x.dtype}")
                return node("ReduceMax", x, fixed(dims), keepdims=int(keepdims))
        return None

    def _short(self, op: ops.Op, x: Value) -> str | None:
        """With all left out that ONNX can work out. None where the op has no shorter form."""
        node, shape, rank = self.node, x.shape, len(x.shape)
        match op:
            case ops.Permute(dims) if [dim % rank for dim in dims] == list(reversed(range(rank))):
                return node("Transpose", x)
            case ops.Slice():
                cuts = zip(map(_bounds, op.starts, op.stops, op.steps, shape), op.steps, shape, strict=True)
                cut = [
                    (*bounds, dim - rank, step) for dim, (bounds, step, n) in enumerate(cuts) if _cuts(*bounds, step, n)
                ]
                if cut:
                    starts, stops, axes, steps = zip(*cut, strict=True)
                    return node("Slice", x, starts, stops, axes, None if set(steps) == {1} else steps)
            case ops.Expand(grown):
                olds = [None] * (len(grown) - rank) + list(shape)
                return node("Expand", x, [1 if new == old else new for old, new in zip(olds, grown, strict=True)])
            case ops.Reshape(new) if new and 0 not in new and is_static(*new) and -1 not in new:
                axes = [axis for axis in range(rank + 1) if (prod(shape[:axis]), prod(shape[axis:])) == new]
                if axes:
                    return node("Flatten", x, axis=axes[0])
                return node(
                    "Reshape", x, [*(0 if shape[dim : dim + 1] == (n,) else n for dim, n in enumerate(new[:-1])), -1]
                )
            case ops.Squeeze(dims) if dims and len(dims) == shape.count(1):
                return node("Squeeze", x)
            case ops.Pad(before, after, value, mode) if mode != "symmetric" and any(before + after):
                axes = [dim for dim in range(rank) if before[dim] or after[dim]]
                amounts, filler = [side[dim] for side in (before, after) for dim in axes], np.array(value, x.dtype)
                is_default = mode != "constant" or not any(filler.tobytes())
                keywords = {} if mode == "constant" else {"mode": mode}
                return node(
                    "Pad", x, amounts, None if is_default else filler, axes if len(axes) < rank else None, **keywords
                )
            case ops.Triangle(True, 0):
                return node("Trilu", x)
            case ops.Resize(new, "half_pixel", "round_prefer_floor") if is_static(*new) and prod(shape):
                scales = np.array(new, np.float32) / np.array(shape, np.float32)
                if all(np.frexp(scales)[0] == 0.5):  # powers of two are exact
                    return node("Resize", x, None, scales)
            case ops.DepthToSpace(block, "DCR"):
                return node("DepthToSpace", x, blocksize=block)
        return None

    def _split(self, op: ops.Split, x: Value) -> list[str]:
        *firsts, last = sizes = op.sizes
        if self.spelling == SHORT and is_static(*sizes) and last and set(firsts) <= {-(-sum(sizes) // len(sizes))}:
            return self.node_with_results(len(sizes), "Split", x, axis=op.dim, num_outputs=len(sizes))
        return self.node_with_results(len(sizes), "Split", x, sizes, axis=op.dim)

    def _reshaped(self, x: Value | str, shape: Sequence[Any]) -> str:
        """Optimisers leave a Reshape with `allowzero` alone, so it is set only where an extent may be 0."""
        return self.node("Reshape", x, shape, allowzero=int(0 in shape or not is_static(*shape)))

    def _rolled(self, x: Value, dims: Sequence[int], shifts: Sequence[Any]) -> str:
        name = x.name
        for dim, shift in zip(dims, shifts, strict=True):
            extent = x.shape[dim]
            cut = (0 - shift) % (max(extent, 1) if is_static(extent) else Extent("max", extent, 1))
            pieces = [self.node("Slice", name, [a], [b], fixed([dim])) for a, b in [(cut, INT64.max), (0, cut)]]
            name = self.node("Concat", *pieces, axis=dim)
        return name

    def _written(self, destination: Value, box: Value | str, bounds: Sequence[Any]) -> str:
        """With the box in the place that a Slice with these bounds would take, by the numbers of those elements."""
        shape, flat = self.node("Shape", destination), fixed([-1])
        numbers = self.node("Range", fixed(0), self.node("Size", destination), fixed(1))
        places = self.node("Slice", self.node("Reshape", numbers, shape, allowzero=1), *bounds) if bounds else numbers
        written = self.node("ScatterElements", *(self.node("Reshape", y, flat) for y in (destination, places, box)))
        return self.node("Reshape", written, shape, allowzero=1)

    def _interleaved(self, x: Value, dim: int, repeats: Sequence[int]) -> str:
        if len(repeats) != 1:
            return self.node("Gather", x, np.repeat(np.arange(len(repeats), dtype=np.int64), repeats), axis=dim)
        counts = [*[1] * (dim + 1), *repeats, *[1] * (len(x.shape) - dim - 1)]
        tiled = self.node("Tile", self.node("Unsqueeze", x, fixed([dim + 1])), counts)
        return self._reshaped(tiled, [*x.shape[:dim], x.shape[dim] * repeats[0], *x.shape[dim + 1 :]])

    def _taken_in_batches(self, x: Value, indices: Value, dim: int, batch_dims: int) -> str:
        """GatherND indexes the dim that follows the batch, so those between the two step aside."""

        def moved(y: Value | str, rank: int, first: int, second: int) -> Value | str:
            """With the `second` dims ahead of the `first` ones, which follow the batch."""
            middle, end = batch_dims + first, batch_dims + first + second
            order = [*range(batch_dims), *range(middle, end), *range(batch_dims, middle), *range(end, rank)]
            return self.node("Transpose", y, perm=order) if first and second else y

        rank, between, own = len(x.shape), dim - batch_dims, len(indices.shape) - batch_dims
        places = self.node("Unsqueeze", self._as_int64(indices), fixed([-1]))
        taken = self.node("GatherND", moved(x, rank, between, 1), places, batch_dims=batch_dims)
        return str(moved(taken, rank - 1 + own, own, between))

    def _scaled(self, op: ops.Quantize | ops.Dequantize, x: Value, *parameters: Value) -> str:
        """Where no operand tells the type of the result, an attribute does."""
        attributes = {"axis": op.dims[0] if op.dims else None, "block_size": op.block or None}
        if isinstance(op, ops.Dequantize):
            return self.node(
                "DequantizeLinear", x, *parameters, **attributes, output_dtype=type_of(op.to) if op.e8m0_scale else None
            )
        precision = type_of(np.float32) if op.e8m0_scale else None  # it would divide in the type of the scale
        output_dtype = None if op.zero_point else type_of(op.to)
        return self.node("QuantizeLinear", x, *parameters, **attributes, output_dtype=output_dtype, precision=precision)

    def _cast(self, x: Value, to: str) -> str:
        """By default, a cast to float8 turns an infinity into the largest finite value."""
        return self.node("Cast", x, to=type_of(to), saturate=0 if to.startswith("float8") else None)

    def _as_int64(self, indices: Value) -> str:
        return indices.name if indices.dtype == np.int64 else self._cast(indices, "int64")


def _swapped(rank: int, first: int, second: int) -> list[int]:
    axes = list(range(rank))
    axes[first], axes[second] = axes[second], axes[first]
    return axes


def _bounds(start: Any, stop: Any, step: int, extent: Any) -> tuple[Any, Any]:
    if step > 0:
        return start or 0, INT64.max if stop is None else stop
    start, stop = -1 if start is None else start, INT64.min if stop is None else stop
    # From before the first element numpy takes nothing, and ONNX starts at index 0.
    if is_static(start, extent):
        return (0, 0) if start < -extent else (start, stop)
    if is_static(start) and start >= -1:
        return start, stop
    return start, Extent("if", Extent("<", start, 0 - extent), (0, stop))


def _ends(corner: Sequence[Any], extent: Sequence[Any]) -> list[Any]:
    return [at + n for at, n in zip(corner, extent, strict=True)]


def _cuts(start: Any, stop: Any, step: int, extent: int) -> bool:
    return not is_static(start, stop) or slice(start, stop, step).indices(extent) != (0, extent, 1)
