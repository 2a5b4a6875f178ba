"""What an op's `draw` works within, and the choices that several ops share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Any

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import DType
from tensor_conformance._basics.fields import MAX_RANK, Shape, with_extent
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
    def index_ranks(self) -> range:
        """Those that an index tensor may have."""
        return self.row._index_ranks if self.row else range(MAX_RANK + 1)

    @property
    def is_large(self) -> bool:
        """If so, arguments should be of any scale that the room allows, and often those of models."""
        return max(prod(self.shape), self.room or 0) > LARGE_ELEMENTS

    @property
    def growth(self) -> int:
        """How many times the shape a tensor may be."""
        return max(self.room // prod(self.shape), 1) if self.room else 2

    def spare(self, dim: int) -> int:
        """How much a dim may grow by."""
        elements = prod(self.shape)
        return max((self.room or 2 * elements) - elements, 0) * self.shape[dim] // elements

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


def feature_dims(rank: int) -> list[int]:
    """Where models have their channels, heads or features: second, or last."""
    return sorted({min(1, rank - 1), rank - 1})


def plane_dims(rank: int) -> list[tuple[int, int]]:
    """Where they have a height and a width: last, or before the channels."""
    return [(rank - 2, rank - 1), (rank - 3, rank - 2)][: 2 if rank > 3 else 1]


def is_wide(shape: Shape, dim: int) -> bool:
    """If so, little may be added along the dim, or the output would be too large."""
    return prod(shape) > _WIDE_SLAB * shape[dim]


def interval(choices: Choices, frame: Frame, extent: int) -> tuple[int, int]:
    """The start and length of a run inside a dim."""
    if extent == 0:
        return 0, 0
    match choices.pick(("most", "most", "a part", "any")) if frame.is_large else "any":
        case "most":  # so that the output is large too
            start = choices.below(min(extent // 16, 5) + 1)
            return start, extent - start - choices.below(min(extent // 16, 3) + 1)
        case "a part":  # a half, a third or a quarter, as of fused weights or of a rotary embedding
            parts = min(choices.pick((2, 2, 3, 4)), extent)
            return extent // parts * choices.below(parts), extent // parts
    start = choices.offset(extent - 1)
    runs_to_the_end = choices.below(3) == 0
    return start, extent - start - (0 if runs_to_the_end else choices.offset(extent - start - 1))


def margins(choices: Choices, frame: Frame, dim: int, extent: int) -> tuple[int, int]:
    """Room before and after a dim. Only the inner dims get much, or the output would grow past all bounds."""
    if frame.is_large:
        return _large_margins(choices, extent, frame.spare(dim))
    depth = frame.rank - dim  # 1 for the last dim
    is_tiled_dim = depth <= 2
    if depth > 3:
        return choices.below(2), int(choices.one_in(3))
    if is_tiled_dim and choices.one_in(4):
        return choices.near_edge() % 70, choices.offset(33)  # up to just past two tiles, and just past one
    return choices.below(6 if is_tiled_dim else 5), choices.below(4)  # every phase of a vector, and one vector on


def _large_margins(choices: Choices, extent: int, spare: int) -> tuple[int, int]:
    match choices.pick(("halo", "halo", "to a multiple", "a little", "before", "after", "both")):
        case "halo":  # of a convolution
            return (min(choices.pick((1, 1, 2, 3)), extent),) * 2
        case "to a multiple":
            return 0, min(-extent % choices.pick((8, 32, 64, 128)), spare) or 1
        case "a little":
            return choices.below(3), choices.below(3)
        case "before":
            return choices.up_to(spare), 0
        case "after":
            return 0, choices.up_to(spare)
    return choices.up_to(spare // 2), choices.up_to(spare // 2)


def columns(rows: Sequence[Sequence[Any]], count: int) -> list[tuple[Any, ...]]:
    """Also where there are no rows."""
    return [tuple(row[column] for row in rows) for column in range(count)]
