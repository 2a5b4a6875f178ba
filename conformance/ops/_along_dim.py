"""What the built-in index ops share: their indices count along one dim."""

from dataclasses import dataclass, replace
from math import prod

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape, integer, refuse, settle, with_extent
from tensor_conformance.ops._frame import Frame, is_wide
from tensor_conformance.ops._indexed import Indexed
from tensor_conformance.ops._steered import Steered

_COUNTS = (1, 2, 3, 4, 5, 6, 8, 9)  # of indices: each tail of a vector
_LONG_COUNTS = (17, 33, 65, 257)  # just past each size of group
LONG_LISTS = (1027, 65541)  # of indices: past the largest work group, and past a launch of one group for each
_VOCABULARY = 151936
WIDE_TABLES = (300, 70001, 140003)  # extents whose last indices are past 8 bits, past 16, and past most vocabularies


@dataclass(frozen=True, eq=False)
class AlongDim(Steered, Indexed):
    dim: int

    axis_fields = ("dim",)
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim))

    def _in_line(self, source: Shape, destination: Shape) -> bool:
        return with_extent(source, self.dim, 0) == with_extent(destination, self.dim, 0)


def index_count(choices: Choices, frame: Frame, shape: Shape, dim: int, batches: int = 1) -> int:
    """How many slabs along `dim` to pick, in each of so many batches."""
    if shape[dim] == 0:
        return 0
    if frame.is_large:
        any_count = choices.up_to(shape[dim] + frame.spare(dim))
        return -(-choices.pick((shape[dim], any_count, any_count)) // batches)
    return choices.pick(_COUNTS if is_wide(shape, dim) else _COUNTS + _LONG_COUNTS)


def index_dims(choices: Choices, frame: Frame, rank: int, places: int) -> Shape:
    """So many extents, for indices that pick among so many places. With no place, there is no index."""
    if not rank:
        return ()
    others = [choices.between(1, 3) for _ in range(rank - 1)]
    shape = places, prod(frame.shape) // max(places, 1)  # a place, and all that goes with it
    count = index_count(choices, replace(frame, shape=shape), shape, 0, prod(others))
    return tuple(choices.some([count, *others], rank))


def lookups(shape: Shape) -> list[tuple[Shape, int]]:
    """Tables in which models look up rows, each with a count of indices. The last has a large vocabulary."""
    return [(shape, 77), (shape, 1100), ((_VOCABULARY, 16), 512)] if len(shape) == 2 else []


def require_same_off_dim(field: str, shape: Shape, other: Shape, dim: int) -> None:
    if len(shape) != len(other) or with_extent(other, dim, shape[dim]) != shape:
        refuse(field, f"shapes {list(shape)} and {list(other)} differ in more than dim {dim}")
