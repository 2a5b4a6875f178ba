"""A case's data as arrays, for people who do not have the suite."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensor_conformance._basics.dtypes import Array, packed, resized_bits
from tensor_conformance._check.call import Call
from tensor_conformance._check.islands import Islands
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._formats.entry import Entry


def calls_of(entry: Entry) -> Iterator[Call]:
    for step, case in enumerate(entry.example()):
        plan = Plan(case, step)
        yield from (Call(plan, number) for number in range(plan.data.passes))


def to_npz(entry: Entry) -> bytes:
    """Arrays named like `step0_call1_in0`, with `_storage` for physical order and `_expected` for results.

    Of a vast view, `_storage` has only the slots that `_slots` lists.
    """
    arrays: dict[str, Any] = {}
    for call in calls_of(entry):
        plan, prefix = call.plan, f"step{call.plan.step}_call{call.number}"
        for region in plan.regions:
            arrays[f"{prefix}_{region.name}"] = _typed(region, region.bits(call.before).copy())
            arrays[f"{prefix}_{region.name}_storage"] = _stored(region, call.before)
            if isinstance(region.spec.layout, Islands):
                arrays[f"{prefix}_{region.name}_slots"] = region.spec.layout.slots
        for region, expected in zip(plan.outputs, call.expected, strict=True):
            region.store(call.memory, expected)
            if (padding := plan.padding_bits(region)) is not None:
                call.memory[region.padding(plan.slots)] = plan.widest.as_raw(padding)
            arrays[f"{prefix}_{region.name}_expected"] = _typed(region, expected)
            arrays[f"{prefix}_{region.name}_expected_storage"] = _stored(region, call.memory)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def _typed(region: Region, bits: Array) -> Array:
    """The format has no name for the types of ml_dtypes, which stay as unsigned bits."""
    return bits.view(region.type.dtype) if region.type.is_in_numpy else bits


def _stored(region: Region, memory: Array) -> Array:
    slots = resized_bits(region.storage(memory), region.type.raw)
    return packed(slots, region.type) if region.type.is_packed else _typed(region, slots)
