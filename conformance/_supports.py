"""What a backend says that it can run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tensor_conformance import ops as _ops
from tensor_conformance._case import Case
from tensor_conformance._class_rules import require_layout, require_op_class
from tensor_conformance._dtypes import DEFAULT_DTYPES, element_type
from tensor_conformance._errors import unknown
from tensor_conformance._fields import MAX_RANK, integer, refuse, sequence, settle
from tensor_conformance.layouts import Buffer, Family, Layout

RELAXATIONS = ("nan_payload", "nan_to_inf", "signed_zero", "subnormals")


@dataclass(frozen=True, kw_only=True)
class Supports:
    """One row of capabilities. Rows steer generation; only `where` filters afterwards."""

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
    negative_strides: bool = False
    zero_padding: bool = False

    def __post_init__(self) -> None:
        settle(
            self,
            ops=tuple(map(_op, sequence("ops", self.ops))),
            relax=_names("relax", "relaxation", self.relax, RELAXATIONS),
            dtypes=tuple(element_type(dtype).name for dtype in sequence("dtypes", self.dtypes)),
            layouts=tuple(map(_layout, sequence("layouts", self.layouts))),
            min_rank=integer("min_rank", self.min_rank, minimum=0),
            max_rank=min(integer("max_rank", self.max_rank, minimum=0), MAX_RANK),
        )
        if self.min_rank > self.max_rank:
            refuse("min_rank", f"{self.min_rank} is above max_rank {self.max_rank}")
        if self.where is not None and not callable(self.where):
            refuse("where", f"{self.where!r} is not a function of a case")

    def admits(self, case: Case) -> bool:
        """Whether this row covers the case."""
        if not isinstance(case.op, self._op_types.get(case.op.name, ())) or case._type.name not in self.dtypes:
            return False
        return bool(
            all(self.min_rank <= len(s.shape) <= self.max_rank and s.layout.is_within(self) for s in case._tensors)
            and (self.mixed_layouts or case._is_uniform())
            and (self.empty or not case._is_empty())
            and (self.raw_arguments or not case._has_raw_arguments())
            and (self.dynamic_shapes or not case._is_dynamic())
            and case.op.is_within(self)
            and (self.where is None or self.where(case))
        )

    @cached_property
    def _op_types(self) -> Mapping[str, type[_ops.Op]]:
        classes = (_ops._BUILT_IN[op] if isinstance(op, str) else op for op in self.ops)
        return {op.name: op for op in classes}

    @cached_property
    def _families(self) -> list[Family]:
        return list(dict.fromkeys(family for declared in self.layouts for family in declared.families(declared, self)))

    def _without_where(self) -> "Supports":
        """The row as it can be sent to another process."""
        return replace(self, where=None)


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
