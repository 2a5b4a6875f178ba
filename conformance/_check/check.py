"""Compares memory after a call with what it should hold, bit for bit."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from tensor_conformance._basics.dtypes import Array, resized_bits
from tensor_conformance._check.call import Call
from tensor_conformance._check.conversion_changes import excused_by_rounding
from tensor_conformance._check.plan import Region
from tensor_conformance._check.value_changes import excused


@dataclass
class Damage:
    """What one call got wrong. Slots are indices into the call's memory; masks have an output's logical shape."""

    stray: Array | None = None  # slots in guards and gaps that changed
    modified: Array | None = None  # slots in inputs that changed
    bad_padding: Array | None = None  # slots in output padding that lack the pad value
    wrong: dict[int, Array] = field(default_factory=dict)  # by output
    relaxed: set[str] = field(default_factory=set)
    platform_note: str = ""  # that some of the wrong elements are a change which the platform may make
    platform_fault: str = ""  # that it has damaged other elements, which are not counted as wrong

    def __bool__(self) -> bool:
        return bool(self.wrong) or not (self.stray is None and self.modified is None and self.bad_padding is None)


def inspect(call: Call, relax: Collection[str]) -> Damage:
    damage = _surroundings(call, call.plan.outputs)
    for index, (region, expected) in enumerate(zip(call.plan.outputs, call.expected, strict=True)):
        wrong = _mismatches(call, region, expected, region.bits(call.memory), relax, damage)
        if wrong is not None and call.plan.converts:
            wrong, used = excused_by_rounding(relax, call, wrong)
            damage.relaxed.update(used)
        if wrong is not None and wrong.any():
            damage.wrong[index] = wrong
        if (bits := call.plan.padding_bits(region)) is not None:
            _inspect_padding(call, region, bits, relax, damage)
    return damage


def inspect_abandoned(call: Call) -> Damage:
    """Of a call that gave up. Its outputs may hold anything, unless they are inputs too."""
    return _surroundings(call, [region for region in call.plan.outputs if region.spec.same_as is None])


def untouched(call: Call, index: int) -> Array:
    """The elements of an output that still hold what they arrived with."""
    region = call.plan.outputs[index]
    return np.asarray(region.bits(call.memory) == region.bits(call.before))


def _surroundings(call: Call, writable: list[Region]) -> Damage:
    changed = call.memory != call.before
    for region in writable:
        _clear_own(region, changed)
    if not changed.any():
        return Damage()
    everywhere = changed.copy()
    for region in call.plan.inputs:
        _clear_own(region, changed)
    return Damage(stray=_slots(changed), modified=_slots(everywhere & ~changed))


def _clear_own(region: Region, mask: Array) -> None:
    """Clears the slots that belong to the tensor: its elements and padding, but not its guards and gaps."""
    if region.spec.layout.has_gaps:
        region.mark(mask, False)
        mask[region.last - region.spare : region.last] = False
    else:
        region.storage(mask)[...] = False


def _inspect_padding(call: Call, region: Region, bits: int, relax: Collection[str], damage: Damage) -> None:
    is_padding = region.padding(call.plan.slots)
    actual = resized_bits(call.memory[is_padding], region.type.raw)
    wrong = _mismatches(call, region, region.type.as_raw(bits), actual, relax, damage)
    if wrong is not None and damage.bad_padding is None:
        damage.bad_padding = np.flatnonzero(is_padding)[wrong]


def _mismatches(
    call: Call, region: Region, expected: Array, actual: Array, relax: Collection[str], damage: Damage
) -> Array | None:
    wrong = np.asarray(actual != expected)
    free = ["nan_payload"] if call.plan.converts else []  # a conversion may give any NaN for a NaN
    if (relax or free) and wrong.any():
        is_right, used = excused([*free, *relax], expected, actual, region.type)
        damage.relaxed.update(name for name in used if name not in free)
        wrong = np.asarray(~is_right)
    return wrong if wrong.any() else None


def _slots(mask: Array) -> Array | None:
    return np.flatnonzero(mask) if mask.any() else None
