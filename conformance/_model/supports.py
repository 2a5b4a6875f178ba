"""What a backend says that it can run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tensor_conformance import ops as _ops
from tensor_conformance._basics.dtypes import DEFAULT_DTYPES, element_type
from tensor_conformance._basics.errors import unknown
from tensor_conformance._basics.fields import MAX_RANK, integer, refuse, sequence, settle
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.class_rules import require_layout, require_op_class
from tensor_conformance._model.operands import INDEX_DTYPES
from tensor_conformance.layouts import Buffer, Family, Layout, Strided
from tensor_conformance.ops._chain_drawing import linkable
from tensor_conformance.ops.pad import MODES

WRITES_OUTSIDE_IMAGE = "writes_outside_image"
RELAXATIONS = (
    *("nan_payload", "nan_to_inf", "signed_zero", "subnormals"),
    *("truncation", "ties_away", "either_neighbour", "double_rounding", "saturation", "nearest_integer"),
    WRITES_OUTSIDE_IMAGE,
)
ALIASING = ("inputs", "in_place", "overlap")
_MOST_ALIGNMENT = 4096  # a page on any system, which is all that a fence can promise


class _Unstated(int):
    """A default that can be told from the same number in the author's own words, also in a copy of the row."""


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
    where: Callable[[Case], object] | None = None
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
    past_32_bits: bool = False
    overread: int | None = _Unstated(0)
    align: int | None = None

    _size_limit = 0  # see `_under_size_limit`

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
            align=None if self.align is None else integer("align", self.align, minimum=1),
        )
        if self.min_rank > self.max_rank:
            refuse("min_rank", f"{self.min_rank} is above max_rank {self.max_rank}")
        if self.align and (self.align.bit_count() > 1 or self.align > _MOST_ALIGNMENT):
            refuse("align", f"{self.align} is not a power of two up to {_MOST_ALIGNMENT}")
        for field in ("index_dtypes", "pad_modes"):
            if not getattr(self, field):
                refuse(field, "at least one is needed")
        if "chain" in self.ops and not linkable(self):
            refuse("ops", "a chain is made of the row's other ops; list some that turn one tensor into a new one")
        if self.where is not None and not callable(self.where):
            refuse("where", f"{self.where!r} is not a function of a case")

    def admits(self, case: Case) -> bool:
        """Whether this row covers the case."""
        return self._keywords_admit(case) and bool(self.where is None or self.where(case))

    def _keywords_admit(self, case: Case) -> bool:
        if case._type.name not in self.dtypes or not self._has_op(case.op):
            return False
        return (
            all(len(spec.shape) in self._ranks and spec.layout.is_within(self) for spec in case._data_tensors)
            and (self.mixed_layouts or case._is_uniform())
            and (self.empty or not case._is_empty())
            and (self.raw_arguments or not case._has_raw_arguments())
            and (self.dynamic_shapes or not case._is_dynamic())
            and case._aliasing() in self._aliasing
            and (self.align is None or self._aligned(case) is case)
            and self._admits_index(case)
            and self._admits_intermediates(case)
            and (self.past_32_bits or not case._is_past_32_bits or case._largest_with_gaps() <= self._size_limit)
        )

    def _aligned(self, case: Case) -> Case:
        """The case itself if its views honour `align`, and otherwise with the nearest ones that do."""
        if self.align is None:
            return case
        tensors = tuple(_aligned_view(spec, 8 * self.align // case._type_of(spec).bits) for spec in case._tensors)
        if tensors == case._tensors:
            return case
        inputs, outputs = tensors[: len(case.inputs)], tensors[len(case.inputs) :]
        layouts, allocated = [spec.layout for spec in outputs], [spec.allocated for spec in outputs]
        return Case(case.op, case.dtype, inputs, layouts, output_allocated=allocated, output_same_as=outputs[0].same_as)

    def _has_op(self, op: _ops.Op) -> bool:
        return isinstance(op, self._op_types.get(op.name, ())) and op.is_within(self)

    def _admits_index(self, case: Case) -> bool:
        if (index := case._index) is None:
            return True
        first, layout, dtype = case.inputs[0].layout, index.layout, case._type_of(index).name
        if dtype not in self.index_dtypes or len(index.shape) not in self._index_ranks:
            return False
        if layout.is_within(self) and (self.mixed_layouts or layout == first or (first.has_gaps and layout.has_gaps)):
            return True
        return layout == Buffer() and not self._index_families(first, len(index.shape), dtype)

    def _index_families(self, first: Layout, rank: int, dtype: str) -> list[Family]:
        """For an index tensor beside data in the layout `first`. Where there is none, it is a plain buffer."""
        families = self._families
        if not self.mixed_layouts:
            families = [family for family in families if family.example.has_gaps] if first.has_gaps else [Family(first)]
        return [family for family in families if rank in family.ranks and family._holds(dtype)]

    def _admits_intermediates(self, case: Case) -> bool:
        shapes = case.op._shapes_along(case.inputs[0].shape)[1:]
        return all(len(shape) in self._ranks and (self.empty or 0 not in shape) for shape in shapes)

    @property
    def _states_overread(self) -> bool:
        """Whether the author asked for reads to be checked, so that a run which cannot check them has no verdict."""
        return self.overread is not None and not isinstance(self.overread, _Unstated)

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

    @cached_property
    def _result_dtypes(self) -> Sequence[str]:
        """That a conversion may give."""
        return self.dtypes

    def _for_inputs_of(self, dtypes: Sequence[str]) -> "Supports":
        """With only these dtypes for its inputs, which may still be converted to any of the others."""
        narrowed = replace(self, dtypes=dtypes)
        settle(narrowed, _result_dtypes=self.dtypes)
        return narrowed

    @cached_property
    def _op_types(self) -> Mapping[str, type[_ops.Op]]:
        classes = (_ops._BUILT_IN[op] if isinstance(op, str) else op for op in self.ops)
        return {op.name: op for op in classes}

    @cached_property
    def _families(self) -> list[Family]:
        return list(dict.fromkeys(family for declared in self.layouts for family in declared.families(declared, self)))

    def _without_where(self) -> "Supports":
        """The row as it can be sent to another process."""
        return replace(self, where=None)._under_size_limit(self._size_limit)

    def _under_size_limit(self, elements: int) -> "Supports":
        """The row as a run has it. Who raises `--size-limit` past 32 bits asks for such stored cases, of any row."""
        row = copy(self)
        settle(row, _size_limit=elements)
        return row


def _aligned_view(spec: TensorSpec, slots: int) -> TensorSpec:
    if slots > 1 and isinstance(spec.layout, Strided) and not spec.layout._is_aligned(slots):
        return replace(spec, layout=spec.layout._aligned(spec.shape, slots))
    return spec


def _op(declared: object) -> str | type[_ops.Op]:
    """A built-in op by its name, and any other by its class."""
    if isinstance(declared, type) and issubclass(declared, _ops.Op):
        if declared in _ops._BUILT_IN.values():
            return declared.name
        require_op_class(declared)
        return declared
    if not isinstance(declared, str):
        refuse("ops", f"{declared!r} is neither an op's name nor a subclass of ops.Op")
    if declared not in _ops._BUILT_IN:
        refuse("ops", f"{unknown('op', declared, _ops._BUILT_IN)} For an op of your own, give its class.")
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
