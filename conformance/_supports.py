"""What a backend says that it can run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensor_conformance import ops as _ops
from tensor_conformance._case import Case
from tensor_conformance._dtypes import DTYPES, NAMES, as_dtype
from tensor_conformance._errors import unknown
from tensor_conformance._fields import MAX_RANK, integer, refuse, sequence, settle
from tensor_conformance.layouts import Buffer, Layout
from tensor_conformance.layouts._paged import Paged

RELAXATIONS = ("nan_payload", "nan_to_inf", "signed_zero", "subnormals")


@dataclass(frozen=True, kw_only=True)
class Supports:
    """One row of capabilities. Rows steer generation; only `where` filters afterwards."""

    ops: Sequence[str] = tuple(op.name for op in _ops._ORIGINAL)
    dtypes: Sequence[Any] = tuple(DTYPES)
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

    def __post_init__(self) -> None:
        settle(
            self,
            ops=_names("ops", "op", self.ops, _ops._BY_NAME),
            relax=_names("relax", "relaxation", self.relax, RELAXATIONS),
            dtypes=tuple(NAMES[as_dtype(dtype)] for dtype in sequence("dtypes", self.dtypes)),
            layouts=sequence("layouts", self.layouts),
            min_rank=integer("min_rank", self.min_rank, minimum=0),
            max_rank=min(integer("max_rank", self.max_rank, minimum=0), MAX_RANK),
        )
        for layout in self.layouts:
            if not hasattr(layout, "kind") or not issubclass(
                layout if isinstance(layout, type) else type(layout), Layout
            ):
                refuse("layouts", f"{layout!r} is not a layout or a layout class, such as layouts.Texture")
        if self.min_rank > self.max_rank:
            refuse("min_rank", f"{self.min_rank} is above max_rank {self.max_rank}")
        if self.where is not None and not callable(self.where):
            refuse("where", f"{self.where!r} is not a function of a case")

    def admits(self, case: Case) -> bool:
        """Whether this row covers the case."""
        if case.op.name not in self.ops or NAMES[case.dtype] not in self.dtypes:
            return False
        tensors = case._tensors
        return bool(
            all(self.min_rank <= len(spec.shape) <= self.max_rank and self._has(spec.layout) for spec in tensors)
            and (self.mixed_layouts or is_uniform(case))
            and (self.empty or not case._is_empty())
            and (self.raw_arguments or not case._has_raw_arguments())
            and (self.negative_steps or min(getattr(case.op, "steps", ()), default=1) > 0)
            and (self.pad_value or case.op._output_padding() is None)
            and (self.dynamic_shapes or not case._is_dynamic())
            and (self.where is None or self.where(case))
        )

    def _has(self, layout: Layout) -> bool:
        if layout in self.layouts:
            return True
        if isinstance(layout, Paged) and layout.shard:
            return self.sharded and any(declared.kind == layout.kind for declared in self.layouts)
        return type(layout) in self.layouts

    def _without_where(self) -> "Supports":
        """The row as it can be sent to another process."""
        return replace(self, where=None)


def is_uniform(case: Case) -> bool:
    first = case.inputs[0].layout
    return all(spec.layout == first or (first._has_gaps and spec.layout._has_gaps) for spec in case._tensors)


def _names(field: str, what: str, values: object, valid: Iterable[str]) -> tuple[str, ...]:
    names = sequence(field, values)
    for name in names:
        if name not in valid:
            refuse(field, unknown(what, name, valid))
    return names
