"""What an op is. The built-in ones use the same hooks as anyone's; docs/extending.md describes them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from tensor_conformance._basics.dtypes import Array, DType
from tensor_conformance._basics.errors import raised
from tensor_conformance._basics.fields import MAX_RANK, Exact, Shape, field_types, fields_of, per_dim, refuse
from tensor_conformance.ops import _from_arguments, _pad_value
from tensor_conformance.ops._roles import INDEX_DTYPES, Role, numbered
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

    _names_its_operands: ClassVar[bool] = False  # as a signature does; their shapes then follow from its fields
    _first_inputs: ClassVar[tuple[Role, ...]] = ()  # otherwise, the roles of those inputs that are not plain data
    _options: ClassVar[Mapping[str, Sequence[Any]]] = {}  # by field, where it has one of a few values; plainest first
    _derived_fields: ClassVar[Sequence[str]] = ()  # that a case works out from the rest
    _can_be_linked: ClassVar[bool] = True  # drawn as a link of chains, if it has one input
    _can_run_in_place: ClassVar[bool] = False  # its output can be its input, as `Frame.aliasing` asks

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        """The oracle: an array for each output. An exception means that the arguments do not fit the inputs."""
        raise NotImplementedError(f"{type(self).__name__} has no reference(inputs) method")

    @classmethod
    def arguments(cls, shape: Shape) -> SearchStrategy[Self]:
        """A Hypothesis strategy of ops for a first input of this shape; `st.nothing()` where there is none."""
        raise NotImplementedError(f"{cls.__name__} has no arguments(shape) class method")

    def output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[Shape]:
        """The shape of each output. Raises `ValueError` where the arguments do not fit the inputs."""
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
            changes[field] = tuple(d % rank for d in value) if isinstance(value, tuple) else value % rank
        return self._with(**changes)

    # Its operands.

    @classmethod
    def _declared_roles(cls) -> tuple[Role, ...]:
        """Of a case with the fewest tensors, but with all that are optional."""
        return numbered(cls._first_inputs, cls.input_counts[0], 1)

    @classmethod
    def _lead_role(cls) -> Role:
        """Of the operand by which cases are sorted into ranks, layouts and sizes."""
        return cls._declared_roles()[0]

    @classmethod
    def _target_role(cls) -> Role:
        return next(role for role in cls._declared_roles() if role.is_written and not role.optional)

    def _lead_position(self) -> int:
        return 0

    def _roles(self, inputs: int, outputs: int) -> tuple[Role, ...]:
        return numbered(self._first_inputs, inputs, outputs)

    def _dtypes_of(self, role: Role) -> Sequence[str]:
        """Those that the operand may have, the default first. With none, it has the case's."""
        return INDEX_DTYPES if role.is_indexing else role.dtype or ()

    def _free_dims(self, role: Role) -> list[bool] | None:
        """For a view in which only some dims have a stride of their own, whether each does."""
        return None

    def _rule_of(self, role: Role, shapes: Shapes, dtype: DType, listed: Callable[[str], Array | None]) -> Rule:
        """Of an operand whose values the case lists. `listed` gives those of the ones before it."""
        raise NotImplementedError

    # What it does.

    def input_shapes(self, shape: Shape) -> list[Shape]:
        """Of all the inputs, given that of the first."""
        return [shape] * self.input_counts[0]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        """`output_shapes` without its common checks. The default runs the reference, which is slower."""
        return list(_from_arguments.shapes_by_reference(self, tuple(shapes)))

    def result_dtype(self, dtype: DType) -> DType:
        """Of the outputs, given that of the first input. Only `Convert`, and a chain with one, change it."""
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

    @classmethod
    def _output_ranks_in(cls, row: Supports, rank: int, raw: bool, empty: bool) -> Collection[int]:
        return cls.output_ranks(rank, raw, empty)

    @classmethod
    def _aliasing(cls) -> tuple[str, ...]:
        """The kinds that it can have, as `Supports` names them."""
        if cls._can_run_in_place:
            return "in_place", "overlap"
        return ("inputs",) if cls.input_counts[-1] > 1 else ()

    def fitted(self, shapes: Shapes) -> Self:
        """A similar op that suits these inputs, after their shapes were edited."""
        return self

    def _assigned(self, changes: Mapping[str, Any]) -> Self:
        """With other values in these fields."""
        return replace(self, **changes)

    def _in_place_on(self, shape: Shape) -> Self:
        """Where it can run in place: a similar op within one tensor of this shape."""
        return self

    def _suited(self, shapes: Shapes) -> list[Shape]:
        """The other way round: inputs near these edited ones that the op can take."""
        return list(shapes)

    def _on_dims(self, rank: int, dims: Sequence[int]) -> dict[str, Any]:
        """The changes to its fields, for an input that has these dims of the old one, which had this rank."""
        changes: dict[str, Any] = {}
        for field in self.per_dim_fields:
            values = getattr(self, field)
            leading = len(values) - rank
            changes[field] = (*values[:leading], *(values[leading + dim] for dim in dims))
        old_count = self.axis_count(rank)
        new_count = old_count - rank + len(dims)
        for field in self.axis_fields:
            value = getattr(self, field)
            if isinstance(value, tuple):
                moved = [(new, v) for v in value for new, dim in enumerate(dims) if dim == v % old_count]
                changes[field] = tuple(new - new_count * (v < 0) for new, v in moved)
            else:
                old = value % old_count
                new = dims.index(old) if old in dims else min(sum(dim < old for dim in dims), new_count - 1)
                changes[field] = new - new_count * (value < 0)
        return changes

    # A chain is made of links. Any other op is its own one link.

    @property
    def _links(self) -> tuple[Op, ...]:
        return (self,)

    def _with_links(self, links: Sequence[Op]) -> Op:
        return links[0]

    def _shapes_along(self, shape: Shape) -> list[Shape]:
        """Of the first input of each link."""
        return [shape]

    def _dtypes_along(self, dtype: DType) -> list[DType]:
        """Before each link, and after the last."""
        dtypes = [dtype]
        for link in self._links:
            dtypes.append(link.result_dtype(dtypes[-1]))
        return dtypes

    def _with_values(self, change: Callable[[Any], Any]) -> Self:
        """With each of its pad values changed."""
        values = {field: change(value) for field in self.value_fields if (value := getattr(self, field)) is not None}
        return replace(self, **values) if values else self

    def _written_fields(self) -> dict[str, Any]:
        """Those that files and reports show."""
        return fields_of(self)

    def _formula_for(self, shape: Shape) -> str:
        return self.formula

    def _with(self, **changes: Any) -> Self:
        """Itself if nothing changes, which is how `is_raw` tells."""
        is_same = all(getattr(self, field) == value for field, value in changes.items())
        return self if is_same else replace(self, **changes)

    def _key(self) -> tuple[Any, ...]:
        """Part of a case's digest, and so the same in every release."""
        fields = self._written_fields().items()
        return (self.name, *[_pad_value.identity(v) if k in self.value_fields else v for k, v in fields])

    def _in_words(self) -> str:
        shown = {field: value for field, value in self._written_fields().items() if value is not None}
        return f"{self.name}({', '.join(f'{k}={list(v) if isinstance(v, tuple) else v}' for k, v in shown.items())})"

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


def takes_edits(op: Op) -> bool:
    """Whether kernels must handle it still, after its arguments or its inputs' shapes were edited."""
    return all(link.takes_any_arguments for link in op._links)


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


def region(offset: Shape, extent: Shape) -> Any:
    """The index of a box. Its ellipsis keeps a rank-0 result an array."""
    return (*[slice(start, start + length) for start, length in zip(offset, extent, strict=True)], ...)
