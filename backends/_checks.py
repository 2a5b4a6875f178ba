"""The checks with which our own backends refuse a call. They work out each result's shape for themselves."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import zip_longest
from math import prod

from tensor_conformance import Refused, Supports, Tensor, ops

Shape = tuple[int, ...]

_WITH_INDICES = {"select", "index_select", "take", "gather", "index_copy", "scatter"}


def refusing(rows: Iterable[Supports], bad_indices: str | None = None) -> list[Supports]:
    """`bad_indices` is for the rows that have an op with indices."""
    return [
        replace(row, refuses=True, bad_indices=bad_indices if _WITH_INDICES.intersection(row.ops) else None)
        for row in rows
    ]


def require_valid(op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Raises `Refused`. It looks at no tensor's values."""
    wanted, given = _shapes(op, [x.shape for x in inputs]), [out.shape for out in outputs]
    if wanted != given:
        raise Refused(f"{op.name} gives the shapes {wanted}, and the outputs have {given}")


def require_indices(least: int, greatest: int, extent: int) -> None:
    _require(-extent <= least and greatest < extent, "an index is out of range")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Refused(otherwise)


def _dim(dim: int, rank: int) -> int:
    _require(-rank <= dim < rank, "a dim is out of range")
    return dim % rank


def _distinct_dims(dims: Sequence[int], rank: int) -> list[int]:
    plain = [_dim(dim, rank) for dim in dims]
    _require(len(set(plain)) == len(plain), "a dim is named twice")
    return plain


def _one_for_each_dim(rank: int, *lists: Sequence[object]) -> None:
    _require(all(len(entries) == rank for entries in lists), "a list must have one entry for each dim")


def _not_negative(*sizes: int) -> None:
    _require(min(sizes, default=0) >= 0, "a size is negative")


def _spliced(shape: Shape, dim: int, *extents: int) -> Shape:
    """With these in place of that dim."""
    return *shape[:dim], *extents, *shape[dim + 1 :]


def _agree_off(dim: int, shape: Shape, *others: Shape) -> None:
    are_alike = all(len(other) == len(shape) and _spliced(other, dim) == _spliced(shape, dim) for other in others)
    _require(are_alike, "extents differ where they must agree")


def _within(inner: Shape, outer: Shape) -> None:
    _require(len(inner) == len(outer) and all(map(int.__le__, inner, outer)), "a box is larger than its tensor")


@singledispatch
def _shapes(op: ops.Op, inputs: list[Shape]) -> list[Shape]:
    """An op that is made of others, or that only a subclass has kernels for."""
    try:
        return op.output_shapes(inputs)
    except ValueError as error:
        raise Refused(str(error)) from None


@_shapes.register
def _(op: ops.Clone | ops.Convert | ops.Bitcast | ops.Fill, inputs: list[Shape]) -> list[Shape]:
    return inputs


