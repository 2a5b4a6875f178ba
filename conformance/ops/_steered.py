"""The base of the built-in ops. They write `draw`, which can also adjust the shape, and get `arguments` from it."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self, cast

from tensor_conformance._basics.choices import Choices, Drawn, Fixed
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import MAX_RANK, Shape
from tensor_conformance.ops._base import Op, Shapes, Traits
from tensor_conformance.ops._frame import Frame

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

NEVER = MAX_RANK + 1
_TRIES = 30  # to tell a shape that has no op from an unlucky draw


@dataclass(frozen=True, eq=False)
class Steered(Op):
    _least_rank: ClassVar[int] = 0
    _raw_from_rank: ClassVar[int] = NEVER  # the least rank at which it has raw arguments

    takes_any_arguments = True

    @classmethod
    def _ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(rank, rank + 1)

    @classmethod
    def output_ranks(cls, rank: int, raw: bool, empty: bool) -> Collection[int]:
        least = max(cls._least_rank, cls._raw_from_rank if raw else 0, 1 if empty else 0)
        return cls._ranks_from(rank, raw, empty) if rank >= least else ()

    def traits(self, shapes: Shapes) -> Traits:
        return {}

    @classmethod
    def arguments(cls, shape: Shape) -> SearchStrategy[Self]:
        from hypothesis import strategies as st

        @st.composite
        def drawn(draw: DrawFn) -> Op | None:
            return cls._drawn_for(Drawn(draw), tuple(shape))

        if not any(cls._drawn_for(Fixed(number), tuple(shape)) for number in range(_TRIES)):
            return st.nothing()
        return cast("SearchStrategy[Self]", drawn().filter(bool))

    @classmethod
    def _drawn_for(cls, choices: Choices, shape: Shape) -> Self | None:
        raw = bool(cls.output_ranks(len(shape), True, False)) and choices.one_in(3)
        ranks = [rank for rank in cls.output_ranks(len(shape), raw, False) if rank <= MAX_RANK]
        filled = tuple(max(extent, 1) for extent in shape)
        # A bool's pad values are exact in every dtype.
        call = cls.draw(choices, Frame(filled, None, TYPES["bool"].dtype, ranks, raw=raw)) if ranks else None
        with suppress(ValueError):
            if call:
                shapes = call[0].input_shapes(shape)
                op = call[0].fitted(shapes) if call[1] != shapes else call[0]
                op.output_shapes(shapes)
                return cast("Self", op)
        return None
