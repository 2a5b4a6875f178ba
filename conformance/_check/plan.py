"""Where the tensors of one step lie in a call's memory.

That memory has one item for each slot, wide enough for any of the step's dtypes, so one number names any slot.
"""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from tensor_conformance._basics.caching import cached_property
from tensor_conformance._basics.dtypes import Array, ElementType, resized_bits
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._check.constants import constants_of
from tensor_conformance._check.data import Data
from tensor_conformance._check.islands import Islands
from tensor_conformance._check.margins import UNDECLARED, Margins
from tensor_conformance._check.vast_storage import VastStorage
from tensor_conformance._model.breach import CLAMP, INDEX_OUT_OF_RANGE, REFUSE
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.footprint import guard_slots, is_vast_view
from tensor_conformance._model.probing import computed_nans
from tensor_conformance._model.properties import converted_types, keeps_destination
from tensor_conformance.layouts import Strided
from tensor_conformance.ops._links import takes_whole_numbers
from tensor_conformance.ops._roles import Role


class Region:
    """Where one tensor lies, in slots: a guard, its storage, another guard. `number` counts the allocations."""

    def __init__(
        self, number: int, start: int, role: Role, spec: TensorSpec, element: ElementType, margins: Margins
    ) -> None:
        self.number, self.role, self.name, self.spec, self.type = number, role, role.name, spec, element
        self.margins = margins.of_operand(role)
        size, bits = spec._slots, element.bits
        guard = unit = 8 * margins.alignment // bits
        if margins.edition > 1 and type(spec.layout) is not Islands:
            guard = rounded_up(guard_slots(spec.layout, spec.allocated, bits), unit)
        self.spare = -size % element.slots_an_item  # the unused slots in the last byte of a packed dtype
        self.start, self.first = start, start + guard
        self.last, self.end = self.first + size + self.spare, self.first + rounded_up(size, unit) + guard
        self._laid_out = slice(self.first, self.first + size)
        # As the backend gets it, in items that hold several slots of a packed dtype.
        self.item = element.raw if element.is_packed else element.dtype
        self.nbytes, self.guard_bytes = (self.end - start) * bits // 8, guard * bits // 8
        self.storage_bytes = (size + self.spare) * bits // 8
        self.storage_items = self.storage_bytes // self.item.itemsize

    def given_again(self, role: Role, spec: TensorSpec) -> "Region":
        """The same memory, as another operand."""
        region = copy(self)
        region.role, region.name, region.spec = role, role.name, spec
        return region

    def elements_in(self, allocation: Array) -> Array:
        """As `read`, from an array that has only its own allocation."""
        storage = allocation[self.first - self.start : self.last - self.spare - self.start]
        return self.spec.layout.read(storage, self.spec.shape, self.spec.allocated)

    def put_in(self, allocation: Array, values: Array) -> None:
        """As `write`, likewise."""
        storage = allocation[self.first - self.start : self.last - self.spare - self.start]
        self.spec.layout.write(storage, self.spec.shape, self.spec.allocated, values)

    @property
    def slots(self) -> range:
        return range(self.start, self.end)

    @property
    def storage_slots(self) -> int:
        """As the backend sees them. A vast view has more than lie here."""
        layout = self.spec.layout
        return layout.view.storage_size(self.spec.shape) if isinstance(layout, Islands) else self.last - self.first

    def slot_in_storage(self, slot: int) -> int:
        """Where the backend sees a slot of the call's memory: below 0 or from `storage_slots` on, it is a guard."""
        if isinstance(self.spec.layout, Islands) and self.first <= slot < self.last:
            return int(self.spec.layout.slots[slot - self.first])
        return slot - self.first

    def storage(self, memory: Array) -> Array:
        return memory[self.first : self.last]

    def read(self, memory: Array) -> Array:
        """From any array that has an item for each slot."""
        return self.spec.layout.read(memory[self._laid_out], self.spec.shape, self.spec.allocated)

    def write(self, memory: Array, values: Array) -> None:
        self.spec.layout.write(memory[self._laid_out], self.spec.shape, self.spec.allocated, values)

    def bits(self, memory: Array) -> Array:
        """Its elements, at their own width."""
        bits = self.spec.layout.read(memory[self._laid_out], self.spec.shape, self.spec.allocated)
        return bits if bits.dtype is self.type.raw else resized_bits(bits, self.type.raw)

    def store(self, memory: Array, bits: Array) -> None:
        self.write(memory, resized_bits(bits, memory.dtype))

    def mark(self, mask: Array, value: bool) -> None:
        """Sets a mask over the whole memory at the tensor's elements."""
        self.write(mask, np.broadcast_to(value, self.spec.shape))

    def padding(self, slots: int) -> Array:
        """A mask over the whole memory. Of a dynamic tensor, only the part in use has padding."""
        mask, spec = np.zeros(slots, bool), self.spec
        if not spec.layout.has_gaps:
            spec.layout.in_use(mask[self._laid_out], spec.shape, spec.allocated)[...] = True
            mask[self.last - self.spare : self.last] = spec.shape == spec.allocated
            self.mark(mask, False)
        return mask


