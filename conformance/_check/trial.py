"""Runs a case or sequence through a live backend, pass by pass, and judges it."""

import math
import time
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.call import Call
from tensor_conformance._check.caller import LARGE_BYTES, Caller, Failed, Watcher
from tensor_conformance._check.conversion_changes import OUT_OF_RANGE
from tensor_conformance._check.dense import check_dense, rehearse
from tensor_conformance._check.device_passes import UNSEEN, DevicePasses
from tensor_conformance._check.evidence import Evidence
from tensor_conformance._check.fence_passes import FencePasses, KeptFences, reads_allowed
from tensor_conformance._check.free_memory import memory_to_itself, require_memory
from tensor_conformance._check.judge import Judge, TimeIsUp, reason_for
from tensor_conformance._check.large_call import call_of
from tensor_conformance._check.margins import Margins
from tensor_conformance._check.outcome import READS, Outcome, symptom
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.raised import backend_traceback, summary
from tensor_conformance._model.backend import Backend, Glance, Unsupported, oracle_error
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import is_dense
from tensor_conformance._model.staging import Setting
from tensor_conformance._model.supports import RELAXATIONS, Supports
from tensor_conformance._model.tensor import Tensor

# Earlier calls stay allocated, so that a stale pointer cannot work by luck. Large steps keep only their last call.
_RETAINED_BYTES = 1 << 23
# Checked again after each step. Those before them wait for the last step, or a long history would take hours.
_RECHECKED_CALLS = 100
_COPIES = 4  # of a call's memory: as it was, as it is, the expected results, and masks
_FORESEEN_BYTES = 1 << 17  # of a call; with a larger one, the interpreter's time is the lesser part


class _Terms(NamedTuple):
    """What the rows that admit a case ask of it."""

    relax: list[str]
    margins: Margins


class _Foreseen(NamedTuple):
    terms: _Terms
    plan: Plan
    calls: list[Call]  # one for each pass
    glance: Glance | None


