"""Copies a box from one tensor into another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tensor_conformance._choices import Choices
from tensor_conformance._dtypes import Array
from tensor_conformance._fields import Shape, per_dim, refuse, settle, with_extent
from tensor_conformance.ops._base import Box, Call, Shapes, Traits, region, require_rank
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, columns, dims_to_change, emptied_by_arguments, interval, margins
from tensor_conformance.ops._steered import Steered


@dataclass(frozen=True, eq=False)
class CopyOffset(Steered):
    """The box `extent` goes from `src_offset` to `dst_offset`. The rest of the destination keeps its values."""

    extent: tuple[int, ...]
    src_offset: tuple[int, ...]
    dst_offset: tuple[int, ...]
    dst_shape: tuple[int, ...]

    name = "copy_offset"
    formula = "x[tuple(slice(start, start + n) for start, n in zip({src_offset}, {extent}))]"
    per_dim_fields = ("extent", "src_offset", "dst_offset", "dst_shape")

    def __post_init__(self) -> None:
        for field in self.per_dim_fields:
            settle(self, **{field: per_dim(field, getattr(self, field))})
            require_rank(field, getattr(self, field), len(self.extent))
        self._require_inside("dst_offset", self.dst_offset, self.dst_shape)

    def _require_inside(self, field: str, offset: Shape, shape: Shape) -> None:
        for dim, (start, length, extent) in enumerate(zip(offset, self.extent, shape, strict=True)):
            if start + length > extent:
                refuse(field, f"along dim {dim} the box ends at {start + length}, past the tensor's extent {extent}")

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0][region(self.src_offset, self.extent)]]

    def written_region(self) -> Any:
        return region(self.dst_offset, self.extent)

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        require_rank("extent", self.extent, len(shapes[0]))
        self._require_inside("src_offset", self.src_offset, shapes[0])
        return [self.dst_shape]

    def fitted(self, shapes: Shapes) -> Self:
        starts = tuple(min(start, max(n - 1, 0)) for start, n in zip(self.src_offset, shapes[0], strict=True))
        extent = tuple(min(length, n - start) for length, n, start in zip(self.extent, shapes[0], starts, strict=True))
        cut = [old - new for old, new in zip(self.extent, extent, strict=True)]
        dst_shape = tuple(n - lost for n, lost in zip(self.dst_shape, cut, strict=True))
        return self._with(extent=extent, src_offset=starts, dst_shape=dst_shape)

    def boxes(self, shapes: Shapes) -> list[Box]:
        return [Box(self.src_offset, self.dst_offset, self.extent)]

    def traits(self, shapes: Shapes) -> Traits:
        return {"fills_destination": self.extent == self.dst_shape, "copies_nothing": 0 in self.extent}

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        frame, copies_nothing = emptied_by_arguments(choices, frame)
        shape = frame.input_shape(choices)
        changed = dims_to_change(choices, frame.rank)
        by_dim = []
        for dim, extent in enumerate(shape):
            start, length = interval(choices, frame, extent) if dim in changed else (0, extent)
            before, after = margins(choices, frame, dim, extent) if dim in changed else (0, 0)
            by_dim.append((length, start, before, before + length + after))
        op = cls(*columns(by_dim, 4))
        if copies_nothing:
            op = replace(op, extent=with_extent(op.extent, choices.below(frame.rank), 0))
        return op, [shape]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for shape, dim, source, destination, length in edges.runs(two_offsets=True):
            origin = (0,) * len(shape)
            # On each side, the box now ends with its tensor and now a little before.
            source_rest, destination_rest = destination % 2, (source + length) % 3
            op = cls(
                with_extent(shape, dim, length),
                with_extent(origin, dim, source),
                with_extent(origin, dim, destination),
                with_extent(shape, dim, destination + length + destination_rest),
            )
            yield Boundary(op, [with_extent(shape, dim, source + length + source_rest)])
        # Offsets past 8 bits, and past a work group or a page, along each of the last three dims
        yield Boundary(cls((2, 7), (1, 258), (0, 1027), (3, 1040)), [(3, 270)], is_far=True)
        yield Boundary(cls((5, 3), (1026, 1), (257, 2), (263, 6)), [(1033, 4)], is_far=True)
        yield Boundary(cls((6, 2, 3), (130, 0, 1), (259, 1, 0), (266, 3, 3)), [(137, 2, 4)], is_far=True)
