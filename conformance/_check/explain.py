"""Says what happened to the first few wrong elements, and where their values came from."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from tensor_conformance._basics.dtypes import Array, resized_bits
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.call import Call
from tensor_conformance._check.conversion_changes import describe_rounding
from tensor_conformance._check.evidence import Evidence
from tensor_conformance._check.formulas.search import with_formula
from tensor_conformance._check.index_notes import index_note
from tensor_conformance._check.outcome import Fault
from tensor_conformance._check.picture import draw
from tensor_conformance._check.places import COMPUTED, CONSTANT, KEPT, Places, as_output, element, value
from tensor_conformance._check.scale_notes import scale_note
from tensor_conformance._check.sums import sum_in_words
from tensor_conformance._check.value_changes import describe_change
from tensor_conformance._check.wrap_notes import wrap_notes

ALWAYS_ZERO = "is zero in every pass"
_BITS_BEYOND_CHANCE = 16  # a narrower value that is wrong often equals the poison
_RETURNED = "`run` returned its result, which is ignored: store it with outputs[0].assign(result)"
_RETURNED_BY_NAME = (
    "the returned result is ignored: write it to the output, or in a kernel_test do not list that output"
)
_SHOWN = 3  # elements of each sort
_DIGITS, _ROUNDING_DIGITS = 6, 17  # the second tells any float from a tie beside it


def explain(evidence: Evidence, fault: Fault) -> Fault:
    places = Places(evidence.plan)
    details = [*wrap_notes(evidence, places), *_changed_slots(evidence, places)]
    picture: tuple[str, ...] = ()
    if "wrong_value" in evidence.first:
        call, damage = evidence.first["wrong_value"]
        masks = evidence.unwritten or damage.wrong
        wrong = ((output, index) for output, mask in masks.items() for index in first_indices(mask))
        elements = [WrongElement(evidence, places, call, *where) for where in islice(wrong, _SHOWN)]
        details += [wrong_element.describe() for wrong_element in elements]
        details += filter(None, [damage.platform_note])
        if call.number == evidence.plan.data.sparse_pass:
            details.append("only in the pass whose data has runs of zeros and of equal values")
        if damage.platform_fault:
            details.append(f"further elements are wrong, and not counted, because {damage.platform_fault}")
        fault = replace(fault, cause=elements[0].change)
        if evidence.unwritten and call.was_returned:
            details.append(_RETURNED_BY_NAME if evidence.plan.case.op._names_its_operands else _RETURNED)
        output = next(iter(masks))
        picture = draw(evidence.plan.outputs[output], damage.wrong[output], evidence.unwritten.get(output))
    return with_formula(evidence, places, replace(fault, details=tuple(details), picture=picture))


def first_indices(mask: Array) -> list[Shape]:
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
            region = plan.region_at(slot)
            where, now = (
                f"{places.name(slot)}, at {places.physical(slot)},",
                value(call.memory[slot], region.type, _DIGITS),
            )
            if kind != "bad_padding":
                yield f"{where} was overwritten with {now}"
                continue
            found = "was never written" if call.memory[slot] == call.before[slot] else f"is {now}"
            wanted = region.type.as_raw(plan.padding_bits(region) or 0)
            yield f"{where} should be {value(wanted, region.type, _DIGITS)} and {found}"


def _when(call: Call, evidence: Evidence) -> str:
    return "an earlier call of this case" if call.plan is evidence.plan else f"step {call.plan.step + 1}"


class WrongElement:
    """One wrong output element of the first call that had any."""

    def __init__(self, evidence: Evidence, places: Places, call: Call, output: int, index: Shape) -> None:
        self.evidence, self.places, self.call, self.output, self.index = evidence, places, call, output, index
        self.region = evidence.plan.outputs[output]
        self.slot = places.slot_of(self.region, index)
        self.source = int(places.sources[output][index])
        self.calls = evidence.calls or [call]
        self.change = ""  # set by `changed_value`

    def describe(self) -> str:
        plan, places = self.evidence.plan, self.places
        is_a_sum = self.source == COMPUTED and plan.data.whole
        right_sum, wrong_sum = sum_in_words(places, self.calls, self.output, self.index) if is_a_sum else ("", "")
        start = f"{element(self.region.name, self.index)} should {f'be {right_sum}' if right_sum else self._wanted()}"
        if self.evidence.unwritten:
            return f"{start} and was never written ({places.physical(self.slot)}){self._index_note(None)}"
        is_telling = self.region.type.bits >= _BITS_BEYOND_CHANCE and not self.call.is_special
        holds_its_poison = is_telling and self.call.memory[self.slot] == self.call.before[self.slot]
        if ((slot := self.other_slot()) == self.slot or holds_its_poison) and self.region.spec.same_as is None:
            found = f"was not written in this pass{self._index_note(None)}"
        elif wrong_sum:
            found = f"is {wrong_sum}"
        elif slot is not None:
            found = f"is {places.name(slot)}: {places.relation(self.source, slot)}"
            found += self._index_note(slot) + self._overlap_note(slot)
        else:
            found = self._earlier_data() or self._other_value()
        expected, actual = self.call.expected[self.output][self.index], self.call.memory[self.slot]
        digits = _ROUNDING_DIGITS if self._is_converted and self.call.has_special_values else _DIGITS
        values = f"expected {value(expected, self.region.type, digits)}, got {value(actual, self.region.type, digits)}"
        if self._is_converted and self.source >= 0:
            values = f"from {value(self.call.before[self.source], plan.region_at(self.source).type, digits)}, {values}"
        return f"{start} and {found}; {values}"

    def _wanted(self) -> str:
        if self.source >= 0:
            return f"be {'computed from ' * self._is_computed}{self.places.name(self.source)}"
        constant = "be a constant" if self.evidence.plan.case.op._names_its_operands else "be the pad value"
        return {CONSTANT: constant, KEPT: "keep its value", COMPUTED: "be what the reference computes"}[self.source]

    @property
    def _is_converted(self) -> bool:
        plan = self.evidence.plan
        return plan.converts or (self.source >= 0 and plan.region_at(self.source).type is not self.region.type)

    @cached_property
    def _is_computed(self) -> bool:
        """Whether it is more than a copy or a cast of its source, as it is where a scale applies."""
        if self.source < 0 or not self.evidence.plan.case.op._computes:
            return self.source == COMPUTED
        calls = [call for call in self.calls if not call.is_special]
        return not all(self._holders(call, call.expected[self.output][self.index])[self.source] for call in calls)

    def other_slot(self) -> int | None:
        """A slot that held the element's value in every pass."""
        plan, is_wide = self.call.plan, self.region.type.dtype.itemsize >= 4
        if self._is_converted:  # several special values have one result, and the passes before a failure passed
            calls = [] if self.call.is_special else [call for call in self.calls if not call.is_special]
        else:
            calls = [call for call in self.calls if call.number >= self.call.number or not is_wide]
        if all(call.is_special for call in calls) or (self._is_computed and not is_wide):
            return None
        # A stray index changes from pass to pass. One pass is enough to tell where a wide element came from.
        if plan.listed and is_wide and not (self.call.is_special or self._is_converted or self._is_computed):
            calls = [self.call]
        slots = np.flatnonzero(np.all([self._holders(call, self._bits_in(call)) for call in calls], axis=0))
        return int(slots[0]) if len(slots) == 1 and slots[0] != self.source else None

    def _holders(self, call: Call, bits: Array) -> Array:
        held, can_be = as_output(call.plan, call.before, self.region.type)
        return np.asarray(can_be & (held == bits))

    def _bits_in(self, call: Call) -> Array:
        return resized_bits(call.memory[self.slot, ...], self.region.type.raw)

    def _index_note(self, found: int | None) -> str:
        plan, x = self.evidence.plan, self.evidence.plan.regions[0]
        earlier = list(dict.fromkeys(call.plan for call in self.evidence.earlier if call.plan is not plan))
        wanted, got = (None if slot is None else self.places.index_of(x, slot) for slot in (self.source, found))
        return index_note(plan, earlier, self.index, wanted, got)

    def _overlap_note(self, found: int) -> str:
        """Whether the copy itself brings the value that was found to the slot that should have been read."""
        if self.region.spec.same_as is None and not self.region.role.is_read:
            return ""
        slot = self.source
        while slot >= 0 and slot != found and (index := self.places.index_of(self.region, slot)) is not None:
            slot, before = int(self.places.sources[self.output][index]), slot
            if slot == before:
                break
        return ", so the source was overwritten before it was read" if slot == found else ""

    def _earlier_data(self) -> str | None:
        plan = self.evidence.plan
        if self.region.type.dtype.itemsize == 1 or ((self._is_converted or self._is_computed) and self.call.is_special):
            return None  # every byte is somewhere, and a rounded value may be too
        for call in self.evidence.earlier:
            is_before = call.plan is not plan or call.number < self.call.number
            alike = [region.type for region in call.plan.outputs if region.type.raw == self.region.type.raw]
            if is_before and not call.is_special and alike:
                held, can_be = as_output(call.plan, call.before, alike[0])
                slots = np.flatnonzero(can_be & (held == self._bits_in(self.call))).tolist()
                slots = [slot for slot in slots if call.plan.region_at(slot).name in call.plan.data.sources]
                if len(slots) == 1:
                    return f"is stale: {Places(call.plan).name(slots[0])} of {_when(call, self.evidence)}"
        return None

    def _other_value(self) -> str:
        if note := scale_note(self.calls, self.output, self.index):
            return note
        change = self.changed_value()
        if change != ALWAYS_ZERO and self._is_pad_value():
            return "is the pad value"
        if self._is_computed and change != ALWAYS_ZERO and not self.change:
            return "is not"
        return change or f"matches nothing in memory{self._index_note(None)}"

    def _is_pad_value(self) -> bool:
        """Whether it holds, in every pass, what the op puts round its input or into the output's padding."""
        is_constant = self.places.sources[self.output] == CONSTANT
        pads = list(self.call.expected[self.output][is_constant][:1])
        if (bits := self.evidence.plan.padding_bits(self.region)) is not None:
            pads.append(self.region.type.as_raw(bits))
        return self.source != CONSTANT and any(all(self._bits_in(call) == pad for call in self.calls) for pad in pads)

    def changed_value(self) -> str | None:
        """A rule that accounts for every wrong element of every pass, this one first."""
        pairs = [(self.call.expected[self.output][self.index], self._bits_in(self.call)[()])]
        for call in self.calls:
            expected, actual = call.expected[self.output], self.region.bits(call.memory)
            wrong = expected != actual
            pairs += zip(expected[wrong][:1000], actual[wrong][:1000], strict=True)
        expected, actual = np.array(pairs, self.region.type.raw).T.copy()
        if len(pairs) > 2 and not actual.view(np.uint8).any() and self.evidence.first["wrong_value"][0].number == 0:
            return ALWAYS_ZERO
        change = describe_rounding(self.calls) if self.call.plan.converts else None
        change = change or describe_change(expected, actual, self.region.type)
        self.change = "" if change is None or change.startswith("changes within") else change
        if change is None and self.call.plan.converts and self.call.has_special_values:
            change = "a wrong conversion of its value"  # since it found its place in every position pass
        return change and f"is the right element with {change}"