@dataclass
class Trial:
    backend: Backend
    rows: Sequence[Supports]
    strict: bool = False
    watcher: Watcher = field(default_factory=Watcher)

    def __post_init__(self) -> None:
        self._caller, self._context = Caller(self.backend, self.watcher), context_of(self.backend)
        self._hooks, settings = self._caller.hooks, self._caller.hooks.settings
        self._kept_fences = KeptFences(None if settings is None else DevicePasses(self._context, settings, self.admits))
        owed = {Setting.REPLAY} if any(row.cuda_graphs for row in self.rows) else set()
        owed |= set() if settings is None else {Setting.BUSY_STREAM, Setting.OTHER_DEVICE}
        self._context.unchecked.update(UNSEEN[setting] for setting in owed.difference(settings or ()))
        self.has_code_in_where = any(row._has_code_in_where for row in self.rows)
        self._terms: dict[Hashable, _Terms] = {}
        self._foreseen: dict[int, _Foreseen] = {}  # by the id of the case, which its plan keeps alive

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

    def foresee(self, cases: Sequence[Case]) -> None:
        """Makes the calls of the small ones among these, which are to run next, each alone.

        The interpreter is far quicker when it does one thing for many cases than when it does all for each in turn.
        """
        self._foreseen, glance = {}, self._hooks.glance
        self._caller.mode.take_out()
        try:
            with suppress(Exception):  # whatever goes wrong here does so again when its case is judged
                admitted = [(case, terms) for case in cases if (terms := self._terms_of(case, ()))]
                plans = [(terms, Plan(case, 0, terms.margins)) for case, terms in admitted if not case._is_past_32_bits]
                small = [(terms, plan) for terms, plan in plans if plan.nbytes < _FORESEEN_BYTES]
                calls = [[call_of(plan, number) for number in range(plan.passes)] for _, plan in small]
                for (terms, plan), own in zip(small, calls, strict=True):
                    self._foreseen[id(plan.case)] = _Foreseen(terms, plan, own, glance(own) if glance else None)
        finally:
            self._caller.mode.put_in()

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
        protected, so that a touch kills this process. Damage of the kinds and particulars in `ignoring` does not
        count, so that what it hides is found. An exception of the oracle's is raised as `BadInput`.
        """
        self._caller.ignoring = set(map(symptom, ignoring)) if ignoring else ()
        self._context.steps = steps
        is_plain = len(steps) == 1 and only_call is None and not ignoring
        foreseen = self._foreseen.pop(id(steps[0]), None) if is_plain else None
        if not (is_plain and (outcome := self._at_a_glance(foreseen, stop))):
            self._caller.mode.take_out()
            try:
                outcome = self._run_steps(steps, foreseen, explained, only_call, stop, may_die)
            finally:
                self._caller.mode.put_in()
        if outcome.fault and self._context.has_lost_its_device:
            outcome = replace(outcome, fault=replace(outcome.fault, loses_the_device=True))
        paths = self._context.take_paths()
        return replace(outcome, paths=paths) if paths and outcome.status in ("passed", "failed") else outcome

    def _at_a_glance(self, foreseen: _Foreseen | None, stop: float) -> Outcome | None:
        """None if the case has yet to be judged."""
        if not (self._hooks.is_ready_for_a_glance() and foreseen and foreseen.glance) or time.monotonic() > stop:
            return None
        self._context.begin(foreseen.plan.case)
        try:
            if not foreseen.glance(partial(self.watcher.note, 0, is_in_backend=True)):
                return None
        finally:
            self.watcher.note(0, 0, is_in_backend=False)
        unchecked = frozenset(self._hooks.unchecked(foreseen.plan.case) if self._hooks.unchecked else ())
        unchecked |= self._context.unchecked
        return _passed((), unchecked if READS in unchecked else unchecked.union(reads_allowed(foreseen.plan)))

    def _run_steps(
        self,
        steps: Steps,
        foreseen: _Foreseen | None,
        explained: bool,
        only_call: int | None,
        stop: float,
        may_die: bool,
    ) -> Outcome:
        ignoring = self._caller.ignoring
        admitted = [foreseen.terms] if foreseen else [t for case in steps if (t := self._terms_of(case, ignoring))]
        if len(admitted) < len(steps):
            return Outcome("excluded")
        earlier: list[Call] = []
        relaxed: set[str] = set()
        unchecked: set[str] = set()
        for step, (case, (relax, margins)) in enumerate(zip(steps, admitted, strict=True)):
            try:
                evidence = Evidence(foreseen.plan if foreseen else Plan(case, step, margins), earlier, ignoring)
                self._context.begin(case, relax, evidence.relaxed)
                self._caller.taken.clear()
                judge, is_last = Judge(self._caller, relax, stop, explained), step == len(steps) - 1
                fenced = FencePasses(judge, evidence, self._kept_fences, may_die=may_die, is_last=is_last)
                passes = partial(_run_passes, judge, evidence, fenced, foreseen.calls if foreseen else (), only_call)
                if fault := judge.fault_in(passes, evidence, self._caller.invoke):
                    return Outcome("failed", fault)
                if only_call is None:
                    fenced.run(evidence.calls[0] if evidence.calls else None)
            except Failed as failed:
                return Outcome("failed", failed.fault)
            except (Unsupported, MemoryError, TimeIsUp) as obstacle:
                return _not_run(obstacle, step)
            except BadInput:
                raise
            except Exception as error:  # the backend's own have become `Failed`
                raise oracle_error(f"checking {case}", error) from None
            if evidence.platform_fault:  # only now, so that every pass has had its chance to find a fault
                return _not_run(Unsupported(evidence.platform_fault), step)
            relaxed |= evidence.relaxed
            unchecked.update(fenced.unchecked or ())
            # Damage that would kill the next `where` is this case's doing, and can be shrunk here.
            if self.has_code_in_where:
                self.watcher.note(step, 0, is_in_backend=False)
                self.admits(case)
        return _passed(tuple(sorted(relaxed)), frozenset(unchecked | self._context.unchecked))

    def _terms_of(self, case: Case, ignoring: Collection[str]) -> _Terms | None:
        """None if no row admits it."""
        if not (rows := [row for row in self.rows if self._is_in(row, case)]):
            return None
        key = *map(id, rows), *ignoring
        if key not in self._terms:
            declared = set() if self.strict else {name for row in rows for name in row.relax}
            relax = sorted(declared.union(name for name in (*RELAXATIONS, OUT_OF_RANGE) if name in ignoring))
            self._terms[key] = _Terms(relax, Margins.of(rows, edition=self._hooks.edition))
        return self._terms[key]

    def rehearse(self, case: Case, scale: float, is_limited: bool) -> float | str:
        """The seconds for a miniature of a dense case, or why one of `scale` times its size would not fit."""
        margins = Margins.of([row for row in self.rows if self._is_in(row, case)])
        self._context.begin(case)

        def invoke(inputs: list[Tensor], outputs: list[Tensor]) -> None:
            with suppress(Failed, Unsupported):  # the case itself will show that
                self._caller.run(plan, 0, inputs, outputs, may_lack_memory=True)

        self._caller.mode.take_out()
        try:
            plan = Plan(case, 0, margins)
            with memory_to_itself():
                return rehearse(plan, invoke, scale, is_limited)
        except MemoryError as error:
            return reason_for(error)
        finally:
            self._caller.mode.put_in()
            self._context.take_paths()


def _run_passes(
    judge: Judge, evidence: Evidence, fenced: FencePasses, made: Sequence[Call], only_call: int | None
) -> None:
    """`made` has the call of each pass, or none."""
    plan = evidence.plan
    if plan.case._is_past_32_bits:
        if is_dense(plan.case):
            _run_dense(judge, evidence)
            return
        if plan.nbytes >= LARGE_BYTES:
            require_memory(_COPIES * plan.nbytes)
    is_small = plan.nbytes * plan.passes <= _RETAINED_BYTES
    is_last_look = True  # as it is too if a call gives up
    try:
        for number in range(plan.passes) if only_call is None else [only_call]:
            judge.require_time()
            call = made[number] if made else call_of(plan, number)
            judge.run_pass(evidence, call, fenced.next_invoke())
            if number == plan.passes - 1:
                stays_allocated = not fenced.is_last
            else:
                stays_allocated = is_small and len(evidence.earlier) < _RECHECKED_CALLS
            if stays_allocated:
                evidence.earlier.append(call)
            if is_small:
                evidence.calls.append(call)
            elif number == 0 and only_call is None and not stays_allocated:
                evidence.recheck(evidence.earlier)  # the fences may take their places
                if not evidence:
                    call.forget_places()
                    fenced.run(call, is_early=True)  # or its data would have to be made again
            del call  # or a large case would hold two calls' memory at once
        is_last_look = fenced.is_last
    finally:
        evidence.recheck(evidence.earlier if is_last_look else evidence.earlier[-_RECHECKED_CALLS:])
        evidence.search_vast_views()


def _run_dense(judge: Judge, evidence: Evidence) -> None:
    with memory_to_itself():
        judge.require_time()
        invoke = partial(judge.caller.run, evidence.plan, 0)
        if fault := check_dense(evidence.plan, invoke, judge.relax, evidence.relaxed, judge.caller.ignoring):
            raise Failed(fault)


@lru_cache(maxsize=64)  # one object then stands for many cases in a reply
def _passed(relaxed: tuple[str, ...], unchecked: frozenset[str]) -> Outcome:
    return Outcome("passed", relaxed=relaxed, unchecked=unchecked)


def _not_run(obstacle: Exception, step: int) -> Outcome:
    if isinstance(obstacle, TimeIsUp):
        return Outcome("unfinished", declined_step=step)
    reason = reason_for(obstacle)
    return Outcome("no_memory" if isinstance(obstacle, MemoryError) else "unsupported", None, reason, step)
