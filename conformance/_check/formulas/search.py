"""Finds the wrong formula that a kernel computed.

A guess is the right kernel with one thing changed. It stands only if, run on the data of each pass, it leaves all of
memory as the real kernel did: every element, every guard and every gap. The plainest that stands is the formula, and
where none stands nothing is said.
"""

import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tensor_conformance._basics.deadline import TooLate, require_time, until
from tensor_conformance._check.evidence import Evidence
from tensor_conformance._check.formulas import addresses, arguments, loops
from tensor_conformance._check.formulas.model import Guess, Observed
from tensor_conformance._check.outcome import Fault
from tensor_conformance._check.places import Places
from tensor_conformance._check.plan import Plan
from tensor_conformance._model.case import Case
from tensor_conformance.ops._roles import ANY

_LEAST_TO_TELL = 12  # elements written. In a smaller case, very different faults do the same.
_BITS_BEYOND_CHANCE = 24  # in the damaged slots, over all passes
_MOST_SLOTS = 1 << 21
_SECONDS = 1  # after which no further guess is tried


def with_formula(evidence: Evidence, places: Places, fault: Fault) -> Fault:
    """Every idea that fits goes with it, so that other cases can settle which is the kernel's."""
    seen = _observed(evidence, places)
    if seen is None:
        return fault
    fits: dict[str, str] = {}
    # The reference warns of what a wrong guess feeds it.
    with until(time.monotonic() + _SECONDS), suppress(TooLate), warnings.catch_warnings(action="ignore"):
        for guess in _guesses(seen, evidence):
            require_time()
            if not fits.get(guess.idea) and seen.is_reproduced_by(guess.model):
                fits[guess.idea] = guess.words
    formula = next(filter(None, fits.values()), "") if tells_faults_apart(evidence.plan.case) else ""
    return replace(fault, formula=formula, fits=tuple(fits.items()))


def tells_faults_apart(case: Case) -> bool:
    return sum(case._written_counts) >= _LEAST_TO_TELL


def _guesses(seen: Observed, evidence: Evidence) -> Iterator[Guess]:
    """The plainest first."""
    yield from loops.parts_left_out(seen, evidence.unwritten)
    yield from addresses.operands_mixed_up(seen)
    yield from addresses.views_mistaken(seen)
    yield from arguments.other_calls(seen)
    yield from addresses.layouts_mistaken(seen)
    yield from loops.indices_changed(seen)
    yield from addresses.strides_fitted(seen)
    yield from addresses.maps_fitted(seen)
    yield from loops.overruns(seen)


def _observed(evidence: Evidence, places: Places) -> Observed | None:
    """None where the fault is not one of places, or where there is too much or too little to go by."""
    plan = evidence.plan
    if plan.slots > _MOST_SLOTS or plan.has_vast_views or evidence.overwritten:
        return None
    failed = [call for kind, (call, _) in evidence.first.items() if kind != "bad_padding" and not call.is_special]
    # A large case keeps only the calls that first showed some damage. How special values convert is another matter.
    converts = any(source.alphabet for source in plan.data.sources.values())
    calls = [call for call in evidence.calls if not (converts and call.has_special_values)] or failed[:1]
    if not failed or any(call not in calls for call in failed):
        return None
    seen = Observed(calls, places)
    if len(seen.position_calls) < plan.data.position_passes:  # fewer do not tell all slots apart
        return None
    is_damaged = seen.has_changed & ~seen.is_open
    for output in plan.outputs:
        is_damaged[seen.right.slots[output].ravel()] = seen.given(output) != seen.wanted(output)
    if is_damaged.sum() * len(calls) * _bits_an_element(plan) < _BITS_BEYOND_CHANCE:
        return None
    return None if seen.is_reproduced_by(seen.right) else seen


def _bits_an_element(plan: Plan) -> int:
    """The least that one pass tells of where it came from."""
    if plan.data.whole:
        return plan.data.whole_bits
    has_few_values = any(r.type.category == "bool" or r.role.values != ANY for r in plan.data_inputs + plan.outputs)
    return 1 if has_few_values else min((source.digit_bits for source in plan.data.sources.values()), default=1)
