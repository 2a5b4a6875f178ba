"""What a layout is. The built-in ones use the same hooks as anyone's; docs/extending.md describes them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cached_property, lru_cache
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, DType
from tensor_conformance._basics.errors import BadInput, raised
from tensor_conformance._basics.fields import MAX_RANK, Exact, Shape, fields_of, refuse

if TYPE_CHECKING:
    from tensor_conformance._basics.choices import Choices
    from tensor_conformance._model.supports import Supports

# Dims are named from the innermost, so that a dim the tensor lacks can be treated as one of extent 1.
W, H, C, N = -1, -2, -3, -4

_CACHED_SHAPES = 32  # more than a case has tensors
_LARGEST_CACHED = 1 << 20  # elements; the positions of a larger tensor would hold memory long after its case


@dataclass(frozen=True)
class Layout(Exact):
    """A storage layout. Subclass it as a frozen dataclass with a `kind`, `storage_size` and `positions`."""

    kind: ClassVar[str]
    """Its name in files, flags and reports."""

    dtypes: ClassVar[Collection[str]] = ()
    """The names of the only dtypes that it can hold. None listed: any."""

    has_gaps: ClassVar[bool] = False
    """Slots between elements belong to someone else, as in a view: they are guards rather than padding."""

    is_paged: ClassVar[bool] = False
    """The device moves it in whole rows or blocks, and pays for each however short it is."""

    block_name: ClassVar[str] = "block"
    """What reports call one block."""

    @cached_property
    def ranks(self) -> Collection[int]:
        """Those that it can hold."""
        return range(MAX_RANK + 1)

    @cached_property
    def block_shape(self) -> Shape:
        """The extents at which it repeats along the last dims; 1 along a dim that is not cut into blocks."""
        return ()

    @cached_property
    def fastest_dim(self) -> int:
        """The dim whose neighbours are neighbours in storage, counted from the end."""
        return max((dim for dim in range(-len(self.block_shape), 0) if self.block_shape[dim] > 1), default=W)

    @cached_property
    def pads_with_zeros(self) -> bool:
        """An input's padding arrives as zeros, and an output's must be zeros."""
        return False

    @cached_property
    def runs_backwards(self) -> bool:
        """Along some dim, later elements come earlier in storage: the trait `negative_strides`."""
        return False

    def storage_size(self, shape: Sequence[int]) -> int:
        """The number of slots that a tensor of this shape takes, padding and gaps included."""
        raise NotImplementedError(f"{type(self).__name__} has no storage_size(shape) method")

    def positions(self, shape: Sequence[int]) -> Array:
        """An integer array of this shape: each element's index in storage."""
        raise NotImplementedError(f"{type(self).__name__} has no positions(shape) method")

    def pack(self, array: Array, padding: Any = 0) -> Array:
        """A fresh 1-D array of the physical elements, with `padding` wherever there is no element."""
        self.check(array.shape, array.dtype)
        storage = np.full(self.storage_size(array.shape), padding, array.dtype)
        self.write(storage, array.shape, array.shape, array)
        return storage

    def unpack(self, storage: Array, shape: Sequence[int]) -> Array:
        """The inverse of `pack`: a fresh C-contiguous array of the logical values."""
        shape = tuple(shape)
        self.check(shape, storage.dtype)
        if storage.shape != (self.storage_size(shape),):
            refuse("storage", f"has shape {storage.shape}, but {shape} takes {self.storage_size(shape)} elements")
        return self.read(np.ascontiguousarray(storage), shape, shape).copy()

    # Storage. The defaults go through `positions`.

    def check(self, shape: Shape, dtype: DType, *, written: bool = False) -> None:
        """Raises `ValueError` if it cannot hold such a tensor, or, with `written`, such an output."""
        if len(shape) not in self.ranks:
            low, high = min(self.ranks), max(self.ranks)
            ranks = f"rank {low}" if low == high else f"ranks {low} to {high}"
            refuse("layout", f"{self.kind} holds {ranks}, not {len(shape)}")
        if self.dtypes and not (dtype in BY_DTYPE and BY_DTYPE[dtype].name in self.dtypes):
            refuse("layout", f"{self.kind} holds {', '.join(self.dtypes)} only, not {dtype}")

    def in_use(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        """A view of the part of storage that a tensor takes when it is smaller than it was allocated."""
        return storage[: self.storage_size(shape)]

    def read(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        """The logical values, as a view or a copy."""
        return storage[checked_positions(self, shape).reshape(-1)].reshape(shape)

    def write(self, storage: Array, shape: Shape, allocated: Shape, values: Array) -> None:
        """Stores the logical values, and leaves every other slot alone."""
        storage[checked_positions(self, shape).reshape(-1)] = values.reshape(-1)

    # Words.

    def variant_name(self) -> str:
        """What tells it from the others of its kind: the trait `packing`."""
        return ",".join(map(str, fields_of(self).values())) or self.kind

    def family_name(self) -> str:
        """Layouts with one such name count as one in coverage."""
        return str(self)

    def locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        """For an index in storage: something that stands for the block that holds it, and its place in words."""
        return slot, f"storage[{slot}]"

    def __str__(self) -> str:
        return f"{self.kind}({self.variant_name()})" if fields_of(self) else self.kind

    # Generating and shrinking.

    @classmethod
    def variants(cls) -> list[Self]:
        """The instances that the class stands for in a row, simplest first."""
        needs_arguments = any(field.default is MISSING and field.default_factory is MISSING for field in fields(cls))
        return [] if needs_arguments else [cls()]

    @classmethod
    def families(cls, declared: Layout | type[Layout], row: Supports) -> list[Family]:
        """What cases are drawn from, where the row lists this class or this instance of it."""
        return [Family(layout) for layout in ([declared] if isinstance(declared, Layout) else cls.variants())]

    def is_within(self, row: Supports) -> bool:
        """Whether the row admits it."""
        return self in row.layouts or type(self) in row.layouts

    def refitted(self, old: Shape, new: Shape, dims: Sequence[int]) -> Self:
        """A like layout for the shape `new`, whose dims were `dims` of the shape `old`."""
        return self

    def simpler(self, shape: Shape) -> list[Layout]:
        """Layouts that a failure may shrink to, besides those that the rows name."""
        return []

    def complexity(self) -> int:
        """Of two layouts of one kind, a failure shrinks to the one with less."""
        variants = self.variants()
        return variants.index(self) if self in variants else len(variants) + prod(self.block_shape)


@dataclass(frozen=True)
class Family:
    """Layouts to draw from. This class has just one; a subclass may have endlessly many, of which `example` is one."""

    example: Layout

    @cached_property
    def name(self) -> str:
        return self.example.family_name()

    @property
    def ranks(self) -> Collection[int]:
        return self.example.ranks

    def _holds(self, dtype: str) -> bool:
        return not self.example.dtypes or dtype in self.example.dtypes

    def draw(self, choices: Choices, shape: Shape, *, written: bool) -> Layout:
        return self.example

    def samples(self, shape: Shape) -> list[Layout]:
        """The fixed few that a stored case with open layouts runs in."""
        return [self.example]


def blocks_of(layout: Layout) -> dict[int, int]:
    """The extent of a block along each dim that is cut into blocks, the fastest dim first."""
    sizes = dict(enumerate(layout.block_shape, start=-len(layout.block_shape)))
    return {dim: sizes[dim] for dim in sorted(sizes, key=lambda d: (d != layout.fastest_dim, -d)) if sizes[dim] > 1}


def extent(shape: Shape, dim: int) -> int:
    return shape[dim] if -dim <= len(shape) else 1


def checked_positions(layout: Layout, shape: Shape) -> Array:
    """Raises `BadInput` for a layout that breaks the rules, which would otherwise be blamed on the backend."""
    return (_cached_positions if prod(shape) <= _LARGEST_CACHED else _positions)(layout, shape)


def _positions(layout: Layout, shape: Shape) -> Array:
    try:
        size, positions = layout.storage_size(shape), np.asarray(layout.positions(shape))
        _require_one_slot_each(positions, shape, size)
    except MemoryError:
        raise
    except Exception as error:
        reason = error if isinstance(error, BadInput) else f"it {raised(error)}"
        raise BadInput(f"layout {type(layout).__name__}, for shape {list(shape)}: {reason}") from None
    return positions.astype(np.intp, copy=False)


_cached_positions = lru_cache(_CACHED_SHAPES)(_positions)


def _require_one_slot_each(positions: Array, shape: Shape, size: object) -> None:
    if not isinstance(size, (int, np.integer)) or size < 0:
        raise BadInput(f"storage_size must give a whole number, not {size!r}")
    if positions.shape != shape or (positions.size and positions.dtype.kind not in "iu"):
        raise BadInput(f"positions must give integers of that shape, not {positions.dtype} {list(positions.shape)}")
    if not positions.size:
        return
    if positions.min() < 0 or positions.max() >= size:
        raise BadInput(f"positions run from {positions.min()} to {positions.max()}, outside its storage_size of {size}")
    is_taken = np.zeros(size, bool)
    is_taken[positions] = True
    if is_taken.sum() < positions.size:
        slot = np.bincount(positions.reshape(-1).astype(np.intp)).argmax()
        first, second = np.argwhere(positions == slot)[:2].tolist()
        raise BadInput(f"two elements are in one slot: {first} and {second} both have position {slot}")
