"""The memory of one call to `Backend.run`: every tensor between its guards, poisoned, and what should come out."""

from typing import NamedTuple

import numpy as np

from tensor_conformance._case import Case, TensorSpec
from tensor_conformance._dtypes import Array, pack_nibbles, unpack_nibbles
from tensor_conformance._engine.data import Data
from tensor_conformance._errors import BadInput
from tensor_conformance._soundness import reference_of
from tensor_conformance._tensor import Tensor

ALIGNMENT = 256  # bytes; also the least size of a guard


class Region(NamedTuple):
    """Where one tensor lies in a call's memory, in slots: a guard, its storage, another guard."""

    name: str
    spec: TensorSpec
    start: int
    first: int
    last: int
    end: int
    spare: int  # 1 where storage ends with the unused half of a byte

    def storage(self, memory: Array) -> Array:
        return memory[self.first : self.last]

    def read(self, memory: Array) -> Array:
        return self.spec.layout.read(self._laid_out(memory), self.spec.shape, self.spec.allocated)

    def write(self, memory: Array, values: Array) -> None:
        self.spec.layout.write(self._laid_out(memory), self.spec.shape, self.spec.allocated, values)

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

    def __init__(self, case: Case, step: int) -> None:
        self.case, self.step, self.type = case, step, case._type
        guard = 8 * ALIGNMENT // self.type.bits
        names = [f"in{i}" for i in range(len(case.inputs))]
        names += ["out"] if len(case.outputs) == 1 else [f"out{i}" for i in range(len(case.outputs))]
        self.regions: list[Region] = []
        self.slots = 0
        for name, spec in zip(names, case._tensors, strict=True):
            first, size = self.slots + guard, spec._storage_size()
            spare = size % 2 if self.type.is_packed else 0
            end = first + size + -size % guard + guard
            self.regions.append(Region(name, spec, self.slots, first, first + size + spare, end, spare))
            self.slots = end
        self.inputs, self.outputs = self.regions[: len(case.inputs)], self.regions[len(case.inputs) :]
        self.nbytes = self.slots * case.dtype.itemsize
        self.data = Data(case, step, self.slots)

    def region_at(self, slot: int) -> Region:
        return next(region for region in self.regions if slot < region.end)

    def padding_bits(self, output: Region) -> int | None:
        """What the output's padding must hold, or None where it may hold anything."""
        value = self.case.op.output_padding()
        if value is not None:
            return self.type.to_bits(value)
        return 0 if output.spec.layout.pads_with_zeros else None


class Call:
    """`before` is the memory as the backend gets it, and `memory` as it leaves it. Each item is one slot's bits."""

    def __init__(self, plan: Plan, number: int) -> None:
        self.plan = plan
        self.number = number
        self.was_returned = False  # `run` gave a result back, where it should have stored it
        self.is_special = number >= plan.data.position_passes
        self.before = plan.data.positions(plan.slots, number)
        if self.is_special:
            inputs_end = plan.inputs[-1].end
            self.before[:inputs_end] = plan.data.specials(inputs_end, number, plan.inputs[0].first)
        self.expected = [
            self._poison(region, result) for region, result in zip(plan.outputs, self._results(), strict=True)
        ]
        arrive_with_data = plan.inputs if plan.case.op.written_region() is ... else plan.regions
        for region in (region for region in arrive_with_data if region.spec.layout.pads_with_zeros):
            self.before[region.padding(plan.slots)] = plan.type.as_raw(0)
        self.memory = _aligned_copy(self.before)
        self._packed: Array | None = None  # what the backend gets in its place, for a 4-bit dtype

    def tensors(self) -> tuple[list[Tensor], list[Tensor]]:
        """For the backend. Call `collect` before looking at `memory` again."""
        plan, per_item = self.plan, 1
        items = self.memory.view(plan.case.dtype)
        if plan.type.is_packed:
            items = self._packed = _aligned_copy(pack_nibbles(self.memory))
            per_item = 2
        tensors = []
        for region in plan.regions:
            start, first, last, end = (
                slot // per_item for slot in (region.start, region.first, region.last, region.end)
            )
            tensors.append(Tensor(region.spec, items[start:end], first - start, last - first, plan.case.dtype))
        return tensors[: len(plan.inputs)], tensors[len(plan.inputs) :]

    def collect(self) -> None:
        if self._packed is not None:
            self.memory[:] = unpack_nibbles(self._packed)

    def _results(self) -> list[Array]:
        case, element = self.plan.case, self.plan.type
        results = reference_of(case.op, [region.read(self.before).view(case.dtype) for region in self.plan.inputs])
        if case.op.written_region() is ... and [r.shape for r in results] != [spec.shape for spec in case.outputs]:
            shapes = [list(result.shape) for result in results]
            raise BadInput(
                f"op {type(case.op).__name__}: in {case}, its reference gives the shapes {shapes}. "
                "Either `infer_shapes` is wrong, or they vary with the data"
            )
        # ml_dtypes leaves the high half of a 4-bit element's byte undefined.
        return [
            np.asarray(r.view(element.raw) & element.all_ones) if element.is_packed else r.view(element.raw)
            for r in results
        ]

    def _poison(self, region: Region, result: Array) -> Array:
        """Makes sure that nothing the op must write is there already. Returns the whole expected output."""
        plan = self.plan
        if (padding := plan.padding_bits(region)) is not None:
            storage = region.storage(self.before)
            self._change(storage, storage == plan.type.as_raw(padding))
        written = plan.case.op.written_region()
        held = region.read(self.before)
        if written is ...:
            expected = np.asarray(result, order="C")
        else:
            own = plan.data.specials(held.size, self.number, 0).reshape(held.shape) if self.is_special else held
            expected = own.copy()
            expected[written] = result
        clashes = held[written] == expected[written]
        if written is not ... or clashes.any():
            poison, changed = expected.copy(), np.array(held[written])
            self._change(changed, clashes)
            poison[written] = changed
            region.write(self.before, poison)
        return expected

    def _change(self, bits: Array, where: Array) -> None:
        self.plan.type.parts(bits)[..., 0] ^= where


def _aligned_copy(array: Array) -> Array:
    block = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    skip = -block.__array_interface__["data"][0] % ALIGNMENT
    copy = block[skip : skip + array.nbytes].view(array.dtype)
    copy[...] = array
    return copy
