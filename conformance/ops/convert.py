"""A copy into another dtype."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import (
    BY_DTYPE,
    DEFAULT_DTYPES,
    PLAINEST_DTYPES,
    TYPES,
    Array,
    DType,
    ElementType,
    element_type,
)
from tensor_conformance._basics.fields import Shape, settle
from tensor_conformance.ops._base import Call, Shapes
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._steered import Steered

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

_VECTOR_ROW = 64  # elements that fill whole vectors of any width


@dataclass(frozen=True, eq=False)
class Convert(Steered):
    """`x.astype(to)`: to a float by rounding to nearest even, and to an integer by dropping the fraction."""

    to: str

    name = "convert"
    formula = 'x.astype("{to}")'
    forms_keyword = "dtypes"

    def __post_init__(self) -> None:
        settle(self, to=element_type(self.to).name)

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [converted(inputs[0], TYPES[self.to])]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0]]

    def result_dtype(self, dtype: DType) -> DType:
        return TYPES[self.to].dtype

    def plainer(self, shapes: Shapes) -> Iterator[Call]:
        for name in PLAINEST_DTYPES[: PLAINEST_DTYPES.index(self.to)]:
            yield Convert(name), list(shapes)

    def is_within(self, row: "Supports") -> bool:
        return self.to in row._result_dtypes

    @classmethod
    def forms_in(cls, row: "Supports") -> Sequence[str]:
        return row._result_dtypes

    def form_name(self) -> str:
        return self.to

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        names = cls.forms_in(frame.row) if frame.row else DEFAULT_DTYPES
        others = [name for name in names if name != BY_DTYPE[frame.dtype].name]
        return cls(frame.form or choices.pick(others or names)), [frame.input_shape(choices)]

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
