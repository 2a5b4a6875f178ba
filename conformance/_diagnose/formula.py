"""Settles a failure's formula on larger cases, since many faults do the same to a shrunk one."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

from tensor_conformance._check.formulas.search import tells_faults_apart
from tensor_conformance._check.outcome import Fault
from tensor_conformance._diagnose.seen import Failed
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import slots_spanned
from tensor_conformance.layouts._views import dense_strides

FORMULA_SHARE = 0.1  # of the time that experiments would otherwise have
KINDS_WITH_FORMULAS = "wrong_value", "unwritten", "bad_padding", "out_of_bounds", "input_modified"
_MOST_VARIED = 3
_MOST_SLOTS = 1 << 14  # of a witness, or a few times those of the smallest case


def with_settled_formula(worker: Worker, smallest: Failed, alike: Iterable[Failed], seconds: float) -> Fault:
    """Its fault, with the plainest idea that fits most of a few of the failures that are `alike`."""
    fault, deadline = smallest.fault, time.monotonic() + seconds
    if fault.kind not in KINDS_WITH_FORMULAS or smallest.symptom.changes_values or smallest.steps[-1].broken:
        return fault
    fits: dict[Case, dict[str, str]] = {}
    for steps in takewhile(lambda _: time.monotonic() < deadline, _witnesses(smallest.steps, alike)):
        if again := worker.run(steps, explained=True, hurry=True, is_edit=True).fault:
            fits[steps[again.step]] = dict(again.fits)
    votes = Counter(idea for ideas in fits.values() for idea in ideas)
    ideas = [idea for idea, count in votes.items() if count == max(votes.values()) and 2 * count > len(fits)]
    if own := next((words for idea, words in fault.fits if words and idea in ideas), None):
        return replace(fault, formula=own)
    for case in sorted(filter(tells_faults_apart, fits), key=lambda case: len(str(case))):
        if theirs := next((words for idea, words in fits[case].items() if words and idea in ideas), None):
            return replace(fault, formula=theirs, formula_case=str(case))
    return fault


def _witnesses(smallest: Steps, alike: Iterable[Failed]) -> list[Steps]:
    """A small, a middling and a large one, in which a row differs from a column if possible. Then the most varied."""
    room = max(_MOST_SLOTS, 4 * slots_spanned(smallest[-1]))
    others = [failed.steps for failed in alike if failed.fault.kind in KINDS_WITH_FORMULAS and failed.steps != smallest]
    others = sorted((s for s in others if slots_spanned(s[-1]) <= room), key=lambda steps: slots_spanned(steps[-1]))
    telling = [steps for steps in others if tells_faults_apart(steps[-1])]
    if not (ranked := [steps for steps in telling if len({*steps[-1]._lead.shape} - {1}) > 1] or telling):
        return []
    varied = sorted(others, key=lambda steps: -_variety(steps[-1]))[:_MOST_VARIED]
    return list(dict.fromkeys([ranked[0], ranked[len(ranked) // 2], ranked[-1], *varied]))


def _variety(case: Case) -> int:
    """Only where operands differ from each other, and from the plain, does it show which the kernel takes one for."""
    strides = {
        tuple(stride for stride, extent in zip(own, spec.shape, strict=True) if extent > 1)
        for spec in case._tensors
        for own in (strides_of(spec.shape, spec.layout), dense_strides(spec.shape))
        if own is not None
    }
    return len(strides) + len({spec.layout for spec in case._tensors})
