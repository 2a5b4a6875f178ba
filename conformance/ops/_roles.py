"""What an op says of each of its operands. Shared code asks an operand's role, and never its position."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple

from tensor_conformance._basics.dtypes import TYPES, DType
from tensor_conformance._basics.evaluation import Names
from tensor_conformance._basics.expressions import Expression
from tensor_conformance._basics.fields import MAX_RANK, UNSTATED, Shape, Unstated
from tensor_conformance.layouts import Layout
from tensor_conformance.ops._values import Flags, Indices, Rule, RunningSums, SkippingIndices

ANY, SMALL, POWERS_OF_TWO = VALUES = ("any", "small", "powers_of_two")
WHOLE = "whole"  # for the inputs of a graph that computes or converts
_WHOLE_BYTES = [name for name, element in TYPES.items() if element.category == "integer" and not element.is_packed]
INDEX_DTYPES = tuple(dict.fromkeys(["int64", *_WHOLE_BYTES]))


class Dim(NamedTuple):
    extent: Expression
    is_many: bool = False  # as `*batch` is

    def __str__(self) -> str:
        return "*" * self.is_many + self.extent.text


@dataclass(frozen=True, eq=False)
class Role:
    """`shape` is dims with spaces between, each an expression of sizes. docs/signatures.md has the keywords."""

    shape: str | None  # None for an op that works its shapes out itself
    _: KW_ONLY
    dtype: Any = None
    strided: str | bool = False
    layouts: Sequence[Layout | type[Layout]] | None = None
    values: str | Callable[..., Any] = ANY
    optional: bool = False
    align: int | None = None
    overread: int | None = UNSTATED
    name: str = ""

    is_read: ClassVar[bool] = True  # by the reference
    is_written: ClassVar[bool] = False

    @cached_property
    def is_listed(self) -> bool:
        """Whether its values are part of the case. Otherwise it holds data, which changes from pass to pass."""
        return callable(self.values)

    @property
    def is_beside(self) -> bool:
        """Whether it only comes with the data, as indices and scales do, with a rank and a layout of its own."""
        return self.is_listed

    @property
    def takes_any_data(self) -> bool:
        """Whether it can be the result of another op."""
        return not self.is_beside and self.values == ANY

    @property
    def has_another_dtype(self) -> bool:
        """Whether an op class says which of the row's `dtypes` it has, in place of the case's."""
        return self.shape is None and self.dtype is not None and not self.is_listed

    @property
    def is_indexing(self) -> bool:
        """Whether its dtype is one of the row's `index_dtypes`."""
        return False

    @property
    def may_repeat(self) -> bool:
        """Whether it may be a view in which several elements share a slot."""
        return not self.is_written and not callable(self.values)

    @cached_property
    def has_own_layouts(self) -> bool:
        return bool(self.strided) or self.layouts is not None

    @cached_property
    def states_overread(self) -> bool:
        return not isinstance(self.overread, Unstated)

    @cached_property
    def free_words(self) -> set[str]:
        """The dims that `strided` names."""
        return {word.removeprefix("*") for word in words_in(self.strided)} if isinstance(self.strided, str) else set()

    @cached_property
    def dims(self) -> tuple[Dim, ...]:
        return tuple(Dim(Expression(word.removeprefix("*")), word[0] == "*") for word in words_in(self.shape or ""))

    @property
    def ranks(self) -> range:
        fixed = sum(not dim.is_many for dim in self.dims)
        return range(fixed, (MAX_RANK if self.shape is None or fixed < len(self.dims) else fixed) + 1)

    def extents(self, sizes: Names) -> Iterator[tuple[Dim, int]]:
        for dim in self.dims:
            value = dim.extent.value(sizes)
            yield from ((dim, extent) for extent in (value if dim.is_many else [value]))

    def dim_at(self, number: int, rank: int) -> tuple[str, int | None]:
        """The text of that dim, and its place if it is in a list of dims."""
        listed = range(rank - len(self.dims) + 1)
        dims = [(dim.extent.text, place) for dim in self.dims for place in (listed if dim.is_many else [None])]
        return dims[number]

    def expressions(self) -> list[Expression]:
        """Of its other keywords."""
        return []

    def needs(self) -> list[str]:
        """The rules between sizes without which it can have no values."""
        return []

    def rule(self, shape: Shape, dtype: DType, sizes: Names) -> Rule:
        raise NotImplementedError

    @property
    def count(self) -> str:
        """An expression for the number of its elements."""
        return " * ".join(f"prod({dim.extent})" if dim.is_many else f"({dim.extent})" for dim in self.dims) or "1"


