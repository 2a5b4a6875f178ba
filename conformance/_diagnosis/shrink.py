"""Makes a failing case or sequence as small and plain as it will go.

This works on the case itself rather than on Hypothesis's choices, so boundary cases, corpus entries and a worker's
history shrink just as searched cases do.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from math import prod
from typing import Any

from tensor_conformance import layouts
from tensor_conformance._case import Case, Steps
from tensor_conformance._diagnosis.reductions import PLAINEST_DTYPES, Edit, reductions, without_some
from tensor_conformance._fields import fields_of
from tensor_conformance.layouts import Family
from tensor_conformance.ops._from_arguments import strategy_for
from tensor_conformance.strategies import _edits as edits


def shrink(steps: Steps, fails: Callable[[Steps], bool], families: Sequence[Family], deadline: float) -> Steps:
    tried = {steps}
    while True:
        current = size(steps)
        for candidate in _candidates(steps, families):
            if time.monotonic() > deadline:
                return steps
            if candidate not in tried and size(candidate) < current:
                tried.add(candidate)
                if fails(candidate):
                    steps = candidate
                    break
        else:
            return steps


def size(steps: Steps) -> tuple[Any, ...]:
    sizes = [_size(case) for case in steps]
    return len(steps), *(sum(column) for column in zip(*sizes, strict=True)), [case._shapes for case in steps]


def _size(case: Case) -> tuple[int, ...]:
    tensors, op = case._tensors, case.op
    arguments = [abs(number) for _, _, number in edits.integer_arguments(op)]
    normal = fields_of(op.normalized(case._shapes))
    dim_lists = [normal[field] for field in op.axis_fields if isinstance(normal[field], tuple)]
    return (
        sum(prod(spec.shape) for spec in tensors),
        sum(len(spec.shape) + 1 for spec in tensors),
        sum(sum(spec.allocated) for spec in tensors),
        len({spec.layout.kind for spec in tensors}),
        sum(_layout_size(spec.layout) for spec in tensors),
        case._has_raw_arguments(),
        sum(arguments) + len(arguments),
        sum(a > b for dims in dim_lists for a, b in combinations(dims, 2)) + sum(v is True for v in normal.values()),
        sum(1 + (getattr(op, field) != 1) for field in op.value_fields if getattr(op, field) is not None),
        PLAINEST_DTYPES.index(case.dtype),
    )


def _layout_size(layout: layouts.Layout) -> int:
    """By its kind, with someone's own after the built-in ones, and then within its kind."""
    kinds = list(layouts._BUILT_IN)
    return ((kinds.index(layout.kind) if layout.kind in kinds else len(kinds)) << 32) + layout.complexity()


def _candidates(steps: Steps, families: Sequence[Family]) -> Iterator[Steps]:
    yield from without_some(steps)
    for edit in reductions(steps[-1], families) if len(steps) > 1 else ():
        together = tuple(filter(None, (_applied(edit, case) for case in steps)))
        if len(together) == len(steps):
            yield together
    for position, case in enumerate(steps):
        for edit in reductions(case, families):
            if edited := _applied(edit, case):
                yield *steps[:position], edited, *steps[position + 1 :]


def _applied(edit: Edit, case: Case) -> Case | None:
    try:
        edited = edit(case)
    except (IndexError, AttributeError, TypeError, ValueError):  # an edit made for one step need not suit another
        return None
    if edited is None or (edited._moves_nothing() and not case._moves_nothing()):
        return None  # an empty case is no easier to read, and tends to be another bug
    has_arguments = case.op.takes_any_arguments or not strategy_for(type(case.op), edited.inputs[0].shape).is_empty
    return edited if has_arguments else None
