"""What an op is. docs/extending.md describes these hooks, and the further ones of `Steered`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.dtypes import Array, DType
from tensor_conformance._basics.errors import raised
from tensor_conformance._basics.fields import (
    MAX_RANK,
    Exact,
    Shape,
    field_types,
    fields_of,
    per_dim,
    refuse,
)
from tensor_conformance.ops import _from_arguments, _pad_value
from tensor_conformance.ops._roles import In, Role, numbered
from tensor_conformance.ops._values import Rule

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    from tensor_conformance._basics.choices import Choices
    from tensor_conformance._model.supports import Supports
    from tensor_conformance.ops._edges import Boundary, Edges
    from tensor_conformance.ops._frame import Frame

Shapes = Sequence[Shape]
Traits = dict[str, bool | int | str]
Call = tuple["Op", list[Shape]]  # an op, and the shapes of its inputs


class Box(NamedTuple):
    """A block of elements that an op copies as it is."""

    source: Shape
    destination: Shape
    extent: Shape


@dataclass(frozen=True, eq=False)
class Op(Exact):
    """An op and its arguments. Subclass it as a frozen dataclass with a `name`, `reference` and `arguments`."""

    name: ClassVar[str]
    """Its name in files, flags and reports."""

    input_counts: ClassVar[range] = range(1, 2)
    """How many inputs it can have."""

    formula: ClassVar[str] = ""
    """The result in numpy, for people, with fields in braces: `x` is the first input, and `inputs` all of them."""

    axis_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that hold a dim, or a tuple of distinct dims. A negative one is a raw argument."""

    per_dim_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that hold a tuple with an entry for each dim. Both kinds follow a dim that shrinking drops."""

    value_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that hold a number in the case's dtype, such as a pad value, or None."""

    takes_any_arguments: ClassVar[bool] = False
    """Whether kernels must handle all that `reference` accepts. If not, new cases come only from `arguments`."""

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        """The oracle: an array for each output. An exception means that the arguments do not fit the inputs."""
        raise NotImplementedError(f"{type(self).__name__} has no reference(inputs) method")

    @classmethod
    def arguments(cls, shape: Shape) -> SearchStrategy[Self]:
        """A Hypothesis strategy of ops for a first input of this shape; `st.nothing()` where there is none."""
        raise NotImplementedError(f"{cls.__name__} has no arguments(shape) class method")

    def output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[Shape]:
        """The shape of each output. Raises `ValueError` where the arguments do not fit the inputs."""
        if self._objection:
            raise ValueError(self._objection)
        shapes = [per_dim("shape", shape) for shape in input_shapes]
        counts = self.input_counts
        if len(shapes) not in counts:
            wanted = "one input" if counts == range(1, 2) else f"{counts[0]} to {counts[-1]} inputs"
            refuse("inputs", f"{self.name} takes {wanted}, not {len(shapes)}")
        for field in self.axis_fields:
            _require_dims(field, getattr(self, field), self.axis_count(len(shapes[0])))
        try:
            outputs = self.infer_shapes(shapes)
        except (ArithmeticError, LookupError, AssertionError) as error:  # how someone's op meets a count of 0, say
            refuse("inputs", f"{self!r} does not fit them: infer_shapes {raised(error)}")
        if (rank := max(map(len, outputs))) > MAX_RANK:
            refuse("inputs", f"the output would have rank {rank}, above the limit of {MAX_RANK}")
        return outputs

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        """The same op without raw arguments: no negative dim or index, no omitted or out-of-range bound."""
        rank = self.axis_count(len(input_shapes[0]))
        changes: dict[str, Any] = {}
        for field in self.axis_fields:
            value = getattr(self, field)
            if (plain := tuple([d % rank for d in value]) if isinstance(value, tuple) else value % rank) != value:
                changes[field] = plain
        return replace(self, **changes) if changes else self

    # What it does.

    def input_shapes(self, shape: Shape) -> list[Shape]:
        """Of all the inputs, given that of the first."""
        return [shape] * self.input_counts[0]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        """`output_shapes` without its common checks. The default runs the reference, which is slower."""
        return list(_from_arguments.shapes_by_reference(self, tuple(shapes)))

    def result_dtype(self, dtype: DType) -> DType:
        """Of the outputs, given that of the first input. A `Retyping`, and a chain with one, change it."""
        return dtype

    def axis_count(self, rank: int) -> int:
        """How many dims the axis fields count over, for a first input of this rank."""
        return rank

    def written_region(self) -> Any:
        """The index of the elements that the reference gives. The rest of an output holds data that must stay."""
        return ...

    def output_padding(self) -> Any:
        """The value that the outputs' padding must hold, or None where it may hold anything."""
        return None

    def is_raw(self, shapes: Shapes) -> bool:
        """Whether only a row with `raw_arguments` admits it."""
        return self.normalized(shapes) is not self

    def is_within(self, row: Supports) -> bool:
        """Whether the row's keywords allow these arguments."""
        return True

    @classmethod
    def forms_in(cls, row: Supports) -> Sequence[str]:
        """The names of its modes that the row allows. Coverage counts each, and `Frame.form` asks `draw` for one."""
        return ()

    def form_name(self) -> str:
        """Which of those it is."""
        return ""

    # How its failures are told. These two are asked of a normalised op.

    def traits(self, shapes: Shapes) -> Traits:
        """Named features for triggers, with the same names and types in every case. By default, the fields."""
        traits: Traits = {}
        for field, value in fields_of(self).items():
            kind = field_types(type(self))[field]
            if kind == tuple[int, ...]:
                traits[f"{field}_count"] = len(value)
                traits |= {f"smallest_{field}": min(value, default=0), f"largest_{field}": max(value, default=0)}
            else:
                traits[field] = value if kind in (int, bool) else str(value)
        return traits

    def boxes(self, shapes: Shapes) -> list[Box]:
        """The blocks that it copies, if it is an offset copy at heart. Traits of their offsets follow."""
        return []

    # How its cases are made.

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterable[Boundary]:
        """Cases for every run to have in this layout, besides those at the edges of its blocks."""
        return ()

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        """An op and its inputs' shapes, on or near `frame.shape`. The default goes through `arguments`."""
        return _from_arguments.draw(cls, choices, frame)

    @classmethod
    def output_ranks(cls, rank: int, raw: bool, empty: bool) -> Collection[int]:
        """Those that `draw` can give for such a frame; none where it has no case. The default tries `arguments`."""
        return _from_arguments.output_ranks(cls, rank, raw, empty)

    def fitted(self, shapes: Shapes) -> Self:
        """A similar op that suits these inputs, after their shapes were edited."""
        return self

    _objection: ClassVar[str] = ""  # of an op in an invalid call: what is wrong with that

    # What `signature` and the other bases fill in.

    _names_its_operands: ClassVar[bool] = False  # their shapes then follow from its fields
    _input_roles: ClassVar[tuple[Role, ...]] = (In(None),)
    _computes: ClassVar[bool] = False  # some output element may be more than a copy of an input's, or a constant
    _converts: ClassVar[bool] = False  # its links may round each element to another dtype, and otherwise only move it
    _options: ClassVar[Mapping[str, Sequence[Any]]] = {}  # by field, where it has one of a few values; plainest first
    _derived_fields: ClassVar[Sequence[str]] = ()  # that a case works out from the rest
    _static_fields: ClassVar[Sequence[str]] = ()  # of which each value costs a compilation

    @classmethod
    def _declared_roles(cls) -> tuple[Role, ...]:
        """Of a case with the fewest tensors, but with all that are optional."""
        return numbered(cls._input_roles, cls.input_counts[0], 1)

    def _roles(self, inputs: int, outputs: int) -> tuple[Role, ...]:
        return numbered(self._input_roles, inputs, outputs)

    def _rule_of(self, role: Role, shapes: Shapes, dtype: DType, listed: Callable[[str], Array | None]) -> Rule:
        """Of an operand whose values the case lists. `listed` gives those of the ones before it."""
        names = [other.name for other in self._roles(len(shapes), 0)]
        return role.rule(shapes[names.index(role.name)], dtype, fields_of(self))

    def _assigned(self, changes: Mapping[str, Any]) -> Self:
        """With other values in these fields."""
        return replace(self, **changes)

    def _identity(self) -> Hashable:
        """A pad value counts by its bits, since a case turns 1, 1.0 and True into the one value of its dtype."""
        fields = fields_of(self).items()
        return self.name, *[_pad_value.exact_identity(v) if k in self.value_fields else repr(v) for k, v in fields]


