"""Any dim order and direction, with gaps and a base offset."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array, DType
from tensor_conformance._basics.fields import MAX_RANK, Shape, integer, per_dim, refuse, settle, with_extent
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance.layouts import _views
from tensor_conformance.layouts._base import Family, Layout

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

# Strides that interleave can only be cleared of overlap by listing every element.
_MOST_TO_LIST = 1 << 22
_GAPS = (1, 2, 3, 4)  # every phase of a vector of four
_MARGINS = (0, 1, 2, 3, 4, 5, 0, 16, 33)  # before the first slot: those again, an aligned one and a far unaligned one


@dataclass(frozen=True)
class Strided(Layout):
    """Element `i` is at `offset + sum(i * strides)`, in elements. Gaps count as guards."""

    strides: tuple[int, ...]
    offset: int = 0

    kind = "strided"
    has_gaps = True

    def __post_init__(self) -> None:
        strides = per_dim("strides", self.strides, minimum=None)
        settle(self, strides=strides, offset=integer("offset", self.offset, minimum=0))

    @cached_property
    def ranks(self) -> Collection[int]:
        return (len(self.strides),)

    @cached_property
    def runs_backwards(self) -> bool:
        return min(self.strides, default=0) < 0

    def storage_size(self, shape: Sequence[int]) -> int:
        if 0 in shape:
            return self.offset
        return self.offset + 1 + sum([(n - 1) * step for n, step in zip(shape, self.strides, strict=True) if step > 0])

    def positions(self, shape: Sequence[int]) -> Array:
        self.check(tuple(shape), np.dtype(np.intp))
        positions = np.full(shape, self.offset, np.intp)
        for index, stride in zip(np.indices(shape, sparse=True), self.strides, strict=True):
            positions += index * stride if index.size > 1 and positions.size else 0
        return positions

    def check(self, shape: Shape, dtype: DType, *, written: bool = False) -> None:
        if len(self.strides) != len(shape):
            refuse("strides", f"has {len(self.strides)} entries for a tensor of rank {len(shape)}")
        if self.runs_backwards and self._margin(shape) < 0:
            least = self.offset - self._margin(shape)
            refuse("offset", f"must be at least {least} for strides {list(self.strides)} to stay inside storage")
        if written and self._overlaps(shape):
            refuse("strides", f"{list(self.strides)} make an output of shape {list(shape)} overlap itself")

    def read(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        if 0 in shape:
            return np.empty(shape, storage.dtype)
        width = storage.itemsize
        strides = _in_bytes(self.strides, shape, width)
        return np.ndarray(shape, storage.dtype, storage.view(np.uint8), self.offset * width, strides)

    def write(self, storage: Array, shape: Shape, allocated: Shape, values: Array) -> None:
        self.read(storage, shape, allocated)[...] = values

    def variant_name(self) -> str:
        return "strided"

    def family_name(self) -> str:
        return "strided(negative)" if self.runs_backwards else "strided"

    def __str__(self) -> str:
        return f"strided({list(self.strides)} + {self.offset})"

    @classmethod
    def families(cls, declared: Layout | type[Layout], row: Supports) -> list[Family]:
        if isinstance(declared, Layout):
            return [Family(declared)]
        return [_AnyStrides(cls(())), _AnyStrides(cls((-1,)))] if row.negative_strides else [_AnyStrides(cls(()))]

    def is_within(self, row: Supports) -> bool:
        return self in row.layouts or (Strided in row.layouts and (row.negative_strides or not self.runs_backwards))

    def refitted(self, old: Shape, new: Shape, dims: Sequence[int]) -> Strided:
        if old == new and list(dims) == list(range(len(old))):
            return self
        if not old:
            return Strided(_views.dense_strides(new), self.offset)
        order, gaps, margin, backwards = self._nesting(old)
        new_order = sorted(range(len(new)), key=lambda dim: (order.index(dims[dim]), -dim))
        new_backwards = [new_dim for new_dim, dim in enumerate(dims) if dim in backwards]
        nested = _Nesting(new_order, [gaps[dim] for dim in dims], margin, new_backwards).strided(new)
        strides = [stride if self.strides[dim] else 0 for stride, dim in zip(nested.strides, dims, strict=True)]
        for outer, inner in combinations(range(len(new)), 2):  # a sliding window stays one
            a, b = dims[outer], dims[inner]
            if a != b and self.strides[a] == self.strides[b] > 0 and min(old[a], old[b]) > 1:
                strides[outer] = strides[inner] = min(strides[outer], strides[inner])
        return Strided(tuple(strides), nested.offset)

    def simpler(self, shape: Shape) -> list[Layout]:
        nesting = self._nesting(shape)
        gaps, margin = nesting.gaps, nesting.margin
        fewer_gaps = [with_extent(gaps, dim, min(gaps[dim] - 1, 1)) for dim in nesting.order if gaps[dim]]
        plainer = [
            *(nesting._replace(backwards=set(nesting.backwards) - {dim}) for dim in nesting.backwards),
            nesting._replace(order=range(len(shape))[::-1]),
            *(nesting._replace(gaps=fewer) for fewer in [[0] * len(shape), *fewer_gaps]),
        ]
        nearer = [Strided(self.strides, self.offset - margin + less) for less in (0, 1) if less < margin]
        return [*nearer, *(candidate.strided(shape) for candidate in plainer)]

    def complexity(self) -> int:
        steps = [abs(stride) for stride in self.strides]
        out_of_order = sum(outer < inner for outer, inner in combinations(steps, 2))
        return sum(steps) + self.offset + out_of_order + sum(stride < 0 for stride in self.strides)

    def _with_unit_stride(self, shape: Shape) -> Strided:
        """Along the last dim. The others keep their order and their gaps."""
        if not shape or self.strides[-1] == 1:
            return self
        order, gaps, margin, backwards = self._nesting(shape)
        last = len(shape) - 1
        order = [last, *(dim for dim in order if dim != last)]
        return _Nesting(order, with_extent(gaps, last, 0), margin, set(backwards) - {last}).strided(shape)

    def _is_aligned(self, slots: int) -> bool:
        """Whether its offset and its strides are multiples of `slots`, apart from one stride of a single element."""
        others = [abs(stride) for stride in self.strides if stride % slots]
        return self.offset % slots == 0 and others in ([], [1])

    def _aligned(self, shape: Shape, slots: int) -> Strided:
        """With wider gaps, so that it is aligned. Its dims keep their order and direction, and broadcast as before."""
        strides, span, offset = list(self.strides), 1, self._margin(shape)
        moving = [dim for dim in range(len(shape)) if strides[dim]]
        for place, dim in enumerate(sorted(moving, key=lambda dim: (abs(strides[dim]), shape[dim] <= 1, -dim))):
            step = max(abs(strides[dim]), span)
            if place or step > 1:
                step += -step % slots
            span = step * max(shape[dim], 1)
            if strides[dim] < 0 and 0 not in shape:
                offset += step * (shape[dim] - 1)
            strides[dim] = step if strides[dim] > 0 else -step
        return Strided(tuple(strides), offset + -offset % slots)

    def _is_pitched(self, shape: Shape, free: Sequence[bool], slots: int = 1) -> bool:
        """Whether only the `free` dims have strides of their own, and those and the offset are multiples of `slots`."""
        span = 1
        for extent, stride, is_free in reversed(list(zip(shape, self.strides, free, strict=True))):
            if is_free and stride % slots and not span == stride == 1:
                return False
            if not is_free and stride != span:
                return False
            span = max(extent, 1) * stride
        return self.offset % slots == 0

    def _pitched(self, shape: Shape, free: Sequence[bool], slots: int = 1) -> Strided:
        """The nearest that is so. The free dims keep their order, and take over the gaps of the dims inside them."""
        if self._is_pitched(shape, free, slots):
            return self
        order, gaps, margin, _ = self._nesting(shape)
        groups: list[list[int]] = [[]]  # from the last dim on: each free one, with the dims that lie densely outside it
        for dim in reversed(range(len(shape))):
            if free[dim]:
                groups.append([])
            groups[-1].append(dim)
        strides, span, spare = [0] * len(shape), 1, 0
        for group in groups[0], *sorted(groups[1:], key=lambda group: order.index(group[0])):
            for dim in group:
                spare += gaps[dim]
                if free[dim] and span + spare > 1:
                    span, spare = rounded_up(span + spare, slots), 0
                strides[dim] = span
                span *= max(shape[dim], 1)
        return Strided(tuple(strides), rounded_up(margin, slots))

    def _with_stride(self, shape: Shape, dim: int, stride: int) -> Strided:
        """Or the least that keeps its elements apart. The dims outside that one move along."""
        nesting = self._nesting(shape)
        span = abs(self.strides[dim]) - nesting.gaps[dim]  # of the dims inside it
        return nesting._replace(gaps=with_extent(nesting.gaps, dim, max(stride - span, 0))).strided(shape)

    def _dense(self, shape: Shape) -> Strided:
        """In C order, without gaps."""
        return Strided(_views.dense_strides(shape), self._margin(shape))

    def _at_the_start(self, shape: Shape) -> Strided:
        return Strided(self.strides, self.offset - self._margin(shape))

    def _margin(self, shape: Shape) -> int:
        """The slots before the lowest element."""
        reach = sum((n - 1) * stride for n, stride in zip(shape, self.strides, strict=True) if stride < 0)
        return self.offset if 0 in shape else self.offset + reach

    def _nesting(self, shape: Shape) -> _Nesting:
        """As near as a nesting comes: overlaps are lost."""
        steps = [abs(stride) for stride in self.strides]
        order = sorted(range(len(shape)), key=lambda dim: (steps[dim], shape[dim] > 1, -dim))
        gaps, span = [0] * len(shape), 1
        for dim in order:
            gaps[dim] = max(steps[dim] - span, 0)
            span = max(span, steps[dim] * shape[dim])
        return _Nesting(order, gaps, self._margin(shape), [dim for dim in order if self.strides[dim] < 0])

    def _overlaps(self, shape: Shape) -> bool:
        span = 1
        for step, extent in sorted((abs(stride), n) for stride, n in zip(self.strides, shape, strict=True) if n > 1):
            if step < span:
                return self._lists_a_slot_twice(shape)
            span += step * (extent - 1)
        return False

    def _lists_a_slot_twice(self, shape: Shape) -> bool:
        if prod(shape) > 1 + sum((n - 1) * abs(stride) for n, stride in zip(shape, self.strides, strict=True) if n):
            return True  # there are more elements than slots
        if max(prod(shape), *map(abs, self.strides)) > _MOST_TO_LIST:
            refuse("strides", f"an output's strides may interleave only up to {_MOST_TO_LIST} elements")
        return len(np.unique(np.tensordot(self.strides, np.indices(shape), axes=1))) < prod(shape)


@lru_cache(maxsize=64)  # each pass of a case reads its tensors several times
def _in_bytes(strides: Shape, shape: Shape, width: int) -> Shape:
    return tuple(stride * width * (extent > 1) for stride, extent in zip(strides, shape, strict=True))


class _Nesting(NamedTuple):
    """Strides in terms that hold for any shape."""

    order: Sequence[int]  # of the dims, fastest first
    gaps: Sequence[int]  # by dim: the unused slots before each step along it
    margin: int  # the slots before the lowest element
    backwards: Collection[int] = ()  # the dims with negative strides

    def strided(self, shape: Shape) -> Strided:
        strides, span, offset = [0] * len(shape), 1, self.margin
        for dim in self.order:
            strides[dim] = span + self.gaps[dim]
            span = strides[dim] * max(shape[dim], 1)
        for dim in self.backwards:
            if 0 not in shape:
                offset += strides[dim] * (shape[dim] - 1)
            strides[dim] *= -1
        return Strided(tuple(strides), offset)


@dataclass(frozen=True)
class _AnyStrides(Family):
    """With some dim running backwards in each, if one does in the example."""

    example: Strided

    @property
    def ranks(self) -> Collection[int]:
        return range(len(self.example.strides), MAX_RANK + 1)  # only a dim can run backwards

    def draw(self, choices: Choices, shape: Shape, *, written: bool) -> Layout:
        rank, c_order = len(shape), range(len(shape))[::-1]
        if rank and not self.example.runs_backwards and choices.one_in(2):
            makers = _views.WRITABLE if written else _views.WRITABLE + _views.READ_ONLY
            return Strided(*(_views.contiguous if choices.one_in(4) else choices.pick(makers))(choices, shape))
        order = choices.some(c_order, rank) if choices.below(3) else c_order
        gaps = [0] * rank
        for _ in range(choices.below(3) if rank else 0):
            gaps[choices.below(rank)] = choices.pick(_GAPS)
        margin, backwards = choices.pick(_MARGINS), []
        if self.example.runs_backwards and rank:
            backwards = choices.some(c_order, choices.pick((1, 1, min(rank, 2), rank)))
        layout = _Nesting(order, gaps, margin, backwards).strided(shape)
        if written or not rank or not choices.one_in(8):
            return layout
        # A view may broadcast a dim, or overlap itself as a sliding window does.
        stride, dim = choices.below(2), choices.below(rank)
        return layout if dim in backwards else Strided(with_extent(layout.strides, dim, stride), layout.offset)

    def samples(self, shape: Shape) -> list[Layout]:
        dims = range(len(shape))
        backwards = dims if self.example.runs_backwards else ()
        padded_rows = _Nesting(dims[::-1], [dim == len(shape) - 2 for dim in dims], 3, backwards[-1:])
        transposed = _Nesting(dims, [dim == 0 for dim in dims], 1, backwards[:1])
        return [padded_rows.strided(shape), transposed.strided(shape)]
