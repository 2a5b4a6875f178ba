"""A plain copy, which converts between layouts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape
from tensor_conformance._basics.sizes import LONG
from tensor_conformance.ops._base import Call, Shapes
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._steered import Steered

# A second batch, and dims of 1 that make strides ambiguous, each alone; then every dim at once.
_TELLING_SHAPES = ((2, 1, 1, 1), (1, 1, 2), (2, 1, 2), (2, 5, 3, 6))


@dataclass(frozen=True, eq=False)
class Clone(Steered):
    """The same values; with two layouts, a conversion."""

    name = "clone"
    keeps_order = True
    formula = "x.copy()"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0]]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0]]

    @classmethod
    def every_call(cls, shape: Shape, forms: Sequence[str]) -> Iterator[Call]:
        yield cls(), [shape]

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        return cls(), [frame.input_shape(choices)]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """A conversion has a path for each pair of layouts, and often another for long rows of each dtype."""
        for output in edges.outputs:
            for shape in dict.fromkeys(edges.shape(*shape) for shape in _TELLING_SHAPES):
                yield Boundary(cls(), [shape], output=output)
        one_of_each_kind = {output.example.kind: output for output in edges.outputs} if edges.is_first else {}
        for number, (output, dtype) in enumerate(product(one_of_each_kind.values(), edges.dtypes)):
            tail = 1 + 7 * number % 40  # in turn, every phase of a vector and of a tile
            yield Boundary(cls(), [edges.shape(3, LONG + tail)], dtype, output)
