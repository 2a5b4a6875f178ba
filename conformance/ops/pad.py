"""Surrounds a tensor with a constant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tensor_conformance._choices import Choices
from tensor_conformance._dtypes import TYPES, Array
from tensor_conformance._fields import Shape, per_dim, settle
from tensor_conformance.ops import _pad_value
from tensor_conformance.ops._base import Box, Call, Shapes, Traits, region, require_rank
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, columns, dims_to_change, margins
from tensor_conformance.ops._steered import Steered

_WITH_SPECIAL_VALUES = (
    "float32",
    "float16",
    "int64",
)  # a float, one that is often widened, and one that no float holds
_SPECIAL_VALUES = 7  # of each: the essential ones


@dataclass(frozen=True, eq=False)
class Pad(Steered):
    """Constant padding, one amount per dim on each side."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    value: _pad_value.PadValue

    name = "pad"
    formula = "np.pad(x, list(zip({before}, {after})), constant_values={value}) if x.ndim else x"
    per_dim_fields = ("before", "after")
    value_fields = ("value",)

    def __post_init__(self) -> None:
        settle(self, before=per_dim("before", self.before), after=per_dim("after", self.after))
        require_rank("after", self.after, len(self.before))
        settle(self, value=_pad_value.check("value", self.value))

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        x = inputs[0]
        padded = np.full(self.infer_shapes([x.shape])[0], np.array(self.value, x.dtype))
        padded[region(self.before, x.shape)] = x
        return [padded]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        require_rank("before", self.before, len(shapes[0]))
        return [tuple(map(sum, zip(self.before, shapes[0], self.after, strict=True)))]

    def boxes(self, shapes: Shapes) -> list[Box]:
        return [Box((0,) * len(self.before), self.before, shapes[0])]

    def traits(self, shapes: Shapes) -> Traits:
        return {
            "pads_before": any(self.before),
            "pads_after": any(self.after),
            "pad_value": _pad_value.sort_of(self.value),
        }

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        changed = dims_to_change(choices, frame.rank)
        amounts = [margins(choices, frame, dim, n) if dim in changed else (0, 0) for dim, n in enumerate(frame.shape)]
        before, after = columns(amounts, 2)
        return cls(before, after, _pad_value.draw(choices, frame.dtype)), [frame.input_shape(choices)]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        shape = edges.shape(2, 3)
        for dtype in _WITH_SPECIAL_VALUES if edges.is_first else ():
            for value in _pad_value.specials(TYPES[dtype])[:_SPECIAL_VALUES]:
                yield Boundary(cls((1,) * len(shape), shape, value), [shape], dtype)
        # Amounts past 8 bits, and amounts on outer dims that exceed their extents
        yield Boundary(cls((0, 259), (1, 2), 1), [(2, 5)], is_far=True)
        yield Boundary(cls((257, 0), (0, 300), 1), [(3, 2)], is_far=True)
        yield Boundary(cls((3, 5, 0, 1), (2, 0, 9, 0), 1), [(2, 2, 3, 5)], is_far=True)