class Plan:
    """One step's tensors side by side in one block, so that a far stray write lands in memory that is checked."""

    def __init__(self, case: Case, step: int, margins: Margins = UNDECLARED) -> None:
        self.case, self.step, self.type = case, step, case._type
        strictest = max([role.align or 1 for role in case._roles])
        if strictest > margins.least_alignment:
            margins = margins._replace(least_alignment=strictest)
        self.margins, self.has_vast_views = margins, False
        self.regions: list[Region] = []  # one for each operand, so an aliased tensor has several
        self.allocations: list[Region] = []  # one for each tensor
        self.slots, self.widest, self.has_one_type = 0, case._type_of(case._tensors[0]), True
        for role, spec in case._sent._operands.each():
            element = case._type_of(spec)
            if case._is_past_32_bits and isinstance(spec.layout, Strided) and is_vast_view(case, spec):
                spec, self.has_vast_views = replace(spec, layout=Islands(spec.layout, spec.shape, element.bits)), True
            if spec.same_as is None:
                self.allocations.append(Region(len(self.allocations), self.slots, role, spec, element, margins))
                self.regions.append(self.allocations[-1])
                self.slots = self.allocations[-1].end
            else:
                self.regions.append(self.regions[spec.same_as].given_again(role, spec))
            self.widest = element if element.bits > self.widest.bits else self.widest
            self.has_one_type &= spec.dtype is None
        self.inputs, self.outputs = self.regions[: len(case.inputs)], self.regions[len(case.inputs) :]
        self.listed = {position: region for position, region in enumerate(self.regions) if region.role.is_listed}
        self.read = [region for region in self.regions if region.role.is_read]  # by the reference
        self.data_inputs = [region for region in self.read if not region.role.is_listed]
        self.keeps_destination = keeps_destination(case)
        arriving = self.regions if self.keeps_destination else self.read
        self.zero_padded = [region for region in arriving if region.spec.layout.pads_with_zeros]
        self.alignment, self.block_bytes = margins.alignment, sum([region.nbytes for region in self.allocations])
        self.converts = bool(converted_types(case))
        self.constants = constants_of(case)
        is_ordinary = not (self.converts or self.constants or case.op._computes or takes_whole_numbers(case.op))
        self.is_plain = self.has_one_type and is_ordinary  # in its data
        self.nbytes = self.slots * self.widest.dtype.itemsize
        self.data = Data(case, step, self.slots, edition=margins.edition)
        # What an invalid call must come to, as `bad_indices` puts it.
        self.answer = case.broken and (margins.bad_indices if case.broken.rule == INDEX_OUT_OF_RANGE else REFUSE)
        self.has_result = self.answer in (None, CLAMP)
        self.passes = self.data.passes if self.has_result else 1

    @cached_property
    def vast(self) -> dict[int, VastStorage]:
        """The memory of each vast view, by the start of its region. All passes share it, as searching it is slow."""
        return {
            region.start: VastStorage(region.spec, region.spec.layout, region.type, self.margins.alignment)
            for region in self.allocations
            if isinstance(region.spec.layout, Islands)
        }

    @cached_property
    def written(self) -> Any:
        return self.case._written_region()

    @cached_property
    def computed_nans(self) -> list[Array]:
        return computed_nans(self.case._operands, self.case.dtype)

    def region_at(self, slot: int) -> Region:
        return next(region for region in self.allocations if slot < region.end)

    def padding_bits(self, output: Region) -> int | None:
        """What the output's padding must hold, or None where it may hold anything."""
        value = self.case.op.output_padding()
        if value is not None:
            return self.type.to_bits(value)
        return 0 if output.spec.layout.pads_with_zeros else None
