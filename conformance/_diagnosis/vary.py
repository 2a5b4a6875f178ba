"""Runs variations of a smallest case, to see which of them still fail."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice

from tensor_conformance._case import Case, Steps
from tensor_conformance._choices import Choices, Fixed
from tensor_conformance._diagnosis.condition import Condition
from tensor_conformance._diagnosis.failure import symptom_of
from tensor_conformance._diagnosis.plainness import is_affordable
from tensor_conformance._diagnosis.trigger import Observation, Trigger, learn
from tensor_conformance._fields import swapped, with_extent
from tensor_conformance._size_classes import SMALL
from tensor_conformance._traits import traits_of
from tensor_conformance._worker.worker import OutOfTime, Worker
from tensor_conformance.ops._base import Traits
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies._boundaries import aligned
from tensor_conformance.strategies._edge_cases import near
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._twins import Edit, edits_for, twin_of
from tensor_conformance.strategies._vast_views import Way, limits_for, vast_views, with_view, without_vast_views

_ROUNDS = 4
_RUNS_A_ROUND = 125
_RECENT = 40  # failing variations; starting from the latest ones lets the walk get far
_BUILT_A_ROUND = 1000  # building a variation costs far less than running it


class Variations:
    """A walk that goes on from the variations that fail. Those that another bug `is_taken` by say nothing."""

    def __init__(self, worker: Worker, steps: Steps, wanted: str, is_taken: Callable[[Steps], bool]) -> None:
        self._worker, self._steps, self._wanted, self._is_taken = worker, steps, wanted, is_taken
        rows, case = worker.description.rows, steps[-1]
        self._space = Space(rows, case.op.name, None)
        self._same_kind = Space(rows, case.op.name, case.inputs[0].layout.kind)
        self._edges = chain(aligned(self._same_kind), near(self._same_kind))
        self._choices, self._edits = Fixed(case._digest), edits_for(self._space)
        self._failing, self._tried = [(steps, True)], {steps}
        self.observations: list[Observation] = []

    def explore(self, deadline: float) -> Trigger:
        """Each round tests the condition so far, on the cases that meet it or miss it by one clause."""
        anchors, trigger = [traits_of(self._steps)], Trigger(Condition(), "")
        for _ in range(_ROUNDS):
            with suppress(OutOfTime):
                for variation, traits, nearby in islice(self._near(trigger.when, deadline), _RUNS_A_ROUND):
                    self._observe(variation, traits, nearby)
            trigger = learn(anchors, self.observations)
            if time.monotonic() > deadline:
                break
        return trigger

    def _near(self, when: Condition, deadline: float) -> Iterator[tuple[Steps, Traits, bool]]:
        for number in range(_BUILT_A_ROUND):
            if time.monotonic() > deadline:
                return
            variation, nearby = self._next(number)
            if variation is None or variation in self._tried or self._is_taken(variation):
                continue
            if variation[-1]._moves_nothing() and not self._steps[-1]._moves_nothing():
                continue  # that these pass says nothing
            if not all(is_affordable(self._steps[-1], case) for case in variation):
                continue
            traits = traits_of(variation)
            if sum(not clause.holds(traits[trait]) for trait, clause in when.clauses.items()) <= 1:
                self._tried.add(variation)
                yield variation, traits, nearby

    def _next(self, number: int) -> tuple[Steps | None, bool]:
        """Also whether it is a few edits from the smallest case. The far ones keep a condition general."""
        choices = self._choices
        kinds = len(self._edits)
        is_early = len(self._tried) < 2 * kinds and number < 3 * kinds  # each edit on the smallest case first
        if is_early or len(self._steps) > 1 or choices.below(5) < 3:
            failing = self._failing[-_RECENT:] if choices.one_in(2) else self._failing
            start, nearby = self._failing[0] if is_early else choices.pick(failing)
            return _edited(choices, self._space, self._edits, start, number), nearby
        case = next(self._edges, None) if choices.one_in(2) else None
        case = case or choices.pick((self._space, self._same_kind)).draw(choices, SMALL)
        return (case,) if case else None, False

    def _observe(self, variation: Steps, traits: Traits, nearby: bool) -> None:
        if len(self._steps) > 1:
            self._worker.refresh()
        outcome = self._worker.run(variation, hurry=True)
        failed = outcome.fault is not None and symptom_of(outcome.fault) == self._wanted
        if failed and variation[-1]._largest() < 16 * max(self._steps[-1]._largest(), 256):
            self._failing.append((variation, nearby))
        if failed or outcome.status == "passed":
            self.observations.append(Observation(traits, failed, nearby))


def _edited(choices: Choices, space: Space, twins: list[Edit], steps: Steps, number: int) -> Steps | None:
    """The same edit, with the same choices, on every step; or, now and then, a step left out or repeated."""
    if len(steps) > 1 and number < 2:
        return steps[-1:] * (number + 1)
    kinds = [*twins, *[_stretched] * 3, _shifted]
    if steps[-1]._is_past_32_bits and number % 2:  # the other edits seldom move an offset from one limit to another
        kinds = [_with_another_reach]
    edit, start = kinds[number % len(kinds)], choices.below(1 << 12)
    edited = tuple(filter(None, (twin_of(Fixed(start), space, case, edit) for case in steps)))
    return edited if len(edited) == len(steps) else None


def _stretched(choices: Choices, space: Space, case: Case) -> Case | None:
    """An extent and some of the arguments along its dim, grown by the same amount."""
    shape, by = case.inputs[0].shape, choices.pick((1, 1, 2, 3, 4, -1, 16))
    if not shape:
        return None
    dim = choices.inner_dim(len(shape)) - len(shape)
    changes = {}
    for field in case.op.per_dim_fields:
        values = list(getattr(case.op, field))
        if values[dim] is not None and choices.one_in(2):
            values[dim] += by
            changes[field] = tuple(values)
    shapes = [with_extent(s, dim, s[dim] + by) if len(s) == len(shape) else s for s in case._shapes]
    return edits.with_changes(case, changes, shapes) or edits.rebuilt(case, shapes=shapes)


def _with_another_reach(choices: Choices, space: Space, case: Case) -> Case | None:
    """Any one tensor as a vast view, in any way."""
    near = without_vast_views(case)
    if near is None or near._is_past_32_bits:
        return None
    position = choices.below(len(near._tensors))
    limit = choices.pick(limits_for(near._type_of(near._tensors[position])))
    views = [view for way in Way for view in vast_views(near._tensors[position], way, limit)]
    return with_view(near, position, choices.pick(views))


def _shifted(choices: Choices, space: Space, case: Case) -> Case | None:
    """Two dims exchanged, and often the packing with them."""
    dims = range(len(case.inputs[0].shape))
    if len(dims) < 2:
        return None
    moved = edits.with_dims(case, swapped(dims, *choices.some(dims, 2)))
    layout = case.inputs[0].layout
    alike = [family.example for family in space.families if family.example.kind == layout.kind and not layout.has_gaps]
    return edits.rebuilt(moved, layouts=[choices.pick(alike)]) if moved and alike else moved
