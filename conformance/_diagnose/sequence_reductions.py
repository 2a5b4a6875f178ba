"""The smaller sequences that shrinking tries. Steps that have something in common must mostly keep it."""

from collections.abc import Iterator, Sequence
from itertools import chain

from tensor_conformance._basics.fields import Shape
from tensor_conformance._diagnose.plainness import applied, lower
from tensor_conformance._diagnose.reductions import reductions, without_some
from tensor_conformance._model.case import Steps
from tensor_conformance._model.programs import is_one_program
from tensor_conformance._model.properties import is_dynamic
from tensor_conformance._model.supports import Supports
from tensor_conformance.strategies._edits import assign, at_sizes
from tensor_conformance.strategies._programs import in_step_with
from tensor_conformance.strategies._variables import allocated

_MOST_EDITED_ALONE = 4  # steps; in a longer sequence it is their number that counts


def sequence_reductions(steps: Steps, rows: Sequence[Supports]) -> Iterator[Steps]:
    yield from without_some(steps)
    if is_one_program(steps):
        yield from _of_one_program(steps, rows)
        return
    for edited in _edited(steps, rows):
        if shared := _in_shared_allocations(steps, edited):
            yield shared
        yield edited


def _of_one_program(steps: Steps, rows: Sequence[Supports]) -> Iterator[Steps]:
    """An edit of one step changes the program of all, but the sizes of that step alone."""
    for position in reversed(range(len(steps))[-_MOST_EDITED_ALONE:]):
        step = steps[position]
        resized = (at_sizes(step, {symbol: less}) for symbol, n in step._sizes.items() for less in lower(n, ()) if less)
        for edited in filter(None, chain(resized, (applied(edit, step) for edit in reductions(step, rows)))):
            if followed := in_step_with(steps, position, edited):
                yield followed


def _edited(steps: Steps, rows: Sequence[Supports]) -> Iterator[Steps]:
    yield steps
    for leader in dict.fromkeys([steps[-1], steps[0]]):
        for edit in reductions(leader, rows):
            each = {case: applied(edit, case) for case in set(steps)}
            if len(together := tuple(filter(None, (each[case] for case in steps)))) == len(steps):
                yield together
    for position, case in enumerate(steps) if len(steps) <= _MOST_EDITED_ALONE else ():
        for edit in reductions(case, rows):
            if edited := applied(edit, case):
                yield *steps[:position], edited, *steps[position + 1 :]


def _in_shared_allocations(before: Steps, after: Steps) -> Steps | None:
    """Steps that ran in the same allocations do so still, in the least that hold them all."""
    if not any(is_dynamic(case) for case in before) or len({len(case._tensors) for case in after}) > 1:
        return None
    sizes = [_least_holding([spec.shape for spec in specs]) for specs in zip(*(c._tensors for c in after), strict=True)]
    shared = tuple(filter(None, (assign(case, allocated(sizes)) for case in after)))
    return shared if len(shared) == len(after) else None


def _least_holding(shapes: Sequence[Shape]) -> Shape:
    return tuple(map(max, zip(*shapes, strict=False)))
