"""Each op as a small ONNX model. Arguments stay as the case wrote them wherever ONNX gives them numpy's meaning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from tensor_conformance import ops

Shape = tuple[int, ...]
Node = tuple[str, list[Any], dict[str, Any]]  # type, operands (a name, or a constant), attributes
_INT64 = np.iinfo(np.int64)
_PREVIOUS = "previous"  # as an operand: what the node before gave


def model(op: ops.Op, shapes: Sequence[Shape], dtype: np.dtype[Any]) -> bytes:
    """Inputs are x0, x1, ... and outputs y0, y1, ... The destination of `copy_offset` is the last input."""
    element_type = helper.np_dtype_to_tensor_dtype(dtype)
    outputs = [f"y{i}" for i in range(len(op.sizes) if isinstance(op, ops.Split) else 1)]
    steps, nodes, constants = _nodes(op, shapes, dtype), [], []
    for number, (kind, operands, attributes) in enumerate(steps, start=1):
        names = [value if isinstance(value, str) else f"c{number}_{i}" for i, value in enumerate(operands)]
        for name, value in zip(names, operands, strict=True):
            if not isinstance(value, str):
                constants.append(numpy_helper.from_array(np.asarray(value, getattr(value, "dtype", np.int64)), name))
        nodes.append(helper.make_node(kind, names, outputs if number == len(steps) else [_PREVIOUS], **attributes))
    graph = helper.make_graph(
        nodes,
        op.name,
        [helper.make_tensor_value_info(f"x{i}", element_type, shape) for i, shape in enumerate(shapes)],
        [helper.make_tensor_value_info(name, element_type, None) for name in outputs],
        constants,
    )
    return bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
    )


def _nodes(op: ops.Op, shapes: Sequence[Shape], dtype: np.dtype[Any]) -> list[Node]:
    shape, axes = shapes[0], list(range(len(shapes[0])))
    match op:
        case ops.Permute():
            return [("Transpose", ["x0"], {"perm": op.normalized(shapes).dims or None})]
        case ops.Transpose(dim0, dim1):
            axes[dim0], axes[dim1] = axes[dim1], axes[dim0]
            return [("Transpose", ["x0"], {"perm": axes})]
        case ops.Slice():
            bounds = [_bounds(*cut) for cut in zip(op.starts, op.stops, op.steps, shape, strict=True)]
            starts, stops, steps = (list(map(_clamped, column)) for column in (*zip(*bounds, strict=True), op.steps))
            return [("Slice", ["x0", starts, stops, axes, steps], {})]
        case ops.Flip(dims) if dims:
            return [("Slice", ["x0", [-1] * len(dims), [_INT64.min] * len(dims), dims, [-1] * len(dims)], {})]
        case ops.Select(dim, indices) | ops.IndexSelect(dim, indices):
            return [("Gather", ["x0", indices], {"axis": dim})]
        case ops.Split(dim, sizes):
            return [("Split", ["x0", sizes], {"axis": dim})]
        case ops.Concat(dim):
            return [("Concat", [f"x{i}" for i in range(len(shapes))], {"axis": dim})]
        case ops.Expand(grown):
            return [("Expand", ["x0", grown], {})]
        case ops.Repeat(repeats) if len(repeats) > len(shape):
            return [("Unsqueeze", ["x0", range(len(repeats) - len(shape))], {}), ("Tile", [_PREVIOUS, repeats], {})]
        case ops.Repeat(repeats):
            return [("Tile", ["x0", repeats], {})]
        case ops.Reshape(new):
            return [("Reshape", ["x0", new], {"allowzero": 1})]
        case ops.Squeeze(dims) if dims:
            return [("Squeeze", ["x0", dims], {})]
        case ops.Unsqueeze(dim):
            return [("Unsqueeze", ["x0", [dim]], {})]
        case ops.Pad(before, after, value):
            return [("Pad", ["x0", before + after, np.array(value, dtype)], {})]
        case ops.CopyOffset(extent, source, destination):
            places = np.moveaxis(np.indices(extent, np.int64), 0, -1) + destination
            return [("Slice", ["x0", source, np.add(source, extent)], {}), ("ScatterND", ["x1", places, _PREVIOUS], {})]
        case ops.Clone() | ops.Flip() | ops.Squeeze():  # to ONNX, an empty list of axes would mean all of them
            return [("Identity", ["x0"], {})]
    raise NotImplementedError(f"no ONNX node for {op.name}")


def _bounds(start: int | None, stop: int | None, step: int, extent: int) -> tuple[int, int]:
    if step > 0:
        return start or 0, _INT64.max if stop is None else stop
    if start is not None and start < -extent:  # numpy takes nothing here, and ONNX starts at index 0
        return 0, 0
    return -1 if start is None else start, _INT64.min if stop is None else stop


def _clamped(number: int) -> int:
    """Python's slices take any integer, and past the size of a tensor they all mean the same."""
    return max(_INT64.min, min(number, _INT64.max))