@dataclass(frozen=True, eq=False)
class In(Role):
    """An operand that the kernel reads, and must not change."""


@dataclass(frozen=True, eq=False)
class Parameter(In):
    """Numbers that say how the data is to be treated, such as scales. No output element comes from one."""

    @property
    def is_beside(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class InOut(Role):
    """It arrives holding data, and what the reference leaves alone must stay."""

    is_written = True


@dataclass(frozen=True, eq=False)
class Out(Role):
    """The reference must write all of it. With `partial`, what the reference leaves may hold anything."""

    partial: bool = False

    is_read, is_written = False, True


@dataclass(frozen=True, eq=False)
class Index(Role):
    """Indices from 0 up to `below`. `skip` stands for none, and `negative` adds those that count from the end."""

    below: str | int
    unique: bool = False
    skip: str | int | None = None
    negative: bool = False

    @cached_property
    def is_listed(self) -> bool:
        return True

    @property
    def is_indexing(self) -> bool:
        return self.dtype is None

    @property
    def may_repeat(self) -> bool:
        return not self.unique

    def expressions(self) -> list[Expression]:
        return [Expression(str(given)) for given in (self.below, self.skip) if given is not None]

    def needs(self) -> list[str]:
        if self.skip is not None:
            return [f"({self.below}) >= 0"]
        return [f"{self.count} <= ({self.below})" if self.unique else f"min({self.count}, 1) <= ({self.below})"]

    def rule(self, shape: Shape, dtype: DType, sizes: Names) -> Rule:
        limit, *skip = (expression.value(sizes) for expression in self.expressions())
        live = Indices(shape, dtype, limit, None, self.unique, self.negative)
        return SkippingIndices(shape, dtype, live, *skip) if skip else live


@dataclass(frozen=True, eq=False)
class Mask(Role):
    """Bools in empty, full, sparse and dense patterns."""

    _: KW_ONLY
    dtype: Any = "bool"

    @cached_property
    def is_listed(self) -> bool:
        return True

    def rule(self, shape: Shape, dtype: DType, sizes: Names) -> Rule:
        return Flags(shape, dtype)


@dataclass(frozen=True, eq=False)
class Offsets(Role):
    """Running sums from 0 to `total` along the last dim, with empty runs among them and none over `longest`."""

    total: str | int
    longest: str | int | None = None
    _: KW_ONLY
    dtype: Any = "int32"

    @cached_property
    def is_listed(self) -> bool:
        return True

    @property
    def may_repeat(self) -> bool:
        return False

    def expressions(self) -> list[Expression]:
        return [Expression(str(given)) for given in (self.total, self.total if self.longest is None else self.longest)]

    def needs(self) -> list[str]:
        (total, longest), last = self.expressions(), self.dims[-1].extent
        return [f"({last}) >= 1", f"({longest}) >= 0", f"0 <= ({total}) <= (({last}) - 1) * ({longest})"]

    def rule(self, shape: Shape, dtype: DType, sizes: Names) -> Rule:
        return RunningSums(shape, dtype, *(expression.value(sizes) for expression in self.expressions()))


def words_in(text: str) -> list[str]:
    """Split at the spaces outside brackets."""
    words, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character.isspace() and not depth:
            words.append("")
        else:
            words[-1] += character
    return [word for word in words if word]


@cache
def numbered(first_inputs: tuple[Role, ...], inputs: int, outputs: int) -> tuple[Role, ...]:
    """For an op that does not name its operands: in0, in1 and so on, and then out, or out0, out1 and so on.

    The last of `first_inputs` stands for all that follow it.
    """
    roles = [*first_inputs, *first_inputs[-1:] * inputs][:inputs]
    names = ["out"] if outputs == 1 else [f"out{number}" for number in range(outputs)]
    return *(replace(role, name=f"in{n}") for n, role in enumerate(roles)), *(Out(None, name=name) for name in names)
