"""Puts slots of a call's memory into words, logically and physically."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from math import prod
from typing import Any

import numpy as np

from tensor_conformance._basics.dtypes import Array, ElementType, as_integer, resized_bits
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.call import Call, reference_on
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance.layouts._base import blocks_of
from tensor_conformance.ops import Dataflow, Node
from tensor_conformance.ops._base import may_retype, with_values
from tensor_conformance.ops._links import results_of_node, roles_of
from tensor_conformance.ops._roles import POWERS_OF_TWO, SMALL, WHOLE
from tensor_conformance.ops.convert import converted

CONSTANT = -1  # the source of an element that is a pad value
KEPT = -2  # the source of a destination element that the op leaves alone
COMPUTED = -3  # the source of an element that no one slot gives

_BITS_BEYOND_CHANCE = 14  # that must agree, beyond those that tell the slots apart, for one to be named as a source
_MOST_BITS_A_PASS = 6  # that can be counted on: the shortest allocation has only so many different values to shuffle
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Places:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._slots = np.arange(plan.slots, dtype=np.int32 if plan.slots < 1 << 31 else np.int64)

    @cached_property
    def sources(self) -> list[Array]:
        """For each output element, the slot that it should come from: the reference, run on slot numbers."""
        case = self.plan.case
        if case.op._computes:
            return self._traced()
        flow, regions = case.dataflow, enumerate(self.plan.inputs)
        slots = [case._operands.values(at) if r.role.is_listed else r.read(self._slots) for at, r in regions]
        if self.plan.keeps_destination:
            slots.append(np.full(case.outputs[0].shape, KEPT, self._slots.dtype))
        return flow.run(slots, partial(sources_through, flow))

    def _traced(self) -> list[Array]:
        """A reference that may compute needs real values. A source always holds the element's value."""
        plan, random = self.plan, np.random.default_rng(0)
        bits = min([_MOST_BITS_A_PASS, *(source.digit_bits for source in plan.data.sources.values())])
        bits = min(bits, 2) if any(region.role.values == SMALL for region in plan.data_inputs) else bits
        # A hash of all the values that each slot and each output element has had.
        held = {region.type: np.zeros(plan.slots, np.uint64) for region in plan.outputs}
        given = [np.zeros(prod(region.spec.shape), np.uint64) for region in plan.outputs]
        varies = [np.zeros(len(history), bool) for history in given]
        memory, first = Call(plan, 0).before, None
        for _ in range(-(-(plan.slots.bit_length() + _BITS_BEYOND_CHANCE) // bits)):
            for region in plan.data_inputs:
                own = memory[region.start : region.end]
                neutral = plan.widest.as_raw(region.type.to_bits(region.role.values == POWERS_OF_TWO))
                own[...] = neutral if _is_never_a_source(region) else random.permutation(own)
            results = reference_on(plan.case, [region.bits(memory).view(region.type.dtype) for region in plan.read])
            words = [_words(r.type.bits_of(x.values)) for r, x in zip(plan.outputs, results, strict=True)]
            first = first or words
            held = {to: history * _MIXER + _words(as_output(plan, memory, to)[0]) for to, history in held.items()}
            given = [history * _MIXER + now for history, now in zip(given, words, strict=True)]
            varies = [so_far | (now != then) for so_far, now, then in zip(varies, words, first, strict=True)]
        elements = [r.read(self._slots).ravel() for r in plan.data_inputs if not _is_never_a_source(r)]
        slots, sources = np.unique(np.concatenate([self._slots[:0], *elements])), []
        for region, history, is_varied, result in zip(plan.outputs, given, varies, results, strict=True):
            candidates = slots[as_output(plan, memory, region.type)[1][slots]]
            found = np.where(is_varied, only_match(history, held[region.type][candidates], candidates), CONSTANT)
            found = found.reshape(region.spec.shape)
            is_kept = found == region.read(self._slots) if result.is_left is None else result.is_left
            sources.append(np.where(is_kept, KEPT, found))
        return sources

    def slot_of(self, region: Region, index: Shape) -> int:
        return int(region.read(self._slots)[index])

    def index_of(self, region: Region, slot: int) -> Shape | None:
        """Of the element in that slot, if the tensor has one there."""
        indices = np.argwhere(region.read(self._slots) == slot)
        return tuple(map(int, indices[0])) if len(indices) else None

    def name(self, slot: int) -> str:
        """What a slot is: an element, padding, a gap or a guard."""
        region = self.plan.region_at(slot)
        place = region.slot_in_storage(slot)
        if place < 0:
            return f"the guard {-place} before {region.name}'s storage"
        if place >= region.storage_slots or slot >= region.last:
            beyond = slot - region.last if slot >= region.last else place - region.storage_slots
            return f"the guard {beyond + 1} past the end of {region.name}'s storage"
        if (index := self.index_of(region, slot)) is not None:
            return element(region.name, index)
        spec = region.spec
        what = "a gap" if spec.layout.has_gaps else "padding" if spec.allocated == spec.shape else "unused storage"
        return f"{what} of {region.name}"

    def physical(self, slot: int) -> str:
        region = self.plan.region_at(slot)
        if region.first <= slot < region.last:
            return self._locate(region, slot)[1]
        return f"allocation[{slot - region.start}]"

    def relation(self, wanted: int, found: int) -> str:
        """How the slot that was read lies to the one that should have been."""
        region = self.plan.region_at(found)
        if wanted < 0 or not region.first <= min(wanted, found) <= max(wanted, found) < region.last:
            return f"at {self.physical(found)}"
        layout = region.spec.layout
        distance = region.slot_in_storage(found) - region.slot_in_storage(wanted)
        unit = layout.block_name if blocks_of(layout) else ""
        (wanted_unit, wanted_place), (found_unit, found_place) = (
            self._locate(region, wanted),
            self._locate(region, found),
        )
        if unit == "texel" and wanted_unit == found_unit:
            lanes = {1: "next lane", -1: "previous lane"}.get(distance, f"{distance:+} lanes")
            return f"same texel, {lanes}"
        if unit and not found_place.startswith("storage["):
            return f"at {found_place} instead of {wanted_place}"
        return f"{abs(distance)} {'later' if distance > 0 else 'earlier'} in storage"

    def _locate(self, region: Region, slot: int) -> tuple[object, str]:
        if slot >= region.last - region.spare:
            return slot, f"the spare {'half' if region.type.slots_an_item == 2 else 'bits'} of the last byte"
        return region.spec.layout.locate(region.spec.allocated, slot - region.first)


def _is_never_a_source(region: Region) -> bool:
    """As a scale is not, nor a zero point. With 1 and 0 for those, each output element is just a cast of one."""
    return region.role.values == POWERS_OF_TWO or region.role.is_beside


def sources_through(flow: Dataflow, node: Node, read: Sequence[Array]) -> list[Array]:
    """Those of a node's results, given those of what it reads. Indices and the like are given as they are."""
    if node.op._computes:
        return [np.full(flow.shapes[number], COMPUTED) for number in node.outputs]
    if may_retype(type(node.op)):
        return [read[0]]
    node, roles = replace(node, op=with_values(node.op, lambda _: 0)), roles_of(node)
    # A constant is what stays as it is when all the numbers change.
    changed = [x if role.is_listed else np.asarray(~x) for x, role in zip(read, roles, strict=False)]
    pairs = zip(results_of_node(node, read), results_of_node(node, changed), strict=True)
    return [np.where(result == other, CONSTANT, result) for result, other in pairs]


def as_output(plan: Plan, memory: Array, to: ElementType) -> tuple[Array, Array]:
    """What each slot would give if it were copied to an output of this type, and whether it can be."""
    bits, can_be = np.zeros(plan.slots, to.raw), np.zeros(plan.slots, bool)
    keeps_bits = not (plan.converts or plan.case.op._computes or plan.data.whole)
    for region in plan.allocations:
        source = plan.data.sources.get(region.name)
        steps = source.types[1:] if source else (to,) * (region.role.values == WHOLE)
        if keeps_bits and not region.role.is_listed and region.type.bits == to.bits:
            bits[region.start : region.end] = resized_bits(memory[region.start : region.end], to.raw)
            can_be[region.start : region.end] = True
            continue
        if region.role.is_listed or to not in (region.type, *steps) or (plan.converts and not steps):
            continue
        if not plan.converts:  # in which each step leads to an output of its own
            steps = () if to is region.type else (to,)
        values = resized_bits(memory[region.start : region.end], region.type.raw).view(region.type.dtype)
        for step in steps:
            values = converted(values, step)
        if values.dtype == to.dtype:
            bits[region.start : region.end], can_be[region.start : region.end] = to.bits_of(values), True
    return bits, can_be


def history_of(passes: Sequence[Array]) -> Array:
    """For each item, a hash of the bits that it has in each pass."""
    return reduce(lambda history, now: history * _MIXER + now, map(_words, passes))


def _words(bits: Array) -> Array:
    return resized_bits(np.ascontiguousarray(bits).ravel(), np.dtype(np.uint64))


def only_match(wanted: Array, keys: Array, slots: Array) -> Array:
    """For each, the slot that has it as its key, if just one does."""
    order = np.argsort(keys)
    start, stop = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    return np.where(stop - start == 1, np.append(slots[order], COMPUTED)[start], COMPUTED)


def element(tensor: str, index: Shape) -> str:
    return f"{tensor}[{','.join(map(str, index)) or '()'}]"


def value(raw: Any, element: ElementType, digits: int) -> str:
    """Of one slot."""
    bits = as_integer(raw)
    hexadecimal = f"{bits:#0{2 + max(element.bits // 4, 1)}x}"
    if element.category == "bool":
        return str(bool(bits)) if bits < 2 else f"the byte {hexadecimal}"
    number = element.from_bits(bits).item()
    return f"{number:.{digits}g} ({hexadecimal})" if element.part.is_float else f"{number} ({hexadecimal})"
