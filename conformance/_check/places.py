"""Puts slots of a call's memory into words, logically and physically."""

from functools import cached_property
from typing import Any

import numpy as np

from tensor_conformance._basics.dtypes import Array, ElementType, as_integer
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._model.soundness import reference_of
from tensor_conformance.layouts._base import blocks_of
from tensor_conformance.ops import Clone, Convert

CONSTANT = -1  # the source of an element that is a pad value
KEPT = -2  # the source of a destination element that the op leaves alone


class Places:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._slots = np.arange(plan.slots, dtype=np.int32 if plan.slots < 1 << 31 else np.int64)

    @cached_property
    def sources(self) -> list[Array]:
        """For each output element, the slot that it should come from: the reference, run on slot numbers."""
        case = self.plan.case
        links = [Clone() if isinstance(link, Convert) else link._with_values(lambda _: 0) for link in case.op._links]
        op, indices = case.op._with_links(links), [case._indices()] if case._index else []
        sources = [np.full(region.spec.shape, KEPT, self._slots.dtype) for region in self.plan.outputs]
        slots = [region.read(self._slots) for region in self.plan.data_inputs]
        # A constant is what stays as it is when all the numbers change.
        results = reference_of(op, slots + indices)
        others = reference_of(op, [np.asarray(~numbers) for numbers in slots] + indices)
        for source, result, other in zip(sources, results, others, strict=True):
            source[case._written_region()] = np.where(result == other, CONSTANT, result)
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
            return slot, "the spare half of the last byte"
        return region.spec.layout.locate(region.spec.allocated, slot - region.first)


def element(tensor: str, index: Shape) -> str:
    return f"{tensor}[{','.join(map(str, index)) or '()'}]"


def value(raw: Any, element: ElementType, digits: int) -> str:
    """Of one slot."""
    bits = as_integer(raw)
    hexadecimal = f"{bits:#0{2 + element.bits // 4}x}"
    if element.category == "bool":
        return str(bool(bits)) if bits < 2 else f"the byte {hexadecimal}"
    number = element.from_bits(bits).item()
    return f"{number:.{digits}g} ({hexadecimal})" if element.part.is_float else f"{number} ({hexadecimal})"
