"""A call whose memory is far larger than the caches, so that its time is that of the bytes which it moves."""

from math import prod

import numpy as np

from tensor_conformance._basics.caching import cached_property
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._check.blocks import copy_into, new_items
from tensor_conformance._check.call import Call
from tensor_conformance._check.invalid_call import CallWithoutResult
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance.layouts import Buffer, Strided

_LEAST_BYTES = 1 << 22
_ALL_BITS, _SOME_BITS = np.uint8(0xFF), np.uint8(0x5B)


def call_of(plan: Plan, number: int) -> Call:
    """For a backend to run."""
    if not plan.has_result:
        return CallWithoutResult(plan, number)
    return LargeCall(plan, number) if plan.nbytes >= _LEAST_BYTES and _can_invert(plan, number) else Call(plan, number)


class LargeCall(Call):
    """Each output arrives as what should come out, with bits of every byte flipped.

    So the memory as it should be left is all that the call needs, and no poison has to be made and compared with the
    result. `before` is put together only to say what went wrong.
    """

    def _prepare(self) -> None:
        plan, memory = self.plan, new_items(self.plan.slots, self.plan.type.raw)
        for position, region in enumerate(plan.regions):
            if region.role.is_written:
                for start, stop in (region.start, region.first), (region.last, region.end):
                    plan.data.fill_with_positions(memory[start:stop], plan.type, start, self.number)
            elif region.spec.same_as is None:
                self._fill(memory, position)
        results, self.left = self._results(memory)
        for region, result in zip(plan.outputs, results, strict=True):
            copy_into(region.bits(memory), region.type.bits_of(result))
        self._right, self._after = memory, [memory[region.start : region.end] for region in plan.outputs]
        self.wanted = self._as_bytes(memory)

    @property
    def _flipped(self) -> np.uint8:
        """Of each byte. Were they the same in every pass, a kernel that only inverts its output would be right."""
        return _SOME_BITS if self.is_special else _ALL_BITS

    @cached_property
    def before(self) -> Array:  # type: ignore[override]
        before = self._right.copy()
        for region in self.plan.outputs:
            np.bitwise_xor(storage := region.storage(before).view(np.uint8), self._flipped, storage)
        return before

    @cached_property
    def given(self) -> list[Array]:  # type: ignore[override]
        return self._as_bytes(self.before)

    def _fill_places(self) -> None:
        if self._held:
            super()._fill_places()
            return
        for region, whole, (room, start, stop) in zip(self.plan.allocations, self.wanted, self._places, strict=True):
            wanted, first = whole[start:stop], region.guard_bytes - start
            last = first + region.storage_bytes if region.role.is_written else first  # of what is inverted
            room[:first], room[last : len(wanted)] = wanted[:first], wanted[last:]
            np.bitwise_xor(wanted[first:last], self._flipped, room[first:last])


def _can_invert(plan: Plan, number: int) -> bool:
    """Whether the op moves bits into every slot of its outputs, and their opposites are as harmless as other poison."""
    is_harmless = plan.type.category == "integer" or number < plan.data.position_passes  # those of a zero are a NaN's
    is_in_bytes = plan.is_plain and not plan.type.is_packed and plan.type.category != "bool"
    only_moves = not (plan.keeps_destination or plan.zero_padded or plan.has_vast_views)
    return plan.margins.edition > 2 and is_harmless and is_in_bytes and only_moves and all(map(_is_full, plan.outputs))


def _is_full(output: Region) -> bool:
    """Whether it is a tensor of its own, whose storage is its elements in some order of the dims."""
    spec = output.spec
    has_strides = type(spec.layout) in (Buffer, Strided)
    return spec.same_as is None and has_strides and output.last - output.first == prod(spec.shape) > 0