def _require_dims(field: str, value: int | tuple[int, ...], rank: int) -> None:
    dims = value if isinstance(value, tuple) else (value,)
    for dim in dims:
        if not -rank <= dim < rank:
            refuse(field, f"dim {dim} is out of range for rank {rank}")
    if len({dim % rank for dim in dims}) < len(dims):
        refuse(field, f"{list(dims)} names a dim twice")


@cached
def lead_role(op_type: type[Op]) -> Role:
    """Of the operand by which cases are sorted into ranks, layouts and sizes: the first that holds data."""
    given = [role for role in op_type._declared_roles() if not role.optional]
    return next((role for role in given if not role.is_listed), given[0])


def lead_position(op: Op) -> int:
    return op._roles(0, 0).index(lead_role(type(op))) if op._names_its_operands else 0


def target_role(op_type: type[Op]) -> Role:
    """Of the first output that every case has."""
    return next(role for role in op_type._declared_roles() if role.is_written and not role.optional)


def may_retype(op_type: type[Op]) -> bool:
    """Whether its outputs may have another dtype than its input."""
    return op_type.result_dtype is not Op.result_dtype


def may_convert(op_type: type[Op]) -> bool:
    """Whether it may do so as `convert` does, which has several right results and relaxations of its own."""
    return op_type._converts


