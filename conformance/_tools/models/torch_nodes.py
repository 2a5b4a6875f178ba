"""Each ATen node as an op.

A kernel that copies gets its tensors with the program's strides. A node that only makes a view gets dense ones, as it
would in a runtime that copies there too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensor_conformance import ops
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import with_extent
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
from tensor_conformance.layouts import Buffer, Strided
from tensor_conformance.ops.pad import Mode

Arguments = Mapping[str, Any]  # by their names in ATen's schema. The program leaves out those with their default.

_RESHAPES = ("reshape", "reshape_as", "flatten", "ravel")  # which copy where no view can do
_PIECES = ("split", "split_with_sizes", "unsafe_split", "chunk", "unsafe_chunk", "tensor_split")
_VIEWS = {
    *("view", "view_as", "_unsafe_view", "_reshape_alias", "unflatten", "squeeze", "unsqueeze", *_PIECES, "unbind"),
    *("permute", "transpose", "swapaxes", "swapdims", "t", "numpy_T", "mT", "movedim", "moveaxis"),
    *("slice", "narrow", "select", "expand", "expand_as", "broadcast_to", "unfold"),
}
_ANY_VIEWS = ("as_strided", "diagonal")
_NEAREST: dict[str, tuple[Any, Any]] = {f"upsample_nearest{rank}d": ("asymmetric", "floor") for rank in (1, 2, 3)}
_NEAREST |= {f"_upsample_nearest_exact{rank}d": ("half_pixel", "round_prefer_ceil") for rank in (1, 2, 3)}
# As ExecuTorch's quantizer writes them.
SCALINGS = {f"quantized_decomposed.{way}quantize_per_{how}" for way in ("", "de") for how in ("tensor", "channel")}
_PAD_MODES: dict[str, Mode] = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
    **{f"reflection_pad{rank}d": "reflect" for rank in (1, 2, 3)},
    **{f"replication_pad{rank}d": "edge" for rank in (1, 2, 3)},
}
TRANSLATED = {
    *(*_VIEWS, *_RESHAPES, *_ANY_VIEWS, "clone", "contiguous", "_to", "to", "type_as", "copy"),
    *("cat", "concat", "concatenate", "stack", "repeat", "tile", "repeat_interleave", "flip", "roll"),
    *("pad", "constant_pad_nd", *(name for name in _PAD_MODES if "_pad" in name), "pixel_shuffle", "pixel_unshuffle"),
    *("embedding", "index_select", "index", "gather", "take_along_dim", "index_copy", "index_put", "scatter"),
    *("slice_scatter", "select_scatter", "where", "masked_fill", "tril", "triu", "fill", "full", "full_like"),
    *(*_NEAREST, *SCALINGS),
}
# These move data too.
WITHOUT_AN_OP = {
    *("masked_select", "masked_scatter", "take", "im2col", "rot90", "channel_shuffle", "diag_embed"),
    *("hstack", "vstack", "view_as_real", "view_as_complex", "as_strided_scatter", "diagonal_scatter", "index_fill"),
}


def kind_of(name: str) -> str:
    """Forms such as `permute_copy` and `index_copy_` go by their plain names."""
    name = name.removesuffix("_")
    return name if name in TRANSLATED else name.removesuffix("_copy")


def translated(kind: str, given: Arguments, outputs: Sequence[Tensor]) -> Call:
    x, out, dim = next(iter(given.values())), outputs[0], given.get("dim", 0)
    match kind:
        case _ if kind in _VIEWS:
            return Call(_view(kind, given, x, outputs), [_dense(x)])
        case _ if kind in _ANY_VIEWS:  # which only a copy of it can test
            return Call(ops.Clone(), [out])
        case _ if kind in _RESHAPES:
            return Call(ops.Reshape(out.shape), [x if out.layout == Buffer() else _dense(x)])
        case "to" | "type_as" | "contiguous" if x == out:
            raise NoCase(NO_CHANGE)
        case "cat" | "concat" | "concatenate":  # torch passes over a tensor of shape [0], whatever the others' rank
            return _joining(dim, [piece for piece in x if piece.shape != (0,)] or x, out)
        case "stack":
            return _joining(dim, [_unsqueezed(piece, dim % len(out.shape)) for piece in x], out)
        case "embedding":
            return Call(ops.Take(0), [x, given["indices"]])
        case "index_select":
            return Call(ops.Take(dim), [x, given["index"]])
        case "index" if tuples := _tuples(given["indices"]):
            return Call(ops.GatherNd(tuples.shape[-1]), [x, tuples])
        case "index":
            dim, index = _only_index(given["indices"])
            return Call(ops.Take(dim), [x, index])
        case "gather" | "take_along_dim" if given.get("dim") is not None:
            index = given.get("index") or given["indices"]
            if kind == "take_along_dim":  # which broadcasts a smaller index tensor, where `gather` takes a corner
                return Call(ops.Gather(dim), [x, index])
            return Call(gathering(dim, x.shape, index.shape), [x, index])
        case "index_put" | "scatter" if given.get("accumulate") or given.get("reduce"):
            raise NoCase("computes as it writes")
        case "index_put" if tuples := _tuples(given["indices"]):
            return Call(ops.ScatterNd(tuples.shape[-1], x.shape), [given["values"], tuples], x.layout)
        case "index_put":
            dim, index = _only_index(given["indices"])
            return Call(ops.IndexCopy(dim, x.shape), [given["values"], index], x.layout)
        case "index_copy":
            return Call(ops.IndexCopy(dim, x.shape), [given["source"], given["index"]], x.layout)
        case "scatter" if "src" in given:
            return Call(scattering(dim, x.shape, given["index"].shape), [given["src"], given["index"]], x.layout)
        case "slice_scatter" if given.get("step", 1) == 1:
            return _writing(x, given["src"], dim, slice(given.get("start"), None).indices(x.shape[dim])[0])
        case "select_scatter":
            return _writing(x, _unsqueezed(given["src"], dim % len(x.shape)), dim, given["index"] % x.shape[dim])
        case "where" if "other" in given:
            return _choosing(given["condition"], given["self"], given["other"], out)
        case "masked_fill":
            return _choosing(given["mask"], given["value"], x, out)
        case "fill" | "full" | "full_like":
            value = _value_in(out.dtype, given.get("fill_value", given.get("value")))
            return Call(ops.Fill(value), [_dense(out)], out.layout)
        case _ if kind in SCALINGS:
            return _scaling(given, x, out)
        case "copy":
            x = given["src"]
    return Call(_copy(kind, given, x, out), [x], out.layout)


def _view(kind: str, given: Arguments, x: Tensor, outputs: Sequence[Tensor]) -> ops.Op:
    dim, dims = given.get("dim", 0), range(len(x.shape))
    match kind:
        case "permute":
            return ops.Permute(tuple(given["dims"]))
        case "t" | "numpy_T":
            return ops.Permute(tuple(dims[::-1]))
        case "transpose" | "swapdims":
            return ops.Transpose(given["dim0"], given["dim1"])
        case "swapaxes" | "mT":
            return ops.Transpose(given.get("axis0", -2), given.get("axis1", -1))
        case "movedim" | "moveaxis":
            return ops.Permute(np.moveaxis(np.empty((0, *dims[1:])), given["source"], given["destination"]).shape)
        case "squeeze":  # torch leaves a longer dim alone
            named = np.ravel(given.get("dim", dims)).tolist()
            return ops.Squeeze(tuple(one for one in named if x.shape and x.shape[one] == 1))
        case "unsqueeze":
            return ops.Unsqueeze(dim)
        case "select":
            return ops.Select(dim, given["index"])
        case "slice":
            return sliced(x.shape, [(dim, given.get("start"), given.get("end"), given.get("step", 1))])
        case "narrow":
            start = given["start"] + x.shape[dim] * (given["start"] < 0)
            return sliced(x.shape, [(dim, start, start + given["length"], 1)])
        case "unfold":
            return ops.Unfold(given["dimension"], given["size"], given["step"])
        case "unbind":
            return ops.Split(dim, (1,) * len(outputs))
        case _ if kind in _PIECES:
            return ops.Split(dim, tuple(piece.shape[dim] for piece in outputs))
        case "expand" | "expand_as" | "broadcast_to":
            return ops.Expand(outputs[0].shape)
    if x.dtype != outputs[0].dtype:  # a view of the bits
        return ops.Bitcast(outputs[0].dtype)
    return ops.Reshape(outputs[0].shape)


def _copy(kind: str, given: Arguments, x: Tensor, out: Tensor) -> ops.Op:
    match kind:
        case "copy" if x.shape != out.shape:
            return ops.Expand(out.shape)
        case "clone" | "contiguous" | "_to" | "to" | "type_as" | "copy":
            return ops.Clone() if x.dtype == out.dtype else ops.Convert(out.dtype)
        case "repeat":
            return ops.Repeat(tuple(given["repeats"]))
        case "tile":
            return ops.Repeat((*[1] * (len(x.shape) - len(given["dims"])), *given["dims"]))
        case "repeat_interleave" if isinstance(given["repeats"], int) and given.get("dim") is not None:
            return ops.RepeatInterleave(given["dim"], (given["repeats"],))
        case "tril" | "triu":
            return ops.Triangle(kind == "triu", given.get("diagonal", 0))
        case _ if kind in _NEAREST:
            scales = given.get("scale_factors") or [given.get(f"scales{end}") for end in ("_d", "_h", "_w", "")]
            by_dim = zip(range(len(x.shape) - 1, 1, -1), reversed([*filter(None, scales)]), strict=False)
            return resized(ops.Resize(out.shape, *_NEAREST[kind]), x.shape, dict(by_dim))
        case "flip":
            return ops.Flip(tuple(given["dims"]))
        case "roll" if given.get("dims") or len(x.shape) == 1:
            return ops.Roll(tuple(given.get("dims") or [0]), tuple(given["shifts"]))
        case "pixel_shuffle":
            return ops.DepthToSpace(given["upscale_factor"], "CRD")
        case "pixel_unshuffle":
            return ops.SpaceToDepth(given["downscale_factor"], "CRD")
        case _ if "pad" in kind:  # two amounts for each dim, from the last one on
            amounts = [*given.get("pad", given.get("padding")), *[0, 0] * len(x.shape)][: 2 * len(x.shape)]
            mode = _PAD_MODES.get(kind) or _PAD_MODES[given.get("mode", "constant")]
            if mode != "constant" and min(amounts) < 0 < max(amounts):
                raise NoCase("mirrors what it also crops")
            value = _value_in(x.dtype, given.get("value"))
            return padded(x.shape, amounts[::2][::-1], amounts[1::2][::-1], value, mode)
    raise NoCase(NO_OP)


def _value_in(dtype: str, value: Any) -> Any:
    if isinstance(value, Tensor):
        raise NoCase("the model's data decides its `value`")
    return np.array(0 if value is None else value).astype(TYPES[dtype].dtype)[()]


def _joining(dim: int, pieces: Sequence[Tensor], out: Tensor) -> Call:
    are_alike = all(piece.dtype == out.dtype for piece in pieces)
    return Call(ops.Concat(dim) if are_alike else ops.MixedConcat(out.dtype, dim), pieces, out.layout)


def _choosing(mask: Tensor, x: Any, other: Any, out: Tensor) -> Call:
    """A number becomes a scalar tensor."""
    x, other = (one if isinstance(one, Tensor) else Tensor((), out.dtype) for one in (x, other))
    return Call(ops.Where(), [x, mask, other], out.layout)


def _scaling(given: Arguments, x: Tensor, out: Tensor) -> Call:
    """The scale and the zero point become tensors, in the dtypes of the two sides."""
    op_type, real, quantized = (ops.Dequantize, out, x) if "int" in x.dtype else (ops.Quantize, x, out)
    if op_type is ops.Quantize and (given["quant_min"], given["quant_max"]) != TYPES[out.dtype].ends:
        raise NoCase("clamps to less than the range of its dtype")
    op = op_type(out.dtype, (given["axis"],) if "axis" in given else (), zero_point=True)
    shape = op.input_shapes(x.shape)[1]
    return Call(op, [x, Tensor(shape, real.dtype), Tensor(shape, quantized.dtype)], out.layout)


def _tuples(indices: Sequence[Tensor | None]) -> Tensor | None:
    """Of `x[i, j]`, as one tensor."""
    given = [index for index in indices if index and index.dtype in ("int32", "int64")]
    if len(given) < max(len(indices), 2):
        return None
    return Tensor((*np.broadcast_shapes(*(index.shape for index in given)), len(given)), given[0].dtype)


def _only_index(indices: Sequence[Tensor | None]) -> tuple[int, Tensor]:
    """Of `x[:, i]`, with its dim."""
    found = [(dim, index) for dim, index in enumerate(indices) if index]
    if len(found) != 1 or found[0][1].dtype in ("bool", "uint8"):
        raise NoCase(NO_OP)
    return found[0]


def _writing(x: Tensor, source: Tensor, dim: int, start: int) -> Call:
    zeros = (0,) * len(x.shape)
    return Call(ops.CopyOffset(source.shape, zeros, with_extent(zeros, dim, start), x.shape), [source], x.layout)


def _dense(x: Tensor) -> Tensor:
    return x._replace(layout=Buffer())


def _unsqueezed(x: Tensor, dim: int) -> Tensor:
    layout = x.layout
    if isinstance(layout, Strided):
        layout = Strided((*layout.strides[:dim], 1, *layout.strides[dim:]), layout.offset)
    return Tensor((*x.shape[:dim], 1, *x.shape[dim:]), x.dtype, layout)
