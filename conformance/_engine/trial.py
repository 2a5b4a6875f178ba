"""Runs a case or sequence through a live backend, pass by pass, and judges it."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tensor_conformance._backend import (
    Backend,
    HasControl,
    KnowsItsCase,
    Unsupported,
    Violation,
    relax_checks,
    take_paths,
)
from tensor_conformance._case import Case, Steps
from tensor_conformance._engine.call import Call
from tensor_conformance._engine.check import Damage, inspect
from tensor_conformance._engine.control import hold_against_control
from tensor_conformance._engine.dense import bytes_needed, check_dense, is_dense
from tensor_conformance._engine.effects import with_effect
from tensor_conformance._engine.evidence import Evidence
from tensor_conformance._engine.explain import explain
from tensor_conformance._engine.fences import SIDES, Fences, pass_in_words
from tensor_conformance._engine.free_memory import memory_to_itself, require_memory
from tensor_conformance._engine.outcome import READS, Fault, Outcome
from tensor_conformance._engine.plan import Plan
from tensor_conformance._engine.raised import backend_traceback, is_about_setup, summary
from tensor_conformance._engine.second_look import Invoke, depends_on_padding, may_equal_poison, really_unwritten
from tensor_conformance._errors import BadInput, abridged
from tensor_conformance._supports import Supports
from tensor_conformance._tensor import Tensor

# Earlier calls stay allocated, so that a stale pointer cannot work by luck. Large steps keep only their last call.
_RETAINED_BYTES = 1 << 23
# Checked again after each step. Those before them wait for the last step, or a long history would take hours.
_RECHECKED_CALLS = 100
# From this size the suite's own copies of a case may be what leaves the backend short of memory.
_LARGE_BYTES = 1 << 26
_COPIES = 4  # of a call's memory: as it was, as it is, the expected results, and masks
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

    def __post_init__(self) -> None:
        own = getattr(self.backend, "_conformance_fences", None)  # of a backend whose kernels run elsewhere
        self._fences = {is_protected: own or Fences(is_protected=is_protected) for is_protected in (False, True)}

    def admits(self, case: Case) -> bool:
        return any(self._is_in(row, case) for row in self.rows)

    def _is_in(self, row: Supports, case: Case) -> bool:
        try:
            return row.admits(case)
        except Exception as error:
            lines = [
                f"a `where` of {self.backend.name} raised {summary(error)}",
                f"for {case}",
                *backend_traceback(error),
            ]
            raise BadInput("\n  ".join(lines)) from None

    def run(
        self,
        steps: Steps,
        *,
        explained: bool = False,
        only_call: int | None = None,
        stop: float = math.inf,
        may_die: bool = False,
        ignoring: Collection[str] = (),
    ) -> Outcome:
        """`explained` adds the diagnosis, which costs time. `only_call` runs that one pass alone.

        No pass begins after `stop`, a time on the monotonic clock. With `may_die`, the fences of `overread` are
        protected, so that a touch kills this process. Damage of the kinds in `ignoring` does not count, so that
        what it hides is found.
        """
        if not all(map(self.admits, steps)):
            return Outcome("excluded")
        earlier: list[Call] = []
        relaxed: set[str] = set()
        unchecked: set[str] = set()
        for step, case in enumerate(steps):
            rows = [row for row in self.rows if (row.relax or row.overread is not None) and self._is_in(row, case)]
            relax = () if self.strict else sorted({name for row in rows for name in row.relax})
            overread = max((row.overread for row in rows if row.overread is not None), default=None)
            evidence = Evidence(Plan(case, step), earlier, ignoring)
            relax_checks(self.backend, relax, evidence.relaxed)
            try:
                if is_dense(case):
                    self._run_dense(evidence, relax, stop)
                else:
                    self._run_passes(evidence, relax, only_call, stop, is_last_step=step == len(steps) - 1)
                if overread is not None and not evidence and only_call is None and not case._is_past_32_bits:
                    self._run_fenced(evidence, relax, stop, self._fences[may_die], overread, explained)
                else:
                    unchecked.add(READS)
                if evidence.platform_fault:  # only now, so that every pass has had its chance to find a fault
                    raise Unsupported(evidence.platform_fault)
            except (Unsupported, MemoryError, _TimeIsUp) as obstacle:
                if not evidence:
                    take_paths(self.backend)
                    return _not_run(obstacle, step)
            except _Failed as failed:
                return Outcome("failed", failed.fault, paths=take_paths(self.backend))
            relaxed |= evidence.relaxed
            if evidence:
                fault = self._fault(evidence, explained, self._invoke)
                return Outcome("failed", fault, paths=take_paths(self.backend))
        paths = take_paths(self.backend)
        return Outcome("passed", paths=paths, relaxed=tuple(sorted(relaxed)), unchecked=frozenset(unchecked))

    def _run_passes(
        self, evidence: Evidence, relax: Collection[str], only_call: int | None, stop: float, *, is_last_step: bool
    ) -> None:
        plan = evidence.plan
        is_small = plan.nbytes * plan.data.passes <= _RETAINED_BYTES
        if plan.case._is_past_32_bits and plan.nbytes >= _LARGE_BYTES:
            require_memory(_COPIES * plan.nbytes)

        def stays_allocated(number: int) -> bool:
            if number == plan.data.passes - 1:
                return not is_last_step
            return is_small and len(evidence.earlier) < _RECHECKED_CALLS

        for number in range(plan.data.passes) if only_call is None else [only_call]:
            _require_time(stop)
            call = Call(plan, number)
            self._invoke(call)
            evidence.add(call, self._inspect(call, relax))
            if stays_allocated(number):
                call.remember()
                evidence.earlier.append(call)
            if is_small:
                evidence.calls.append(call)
            del call  # or a large case would hold two calls' memory at once
        evidence.recheck(evidence.earlier if is_last_step else evidence.earlier[-_RECHECKED_CALLS:])
        evidence.search_vast_views()

    def _run_dense(self, evidence: Evidence, relax: Collection[str], stop: float) -> None:
        plan = evidence.plan
        with memory_to_itself(bytes_needed(plan.case)):
            _require_time(stop)
            if fault := check_dense(plan, partial(self._call_backend, plan, 0), relax, evidence.relaxed):
                raise _Failed(fault)

    def _run_fenced(
        self, passed: Evidence, relax: Collection[str], stop: float, fences: Fences, allowed: int, explained: bool
    ) -> None:
        """The first pass again, with storage against a fence on each side in turn."""
        plan = passed.plan
        for side in SIDES:
            _require_time(stop)
            invoke, evidence = partial(self._invoke_fenced, fences, side, allowed), Evidence(plan, [], passed.ignoring)
            try:
                for number in range(plan.data.passes):  # past the first only to tell what went wrong in it
                    call = passed.calls[number].again() if passed.calls else Call(plan, number)
                    invoke(call)
                    evidence.add(call, self._inspect(call, relax))
                    evidence.calls += [call] if passed.calls else []
                    if not evidence:
                        break
                fault = self._fault(evidence, explained, invoke) if evidence else None
            except _Failed as failed:
                fault = failed.fault
            if fault:
                raise _Failed(replace(fault, call=0, details=(*fault.details, pass_in_words(side))))
            passed.relaxed |= evidence.relaxed

    def _inspect(self, call: Call, relax: Collection[str]) -> Damage:
        damage = inspect(call, relax)
        if damage.wrong and isinstance(self.backend, HasControl):
            with suppress(Exception):  # a control that cannot run clears nobody, and must not cost the failure
                hold_against_control(self.backend, call, damage)
        return damage

    def _invoke(self, call: Call) -> None:
        call.was_returned = self._call_backend(call.plan, call.number, *call.tensors())
        call.collect()

    def _invoke_fenced(self, fences: Fences, side: int, allowed: int, call: Call) -> None:
        plan, (inputs, outputs) = call.plan, call.tensors()
        operands = {region.start: tensor for region, tensor in zip(plan.regions, inputs + outputs, strict=True)}
        try:
            with fences.around(plan.allocations, list(operands.values()), side, allowed) as copies:
                moved = dict(zip(operands, copies, strict=True))
                inputs, outputs = ([moved[r.start] for r in regions] for regions in (plan.inputs, plan.outputs))
                self._call_backend(plan, side, inputs, outputs)
        except Violation as touch:
            raise _Failed(Fault(touch.kind, touch.message, plan.step)) from None
        call.collect()

    def _call_backend(self, plan: Plan, number: int, inputs: list[Tensor], outputs: list[Tensor]) -> bool:
        """Whether it gave a result back."""
        if isinstance(self.backend, KnowsItsCase):
            self.backend._conformance_case = plan.case
        self.watcher.note(plan.step, number, is_in_backend=True)
        try:
            run: Callable[..., object] = self.backend.run
            return isinstance(run(plan.case.op, inputs, outputs), (np.ndarray, list))
        except (Unsupported, BadInput):  # the second, from a layout that breaks the rules
            raise
        except Violation as violation:
            raise _Failed(Fault(violation.kind, abridged(violation.message), plan.step, number)) from None
        except Exception as error:
            if isinstance(error, MemoryError) and (plan.nbytes >= _LARGE_BYTES or plan.case._is_past_32_bits):
                raise
            fault = Fault("error", summary(error), plan.step, number, backend_traceback(error))
            raise _Failed(replace(fault, is_about_setup=is_about_setup(error))) from None
        finally:
            self.watcher.note(plan.step, number, is_in_backend=False)

    def _fault(self, evidence: Evidence, explained: bool, invoke: Invoke) -> Fault:
        fault = evidence.fault()
        with suppress(_Failed, Unsupported, MemoryError):  # a second look that goes wrong leaves the first
            if fault.kind == "unwritten" and may_equal_poison(evidence.plan):
                evidence.unwritten = really_unwritten(evidence, invoke)
                fault = evidence.fault()
            # The two kinds are one symptom, so telling them apart can wait for the report.
            if explained and fault.kind == "wrong_value" and depends_on_padding(evidence, invoke):
                fault = replace(fault, kind="bad_padding", message=f"{fault.message}, and depend on input padding")
        try:
            fault = with_effect(evidence, fault)
            return explain(evidence, fault) if explained else fault
        except MemoryError:
            return replace(fault, details=("there is not enough memory to say more",))


class _Failed(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class _TimeIsUp(Exception):
    pass


def _require_time(stop: float) -> None:
    if time.monotonic() > stop:
        raise _TimeIsUp


def _not_run(obstacle: Exception, step: int) -> Outcome:
    if isinstance(obstacle, _TimeIsUp):
        return Outcome("unfinished", declined_step=step)
    reason = abridged(str(obstacle), _LONGEST_REASON) or "no reason given"
    return Outcome("no_memory" if isinstance(obstacle, MemoryError) else "unsupported", None, reason, step)
