"""Turns a tensor of a small case into a view whose offsets pass 2^31 or 2^32, and back."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import permutations
from math import prod

from tensor_conformance._basics.dtypes import ElementType
from tensor_conformance._basics.fields import Shape, with_extent
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.footprint import is_vast_view
from tensor_conformance.layouts import Strided
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._variables import Kind, of

_ALIGNED = 64  # elements; a vast stride is a multiple, so that it keeps no kernel from its vectors
_LONG = 64  # an index that lies past a block or two


class Way(Enum):
    """How an offset gets past a limit. A kernel that chooses 32-bit arithmetic may have checked for only some."""

    OFFSET = auto()  # the base offset alone
    STRIDE = auto()  # one stride alone
    SUM = auto()  # only several strides together
    EDGE = auto()  # only the base offset and the strides together, and by just one element
    BLOCKS = auto()  # the middle of a long dim, so that whole blocks of a tiled loop start past it
    BACKWARDS = auto()  # one negative stride


def limits_for(element: ElementType) -> list[int]:
    """The least offsets, in elements, that do not fit an int32 or a uint32 that counts bytes or elements."""
    return sorted({limit for bits in (31, 32) for limit in (1 << bits, (8 << bits) // element.bits)})


def vast_views(spec: TensorSpec, way: Way, limit: int, index: Shape | None = None) -> Iterator[Strided]:
    """Those in which the element at `index`, or else the last, lies at `limit` or a little past it."""
    shape = spec.shape
    index = tuple(extent - 1 for extent in shape) if index is None else index
    dims = [dim for dim in range(len(shape)) if index[dim] > 0]
    # A write that wraps then lands on no other element, so that one bug has one symptom.
    beyond = limit + _step(prod(shape), 1)
    if way is Way.OFFSET:
        yield Strided(_packed(shape), limit)
    elif way is Way.EDGE:
        yield Strided(_packed(shape), limit - sum(i * s for i, s in zip(index, _packed(shape), strict=True)))
    elif way is Way.BLOCKS:
        for dim in (dim for dim in dims if index[dim] >= _LONG):
            yield Strided(with_extent(_packed(shape, dim), dim, _step(beyond, index[dim] // 2)))
    elif way is Way.SUM:
        for outer, inner in permutations(dims, 2):  # nested as the rows and columns of a vast matrix
            step = _step(beyond, index[outer] * shape[inner] + index[inner])
            strides = with_extent(_packed(shape, outer, inner), inner, step)
            yield Strided(with_extent(strides, outer, step * shape[inner]))
        for dim in (dim for dim in dims if index[dim] > 1):
            yield Strided(with_extent(_packed(shape, dim), dim, _step(beyond, index[dim])))
    else:
        for dim in sorted(dims, key=lambda dim: shape[dim]):  # the shortest passes the fewest further limits
            if way is Way.STRIDE:
                yield Strided(with_extent(_packed(shape, dim), dim, beyond))
            else:
                yield Strided(with_extent(_packed(shape, dim), dim, -beyond), beyond * (shape[dim] - 1))


def with_view(case: Case, position: int, view: Strided) -> Case | None:
    """`position` counts the inputs, and then the outputs."""
    same_as = case._tensors[position].same_as
    return assign(case, {of(position if same_as is None else same_as, Kind.LAYOUT): view})


def without_vast_views(case: Case) -> Case | None:
    vast = {position: spec.shape for position, spec in enumerate(case._tensors) if is_vast_view(case, spec)}
    return assign(case, {of(position, Kind.LAYOUT): Strided(_packed(shape)) for position, shape in vast.items()})


def _step(limit: int, count: int) -> int:
    """The least aligned stride of which so many reach the limit."""
    return -(-limit // (count * _ALIGNED)) * _ALIGNED


def _packed(shape: Shape, *without: int) -> Shape:
    """The strides of C order, as if these dims were not there."""
    strides, span = [0] * len(shape), 1
    for dim in reversed(range(len(shape))):
        strides[dim] = span
        span *= 1 if dim in without else max(shape[dim], 1)
    return tuple(strides)
