"""Keeps one side of a diagonal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, integer, refuse, settle
from tensor_conformance.ops._base import Call, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._steered import Description, Steered


@dataclass(frozen=True, eq=False)
class Triangle(Steered):
    """`np.triu(x, diagonal)` or `np.tril(x, diagonal)`, over the last two dims. The other elements have zero bits."""

    upper: bool
    diagonal: int = 0

    name = "triangle"
    least_rank = 2

    def __post_init__(self) -> None:
        settle(self, upper=bool(self.upper), diagonal=integer("diagonal", self.diagonal))

    def formula_for(self, shape: Shape) -> str:
        return f"np.{'triu' if self.upper else 'tril'}(x, {self._within(shape)})"

    def _within(self, shape: Shape) -> int:
        """The diagonal, or the nearest outside the matrix that has its effect. numpy's arithmetic on it may wrap."""
        return min(max(self.diagonal, -shape[-2]), shape[-1])

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [(np.triu if self.upper else np.tril)(inputs[0], self._within(inputs[0].shape))]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        if len(shapes[0]) < 2:
            refuse("inputs", f"a triangle needs rank 2 or more, not {len(shapes[0])}")
        return [shapes[0]]

    def traits(self, shapes: Shapes) -> Traits:
        return {"diagonal_outside": not -shapes[0][-2] < self.diagonal < shapes[0][-1]}

    def describe(self, shapes: Shapes) -> Description:
        return Description(touched=range(len(shapes[0]))[-2:])

    @classmethod
    def every_call(cls, shape: Shape, forms: Sequence[str]) -> Iterator[Call]:
        diagonals = sorted(range(-shape[-2], shape[-1] + 1), key=abs)
        yield from ((cls(upper, diagonal), [shape]) for diagonal, upper in product(diagonals, (False, True)))

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        rows, columns = frame.shape[-2:]
        diagonal = choices.pick((0, 1, -1, columns - rows, choices.offset(columns + 1), -choices.offset(rows + 1)))
        return cls(choices.one_in(2), diagonal), [frame.input_shape(choices)]

    @classmethod
    def calls_in_models(cls, shape: Shape) -> Iterator[Call]:
        """Causal masks."""
        yield from ((op, [shape]) for op in (cls(False), cls(True, 1)))

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        far = 259, -259, (1 << 32) + 1, -(1 << 32) - 1, (1 << 63) - 1, -(1 << 63)
        for upper, diagonal in product((False, True), (*range(-4, 7), *far) if edges.is_first else ()):
            yield Boundary(cls(upper, diagonal), [edges.shape(2, 3, 5)], is_far=diagonal in far)
