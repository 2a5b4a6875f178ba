"""The layouts that oneDNN's format tags name: any dim order, with any dims cut into blocks."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from string import ascii_lowercase
from typing import TYPE_CHECKING, Self

from tensor_conformance._basics.fields import MAX_RANK, Shape, one_of, refuse
from tensor_conformance.layouts._base import Family, Layout
from tensor_conformance.layouts._nested import Digits, Nested, block_shape_of, blocks

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

_TAG = re.compile(r"([a-zA-Z]+)((?:[1-9][0-9]{0,8}[a-z])*)")
_MOST_BLOCKS = 12  # as in oneDNN
# What the class stands for: at each rank that networks use, channels last, channel blocks, and weights in blocks.
_COMMON_TAGS = (
    *("ba", "acb", "acdb", "acdeb"),
    *("A8a", "aBc8b", "aBcd8b", "aBcd16b", "aBcde16b"),
    *("AB16b16a", "aBC16b16c", "ABcd16b16a", "ABcd4b16a4b", "aBCdef8c8b"),
)
_COMMON_ZERO_PADDED_TAGS = ("Ab4a", "aBc8b", "aBcd16b", "ABcd8b8a")


@dataclass(frozen=True)
class Tagged(Nested):
    """Letters run from slowest to fastest, `a` is dim 0, and a capital is also cut into the blocks that follow.

    `acdb` is NHWC, and `aBcd16b` is nChw16c. With `padding="zero"`, padding arrives as zeros and must be left so.
    """

    tag: str
    padding: str = "any"

    kind = "tagged"

    def __post_init__(self) -> None:
        one_of("padding", self.padding, ("any", "zero"))
        if not isinstance(self.tag, str) or not _TAG.fullmatch(self.tag):
            refuse("tag", f"{self.tag!r} is not letters and then blocks, as in 'aBcd16b'")
        letters, rank = self._letters, len(self._letters)
        if rank > MAX_RANK or len(self._inner) > _MOST_BLOCKS:
            refuse("tag", f"{self.tag!r} has more than {MAX_RANK} dims or {_MOST_BLOCKS} blocks")
        if sorted(letters.lower()) != list(ascii_lowercase[:rank]):
            refuse("tag", f"{self.tag!r} must begin with each of the letters {ascii_lowercase[:rank]!r} once")
        if {self._dim(letter) for letter in letters if letter.isupper()} != {dim for dim, _ in self._inner}:
            refuse("tag", f"in {self.tag!r}, the capitals must be just the dims that have blocks")

    @cached_property
    def _letters(self) -> str:
        return re.split("[0-9]", self.tag)[0]

    @cached_property
    def _inner(self) -> Digits:
        return [(self._dim(letter), int(size)) for size, letter in re.findall("([0-9]+)([a-z])", self.tag)]

    def _dim(self, letter: str) -> int:
        return ascii_lowercase.index(letter.lower()) - len(self._letters)

    def _block_size(self, dim: int) -> int:
        return prod(size for inner_dim, size in self._inner if inner_dim == dim)

    @cached_property
    def ranks(self) -> Collection[int]:
        return (len(self._letters),)

    @cached_property
    def block_shape(self) -> Shape:
        return block_shape_of({dim: self._block_size(dim) for dim, _ in self._inner})

    @cached_property
    def fastest_dim(self) -> int:
        return self._dim(self.tag[-1])

    @cached_property
    def pads_with_zeros(self) -> bool:
        return self.padding == "zero"

    def _digits(self, shape: Shape) -> Digits:
        if len(shape) not in self.ranks:
            refuse("layout", f"the tag {self.tag!r} holds rank {len(self._letters)}, not {len(shape)}")
        outer = [(dim, blocks(shape, dim, self._block_size(dim))) for dim in map(self._dim, self._letters)]
        return outer + self._inner

    def variant_name(self) -> str:
        return f"zero-padded {self.tag}" if self.pads_with_zeros else self.tag

    def family_name(self) -> str:
        structure = ("no block", "one block", "several blocks")[min(len(self._inner), 2)]
        return f"tagged({'zero-padded' if self.pads_with_zeros else structure})"

    def locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        block, inside = divmod(slot, prod(self.block_shape))
        return (block, f"block {block} slot {inside}") if self._inner else super().locate(shape, slot)

    @classmethod
    def variants(cls) -> list[Self]:
        return [cls(tag) for tag in _COMMON_TAGS]

    @classmethod
    def families(cls, declared: Layout | type[Layout], row: Supports) -> list[Family]:
        zero_padded = _COMMON_ZERO_PADDED_TAGS if declared is cls and row.zero_padding else ()
        return super().families(declared, row) + [Family(cls(tag, "zero")) for tag in zero_padded]

    def is_within(self, row: Supports) -> bool:
        return self in row.layouts or (Tagged in row.layouts and (row.zero_padding or not self.pads_with_zeros))

    def refitted(self, old: Shape, new: Shape, dims: Sequence[int]) -> Self:
        """At another rank, each dim keeps its place and its blocks. A dim that is there twice has them once."""
        if len(new) == len(old) or not new:
            return self
        renamed = {ascii_lowercase[dim]: ascii_lowercase[position] for position, dim in reversed([*enumerate(dims)])}
        inner = [(size, renamed[old]) for size, old in re.findall("([0-9]+)([a-z])", self.tag) if old in renamed]
        order = sorted(range(len(new)), key=lambda at: self._letters.lower().index(ascii_lowercase[dims[at]]))
        blocked = {letter for _, letter in inner}
        letters = [
            letter.upper() if letter in blocked else letter for letter in map(ascii_lowercase.__getitem__, order)
        ]
        return replace(self, tag="".join(letters + [size + letter for size, letter in inner]))

    def simpler(self, shape: Shape) -> list[Layout]:
        return [replace(self, padding="any"), Tagged(self._letters.lower()), Tagged(ascii_lowercase[: len(shape)])]

    def complexity(self) -> int:
        is_in_order = self._letters.lower() == ascii_lowercase[: len(self._letters)]
        return prod(self.block_shape) + len(self._inner) + self.pads_with_zeros + (not is_in_order)
