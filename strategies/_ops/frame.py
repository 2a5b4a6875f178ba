"""What an op's strategy works within, and the choices that several ops share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

from tensor_conformance import ops
from tensor_conformance._dtypes import MANTISSA_BITS, DType, from_bits, infinity_bits, sign_bit
from tensor_conformance._engine.data import special_values
from tensor_conformance._fields import MAX_RANK, Shape
from tensor_conformance._supports import Supports
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._source import Source

Call = tuple[ops.Op, list[Shape]]


@dataclass(frozen=True)
class Frame:
    """What an op's strategy has to work within."""

    shape: Shape  # of the first input, without zeros; the strategy may adjust it
    row: Supports
    dtype: DType
    output_ranks: Sequence[int]
    inputs: int = 1
    raw: bool = False
    empty: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_large(self) -> bool:
        return prod(self.shape) > extents.LARGE_ELEMENTS

    def input_shape(self, source: Source, keep: Sequence[int] = ()) -> Shape:
        """The shape, with a zero outside the dims `keep` where the case is to be empty."""
        if not self.empty:
            return self.shape
        return with_extent(self.shape, source.pick([dim for dim in range(self.rank) if dim not in keep]), 0)

    def emptied_by_arguments(self, source: Source) -> tuple["Frame", bool]:
        """Decides whether an empty case owes it to the input or to the arguments."""
        return (replace(self, empty=False), True) if self.empty and source.one_in(2) else (self, False)

    def written(self, source: Source, values: Sequence[int], bounds: Sequence[int]) -> tuple[int, ...]:
        """Dims or indices as a caller writes them: in a raw case, at least one counts from the end."""
        if not self.raw or not values:
            return tuple(values)
        negative = 1 + source.below((1 << min(len(values), 6)) - 1)
        return tuple(
            v - bound * (negative >> (i % 6) & 1) for i, (v, bound) in enumerate(zip(values, bounds, strict=True))
        )

    def dims(self, source: Source, *dims: int) -> tuple[int, ...]:
        return self.written(source, dims, [self.rank] * len(dims))


class Strategy(NamedTuple):
    build: Callable[[Source, Frame], Call]
    # For (input rank, raw, empty): the ranks that the output can have. Where there are none, there is no such case.
    output_ranks: Callable[[int, bool, bool], range]


STRATEGIES: dict[str, Strategy] = {}


def strategy(
    op: type[ops.Op],
    *,
    min_rank: int = 0,
    raw_from_rank: int = MAX_RANK + 1,
    output_ranks: Callable[[int, bool, bool], range] = lambda rank, raw, empty: range(rank, rank + 1),
) -> Callable[[Callable[[Source, Frame], Call]], None]:
    def possible_ranks(rank: int, raw: bool, empty: bool) -> range:
        possible = rank >= max(min_rank, raw_from_rank * raw, empty)
        return output_ranks(rank, raw, empty) if possible else range(0)

    def register(build: Callable[[Source, Frame], Call]) -> None:
        STRATEGIES[op.name] = Strategy(build, possible_ranks)

    return register


def pad_value(source: Source, dtype: DType) -> Any:
    """Seldom zero, which hides a value that was packed for another dtype."""
    if dtype.kind == "b":
        return not source.one_in(4)
    if source.below(2) == 0:
        return source.pick((7, 1, 0, 100) if dtype not in MANTISSA_BITS else (7.0, -1.5, 0.0, 0.375))
    if source.below(2) == 0:  # all the bits in use
        return from_bits(0x3FA5C39E5B7D1F63 >> (64 - 8 * dtype.itemsize), dtype)
    return source.pick(special_pad_values(dtype))


def special_pad_values(dtype: DType) -> list[Any]:
    """All but the signalling NaN, which would not survive the host's own conversions."""
    values = special_values(dtype).tolist()
    signalling = sign_bit(dtype) | infinity_bits(dtype) | 1 if dtype in MANTISSA_BITS else None
    return [from_bits(bits, dtype) for bits in values if bits != signalling]


def dims_to_change(source: Source, rank: int) -> set[int]:
    """One dim, two, or all of them."""
    if rank == 0 or source.one_in(3):
        return set(range(rank))
    return {extents.inner_dim(source, rank) for _ in range(source.between(1, 2))}


def columns(rows: Sequence[Sequence[Any]], count: int) -> list[tuple[Any, ...]]:
    return [tuple(row[column] for row in rows) for column in range(count)]
