"""What a backend says that it can run."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

from tensor_conformance import ops as _ops
from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.dtypes import DEFAULT_DTYPES, element_type
from tensor_conformance._basics.errors import unknown
from tensor_conformance._basics.fields import (
    MAX_RANK,
    UNSTATED,
    Unstated,
    alignment,
    field_types,
    integer,
    one_of,
    per_dim,
    refuse,
    sequence,
    settle,
)
from tensor_conformance._model.breach import BAD_INDICES, INDEX_OUT_OF_RANGE, REFUSE, Breach, Unseen, can_be_told
from tensor_conformance._model.case import Case, TensorSpec, shares_a_dtype
from tensor_conformance._model.class_rules import require_layout, require_op_class
from tensor_conformance._model.footprint import slots_spanned
from tensor_conformance._model.operands import free_dims
from tensor_conformance._model.properties import (
    aliasing_in,
    has_constants,
    has_empty_tensor,
    has_one_layout,
    has_raw_arguments,
    is_dynamic,
)
from tensor_conformance._model.where import ForOps, Where, require_known
from tensor_conformance.layouts import _BUILT_IN as _LAYOUTS
from tensor_conformance.layouts import Buffer, Family, Layout, Strided
from tensor_conformance.ops._arithmetic import ARITHMETIC, Arithmetic
from tensor_conformance.ops._base import lead_role
from tensor_conformance.ops._draft import link_types
from tensor_conformance.ops._links import Composite, shapes_between
from tensor_conformance.ops._retyping import goes
from tensor_conformance.ops._roles import INDEX_DTYPES, Role
from tensor_conformance.ops._signatures.variables import label_of
from tensor_conformance.ops.pad import MODES

WRITES_OUTSIDE_IMAGE = "writes_outside_image"
RELAXATIONS = (
    *("nan_payload", "nan_to_inf", "signed_zero", "subnormals"),
    *("truncation", "ties_away", "either_neighbour", "double_rounding", "saturation", "nearest_integer"),
    WRITES_OUTSIDE_IMAGE,
)
NAMED_OPS: Mapping[str, type[_ops.Op]] = _ops._BUILT_IN | ARITHMETIC  # that a row may list
ALIASING = ("inputs", "in_place", "overlap")


class Knobs(dict[str, tuple[Any, ...]]):
    """The values of each, as a row holds them."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


class GivenByClass(str):
    """The name of a built-in op that a row lists by its class. It never stands for a backend's own op."""

    __slots__ = ()


