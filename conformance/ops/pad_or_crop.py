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

    def kept(self, shape: Shape) -> tuple[Shape, Shape]:
        """The start and the extents of what is left after cutting."""
        starts = tuple(min(max(-before, 0), n) for before, n in zip(self.before, shape, strict=True))
        by_dim = zip(shape, starts, self.after, strict=True)
        return starts, tuple(max(n - start + min(after, 0), 0) for n, start, after in by_dim)

    def pad_for(self, shape: Shape) -> Pad:
        """What it does to that. A cut past the other end of a dim comes off the padding there."""
        sides = []
        for before, n, after, kept in zip(self.before, shape, self.after, self.kept(shape)[1], strict=True):
            if (added := before + n + after - kept) < 0:
                refuse("before", f"with `after`, it leaves less than nothing of {list(shape)}")
            sides.append((first := min(max(before, 0), added), added - first))
        befores, afters = columns(sides, 2)
        return Pad(befores, afters, self.value, self.mode)

    def formula_for(self, shape: Shape) -> str:
        return self.pad_for(shape).formula_for(shape).replace("x", f"x[{subscript(region(*self.kept(shape)))}]", 1)

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return self.pad_for(inputs[0].shape).reference([inputs[0][region(*self.kept(inputs[0].shape))]])

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        require_rank("before", self.before, len(shapes[0]))
        return self.pad_for(shapes[0]).infer_shapes([self.kept(shapes[0])[1]])

    def fitted(self, shapes: Shapes) -> Self:
        sides = []
        for extent, before, after in zip(shapes[0], self.before, self.after, strict=True):
            before = max(before, -max(extent - 1, 0))
            after = max(after, -max(extent - 1 + min(before, 0), 0))
            sides.append((before, after) if extent or self._is_constant else (0, 0))
        return with_fields(self, **dict(zip(self.per_dim_fields, columns(sides, 2), strict=True)))

    def boxes(self, shapes: Shapes) -> list[Box]:
        starts, extents = self.kept(shapes[0])
        return [Box(starts, self.pad_for(shapes[0]).before, extents)]

    def traits(self, shapes: Shapes) -> Traits:
        crops = {"crops_before": min(self.before, default=0) < 0, "crops_after": min(self.after, default=0) < 0}
        both = any(before * after < 0 for before, after in zip(self.before, self.after, strict=True))
        cuts = (max(-before, 0) + max(-after, 0) for before, after in zip(self.before, self.after, strict=True))
        crops |= {"pads_and_crops_a_dim": both, "crops_past_extent": any(map(int.__gt__, cuts, shapes[0]))}
        return self.pad_for(shapes[0]).traits([self.kept(shapes[0])[1]]) | crops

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
        """Each mix of signs along the last dim and the first, in each mode. The last two leave nothing of the input."""
        shape = edges.shape(5, 5)
        amounts = (-1, 2), (2, -1), (-2, -1), (-3, 4), (0, -4), (-5, 2), (3, -6)
        modes = [mode for mode in MODES if mode in edges.forms and edges.is_first and shape]
        for mode, dim, sides in product(modes, (-1, 0), amounts):
            if mode == "constant" or sides not in amounts[-2:]:
                before, after = (with_extent((0,) * len(shape), dim, amount) for amount in sides)
                yield Boundary(cls(before, after, 1, mode), [shape])
        if "constant" in edges.forms:
            yield Boundary(cls((0, -259), (1, 2), 1), [(2, 270)], is_far=True)
            yield Boundary(cls((-66001, 0), (1, -1), 1), [(66010, 2)], is_far=True)
