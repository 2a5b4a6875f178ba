"""Writes one value everywhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, settle
from tensor_conformance.ops import _pad_value
from tensor_conformance.ops._base import Call, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._steered import Steered


@dataclass(frozen=True, eq=False)
class Fill(Steered):
    """`np.full_like(x, value)`. The input gives only the shape and the dtype."""

    value: _pad_value.PadValue

    name = "fill"
    formula = "np.full_like(x, {value})"
    value_fields = ("value",)

    def __post_init__(self) -> None:
        settle(self, value=_pad_value.check("value", self.value))

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.full(inputs[0].shape, np.array(self.value, inputs[0].dtype))]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0]]

    def traits(self, shapes: Shapes) -> Traits:
        return {"pad_value": _pad_value.sort_of(self.value)}

    @classmethod
    def every_call(cls, shape: Shape, forms: Sequence[str]) -> Iterator[Call]:
        yield cls(1), [shape]

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        return cls(_pad_value.draw(choices, frame.dtype)), [frame.input_shape(choices)]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """A value whose bytes are all alike, or that equals zero, invites a `memset`."""
        for dtype, value in _pad_value.telling(edges.dtypes) if edges.is_first else ():
            yield Boundary(cls(value), [edges.shape(3, 19)], dtype)
