"""Runs a case or sequence through a live backend, pass by pass, and judges it."""

import re
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tensor_conformance._backend import Backend, Unsupported, Violation, take_paths
from tensor_conformance._case import Case, Steps
from tensor_conformance._dtypes import Array
from tensor_conformance._engine.call import Call, Plan
from tensor_conformance._engine.check import inspect
from tensor_conformance._engine.evidence import Evidence
from tensor_conformance._engine.explain import explain
from tensor_conformance._engine.outcome import Fault, Outcome
from tensor_conformance._engine.second_look import depends_on_padding, really_unwritten
from tensor_conformance._errors import BadInput
from tensor_conformance._supports import Supports

# Earlier calls stay allocated, so that a stale pointer cannot work by luck. Large steps keep only their last call.
_RETAINED_BYTES = 1 << 23
# Checked again after each step. Those before them wait for the last step, or a long history would take hours.
_RECHECKED_CALLS = 100


@dataclass
class Trial:
    backend: Backend
    rows: Sequence[Supports]
    strict: bool = False
    before_call: Callable[[int, int], None] = lambda step, call: None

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

    def run(self, steps: Steps, *, explained: bool = False, only_call: int | None = None) -> Outcome:
        """`explained` adds the diagnosis, which costs time. `only_call` runs that one pass alone."""
        admitting = [self._admitting(case) for case in steps]
        if not all(admitting):
            return Outcome("excluded")
        earlier: list[tuple[Call, Array]] = []
        relaxed: set[str] = set()
        for step, (case, rows) in enumerate(zip(steps, admitting, strict=True)):
            relax = () if self.strict else sorted({name for row in rows for name in row.relax})
            evidence = Evidence(Plan(case, step), earlier)
            try:
                self._run_passes(evidence, relax, only_call, keep_last=step < len(steps) - 1)
            except Unsupported as reason:
                if not evidence:
                    take_paths(self.backend)
                    return Outcome("unsupported", reason=str(reason) or "no reason given", declined_step=step)
            except _Raised as raised:
                return Outcome("failed", raised.fault, paths=take_paths(self.backend))
            relaxed |= evidence.relaxed
            if evidence:
                return Outcome("failed", self._fault(evidence, explained), paths=take_paths(self.backend))
        return Outcome("passed", paths=take_paths(self.backend), relaxed=tuple(sorted(relaxed)))

    def _run_passes(self, evidence: Evidence, relax: Collection[str], only_call: int | None, keep_last: bool) -> None:
        plan = evidence.plan
        retain = plan.slots * plan.case.dtype.itemsize * plan.data.passes <= _RETAINED_BYTES
        for number in range(plan.data.passes) if only_call is None else [only_call]:
            call = Call(plan, number)
            self._invoke(call)
            evidence.add(call, inspect(call, relax))
            if keep_last if number == plan.data.passes - 1 else retain and len(evidence.earlier) < _RECHECKED_CALLS:
                evidence.earlier.append((call, call.memory.copy()))
            if retain:
                evidence.calls.append(call)
            del call  # or a large case would hold two calls' memory at once
        evidence.recheck(evidence.earlier[-_RECHECKED_CALLS:] if keep_last else evidence.earlier)

    def _invoke(self, call: Call) -> None:
        plan, tensors = call.plan, call.tensors()
        self.before_call(plan.step, call.number)
        try:
            run: Callable[..., object] = self.backend.run
            call.was_returned = isinstance(run(plan.case.op, *tensors), (np.ndarray, list))
        except Unsupported:
            raise
        except Violation as violation:
            raise _Raised(Fault(violation.kind, violation.message, plan.step, call.number)) from None
        except Exception as error:
            raise _Raised(Fault("error", summary(error), plan.step, call.number, backend_traceback(error))) from None

    def _fault(self, evidence: Evidence, explained: bool) -> Fault:
        fault = evidence.fault()
        with suppress(_Raised, Unsupported):  # a second look that goes wrong leaves the first
            if fault.kind == "unwritten" and evidence.plan.case.dtype.kind == "b":
                evidence.unwritten = really_unwritten(evidence, self._invoke)
                fault = evidence.fault()
            # The two kinds are one symptom, so telling them apart can wait for the report.
            if explained and fault.kind == "wrong_value" and depends_on_padding(evidence, self._invoke):
                fault = replace(fault, kind="bad_padding", message=f"{fault.message}, and depend on input padding")
        return explain(evidence, fault) if explained else fault


class _Raised(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def summary(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


def backend_traceback(error: BaseException) -> tuple[str, ...]:
    """The last frames, without the suite's own and the import system's."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame
        for frame in frames
        if not re.search(
            r"conformance/(_|ops/|layouts/)|/vulkan/_(runtime/|library|shader_b)|/shaders/_|importlib", frame.filename
        )
    ]
    lines = "".join(traceback.format_list(own[-4:])).splitlines()
    return tuple(line.removeprefix("  ") for line in lines if line.strip(" ^~"))
