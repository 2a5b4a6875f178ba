"""Says which index would explain a wrong element, and where that index may have come from."""

from collections.abc import Sequence

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.places import element
from tensor_conformance._check.plan import Plan
from tensor_conformance.ops import Indexed

_NARROW_INDICES = (32, 16, 8)  # bits; the widest first, since a shrunk index is the least that is cut


def index_note(plan: Plan, earlier: Sequence[Plan], output: Shape, wanted: Shape | None, found: Shape | None) -> str:
    """For an output element that should be the input element `wanted` and is `found`. Either may be none of them."""
    case = plan.case
    op = case.op.normalized(case._shapes)
    if not isinstance(op, Indexed):
        return ""
    indices, limit = case._indices(), op.index_limit(case._shapes)
    if isinstance(limit, tuple):
        return ""
    if found is not None and (behind := op.index_behind(found, output)):
        place, seeming = behind
        guess = _origin(indices, place, seeming, limit, earlier)
        return f", as if {element('in1', place)} were {seeming} and not {indices[place]}{guess and f' ({guess})'}"
    if wanted is not None and (behind := op.index_behind(wanted, output)):
        return f", where {element('in1', behind[0])} is {indices[behind[0]]}"
    return ""


def _origin(indices: Array, place: Shape, seeming: int, limit: int, earlier: Sequence[Plan]) -> str:
    for plan in reversed(earlier):
        index = plan.case._index
        if index and index.shape == indices.shape and plan.case._indices()[place] % limit == seeming:
            return f"its value in step {plan.step + 1}"
    true = int(indices[place])
    if true < 0 and seeming in (0, min(-true, limit - 1)):
        return "a negative index counts from the end"
    for bits in _NARROW_INDICES:
        if true >> bits > 0 and true % (1 << bits) == seeming:
            return f"its low {bits} bits"
    holders = np.argwhere(indices % limit == seeming)
    return f"the value of {element('in1', tuple(holders[0]))}" if len(holders) == 1 else ""
