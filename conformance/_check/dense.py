"""Checks a dense case past 32 bits, for which the usual copies and masks of a call would take tens of gigabytes.

It makes one call. Only what is written takes memory: the outputs, and the reference's results.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.errors import UnfitReference
from tensor_conformance._check.blocks import are_equal
from tensor_conformance._check.dense_storage import (
    BLOCK,
    Checksums,
    DenseStorage,
    checksums,
    period_for,
)
from tensor_conformance._check.free_memory import allocating_at_most, is_about_memory, require_memory, spare_bytes
from tensor_conformance._check.outcome import PAST_THE_REFERENCE, TOO_GREEDY, Fault, symptom
from tensor_conformance._check.places import element, value
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.value_changes import excused
from tensor_conformance._model.backend import Unsupported
from tensor_conformance._model.case import Case
from tensor_conformance._model.probing import dtypes_of, reference_of
from tensor_conformance._model.properties import keeps_destination
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.ops._roles import Index, Offsets, Out
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.reference import called_in_place

Invoke = Callable[[list[Tensor], list[Tensor]], object]

_FEW = 16  # an output of which at most one element in so many is written has its memory lazily
_TEMPORARIES = 3  # times the tensors: what the reference and the backend may allocate between them
_LEAST_ALLOWED = 1 << 26  # bytes, for what they allocate whatever the size
_DIGITS = 6


def is_mostly_kept(case: Case, position: int) -> bool:
    """Of an output: whether few of its elements are written. For a signature, that is a guess from its indices."""
    role, operands = case._roles[position], case._operands
    if not case.op._names_its_operands:
        return case._written_counts[position - len(case.inputs)] * _FEW < prod(case._tensors[position].shape)
    indices = [at for at in operands.listed if isinstance(operands.roles[at], Index)]
    has_few = any(prod(operands.specs[at].shape) * _FEW < operands.rule(at).reach for at in indices)
    return has_few and (role.is_read or (isinstance(role, Out) and role.partial))


def check_dense(
    plan: Plan, invoke: Invoke, relax: Collection[str], relaxed: set[str], ignoring: Collection[str] = ()
) -> Fault | None:
    """Adds the relaxations that it needed to `relaxed`. Raises `MemoryError` where the case is too large."""
    return _DenseCall(plan, relax, relaxed).check(invoke, ignoring)


def rehearse(plan: Plan, invoke: Invoke, scale: float, is_limited: bool) -> float:
    """The seconds that it takes. Raises `MemoryError` if a case of `scale` times the size would."""
    wall, processor = time.monotonic(), time.process_time()
    _DenseCall(plan, (), set(), scale, is_limited).check(invoke, ())
    # A busy machine adds to the first, and threads to the second.
    return min(time.monotonic() - wall, time.process_time() - processor)


class _DenseCall:
    """It has one part in `scale` of the free memory. Unless it `is_limited`, the reference and the backend have all."""

    def __init__(
        self, plan: Plan, relax: Collection[str], relaxed: set[str], scale: float = 1, is_limited: bool = True
    ) -> None:
        self._plan, self._case, self._relax, self._relaxed = plan, plan.case, relax, relaxed
        self._scale, self._is_limited = scale, is_limited
        self._inputs: list[DenseStorage] = []
        self._outputs: list[DenseStorage] = []
        self._twins: dict[str, DenseStorage] = {}  # of the outputs that the reference writes in place
        for position, region in enumerate(plan.regions):
            role, period = region.role, period_for(plan, position)
            is_lazy = not role.is_listed and (not role.is_written or is_mostly_kept(plan.case, position))
            (self._outputs if role.is_written else self._inputs).append(DenseStorage(region, period, is_lazy=is_lazy))

    def check(self, invoke: Invoke, ignoring: Collection[str]) -> Fault | None:
        inputs, outputs = self._inputs, self._outputs
        self._require(_bytes_to_fill([*inputs, *outputs]))
        for one in inputs:
            one.fill()
        expected = list(map(self._condensed, outputs, self._expected()))
        self._twins = {name: twin for name, twin in self._twins.items() if twin.is_lazy}
        # The backend is likely to write where the reference has. After a rehearsal, both will write again.
        written = sum(twin.bytes_taken() for twin in self._twins.values())
        self._require(_bytes_to_fill(outputs) + written * (1 if self._scale == 1 else 2))
        for one in outputs:
            one.fill()
        try:
            with self._allocating(beside=written):
                invoke([one.tensor() for one in inputs], [one.tensor() for one in outputs])
        except (Unsupported, MemoryError):
            if fault := next(self._damage_around(), None):
                return fault
            raise
        faults = chain(self._damage_around(), self._wrong_outputs(expected))
        return next((fault for fault in faults if symptom(fault.kind) not in ignoring), None)

    def _condensed(self, output: DenseStorage, expected: Array) -> Array | Checksums:
        """A result that has memory of its own gives that up to the output: fresh memory is what costs the most."""
        is_view = any(np.may_share_memory(expected, one.bits) for one in self._inputs)
        may_differ = self._relax or (isinstance(role := output.region.role, Out) and role.partial)
        is_needed = output.is_lazy or is_view or may_differ or not expected.flags.c_contiguous
        return expected if is_needed else checksums(expected)

    def _wrong_outputs(self, expected: list[Array | Checksums]) -> Iterator[Fault]:
        for number, output in enumerate(self._outputs):
            wanted = expected[number]
            if isinstance(wanted, list) and wanted == checksums(output.bits):
                continue
            if fault := self._compared(output, self._expected()[number] if isinstance(wanted, list) else wanted):
                yield fault

    def _require(self, count: int) -> None:
        require_memory(round(count * self._scale))

    @contextmanager
    def _allocating(self, beside: int = 0) -> Iterator[None]:
        """`beside` is memory that is mapped already, and that is still to be written."""
        enough = _TEMPORARIES * sum(one.bits.nbytes for one in (*self._inputs, *self._outputs)) + _LEAST_ALLOWED
        free = max(round(spare_bytes() / self._scale) - beside, _LEAST_ALLOWED)
        try:
            with allocating_at_most(min(enough, free)) if self._is_limited else nullcontext():
                yield
        except (MemoryError, UnfitReference) as error:
            if not is_about_memory(error):
                raise MemoryError(PAST_THE_REFERENCE) from None
            raise MemoryError(TOO_GREEDY if enough < free else str(error)) from None

    def _expected(self) -> list[Array]:
        """The bits of each whole output. They may be a view of an input."""
        self._twins = {one.name: one.twin() for one in self._outputs if _is_written_in_place(self._case, one.name)}
        self._require(_bytes_to_fill(self._twins.values()))
        for twin in self._twins.values():
            twin.fill()
        with self._allocating():
            results = self._stated_results() if isinstance(self._case.op, Stated) else self._results()
        if [result.shape for result in results] != [spec.shape for spec in self._case.outputs]:
            raise MemoryError(PAST_THE_REFERENCE)
        return [one.region.type.bits_of(result) for one, result in zip(self._outputs, results, strict=True)]

    def _results(self) -> list[Array]:
        arrays = [
            self._case._operands.values(at) if one.region.role.is_listed else one.values
            for at, one in enumerate(self._inputs)
        ]
        results = reference_of(self._case.op, arrays)
        for twin in self._twins.values():
            twin.values[self._case._written_region()] = results[0]
            return [twin.values]
        return results

    def _stated_results(self) -> list[Array]:
        """Indices are widened if the reference can take that, or its own arithmetic on them might wrap."""
        op, dtypes = self._case.op, dtypes_of(self._case._operands, self._case.dtype)
        assert isinstance(op, Stated)
        arrays = {one.name: one.values for one in (*self._inputs, *self._twins.values())}
        indices = [one for one in self._inputs if isinstance(one.region.role, (Index, Offsets))]
        wide = {one.name: one.values.astype(np.int64) for one in indices if one.values.dtype != np.int64}
        try:
            results = called_in_place(op, arrays | wide, dtypes | dict.fromkeys(wide, np.dtype(np.int64)))
        except UnfitReference:
            if not wide:
                raise
            for twin in self._twins.values():
                twin.fill()
            results = called_in_place(op, arrays, dtypes)
        return [results[one.name] for one in self._outputs]

    def _damage_around(self) -> Iterator[Fault]:
        step = self._plan.step
        for one in (*self._inputs, *self._outputs):
            if (slot := one.stray_write()) is not None:
                wrapped = ["an offset wrapped at 32 bits, as if it were counted in int32"] if slot < -one.guard else []
                yield Fault("out_of_bounds", f"wrote outside {one.name}, at storage[{slot}]", step, 0, (*wrapped,))
        for one in self._inputs:  # before the outputs, since what is expected may be a view of an input
            if (slot := one.first_change()) is not None:
                yield Fault("input_modified", f"changed {one.name}, first at storage[{slot}]", step)

    def _compared(self, output: DenseStorage, expected: Array) -> Fault | None:
        kind, wrong, untouched, first = output.region.type, 0, 0, 0
        for start, actual, wanted in self._pieces(output, expected):
            if are_equal(actual, wanted):
                continue
            before = output.as_it_arrived(range(start, start + len(actual)))
            is_wrong = self._mismatches(output, actual, wanted, before)
            if count := int(np.count_nonzero(is_wrong)):
                first = first if wrong else start + int(np.argmax(is_wrong))
                wrong += count
                untouched += int(np.count_nonzero(is_wrong & (actual == before)))
        if not wrong:
            return None
        index = tuple(map(int, np.unravel_index(first, expected.shape)))
        values = f"expected {value(expected[index], kind, _DIGITS)}, got {value(output.bits[index], kind, _DIGITS)}"
        details = (
            f"the first is {element(output.name, index)}, at storage[{first}]; {values}",
            "this case has offsets past 2^31: look for an offset or a count that wrapped at 32 bits",
        )
        share = f"{wrong} of {expected.size} output elements"
        if untouched == wrong and kind.category != "bool":  # a wrong bool is as likely to be the one that was there
            return Fault("unwritten", f"{share} were never written", self._plan.step, 0, details)
        return Fault("wrong_value", f"{share} are wrong", self._plan.step, 0, details)

    def _pieces(self, output: DenseStorage, expected: Array) -> Iterator[tuple[int, Array, Array]]:
        """Those in which the two may differ, flat and in C order, each with the slot at which it starts."""
        if not (output.is_lazy and (twin := self._twins.get(output.name))):
            yield from _chunks(output.bits, expected, BLOCK // output.bits.itemsize)
            return
        for slots in map(output.slots_of, sorted({*output.written_blocks(), *twin.written_blocks()})):
            actual, wanted = (one.bits.reshape(-1)[slots.start : slots.stop] for one in (output, twin))
            yield slots.start, actual, wanted

    def _mismatches(self, output: DenseStorage, actual: Array, wanted: Array, before: Array) -> Array:
        role, kind, is_wrong = output.region.role, output.region.type, actual != wanted
        if isinstance(role, Out) and role.partial:
            is_wrong &= wanted != before
        may_compute = self._plan.converts or self._case.op._computes
        free = ["nan_payload"] if may_compute and kind.part.has_nan else []
        if (self._relax or free) and not are_equal(actual, before):
            is_right, used = excused([*free, *self._relax], wanted, actual, kind)
            is_wrong &= ~is_right
            self._relaxed.update(set(used) - set(free))
        return np.asarray(is_wrong)


def _is_written_in_place(case: Case, output: str) -> bool:
    """By the reference."""
    return output in case.op._signature.reference.names if isinstance(case.op, Stated) else keeps_destination(case)


def _bytes_to_fill(tensors: Iterable[DenseStorage]) -> int:
    return sum(one.bits.nbytes for one in tensors if not one.is_lazy)


def _chunks(actual: Array, expected: Array, most: int, start: int = 0) -> Iterator[tuple[int, Array, Array]]:
    """`expected` may be any view."""
    if actual.size <= most:
        yield start, actual.reshape(-1), np.ascontiguousarray(expected).reshape(-1)
        return
    inner = actual.size // len(actual)
    step = most // inner
    for row in range(0, len(actual), step or 1):
        rows = slice(row, row + step) if step else row
        yield from _chunks(actual[rows], expected[rows], most, start + row * inner)
