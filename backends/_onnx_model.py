"""Each op as a small ONNX model. Arguments stay as the case wrote them wherever ONNX gives them numpy's meaning."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from tensor_conformance import ops

OPSET = 21  # the first with 4-bit integers; a later one would shut out older runtimes
CRD_OPSET = 28  # gives SpaceToDepth its `mode`
_INT64 = np.iinfo(np.int64)


class Value(NamedTuple):
    """A tensor in the graph."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def model(op: ops.Op, operands: Sequence[Value], opset: int = OPSET) -> bytes:
    """Operands with one name are one input. A destination that arrives holding data is the last operand."""
    graph = _Graph(opset)
    results = _add(graph, op, operands)
    result_type = _type(op.result_dtype(operands[0].dtype))
    inputs = [helper.make_tensor_value_info(x.name, _type(x.dtype), x.shape) for x in dict.fromkeys(operands)]
    outputs = [helper.make_tensor_value_info(name, result_type, None) for name in results]
    body = helper.make_graph(graph.nodes, op.name, inputs, outputs, graph.constants)
    whole = helper.make_model_gen_version(body, opset_imports=[helper.make_opsetid("", opset)])
    return bytes(whole.SerializeToString())


class _Graph:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, kind: str, *operands: Any, **attributes: Any) -> str:
        """Adds a node, and returns the name of its result. An operand is such a name, or a constant."""
        return self.node_with_results(1, kind, *operands, **attributes)[0]

    def node_with_results(self, count: int, kind: str, *operands: Any, **attributes: Any) -> list[str]:
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        results = [f"y{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, getattr(value, "dtype", np.int64)), name))
        return name


def _add(graph: _Graph, op: ops.Op, operands: Sequence[Value]) -> list[str]:
    """Returns the names of the results."""
    x, names = operands[0], [operand.name for operand in operands]
    match op:
        case ops.Chain(links):
            for link in links:
                x = Value(_unary(graph, link, x), link.output_shapes([x.shape])[0], link.result_dtype(x.dtype))
            return [x.name]
        case ops.Split(dim, sizes):
            return graph.node_with_results(len(sizes), "Split", x.name, sizes, axis=dim)
        case ops.Concat(dim):
            return [graph.node("Concat", *names, axis=dim)]
        case ops.Take(dim):
            return [graph.node("Gather", *names, axis=dim)]
        case ops.Gather(dim):
            return [graph.node("GatherElements", *names, axis=dim)]
        case ops.Scatter(dim):
            return [graph.node("ScatterElements", *reversed(names), axis=dim)]
        case ops.IndexCopy(dim):  # ScatterND indexes the leading dims, and only by int64
            swap = _swapped(len(x.shape), 0, dim)
            slabs, destination = (graph.node("Transpose", name, perm=swap) for name in (names[0], names[2]))
            places = graph.node("Cast", graph.node("Unsqueeze", names[1], [1]), to=_type(_INT64.dtype))
            return [graph.node("Transpose", graph.node("ScatterND", destination, places, slabs), perm=swap)]
        case ops.CopyOffset(extent, source, offset):
            box = graph.node("Slice", x.name, source, np.add(source, extent))
            return [graph.node("ScatterND", names[1], np.moveaxis(np.indices(extent, np.int64), 0, -1) + offset, box)]
    return [_unary(graph, op, x)]


def _unary(graph: _Graph, op: ops.Op, operand: Value) -> str:
    x, shape, dtype = operand
    match op:
        case ops.Permute():
            return graph.node("Transpose", x, perm=op.normalized([shape]).dims or None)
        case ops.Transpose(dim0, dim1):
            return graph.node("Transpose", x, perm=_swapped(len(shape), dim0, dim1))
        case ops.Slice():
            bounds = [_bounds(*cut) for cut in zip(op.starts, op.stops, op.steps, shape, strict=True)]
            starts, stops, steps = (list(map(_clamped, column)) for column in (*zip(*bounds, strict=True), op.steps))
            return graph.node("Slice", x, starts, stops, range(len(shape)), steps)
        case ops.Flip(dims) if dims:
            return graph.node("Slice", x, [-1] * len(dims), [_INT64.min] * len(dims), dims, [-1] * len(dims))
        case ops.Roll(dims, shifts):
            for dim, shift in zip(dims, shifts, strict=True):
                cut = -shift % max(shape[dim], 1)
                pieces = graph.node("Slice", x, [cut], [_INT64.max], [dim]), graph.node("Slice", x, [0], [cut], [dim])
                x = graph.node("Concat", *pieces, axis=dim)
            return x
        case ops.Select(dim, indices) | ops.IndexSelect(dim, indices):
            return graph.node("Gather", x, indices, axis=dim)
        case ops.Expand(grown):
            return graph.node("Expand", x, grown)
        case ops.Repeat(repeats) if len(repeats) > len(shape):
            return graph.node("Tile", graph.node("Unsqueeze", x, range(len(repeats) - len(shape))), repeats)
        case ops.Repeat(repeats):
            return graph.node("Tile", x, repeats)
        case ops.Reshape(new):
            return _reshape(graph, x, new)
        case ops.Squeeze(dims) if dims:
            return graph.node("Squeeze", x, dims)
        case ops.Unsqueeze(dim):
            return graph.node("Unsqueeze", x, [dim])
        case ops.Pad(before, after, value, mode):
            return graph.node("Pad", x, before + after, np.array(value, dtype), mode=mode)
        case ops.DepthToSpace(block, order):
            return graph.node("DepthToSpace", x, blocksize=block, mode=order)
        case ops.SpaceToDepth(block, "DCR"):
            return graph.node("SpaceToDepth", x, blocksize=block)
        case ops.SpaceToDepth(block, "CRD") if graph.opset >= CRD_OPSET:
            return graph.node("SpaceToDepth", x, blocksize=block, mode="CRD")
        case ops.SpaceToDepth(block, "CRD"):  # as exporters write a pixel unshuffle
            n, c, h, w = shape
            blocks = _reshape(graph, x, (n, c, h // block, block, w // block, block))
            moved = graph.node("Transpose", blocks, perm=(0, 1, 3, 5, 2, 4))
            return _reshape(graph, moved, op.output_shapes([shape])[0])
        case ops.Convert(to):  # by default, a cast to float8 turns an infinity into the largest finite value
            saturate = 0 if to.startswith("float8") else None
            return graph.node("Cast", x, to=_type(op.result_dtype(dtype)), saturate=saturate)
        case ops.Clone() | ops.Flip() | ops.Squeeze():  # to ONNX, an empty list of axes would mean all of them
            return graph.node("Identity", x)
    raise NotImplementedError(f"no ONNX node for {op.name}")


def _type(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def _reshape(graph: _Graph, x: str, shape: Sequence[int]) -> str:
    """Optimisers leave a Reshape with `allowzero` alone, so it is set only where an extent is 0."""
    return graph.node("Reshape", x, shape, allowzero=int(0 in shape))


def _swapped(rank: int, first: int, second: int) -> list[int]:
    axes = list(range(rank))
    axes[first], axes[second] = axes[second], axes[first]
    return axes


def _bounds(start: int | None, stop: int | None, step: int, extent: int) -> tuple[int, int]:
    if step > 0:
        return start or 0, _INT64.max if stop is None else stop
    if start is not None and start < -extent:  # numpy takes nothing here, and ONNX starts at index 0
        return 0, 0
    return -1 if start is None else start, _INT64.min if stop is None else stop


def _clamped(number: int) -> int:
    """Python's slices take any integer, and past the size of a tensor they all mean the same."""
    return max(_INT64.min, min(number, _INT64.max))
