"""Where the builders get their choices: from Hypothesis when searching, from a fixed table when enumerating."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

T = TypeVar("T")

# Hypothesis mixes constants from the user's modules into wider draws, which would make a seed depend on imports.
_WIDEST_DRAW = 64


class Source:
    """Choices, of which the lowest is always the simplest, so that Hypothesis shrinks towards simple cases."""

    def below(self, count: int) -> int:
        if count <= _WIDEST_DRAW:
            return self._draw(count) if count > 1 else 0
        return (self.below(-(-count // _WIDEST_DRAW)) * _WIDEST_DRAW + self._draw(_WIDEST_DRAW)) % count

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def one_in(self, count: int) -> bool:
        return self.below(count) == count - 1

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def some(self, options: Sequence[T], count: int) -> list[T]:
        """`count` of the options, none twice, in any order."""
        remaining = list(options)
        return [remaining.pop(self.below(len(remaining))) for _ in range(count)]

    def _draw(self, count: int) -> int:
        raise NotImplementedError


class Drawn(Source):
    def __init__(self, draw: "DrawFn") -> None:
        self._hypothesis_draw = draw

    def _draw(self, count: int) -> int:
        return self._hypothesis_draw(_choices(count))


class Block(Source):
    """All of one case's choices as the digits of one draw. It shrinks badly, but is several times faster."""

    BYTES = 128

    def __init__(self, drawn: bytes) -> None:
        self._number = int.from_bytes(drawn)

    def _draw(self, count: int) -> int:
        self._number, choice = divmod(self._number, count)
        return choice


class Fixed(Source):
    """The same well-mixed choices on every host and for every seed. It fills in what an enumeration leaves free."""

    def __init__(self, start: int = 0) -> None:
        self._state = start

    def _draw(self, count: int) -> int:
        self._state = (self._state * 6364136223846793005 + 1442695040888963407) % (1 << 64)
        return (self._state >> 32) * count >> 32


class Plainest(Source):
    """The second simplest choice where there are many, since the very simplest often moves nothing."""

    def _draw(self, count: int) -> int:
        return int(count > 2)


@cache
def _choices(count: int) -> "SearchStrategy[int]":
    from hypothesis.strategies import integers  # slow to import, and enumeration does without it

    return integers(0, count - 1)
