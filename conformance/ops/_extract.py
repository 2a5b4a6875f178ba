"""Ops that take parts of a tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from tensor_conformance._dtypes import Array
from tensor_conformance._fields import Shape, integer, integers, per_dim, refuse, sequence, settle
from tensor_conformance.ops._base import Box, Op, Shapes, Traits, require_rank, with_extent


@dataclass(frozen=True, eq=False)
class Slice(Op):
    """One Python slice per dim. A start or stop may be `None`."""

    starts: tuple[int | None, ...]
    stops: tuple[int | None, ...]
    steps: tuple[int, ...]

    name = "slice"
    _formula = "x[tuple(map(slice, {starts}, {stops}, {steps}))]"
    _per_dim_fields = ("starts", "stops", "steps")

    def __post_init__(self) -> None:
        steps = per_dim("steps", self.steps, minimum=None)
        if 0 in steps:
            refuse("steps", "a step cannot be zero")
        settle(self, steps=steps)
        for field in ("starts", "stops"):
            bounds = tuple([b if b is None else integer(field, b) for b in sequence(field, getattr(self, field))])
            require_rank(field, bounds, len(steps))
            settle(self, **{field: bounds})

    def ranges(self, shape: Sequence[int]) -> list[tuple[int, int, int]]:
        """`(start, count, step)` for each dim. The start is in range, or 0 where the count is 0."""
        picked = [range(extent)[cut] for extent, cut in zip(shape, self._slices(), strict=True)]
        return [(indices.start if indices else 0, len(indices), indices.step) for indices in picked]

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        """Bounds within the dim. A backward slice through index 0 has no such stop, and keeps `None` for it."""
        starts, stops = [], []
        for extent, cut in zip(input_shapes[0], self._slices(), strict=True):
            start, stop, _ = cut.indices(extent)
            start, stop = (0, 0) if start < 0 else (start, stop)
            starts.append(start)
            stops.append(None if stop < 0 else stop)
        return self._with(starts=tuple(starts), stops=tuple(stops))

    def _is_raw(self, shapes: Shapes) -> bool:
        return None in self.stops or super()._is_raw(shapes)

    def _slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.starts, self.stops, self.steps))

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        require_rank("steps", self.steps, len(shapes[0]))
        return [tuple([count for _, count, _ in self.ranges(shapes[0])])]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0][self._slices()] if self.steps else inputs[0]]

    def _fitted(self, shapes: Shapes) -> Self:
        # Bounds that a smaller dim left just out of range come back in; those far out were meant to be.
        def inside(bounds: tuple[int | None, ...], slack: int) -> tuple[int | None, ...]:
            pairs = zip(bounds, shapes[0], strict=True)
            return tuple(b if b is None or b >= 1 << 31 else min(b, max(n - slack, 0)) for b, n in pairs)

        return self._with(starts=inside(self.starts, 1), stops=inside(self.stops, 0))

    def _boxes(self, shapes: Shapes) -> list[Box]:
        ranges = self.ranges(shapes[0])
        return [Box(tuple(r[0] for r in ranges), (0,) * len(ranges), tuple(r[1] for r in ranges))]

    def _traits(self, shapes: Shapes) -> Traits:
        counts = self._output_shapes(shapes)[0]
        return {
            "negative_step": any(step < 0 for step in self.steps),
            "largest_step": max(map(abs, self.steps), default=1),
            "smallest_step": min(self.steps, default=1),
            "last_step": self.steps[-1] if self.steps else 1,
            "dims_changed": sum(count != extent for count, extent in zip(counts, shapes[0], strict=True)),
        }


@dataclass(frozen=True, eq=False)
class Select(Op):
    """`x.take(index, dim)`: the dim is dropped."""

    dim: int
    index: int

    name = "select"
    _formula = "x.take({index}, {dim})"
    _axis_fields = ("dim",)

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim), index=integer("index", self.index))

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        return super().normalized(input_shapes)._with(index=self.index % input_shapes[0][self.dim])

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        shape = list(shapes[0])
        _require_indices("index", [self.index], shape.pop(self.dim))
        return [tuple(shape)]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].take([self.index], self.dim).squeeze(self.dim)]

    def _fitted(self, shapes: Shapes) -> Self:
        return self._with(index=_clipped(self.index, shapes[0][self.dim]))

    def _boxes(self, shapes: Shapes) -> list[Box]:
        origin = (0,) * len(shapes[0])
        return [Box(with_extent(origin, self.dim, self.index), origin, with_extent(shapes[0], self.dim, 1))]


@dataclass(frozen=True, eq=False)
class IndexSelect(Op):
    """`x.take(indices, dim)`."""

    dim: int
    indices: tuple[int, ...]

    name = "index_select"
    _formula = "x.take(np.array({indices}, int), {dim})"
    _axis_fields = ("dim",)

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim), indices=integers("indices", self.indices))

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        extent = input_shapes[0][self.dim]
        return super().normalized(input_shapes)._with(indices=tuple(index % extent for index in self.indices))

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        _require_indices("indices", self.indices, shapes[0][self.dim])
        return [with_extent(shapes[0], self.dim, len(self.indices))]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].take(np.array(self.indices, np.intp), self.dim)]

    def _fitted(self, shapes: Shapes) -> Self:
        return self._with(indices=tuple(_clipped(index, shapes[0][self.dim]) for index in self.indices))

    def _traits(self, shapes: Shapes) -> Traits:
        return {
            "index_count": len(self.indices),
            "largest_index": max(self.indices, default=0),
            "repeats_index": len(set(self.indices)) < len(self.indices),
            "reorders": list(self.indices) != sorted(self.indices),
        }


@dataclass(frozen=True, eq=False)
class Split(Op):
    """One output per size, cut along `dim`."""

    dim: int
    sizes: tuple[int, ...]

    name = "split"
    _formula = "np.split(x, np.cumsum({sizes})[:-1], {dim})"
    _axis_fields = ("dim",)

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim), sizes=integers("sizes", self.sizes, minimum=0))
        if not self.sizes:
            refuse("sizes", "at least one is needed")

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        extent = shapes[0][self.dim]
        if sum(self.sizes) != extent:
            refuse("sizes", f"they add up to {sum(self.sizes)}, but dim {self.dim} has extent {extent}")
        return [with_extent(shapes[0], self.dim, size) for size in self.sizes]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return np.split(inputs[0], list(accumulate(self.sizes[:-1])), self.dim)

    def _fitted(self, shapes: Shapes) -> Self:
        extent = shapes[0][self.dim]
        if extent == sum(self.sizes):
            return self
        cuts = [0, *(cut for cut in accumulate(self.sizes[:-1]) if cut < extent), extent]
        return self._with(sizes=tuple(np.diff(cuts).tolist()))

    def _boxes(self, shapes: Shapes) -> list[Box]:
        origin = (0,) * len(shapes[0])
        pieces = zip(accumulate(self.sizes, initial=0), self._output_shapes(shapes), strict=False)
        return [Box(with_extent(origin, self.dim, start), origin, shape) for start, shape in pieces]

    def _traits(self, shapes: Shapes) -> Traits:
        return {"equal_pieces": len(set(self.sizes)) == 1}


def _require_indices(field: str, indices: Sequence[int], extent: int) -> None:
    for index in indices:
        if not -extent <= index < extent:
            refuse(field, f"{index} is out of range for extent {extent}")


def _clipped(index: int, extent: int) -> int:
    return max(-extent, min(index, extent - 1))
