"""Checks each benchmark on a backend, and times those that conform."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from statistics import median

from tensor_conformance import layouts
from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._check.call import Call
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.raised import summary
from tensor_conformance._formats.case_writer import to_entry
from tensor_conformance._host.worker.worker import ELEMENTS_PER_TIMEOUT, Worker
from tensor_conformance._model.backend import Backend, Unsupported
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.properties import as_declared
from tensor_conformance._model.supports import Supports
from tensor_conformance._tools.bench.results import Row
from tensor_conformance._tools.bench.sets import Benchmark
from tensor_conformance.layouts import Family

_PREFERRED = (layouts.Buffer(), layouts.Tiled())


class Timer:
    """`layout` is a kind, or a kind with its variant, for the benchmarks that leave theirs open."""

    def __init__(self, worker: Worker, layout: str | None, rounds: int, size_limit: int) -> None:
        self._worker, self._rounds, self._size_limit = worker, rounds, size_limit
        self._family = _own_family(worker.description.rows, layout, worker.description.label)
        self._copy_seconds = cache(self._time_copy)

    def time(self, benchmark: Benchmark) -> Row:
        row = Row(f"{benchmark.group} {benchmark.step.dtype.name}", benchmark.name, "unsupported")
        try:
            case = benchmark.step.case(lambda shape: self._family.samples(shape)[0])
        except ValueError as error:
            return replace(row, reason=str(error))
        kinds = dict.fromkeys(spec.layout.kind for spec in case._tensors)
        row = replace(row, layout=", ".join(kinds), case=to_entry((case,)), nbytes=written_bytes(case))
        if elements_held(case) > self._size_limit:
            return replace(row, reason=f"{elements_held(case):,} elements with padding, past --size-limit")
        if not row.nbytes:
            return replace(row, reason="it moves no data")
        outcome = self._worker.run((case,))
        if outcome.fault:
            return replace(row, status="failed", reason=f"{outcome.fault.kind}: {outcome.fault.message}")
        if outcome.status != "passed":
            return replace(row, reason=outcome.reason or self._why_excluded(case))
        try:
            samples = self._samples(_measure, case, elements_held(case))
        except Unsupported as reason:
            return replace(row, reason=str(reason))
        except BadInput as error:
            return replace(row, status="failed", reason=f"while being timed: {error}")
        return replace(row, status="timed", samples=samples, copy_seconds=self._copy_seconds(row.nbytes))

    def _why_excluded(self, case: Case) -> str:
        if any(row._keywords_admit(case) for row in self._worker.description.rows):
            return f"excluded by a row's `where`, perhaps for its {elements_held(case):,} elements"
        return "outside the backend's capabilities"

    def _time_copy(self, nbytes: int) -> float | None:
        try:
            return median(self._samples(_measure_copy, nbytes, nbytes))
        except Unsupported:
            return None

    def _samples(self, measure: Callable[..., Iterable[float]], subject: Case | int, size: int) -> tuple[float, ...]:
        timeout = self._worker.timeout * (1 + size // ELEMENTS_PER_TIMEOUT) * (1 + self._rounds)
        reply = self._worker.call("apply", _checked, measure, subject, self._rounds, timeout=timeout)
        if isinstance(reply, str):
            raise Unsupported(reply)
        return tuple(reply)


def written_bytes(case: Case) -> int:
    """Padding does not count, so a layout that wastes room gets no credit for moving it."""
    return -(-sum(case._written_counts) * case._type_of(case.outputs[0]).bits // 8)


def _own_family(rows: Sequence[Supports], wanted: str | None, backend: str) -> Family:
    declared = [family for row in rows for family in row._families]
    declared.sort(key=lambda family: family.example not in _PREFERRED)
    if not declared:
        raise BadInput(f"backend {backend} declares no layout")
    names: dict[str, Family] = {}
    for family in declared:
        names.setdefault(family.example.kind, family)
        names.setdefault(family.name, family)
    if wanted and wanted not in names:
        raise BadInput(f"backend {backend}: {unknown('layout', wanted, names)}")
    return names[wanted] if wanted else declared[0]


# These run in the worker.


def _checked(
    backend: Backend, measure: Callable[..., Iterable[float]], subject: Case | int, rounds: int
) -> tuple[float, ...] | str:
    """The samples, or why the backend declined."""
    try:
        samples = tuple(map(float, measure(backend, subject, rounds)))
    except Unsupported as reason:
        return str(reason)
    except Exception as error:
        raise BadInput(f"{backend.name} raised {summary(error)}") from None
    if not (samples and all(0 <= seconds < math.inf for seconds in samples) and median(samples) > 0):
        raise BadInput(f"{backend.name} must measure a positive number of seconds a round, not {list(samples[:3])}")
    return samples


def _measure(backend: Backend, case: Case, rounds: int) -> Iterable[float]:
    context_of(backend).begin(case)
    return backend.measure(case.op, *as_declared(case, *Call(Plan(case, 0), 0).tensors()), rounds)


def _measure_copy(backend: Backend, nbytes: int, rounds: int) -> Iterable[float]:
    return backend.measure_copy(nbytes, rounds)
