"""Joins tensors of different dtypes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import PLAINEST_DTYPES, TYPES, Array, ElementType
from tensor_conformance._basics.fields import Shape, integer, settle
from tensor_conformance.ops._base import Box, Call, Shapes
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._retyping import Retyping
from tensor_conformance.ops._roles import In
from tensor_conformance.ops._steered import Description
from tensor_conformance.ops.concat import Concat
from tensor_conformance.ops.convert import converted

_KINDS = ("bool", "integer", "float", "complex")


@dataclass(frozen=True, eq=False)
class MixedConcat(Retyping):
    """`concat`, where each input has a dtype of its own and is converted to `to`, as by type promotion."""

    dim: int

    name = "mixed_concat"
    input_counts = range(2, 65)
    input_roles = In(None), In(None, dtype="sources")
    computes = True
    axis_fields = ("dim",)
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, dim=integer("dim", self.dim))

    @classmethod
    def gives(cls, source: ElementType, to: ElementType) -> bool:
        """To no narrower width or lower kind, and to nothing under 16 bits: libraries then agree on each value."""
        return to.bits >= max(source.bits, 16) and _KINDS.index(to.category) >= _KINDS.index(source.category)

    @cached_property
    def sources(self) -> list[str]:
        """The dtypes that its inputs may have."""
        return [name for name in dict.fromkeys([self.to, *PLAINEST_DTYPES]) if self.gives(TYPES[name], TYPES[self.to])]

    def formula_for(self, shape: Shape) -> str:
        return f"np.concatenate([piece.astype({TYPES[self.to].in_source}) for piece in inputs], {self.dim})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.concatenate([converted(x, TYPES[self.to]) for x in inputs], self.dim)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        return Concat(self.dim).infer_shapes(shapes)

    def boxes(self, shapes: Shapes) -> list[Box]:
        return Concat(self.dim).boxes(shapes)

    def describe(self, shapes: Shapes) -> Description:
        return Concat(self.dim).describe(shapes)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        concat, shapes = Concat.draw(choices, frame)
        assert isinstance(concat, Concat)
        return cls(cls.drawn_dtype(choices, frame), concat.dim), shapes

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """Kernels are chosen by dtype, and a fast one for several inputs of one shape is the likeliest to presume."""
        pairs = product(edges.dtypes if edges.is_first else (), edges.forms)
        for number, (dtype, to) in enumerate(pair for pair in pairs if cls.gives(TYPES[pair[0]], TYPES[pair[1]])):
            shape = edges.shape(3, 17)
            yield Boundary(cls(to, number % len(shape)), [shape] * (2, 3, 4, 9, 17)[number % 5], dtype)
