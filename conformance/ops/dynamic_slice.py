"""Reads or writes a box, whose start is in a tensor and so is not known when the kernel is chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, per_dim, refuse, settle, with_extent, with_fields
from tensor_conformance.ops._along_dim import WIDE_TABLES
from tensor_conformance.ops._base import Call, Shapes, region, require_rank
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, dims_to_change, emptied_by_arguments, interval, margins
from tensor_conformance.ops._indexed import Indexed
from tensor_conformance.ops._roles import In, Index
from tensor_conformance.ops._steered import Steered

_BOX = "tuple(slice(int(start), int(start) + n) for start, n in zip(inputs[1], {extent}))"


@dataclass(frozen=True, eq=False)
class _AtOffsets(Steered, Indexed):
    extent: tuple[int, ...]

    input_roles = In(None), Index(None, below="index_limit")
    least_rank = 1

    def __post_init__(self) -> None:
        settle(self, **{field: per_dim(field, getattr(self, field)) for field in self.per_dim_fields})

    def input_shapes(self, shape: Shape) -> list[Shape]:
        return [shape, (len(shape),)]

    def suited(self, shapes: Shapes) -> list[Shape]:
        return self.input_shapes(shapes[0])

    def _starts_in(self, whole: Shape, shapes: Shapes) -> Shape:
        """How many there are along each dim."""
        require_rank("extent", self.extent, len(whole))
        if not whole or shapes[1] != (len(whole),):
            refuse("inputs", f"there must be a start for each dim, and at least one, not {list(shapes[1])}")
        if any(map(int.__gt__, self.extent, whole)):
            refuse("extent", f"{list(self.extent)} does not fit in {list(whole)}")
        return tuple(n - length + 1 for n, length in zip(whole, self.extent, strict=True))

    @classmethod
    def _within(cls, extent: Shape, whole: Shape) -> Call:
        raise NotImplementedError

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for shape, dim, offset, _, length in edges.runs():
            yield Boundary(*cls._within(with_extent(shape, dim, length), with_extent(shape, dim, offset + length)))
        for extent in WIDE_TABLES:
            yield from (Boundary(*cls._within((2, 2), s), is_far=True) for s in ((extent, 2), (2, extent)))


@dataclass(frozen=True, eq=False)
class DynamicSlice(_AtOffsets):
    """The box `extent` of `x`. `inputs[1]` has its start along each dim."""

    name = "dynamic_slice"
    formula = f"x[{_BOX}]"
    per_dim_fields = ("extent",)

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0][region(inputs[1].tolist(), self.extent)]]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        return [self.extent]

    def index_limit(self, shapes: Shapes) -> Shape:
        return self._starts_in(shapes[0], shapes)

    def fitted(self, shapes: Shapes) -> Self:
        return with_fields(self, extent=tuple(map(min, self.extent, shapes[0])))

    @classmethod
    def _within(cls, extent: Shape, whole: Shape) -> Call:
        return cls(extent), [whole, (len(whole),)]

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        frame, takes_nothing = emptied_by_arguments(choices, frame)
        shape, cut = frame.input_shape(choices), dims_to_change(choices, frame.rank)
        extent = tuple(interval(choices, frame, n)[1] if dim in cut else n for dim, n in enumerate(shape))
        return cls._within(with_extent(extent, min(cut), 0) if takes_nothing else extent, shape)


@dataclass(frozen=True, eq=False)
class DynamicUpdate(_AtOffsets):
    """`x`, of shape `extent`, goes into the destination from the starts in `inputs[1]`. The rest keeps its values."""

    dst_shape: tuple[int, ...]

    name = "dynamic_update"
    formula = f"out[{_BOX}] = x"
    per_dim_fields = ("extent", "dst_shape")
    writes_by_index = True

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0]]

    def written_at(self, indices: Array) -> Any:
        return region(indices.tolist(), self.extent)

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        if shapes[0] != self.extent:
            refuse("inputs", f"the update must have shape {list(self.extent)}, not {list(shapes[0])}")
        return [self.dst_shape]

    def index_limit(self, shapes: Shapes) -> Shape:
        return self._starts_in(self.dst_shape, shapes)

    def fitted(self, shapes: Shapes) -> Self:
        by_dim = zip(self.dst_shape, self.extent, shapes[0], strict=True)
        return with_fields(self, extent=shapes[0], dst_shape=tuple(whole - old + new for whole, old, new in by_dim))

    @classmethod
    def _within(cls, extent: Shape, whole: Shape) -> Call:
        return cls(extent, whole), [extent, (len(whole),)]

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        shape, grown = frame.input_shape(choices), dims_to_change(choices, frame.rank)
        whole = [n + sum(margins(choices, frame, dim, n)) if dim in grown else n for dim, n in enumerate(shape)]
        return cls._within(shape, tuple(whole))
