"""What an op's `draw` works within, and the choices that several ops share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Any

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import DType
from tensor_conformance._basics.fields import Shape, with_extent
from tensor_conformance._basics.sizes import LARGE_ELEMENTS

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

_SIGN_BITS = 6  # a longer list of dims or indices repeats its pattern of signs, so that one small choice decides them
_WIDE_SLAB = 200  # elements across the other dims


@dataclass(frozen=True)
class Frame:
    """What the suite has chosen for a case, and leaves to the op to meet."""

    shape: Shape
    """Of the first input, without zeros. The op may adjust it."""

    row: "Supports | None"
    """The capability row, if there is one."""

    dtype: DType

    output_ranks: Sequence[int]
    """The first output must have one of these."""

    inputs: int = 1

    raw: bool = False
    """Some argument should be raw."""

    empty: bool = False
    """Some tensor should be empty."""

    form: str | None = None
    """One of the op's `forms_in(row)`, or None for any."""

    aliasing: str = "none"
    """With "inputs", two inputs should have one shape. The others are as in `Supports`."""

    keeps_shape: bool = False
    """The input is there already, as within a chain, so an adjusted shape is of no use."""

    room: int | None = None
    """About the most elements that a tensor should have. None: whatever the shape takes."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_large(self) -> bool:
        """If so, arguments should neither multiply the size nor leave little of it."""
        return prod(self.shape) > LARGE_ELEMENTS

    def input_shape(self, choices: Choices, keep: Sequence[int] = ()) -> Shape:
        """The shape, with a zero outside the dims `keep` where the case is to be empty."""
        if not self.empty:
            return self.shape
        return with_extent(self.shape, choices.pick([dim for dim in range(self.rank) if dim not in keep]), 0)


def emptied_by_arguments(choices: Choices, frame: Frame) -> tuple[Frame, bool]:
    """Decides whether an empty case owes it to the arguments. If so, the frame for its input is not empty."""
    return (replace(frame, empty=False), True) if frame.empty and choices.one_in(2) else (frame, False)


def as_written(choices: Choices, frame: Frame, values: Sequence[int], bounds: Sequence[int]) -> tuple[int, ...]:
    """Dims or indices as a caller writes them: in a raw case, at least one counts from the end."""
    if not frame.raw or not values:
        return tuple(values)
    signs = 1 + choices.below((1 << min(len(values), _SIGN_BITS)) - 1)  # a bit for each that is negative
    return tuple(
        value - bound if signs >> position % _SIGN_BITS & 1 else value
        for position, (value, bound) in enumerate(zip(values, bounds, strict=True))
    )


def dims_as_written(choices: Choices, frame: Frame, *dims: int) -> tuple[int, ...]:
    return as_written(choices, frame, dims, [frame.rank] * len(dims))


def dims_to_change(choices: Choices, rank: int) -> set[int]:
    """One dim, two, or all of them."""
    if rank == 0 or choices.one_in(3):
        return set(range(rank))
    return {choices.inner_dim(rank) for _ in range(choices.between(1, 2))}


def is_wide(shape: Shape, dim: int) -> bool:
    """If so, little may be added along the dim, or the output would be too large."""
    return prod(shape) > _WIDE_SLAB * shape[dim]


def interval(choices: Choices, frame: Frame, extent: int) -> tuple[int, int]:
    """The start and length of a run inside a dim."""
    if extent == 0:
        return 0, 0
    if frame.is_large:  # little of the dim is left out, so that the output is large too
        spare = extent // 16
        start = choices.below(min(spare, 5) + 1)
        return start, extent - start - choices.below(min(spare, 3) + 1)
    start = choices.offset(extent - 1)
    runs_to_the_end = choices.below(3) == 0
    return start, extent - start - (0 if runs_to_the_end else choices.offset(extent - start - 1))


def margins(choices: Choices, frame: Frame, dim: int, extent: int) -> tuple[int, int]:
    """Room before and after a dim. Only the inner dims get much, or the output would grow past all bounds."""
    depth = frame.rank - dim  # 1 for the last dim
    is_tiled_dim = depth <= 2
    if depth > 3 or (frame.is_large and extent < 16):
        return choices.below(2), int(choices.one_in(3))
    if is_tiled_dim and not frame.is_large and choices.one_in(4):
        return choices.near_edge() % 70, choices.offset(33)  # up to just past two tiles, and just past one
    return choices.below(6 if is_tiled_dim else 5), choices.below(4)  # every phase of a vector, and one vector on


def columns(rows: Sequence[Sequence[Any]], count: int) -> list[tuple[Any, ...]]:
    """Also where there are no rows."""
    return [tuple(row[column] for row in rows) for column in range(count)]
