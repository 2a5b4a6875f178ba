"""The values of index tensors: how they are made, checked, and kept right when shapes change."""

from enum import Enum, auto
from math import prod
from typing import NamedTuple

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, DType
from tensor_conformance._basics.fields import Shape, refuse

_FEW = 3  # different values, in a tensor that is about repeats


class Pattern(Enum):
    SCATTERED = auto()  # with the first and the last index; stored cases without values have it, so it never changes
    SORTED = auto()
    REVERSED = auto()
    RUN = auto()  # neighbours, which invite one block copy
    BROKEN_RUN = auto()  # two swapped inside a run, for a kernel that looks only at its ends
    REPEATS = auto()
    CONSTANT = auto()


class Signs(Enum):
    POSITIVE = auto()
    MIXED = auto()
    NEGATIVE = auto()


class Indices(NamedTuple):
    """What an index tensor must be like."""

    shape: Shape
    dtype: DType
    limit: int
    line_dim: int | None
    are_distinct: bool

    @property
    def reach(self) -> int:
        """The limit, or less where the dtype cannot count so far."""
        return min(self.limit, BY_DTYPE[self.dtype].integers.stop)

    def made(self, pattern: Pattern, signs: Signs, seed: int) -> Array:
        """The same on every host, and with every release of numpy."""
        if not prod(self.shape):
            return np.zeros(self.shape, np.int64)
        values = self._from_lines(self._lines_in(pattern, seed))
        is_negative = _noise(self.shape, seed + 1) % 2 == 0 if signs is Signs.MIXED else signs is Signs.NEGATIVE
        return self._signed(values, is_negative)

    def _lines_in(self, pattern: Pattern, seed: int) -> Array:
        count, length = self.lines(np.broadcast_to(0, self.shape)).shape
        reach = self.reach
        if pattern in (Pattern.RUN, Pattern.BROKEN_RUN):
            room = max(reach - length, 0)
            starts = np.array([0, room, seed % (room + 1)])[_noise((count, 1), seed) % 3]
            lines: Array = (starts + np.arange(length)) % reach
            if pattern is Pattern.BROKEN_RUN and length > 1:
                middle = [length // 2 - 1, length // 2]
                lines[:, middle] = lines[:, middle[::-1]]
            return lines
        if pattern in (Pattern.REPEATS, Pattern.CONSTANT) and not self.are_distinct:
            few = np.roll([reach - 1, seed % reach, 0], seed)[: _FEW if pattern is Pattern.REPEATS else 1]
            return np.asarray(few[_noise((count, length), seed) % len(few)])
        lines = self._scattered(count, length, seed)
        if pattern in (Pattern.SORTED, Pattern.REVERSED):
            lines.sort()
        return lines[:, ::-1] if pattern is Pattern.REVERSED else lines

    def _scattered(self, count: int, length: int, seed: int) -> Array:
        reach = self.reach
        if self.are_distinct:
            lots = _noise((count, reach), seed)
            lots[0, 0], lots[0, -1] = -1, -2  # so that the first line has both ends
            chosen = np.argsort(lots, kind="stable")[:, :length]
            return np.take_along_axis(chosen, np.argsort(_noise(chosen.shape, seed + 2), kind="stable"), 1)
        lines = _noise((count, length), seed) % reach
        lines.flat[seed % lines.size] = 0
        lines.flat[(seed + lines.size // 2) % lines.size] = reach - 1
        return lines

    def _signed(self, values: Array, is_negative: Array | bool) -> Array:
        """Counts from the end where the dtype can hold that."""
        from_the_end = values - self.limit
        return np.where(is_negative & (from_the_end >= max(_least(self.dtype), -self.limit)), from_the_end, values)

    def fitted(self, values: Array) -> Array:
        """Values like these, of the right shape already, that are within the limit and repeat only if they may."""
        if not values.size:
            return values
        inside = np.clip(np.where(values < 0, values + self.limit, values), 0, self.reach - 1)
        if self.are_distinct:
            lines = self.lines(inside).copy()
            order, steps = np.argsort(lines, kind="stable"), np.arange(lines.shape[1])
            # Less its place in the order, a value may not fall, and may not leave too little room for those after it.
            slack = np.maximum.accumulate(np.take_along_axis(lines, order, 1) - steps, axis=1)
            np.put_along_axis(lines, order, np.minimum(slack, self.reach - len(steps)) + steps, 1)
            inside = self._from_lines(lines)
        return self._signed(inside, values < 0)

    def check(self, values: tuple[int, ...]) -> None:
        """Raises `ValueError` with the reason."""
        for value in (min(values), max(values)) if values else ():
            if not -self.limit <= value < self.limit:
                refuse("inputs[1].values", f"the index {value} is out of range for extent {self.limit}")
            if not _least(self.dtype) <= value < self.reach:
                refuse("inputs[1].values", f"the index {value} does not fit in {self.dtype}")
        if self.are_distinct and values:
            lines = np.sort(self.lines(np.reshape(values, self.shape) % self.limit))
            if len(twice := lines[:, 1:][lines[:, 1:] == lines[:, :-1]]):
                refuse("inputs[1].values", f"two stand for index {twice[0]}, and would write one destination twice")

    def lines(self, values: Array) -> Array:
        """One line a row."""
        if self.line_dim is None:
            return values.reshape(1, -1)
        return np.moveaxis(values, self.line_dim, -1).reshape(-1, self.shape[self.line_dim])

    def _from_lines(self, lines: Array) -> Array:
        if self.line_dim is None:
            return lines.reshape(self.shape)
        moved = np.moveaxis(np.broadcast_to(0, self.shape), self.line_dim, -1)
        return np.moveaxis(lines.reshape(moved.shape), -1, self.line_dim)


def _least(dtype: DType) -> int:
    return BY_DTYPE[dtype].integers.start


def _noise(shape: Shape, seed: int) -> Array:
    """Well-mixed non-negative numbers, by the finaliser of SplitMix64."""
    mixed = (np.arange(prod(shape), dtype=np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> shift) * np.uint64(factor)
    return (mixed >> 8).astype(np.int64).reshape(shape)
