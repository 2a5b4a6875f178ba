"""The memory of one tensor of a dense case. Its data repeats, so it needs no copy to be checked against.

On Linux one period of the data is mapped again and again, copy on write. The tensor then takes memory and time only
where it is written, and the system tells where that was.
"""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import Array, ElementType
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._check import pages
from tensor_conformance._check.blocks import are_equal
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._model.staging import Sparse
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.ops._roles import SMALL
from tensor_conformance.ops.convert import converted

_CAN_BE_LAZY = hasattr(os, "memfd_create")

BLOCK = 1 << 18  # bytes of a guard, and of what is compared at once: two blocks stay in the cache
# Both are primes, so that no shift by a power of two finds the same values.
_BLOCKS_A_PERIOD, _SLOTS_A_CYCLE = 31, 65_521
_ALPHABET = 1 << 12  # values that a cycle is drawn from
_INT32_REACH = 1 << 31  # slots before storage that are mapped too, so that a wrapped offset does not crash
_AFTER = 1 << 24  # bytes that are mapped past the guard

Checksums = list[int]


def period_for(plan: Plan, position: int) -> Array:
    """The bits that the allocation of an operand repeats."""
    region = plan.regions[position]
    element, slots = region.type, BLOCK * _BLOCKS_A_PERIOD // region.type.raw.itemsize
    if region.role.is_listed:  # it is short, and has zeros around it
        values = element.bits_of(converted(plan.case._operands.values(position), element)).reshape(-1)
        return np.pad(values, (BLOCK // values.itemsize, 2 * BLOCK // values.itemsize))
    alphabet = plan.data.of(region.role, element, range(_ALPHABET), 0)
    cycle = alphabet[np.random.PCG64([plan.case._digest, region.start]).random_raw(_SLOTS_A_CYCLE) % _ALPHABET]
    if region.role.values == SMALL and element.part.is_float:
        return _cancelling(cycle, element, slots)
    return np.resize(cycle, slots)


def _cancelling(cycle: Array, element: ElementType, slots: int) -> Array:
    """Each cycle is followed by its negative, or a sum of all the repeats would grow until it is no longer exact."""
    numbers = cycle.view(element.dtype)
    both = element.bits_of(np.concatenate([numbers, np.zeros_like(numbers) - numbers]))
    whole = np.tile(both, slots // len(both))
    return np.concatenate([whole, np.zeros(slots - len(whole), element.raw)])


class DenseStorage:
    """Zeros, a guard, storage, another guard, and zeros. One that is not lazy is best for writing all of."""

    def __init__(self, region: Region, period: Array, *, is_lazy: bool) -> None:
        self.region, self.name, self.is_lazy = region, region.name, is_lazy and _CAN_BE_LAZY
        self._period, self._width, self._size = period, region.type.raw.itemsize, prod(region.spec.shape)
        self.guard = BLOCK // self._width
        lead, length = _INT32_REACH * self._width, rounded_up(self._size * self._width, BLOCK) + 2 * BLOCK
        self._mapping = pages.mapped(lead + length + _AFTER)
        self._before, self._bytes, self._after = np.split(self._mapping, [lead, lead + length])
        self.allocation = self._bytes.view(region.type.raw)
        self.bits = self.allocation[self.guard :][: self._size].reshape(region.spec.shape)

    @property
    def values(self) -> Array:
        return self.bits.view(self.region.type.dtype)

    def fill(self) -> None:
        """Only now does one that is not lazy take its memory."""
        if self.is_lazy:
            pages.repeat(self._bytes, self._period.view(np.uint8))
            return
        pages.prefer_huge(self._bytes)
        for start in range(0, len(self.allocation), len(self._period)):
            piece = self.allocation[start : start + len(self._period)]
            piece[...] = self._period[: len(piece)]

    def twin(self) -> "DenseStorage":
        return DenseStorage(self.region, self._period, is_lazy=self.is_lazy)

    def tensor(self) -> Tensor:
        tensor = Tensor(self.region.spec, self.allocation.view(self.region.type.dtype), self.guard, self._size)
        own = range(len(self._before), len(self._before) + len(self._bytes))
        landing = [range(own.start), range(own.stop, len(self._mapping))] if len(own) > _INT32_REACH else []
        tensor._sparse = Sparse(self._mapping, [own], np.arange(0), own, self._period.view(np.uint8), landing)
        return tensor

    def written_blocks(self) -> list[int]:
        """In order. Where the system does not tell, any may have been written."""
        starts = pages.written(self._bytes) if self.is_lazy else None
        return list(range(len(self._bytes) // BLOCK)) if starts is None else np.unique(starts // BLOCK).tolist()

    def bytes_taken(self) -> int:
        """By the writes to a lazy one, as far as the system tells."""
        starts = pages.written(self._bytes) if self.is_lazy else None
        return 0 if starts is None else len(starts) * pages.PAGE

    def slots_of(self, block: int) -> range:
        """Of storage."""
        return range(max(block - 1, 0) * self.guard, min(block * self.guard, self._size))

    def as_it_arrived(self, slots: range) -> Array:
        first = (self.guard + slots.start) % len(self._period)
        piece = self._period[first : first + len(slots)]
        return piece if len(piece) == len(slots) else np.concatenate([piece, self._period[: len(slots) - len(piece)]])

    def first_change(self) -> int | None:
        return next(self._changes(map(self.slots_of, self.written_blocks())), None)

    def stray_write(self) -> int | None:
        end = len(self.allocation) - self.guard
        guards = self._changes([range(-self.guard, 0), range(self._size, end)])
        return next((slot for slots in (guards, self._writes_to_zeros()) for slot in slots), None)

    def _changes(self, spans: Iterable[range]) -> Iterator[int]:
        """The first slot in each span that no longer holds its data."""
        for slots in spans:
            now, then = self.allocation[self.guard + slots.start :][: len(slots)], self.as_it_arrived(slots)
            if not are_equal(now, then):
                yield slots.start + int(np.argmax(now != then))

    def _writes_to_zeros(self) -> Iterator[int]:
        """Before storage they are too many to read, so only the pages that the system names are."""
        after = self._after, len(self.allocation) - self.guard
        before = self._before, -_INT32_REACH - self.guard
        for zeros, first in [after, before] if (does_show := pages.touches_show()) else [after]:
            for start in pages.touched(zeros) if does_show else range(0, len(zeros), pages.PAGE):
                if (page := zeros[start : start + pages.PAGE]).max():
                    yield first + (start + int(np.argmax(page != 0))) // self._width


def checksums(bits: Array) -> Checksums:
    """Of a C-order array: for each block, a weighted sum of its words. The last few bytes stand for themselves."""
    flat = bits.reshape(-1).view(np.uint8)
    words, weights = flat[: len(flat) // 8 * 8].view(np.uint64), _weights()
    blocks = (words[start : start + len(weights)] for start in range(0, len(words), len(weights)))
    mixed = (block ^ (block >> 29) for block in blocks)  # or changes of top bits would cancel. No dtype is that wide
    return [*(int(block.dot(weights[: len(block)])) for block in mixed), *flat[words.nbytes :].tolist()]


@cache
def _weights() -> Array:
    """They are odd, so that no one word can change without changing the sum."""
    return np.asarray(np.random.PCG64(0).random_raw(BLOCK // 8) | 1)
