"""The data in a script: plain numbers to read, or the bits that the suite used."""

from collections.abc import Iterable
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, ElementType
from tensor_conformance._host.native.code import Operand
from tensor_conformance._host.native.literals import dtype_literal, literal, reshaping

_MOST_LISTED = 1024  # elements. A larger tensor repeats its first ones, which include every special value.
_PERIOD = 1021  # of that repetition: a prime, so that it falls in with no extent
_LARGEST_COUNT = 1 << 24  # keeps a dense tensor past 32 bits from being counted out in int64


def counting(operand: Operand, start: int, types: Iterable[ElementType], most: int = _LARGEST_COUNT) -> str:
    """Whole numbers from `start` on. They begin again after `most`, or where one of the `types` ends."""
    count, dtype, most = prod(operand.shape), dtype_literal(operand.dtype), min(most, *map(_exact_up_to, types))
    if not count:
        return literal(np.empty(operand.shape, operand.dtype))
    if start + count - 1 <= most:
        return f"np.arange({start}, {start + count}).astype({dtype}){reshaping(operand.shape)}"
    cycle = f"np.arange({start}, {start + most + 1}) % {most + 1}" if most > 1 else "np.array([1, 0, 1, 1, 0])"
    return f"np.resize(({cycle}).astype({dtype}), {operand.shape})"


def exactly(values: Array) -> str:
    if values.size <= _MOST_LISTED:
        return literal(values)
    return f"np.resize({literal(values.ravel()[:_PERIOD])}, {values.shape})"


def filler(operand: Operand, *, is_input: bool) -> int:
    """The value of slots without data. An input's differs from an output's, so that a copy between them shows."""
    most = _exact_up_to(BY_DTYPE[operand.dtype])
    return min(77, most - 1) if is_input else min(99, most)


def _exact_up_to(element: ElementType) -> int:
    """The type holds every whole number from 0 to this."""
    if element.category == "bool":
        return 1
    most = element.integers[-1] if element.category == "integer" else 2 << element.part.mantissa_bits
    return min(most, _LARGEST_COUNT)