@dataclass(frozen=True, kw_only=True)
class Supports:
    """One row of capabilities. Rows steer generation, and so does `where`, by trial."""

    ops: Sequence[str | type[_ops.Op]] = _ops._DEFAULT
    dtypes: Sequence[Any] = DEFAULT_DTYPES
    layouts: Sequence[Layout | type[Layout]] = (Buffer(),)
    mixed_layouts: bool = True
    min_rank: int = 0
    max_rank: int = MAX_RANK
    empty: bool = True
    raw_arguments: bool = True
    negative_steps: bool = True
    where: Callable[[Case], object] | str | None = None
    pad_value: bool = False
    sharded: bool = False
    dynamic_shapes: bool = False
    relax: Sequence[str] = ()
    saturates: bool = False
    negative_strides: bool = False
    zero_padding: bool = False
    index_dtypes: Sequence[Any] = ("int32", "int64")
    pad_modes: Sequence[str] = ("constant",)
    aliasing: Sequence[str] = ()
    past_32_bits: bool = UNSTATED  # type: ignore[assignment]
    overread: int | None = UNSTATED
    align: int | None = None
    cuda_graphs: bool = False
    tile: Sequence[int] = ()
    knobs: Mapping[str, Sequence[Any]] = field(default_factory=Knobs)
    constants: bool = False
    symbolic_shapes: bool = False
    refuses: bool = False
    bad_indices: str | None = None

    def __post_init__(self) -> None:
        index_dtypes = [element_type(dtype).name for dtype in sequence("index_dtypes", self.index_dtypes)]
        aliasing = [self.aliasing] if isinstance(self.aliasing, str) else self.aliasing or ()
        settle(
            self,
            ops=tuple(map(_op, sequence("ops", self.ops))),
            relax=_names("relax", "relaxation", self.relax, RELAXATIONS),
            dtypes=tuple(element_type(dtype).name for dtype in sequence("dtypes", self.dtypes)),
            index_dtypes=_names("index_dtypes", "index dtype", index_dtypes, INDEX_DTYPES),
            pad_modes=_names("pad_modes", "pad mode", self.pad_modes, MODES),
            aliasing=_names("aliasing", "kind of aliasing", aliasing, ALIASING),
            layouts=tuple(map(_layout, sequence("layouts", self.layouts))),
            min_rank=integer("min_rank", self.min_rank, minimum=0),
            max_rank=min(integer("max_rank", self.max_rank, minimum=0), MAX_RANK),
            overread=integer("overread", self.overread, minimum=0) if self._states_overread else self.overread,
            align=alignment("align", self.align),
            tile=per_dim("tile", [self.tile] if isinstance(self.tile, int) else self.tile or (), minimum=1),
        )
        settle(self, knobs=_knobs(self.knobs, self._op_types.values()))
        if not isinstance(self.refuses, (bool, Unseen)):
            refuse("refuses", f"{self.refuses!r} is neither True nor False; only a kernel_test lists exception types")
        if self.bad_indices is not None:
            one_of("bad_indices", self.bad_indices, BAD_INDICES)
        if self.min_rank > self.max_rank:
            refuse("min_rank", f"{self.min_rank} is above max_rank {self.max_rank}")
        if len(self.tile) > self.max_rank:
            refuse("tile", f"it has {len(self.tile)} dims, and max_rank is {self.max_rank}")
        for keyword in "index_dtypes", "pad_modes":
            if not getattr(self, keyword):
                refuse(keyword, "at least one is needed")
        self._require_links()
        if isinstance(self.where, str):
            try:
                settle(self, where=(where := Where(self.where)))
                kinds = [*_LAYOUTS, *(layout.kind for layout in self._all_layouts)]
                options = {"layout": kinds, **self.knobs}
                require_known(where, self._op_types.values(), self._all_layouts, self.knobs, options)
            except ValueError as error:
                refuse("where", str(error))
        elif self.where is not None and not callable(self.where):
            refuse("where", f"{self.where!r} is not a function of a case, or a condition in a string")
        self._all_layouts  # noqa: B018  # which checks those of the operands

    def _require_links(self) -> None:
        kinds = [op for op in self._op_types.values() if issubclass(op, Composite)]
        for kind in kinds:
            if all(issubclass(op, Arithmetic) for op in link_types(kind, self)):
                wanted = "move elements" if kind._branches else "turn one tensor into a new one"
                refuse("ops", f"a {kind.name} is made of the row's other ops; list some that {wanted}")
        for name in self._node_types:
            if name not in self._op_types and not any(kind._branches for kind in kinds):
                refuse("ops", f"{name} comes only as a node of a graph; list 'graph' too")

    def admits(self, case: Case) -> bool:
        """Whether this row covers the case."""
        return self._keywords_admit(case) and bool(not callable(self.where) or self.where(case))

    def _keywords_admit(self, case: Case) -> bool:
        if case.broken:
            return self._takes(case.broken) and self._keywords_admit(case._valid) and self._can_be_sent(case._sent)
        if (
            case.op.name not in self._op_types
            or not self._has_op(case.op)
            or case._type.name not in self._dtypes_of(type(case.op))
        ):
            return False
        return (
            all(map(self._admits_operand, repeat(case), case._roles, case._tensors))
            and (self.mixed_layouts or has_one_layout(case))
            and (self.empty or not has_empty_tensor(case))
            and (self.raw_arguments or not has_raw_arguments(case))
            and (self.dynamic_shapes or not is_dynamic(case))
            and (not has_constants(case) or (self.constants and not case._is_past_32_bits))
            and (self.symbolic_shapes or not case._sizes)
            and aliasing_in(case) in self._aliasing
            and (not case.knobs or all(value in self.knobs.get(name, ()) for name, value in case.knobs))
            and self._aligned(case) is case
            and (not isinstance(case.op, Composite) or self._admits_intermediates(case))
            and self._admits_size(case)
        )

    @property
    def _takes_invalid_calls(self) -> bool:
        return bool(self.refuses or self.bad_indices)

    def _takes(self, breach: Breach) -> bool:
        return self._answer_to(breach) is not None

    def _answer_to(self, breach: Breach) -> str | None:
        """What its kernels do with such a call, as `bad_indices` puts it. None if they are not sent any."""
        return self.bad_indices if breach.rule == INDEX_OUT_OF_RANGE else REFUSE if self.refuses else None

    def _can_be_sent(self, sent: Case) -> bool:
        """Whether the tensors of an invalid call are still of a kind that it takes."""
        assert sent.broken
        return (
            all(map(self._admits_operand, repeat(sent), sent._roles, sent._tensors))
            and (self.mixed_layouts or has_one_layout(sent))
            and self._aligned_tensors(sent) == sent._tensors
            and not (
                isinstance(self.refuses, Unseen) and not can_be_told(sent._valid._operands, sent.broken, self.refuses)
            )
        )

    def _aligned(self, case: Case) -> Case:
        """The case itself if its views honour `align`, and otherwise with the nearest ones that do."""
        if self.align is None and not (case.op._names_its_operands and any(role.align for role in case._roles)):
            return case
        if (tensors := self._aligned_tensors(case)) == case._tensors:
            return case
        count = len(case.inputs)
        inputs, outputs = tensors[:count], tensors[count:]
        return Case(case.op, case.dtype, inputs, outputs=outputs, knobs=case.knobs, expressions=case.expressions)

    def _aligned_tensors(self, case: Case) -> tuple[TensorSpec, ...]:
        tensors = []
        for role, spec in case._operands.each():
            slots = 8 * (role.align or self.align or 0) // case._type_of(spec).bits
            tensors.append(_aligned_view(spec, slots, free_dims(case.op, role)))
        return tuple(tensors)

    def _for(self, role: Role) -> "Supports":
        """The row with the layouts of that operand."""
        if not role.has_own_layouts:
            return self
        layouts = (Buffer(), Strided) if role.layouts is None else tuple(role.layouts)
        if layouts not in self._by_layouts:
            self._by_layouts[layouts] = replace(self, ops=(), layouts=layouts, where=None, knobs={})
        return self._by_layouts[layouts]

    @cached_property
    def _by_layouts(self) -> dict[tuple[Layout | type[Layout], ...], "Supports"]:
        return {}

    def _layouts_of(self, op: str) -> Sequence[Layout | type[Layout]]:
        """Those of its lead; none for an op that the row lacks."""
        return self._for(lead_role(self._op_types[op])).layouts if op in self._op_types else ()

    @cached_property
    def _all_layouts(self) -> tuple[Layout | type[Layout], ...]:
        """Its own, and those that its ops name for an operand."""
        roles = [role for op_type in self._op_types.values() for role in op_type._declared_roles()]
        return tuple(dict.fromkeys([*self.layouts, *(x for role in roles for x in self._for(role).layouts)]))

    def _dtypes_of(self, op_type: type[_ops.Op]) -> Sequence[str]:
        """That a case of the op can have."""
        if issubclass(op_type, _ops.Retyping):
            return _sources(op_type, tuple(self.dtypes), tuple(self._result_dtypes))
        if shares_a_dtype(op_type):
            return self.dtypes
        dtype = lead_role(op_type).dtype
        return op_type._options[dtype] if isinstance(dtype, str) else dtype or self.index_dtypes

    def _has_op(self, op: _ops.Op) -> bool:
        return isinstance(op, self._node_types.get(op.name, ())) and op.is_within(self)

    def _admits_operand(self, case: Case, role: Role, spec: TensorSpec) -> bool:
        layout, rank = spec.layout, len(spec.shape)
        if role.has_another_dtype and case._type_of(spec).name not in self._result_dtypes:
            return False
        if not role.is_beside:
            return rank in self._ranks and layout.is_within(self._for(role))
        first, dtype = case._lead.layout, case._type_of(spec).name
        ranks = self._index_ranks if role.is_listed else range(self.max_rank + 1)  # one scale is a scalar
        if (role.is_indexing and dtype not in self.index_dtypes) or rank not in ranks:
            return False
        if role.has_own_layouts:
            return layout.is_within(self._for(role))
        if layout.is_within(self) and (self.mixed_layouts or layout == first or (first.has_gaps and layout.has_gaps)):
            return True
        return layout == Buffer() and not self._index_families(first, rank, dtype)

    def _index_families(self, first: Layout, rank: int, dtype: str) -> list[Family]:
        """For an index tensor beside data in the layout `first`. Where there is none, it is a plain buffer."""
        families = self._families
        if not self.mixed_layouts:
            families = [family for family in families if family.example.has_gaps] if first.has_gaps else [Family(first)]
        return [family for family in families if rank in family.ranks and family._holds(dtype)]

    def _admits_size(self, case: Case) -> bool:
        return self.past_32_bits or not case._is_past_32_bits

    def _admits_intermediates(self, case: Case) -> bool:
        shapes = shapes_between(case.op, case._shapes)
        return all(len(shape) in self._ranks and (self.empty or 0 not in shape) for shape in shapes)

    @property
    def _ops_with_cases(self) -> Collection[str]:
        return {*self._op_types} & {*self.where.ops} if isinstance(self.where, ForOps) else self._op_types.keys()

    @property
    def _has_code_in_where(self) -> bool:
        return callable(self.where) and not isinstance(self.where, Where)

    @property
    def _states_overread(self) -> bool:
        """Whether the author asked for reads to be checked, so that a run which cannot check them has no verdict."""
        return self.overread is not None and not isinstance(self.overread, Unstated)

    @property
    def _states_32_bits(self) -> bool:
        """Whether the author asked for cases past 32 bits, so that a run which has none has no verdict."""
        return bool(self.past_32_bits) and not isinstance(self.past_32_bits, Unstated)

    @cached_property
    def _ranks(self) -> range:
        return range(self.min_rank, self.max_rank + 1)

    @cached_property
    def _index_ranks(self) -> range:
        """A kernel for tensors of rank 4 still takes its indices as a list."""
        return range(min(self.min_rank, 1), self.max_rank + 1)

    @cached_property
    def _aliasing(self) -> tuple[str, ...]:
        """Boxes that may meet may also lie apart."""
        kinds = {*self.aliasing, "in_place"} if "overlap" in self.aliasing else self.aliasing
        return "none", *(kind for kind in ALIASING if kind in kinds)

    @property
    def _result_dtypes(self) -> Sequence[str]:
        """That a conversion may give."""
        return self.dtypes

    @cached_property
    def _op_types(self) -> Mapping[str, type[_ops.Op]]:
        """Those that have cases of their own."""
        return {name: op for name, op in self._node_types.items() if not issubclass(op, Arithmetic)}

    @cached_property
    def _node_types(self) -> Mapping[str, type[_ops.Op]]:
        classes = (NAMED_OPS[op] if isinstance(op, str) else op for op in self.ops)
        return {op.name: op for op in classes} | {op.name: op for op in self.ops if not isinstance(op, str)}

    @cached_property
    def _families(self) -> list[Family]:
        return list(dict.fromkeys(family for declared in self.layouts for family in declared.families(declared, self)))


