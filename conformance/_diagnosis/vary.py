"""Runs variations of a smallest case, to see which of them still fail."""

import time
from collections.abc import Callable, Iterator

from tensor_conformance._case import Case, Steps
from tensor_conformance._diagnosis.failure import symptom_of
from tensor_conformance._diagnosis.traits import traits_of
from tensor_conformance._diagnosis.trigger import Observation
from tensor_conformance._worker.worker import Worker
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._source import Fixed, Source
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._twins import EDITS, twin_of

_VARIATIONS = 500
_FAR_EVERY = 5  # every fifth is any case of the op, which keeps a condition from fitting the neighbourhood alone


def vary(
    worker: Worker, steps: Steps, wanted: str, is_taken: Callable[[Steps], bool], deadline: float
) -> Iterator[Observation]:
    """A walk that goes on from the variations that fail. Those that another bug `is_taken` by say nothing."""
    space = Space(worker.description.rows, steps[-1].op.name, None, worker.admits)
    source, failing, tried = Fixed(steps[-1]._digest()), [steps], {steps}
    for number in range(2 * _VARIATIONS):
        if len(tried) > _VARIATIONS or time.monotonic() > deadline:
            return
        nearby = number % _FAR_EVERY > 0 or number < 3 * len(EDITS) or len(steps) > 1
        if nearby:
            start = steps if number < 2 * len(EDITS) else source.pick(failing[-40:] if source.one_in(2) else failing)
            variation = _edited(source, space, start, number)
        else:
            variation = (case,) if (case := space.draw(source, extents.SMALL)) and space.admits(case) else None
        if variation is None or variation in tried or is_taken(variation):
            continue
        if variation[-1]._moves_nothing() and not steps[-1]._moves_nothing():
            continue  # that these pass says nothing
        tried.add(variation)
        if len(steps) > 1:
            worker.refresh()
        outcome = worker.run(variation, hurry=True)
        failed = outcome.fault is not None and symptom_of(outcome.fault) == wanted
        if failed and nearby and variation[-1]._largest() < 16 * max(steps[-1]._largest(), 256):
            failing.append(variation)
        if failed or outcome.status == "passed":
            yield Observation(traits_of(variation), failed, nearby)


def _edited(source: Source, space: Space, steps: Steps, number: int) -> Steps | None:
    """The same edit, with the same choices, on every step; or, now and then, a step left out or repeated."""
    if len(steps) > 1 and number < 2:
        return steps[-1:] * (number + 1)
    kinds = [*EDITS, *[_stretched] * 3, _shifted]
    edit, choices = kinds[number % len(kinds)], source.below(1 << 12)
    edited = tuple(filter(None, (twin_of(Fixed(choices), space, case, edit) for case in steps)))
    return edited if len(edited) == len(steps) else None


def _stretched(source: Source, space: Space, case: Case) -> Case | None:
    """An extent and some of the arguments along its dim, grown by the same amount."""
    shape, by = case.inputs[0].shape, source.pick((1, 1, 2, 3, 4, -1, 16))
    if not shape:
        return None
    dim = extents.inner_dim(source, len(shape)) - len(shape)
    changes = {}
    for field in case.op._per_dim_fields:
        values = list(getattr(case.op, field))
        if values[dim] is not None and source.one_in(2):
            values[dim] += by
            changes[field] = values
    shapes = [with_extent(s, dim, s[dim] + by) for s in case._shapes]
    return edits.with_changes(case, changes, shapes) or edits.rebuilt(case, shapes=shapes)


def _shifted(source: Source, space: Space, case: Case) -> Case | None:
    """Two dims exchanged, and often the packing with them."""
    dims = list(range(len(case.inputs[0].shape)))
    if len(dims) < 2:
        return None
    a, b = source.some(dims, 2)
    dims[a], dims[b] = b, a
    moved = edits.with_dims(case, dims)
    variants = case.inputs[0].layout._variants()
    return edits.rebuilt(moved, layouts=[source.pick(variants)]) if moved and variants else moved
