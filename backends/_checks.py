"""The checks with which our own backends refuse a call. They work out each result's shape for themselves."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import singledispatch
from math import prod

from tensor_conformance import Refused, Supports, Tensor, ops

Shape = tuple[int, ...]


def refusing(rows: Iterable[Supports], bad_indices: str | None = None) -> list[Supports]:
    """`bad_indices` is for the rows that have an op with indices."""
    return [
        replace(row, refuses=True, bad_indices=bad_indices if _WITH_INDICES.intersection(row.ops) else None)
        for row in rows
    ]


_WITH_INDICES = {"select", "index_select", "take", "gather", "index_copy", "scatter"}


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


@singledispatch
def _shapes(op: ops.Op, inputs: list[Shape]) -> list[Shape]:
    """An op that is made of others, or that only a subclass has kernels for."""
    try:
        return op.output_shapes(inputs)
    except ValueError as error:
        raise Refused(str(error)) from None


@_shapes.register
def _(op: ops.Clone | ops.Convert, inputs: list[Shape]) -> list[Shape]:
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
def _(op: ops.Concat, inputs: list[Shape]) -> list[Shape]:
    dim = _dim(op.dim, len(inputs[0]))
    _agree_off(dim, *inputs)
    return [_spliced(inputs[0], dim, sum(x[dim] for x in inputs))]


@_shapes.register
def _(op: ops.Pad, inputs: list[Shape]) -> list[Shape]:
    (x,) = inputs
    _one_for_each_dim(len(x), op.before, op.after)
    sides = list(zip(op.before, x, op.after, strict=True))
    _not_negative(*(min(before, 0) + extent + min(after, 0) for before, extent, after in sides))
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
