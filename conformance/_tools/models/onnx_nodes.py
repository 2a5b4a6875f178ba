"""Each ONNX node as an op. Arguments stay as the model has them, wherever numpy gives them the same meaning."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance import ops
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape
from tensor_conformance._tools.models.nodes import (
    NO_CHANGE,
    NO_OP,
    Call,
    NoCase,
    Tensor,
    gathering,
    padded,
    resized,
    scattering,
    sliced,
)
from tensor_conformance.ops._values import MOST_LISTED

TRANSLATED = {
    *("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast", "CastLike"),
    *("Slice", "Split", "Concat", "Expand", "Tile", "Pad", "DepthToSpace", "SpaceToDepth"),
    *("Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND", "TensorScatter"),
    *("Where", "Trilu", "Compress", "CenterCropPad", "Resize", "Upsample", "ConstantOfShape"),
    *("BitCast", "QuantizeLinear", "DequantizeLinear"),
}
# These move data too.
WITHOUT_AN_OP = {
    *("ReverseSequence", "SplitToSequence", "ConcatFromSequence", "OneHot", "EyeLike", "Col2Im"),
    *("Pack", "Unpack", "DequantizePacked"),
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
    x, out, axis = inputs[0], node.outputs[0], node.attributes.get("axis", 0)
    match kind:
        case "Concat":
            return Call(ops.Concat(axis), inputs)
        case "Gather":
            return _taking(x, axis, inputs[1], node.values[1])
        case "GatherND" if not node.attributes.get("batch_dims") and inputs[1].shape[-1] == 1:
            return Call(ops.Take(0), [x, _listing(_without_last(inputs[1]), node.values[1], x.shape[0])])
        case "GatherND":
            depth, first = inputs[1].shape[-1], node.attributes.get("batch_dims", 0)
            return Call(ops.GatherNd(depth, first), [x, _listing(inputs[1], node.values[1], x.shape[first:][:depth])])
        case "GatherElements":
            index = _listing(inputs[1], node.values[1], x.shape[axis])
            return Call(gathering(axis, x.shape, index.shape), [x, index])
        case "Scatter" | "ScatterElements" | "ScatterND" if node.attributes.get("reduction", "none") != "none":
            raise NoCase("computes as it writes")
        case "Scatter" | "ScatterElements":
            index = _listing(inputs[1], node.values[1], x.shape[axis])
            return Call(scattering(axis, x.shape, index.shape), [inputs[2], index])
        case "ScatterND":
            return _scattering(x, inputs[1], node.values[1], inputs[2])
        case "TensorScatter":
            return _updating(node, x, inputs[1])
        case "Slice" if len(inputs) > 1 and node.values[1] is None and set(node.integers("steps", 4)) <= {1}:
            return Call(ops.DynamicSlice(out.shape), [x, inputs[1]._replace(shape=(len(x.shape),))])
        case "Compress":
            x = x if "axis" in node.attributes else x._replace(shape=(prod(x.shape),))
            return _taking(x, axis, *_kept_by(node.argument("condition", 1)))
        case "Where":
            return Call(ops.Where(), [inputs[1], x, inputs[2]])
        case "ConstantOfShape":
            return Call(ops.Fill(node.attributes.get("value", np.zeros(1, out.dtype))[0]), [out])
        case "QuantizeLinear" | "DequantizeLinear":
            return _scaling(ops.Quantize if kind == "QuantizeLinear" else ops.Dequantize, node, inputs)
    return Call(_unary(kind, node, x, out), [x])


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
        case "BitCast":
            return ops.Bitcast(out.dtype)
        case "Trilu":
            return ops.Triangle(bool(attributes.get("upper", 1)), node.integers("k", 1, [0])[0])
        case "Resize" | "Upsample":
            return _resize(node, x, out)
        case "CenterCropPad":  # of an odd difference, the larger half is at the end
            changes = [new - old for old, new in zip(x.shape, out.shape, strict=True)]
            before = [int(change / 2) for change in changes]
            return padded(x.shape, before, np.subtract(changes, before).tolist(), 0, "constant")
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


def _resize(node: Operands, x: Tensor, out: Tensor) -> ops.Op:
    attributes, axes = node.attributes, node.attributes.get("axes", range(len(x.shape)))
    if attributes.get("mode", "nearest") != "nearest":
        raise NoCase("interpolates")
    if len(node.inputs) <= 2:  # up to opset 10
        scales = np.ravel(node.argument("scales", 1)).tolist()
        return resized(ops.Resize(out.shape), x.shape, dict(enumerate(scales)))
    coordinates = attributes.get("coordinate_transformation_mode", "half_pixel")
    if coordinates == "pytorch_half_pixel" and all(out.shape[dim] > 1 or x.shape[dim] == 1 for dim in axes):
        coordinates = "half_pixel"
    scales = np.ravel(node.argument("scales", 2, ())).tolist()
    if policy := {"not_larger": min, "not_smaller": max}.get(attributes.get("keep_aspect_ratio_policy", "")):
        sizes = zip(node.integers("sizes", 3), axes, strict=False)
        scales = scales or [policy(Fraction(size, x.shape[dim]) for size, dim in sizes)] * len(axes)
    op = ops.Resize(out.shape, coordinates, attributes.get("nearest_mode", "round_prefer_floor"))
    return resized(op, x.shape, dict(zip(axes, scales, strict=False)))


def _scaling(op_type: type[ops.Quantize | ops.Dequantize], node: Operands, inputs: Sequence[Tensor]) -> Call:
    """The scale and the zero point are data, whatever values the model has. A float's zero point is always 0."""
    (x, scale, *zero_points), to = inputs, node.outputs[0].dtype
    if not node.attributes.get("saturate", 1) and to.startswith("float8"):
        raise NoCase("does not saturate")
    block = node.attributes.get("block_size", 0)
    dims = (node.attributes.get("axis", 1),) if block or prod(scale.shape) != 1 else ()
    zero_points = [one for one in zero_points if "int" in one.dtype]
    op = op_type(to, dims, block, bool(zero_points), scale.dtype == "float8_e8m0fnu")
    return Call(op, [x, *(one if dims else one._replace(shape=()) for one in (scale, *zero_points))])


def _updating(node: Operands, cache: Tensor, update: Tensor) -> Call:
    axis, is_circular = node.attributes.get("axis", -2), node.attributes.get("mode") == "circular"
    offsets = Tensor(cache.shape[:1], "int64", values=[0] * cache.shape[0])
    if given := node.inputs[2] if node.inputs[2:] else None:
        values = node.values[2]
        offsets = _listing(given, values % cache.shape[axis] if is_circular and values is not None else values, 0)
    return Call(ops.CacheUpdate(axis, update.shape[axis], cache.shape, is_circular), [update, offsets])


def _kept_by(condition: Array) -> tuple[Tensor, Array]:
    places = np.flatnonzero(condition)
    return Tensor(places.shape, "int64"), places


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
    return Call(ops.ScatterNd(depth, x.shape), [updates, _listing(index, values, x.shape[:depth])])


def _listing(index: Tensor, values: Array | None, extent: int | Shape) -> Tensor:
    """With its values, counted from the start, if the model fixes them and a case can list them."""
    if values is None or values.size > MOST_LISTED:
        return index
    return index._replace(values=np.where(values < 0, values + extent, values).ravel().tolist())


def _without_last(index: Tensor) -> Tensor:
    return index._replace(shape=index.shape[:-1])
