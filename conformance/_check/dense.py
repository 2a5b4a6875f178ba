"""Checks a dense case past 32 bits, for which the usual copies and masks of a call would take tens of gigabytes.

It makes one call, and holds only the tensors and the expected result. The data repeats, so needs no copy to check it.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import chain
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array
from tensor_conformance._check import pages
from tensor_conformance._check.outcome import Fault, symptom
from tensor_conformance._check.places import element, value
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._check.value_changes import excused
from tensor_conformance._model.backend import Unsupported
from tensor_conformance._model.case import Case
from tensor_conformance._model.soundness import reference_of
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.layouts import Buffer
from tensor_conformance.ops._links import dtypes_along, shapes_along

Invoke = Callable[[list[Tensor], list[Tensor]], object]

_PERIOD = 1_048_573  # slots of data: a prime, so that no shift by a power of two finds the same values
_ALPHABET = 1 << 12  # values that it is drawn from
_CHUNK = 1 << 22  # elements compared at once
_INT32_REACH = 1 << 31  # slots before storage that are mapped too, so that a wrapped offset does not crash
_MOST_INDICES = 1 << 20  # the suite holds them as int64
_DIGITS = 6


def is_dense(case: Case) -> bool:
    """Whether it is a case for this module: past 32 bits, and in separate C-order tensors of whole bytes."""
    is_plain = case._is_past_32_bits and not case.op._names_its_operands
    return is_plain and all(
        spec.layout == Buffer()
        and spec.allocated == spec.shape
        and spec.same_as is None
        and not case._type_of(spec).is_packed
        and (spec is not case._index or prod(spec.shape) <= _MOST_INDICES)
        for spec in case._tensors
    )


def bytes_needed(case: Case) -> int:
    """The tensors, the expected result, and as much as the tensors again for the reference or the backend to use."""
    sizes = [prod(spec.shape) * case._type_of(spec).dtype.itemsize for spec in case._tensors]
    along = zip(shapes_along(case.op, case.inputs[0].shape), dtypes_along(case.op, case.dtype), strict=False)
    intermediates = [prod(shape) * BY_DTYPE[dtype].dtype.itemsize for shape, dtype in along][1:]
    return sum(sizes) + sum(sizes[len(case.inputs) :]) + max([sum(sizes), *(3 * size for size in intermediates)])


def check_dense(
    plan: Plan, invoke: Invoke, relax: Collection[str], relaxed: set[str], ignoring: Collection[str] = ()
) -> Fault | None:
    """Adds the relaxations that it needed to `relaxed`."""
    inputs, outputs = ([_Dense(plan, region) for region in regions] for regions in (plan.inputs, plan.outputs))
    results = reference_of(plan.case.op, [one.bits.view(one.region.type.dtype) for one in inputs])
    expected = [output.poison(results.pop(0)) for output in outputs]
    try:
        invoke([one.tensor() for one in inputs], [one.tensor() for one in outputs])
    except (Unsupported, MemoryError):
        if fault := next(_damage_around(plan, inputs, outputs), None):
            return fault
        raise
    wrong = (_compared(plan, *pair, relax, relaxed) for pair in zip(outputs, expected, strict=True))
    for fault in chain(_damage_around(plan, inputs, outputs), wrong):
        if fault and symptom(fault.kind) not in ignoring:
            return fault
    return None


def _damage_around(plan: Plan, inputs: list["_Dense"], outputs: list["_Dense"]) -> Iterator[Fault]:
    for one in (*inputs, *outputs):
        if (slot := one.stray_write()) is not None:
            wrapped = ("an offset wrapped at 32 bits, as if it were counted in int32",) * (slot < -one.step)
            yield Fault("out_of_bounds", f"wrote outside {one.name}, at storage[{slot}]", plan.step, 0, wrapped)
    for one in inputs:  # before the outputs, since what is expected may be a view of an input
        if (slot := one.first_change()) is not None:
            yield Fault("input_modified", f"changed {one.name}, first at storage[{slot}]", plan.step)


class _Dense:
    def __init__(self, plan: Plan, region: Region) -> None:
        self._plan, self.region, self.name = plan, region, region.name
        self._width, self._size = region.type.raw.itemsize, prod(region.spec.shape)
        self._guard = plan.margins.alignment // self._width
        self.step = max(region.first - region.start, self._guard)  # mapped past the guard, where it must stay zero
        self._bytes = pages.mapped((_INT32_REACH + self._size + self._guard + self.step) * self._width)
        self._allocation = self._bytes.view(region.type.raw)[_INT32_REACH - self._guard :][
            : self._size + 2 * self._guard
        ]
        self._storage = self._allocation[self._guard : self._guard + self._size]
        self.bits = self._storage.reshape(region.spec.shape)
        self._data = self._drawn()
        for piece in self._pieces():
            piece[...] = self._data[: len(piece)]
        if region.role.is_listed:
            self.bits[...] = plan.case._indices().astype(region.type.dtype).view(region.type.raw)
            self._data = self._allocation.copy()
        self._guards = [guard.copy() for guard in self._guards_now()]

    def _drawn(self) -> Array:
        plan, region, slots = self._plan, self.region, range(_ALPHABET)
        if region.role.is_listed:
            return np.zeros(self._size + 2 * self._guard, region.type.raw)
        alphabet = plan.data.of(region.role, region.type, slots, 0)
        return alphabet[np.random.PCG64([plan.case._digest, region.start]).random_raw(_PERIOD) % _ALPHABET]

    def _pieces(self) -> Iterator[Array]:
        period = len(self._data)
        return (self._allocation[start : start + period] for start in range(0, len(self._allocation), period))

    def _guards_now(self) -> list[Array]:
        return [self._allocation[: self._guard], self._allocation[-self._guard :]]

    def tensor(self) -> Tensor:
        return Tensor(self.region.spec, self._allocation.view(self.region.type.dtype), self._guard, self._size)

    def poison(self, result: Array) -> Array:
        """Makes each element that the op must write differ from the right one. Returns the whole expected output."""
        element, written = self.region.type, self._plan.case._written_region()
        expected = element.bits_of(result)
        if written is not ...:
            expected = self.bits.copy()
            expected[written] = element.bits_of(result)
        self.bits[...] = expected
        element.parts(self.bits)[..., 0][written] ^= 1
        return expected

    def stray_write(self) -> int | None:
        for first, now, then in zip((-self._guard, self._size), self._guards_now(), self._guards, strict=True):
            if (now != then).any():
                return first + int(np.argmax(now != then))
        end = _INT32_REACH + self._size + self._guard
        if (after := self._bytes[end * self._width :]).any():
            return end + int(np.argmax(after != 0)) // self._width - _INT32_REACH
        if not pages.touches_show():
            return None
        before = self._bytes[: _INT32_REACH * self._width]
        for start in pages.touched(before):
            if (page := before[: -self._plan.margins.alignment][start : start + pages.PAGE]).any():
                return int(start + np.flatnonzero(page)[0]) // self._width - _INT32_REACH
        return None

    def first_change(self) -> int | None:
        for number, piece in enumerate(self._pieces()):
            if (changed := piece != self._data[: len(piece)]).any():
                return number * len(self._data) + int(np.argmax(changed)) - self._guard
        return None


def _compared(plan: Plan, output: _Dense, expected: Array, relax: Collection[str], relaxed: set[str]) -> Fault | None:
    kind, free = output.region.type, ["nan_payload"] if plan.converts else []
    wrong, untouched, first = 0, 0, 0
    for start, actual, wanted in _chunks(output.bits, expected):
        is_wrong = actual != wanted
        if (relax or free) and is_wrong.any():
            is_right, used = excused([*free, *relax], wanted, actual, kind)
            is_wrong = ~is_right
            relaxed.update(set(used) - set(free))
        if count := int(np.count_nonzero(is_wrong)):
            first = first if wrong else start + int(np.argmax(is_wrong))
            wrong += count
            untouched += int(np.count_nonzero((kind.parts(actual) ^ kind.parts(wanted))[..., 0][is_wrong] == 1))
    if not wrong:
        return None
    index = tuple(map(int, np.unravel_index(first, expected.shape)))
    values = f"expected {value(expected[index], kind, _DIGITS)}, got {value(output.bits[index], kind, _DIGITS)}"
    details = (
        f"the first is {element(output.name, index)}, at storage[{first}]; {values}",
        "this case has offsets past 2^31: look for an offset or a count that wrapped at 32 bits",
    )
    share = f"{wrong} of {expected.size} output elements"
    if untouched == wrong and kind.category != "bool":  # a wrong bool always equals its poison
        return Fault("unwritten", f"{share} were never written", plan.step, 0, details)
    return Fault("wrong_value", f"{share} are wrong", plan.step, 0, details)


def _chunks(actual: Array, expected: Array, start: int = 0) -> Iterator[tuple[int, Array, Array]]:
    """Both, flat and in C order, with the slot at which each chunk starts. `expected` may be any view."""
    if actual.size <= _CHUNK:
        yield start, actual.reshape(-1), expected.reshape(-1)
        return
    inner = actual.size // len(actual)
    step = _CHUNK // inner
    for row in range(0, len(actual), step or 1):
        rows = slice(row, row + step) if step else row
        yield from _chunks(actual[rows], expected[rows], start + row * inner)
