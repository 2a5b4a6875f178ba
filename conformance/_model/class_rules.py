"""What can be told of someone's op or layout from its class alone. `soundness` tries what it does."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from tensor_conformance import layouts, ops
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import MAX_RANK, field_types, fields_of, is_plain

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")  # it stands in file names, test ids and flags
_OP_BASES = ops.Op, ops.Indexed, ops.Steered, ops.Overlapping, ops.Retyping
# Hooks that may just as well be fields.
_SETTINGS = "ranks", "block_shape", "fastest_dim", "pads_with_zeros", "runs_backwards"


def require_op_class(op: type[ops.Op]) -> None:
    """Raises `ValueError` with the reason."""
    _require_class(op, [base for base in _OP_BASES if issubclass(op, base)], "name")
    if op._names_its_operands:  # `signature` has checked the rest
        return
    _require_overridden(op, ops.Op, "reference")
    if not _overrides(op, ops.Op, "draw"):
        _require_overridden(op, ops.Op, "arguments")
    if _overrides(op, ops.Op, "result_dtype") and not issubclass(op, ops.Retyping):
        _refuse(op, "only a subclass of `ops.Retyping` may change the dtype, so it cannot have `result_dtype`")
    if issubclass(op, ops.Indexed):
        for hook in ("index_limit", "written_at") if op.writes_by_index else ("index_limit",):
            _require_overridden(op, ops.Indexed, hook)
        if op.writes_by_index:
            _require_overridden(op, ops.Op, "infer_shapes")
    if issubclass(op, ops.Steered):
        _require_overridden(op, ops.Op, "draw")
    if issubclass(op, ops.Overlapping):
        _require_overridden(op, ops.Overlapping, "in_place_on")
        _require_overridden(op, ops.Op, "boxes")
    if not hasattr(op.arguments, "__self__"):
        _refuse(op, "`arguments` must be a @classmethod")
    for role in "axis_fields", "per_dim_fields", "value_fields":
        if isinstance(names := getattr(op, role), str) or not set(names) <= field_types(op).keys():
            _refuse(op, f"{role} must be a tuple of its fields' names, not {names!r}")


def require_layout_class(layout: type[layouts.Layout]) -> None:
    """Raises `ValueError` with the reason."""
    _require_class(layout, [layouts.Layout], "kind")
    _require_overridden(layout, layouts.Layout, "storage_size")
    _require_overridden(layout, layouts.Layout, "positions")
    if not set(layout.dtypes) <= TYPES.keys():
        _refuse(layout, f"dtypes must be a tuple of dtypes' names, not {layout.dtypes!r}")


def require_layout(declared: layouts.Layout | type[layouts.Layout]) -> None:
    """As a row lists it. Raises `ValueError` with the reason."""
    layout = declared if isinstance(declared, type) else type(declared)
    if layout in layouts._BUILT_IN.values():
        return
    require_layout_class(layout)
    if isinstance(declared, type) and not layout.variants() and not _overrides(layout, layouts.Layout, "families"):
        _refuse(layout, "it has fields without defaults, so list instances of it, or give it `variants`")
    for instance in layout.variants() if isinstance(declared, type) else [declared]:
        _require_geometry(instance)


def _require_geometry(layout: layouts.Layout) -> None:
    ranks, block = layout.ranks, layout.block_shape
    if not isinstance(ranks, (range, tuple, list, set, frozenset)) or not any(r in ranks for r in range(MAX_RANK + 1)):
        _refuse(type(layout), f"ranks must hold some of 0 to {MAX_RANK}, as range(1, 5) does, not {ranks!r}")
    if not isinstance(block, (tuple, list)) or not all(type(size) is int and size > 0 for size in block):
        _refuse(type(layout), f"block_shape must be a tuple of positive integers, as (24,) is, not {block!r}")
    for field, value in fields_of(layout).items():
        if not is_plain(value):
            _refuse(type(layout), f"the field {field} is {value!r}; use ints, bools, strings, None or tuples of those")


def _require_class(cls: Any, bases: Sequence[type], key: str) -> None:
    name = getattr(cls, key, None)
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        found = "has none" if name is None else f"has {name!r}"
        _refuse(cls, f'it needs a line such as {key} = "my_own", in letters, digits and underscores, and {found}')
    if "__dataclass_fields__" not in vars(cls) and vars(cls).get("__annotations__"):
        _refuse(cls, "it has fields, so it must be a @dataclass(frozen=True)")
    for field in dataclasses.fields(cls):
        if field.name == key:
            _refuse(cls, f"write {key} = {name!r} without an annotation, which would make it a field")
        base = next((base for base in bases if hasattr(base, field.name)), None)
        if base and field.name not in _SETTINGS:
            _refuse(cls, f"the field {field.name} would hide {base.__name__}.{field.name}; give it another name")
    try:
        field_types(cls)
    except NameError as error:
        _refuse(cls, f"its annotations cannot be read: {error}")


def _overrides(cls: type, base: type, hook: str) -> bool:
    return any(hook in vars(ancestor) for ancestor in cls.__mro__ if ancestor not in base.__mro__)


def _require_overridden(cls: type, base: type, hook: str) -> None:
    if not _overrides(cls, base, hook):
        _refuse(cls, f"it has no `{hook}` method")


def _refuse(cls: type, reason: str) -> NoReturn:
    raise ValueError(f"{'op' if issubclass(cls, ops.Op) else 'layout'} {cls.__name__}: {reason}")
