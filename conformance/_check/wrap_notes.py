"""Says whether an offset that wrapped at 32 bits accounts for a failure, by trying each wrap on each vast view."""

from collections.abc import Iterator, Sequence

import numpy as np

from tensor_conformance._basics.dtypes import Array, resized_bits
from tensor_conformance._check.call import Call, reference_on
from tensor_conformance._check.evidence import Evidence
from tensor_conformance._check.islands import Islands
from tensor_conformance._check.places import KEPT, Places, element
from tensor_conformance._check.plan import Region
from tensor_conformance._check.wraps import Wrap, true_slots
from tensor_conformance.ops._indexed import writes_by_index


def wrap_notes(evidence: Evidence, places: Places) -> Iterator[str]:
    plan = evidence.plan
    if not plan.case._is_past_32_bits or "wrong_value" not in evidence.first:
        return
    calls = [call for call in evidence.calls if not call.is_special] or [evidence.first["wrong_value"][0]]
    for region in plan.inputs:
        if isinstance(islands := region.spec.layout, Islands) and region.spec.same_as is None:
            wraps = [w for w in islands.wraps if all(_was_read(c, region, islands, w) for c in calls)]
            if wraps:
                is_used = np.isin(region.read(np.arange(plan.slots)), np.concatenate(places.sources, axis=None))
                yield _in_words(region, islands, wraps, "read from", is_used | region.role.is_listed)
    for number, region in enumerate(plan.outputs):
        if isinstance(islands := region.spec.layout, Islands):
            is_used = places.sources[number] != KEPT
            if wraps := [w for w in islands.wraps if all(_was_written(c, number, islands, w, is_used) for c in calls)]:
                yield _in_words(region, islands, wraps, "written to", is_used)


def _was_read(call: Call, region: Region, islands: Islands, wrap: Wrap) -> bool:
    """Whether the outputs are what the op makes of the data that lies where the wrap leads."""
    plan, op = call.plan, call.plan.case.op
    found = resized_bits(np.asarray(call.before[region.first + islands.places_of(wrap.slots)]), region.type.raw)
    inputs = [(found if r.start == region.start else r.bits(call.before)).view(r.type.dtype) for r in plan.read]
    written = op.written_at(inputs[1].astype(np.int64)) if writes_by_index(op) else op.written_region()
    for output, (result, _) in zip(plan.outputs, reference_on(plan.case, inputs), strict=True):
        predicted = output.bits(call.before).copy()
        predicted[written] = output.type.bits_of(result)
        if (predicted != output.bits(call.memory)).any():
            return False
    return True


def _was_written(call: Call, output: int, islands: Islands, wrap: Wrap, is_used: Array) -> bool:
    """Whether each element that the wrap moves is missing from its own slot, and one of them lies where it leads."""
    region, expected = call.plan.outputs[output], call.expected[output]
    is_moved = is_used & (wrap.slots != true_slots(islands.view, islands.shape))
    found = resized_bits(np.asarray(call.memory[region.first + islands.places_of(wrap.slots)]), region.type.raw)
    is_missing = region.bits(call.memory) == region.bits(call.before)
    # Where several elements land in one slot, only the last stays.
    is_explained = np.isin(wrap.slots, wrap.slots[is_used & (found == expected)])
    return bool(is_moved.any() and (is_missing & is_explained)[is_moved].all())


def _in_words(region: Region, islands: Islands, wraps: Sequence[Wrap], verb: str, is_used: Array) -> str:
    slots, landed = true_slots(islands.view, islands.shape), wraps[0].slots
    index = tuple(map(int, np.unravel_index(np.argmax(is_used & (slots != landed)), slots.shape)))
    integers = " or ".join(dict.fromkeys(wrap.integer for wrap in wraps))
    units = " or ".join(dict.fromkeys(wrap.unit for wrap in wraps))
    return (
        f"an offset wrapped at 32 bits: {element(region.name, index)} is at storage[{slots[index]}] and was {verb} "
        f"storage[{landed[index]}], as if {units} were counted in {integers}"
    )
