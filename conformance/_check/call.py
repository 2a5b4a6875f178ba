"""The memory of one call to `Backend.run`: every tensor between its guards, poisoned, and what should come out."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from tensor_conformance._basics.dtypes import Array, ElementType, pack_nibbles, resized_bits, unpack_nibbles
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.overflow import saturated
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._check.rounding import Rounding, results_by
from tensor_conformance._check.value_changes import excused
from tensor_conformance._model.case import Case
from tensor_conformance._model.probing import dtypes_of
from tensor_conformance._model.properties import keeps_destination
from tensor_conformance._model.soundness import reference_of
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.reference import Result, results_of
from tensor_conformance.ops.convert import converted


class Call:
    """`before` is the memory as the backend gets it, and `memory` as it leaves it. Each item is one slot's bits."""

    def __init__(self, plan: Plan, number: int) -> None:
        self.plan = plan
        self.number = number
        self.was_returned = False  # `run` gave a result back, where it should have stored it
        self.is_special = number >= plan.data.position_passes
        self.before = self._filled()
        results = self._results()
        self.left = [result.is_left for result in results]  # what may hold anything, of each partial output
        self.expected = [self._poison(r, result.values) for r, result in zip(plan.outputs, results, strict=True)]
        for region in plan.regions if keeps_destination(plan.case) else plan.read:
            if region.spec.layout.pads_with_zeros:
                self.before[region.padding(plan.slots)] = plan.widest.as_raw(0)
        self._reset()

    def _reset(self) -> None:
        self.memory = _aligned_copy(self.before, self.plan.margins.alignment)
        # What the backend gets of each tensor, where its slots are narrower than the items of `memory`.
        self._packed: list[Array] = []
        self._snapshot: list[bytes] = []
        self.moved: list[tuple[Array, Array]] = []  # storage that the backend got elsewhere: ours, and that place
        self._islands: dict[int, Array] = {}  # the items of each vast view, while the backend has them

    def again(self) -> "Call":
        """The same call on new memory."""
        call = copy(self)
        call._reset()
        return call

    def tensors(self) -> tuple[list[Tensor], list[Tensor]]:
        """For the backend. Call `collect` before looking at `memory` again."""
        plan = self.plan
        if plan.has_one_type and not plan.type.is_packed:
            allocations = [self.memory[region.start : region.end] for region in plan.allocations]
        else:
            allocations = self._packed = self._packed_allocations()
        by_start = {r.start: self._tensor(r, items) for r, items in zip(plan.allocations, allocations, strict=True)}
        return [by_start[region.start] for region in plan.inputs], [by_start[region.start] for region in plan.outputs]

    def _tensor(self, region: Region, items: Array) -> Tensor:
        element, per_item = region.type, 2 if region.type.is_packed else 1
        offset, size = (region.first - region.start) // per_item, (region.last - region.first) // per_item
        if vast := self.plan.vast.get(region.start):
            self._islands[region.start] = items[offset : offset + size]
            return vast.tensor(self._islands[region.start])
        allocation = items if element.is_packed else items.view(element.dtype)
        return Tensor(region.spec, allocation, offset, size, element.dtype)

    def collect(self) -> None:
        while self._islands:
            start, items = self._islands.popitem()
            self.plan.vast[start].collect(items, is_output=any(start == r.start for r in self.plan.outputs))
        for region, items in zip(self.plan.allocations, self._packed, strict=False):
            slots = unpack_nibbles(items) if region.type.is_packed else items
            self.memory[region.start : region.end] = resized_bits(slots, self.memory.dtype)
        if self.plan.case.op._names_its_operands:
            self.expected = list(map(self._with_what_is_open, range(len(self.expected))))

    def _with_what_is_open(self, output: int) -> Array:
        """What should come out, with the backend's own bits in an element that is left, or is a computed NaN."""
        region, expected, is_left = self.plan.outputs[output], self.expected[output], self.left[output]
        actual = region.bits(self.memory)
        if region.type.part.has_nan and (actual != expected).any():
            is_other_nan = excused(["nan_payload"], expected, actual, region.type)[0] & (actual != expected)
            if is_other_nan.any():
                expected = np.where(is_other_nan & self.plan.computed_nans[output], actual, expected)
        return expected if is_left is None else np.where(is_left, actual, expected)

    def remember(self) -> None:
        """Once the call is over, for `changed_since`."""
        self._snapshot = [items.tobytes() for items in self._packed or [self.memory]]

    def changed_since(self) -> Array | None:
        """The slots that the backend has written since `remember`, if any."""
        for ours, elsewhere in self.moved:
            ours[...] = elsewhere
        if self._snapshot == [items.tobytes() for items in self._packed or [self.memory]]:
            return None
        then = self.memory.copy() if self._packed else np.frombuffer(self._snapshot[0], self.memory.dtype)
        self.collect()
        return np.flatnonzero(self.memory != then)

    def _packed_allocations(self) -> list[Array]:
        """Side by side in one block, as they are in `memory`."""
        block = _aligned_bytes(sum(region.nbytes for region in self.plan.allocations), self.plan.margins.alignment)
        allocations = []
        for region in self.plan.allocations:
            items, block = block[: region.nbytes].view(region.type.raw), block[region.nbytes :]
            slots = resized_bits(self.memory[region.start : region.end], region.type.raw)
            items[...] = pack_nibbles(slots) if region.type.is_packed else slots
            allocations.append(items)
        return allocations

    def _filled(self) -> Array:
        plan, data, number = self.plan, self.plan.data, self.number
        if plan.has_one_type and not plan.converts and not plan.case.op._names_its_operands:
            memory = data.positions(plan.type, range(plan.slots), number)  # one sweep, as a split has many tensors
        else:
            fills = (self._fill_of(position) for position, r in enumerate(plan.regions) if r.spec.same_as is None)
            memory = np.concatenate([resized_bits(fill, plan.widest.raw) for fill in fills])
        firsts: dict[object, int] = {}
        if self.is_special:
            for region in plan.data_inputs:
                if source := data.sources.get(region.name):
                    specials = data.specials(source, region.slots, number, firsts.setdefault(source, region.first))
                    memory[region.start : region.end] = resized_bits(specials, memory.dtype)
        for position, region in plan.listed.items():
            region.store(memory, region.type.bits_of(converted(plan.case._operands.values(position), region.type)))
        return memory

    def _fill_of(self, position: int) -> Array:
        plan, region = self.plan, self.plan.regions[position]
        if position in plan.listed:
            strays = plan.data.stray_indices(region.slots, self.number, plan.case._operands.rule(position).reach)
            return region.type.bits_of(converted(strays, region.type))
        return plan.data.of(region.role, region.type, region.slots, self.number)

    def _results(self) -> list[Result]:
        """As bits."""
        plan, case = self.plan, self.plan.case
        arrays = [region.bits(self.before).view(region.type.dtype) for region in plan.read]
        if plan.converts and plan.margins.saturates and self.is_special:
            results = [Result(results_by(Rounding(overflow=saturated), case.op, arrays[0])[0])]
        else:
            results = reference_on(case, arrays)
        shapes = [result.values.shape for result in results]
        if not keeps_destination(case) and shapes != [spec.shape for spec in case.outputs]:
            raise BadInput(
                f"op {type(case.op).__name__}: in {case}, its reference gives the shapes {list(map(list, shapes))}. "
                "Either `infer_shapes` is wrong, or they vary with the data"
            )
        pairs = zip(plan.outputs, results, strict=True)
        return [result._replace(values=region.type.bits_of(result.values)) for region, result in pairs]

    def _poison(self, region: Region, result: Array) -> Array:
        """Makes sure that nothing the op must write is there already. Returns the whole expected output."""
        plan, written = self.plan, self.plan.case._written_region()
        if region.role.is_read or region.spec.same_as is not None:  # it is an input too, and must stay as it is
            expected = region.bits(self.before).copy()
            expected[written] = result
            return expected
        if (padding := plan.padding_bits(region)) is not None:
            storage = region.storage(self.before)
            _set_apart(plan.widest, storage, plan.widest.as_raw(padding))
        held = np.array(region.bits(self.before), order="C")
        if written is ...:
            expected = np.asarray(result, order="C")
            if _set_apart(region.type, held, expected):
                region.store(self.before, held)
            return expected
        own = held
        if self.is_special:
            source = plan.data.sources[plan.inputs[0].name]
            own = plan.data.specials(source, range(held.size), self.number, 0).reshape(held.shape)
        expected, poison = own.copy(), np.array(held[written], order="C")
        expected[written] = result
        _set_apart(region.type, poison, expected[written])
        own[written] = poison
        region.store(self.before, own)
        return expected


def reference_on(case: Case, arrays: Sequence[Array]) -> list[Result]:
    """`arrays` has the operands that the reference reads."""
    if not isinstance(case.op, Stated):
        return list(map(Result, reference_of(case.op, arrays)))
    given = dict(zip((role.name for role in case._roles if role.is_read), arrays, strict=True))
    return results_of(case.op, given, dtypes_of(case._operands, case.dtype))


def _set_apart(element: ElementType, bits: Array, expected: Array) -> bool:
    """Flips the lowest bit of each element that is as expected. Returns whether there was any."""
    clashes = bits == expected
    if has_clashes := bool(clashes.any()):
        element.parts(bits)[..., 0] ^= clashes
    return has_clashes


def _aligned_bytes(count: int, alignment: int) -> Array:
    block = np.empty(count + alignment, np.uint8)
    skip = -block.__array_interface__["data"][0] % alignment
    return block[skip : skip + count]


def _aligned_copy(array: Array, alignment: int) -> Array:
    copy = _aligned_bytes(array.nbytes, alignment).view(array.dtype)
    copy[...] = array
    return copy
