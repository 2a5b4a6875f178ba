"""The base of the built-in ops, and of anyone's that wants their further hooks.

These are not on `Op`, where their names might be those of someone's fields. The functions below ask them of any op.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from tensor_conformance._basics.choices import Choices, Drawn, Fixed
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import MAX_RANK, Shape, fields_of
from tensor_conformance.ops._base import Call, Op, Shapes, Traits
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._roles import Role

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

NEVER = MAX_RANK + 1
_TRIES = 30  # to tell a shape that has no op from an unlucky draw


@dataclass(frozen=True)
class Along:
    """What an op does along one dim of its first input."""

    arguments: Mapping[str, int]
    """Lengths and offsets. Each is a trait of the dim, and is compared with the others and with the extents."""

    traits: Traits = field(default_factory=dict)
    """Any others, such as what a kernel works out from those and then branches on."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """What triggers may say of an op. Unlike its `traits`, none of this is counted in coverage."""

    traits: Traits = field(default_factory=dict)

    dims: Sequence[Along] = ()
    """One for each dim. By default, its entries in `per_dim_fields`."""

    touched: Sequence[int] | None = None
    """The dims that it works on, in order and from 0. By default, those that it names, moves, cuts or grows."""

    permutation: Shape | None = None
    """If it only reorders dims: where each dim of the output comes from."""

    pieces: Sequence[int] = ()
    """If it cuts or joins along its field `dim`: the lengths of the pieces."""


@dataclass(frozen=True, eq=False)
class Steered(Op):
    """An op that writes `draw`, which can also adjust the shape, and gets `arguments` from it."""

    least_rank: ClassVar[int] = 0
    """Of its first input."""

    raw_from_rank: ClassVar[int] = NEVER
    """The least rank at which it has raw arguments."""

    gives_a_list: ClassVar[bool] = False
    """The number of its outputs varies, so its result is a list even where there is one. It is no link of a chain."""

    forms_keyword: ClassVar[str] = ""
    """The keyword of `Supports` that lists its forms, if one does. A case of each is then owed."""

    keeps_order: ClassVar[bool] = False
    """Its output has the input's elements in their order, whatever its arguments."""

    index_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that hold an index along its one dim, or a tuple of them. `bad_indices` applies to these too."""

    input_roles: ClassVar[tuple[Role, ...]] = ()
    """Of its inputs, where not all hold data of the case's dtype. The last stands for any further ones."""

    computes: ClassVar[bool] = False
    """Its reference does more than move elements, as that of a signature may. The result must be exact."""

    takes_any_arguments = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._input_roles, cls._computes = cls.input_roles or cls._input_roles, cls.computes

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        """`output_ranks`, for a frame that the two least ranks allow."""
        return range(rank, rank + 1)

    @classmethod
    def every_call(cls, shape: Shape, forms: Sequence[str]) -> Iterable[Call] | None:
        """For the sweep: each way to move elements in which the largest tensor has this shape, a telling one first.

        `forms` are those that the row allows. None where there are too many to list, as with indices.
        """
        return None

    @classmethod
    def calls_in_models(cls, shape: Shape) -> Iterable[Call]:
        """What models do to a tensor of about this shape. For one rank, they are as many and in the same order."""
        return ()

    def suited(self, shapes: Shapes) -> list[Shape]:
        """`fitted` the other way round: inputs near these edited ones that the op can take."""
        return list(shapes)

    def on_dims(self, rank: int, dims: Sequence[int]) -> dict[str, Any]:
        """The changes to its fields, for an input that has these dims of the old one, which had this rank."""
        return _declared_fields_on_dims(self, rank, dims)

    def plainer(self, shapes: Shapes) -> Iterable[Call]:
        """Calls that a failure may shrink to, beyond those with lower numbers. An op that has fewer is the plainer."""
        return ()

    def describe(self, shapes: Shapes) -> Description:
        """For triggers. It is asked of the op as it is written, with any raw arguments."""
        return Description()

    def wraps_indices(self) -> bool:
        """Whether an index past the limit is right too, so that none is ever sent as a bad one."""
        return False

    def written_fields(self) -> dict[str, Any]:
        """Those that files and reports show. The others must have their defaults."""
        return fields_of(self)

    def formula_for(self, shape: Shape) -> str:
        """`formula`, for a first input of this shape. Scripts run it, unlike that of a plain `Op`."""
        return self.formula

    @classmethod
    def output_ranks(cls, rank: int, raw: bool, empty: bool) -> Collection[int]:
        least = max(cls.least_rank, cls.raw_from_rank if raw else 0, 1 if empty else 0)
        return cls.ranks_from(rank, raw, empty) if rank >= least else ()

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


@dataclass(frozen=True, eq=False)
class Overlapping(Steered):
    """A copy of one box into a destination that may be the input itself, as `Frame.aliasing` asks."""

    def in_place_on(self, shape: Shape) -> Self:
        """A similar copy within one tensor of this shape."""
        raise NotImplementedError(f"{type(self).__name__} has no in_place_on(shape) method")


def calls_in_models(op_type: type[Op], shape: Shape) -> Iterable[Call]:
    return op_type.calls_in_models(shape) if issubclass(op_type, Steered) else ()


def gives_a_list(op_type: type[Op]) -> bool:
    return issubclass(op_type, Steered) and op_type.gives_a_list


def keeps_order(op_type: type[Op]) -> bool:
    return issubclass(op_type, Steered) and op_type.keeps_order


def forms_keyword(op_type: type[Op]) -> str:
    return op_type.forms_keyword if issubclass(op_type, Steered) else ""


def index_fields(op: Op) -> tuple[str, ...]:
    return op.index_fields if isinstance(op, Steered) else ()


def description_of(op: Op, shapes: Shapes) -> Description:
    return op.describe(shapes) if isinstance(op, Steered) else Description()


def written_fields(op: Op) -> dict[str, Any]:
    return op.written_fields() if isinstance(op, Steered) else fields_of(op)


def formula_for(op: Op, shape: Shape) -> str:
    return op.formula_for(shape) if isinstance(op, Steered) else op.formula


def in_place_on(op: Op, shape: Shape) -> Op:
    return op.in_place_on(shape) if isinstance(op, Overlapping) else op


def suited(op: Op, shapes: Shapes) -> list[Shape]:
    if op._names_its_operands:
        return op.input_shapes(())
    return op.suited(shapes) if isinstance(op, Steered) else list(shapes)


def plainer(op: Op, shapes: Shapes) -> list[Call]:
    return list(op.plainer(shapes)) if isinstance(op, Steered) else []


def fields_on_dims(op: Op, rank: int, dims: Sequence[int]) -> dict[str, Any]:
    return op.on_dims(rank, dims) if isinstance(op, Steered) else _declared_fields_on_dims(op, rank, dims)


def _declared_fields_on_dims(op: Op, rank: int, dims: Sequence[int]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for name in op.per_dim_fields:
        values = getattr(op, name)
        leading = len(values) - rank
        changes[name] = (*values[:leading], *(values[leading + dim] for dim in dims))
    old_count = op.axis_count(rank)
    new_count = old_count - rank + len(dims)
    for name in op.axis_fields:
        value = getattr(op, name)
        if isinstance(value, tuple):
            moved = [(new, v) for v in value for new, dim in enumerate(dims) if dim == v % old_count]
            changes[name] = tuple(new - new_count * (v < 0) for new, v in moved)
        else:
            old = value % old_count
            new = dims.index(old) if old in dims else min(sum(dim < old for dim in dims), new_count - 1)
            changes[name] = new - new_count * (value < 0)
    return changes