@_shapes.register
def _(op: ops.Permute, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    _one_for_each_dim(len(x), op.dims)
    return [tuple(x[dim] for dim in _distinct_dims(op.dims, len(x)))]


@_shapes.register
def _(op: ops.Transpose, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    first, second = _dim(op.dim0, len(x)), _dim(op.dim1, len(x))
    return [_spliced(_spliced(x, first, x[second]), second, x[first])]


@_shapes.register
def _(op: ops.Flip, inputs: list[Shape]) -> list[Shape]:
    _distinct_dims(op.dims, len(inputs[0]))
    return inputs


@_shapes.register
def _(op: ops.Roll, inputs: list[Shape]) -> list[Shape]:
    _one_for_each_dim(len([_dim(dim, len(inputs[0])) for dim in op.dims]), op.shifts)
    return inputs


@_shapes.register
def _(op: ops.Reshape, inputs: list[Shape]) -> list[Shape]:
    _not_negative(*op.shape)
    _require(prod(op.shape) == prod(inputs[0]), "the number of elements would change")
    return [op.shape]


@_shapes.register
def _(op: ops.Squeeze, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    dims = _distinct_dims(op.dims, len(x))
    _require(all(x[dim] == 1 for dim in dims), "only a dim of extent 1 can be dropped")
    return [tuple(extent for dim, extent in enumerate(x) if dim not in dims)]


@_shapes.register
def _(op: ops.Unsqueeze, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    dim = _dim(op.dim, len(x) + 1)
    return [(*x[:dim], 1, *x[dim:])]


@_shapes.register
def _(op: ops.Expand | ops.Repeat, inputs: list[Shape]) -> list[Shape]:
    sizes = op.shape if isinstance(op, ops.Expand) else op.repeats
    _not_negative(*sizes)
    _require(len(sizes) >= len(inputs[0]), "there are fewer sizes than dims")
    pairs = list(zip((1,) * (len(sizes) - len(inputs[0])) + inputs[0], sizes, strict=True))
    if isinstance(op, ops.Repeat):
        return [tuple(extent * times for extent, times in pairs)]
    _require(all(old in (1, new) for old, new in pairs), "only a dim of extent 1 can be expanded")
    return [sizes]


@_shapes.register
def _(op: ops.Slice, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    _one_for_each_dim(len(x), op.starts, op.stops, op.steps)
    _require(0 not in op.steps, "a step is zero")
    return [tuple(len(range(n)[cut]) for n, cut in zip(x, map(slice, op.starts, op.stops, op.steps), strict=True))]


@_shapes.register
def _(op: ops.Select | ops.IndexSelect, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    dim, indices = _dim(op.dim, len(x)), (op.index,) if isinstance(op, ops.Select) else op.indices
    if indices:
        require_indices(min(indices), max(indices), x[dim])
    return [_spliced(x, dim) if isinstance(op, ops.Select) else _spliced(x, dim, len(indices))]


@_shapes.register
def _(op: ops.Split, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    dim = _dim(op.dim, len(x))
    _not_negative(*op.sizes)
    _require(sum(op.sizes) == x[dim], "the sizes do not add up to the extent")
    return [_spliced(x, dim, size) for size in op.sizes]


@_shapes.register
def _(op: ops.Concat | ops.MixedConcat, inputs: list[Shape]) -> list[Shape]:
    dim = _dim(op.dim, len(inputs[0]))
    _agree_off(dim, *inputs)
    return [_spliced(inputs[0], dim, sum(x[dim] for x in inputs))]


@_shapes.register
def _(op: ops.Pad | ops.PadOrCrop, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    _one_for_each_dim(len(x), op.before, op.after)
    sides = list(zip(op.before, x, op.after, strict=True))
    if isinstance(op, ops.Pad):
        _not_negative(*op.before, *op.after)
    for before, extent, after in sides:
        kept = min(before, 0) + extent + min(after, 0)
        _not_negative(before + extent + after)
        _require(kept > 0 or before + extent + after == 0 or op.mode == "constant", "there is no element to pad with")
    return [tuple(map(sum, sides))]


@_shapes.register
def _(op: ops.CopyOffset, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    _one_for_each_dim(len(x), op.extent, op.src_offset, op.dst_offset, op.dst_shape)
    _not_negative(*op.extent, *op.src_offset, *op.dst_offset)
    for offsets, shape in (op.src_offset, x), (op.dst_offset, op.dst_shape):
        boxes = zip(offsets, op.extent, shape, strict=True)
        _require(all(start + length <= extent for start, length, extent in boxes), "the box leaves its tensor")
    return [op.dst_shape]


@_shapes.register
def _(op: ops.DepthToSpace | ops.SpaceToDepth, inputs: list[Shape]) -> list[Shape]:
    _require(len(inputs[0]) == 4 and op.block > 0, "it takes a tensor of rank 4, and a block of at least 1")
    (n, c, h, w), block = inputs[0], op.block
    if isinstance(op, ops.DepthToSpace):
        _require(c % block**2 == 0, "the channels are not whole blocks")
        return [(n, c // block**2, h * block, w * block)]
    _require(h % block == w % block == 0, "the height and the width are not whole blocks")
    return [(n, c * block**2, h // block, w // block)]


@_shapes.register
def _(op: ops.Take, inputs: list[Shape]) -> list[Shape]:
    x, indices = inputs
    return [_spliced(x, _dim(op.dim, len(x)), *indices)]


@_shapes.register
def _(op: ops.Gather, inputs: list[Shape]) -> list[Shape]:
    x, indices = inputs
    _agree_off(_dim(op.dim, len(x)), x, indices)
    return [indices]


@_shapes.register
def _(op: ops.IndexCopy | ops.Scatter, inputs: list[Shape]) -> list[Shape]:
    x, indices = inputs
    dim = _dim(op.dim, len(x))
    _agree_off(dim, x, op.dst_shape)
    _require(indices == (x if isinstance(op, ops.Scatter) else (x[dim],)), "each element or slab needs one index")
    return [op.dst_shape]


@_shapes.register
def _(op: ops.GatherElements | ops.ScatterElements, inputs: list[Shape]) -> list[Shape]:
    x, indices = inputs
    whole, dim = x if isinstance(op, ops.GatherElements) else op.dst_shape, _dim(op.dim, len(x))
    _within(_spliced(indices, dim), _spliced(whole, dim))
    _require(isinstance(op, ops.GatherElements) or indices == x, "each element needs one index")
    return [indices if isinstance(op, ops.GatherElements) else whole]


@_shapes.register
def _(op: ops.BatchTake, inputs: list[Shape]) -> list[Shape]:
    x, indices = inputs
    dim, batches = _dim(op.dim, len(x)), op.batch_dims
    _require(0 < batches <= dim and indices[:batches] == x[:batches], "both inputs must start with the batch dims")
    return [_spliced(x, dim, *indices[batches:])]


@_shapes.register
def _(op: ops.GatherNd, inputs: list[Shape]) -> list[Shape]:
    x, indices = inputs
    batches, end = op.batch_dims, op.batch_dims + op.depth
    _require(0 <= batches < end <= len(x) and indices[-1:] == (op.depth,), "the coordinates do not fit the input")
    _require(indices[:-1][:batches] == x[:batches], "both inputs must start with the batch dims")
    return [(*indices[:-1], *x[end:])]


@_shapes.register
def _(op: ops.ScatterNd, inputs: list[Shape]) -> list[Shape]:
    x, indices = inputs
    _require(0 < op.depth <= len(op.dst_shape) and indices[-1:] == (op.depth,), "the coordinates do not fit the output")
    _require(x == (*indices[:-1], *op.dst_shape[op.depth :]), "each place needs one slab")
    return [op.dst_shape]


@_shapes.register
def _(op: ops.DynamicSlice | ops.DynamicUpdate, inputs: list[Shape]) -> list[Shape]:
    x, starts = inputs
    _not_negative(*op.extent)
    _within(op.extent, x if isinstance(op, ops.DynamicSlice) else op.dst_shape)
    _require(starts == (len(x),), "each dim needs one start")
    _require(isinstance(op, ops.DynamicSlice) or x == op.extent, "the update has another shape than its box")
    return [op.extent if isinstance(op, ops.DynamicSlice) else op.dst_shape]


@_shapes.register
def _(op: ops.CacheUpdate, inputs: list[Shape]) -> list[Shape]:
    x, offsets = inputs
    dim = _dim(op.dim, len(x))
    _agree_off(dim, x, op.dst_shape)
    _require(dim > 0 and offsets == x[:1], "the first dim is the batch, and each of its entries needs one offset")
    _require(x[dim] == op.length <= op.dst_shape[dim], "the update does not fit the cache")
    return [op.dst_shape]


@_shapes.register
def _(op: ops.Where, inputs: list[Shape]) -> list[Shape]:
    longer = [set(extents) - {1} for extents in zip_longest(*map(reversed, inputs), fillvalue=1)]
    _require(all(len(extents) < 2 for extents in longer), "the inputs do not broadcast")
    return [tuple(max(extents, default=1) for extents in reversed(longer))]


@_shapes.register
def _(op: ops.RepeatInterleave, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    dim = _dim(op.dim, len(x))
    _not_negative(*op.repeats)
    counts = op.repeats * x[dim] if len(op.repeats) == 1 else op.repeats
    _require(len(counts) == x[dim], "each slab needs one count")
    return [_spliced(x, dim, sum(counts))]


@_shapes.register
def _(op: ops.Resize, inputs: list[Shape]) -> list[Shape]:
    _one_for_each_dim(len(inputs[0]), op.shape)
    _not_negative(*op.shape)
    return [op.shape]


@_shapes.register
def _(op: ops.Triangle, inputs: list[Shape]) -> list[Shape]:
    _require(len(inputs[0]) > 1, "it takes a matrix")
    return inputs


@_shapes.register
def _(op: ops.Unfold, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    dim = _dim(op.dim, len(x))
    _require(0 <= op.size <= x[dim] and op.step > 0, "the windows do not fit")
    return [(*_spliced(x, dim, len(range(0, x[dim] - op.size + 1, op.step))), op.size)]


@_shapes.register
def _(op: ops.Quantize | ops.Dequantize, inputs: list[Shape]) -> list[Shape]:
    x, *parameters = inputs
    dims = _distinct_dims(op.dims, len(x))
    _require(len(dims) < 2 and op.block >= 0 and (bool(dims) or not op.block), "scales run along at most one dim")
    wanted = _spliced(x, dims[0], len(range(0, x[dims[0]], op.block))) if op.block else tuple(x[dim] for dim in dims)
    _require(all(shape == wanted for shape in parameters), "the scales or the zero points do not fit the input")
    return [x]