def with_values(op: Op, change: Callable[[Any], Any]) -> Op:
    """With each of its pad values changed."""
    values = {field: change(value) for field in op.value_fields if (value := getattr(op, field)) is not None}
    return replace(op, **values) if values else op


def dims_named_by(op: Op) -> list[int]:
    """As they are written in its axis fields."""
    values = (getattr(op, field) for field in op.axis_fields)
    return [dim for value in values for dim in (value if isinstance(value, tuple) else (value,))]


def require_rank(field: str, values: Sequence[object], rank: int) -> None:
    if len(values) != rank:
        refuse(field, f"has {len(values)} entries where {rank} are needed, one per dim")


def distinct_dims(values: object) -> tuple[int, ...]:
    dims = per_dim("dims", values, minimum=None)
    if len(set(dims)) < len(dims):
        refuse("dims", f"{list(dims)} names a dim twice")
    return dims


def subscript(index: Any) -> str:
    """A numpy index of slices and integers, as source."""

    def entry(cut: Any) -> str:
        if not isinstance(cut, slice):
            return "..." if cut is ... else str(np.asarray(cut).tolist())
        bounds = ":".join("" if bound is None else str(bound) for bound in (cut.start, cut.stop))
        return bounds if cut.step in (None, 1) else f"{bounds}:{cut.step}"

    entries = list(map(entry, index if isinstance(index, tuple) else [index]))
    return ", ".join(entries).removesuffix(", ...") or "..."


def region(offset: Shape, extent: Shape) -> Any:
    """The index of a box. Its ellipsis keeps a rank-0 result an array."""
    return (*[slice(start, start + length) for start, length in zip(offset, extent, strict=True)], ...)
