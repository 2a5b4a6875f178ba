"""Cuts a dim into windows, which may overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from numpy.lib.stride_tricks import sliding_window_view

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import MAX_RANK, Shape, integer, refuse, settle, with_extent, with_fields
from tensor_conformance.ops._base import Call, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, dims_as_written
from tensor_conformance.ops._steered import Steered

_MOST_OVERLAP = 4  # windows that have one element, where they are long


@dataclass(frozen=True, eq=False)
class Unfold(Steered):
    """Windows of `size` elements along `dim`, one every `step`. `dim` counts them, and a new last dim runs within."""

    dim: int
    size: int
    step: int

    name = "unfold"
    axis_fields = ("dim",)
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        settle(
            self, dim=integer("dim", self.dim), size=integer("size", self.size, 0), step=integer("step", self.step, 1)
        )

    def formula_for(self, shape: Shape) -> str:
        dim, last = self.dim % len(shape), shape[self.dim] - self.size
        places = f"np.arange(0, {last + 1}, {self.step})[:, None] + np.arange({self.size})"
        return f"np.moveaxis(x.take({places}, {dim}), {dim + 1}, -1)"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        x, dim = inputs[0], self.dim % inputs[0].ndim
        windows = sliding_window_view(x.view(f"V{x.itemsize}"), self.size, dim)  # it takes only numpy's own dtypes
        return [windows[*[slice(None)] * dim, :: self.step].view(x.dtype)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        if self.size > (extent := shapes[0][self.dim]):
            refuse("size", f"{self.size} exceeds the extent {extent}")
        return [(*with_extent(shapes[0], self.dim, (extent - self.size) // self.step + 1), self.size)]

    def fitted(self, shapes: Shapes) -> Self:
        return with_fields(self, size=min(self.size, shapes[0][self.dim]))

    def traits(self, shapes: Shapes) -> Traits:
        return {"overlaps": self.step < self.size, "left_over": (shapes[0][self.dim] - self.size) % self.step}

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(rank + 1, min(rank + 1, MAX_RANK) + 1)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        shape, dim = frame.input_shape(choices), choices.inner_dim(frame.rank)
        size = min(choices.pick((2, 3, choices.up_to(shape[dim]), choices.near_edge(), shape[dim])), shape[dim])
        step = choices.pick((1, 2, size, size // 2, choices.up_to(2 * size)))
        least = -(-size // _MOST_OVERLAP) if frame.is_large or size > 2 * _MOST_OVERLAP else 1
        return cls(dims_as_written(choices, frame, dim)[0], size, max(step, least, 1)), [shape]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for shape, dim, offset, _, length in edges.runs():
            if len(shape) < MAX_RANK:
                yield Boundary(cls(dim, length, offset + 1), [with_extent(shape, dim, length + 2 * offset + 3)])
        yield Boundary(cls(1, 400, 160), [(2, 1700)], is_far=True)  # the frames of a spectrogram
        yield Boundary(cls(0, 2, 66001), [(140003, 2)], is_far=True)