@dataclass(frozen=True, kw_only=True)
class RowInRun(Supports):
    """A row as the options of a run leave it."""

    size_limit: int = 0
    """Who raises `--size-limit` past 32 bits asks for such stored cases, of any row."""

    declared_dtypes: Sequence[str]
    """`--dtype` narrows `dtypes`, those of the inputs. They may still be converted to any of these."""

    ops_with_cases: frozenset[str]
    """What a `ForOps` says, which does not reach another process itself."""

    @classmethod
    def of(cls, row: Supports, **changes: Any) -> Self:
        keywords = {keyword.name: getattr(row, keyword.name) for keyword in fields(Supports)}
        kept: dict[str, Any] = {"declared_dtypes": row.dtypes, "ops_with_cases": frozenset(row._ops_with_cases)}
        return cls(**kept | keywords | changes)

    @property
    def _ops_with_cases(self) -> Collection[str]:
        return self.ops_with_cases & self._op_types.keys()

    def without_where(self) -> Self:
        """As it can be sent to another process: a function cannot, and a condition in a string can."""
        return self if isinstance(self.where, Where) else replace(self, where=None)

    def _admits_size(self, case: Case) -> bool:
        return super()._admits_size(case) or slots_spanned(case) <= self.size_limit

    @property
    def _result_dtypes(self) -> Sequence[str]:
        return self.declared_dtypes


