"""Each ONNX node as an op. Arguments stay as the model has them, wherever numpy gives them the same meaning."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance import ops
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._tools.models.nodes import NO_CHANGE, NO_OP, Call, NoCase, Tensor, padded, sliced
from tensor_conformance.ops._values import MOST_LISTED

TRANSLATED = {
    *("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast", "CastLike"),
    *("Slice", "Split", "Concat", "Expand", "Tile", "Pad", "DepthToSpace", "SpaceToDepth"),
    *("Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND"),
}
# These move data too.
WITHOUT_AN_OP = {
    *("Where", "Trilu", "Compress", "ReverseSequence", "TensorScatter", "CenterCropPad", "Resize", "Upsample"),
    *("SplitToSequence", "ConcatFromSequence", "BitCast"),
}


class Operands(NamedTuple):
    """Of one node. Inputs are by position, with None for one that is absent, and for a value that is not fixed."""

    attributes: Mapping[str, Any]
    inputs: Sequence[Tensor | None]
    values: Sequence[Array | None]
    outputs: Sequence[Tensor]

    def argument(self, name: str, position: int, default: Any = None) -> Any:
        """An attribute in early opsets, and an input in later ones."""
        if position >= len(self.inputs) or self.inputs[position] is None:
            return self.attributes.get(name, default)
        if (value := self.values[position]) is None:
            raise NoCase(f"the model's data decides its `{name}`")
        return value

    def integers(self, name: str, position: int, default: Sequence[int] = ()) -> list[int]:
        return [int(number) for number in np.ravel(self.argument(name, position, default))]


def translated(kind: str, node: Operands) -> Call:
    inputs = [tensor for tensor in node.inputs if tensor]
    x, axis = inputs[0], node.attributes.get("axis", 0)
    match kind:
        case "Concat":
            return Call(ops.Concat(axis), inputs)
        case "Gather":
            return _taking(x, axis, inputs[1], node.values[1])
        case "GatherND" if not node.attributes.get("batch_dims") and inputs[1].shape[-1] == 1:
            return Call(ops.Take(0), [x, _listing(_without_last(inputs[1]), node.values[1], x.shape[0])])
        case "GatherElements":
            return Call(ops.Gather(axis), [x, _listing(inputs[1], node.values[1], x.shape[axis])])
        case "Scatter" | "ScatterElements" | "ScatterND" if node.attributes.get("reduction", "none") != "none":
            raise NoCase("computes as it writes")
        case "Scatter" | "ScatterElements":
            return Call(ops.Scatter(axis, x.shape), [inputs[2], _listing(inputs[1], node.values[1], x.shape[axis])])
        case "ScatterND":
            return _scattering(x, inputs[1], node.values[1], inputs[2])
    return Call(_unary(kind, node, x, node.outputs[0]), [x])


def _unary(kind: str, node: Operands, x: Tensor, out: Tensor) -> ops.Op:
    attributes, dims = node.attributes, range(len(x.shape))
    match kind:
        case "Transpose":
            return ops.Permute(tuple(attributes.get("perm", dims[::-1])))
        case "Squeeze":
            return ops.Squeeze(tuple(node.integers("axes", 1, [dim for dim in dims if x.shape[dim] == 1])))
        case "Unsqueeze" if len(axes := node.integers("axes", 1)) == 1:
            return ops.Unsqueeze(axes[0])
        case "Reshape" | "Flatten" | "Unsqueeze":
            return ops.Reshape(out.shape)
        case "Identity":
            return ops.Clone()
        case "Cast" | "CastLike" if out.dtype == x.dtype:
            raise NoCase(NO_CHANGE)
        case "Cast" | "CastLike":
            return ops.Convert(out.dtype)
        case "Slice":
            return _slice(node, x)
        case "Split":
            axis = attributes.get("axis", 0)
            return ops.Split(axis, tuple(piece.shape[axis] for piece in node.outputs))
        case "Expand":
            return ops.Expand(out.shape)
        case "Tile":
            return ops.Repeat(tuple(node.integers("repeats", 1)))
        case "Pad":
            return _pad(node, x)
        case "DepthToSpace":
            return ops.DepthToSpace(attributes["blocksize"], attributes.get("mode", "DCR"))
        case "SpaceToDepth":
            return ops.SpaceToDepth(attributes["blocksize"], attributes.get("mode", "DCR"))
    raise NoCase(NO_OP)


def _slice(node: Operands, x: Tensor) -> ops.Slice:
    starts, stops = node.integers("starts", 1), node.integers("ends", 2)
    axes, steps = node.integers("axes", 3, range(len(starts))), node.integers("steps", 4, [1] * len(starts))
    # Going backwards from before the first element, numpy takes nothing, and ONNX starts at that element.
    cuts = zip(axes, starts, stops, steps, strict=True)
    return sliced(x.shape, [(d, max(a, -x.shape[d]) if step < 0 else a, b, step) for d, a, b, step in cuts])


def _pad(node: Operands, x: Tensor) -> ops.Op:
    amounts, axes = node.integers("pads", 1), node.integers("axes", 3, range(len(x.shape)))
    before, after = [0] * len(x.shape), [0] * len(x.shape)
    for dim, first, last in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        before[dim], after[dim] = first, last
    mode = node.attributes.get("mode", "constant")
    value = np.ravel(node.argument("value", 2, 0)).astype(x.dtype)[0] if mode == "constant" else 0
    return padded(x.shape, before, after, value, mode)


def _taking(x: Tensor, axis: int, index: Tensor, values: Array | None) -> Call:
    if values is not None and values.ndim == 0:
        return Call(ops.Select(axis, int(values)), [x])
    if values is not None and values.ndim == 1 and values.size <= MOST_LISTED:
        return Call(ops.IndexSelect(axis, tuple(values.tolist())), [x])
    return Call(ops.Take(axis), [x, _listing(index, values, x.shape[axis])])


def _scattering(x: Tensor, index: Tensor, values: Array | None, updates: Tensor) -> Call:
    """Exporters write `x[:, a:b] = y` as a ScatterND that lists every place in the box."""
    depth = index.shape[-1]
    if values is not None and values.size:
        places = np.where(values < 0, values + x.shape[:depth], values).reshape(-1, depth)
        first, box = places[0], places[-1] - places[0] + 1
        is_box = min(box) > 0 and prod(box.tolist()) == len(places)
        if is_box and (places - first == np.indices(box).reshape(depth, -1).T).all():
            extent, zeros = (*box.tolist(), *x.shape[depth:]), (0,) * len(x.shape)
            op = ops.CopyOffset(extent, zeros, (*first.tolist(), *zeros[depth:]), x.shape)
            return Call(op, [updates._replace(shape=extent)])
    if depth == 1 and len(index.shape) == 2:
        return Call(ops.IndexCopy(0, x.shape), [updates, _listing(_without_last(index), values, x.shape[0])])
    raise NoCase(NO_OP)


def _listing(index: Tensor, values: Array | None, extent: int) -> Tensor:
    """With its values, counted from the start, if the model fixes them and a case can list them."""
    if values is None or values.size > MOST_LISTED:
        return index
    return index._replace(values=[value + extent if value < 0 else value for value in values.ravel().tolist()])


def _without_last(index: Tensor) -> Tensor:
    return index._replace(shape=index.shape[:-1])
