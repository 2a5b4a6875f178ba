"""Draws the links of a chain, each for the shape and dtype that the one before it leaves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import DType
from tensor_conformance._basics.fields import MAX_RANK, Shape
from tensor_conformance._basics.sizes import LARGE_ELEMENTS
from tensor_conformance.ops._base import Op, may_convert, may_retype, with_values
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._from_arguments import strategy_for
from tensor_conformance.ops._links import Composite
from tensor_conformance.ops._steered import Overlapping, gives_a_list
from tensor_conformance.ops._undoing import undoing
from tensor_conformance.ops.clone import Clone
from tensor_conformance.ops.convert import Convert
from tensor_conformance.ops.expand import Expand
from tensor_conformance.ops.pad import Pad
from tensor_conformance.ops.permute import Permute
from tensor_conformance.ops.reshape import Reshape
from tensor_conformance.ops.slice import Slice

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

Drawn = tuple[list[Op], Shape]  # the links, and the shape of the input

_ATTEMPTS = 12  # at a chain, and at each link: the op that is picked may have no case for the shape in hand
_MOST_GROWTH, _ALWAYS_SMALL = 2, 4096  # an intermediate may be so many times the input, or have this many elements
_COUNTED_LINKS = 2  # a rank that only a longer chain can reach is not asked for


class Undo(NamedTuple):
    """Stands for the op that takes back a chain's first one."""

    exactly: bool


Recipe = tuple[type[Op] | Undo, ...]

_VIEWS = (Permute, Reshape, Pad, Slice, Expand)  # which compilers fold into one index formula
_REWRITTEN: tuple[Recipe, ...] = ((Permute, Reshape, Permute), (Pad, Permute, Reshape), (Pad, Slice), (Expand, Reshape))


class Recipes(NamedTuple):
    """The chains that every run has, as the types of their links."""

    pairs: Sequence[Recipe]
    views: Sequence[Recipe]
    undone: Sequence[Recipe]
    around: Sequence[Recipe]  # optimisers push a permute through its neighbours, in the hope of meeting its inverse
    rewritten: Sequence[Recipe]

    @classmethod
    def of(cls, row: Supports) -> Recipes:
        declared = linkable(row)
        undone = list(product(declared, (Undo(exactly=True), Undo(exactly=False))))
        return cls(
            pairs=list(product(declared, repeat=2)),
            views=list(product([op for op in _VIEWS if op in declared], repeat=3)),
            undone=undone,
            around=[(Permute, *recipe) for recipe in undone] if Permute in declared else [],
            rewritten=[recipe for recipe in _REWRITTEN if set(recipe) <= set(declared)],
        )


def linkable(row: Supports | None) -> list[type[Op]]:
    """The row's ops that turn one tensor into a new one."""
    from tensor_conformance.ops import _BUILT_IN, _DEFAULT  # complete only once this module has been imported

    declared = row._op_types.values() if row else [_BUILT_IN[name] for name in _DEFAULT]
    return [op for op in declared if op.input_counts == range(1, 2) and _makes_one_new_tensor(op)]


def _makes_one_new_tensor(op_type: type[Op]) -> bool:
    if op_type._computes or may_retype(op_type) != may_convert(op_type):  # the data of a chain must suit each link
        return False
    return not (issubclass(op_type, (Composite, Overlapping)) or gives_a_list(op_type))


def reachable_ranks(row: Supports, rank: int, raw: bool, empty: bool) -> list[int]:
    """Of the output."""
    op_types, ranks = linkable(row), {rank}
    if raw and not any(op.output_ranks(rank, True, False) for op in op_types):
        return []
    for _ in range(_COUNTED_LINKS):
        ranks = {after for before in ranks for op in op_types for after in op.output_ranks(before, False, empty)}
        ranks &= set(row._ranks)
    return sorted(ranks)


def any_links(choices: Choices, frame: Frame, length: int) -> Drawn | None:
    op_types = linkable(frame.row)
    for _ in range(_ATTEMPTS if op_types else 0):
        branch, draft = choices._branch(), Draft(frame, length)
        for _ in range(_ATTEMPTS * length):
            if draft.links and branch.one_in(4):
                draft.add_undoing(branch, branch.below(len(draft.links)), exactly=branch.one_in(2))
            else:
                draft.add(branch, branch.pick(op_types))
            if drawn := draft.finished():
                return drawn
            if len(draft.links) == length:
                break
    return None


