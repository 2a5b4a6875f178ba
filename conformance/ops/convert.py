"""A copy into another dtype."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from tensor_conformance._basics.dtypes import (
    BY_DTYPE,
    TYPES,
    Array,
    ElementType,
)
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._retyping import Retyping

_VECTOR_ROW = 64  # elements that fill whole vectors of any width


@dataclass(frozen=True, eq=False)
class Convert(Retyping):
    """`x.astype(to)`: to a float by rounding to nearest even, and to an integer by dropping the fraction."""

    name = "convert"
    formula = 'x.astype("{to}")'
    _converts = True

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [converted(inputs[0], TYPES[self.to])]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """Each pair of dtypes has a kernel of its own, in which whole vectors and the tail may round differently."""
        pairs = product(edges.dtypes, edges.forms) if edges.is_first and not edges.layout.block_shape else ()
        for number, (dtype, to) in enumerate(pair for pair in pairs if pair[0] != pair[1]):
            tail = 1 + 2 * (number % 8)
            yield Boundary(cls(to), [edges.shape(3, _VECTOR_ROW + tail)], dtype)


def lacks_a_cast(source: ElementType, to: ElementType) -> bool:
    """ml_dtypes has none between some of its narrow types. float32 holds every value of each."""
    return not np.can_cast(source.dtype, to.dtype, "unsafe")


def converted(x: Array, to: ElementType) -> Array:
    if lacks_a_cast(BY_DTYPE[x.dtype], to):
        x = x.astype(np.float32)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        return x.astype(to.dtype)


def is_defined(value: Any, to: ElementType) -> bool:
    """Whether a number has one right result in this type. Out of range, some devices wrap and others saturate."""
    number = np.asarray(value).item().real
    if to.category == "bool" or to.part.has_infinity:
        return True
    if math.isnan(number):
        return to.has_nan
    if not to.zeros:  # libraries round to it in different ways
        return bool(converted(np.array(number), to).item() == number)
    if to.is_float:
        return bool(abs(number) <= to.from_bits(to.largest).item())
    return math.isfinite(number) and int(number) in to.integers
