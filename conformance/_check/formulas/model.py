"""A kernel as plain data, and whether it would have left memory as the real one did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance._basics.deadline import require_time
from tensor_conformance._basics.dtypes import Array, resized_bits
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.call import Call
from tensor_conformance._check.places import COMPUTED, CONSTANT, KEPT, Places, as_output, history_of, only_match
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._check.value_changes import excused
from tensor_conformance._model.case import Case
from tensor_conformance._model.probing import dtypes_of, reference_of
from tensor_conformance._model.supports import RELAXATIONS
from tensor_conformance.layouts import Buffer
from tensor_conformance.ops import Op
from tensor_conformance.ops._indexed import writes_by_index
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.reference import results_of

SKIPPED, ZERO = -1, -2  # picks that are no element


@dataclass(frozen=True)
class Model:
    """It loads each input from its slots, runs the op's reference, and stores each result in its slots."""

    op: Op
    slots: Mapping[Region, Array]  # for each operand: where in the call's memory each of its elements is taken to be
    picks: Mapping[Region, Array] = field(default_factory=dict)  # for an output: which result each element gets
    beyond: Mapping[Region, Array] = field(default_factory=dict)  # for an output: slots outside it that it writes too

    def changed(self, part: str, changes: Mapping[Region, Array]) -> "Model":
        parts: dict[str, Any] = {part: {**getattr(self, part), **changes}}
        return replace(self, **parts)


class Guess(NamedTuple):
    idea: str  # what it has in common with the guesses at the same fault in other cases
    words: str  # none where the case is too small to show the idea, though it does not refute it
    model: Model


class _Result(NamedTuple):
    bits: Array
    is_written: Array


