"""The memory of one call to `Backend.run`: every tensor between its guards, poisoned, and what should come out."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from tensor_conformance._basics.caching import cached_property
from tensor_conformance._basics.dtypes import Array, ElementType, packed, resized_bits, unpacked
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.blocks import LARGE_BLOCK, are_equal, copy_into, new_bytes, new_items
from tensor_conformance._check.overflow import saturated
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._check.rounding import Rounding, results_by
from tensor_conformance._check.value_changes import excused
from tensor_conformance._model.case import Case
from tensor_conformance._model.probing import dtypes_of, reference_of
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.reference import Result, results_of
from tensor_conformance.ops.convert import converted

# Where the backend gets one tensor's allocation: the bytes there, and from which to which of its own they hold. A fence
# leaves no room for some of its guards.
Place = tuple[Array, int, int]


class Call:
    """`before` is the memory as the backend gets it, and `memory` as it leaves it. Each item is one slot's bits.

    The backend has bytes, in which each slot is as wide as its own dtype. Nearly every call leaves exactly those that
    are wanted, which is quick to see. Only for the others is `memory` put together.
    """

    def __init__(self, plan: Plan, number: int) -> None:
        self.plan = plan
        self.number = number
        self.is_special = number >= plan.data.position_passes
        self.has_special_values = self.is_special or bool(plan.constants)
        self._prepare()
        self._reset()

    def _prepare(self) -> None:
        plan = self.plan
        self.before = self._filled()
        results, self.left = self._results(self.before)  # the second has what may hold anything, of each partial output
        self._after = list(map(self._poison, plan.outputs, results))
        for region in plan.zero_padded:
            self.before[region.padding(plan.slots)] = plan.widest.as_raw(0)
        self.given = self._as_bytes(self.before)  # each allocation
        self.wanted = self.given.copy()
        for region, after in zip(plan.outputs, self._after, strict=True):
            self.wanted[region.number] = _packed(region, after)

    def _reset(self) -> None:
        self.was_returned = False  # `run` gave a result back, where it should have stored it
        self.is_right = False  # it has left exactly the bytes that are wanted. Others may be right too, as in padding.
        self.is_moved = False  # the backend got some tensor in a place that later calls use too
        self._held: list[Array] | None = None  # each allocation as last seen, once that is not as it is given
        self._places: list[Place] = []
        self._islands: dict[int, Array] = {}  # the items of each vast view, while the backend has them

    def again(self) -> "Call":
        """The same call on new memory."""
        call = object.__new__(type(self))
        call.__dict__ = self.__dict__.copy()
        call.__dict__.pop("memory", None)
        call._reset()
        return call

    @cached_property
    def memory(self) -> Array:
        """The backend gets any change that is made to it before `tensors`."""
        pairs = zip(self.plan.allocations, self._held or self.given, strict=True)
        slots = (unpacked(held, r.type) if r.type.is_packed else held.view(r.type.raw) for r, held in pairs)
        return np.concatenate([resized_bits(bits, self.before.dtype) for bits in slots])

    @cached_property
    def expected(self) -> list[Array]:
        pairs = zip(self.plan.outputs, self._after, strict=True)
        return [np.asarray(region.elements_in(after), order="C") for region, after in pairs]

    def tensors(self, places: Sequence[Place | None] = ()) -> tuple[list[Tensor], list[Tensor]]:
        """For the backend: in these places, and otherwise side by side. Call `collect` once it is done with them."""
        plan = self.plan
        if "memory" in self.__dict__:
            self._held = self._as_bytes(self.memory)
        self.is_moved = any(places)
        if not places or not all(places):
            places = self._side_by_side(places)
        self._places, tensors = cast("list[Place]", places), []
        self._fill_places()
        for region, (room, start, _) in zip(plan.allocations, self._places):  # noqa: B905
            offset, items = (region.guard_bytes - start) // region.item.itemsize, room.view(region.item)
            if plan.has_vast_views and region.start in plan.vast:
                self._islands[region.start] = room.view(region.type.raw)[offset : offset + region.storage_items]
                tensors.append(plan.vast[region.start].tensor(self._islands[region.start]))
            else:
                tensors.append(Tensor(region.spec, items, offset, region.storage_items, region.type.dtype))
        if len(tensors) < len(plan.regions):
            tensors = [tensors[region.number] for region in plan.regions]
        return tensors[: len(plan.inputs)], tensors[len(plan.inputs) :]

    def _fill_places(self) -> None:
        for held, (room, start, stop) in zip(self._held or self.given, self._places):  # noqa: B905
            room[: stop - start] = held[start:stop]

    def _side_by_side(self, but: Sequence[Place | None]) -> list[Place]:
        """In one block, so that a far stray write lands in memory that is checked."""
        block, places, start = new_bytes(self.plan.block_bytes, self.plan.alignment), [], 0
        for region in self.plan.allocations:
            places.append((but and but[region.number]) or (block[start : start + region.nbytes], 0, region.nbytes))
            start += region.nbytes
        return places

    def collect(self) -> None:
        while self._islands:
            start, items = self._islands.popitem()
            self.plan.vast[start].collect(items, is_output=any(start == r.start for r in self.plan.outputs))
        self.__dict__.pop("memory", None)
        self.__dict__.pop("expected", None)
        self.is_right = self._places_hold(self.wanted)
        if self.is_right:
            self._held = self.wanted
            return
        self._held = [held.copy() for held in self._held or self.given]
        for held, (room, start, stop) in zip(self._held, self._places, strict=True):
            held[start:stop] = room[: stop - start]
        self._allow_what_is_open()

    def _allow_what_is_open(self) -> None:
        if self.plan.case.op._computes:
            self.expected = list(map(self._with_what_is_open, range(len(self.expected))))

    def _places_hold(self, allocations: Sequence[Array]) -> bool:
        for whole, (room, start, stop) in zip(allocations, self._places):  # noqa: B905
            if not are_equal(room[: stop - start], whole[start:stop]):
                return False
        return True

    def forget_places(self) -> None:
        """Frees the memory that the backend had."""
        self._places, self.is_moved = [], False

    def _with_what_is_open(self, output: int) -> Array:
        """What should come out, with the backend's own bits in an element that is left, or is a computed NaN."""
        region, expected, is_left = self.plan.outputs[output], self.expected[output], self.left[output]
        actual = region.bits(self.memory)
        if region.type.part.has_nan and (actual != expected).any():
            is_other_nan = excused(["nan_payload"], expected, actual, region.type)[0] & (actual != expected)
            if is_other_nan.any():
                expected = np.where(is_other_nan & self.plan.computed_nans[output], actual, expected)
        return expected if is_left is None else np.where(is_left, actual, expected)

    def changed_since(self) -> Array | None:
        """The slots that the backend has written since `collect`, if any."""
        if self._places_hold(self._held or self.given):
            return None
        then = self.memory
        self.collect()
        return np.flatnonzero(self.memory != then)

    def _as_bytes(self, memory: Array) -> list[Array]:
        if self.plan.has_one_type and not self.plan.type.is_packed:
            return [memory[region.start : region.end].view(np.uint8) for region in self.plan.allocations]
        return [_packed(r, resized_bits(memory[r.start : r.end], r.type.raw)) for r in self.plan.allocations]

    def _filled(self) -> Array:
        plan = self.plan
        memory = new_items(plan.slots, plan.widest.raw)
        if plan.is_plain and not self.is_special:  # at one go, as a split has many tensors
            plan.data.fill_with_positions(memory, plan.type, 0, self.number)
            return memory
        for position, region in enumerate(plan.regions):
            if region.spec.same_as is None:
                self._fill(memory, position)
        for position, region in plan.listed.items():
            region.store(
                memory, region.type.bits_of(converted(plan.case._sent._operands.values(position), region.type))
            )
        for position, values in plan.constants.items():
            plan.regions[position].store(memory, plan.regions[position].type.bits_of(values))
        return memory

    def _fill(self, memory: Array, position: int) -> None:
        """The allocation of one operand."""
        plan, data, number, region = self.plan, self.plan.data, self.number, self.plan.regions[position]
        own, source = memory[region.start : region.end], data.sources.get(region.name)
        if source and self.is_special and number != data.sparse_pass:
            first = next(other.first for other in plan.data_inputs if data.sources.get(other.name) is source)
            data.fill_with_specials(own, source, region.start, number, first)
        elif plan.is_plain:
            data.fill_with_positions(own, plan.type, region.start, number)
        else:
            own[...] = resized_bits(self._fill_of(position), memory.dtype)
        if source:
            data.add_runs(region.storage(memory), number)

    def _fill_of(self, position: int) -> Array:
        plan, region = self.plan, self.plan.regions[position]
        if position in plan.listed:
            strays = plan.data.stray_indices(region.slots, self.number, plan.case._operands.rule(position).reach)
            return region.type.bits_of(converted(strays, region.type))
        return plan.data.of(region.role, region.type, region.slots, self.number)

    def _results(self, memory: Array) -> tuple[list[Array], list[Array | None]]:
        plan, case = self.plan, self.plan.case
        arrays = [region.bits(memory).view(region.type.dtype) for region in plan.read]
        if case.broken:  # clamping gives the valid call's indices back
            for position, region in plan.listed.items():
                arrays[plan.read.index(region)] = converted(case._operands.values(position), region.type)
        if plan.converts and plan.margins.saturates and self.has_special_values:
            results = [Result(results_by(Rounding(overflow=saturated), case.op, arrays[0])[0])]
        else:
            results = reference_on(case, arrays)
        values = [result.values for result in results]
        if not plan.keeps_destination and [x.shape for x in values] != [spec.shape for spec in case.outputs]:
            raise BadInput(
                f"op {type(case.op).__name__}: in {case}, its reference gives the shapes "
                f"{[list(x.shape) for x in values]}. Either `infer_shapes` is wrong, or they vary with the data"
            )
        return values, [result.is_left for result in results]

    def _poison(self, region: Region, result: Array) -> Array:
        """Makes sure that nothing the op must write is there already. Returns the allocation as it should be left."""
        plan, written, padding = self.plan, self.plan.written, self.plan.padding_bits(region)
        result = region.type.bits_of(result)
        is_an_input_too = region.role.is_read or region.spec.same_as is not None  # and must then arrive as it is
        if padding is not None and not is_an_input_too:
            _set_apart(plan.widest, region.storage(self.before), plan.widest.as_raw(padding))
        if written is not ...:
            expected = region.bits(self.before).copy()
            if self.is_special and self.number != plan.data.sparse_pass and not is_an_input_too:
                source = plan.data.sources[plan.inputs[0].name]
                plan.data.fill_with_specials(expected.reshape(-1), source, 0, self.number, 0)
            expected[written] = result
            result = expected
        after = self._holding(region, result, padding)
        if is_an_input_too:
            return after
        if written is ...:
            held = region.bits(self.before)
            if _set_apart(region.type, held, region.elements_in(after)) and not np.may_share_memory(held, self.before):
                region.store(self.before, held)
        else:
            poison = np.array(region.bits(self.before)[written], order="C")
            _set_apart(region.type, poison, result[written])
            result[written] = poison
            region.store(self.before, result)
        return after

    def _holding(self, region: Region, elements: Array, padding: int | None) -> Array:
        """The output's allocation with these in it, at its own width."""
        before = resized_bits(self.before[region.start : region.end], region.type.raw)
        if before.nbytes < LARGE_BLOCK:
            region.put_in(after := before.copy(), elements)
        else:
            after, first, last = (
                new_items(len(before), before.dtype),
                region.first - region.start,
                region.last - region.start,
            )
            for part in np.s_[:first, last:] if elements.size == last - first else [np.s_[:]]:
                after[part] = before[part]
            if np.may_share_memory(view := region.elements_in(after), after):
                copy_into(view, elements)
            else:
                region.put_in(after, elements)
        if padding is not None:
            after[region.padding(self.plan.slots)[region.start : region.end]] = region.type.as_raw(padding)
        return after


