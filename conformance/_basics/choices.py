"""Where generators get their choices: from Hypothesis in a strategy, and from a fixed stream when enumerating."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:  # Hypothesis is slow to import, and enumeration does without it
    from hypothesis.strategies import DrawFn, SearchStrategy

T = TypeVar("T")

# Hypothesis mixes constants from the user's modules into wider draws, which would make a seed depend on imports.
_WIDEST_DRAW = 64
_SEEDS = 1 << 18  # for a stream that is started from one choice
# Kernels work in groups of these sizes whatever the layout: vectors, warps, work groups, and a few of each.
_USUAL_GROUPS = (4, 16, 32)
_GROUPS = (4, 8, 16, 32, *_USUAL_GROUPS, 12, 48, 64, 96, 128)
_BESIDE = (1, 0, -1, 0, 2, 1)  # an edge: mostly on it or just past it, where a tail begins
_NEAR_START, _NEAR_END = 8, 4  # offsets that count as near: two vectors from the start, and one from the end


class Choices:
    """A stream of choices. The lowest is always the simplest, so that Hypothesis shrinks towards simple cases."""

    edges: Sequence[int] = _GROUPS
    """The extents at which the case in hand is likely to change its path."""

    def below(self, count: int) -> int:
        if count <= _WIDEST_DRAW:
            return self._draw(count) if count > 1 else 0
        return (self.below(-(-count // _WIDEST_DRAW)) * _WIDEST_DRAW + self._draw(_WIDEST_DRAW)) % count

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def up_to(self, limit: int) -> int:
        """From 1 to `limit`, in each order of magnitude as often, and often on or just past a power of two."""
        power = 1 << self.below(max(limit, 1).bit_length())
        return min(power + self.pick((0, 1, *[self.below(power)] * 3)), max(limit, 1))

    def one_in(self, count: int) -> bool:
        return self.below(count) == count - 1

    def pick(self, options: Sequence[T]) -> T:
        """List an option several times to make it likelier."""
        return options[self.below(len(options))]

    def some(self, options: Sequence[T], count: int) -> list[T]:
        """`count` of the options, none twice, in any order."""
        remaining = list(options)
        return [remaining.pop(self.below(len(remaining))) for _ in range(count)]

    def inner_dim(self, rank: int) -> int:
        """Any dim, but more often one of the last, which are the ones that get packed and tiled."""
        depths: list[int] = [*range(rank), *range(min(rank, 3)), *range(min(rank, 2))]
        return rank - 1 - self.pick(depths)

    def near_edge(self) -> int:
        return self.pick(self.edges) + self.pick(_BESIDE)

    def offset(self, limit: int) -> int:
        """From 0 to `limit`: near either end, on or beside an edge, or anywhere."""
        match self.pick(("start", "end", "edge", "anywhere")) if limit > _NEAR_START else "anywhere":
            case "start":
                return self.below(_NEAR_START)
            case "end":
                return limit - self.below(_NEAR_END)
            case "edge":
                return self.near_edge() % (limit + 1)
        return self.below(limit + 1)

    def example(self, strategy: SearchStrategy[T]) -> T | None:
        """From a Hypothesis strategy; None if it has nothing."""
        found = self._branch()._examples(strategy, 2)  # Hypothesis always begins with the simplest
        return found[-1] if found else None

    def _examples(self, strategy: SearchStrategy[T], count: int) -> list[T]:
        """Up to `count`, the simplest first. Not for use inside a Hypothesis test."""
        from tensor_conformance._basics.examples import aimed_at, steered_examples  # see the note on Hypothesis above

        with aimed_at(self.edges):
            return [] if strategy.is_empty else steered_examples(strategy, self, count)

    def _aim_at(self, block_sizes: Iterable[int]) -> None:
        """Makes a layout's own blocks about as likely an edge as all the others together."""
        unusual = [size for size in dict.fromkeys(block_sizes) if size > 1 and size not in _USUAL_GROUPS]
        self.edges = (*_GROUPS, *(size * count for size in unusual for count in (1, 1, 1, 1, 2, 2, 2, 3)))

    def _branch(self) -> Choices:
        """A stream that costs this one a single choice, however many are taken from it."""
        branch = self._new_stream(self.below(_SEEDS))
        branch.edges = self.edges
        return branch

    def _new_stream(self, start: int) -> Choices:
        return Fixed(start)

    def _draw(self, count: int) -> int:
        raise NotImplementedError


class Fixed(Choices):
    """The same well-mixed choices on every host and for every seed. It fills in what an enumeration leaves free."""

    def __init__(self, start: int = 0) -> None:
        self._state = start

    def _draw(self, count: int) -> int:
        self._state = (self._state * 6364136223846793005 + 1442695040888963407) % (1 << 64)  # Knuth's MMIX generator
        return (self._state >> 32) * count >> 32


class Drawn(Choices):
    """One by one from a running Hypothesis test, which can then shrink them."""

    def __init__(self, draw: DrawFn) -> None:
        self._hypothesis_draw = draw

    def example(self, strategy: SearchStrategy[T]) -> T | None:
        from tensor_conformance._basics.examples import aimed_at

        with aimed_at(self.edges):
            return None if strategy.is_empty else self._hypothesis_draw(strategy)

    def _new_stream(self, start: int) -> Choices:
        return _Branch(start, self)

    def _draw(self, count: int) -> int:
        return self._hypothesis_draw(_integers_below(count))


class _Branch(Fixed):
    def __init__(self, start: int, trunk: Drawn) -> None:
        super().__init__(start)
        self._trunk = trunk

    def example(self, strategy: SearchStrategy[T]) -> T | None:
        return self._trunk.example(strategy)  # one Hypothesis test may not start another


class Plainest(Choices):
    """The second simplest choice where there are many, since the very simplest often moves nothing."""

    def _draw(self, count: int) -> int:
        return int(count > 2)


@cache
def _integers_below(count: int) -> SearchStrategy[int]:
    from hypothesis.strategies import integers

    return integers(0, count - 1)