@dataclass
class Draft:
    """A chain in the making. Where a link cannot be added, it stays as it was."""

    frame: Frame
    length: int
    links: list[Op] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)  # before each link, and after the last

    def add(self, choices: Choices, op_type: type[Op]) -> None:
        is_first = not self.links
        shape = self.frame.shape if is_first else self.shapes[-1]
        if not is_first and 0 in shape and not op_type.takes_any_arguments:  # it cannot be drawn full and then fitted
            if op := choices.example(strategy_for(op_type, shape)):
                self._append(op, shape)
            return
        rank, empty = len(shape), is_first and self.frame.empty
        raw = self.frame.raw and bool(op_type.output_ranks(rank, True, empty)) and not choices.one_in(3)
        ranks = [after for after in op_type.output_ranks(rank, raw, empty) if after in self._next_ranks()]
        filled, dtype = tuple(max(extent, 1) for extent in shape), self._dtype_before(len(self.links))
        frame = Frame(filled, self.frame.row, dtype, ranks, raw=raw, empty=empty, keeps_shape=not is_first)
        frame = (
            replace(frame, room=_MOST_GROWTH * max(prod(self.frame.shape), LARGE_ELEMENTS))
            if self.frame.is_large
            else frame
        )
        call = op_type.draw(choices, frame) if ranks else None
        if call and (is_first or call[1] == [shape]):
            self._append(call[0], call[1][0])
        elif call and op_type.takes_any_arguments:
            self._append(call[0], shape, needs_fitting=True)

    def add_undoing(self, choices: Choices, position: int, *, exactly: bool) -> None:
        """What would take back the link at this position, or something very like that."""
        link, shape = self.links[position], self.shapes[position]
        op = undoing(choices, link.normalized([shape]), shape, self._dtype_before(position), exactly=exactly)
        if op and (self.frame.row is None or self.frame.row._has_op(op)):
            self._append(op, self.shapes[-1])

    def follow(self, choices: Choices, recipe: Recipe) -> None:
        """Up to the first link that cannot be added."""
        for count, step in enumerate(recipe):
            if len(self.links) < count:
                break
            if isinstance(step, Undo):
                self.add_undoing(choices, 0, exactly=step.exactly)
            else:
                self.add(choices, step)

    @property
    def is_busy(self) -> bool:
        """Whether every link does something."""
        return all(map(_does_something, self.links, self.shapes))

    def finished(self) -> Drawn | None:
        if len(self.links) < self.length:
            return None
        is_raw = any(op.is_raw([shape]) for op, shape in zip(self.links, self.shapes, strict=False))
        is_empty = 0 in self.shapes[0] + self.shapes[-1]
        meets_frame = (is_raw, is_empty) == (self.frame.raw, self.frame.empty)
        return (_with_convertible_values(self.links), self.shapes[0]) if meets_frame else None

    def _append(self, op: Op, shape: Shape, needs_fitting: bool = False) -> None:
        try:
            op = op.fitted([shape]) if needs_fitting else op
            op = op if op.output_padding() is None else replace(op, **dict.fromkeys(op.value_fields))
            (output,) = op.output_shapes([shape])
        except (ValueError, IndexError):
            return
        room = max(_MOST_GROWTH * prod(self.shapes[0] if self.shapes else shape), _ALWAYS_SMALL)
        is_allowed = (self.frame.raw or not op.is_raw([shape])) and (self.frame.empty or 0 not in output)
        if is_allowed and op.written_region() is ... and len(output) in self._next_ranks() and prod(output) <= room:
            self.links.append(op)
            self.shapes = [*(self.shapes or [shape]), output]

    def _next_ranks(self) -> Sequence[int]:
        if len(self.links) == self.length - 1:
            return self.frame.output_ranks
        return self.frame.row._ranks if self.frame.row else range(MAX_RANK + 1)

    def _dtype_before(self, position: int) -> DType:
        dtype = self.frame.dtype
        for op in self.links[:position]:
            dtype = op.result_dtype(dtype)
        return dtype


def _with_convertible_values(links: list[Op]) -> list[Op]:
    """A pad value that is converted later becomes 1, which every dtype holds. Zero stays, as it has its own paths."""
    last = max((position for position, op in enumerate(links) if may_convert(type(op))), default=0)
    return [with_values(op, lambda value: int(value != 0)) for op in links[:last]] + links[last:]


def _does_something(op: Op, shape: Shape) -> bool:
    if isinstance(op, (Clone, Convert)) or op.output_shapes([shape]) != [shape]:
        return True
    numbers = np.arange(prod(shape)).reshape(shape)
    return bool((with_values(op, lambda _: 0).reference([numbers])[0] != numbers).any())
