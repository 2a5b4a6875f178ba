"""Runs a case or sequence through a live backend, pass by pass, and judges it."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from tensor_conformance._backend import Backend, Unsupported, Violation, take_paths
from tensor_conformance._case import Case, Steps
from tensor_conformance._engine.call import Call
from tensor_conformance._engine.check import inspect
from tensor_conformance._engine.evidence import Evidence
from tensor_conformance._engine.explain import explain
from tensor_conformance._engine.outcome import Fault, Outcome
from tensor_conformance._engine.plan import Plan
from tensor_conformance._engine.raised import backend_traceback, is_about_setup, summary
from tensor_conformance._engine.second_look import depends_on_padding, may_equal_poison, really_unwritten
from tensor_conformance._errors import BadInput, abridged
from tensor_conformance._supports import Supports

# Earlier calls stay allocated, so that a stale pointer cannot work by luck. Large steps keep only their last call.
_RETAINED_BYTES = 1 << 23
# Checked again after each step. Those before them wait for the last step, or a long history would take hours.
_RECHECKED_CALLS = 100
# From this size the suite's own copies of a case may be what leaves the backend short of memory.
_LARGE_BYTES = 1 << 26
_LONGEST_REASON = 300  # reports list many of them


class Watcher:
    """Is told as each call of the backend begins and ends."""

    def note(self, step: int, call: int, *, is_in_backend: bool) -> None:
        pass


@dataclass
class Trial:
    backend: Backend
    rows: Sequence[Supports]
    strict: bool = False
    watcher: Watcher = field(default_factory=Watcher)

    def admits(self, case: Case) -> bool:
        return bool(self._admitting(case))

    def _admitting(self, case: Case) -> list[Supports]:
        try:
            return [row for row in self.rows if row.admits(case)]
        except Exception as error:
            lines = [
                f"a `where` of {self.backend.name} raised {summary(error)}",
                f"for {case}",
                *backend_traceback(error),
            ]
            raise BadInput("\n  ".join(lines)) from None

    def run(
        self, steps: Steps, *, explained: bool = False, only_call: int | None = None, stop: float = math.inf
    ) -> Outcome:
        """`explained` adds the diagnosis, which costs time. `only_call` runs that one pass alone.

        No pass begins after `stop`, a time on the monotonic clock.
        """
        admitting = [self._admitting(case) for case in steps]
        if not all(admitting):
            return Outcome("excluded")
        earlier: list[Call] = []
        relaxed: set[str] = set()
        for step, (case, rows) in enumerate(zip(steps, admitting, strict=True)):
            relax = () if self.strict else sorted({name for row in rows for name in row.relax})
            evidence = Evidence(Plan(case, step), earlier)
            try:
                self._run_passes(evidence, relax, only_call, stop, is_last_step=step == len(steps) - 1)
            except (Unsupported, MemoryError, _TimeIsUp) as obstacle:
                if not evidence:
                    take_paths(self.backend)
                    return _not_run(obstacle, step)
            except _Raised as raised:
                return Outcome("failed", raised.fault, paths=take_paths(self.backend))
            relaxed |= evidence.relaxed
            if evidence:
                return Outcome("failed", self._fault(evidence, explained), paths=take_paths(self.backend))
        return Outcome("passed", paths=take_paths(self.backend), relaxed=tuple(sorted(relaxed)))

    def _run_passes(
        self, evidence: Evidence, relax: Collection[str], only_call: int | None, stop: float, *, is_last_step: bool
    ) -> None:
        plan = evidence.plan
        is_small = plan.nbytes * plan.data.passes <= _RETAINED_BYTES

        def stays_allocated(number: int) -> bool:
            if number == plan.data.passes - 1:
                return not is_last_step
            return is_small and len(evidence.earlier) < _RECHECKED_CALLS

        for number in range(plan.data.passes) if only_call is None else [only_call]:
            if time.monotonic() > stop:
                raise _TimeIsUp
            call = Call(plan, number)
            self._invoke(call)
            evidence.add(call, inspect(call, relax))
            if stays_allocated(number):
                call.remember()
                evidence.earlier.append(call)
            if is_small:
                evidence.calls.append(call)
            del call  # or a large case would hold two calls' memory at once
        evidence.recheck(evidence.earlier if is_last_step else evidence.earlier[-_RECHECKED_CALLS:])

    def _invoke(self, call: Call) -> None:
        plan, tensors = call.plan, call.tensors()
        self.watcher.note(plan.step, call.number, is_in_backend=True)
        try:
            run: Callable[..., object] = self.backend.run
            call.was_returned = isinstance(run(plan.case.op, *tensors), (np.ndarray, list))
        except (Unsupported, BadInput):  # the second, from a layout that breaks the rules
            raise
        except Violation as violation:
            raise _Raised(Fault(violation.kind, abridged(violation.message), plan.step, call.number)) from None
        except Exception as error:
            if isinstance(error, MemoryError) and plan.nbytes >= _LARGE_BYTES:
                raise
            fault = Fault("error", summary(error), plan.step, call.number, backend_traceback(error))
            raise _Raised(replace(fault, is_about_setup=is_about_setup(error))) from None
        finally:
            self.watcher.note(plan.step, call.number, is_in_backend=False)
        call.collect()

    def _fault(self, evidence: Evidence, explained: bool) -> Fault:
        fault = evidence.fault()
        with suppress(_Raised, Unsupported, MemoryError):  # a second look that goes wrong leaves the first
            if fault.kind == "unwritten" and may_equal_poison(evidence.plan):
                evidence.unwritten = really_unwritten(evidence, self._invoke)
                fault = evidence.fault()
            # The two kinds are one symptom, so telling them apart can wait for the report.
            if explained and fault.kind == "wrong_value" and depends_on_padding(evidence, self._invoke):
                fault = replace(fault, kind="bad_padding", message=f"{fault.message}, and depend on input padding")
        try:
            return explain(evidence, fault) if explained else fault
        except MemoryError:
            return replace(fault, details=("there is not enough memory to say more",))


class _Raised(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class _TimeIsUp(Exception):
    pass


def _not_run(obstacle: Exception, step: int) -> Outcome:
    if isinstance(obstacle, _TimeIsUp):
        return Outcome("unfinished", declined_step=step)
    reason = abridged(str(obstacle), _LONGEST_REASON) or "no reason given"
    return Outcome("no_memory" if isinstance(obstacle, MemoryError) else "unsupported", None, reason, step)
