"""Chooses between two tensors, element by element."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import MAX_RANK, Shape, refuse
from tensor_conformance.ops._base import Call, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._every import without_leading_ones
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._roles import In, Mask
from tensor_conformance.ops._steered import Steered


@dataclass(frozen=True, eq=False)
class Where(Steered):
    """`np.where(mask, x, other)`, of the inputs `x`, `mask` and `other`. All three broadcast."""

    name = "where"
    formula = "np.where(inputs[1], x, inputs[2])"
    input_counts = range(3, 4)
    input_roles = In(None), Mask(None), In(None)

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.where(inputs[1], inputs[0], inputs[2])]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        if list(shapes) != self.suited(shapes):
            refuse("inputs", f"shapes {[list(shape) for shape in shapes]} do not broadcast")
        return [_whole(shapes)]

    def suited(self, shapes: Shapes) -> list[Shape]:
        whole = _whole(shapes)
        return [tuple(1 if n == 1 else whole[dim - len(shape)] for dim, n in enumerate(shape)) for shape in shapes]

    def traits(self, shapes: Shapes) -> Traits:
        names = "broadcasts_x", "broadcasts_mask", "broadcasts_other"
        return {name: shape != _whole(shapes) for name, shape in zip(names, shapes, strict=True)}

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(rank, min(rank + 2, MAX_RANK) + 1)

    @classmethod
    def every_call(cls, shape: Shape, forms: Sequence[str]) -> Iterator[Call]:
        at_its_rank = product(*(dict.fromkeys((extent, 1)) for extent in shape))
        sources = [short for source in at_its_rank for short in without_leading_ones(source)]
        yield from ((cls(), list(shapes)) for shapes in product(sources, repeat=3) if _whole(shapes) == shape)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        x, rank = frame.input_shape(choices), choices.pick([*[frame.output_ranks[0]] * 4, *frame.output_ranks])
        whole = (*(choices.between(1, 3) for _ in range(rank - frame.rank)), *x)
        mask, other = (_broadcast_to(choices, whole, frame.row.min_rank if frame.row else 0) for _ in range(2))
        if not (frame.keeps_shape or frame.is_large) and choices.one_in(4):
            x = _broadcast_to(choices, x, frame.rank)
        if _whole([x, mask, other]) != whole:
            mask, other = (whole, other) if choices.one_in(2) else (mask, whole)
        return cls(), [x, mask, other]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """Kernels have a path for each operand that is a scalar, a row or a column."""
        whole = edges.shape(3, 19)
        parts = dict.fromkeys([whole, (), whole[-1:], (*whole[:-1], 1)])
        for shapes in product(parts if edges.is_first else (), repeat=3):
            if shapes.count(whole) >= 2 or (whole in shapes and () in shapes):
                yield Boundary(cls(), list(shapes))


def _whole(shapes: Shapes) -> Shape:
    """Along each dim, the first extent that is not 1."""
    dims = range(-max(map(len, shapes)), 0)
    return tuple(next((s[dim] for s in shapes if -dim <= len(s) and s[dim] != 1), 1) for dim in dims)


def _broadcast_to(choices: Choices, shape: Shape, least_rank: int) -> Shape:
    if choices.below(2) == 0:
        return shape
    kept = shape[choices.below(len(shape) - least_rank + 1) :] if choices.one_in(2) else shape
    return tuple(1 if choices.one_in(3) else extent for extent in kept)
