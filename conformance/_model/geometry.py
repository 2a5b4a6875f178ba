"""What kernels work out from a case and then branch on: how a view lies, which dims move, and which can be merged."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from tensor_conformance._basics.errors import UnfitReference
from tensor_conformance._basics.fields import Shape
from tensor_conformance._model.case import Case
from tensor_conformance._model.probing import reference_of
from tensor_conformance.layouts._base import W, extent
from tensor_conformance.ops import Description, Op, Steered
from tensor_conformance.ops._base import dims_named_by, may_retype, with_values

_MOST_ALIGNED = 256
_MOST_TO_TRY = 1 << 16  # elements. On more, a reference takes longer than all else that is asked of a case


class View(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int
    itemsize: int = 1

    @property
    def long_dims(self) -> list[tuple[int, int]]:
        """The extent and the stride of each dim that a kernel has to step along."""
        return [(n, stride) for n, stride in zip(self.shape, self.strides, strict=True) if n > 1]

    @property
    def merged_rank(self) -> int:
        breaks = sum(outer != n * inner for (_, outer), (n, inner) in pairwise(self.long_dims))
        return breaks + 1 if self.long_dims else 0

    @property
    def is_contiguous(self) -> bool:
        return not self.long_dims or (self.merged_rank == 1 and self.long_dims[-1][1] == 1)

    @property
    def alignment(self) -> int:
        """The power of two in bytes that the start of every row is a multiple of, counted from that of the storage."""
        pitches = (stride for n, stride in zip(self.shape[:-1], self.strides, strict=False) if n > 1)
        return gcd(gcd(self.offset, *pitches) * self.itemsize, _MOST_ALIGNED)

    @property
    def has_unit_inner_stride(self) -> bool:
        return extent(self.shape, W) <= 1 or self.strides[-1] == 1

    @property
    def is_dense(self) -> bool:
        """Contiguous in some order of its dims."""
        span = 1
        for n, stride in sorted(self.long_dims, key=lambda dim: abs(dim[1])):
            if abs(stride) != span:
                return False
            span *= n
        return True

    @property
    def is_transposed(self) -> bool:
        return any(outer < inner for outer, inner in pairwise(abs(stride) for _, stride in self.long_dims if stride))

    @property
    def is_broadcast(self) -> bool:
        return any(stride == 0 for _, stride in self.long_dims)

    @property
    def may_overlap(self) -> bool:
        span = 1
        for n, stride in sorted(self.long_dims, key=lambda dim: abs(dim[1])):
            if abs(stride) < span:
                return True
            span += abs(stride) * (n - 1)
        return False


def touched_dims(case: Case, op: Op, described: Description) -> Sequence[int]:
    """Of the first input: those that the op names, moves, cuts or grows."""
    source, target = case._lead.shape, case.outputs[0].shape
    if described.touched is not None:
        return described.touched
    if described.permutation is not None:
        return [dim for dim, moved in enumerate(described.permutation) if dim != moved]
    if op.axis_fields:
        return sorted({dim for dim in dims_named_by(op) if dim < len(source)})
    shapes = [target, *(box.extent for box in op.boxes(case._shapes))]
    rank = len(source)
    return [dim for dim in range(rank) if any(extent(shape, dim - rank) != source[dim] for shape in shapes)]


def merged_around(shape: Shape, touched: Sequence[int]) -> Shape:
    """With one dim for each run of the others, and without their extents of 1."""
    dims = (dim for dim, n in enumerate(shape) if n > 1 or dim in touched)
    runs = groupby(dims, lambda dim: dim if dim in touched else None)
    return tuple(prod(shape[dim] for dim in run) for _, run in runs)


def merged_permutation(shape: Shape, dims: Shape) -> tuple[Shape, Shape]:
    """The shape and the dims of a permute without extents of 1, with one dim for each run that stays together."""
    long_dims = [dim for dim, n in enumerate(shape) if n > 1]
    order = [long_dims.index(dim) for dim in dims if dim in long_dims]
    firsts = sorted(order[:1] + [second for first, second in pairwise(order) if second != first + 1])
    merged_shape = tuple(prod(shape[dim] for dim in long_dims[a:b]) for a, b in pairwise([*firsts, len(long_dims)]))
    return merged_shape, tuple(firsts.index(dim) for dim in order if dim in firsts)


def is_plain_copy(case: Case, op: Op, described: Description) -> bool:
    """Whether the one output has the one input's elements in their order, as after a roll by a whole turn."""
    shape, boxes = case._lead.shape, op.boxes(case._shapes)
    if described.permutation is not None:
        return len(merged_permutation(shape, described.permutation)[1]) <= 1
    if isinstance(op, Steered) and op.keeps_order:
        return True
    if len(case._tensors) != 2 or shape != case.outputs[0].shape or may_retype(type(op)):
        return False
    if (op.axis_fields or boxes) and all(shape[dim] == 1 for dim in touched_dims(case, op, described)):
        return True
    if boxes or not 0 < prod(shape) <= _MOST_TO_TRY:
        return False
    numbers = np.arange(1, prod(shape) + 1, dtype=np.int32).reshape(shape)
    try:
        return np.array_equal(reference_of(with_values(op, lambda _: 0), [numbers])[0], numbers)
    except UnfitReference:  # an edit of a case, which will not run
        return False
