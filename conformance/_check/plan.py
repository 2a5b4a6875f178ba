"""Where the tensors of one step lie in a call's memory.

That memory has one item for each slot, wide enough for any of the step's dtypes, so one number names any slot.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tensor_conformance._basics.dtypes import Array, ElementType, resized_bits
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._check.data import Data
from tensor_conformance._check.islands import Islands
from tensor_conformance._check.margins import UNDECLARED, Margins
from tensor_conformance._check.vast_storage import VastStorage
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.footprint import guard_slots, is_vast_view
from tensor_conformance._model.probing import computed_nans
from tensor_conformance._model.properties import converted_types
from tensor_conformance.layouts import Strided
from tensor_conformance.ops._roles import Role


class Region(NamedTuple):
    """Where one tensor lies, in slots: a guard, its storage, another guard."""

    role: Role
    spec: TensorSpec
    type: ElementType
    start: int
    first: int
    last: int
    end: int
    spare: int  # 1 where storage ends with the unused half of a byte
    margins: Margins

    @classmethod
    def at(cls, start: int, role: Role, spec: TensorSpec, element: ElementType, margins: Margins) -> "Region":
        size, unit = spec._storage_size(), 8 * margins.alignment // element.bits
        has_short_guards = margins.is_first_edition or isinstance(spec.layout, Islands)
        guard = unit if has_short_guards else rounded_up(guard_slots(spec.layout, spec.allocated, element.bits), unit)
        first, spare = start + guard, size % 2 if element.is_packed else 0
        end = first + rounded_up(size, unit) + guard
        return cls(role, spec, element, start, first, first + size + spare, end, spare, margins.of_operand(role))

    @property
    def name(self) -> str:
        return self.role.name

    @property
    def slots(self) -> range:
        return range(self.start, self.end)

    @property
    def nbytes(self) -> int:
        return len(self.slots) * self.type.bits // 8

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
        return self.spec.layout.read(self._laid_out(memory), self.spec.shape, self.spec.allocated)

    def write(self, memory: Array, values: Array) -> None:
        self.spec.layout.write(self._laid_out(memory), self.spec.shape, self.spec.allocated, values)

    def bits(self, memory: Array) -> Array:
        """Its elements, at their own width."""
        return resized_bits(self.read(memory), self.type.raw)

    def store(self, memory: Array, bits: Array) -> None:
        self.write(memory, resized_bits(bits, memory.dtype))

    def mark(self, mask: Array, value: bool) -> None:
        """Sets a mask over the whole memory at the tensor's elements."""
        self.write(mask, np.broadcast_to(value, self.spec.shape))

    def padding(self, slots: int) -> Array:
        """A mask over the whole memory. Of a dynamic tensor, only the part in use has padding."""
        mask, spec = np.zeros(slots, bool), self.spec
        if not spec.layout.has_gaps:
            spec.layout.in_use(self._laid_out(mask), spec.shape, spec.allocated)[...] = True
            mask[self.last - self.spare : self.last] = spec.shape == spec.allocated
            self.mark(mask, False)
        return mask

    def _laid_out(self, memory: Array) -> Array:
        return memory[self.first : self.last - self.spare]


class Plan:
    """One step's tensors side by side in one block, so that a far stray write lands in memory that is checked."""

    def __init__(self, case: Case, step: int, margins: Margins = UNDECLARED) -> None:
        self.case, self.step, self.type = case, step, case._type
        strictest = max(margins.least_alignment, *(role.align or 1 for role in case._roles))
        self.margins = margins = margins._replace(least_alignment=strictest)
        self.regions: list[Region] = []  # one for each operand, so an aliased tensor has several
        self.allocations: list[Region] = []  # one for each tensor
        self.slots = 0
        for role, spec in case._operands.each():
            if isinstance(spec.layout, Strided) and is_vast_view(case, spec):
                spec = replace(spec, layout=Islands(spec.layout, spec.shape, case._type_of(spec).bits))
            if spec.same_as is None:
                self.allocations.append(Region.at(self.slots, role, spec, case._type_of(spec), margins))
                self.regions.append(self.allocations[-1])
                self.slots = self.allocations[-1].end
            else:
                self.regions.append(self.regions[spec.same_as]._replace(role=role, spec=spec))
        self.inputs, self.outputs = self.regions[: len(case.inputs)], self.regions[len(case.inputs) :]
        self.listed = {position: self.regions[position] for position in case._operands.listed}
        self.read = [region for region in self.regions if region.role.is_read]  # by the reference
        self.data_inputs = [region for region in self.read if not region.role.is_listed]
        self.converts = bool(converted_types(case))
        self.has_one_type = all(spec.dtype is None for spec in case._tensors)
        self.widest = max((region.type for region in self.allocations), key=lambda element: element.bits)
        self.nbytes = self.slots * self.widest.dtype.itemsize
        self.data = Data(case, step, self.slots, first_edition=margins.is_first_edition)

    @cached_property
    def vast(self) -> dict[int, VastStorage]:
        """The memory of each vast view, by the start of its region. All passes share it, as searching it is slow."""
        return {
            region.start: VastStorage(region.spec, region.spec.layout, region.type, self.margins.alignment)
            for region in self.allocations
            if isinstance(region.spec.layout, Islands)
        }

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
