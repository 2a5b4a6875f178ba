"""What a fault did, in terms that stay the same from one case to the next. Bugs are told apart by these."""

import re
from dataclasses import replace
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import Array, as_integer
from tensor_conformance._check.conversion_changes import OUT_OF_RANGE, overflows
from tensor_conformance._check.evidence import Evidence
from tensor_conformance._check.explain import ALWAYS_ZERO, WrongElement, first_indices
from tensor_conformance._check.outcome import CHANGED, MISPLACED, SPECIAL, ZEROED, Fault
from tensor_conformance._check.places import Places
from tensor_conformance._check.value_changes import special_changes

_MOST_SLOTS = 1 << 22  # in a larger case, tracing an element takes several times as long as running it
_LEAST_BITS = 16  # any narrower value is somewhere in memory, and near the right one, by chance
_LEAST_TO_NAME = 4  # wrong elements; one or two fit several rules
_NEAR = 8  # a value with at most one in so many bits wrong is the right one, changed

_Effect = tuple[str, tuple[str, ...]]  # with its measures
_UNKNOWN: _Effect = "", ()


def with_effect(evidence: Evidence, fault: Fault) -> Fault:
    if fault.kind == "unwritten":
        effect, measures = _unwritten_part(evidence)
    elif fault.kind == "out_of_bounds" and fault.kind in evidence.first:
        effect, measures = _stray_write(evidence)
    elif fault.kind in ("wrong_value", "bad_padding") and "wrong_value" in evidence.first:
        effect, measures = _special_change(evidence) or _first_wrong_element(evidence)
    else:
        return fault
    return replace(fault, effect=effect, measures=measures)


def _unwritten_part(evidence: Evidence) -> _Effect:
    """Where both ends are missing, the case may be too small to tell."""
    mask = next(iter(evidence.unwritten.values()))
    parts = {(True, False): ("the start",), (False, True): ("the end",)}
    return "skipped", parts.get((bool(mask.flat[0]), bool(mask.flat[-1])), ())


def _stray_write(evidence: Evidence) -> _Effect:
    stray = evidence.first["out_of_bounds"][1].stray
    assert stray is not None
    region = evidence.plan.region_at(stray[0])
    sides = ("before",) if stray[0] < region.first else ("after",) if stray[0] >= region.last else ()
    return "beside an input" if region in evidence.plan.inputs else "beside an output", sides


def _special_change(evidence: Evidence) -> _Effect | None:
    call, damage = evidence.first["wrong_value"]
    output, wrong = next(iter(damage.wrong.items()))
    region = evidence.plan.outputs[output]
    names = special_changes(call.expected[output][wrong], region.bits(call.memory)[wrong], region.type)
    if not names and evidence.plan.converts and overflows(call)[wrong].all():
        names = [OUT_OF_RANGE]
    return (SPECIAL, tuple(names)) if names else None


def _first_wrong_element(evidence: Evidence) -> _Effect:
    call, damage = evidence.first["wrong_value"]
    output, wrong = next(iter(damage.wrong.items()))
    plan, region = evidence.plan, evidence.plan.outputs[output]
    is_rounded = plan.converts and call.has_special_values
    if plan.slots > _MOST_SLOTS or (min(region.type.bits, plan.type.bits) < _LEAST_BITS and not is_rounded):
        return _UNKNOWN
    element = WrongElement(evidence, Places(plan), call, output, first_indices(wrong)[0])
    expected, actual = call.expected[output][element.index], region.bits(call.memory)[element.index]
    if (slot := element.other_slot()) is not None:
        in_output = _displacement_in_output(call.expected[output], element.index, actual)
        return MISPLACED, _displacements(element.places, element.source, slot) + in_output
    if any(actual == earlier.expected[output][element.index] for earlier in evidence.calls[: call.number]):
        return "stale", ()
    if element.changed_value() == ALWAYS_ZERO:
        return ZEROED, ()
    if element.change and wrong.sum() >= _LEAST_TO_NAME:  # how many bits are seen to be lost depends on the data
        return CHANGED, (re.sub(r"\d+ bits", "bits", element.change),)
    is_near = (as_integer(expected) ^ as_integer(actual)).bit_count() <= region.type.bits // _NEAR
    return (CHANGED, ()) if element.change or is_near or call.is_special else _UNKNOWN


def _displacement_in_output(expected: Array, index: tuple[int, ...], actual: object) -> tuple[str, ...]:
    """A fault in the output's index is off by a constant there, wherever the op takes its elements from."""
    distances = np.flatnonzero(expected == actual) - np.ravel_multi_index(index, expected.shape)
    return (f"{distances[np.abs(distances).argmin()]:+} in the output",) if distances.size else ()


def _displacements(places: Places, wanted: int, found: int) -> tuple[str, ...]:
    """A fault may be off by a constant in storage, in bytes, in its flat index, or along a dim."""
    region = places.plan.region_at(found)
    if wanted not in region.slots:
        return ()
    distance = region.slot_in_storage(found) - region.slot_in_storage(wanted)
    measures = [f"{distance:+} slots", f"{distance * region.type.bits:+} bits"]
    right, wrong = places.index_of(region, wanted), places.index_of(region, found)
    if right is not None and wrong is not None:
        steps = np.subtract(wrong, right).tolist()
        shape = region.spec.shape
        measures.append(f"{sum(step * prod(shape[dim + 1 :]) for dim, step in enumerate(steps)):+} in C order")
        measures.append(f"{np.trim_zeros(steps, 'f')} along the last dims")
        measures.append(f"{np.trim_zeros(steps, 'b')} along the first dims")
    return tuple(measures)
