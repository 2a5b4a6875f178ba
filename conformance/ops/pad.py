"""Surrounds a tensor with a constant, or with its own elements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, ClassVar, Literal, Self, get_args

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, one_of, per_dim, refuse, settle, with_extent, with_fields
from tensor_conformance.ops import _pad_value
from tensor_conformance.ops._base import Box, Call, Shapes, Traits, region, require_rank
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._every import boxes_in
from tensor_conformance.ops._frame import Frame, columns, dims_to_change, feature_dims, margins, plane_dims
from tensor_conformance.ops._steered import Steered

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

Mode = Literal["constant", "reflect", "symmetric", "edge", "wrap"]
MODES: tuple[Mode, ...] = get_args(Mode)


@dataclass(frozen=True, eq=False)
class _Padding(Steered):
    before: tuple[int, ...]
    after: tuple[int, ...]
    value: _pad_value.PadValue = 0
    mode: Mode = "constant"

    per_dim_fields = ("before", "after")
    value_fields = ("value",)
    forms_keyword = "pad_modes"
    _least_amount: ClassVar[int | None] = 0

    def __post_init__(self) -> None:
        settle(self, **{side: per_dim(side, getattr(self, side), self._least_amount) for side in self.per_dim_fields})
        require_rank("after", self.after, len(self.before))
        one_of("mode", self.mode, MODES)
        settle(self, value=_pad_value.check("value", self.value) if self._is_constant else 0)

    @property
    def _is_constant(self) -> bool:
        return self.mode == "constant"

    def written_fields(self) -> dict[str, object]:
        """A constant pad is written, and so digested, as it was before there were modes."""
        amounts = {"before": self.before, "after": self.after}
        return amounts | ({"value": self.value} if self._is_constant else {"mode": self.mode})

    def plainer(self, shapes: Shapes) -> Iterator[Call]:
        if not self._is_constant:
            yield replace(self, mode="constant", value=1), list(shapes)

    def is_within(self, row: "Supports") -> bool:
        return self.mode in row.pad_modes

    @classmethod
    def forms_in(cls, row: "Supports") -> Sequence[str]:
        return row.pad_modes

    def form_name(self) -> str:
        return self.mode


@dataclass(frozen=True, eq=False)
class Pad(_Padding):
    """`np.pad`, with one amount per dim on each side. Only the mode "constant" has a `value`; in the others it is 0."""

    name = "pad"

    def formula_for(self, shape: Shape) -> str:
        how = "constant_values={value}" if self._is_constant else f'"{self.mode}"'
        return f"np.pad(x, {list(zip(self.before, self.after, strict=True))}, {how})" if shape else "x"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        x = inputs[0]
        if x.size and x.ndim and not self._is_constant:
            return [np.pad(x, list(zip(self.before, self.after, strict=True)), self.mode)]
        padded = np.full(self.infer_shapes([x.shape])[0], np.array(self.value, x.dtype))
        padded[region(self.before, x.shape)] = x
        return [padded]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        require_rank("before", self.before, len(shapes[0]))
        padded = tuple(map(sum, zip(self.before, shapes[0], self.after, strict=True)))
        if not self._is_constant and any(new > old == 0 for old, new in zip(shapes[0], padded, strict=True)):
            refuse("mode", f"{self.mode!r} has no element with which to pad a dim of extent 0")
        return [padded]

    def fitted(self, shapes: Shapes) -> Self:
        if self._is_constant:
            return self

        def where_filled(amounts: Shape) -> Shape:
            return tuple(amount if extent else 0 for amount, extent in zip(amounts, shapes[0], strict=True))

        return with_fields(self, before=where_filled(self.before), after=where_filled(self.after))

    def boxes(self, shapes: Shapes) -> list[Box]:
        return [Box((0,) * len(self.before), self.before, shapes[0])]

    def traits(self, shapes: Shapes) -> Traits:
        excesses = [max(sides) - extent for *sides, extent in zip(self.before, self.after, shapes[0], strict=True)]
        return {
            "pads_before": any(self.before),
            "pads_after": any(self.after),
            "pad_value": _pad_value.sort_of(self.value),
            "pad_mode": self.mode,
            "pads_whole_extent": not self._is_constant and max(excesses, default=-1) >= 0,
            "pads_past_extent": not self._is_constant and max(excesses, default=0) > 0,
        }

    @classmethod
    def every_call(cls, shape: Shape, forms: Sequence[str]) -> Iterator[Call]:
        for before, inner in boxes_in(shape):
            after = tuple(whole - start - length for whole, start, length in zip(shape, before, inner, strict=True))
            yield from ((cls(before, after, 1, mode), [inner]) for mode in MODES if mode in forms)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        modes = cls.forms_in(frame.row) if frame.row else MODES[:1]
        mode = choices.pick([mode for mode in MODES if mode in modes and frame.form in (None, mode)])
        changed = dims_to_change(choices, frame.rank)
        amounts = [margins(choices, frame, dim, n) if dim in changed else (0, 0) for dim, n in enumerate(frame.shape)]
        if mode != "constant" and changed and choices.one_in(3):
            dim = choices.pick(sorted(changed))
            turns = _about_whole_turns(frame.shape[dim])
            amounts[dim] = choices.pick(turns), choices.pick(turns)
        before, after = columns(amounts, 2)
        op, shape = cls(before, after, _pad_value.draw(choices, frame.dtype), mode), frame.input_shape(choices)
        return op.fitted([shape]), [shape]

    @classmethod
    def calls_in_models(cls, shape: Shape) -> Iterator[Call]:
        """Around a plane, as before a convolution; before the first token; and up to whole blocks."""
        rank = len(shape)

        def call(dims: Sequence[int], before: int, after: int, mode: Mode = "constant") -> Call:
            amounts = columns([(before, after) if dim in dims else (0, 0) for dim in range(rank)], 2)
            return cls(amounts[0], amounts[1], mode=mode), [shape]

        for plane in plane_dims(rank):
            yield from (call(plane, *amounts) for amounts in ((1, 1), (3, 3), (0, 1)))
        yield from (call(plane_dims(rank)[0], 2, 2, mode) for mode in MODES[1:])
        yield call([rank - 1], 3, 0)
        yield from (call([dim], 0, -shape[dim] % 32 or 32) for dim in feature_dims(rank))

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        shape = edges.shape(2, 3)
        if edges.is_first:
            for dtype, value in _pad_value.telling(edges.dtypes):
                yield Boundary(cls((1,) * len(shape), shape, value), [shape], dtype)
        for dtype, length, rooms in edges.byte_runs():
            for room in rooms[1:]:
                shape = edges.shape(3, length)
                before, after = (with_extent((0,) * len(shape), -1, amount) for amount in room)
                yield Boundary(cls(before, after, 1), [shape], dtype, is_far=True)
        for mode in (mode for mode in MODES if mode in edges.forms):
            if mode != "constant" and edges.is_first:
                yield from cls._mirrored(edges, mode)
            # Amounts past 8 bits, and amounts on outer dims that exceed their extents
            yield Boundary(cls((0, 259), (1, 2), 1, mode), [(2, 5)], is_far=True)
            yield Boundary(cls((257, 0), (0, 300), 1, mode), [(3, 2)], is_far=True)
            yield Boundary(cls((3, 5, 0, 1), (2, 0, 9, 0), 1, mode), [(2, 2, 3, 5)], is_far=True)
        if edges.is_first and not edges.layout.is_paged:  # past 16 bits
            yield Boundary(cls((0, 70001), (0, 1), 1), [(2, 5)], is_far=True)
            yield Boundary(cls((1, 0), (70001, 0), 1), [(3, 2)], is_far=True)

    @classmethod
    def _mirrored(cls, edges: Edges, mode: Mode) -> Iterator[Boundary]:
        """On each side, each amount at which the copies turn round or start again; also of a single element."""
        for extent in 1, 2, 4:
            shape = edges.shape(2, extent)
            if not shape:
                return
            none = (0,) * len(shape)
            for amount, is_before in product(set(_about_whole_turns(extent)) - {0}, (True, False)):
                one_side = with_extent(none, -1, amount)
                yield Boundary(cls(*((one_side, none) if is_before else (none, one_side)), mode=mode), [shape])


def _about_whole_turns(extent: int) -> Shape:
    return 0, extent - 1, extent, extent + 1, 2 * extent - 1, 2 * extent + 1
