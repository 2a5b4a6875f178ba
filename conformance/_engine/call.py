"""The memory of one call to `Backend.run`: every tensor between its guards, poisoned, and what should come out."""

from typing import NamedTuple

import numpy as np

from tensor_conformance._case import Case, TensorSpec
from tensor_conformance._dtypes import Array, to_bits
from tensor_conformance._engine.data import Data
from tensor_conformance._tensor import Tensor

ALIGNMENT = 256  # bytes; also the least size of a guard


class Region(NamedTuple):
    """Where one tensor lies in a call's memory, in elements: a guard, its storage, another guard."""

    name: str
    spec: TensorSpec
    start: int
    first: int
    last: int
    end: int

    def storage(self, memory: Array) -> Array:
        return memory[self.first : self.last]

    def read(self, memory: Array) -> Array:
        return self.spec.layout._read(self.storage(memory), self.spec.shape, self.spec.allocated)

    def write(self, memory: Array, values: Array) -> None:
        self.spec.layout._write(self.storage(memory), self.spec.shape, self.spec.allocated, values)

    def fill(self, memory: Array, value: int) -> None:
        self.write(memory, np.broadcast_to(np.array(value, memory.dtype), self.spec.shape))


class Plan:
    """One step's tensors side by side in one block, so that a far stray write lands in memory that is checked."""

    def __init__(self, case: Case, step: int) -> None:
        self.case = case
        self.step = step
        guard = ALIGNMENT // case.dtype.itemsize
        names = [f"in{i}" for i in range(len(case.inputs))]
        names += ["out"] if len(case.outputs) == 1 else [f"out{i}" for i in range(len(case.outputs))]
        self.regions: list[Region] = []
        self.slots = 0
        for name, spec in zip(names, case._tensors, strict=True):
            first, size = self.slots + guard, spec._storage_size()
            end = first + size + -size % guard + guard
            self.regions.append(Region(name, spec, self.slots, first, first + size, end))
            self.slots = end
        self.inputs, self.outputs = self.regions[: len(case.inputs)], self.regions[len(case.inputs) :]
        self.nbytes = self.slots * case.dtype.itemsize
        self.data = Data(case, step, self.slots)
        padding = case.op._output_padding()
        self.padding_bits = None if padding is None else to_bits(padding, case.dtype)

    def region_at(self, slot: int) -> Region:
        return next(region for region in self.regions if slot < region.end)


class Call:
    """`before` is the memory as the backend gets it, and `memory` the backend's copy. Both are unsigned bits."""

    def __init__(self, plan: Plan, number: int) -> None:
        self.plan = plan
        self.number = number
        self.was_returned = False  # `run` gave a result back, where it should have stored it
        self.is_special = number >= plan.data.position_passes
        self.before = plan.data.positions(plan.slots, number)
        if self.is_special:
            inputs_end = plan.inputs[-1].end
            self.before[:inputs_end] = plan.data.specials(inputs_end, number, plan.inputs[0].first)
        case = plan.case
        results = case.op._reference([region.read(self.before).view(case.dtype) for region in plan.inputs])
        self.expected = [
            self._poison(region, result.view(self.before.dtype))
            for region, result in zip(plan.outputs, results, strict=True)
        ]
        self.memory = _aligned_copy(self.before)

    def tensors(self) -> tuple[list[Tensor], list[Tensor]]:
        values = self.memory.view(self.plan.case.dtype)
        tensors = [
            Tensor(
                region.spec, values[region.start : region.end], region.first - region.start, region.last - region.first
            )
            for region in self.plan.regions
        ]
        return tensors[: len(self.plan.inputs)], tensors[len(self.plan.inputs) :]

    def _poison(self, region: Region, result: Array) -> Array:
        """Makes sure that nothing the op must write is there already. Returns the whole expected output."""
        plan = self.plan
        if plan.padding_bits is not None:
            storage = region.storage(self.before)
            storage ^= storage == plan.padding_bits
        written = plan.case.op._written()
        held = region.read(self.before)
        if written is ...:
            expected = np.asarray(result, order="C")
        else:
            own = plan.data.specials(held.size, self.number, 0).reshape(held.shape) if self.is_special else held
            expected = own.copy()
            expected[written] = result
        clashes = held[written] == expected[written]
        if written is not ... or clashes.any():
            poison = expected.copy()
            poison[written] = held[written] ^ clashes
            region.write(self.before, poison)
        return expected


def _aligned_copy(array: Array) -> Array:
    block = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    skip = -block.__array_interface__["data"][0] % ALIGNMENT
    copy = block[skip : skip + array.nbytes].view(array.dtype)
    copy[...] = array
    return copy
