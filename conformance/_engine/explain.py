"""Says what happened to the first few wrong elements, and where their values came from."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from tensor_conformance._dtypes import Array
from tensor_conformance._engine.call import Call
from tensor_conformance._engine.evidence import Evidence
from tensor_conformance._engine.outcome import Fault
from tensor_conformance._engine.picture import draw
from tensor_conformance._engine.places import CONSTANT, KEPT, Places, element, value
from tensor_conformance._engine.value_changes import describe_change
from tensor_conformance._fields import Shape

_SHOWN = 3  # elements of each sort


def explain(evidence: Evidence, fault: Fault) -> Fault:
    places = Places(evidence.plan)
    details = list(_changed_slots(evidence, places))
    picture: tuple[str, ...] = ()
    if "wrong_value" in evidence.first:
        call, damage = evidence.first["wrong_value"]
        masks = evidence.unwritten or damage.wrong
        wrong = ((output, index) for output, mask in masks.items() for index in _first_indices(mask))
        elements = [_Element(evidence, places, call, *where) for where in islice(wrong, _SHOWN)]
        details += [wrong_element.describe() for wrong_element in elements]
        fault = replace(fault, cause=elements[0].change)
        if evidence.unwritten and call.was_returned:
            details.append("`run` returned its result, which is ignored: store it with outputs[0].assign(result)")
        output = next(iter(masks))
        picture = draw(evidence.plan.outputs[output], damage.wrong[output], evidence.unwritten.get(output))
    return replace(fault, details=tuple(details), picture=picture)


def _first_indices(mask: Array) -> list[Shape]:
    return [tuple(map(int, np.unravel_index(flat, mask.shape))) for flat in np.flatnonzero(mask)[:_SHOWN]]


def _changed_slots(evidence: Evidence, places: Places) -> Iterator[str]:
    plan = evidence.plan
    if evidence.overwritten:
        call, slots = evidence.overwritten
        name = Places(call.plan).name(int(slots[0]))
        yield f"{name} of {_when(call, evidence)} changed after that call had returned: a stale address"
    for kind, field in ("out_of_bounds", "stray"), ("input_modified", "modified"), ("bad_padding", "bad_padding"):
        if kind not in evidence.first:
            continue
        call, damage = evidence.first[kind]
        for slot in getattr(damage, field)[:_SHOWN].tolist():
            where, now = f"{places.name(slot)}, at {places.physical(slot)},", value(call.memory[slot], plan.type)
            if kind != "bad_padding":
                yield f"{where} was overwritten with {now}"
                continue
            found = "was never written" if call.memory[slot] == call.before[slot] else f"is {now}"
            wanted = plan.type.as_raw(plan.padding_bits(plan.region_at(slot)) or 0)
            yield f"{where} should be {value(wanted, plan.type)} and {found}"


def _when(call: Call, evidence: Evidence) -> str:
    return "an earlier call of this case" if call.plan is evidence.plan else f"step {call.plan.step + 1}"


class _Element:
    """One wrong output element of the first call that had any."""

    def __init__(self, evidence: Evidence, places: Places, call: Call, output: int, index: Shape) -> None:
        self.evidence, self.places, self.call, self.output, self.index = evidence, places, call, output, index
        self.region = evidence.plan.outputs[output]
        self.slot = places.slot_of(self.region, index)
        self.source = int(places.sources[output][index])
        self.calls = evidence.calls or [call]
        self.change = ""  # set by `describe`

    def describe(self) -> str:
        element_type = self.evidence.plan.type
        wanted = {CONSTANT: "be the pad value", KEPT: "keep its value"}.get(self.source)
        start = f"{element(self.region.name, self.index)} should {wanted or 'be ' + self.places.name(self.source)}"
        if self.evidence.unwritten:
            return f"{start} and was never written ({self.places.physical(self.slot)})"
        found = self._other_slot() or self._earlier_data() or self._changed_value() or "matches nothing in memory"
        expected, actual = self.call.expected[self.output][self.index], self.call.memory[self.slot]
        return f"{start} and {found}; expected {value(expected, element_type)}, got {value(actual, element_type)}"

    def _other_slot(self) -> str | None:
        """A slot that held the element's value in every pass."""
        calls = [
            call for call in self.calls if call.number >= self.call.number or self.call.plan.case.dtype.itemsize < 4
        ]
        if all(call.is_special for call in calls):
            return None
        slots = np.flatnonzero(self.call.before == self.call.memory[self.slot])
        for call in calls:
            slots = slots[call.before[slots] == call.memory[self.slot]]
        if len(slots) != 1:
            return None
        return f"is {self.places.name(int(slots[0]))}: {self.places.relation(self.source, int(slots[0]))}"

    def _earlier_data(self) -> str | None:
        if self.evidence.plan.case.dtype.itemsize == 1:
            return None  # every byte is somewhere
        for call, _ in self.evidence.earlier:
            is_before = call.plan is not self.evidence.plan or call.number < self.call.number
            if is_before and not call.is_special and call.before.dtype == self.call.before.dtype:
                slots = np.flatnonzero(call.before[: call.plan.inputs[-1].end] == self.call.memory[self.slot])
                if len(slots) == 1:
                    return f"is stale: {Places(call.plan).name(int(slots[0]))} of {_when(call, self.evidence)}"
        return None

    def _changed_value(self) -> str | None:
        """A rule that accounts for every wrong element of every pass, this one first."""
        pairs = [(self.call.expected[self.output][self.index], self.call.memory[self.slot])]
        for call in self.calls:
            expected, actual = call.expected[self.output], self.region.read(call.memory)
            wrong = expected != actual
            pairs += zip(expected[wrong][:1000], actual[wrong][:1000], strict=True)
        expected, actual = np.array(pairs, self.call.before.dtype).T.copy()
        if len(pairs) > 2 and not actual.view(np.uint8).any() and self.evidence.first["wrong_value"][0].number == 0:
            return "is zero in every pass"
        change = describe_change(expected, actual, self.evidence.plan.type)
        self.change = "" if change is None or change.startswith("changes within") else change
        return change and f"is the right element with {change}"
