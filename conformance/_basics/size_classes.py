"""The sizes at which kernels change their method."""

from collections.abc import Sequence
from math import prod

from tensor_conformance._basics.fields import Shape

EMPTY, SMALL, LONG_ROW, MANY_ROWS, LARGE = SIZES = ("empty", "small", "long_row", "many_rows", "large")
SHORT = 9  # the longest extent that a case has unless it is about a long dim
LONG = 256  # elements a row: past one work group, and past 8-bit counters
MANY = 128  # rows: past one for each core of a chip
LARGE_ELEMENTS = 1 << 16  # past 16-bit indices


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