def reference_on(case: Case, arrays: Sequence[Array]) -> list[Result]:
    """`arrays` has the operands that the reference reads."""
    if not isinstance(case.op, Stated):
        return list(map(Result, reference_of(case.op, arrays)))
    given = dict(zip((role.name for role in case._roles if role.is_read), arrays, strict=True))
    return results_of(case.op, given, dtypes_of(case._operands, case.dtype))


def _set_apart(element: ElementType, bits: Array, expected: Array) -> bool:
    """Flips the lowest bit of each element that is as expected. Returns whether there was any."""
    if bits.nbytes >= LARGE_BLOCK and bits.flags.c_contiguous and expected.flags.c_contiguous and expected.ndim:
        count = bits.nbytes // LARGE_BLOCK * 4  # so that each piece stays in the cache
        pieces = (np.array_split(array.reshape(-1), count) for array in (bits, expected))
        return sum(map(partial(_set_apart, element), *pieces)) > 0
    clashes = np.asarray(bits == expected)
    if has_clashes := bool(np.count_nonzero(clashes)):
        element.parts(bits)[..., 0] ^= clashes.view(np.uint8)
    return has_clashes


def _packed(region: Region, bits: Array) -> Array:
    """As the backend's bytes."""
    return packed(bits, region.type) if region.type.is_packed else bits.view(np.uint8)
