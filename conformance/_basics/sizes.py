"""The sizes at which kernels change their method: counts of elements, and spans of bytes."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import Shape

EMPTY, SMALL, LONG_ROW, MANY_ROWS, LARGE = SIZES = ("empty", "small", "long_row", "many_rows", "large")
SHORT = 9  # the longest extent that a case has unless it is about a long dim
LONG = 256  # elements a row: past one work group, and past 8-bit counters
MANY = 128  # rows: past one for each core of a chip
LARGE_ELEMENTS = 1 << 16  # past 16-bit indices

WORD, VECTOR, SECTOR = 4, 16, 32
WARP = 32  # lanes, each of which takes an element, a word or a vector
GROUP = 256  # lanes of the usual work group
MOST_GROUPS = 65535  # along one axis of a launch; a 16-bit counter ends there too
_COMMONEST = ("int8", "float16", "float32", "int64")  # in models, and so the likeliest to have a kernel of their own


def size_class(shapes: Sequence[Shape]) -> str:
    """Of a case's shapes, the first input's first."""
    if any(0 in shape for shape in shapes):
        return EMPTY
    if max(map(prod, shapes)) > LARGE_ELEMENTS:
        return LARGE
    if shapes[0] and shapes[0][-1] > LONG:
        return LONG_ROW
    return MANY_ROWS if max(shapes[0][:-1], default=0) > MANY else SMALL


def least_rank(size: str) -> int:
    """That a tensor of this size class can have."""
    return {SMALL: 0, MANY_ROWS: 2}.get(size, 1)


def rounded_up(number: int, group: int) -> int:
    return number + -number % group


def elements_in(nbytes: int, dtype: str) -> int:
    """At least one."""
    return max(8 * nbytes // TYPES[dtype].bits, 1)


def one_of_each_width(dtypes: Sequence[str], choices: Choices | None = None) -> list[str]:
    """Dtypes of one width mostly share a kernel. It is the commonest of each, or with `choices` mostly so."""
    by_width: dict[int, list[str]] = {}
    # A case of bool takes a dozen passes.
    for name in sorted([name for name in dtypes if name != "bool"] or dtypes, key=lambda name: name not in _COMMONEST):
        by_width.setdefault(TYPES[name].bits, []).append(name)
    return [choices.pick(names) if choices and choices.one_in(2) else names[0] for names in by_width.values()]


class Share(NamedTuple):
    """An amount that is divided up."""

    total: int
    least: int  # for one taker
    most: int

    def among(self, takers: int) -> int:
        """What each gets."""
        return min(max(self.total // takers, self.least), self.most)