class Observed:
    """The passes of one failing step."""

    def __init__(self, calls: Sequence[Call], places: Places) -> None:
        self.calls, self._places, self.plan = calls, places, places.plan
        self.position_calls = [call for call in calls if not call.is_special]
        self._found: dict[Region, Array] = {}
        numbers = np.arange(self.plan.slots)
        self.right = Model(self.plan.case.op, {r: np.asarray(r.read(numbers)) for r in self.plan.regions})

    @cached_property
    def has_changed(self) -> Array:
        """For each slot, in any pass."""
        return np.asarray(np.any([call.memory != call.before for call in self.calls], axis=0))

    @cached_property
    def is_open(self) -> Array:
        """For each slot, whether a right kernel may leave anything there: padding, or the rest of a partial output."""
        is_open = np.zeros(self.plan.slots, bool)
        for region, is_left in zip(self.plan.outputs, self.calls[0].left, strict=True):
            is_open[region.last - region.spare if region.spec.layout.has_gaps else region.first : region.last] = True
            is_open[self.right.slots[region]] = False if is_left is None else is_left
        return is_open

    def is_wanted(self, output: Region) -> Array:
        """For each of its elements, flat, whether the op writes it."""
        return np.asarray(self._places.sources[self.plan.outputs.index(output)] != KEPT).ravel()

    def elements_from(self, region: Region, output: Region) -> Array:
        """For each element of the output, the operand's element that it should be, or -1. Both are flat."""
        require_time()
        apart = self._apart
        slots = apart.plan.regions[self.plan.regions.index(region)].read(np.arange(apart.plan.slots)).ravel()
        elements = np.full(apart.plan.slots + 1, -1)
        elements[slots] = np.arange(len(slots))
        return np.asarray(elements[np.maximum(apart.sources[self.plan.outputs.index(output)].ravel(), -1)])

    def elements_used(self, region: Region) -> Array:
        """Flat. All of them, where there is no telling."""
        if region.role.is_written:
            used = np.flatnonzero(self.is_wanted(region))
        else:
            used = np.concatenate([self.elements_from(region, output) for output in self.plan.outputs])
        is_computed = any((sources == COMPUTED).any() for sources in self._places.sources)
        return np.arange(self.right.slots[region].size) if is_computed or used.max(initial=-1) < 0 else used[used >= 0]

    @cached_property
    def _apart(self) -> Places:
        """Of the same case without broadcasts and windows, so that a slot stands for one element."""
        case, slots = self.plan.case, self.right.slots
        repeats = [r.role.may_repeat and np.bincount(slots[r].ravel()).max(initial=0) > 1 for r in self.plan.inputs]
        if not any(repeats):
            return self._places
        inputs = [replace(x, layout=Buffer()) if has else x for x, has in zip(case.inputs, repeats, strict=True)]
        return Places(Plan(Case(case.op, case.dtype, inputs, outputs=case.outputs), self.plan.step))

    def sources_found(self, output: Region) -> Array:
        """For each of its elements, flat, the one slot that held its value in every pass, or a negative number."""
        require_time()
        if output not in self._found:
            held = [as_output(self.plan, call.before, output.type) for call in self.position_calls]
            slots = np.flatnonzero(held[0][1])
            self._found[output] = only_match(self.given(output), history_of([bits[slots] for bits, _ in held]), slots)
        return self._found[output]

    def given(self, output: Region) -> Array:
        """For each of its elements, flat, a hash of the values that it got."""
        return history_of([output.bits(call.memory) for call in self.position_calls])

    def wanted(self, output: Region) -> Array:
        """Likewise, of those that it should have got."""
        return history_of([call.expected[self.plan.outputs.index(output)] for call in self.position_calls])

    def is_constant(self, output: Region) -> Array:
        return np.asarray(self._places.sources[self.plan.outputs.index(output)] == CONSTANT).ravel()

    def is_reproduced_by(self, model: Model) -> bool:
        try:
            return all(self._leaves_the_same(model, call) for call in self.calls)
        except Exception:  # a guess may be nonsense, to which someone's reference may raise anything
            return False

    def _leaves_the_same(self, model: Model, call: Call) -> bool:
        is_stored, agrees = np.zeros((2, self.plan.slots), bool)
        for region, (bits, is_written) in zip(self.plan.outputs, self._results(model, call), strict=True):
            slots, bits, is_written = model.slots[region].ravel(), bits.ravel(), is_written.ravel()
            if (picks := model.picks.get(region)) is not None:
                is_written = (picks != SKIPPED) & (is_written | (picks != np.arange(len(picks))))
                bits = bits[np.maximum(picks, 0)]
                bits[picks == ZERO] = region.type.as_raw(0)
            slots, bits = slots[is_written], bits[is_written]
            if slots.min(initial=0) < 0:
                return False
            found = resized_bits(call.memory[slots], region.type.raw)
            is_same = excused(RELAXATIONS, bits, found, region.type)[0] if call.has_special_values else bits == found
            # Of several stores to one slot, any may come last.
            is_stored[slots], agrees[slots[is_same]] = True, True
        for slots in model.beyond.values():
            agrees[slots] = True
        return bool((agrees | (~is_stored & (self.is_open | (call.memory == call.before)))).all())

    def _results(self, model: Model, call: Call) -> list[_Result]:
        op, plan = model.op, self.plan
        # An address outside the memory is no matter where the element is not used.
        held = {
            region: resized_bits(np.asarray(call.before.take(slots, mode="wrap")), region.type.raw)
            for region, slots in model.slots.items()
        }
        arrays = {region.name: held[region].view(region.type.dtype) for region in plan.read}
        results = []
        if isinstance(op, Stated):
            stated = results_of(op, arrays, dtypes_of(plan.case._operands, plan.case.dtype))
            for region, (values, is_left) in zip(plan.outputs, stated, strict=True):
                bits = region.type.bits_of(values)
                is_left = np.zeros(bits.shape, bool) if is_left is None else is_left
                results.append(_Result(bits, np.asarray(bits != held[region] if region.role.is_read else ~is_left)))
            return results
        inputs = list(arrays.values())
        written = op.written_at(inputs[1].astype(np.int64)) if writes_by_index(op) else op.written_region()
        for region, values in zip(plan.outputs, reference_of(op, inputs), strict=True):
            bits, is_written = held[region], np.zeros(held[region].shape, bool)
            bits[written], is_written[written] = _fitted(region.type.bits_of(values), bits[written].shape), True
            results.append(_Result(bits, is_written))
        return results


def _fitted(result: Array, shape: Shape) -> Array:
    """A kernel with a wrong argument still loops over the output that it was given."""
    is_reshaped = result.size == np.prod(shape)
    return np.asarray(result.reshape(shape) if is_reshaped else result[tuple(map(slice, shape))].reshape(shape))
