"""A pad whose amounts may be negative, as in ONNX, PyTorch and StableHLO."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, refuse, with_extent, with_fields
from tensor_conformance.ops._base import Box, Call, Shapes, Traits, region, require_rank, subscript
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, columns
from tensor_conformance.ops.pad import MODES, Pad, _Padding


@dataclass(frozen=True, eq=False)
class PadOrCrop(_Padding):
    """`pad`, where a negative amount first cuts so many elements off that side."""

    name = "pad_or_crop"
    _least_amount = None

    @property
    def pad(self) -> Pad:
        """What it does after cutting."""
        before, after = (tuple(max(n, 0) for n in side) for side in (self.before, self.after))
        return Pad(before, after, self.value, self.mode)

    def kept(self, shape: Shape) -> tuple[Shape, Shape]:
        """The start and the extents of what is left after cutting."""
        starts = tuple(max(-n, 0) for n in self.before)
        return starts, tuple(n - start + min(end, 0) for n, start, end in zip(shape, starts, self.after, strict=True))

    def formula_for(self, shape: Shape) -> str:
        return self.pad.formula_for(shape).replace("x", f"x[{subscript(region(*self.kept(shape)))}]", 1)

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return self.pad.reference([inputs[0][region(*self.kept(inputs[0].shape))]])

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        require_rank("before", self.before, len(shapes[0]))
        if min(kept := self.kept(shapes[0])[1], default=0) < 0:
            refuse("before", f"with `after`, it cuts more than all of {list(shapes[0])}")
        return self.pad.infer_shapes([kept])

    def fitted(self, shapes: Shapes) -> Self:
        sides = []
        for extent, before, after in zip(shapes[0], self.before, self.after, strict=True):
            before = max(before, -max(extent - 1, 0))
            after = max(after, -max(extent - 1 + min(before, 0), 0))
            sides.append((before, after) if extent or self._is_constant else (0, 0))
        return with_fields(self, **dict(zip(self.per_dim_fields, columns(sides, 2), strict=True)))

    def boxes(self, shapes: Shapes) -> list[Box]:
        starts, extents = self.kept(shapes[0])
        return [Box(starts, self.pad.before, extents)]

    def traits(self, shapes: Shapes) -> Traits:
        crops = {"crops_before": min(self.before, default=0) < 0, "crops_after": min(self.after, default=0) < 0}
        both = any(before * after < 0 for before, after in zip(self.before, self.after, strict=True))
        return {**self.pad.traits([self.kept(shapes[0])[1]]), **crops, "pads_and_crops_a_dim": both}

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        pad, shapes = Pad.draw(choices, frame)
        assert isinstance(pad, Pad)
        sides = [list(pad.before), list(pad.after)]
        for _ in range(choices.between(1, 3) if frame.rank else 0):
            dim = choices.inner_dim(frame.rank)
            choices.pick(sides)[dim] = -1 - choices.offset(frame.shape[dim] // (8 if frame.is_large else 1))
        return cls(tuple(sides[0]), tuple(sides[1]), pad.value, pad.mode).fitted(shapes), shapes

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """Each mix of signs along the last dim and the first, in each mode. The last cuts all and pads what is left."""
        shape = edges.shape(5, 5)
        amounts = (-1, 2), (2, -1), (-2, -1), (-3, 4), (0, -4), (-5, 2)
        modes = [mode for mode in MODES if mode in edges.forms and edges.is_first and shape]
        for mode, dim, sides in product(modes, (-1, 0), amounts):
            if mode == "constant" or sides != amounts[-1]:
                before, after = (with_extent((0,) * len(shape), dim, amount) for amount in sides)
                yield Boundary(cls(before, after, 1, mode), [shape])
        if "constant" in edges.forms:
            yield Boundary(cls((0, -259), (1, 2), 1), [(2, 270)], is_far=True)
            yield Boundary(cls((-66001, 0), (1, -1), 1), [(66010, 2)], is_far=True)
