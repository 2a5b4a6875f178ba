"""Traits of an op's arguments: each field by itself, and how bounds and shifts are written."""

import re

from tensor_conformance._basics.fields import Shape, field_types, fields_of
from tensor_conformance._model.case import Case
from tensor_conformance.ops import Chain, Op, Roll, Slice
from tensor_conformance.ops._base import Traits

OF_A_LIST = re.compile(r"(?P<counted>.+s)_count|(?P<end>largest|smallest)_(?P<field>.+s)")  # of a field such as `sizes`


def argument_traits(case: Case, op: Op) -> Traits:
    """`op` is the case's own, normalised."""
    traits = {} if isinstance(op, Chain) else _field_traits(op)
    if isinstance(case.op, Slice):
        traits |= _bound_traits(case.op, case._lead.shape)
    if isinstance(case.op, Roll):
        traits |= _shift_traits(case.op, case._lead.shape)
    return traits


def _field_traits(op: Op) -> Traits:
    """Also for an op whose own `traits` leaves them out."""
    traits: Traits = {}
    for field, value in fields_of(op).items():
        kind = field_types(type(op))[field]
        if kind == tuple[int, ...]:
            traits |= {f"{field}_count": len(value), f"smallest_{field}": min(value, default=0)}
            traits[f"largest_{field}"] = max(value, default=0)
            traits |= {f"first_entry_of_{field}": value[0], f"last_entry_of_{field}": value[-1]} if value else {}
        elif field not in op.value_fields and field not in op.per_dim_fields:
            traits[field] = value if kind in (int, bool) else str(value)
    return traits


def _shift_traits(op: Roll, shape: Shape) -> Traits:
    excess = max(abs(shift) - shape[dim] for dim, shift in zip(op.dims, op.shifts, strict=True))
    return {"negative_dim": min(op.dims) < 0, "shift_excess": excess}


def _bound_traits(op: Slice, shape: Shape) -> Traits:
    traits: Traits = {}
    for name, bounds in ("start", op.starts), ("stop", op.stops):
        pairs = list(zip(bounds, shape, strict=True))
        for suffix, chosen in ("", pairs), ("_in_first_dim", pairs[:1]), ("_in_last_dim", pairs[-1:]):
            given = [(bound, n) for bound, n in chosen if bound is not None]
            traits |= {
                f"{name}_before_first{suffix}": any(bound < -n for bound, n in given),
                f"{name}_past_end{suffix}": any(bound > n for bound, n in given),
                f"negative_{name}{suffix}": any(bound < 0 for bound, _ in given),
                f"omitted_{name}{suffix}": len(given) < len(chosen),
            }
    traits["bound_out_of_range"] = any(traits[name] for name in traits if name.endswith(("_first", "_end")))
    traits["largest_bound"] = max((abs(bound or 0) for bound in (*op.starts, *op.stops)), default=0)
    spans = [range(n)[cut] for n, cut in zip(shape, op._slices(), strict=True)]
    taken = [span.step for span in spans if len(span) > 1]
    traits["largest_step_taken"] = max(map(abs, taken), default=1)
    traits["smallest_step_taken"] = min(taken, default=1)
    traits["takes_negative_step"] = min(taken, default=1) < 0
    traits["partial_last_step"] = any(span and (span.stop - span.start) % span.step for span in spans)
    return traits