@cached
def _sources(op_type: type[_ops.Op], dtypes: tuple[str, ...], results: tuple[str, ...]) -> list[str]:
    return [name for name in dtypes if any(goes(op_type, name, result) for result in results)]


def _aligned_view(spec: TensorSpec, slots: int, free: Sequence[bool] | None) -> TensorSpec:
    if slots <= 1 or not isinstance(layout := spec.layout, Strided):
        return spec
    if free is not None:
        return replace(spec, layout=layout._pitched(spec.shape, free, slots))
    return spec if layout._is_aligned(slots) else replace(spec, layout=layout._aligned(spec.shape, slots))


def _knobs(given: Any, op_types: Iterable[type[_ops.Op]]) -> Knobs:
    if not isinstance(given, Mapping):
        refuse("knobs", f'{given!r} is not a dict such as {{"block": [64, 128]}}')
    by_name = [op for op in op_types if op._names_its_operands]  # whose kernels take knobs among those names
    taken = {name for op in by_name for name in (*field_types(op), *(role.name for role in op._declared_roles()))}
    knobs = Knobs()
    for name, values in given.items():
        if not isinstance(name, str) or not name.isidentifier():
            refuse("knobs", f"the name {name!r} is not one that a parameter can have")
        if name in taken:
            refuse("knobs", f"{name} is also an argument or an operand of one of the row's ops")
        listed = sequence(f"knobs: {name}", values)
        if not listed or any(label_of(value) != value for value in listed):
            refuse("knobs", f"{name} needs one or more numbers, bools, strings, None or tuples of those: {values!r}")
        knobs[name] = tuple(dict.fromkeys(map(label_of, listed)))
    return knobs


def _op(declared: object) -> str | type[_ops.Op]:
    """A built-in op by its name, and any other by its class."""
    if isinstance(declared, type) and issubclass(declared, _ops.Op):
        if declared in NAMED_OPS.values():
            return GivenByClass(declared.name)
        require_op_class(declared)
        return declared
    if not isinstance(declared, str):
        refuse("ops", f"{declared!r} is neither an op's name nor a subclass of ops.Op")
    if declared not in NAMED_OPS:
        refuse("ops", f"{unknown('op', declared, NAMED_OPS)} For an op of your own, give its class.")
    return declared


def _layout(declared: Any) -> Layout | type[Layout]:
    if declared is Layout or not issubclass(declared if isinstance(declared, type) else type(declared), Layout):
        refuse("layouts", f"{declared!r} is not a layout or a layout class, such as layouts.Texture")
    require_layout(declared)
    return declared  # type: ignore[no-any-return]


def _names(field: str, what: str, values: object, valid: Iterable[str]) -> tuple[str, ...]:
    names = sequence(field, values)
    for name in names:
        if name not in valid:
            refuse(field, unknown(what, name, valid))
    return names
