"""Runs a case or sequence through a live backend, pass by pass, and judges it."""

import math
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from tensor_conformance._basics.errors import BadInput, abridged
from tensor_conformance._check import pages
from tensor_conformance._check.call import Call
from tensor_conformance._check.check import inspect, inspect_abandoned
from tensor_conformance._check.control import hold_against_control
from tensor_conformance._check.conversion_changes import OUT_OF_RANGE
from tensor_conformance._check.dense import check_dense, rehearse
from tensor_conformance._check.effects import with_effect
from tensor_conformance._check.evidence import Evidence
from tensor_conformance._check.explain import explain
from tensor_conformance._check.fences import SIDES, CopyProbe, Fences, Placing, pass_in_words, sides_of
from tensor_conformance._check.float_mode import FloatMode
from tensor_conformance._check.foresight import calls_in
from tensor_conformance._check.free_memory import allocating_at_most, is_about_memory, memory_to_itself, require_memory
from tensor_conformance._check.margins import Margins
from tensor_conformance._check.outcome import READS, STRAY_READ, STRAY_WRITES, Fault, Outcome, symptom
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.raised import backend_traceback, is_about_setup, summary
from tensor_conformance._check.second_look import (
    Invoke,
    depends_on_padding,
    may_equal_poison,
    really_unwritten,
    stays_unwritten_apart,
)
from tensor_conformance._model.backend import (
    Backend,
    Glance,
    StrayWrite,
    Unsupported,
    Violation,
    oracle_error,
)
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import is_dense
from tensor_conformance._model.properties import as_declared, has_empty_tensor
from tensor_conformance._model.supports import RELAXATIONS, Supports
from tensor_conformance._model.tensor import Tensor

# Earlier calls stay allocated, so that a stale pointer cannot work by luck. Large steps keep only their last call.
_RETAINED_BYTES = 1 << 23
# Checked again after each step. Those before them wait for the last step, or a long history would take hours.
_RECHECKED_CALLS = 100
# From this size the suite's own copies of a case may be what leaves the backend short of memory.
_LARGE_BYTES = 1 << 26
_BESIDE_VAST_VIEWS = 1 << 31  # bytes that a kernel may allocate: too few to copy all of such a view's storage
_COPIES = 4  # of a call's memory: as it was, as it is, the expected results, and masks
_GLANCED_BYTES = 1 << 17  # of a call; a backend has a quicker way for larger ones
_LONGEST_REASON = 300  # reports list many of them
# What was not looked at, beside READS and STRAY_WRITES.
_AROUND_COPIES = "stray reads and writes in its own copies of tensors"
_VAST_READS, _UNALIGNED = "reads outside tensors past 32 bits", "unaligned storage"


class Watcher:
    """Is told as each call of the backend begins and ends."""

    def note(self, step: int, call: int, *, is_in_backend: bool) -> None:
        pass


@dataclass
class _Turn:
    """One step of a trial."""

    evidence: Evidence
    relax: Collection[str]
    stop: float
    explained: bool
    fences: Fences
    is_last: bool
    unchecked: set[str]  # what was not looked at, in any step so far
    has_looked_for_reads: bool = False
    sides_left: list[int] = field(default_factory=list)  # at which the next passes run, in place of passes of their own


class _Foreseen(NamedTuple):
    plan: Plan
    glance: Glance


@dataclass
class Trial:
    backend: Backend
    rows: Sequence[Supports]
    strict: bool = False
    watcher: Watcher = field(default_factory=Watcher)

    def __post_init__(self) -> None:
        self._hooks, self._context = self.backend._suite_hooks(), context_of(self.backend)
        self.has_code_in_where = any(row._has_code_in_where for row in self.rows)
        self._terms: dict[Hashable, tuple[list[str], Margins]] = {}
        self._fences = {is_protected: Fences(is_protected=is_protected) for is_protected in (False, True)}
        self._copies: dict[str, bool] = {}  # by op: whether the backend copies whole allocations
        self._foreseen: _Foreseen | None = None
        # Of the run in hand.
        self._mode = FloatMode()
        self._ignoring: Collection[str] = ()
        self._taken: set[str] = set()  # the backend's ways to memory in this step, as in `Tensor`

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
        following: Case | None = None,
    ) -> Outcome:
        """`explained` adds the diagnosis, which costs time. `only_call` runs that one pass alone.

        No pass begins after `stop`, a time on the monotonic clock. With `may_die`, the fences of `overread` are
        protected, so that a touch kills this process. Damage of the kinds and particulars in `ignoring` does not
        count, so that what it hides is found. An exception of the oracle's is raised as `BadInput`.
        `following` is the case that is likely to run next.
        """
        self._ignoring = set(map(symptom, ignoring)) if ignoring else ()
        self._mode.take_out()  # the backend's own, for its calls
        try:
            is_plain = self._hooks.glance and len(steps) == 1 and only_call is None and not ignoring
            if is_plain and self._is_right_at_a_glance(steps[0], stop, unchecked := set[str](), following):
                outcome = _passed((), frozenset(unchecked))
            else:
                outcome = self._run_steps(steps, explained, only_call, stop, self._fences[may_die])
        finally:
            self._mode.put_in()
        paths = self._context.take_paths()
        return replace(outcome, paths=paths) if paths and outcome.status in ("passed", "failed") else outcome

    def _run_steps(
        self,
        steps: Steps,
        explained: bool,
        only_call: int | None,
        stop: float,
        fences: Fences,
    ) -> Outcome:
        rows_by_step = [[row for row in self.rows if self._is_in(row, case)] for case in steps]
        if not all(rows_by_step):
            return Outcome("excluded")
        earlier: list[Call] = []
        relaxed: set[str] = set()
        unchecked: set[str] = set()
        for step, (case, rows) in enumerate(zip(steps, rows_by_step, strict=True)):
            try:
                relax, margins = self._terms_of(rows)
                evidence = Evidence(Plan(case, step, margins), earlier, self._ignoring)
                self._context.begin(case, relax, evidence.relaxed)
                self._taken.clear()
                turn = _Turn(evidence, relax, stop, explained, fences, step == len(steps) - 1, unchecked)
                if fault := self._judge(evidence, partial(self._run_passes, turn, only_call), explained, self._invoke):
                    return Outcome("failed", fault)
                if only_call is None:
                    self._look_for_reads(turn, evidence.calls[0] if evidence.calls else None)
            except _Failed as failed:
                return Outcome("failed", failed.fault)
            except (Unsupported, MemoryError, _TimeIsUp) as obstacle:
                return _not_run(obstacle, step)
            except BadInput:
                raise
            except Exception as error:  # the backend's own have become `_Failed`
                raise oracle_error(f"checking {case}", error) from None
            if evidence.platform_fault:  # only now, so that every pass has had its chance to find a fault
                return _not_run(Unsupported(evidence.platform_fault), step)
            relaxed |= evidence.relaxed
            # Damage that would kill the next `where` is this case's doing, and can be shrunk here.
            if self.has_code_in_where:
                self.watcher.note(step, 0, is_in_backend=False)
                self.admits(case)
        return _passed(tuple(sorted(relaxed)), frozenset(unchecked))

    def _terms_of(self, rows: Sequence[Supports]) -> tuple[list[str], Margins]:
        """The relaxations and the margins of a case that these rows admit."""
        key = *map(id, rows), *self._ignoring
        if key not in self._terms:
            declared = set() if self.strict else {name for row in rows for name in row.relax}
            relax = sorted(declared.union(name for name in (*RELAXATIONS, OUT_OF_RANGE) if name in self._ignoring))
            self._terms[key] = relax, Margins.of(rows, edition=self._hooks.edition)
        return self._terms[key]

    def _is_right_at_a_glance(self, case: Case, stop: float, unchecked: set[str], following: Case | None) -> bool:
        """If not, the case has yet to be judged. The `following` one is made ready while the backend works."""
        foreseen, self._foreseen = self._foreseen, None
        if not self._hooks.is_ready_for_a_glance() or time.monotonic() > stop:
            return False
        if not (foreseen := foreseen if foreseen and foreseen.plan.case is case else self._foresee(case)):
            return False

        def meanwhile() -> None:
            self._foreseen = self._foresee(following) if following else None

        self._context.begin(case)
        try:
            is_right = foreseen.glance(meanwhile, partial(self.watcher.note, 0, is_in_backend=True))
        finally:
            self.watcher.note(0, 0, is_in_backend=False)
        unchecked.update(self._hooks.unchecked(case) if self._hooks.unchecked else ())
        unchecked.update(() if READS in unchecked else _reads_allowed(foreseen.plan))
        return is_right

    def _foresee(self, case: Case) -> _Foreseen | None:
        """None for one that is large or excluded. Whatever goes wrong here does so again when the case is judged."""
        with suppress(Exception):
            if self._hooks.glance and (rows := [row for row in self.rows if row.admits(case)]):
                plan = Plan(case, 0, self._terms_of(rows)[1])
                return (
                    _Foreseen(plan, self._hooks.glance(list(calls_in(plan)))) if plan.nbytes < _GLANCED_BYTES else None
                )
        return None

    def _judge(self, evidence: Evidence, passes: Callable[[], None], explained: bool, invoke: Invoke) -> Fault | None:
        """Damage counts whatever ended the passes. Without any, that goes on to the caller."""
        notes: list[str] = []
        try:
            passes()
        except _Failed as failed:
            if not (evidence and failed.fault.is_among(self._ignoring)):
                raise
        except (Unsupported, MemoryError, _TimeIsUp) as obstacle:
            if not evidence:
                raise
            if isinstance(obstacle, Unsupported):
                notes.append(f"the backend went on to decline the case: {_reason(obstacle)}")
        if not evidence:
            return None
        fault = self._fault(evidence, explained, invoke)
        if symptom(fault.kind) in self._ignoring:  # as a second look has shown
            return None
        return replace(fault, details=(*fault.details, *notes))

    def _run_passes(self, turn: _Turn, only_call: int | None) -> None:
        evidence, relax, stop, plan = turn.evidence, turn.relax, turn.stop, turn.evidence.plan
        if is_dense(plan.case):
            self._run_dense(evidence, relax, stop)
            return
        is_small = _is_small(plan)
        if plan.case._is_past_32_bits and plan.nbytes >= _LARGE_BYTES:
            require_memory(_COPIES * plan.nbytes)

        def stays_allocated(number: int) -> bool:
            if number == plan.data.passes - 1:
                return not turn.is_last
            return is_small and len(evidence.earlier) < _RECHECKED_CALLS

        is_last_look = True  # as it is too if a call gives up
        try:
            for number in range(plan.data.passes) if only_call is None else [only_call]:
                _require_time(stop)
                call = Call(plan, number)
                invoke = partial(self._invoke_at, turn, turn.sides_left.pop(0)) if turn.sides_left else self._invoke
                self._run_pass(evidence, call, invoke, relax)
                if stays_allocated(number):
                    evidence.earlier.append(call)
                if is_small:
                    evidence.calls.append(call)
                elif number == 0 and only_call is None and not stays_allocated(number):
                    evidence.recheck(evidence.earlier)  # the fences may take their places
                    if not evidence:
                        call.forget_places()
                        self._look_for_reads(turn, call, is_early=True)  # or its data would have to be made again
                del call  # or a large case would hold two calls' memory at once
            is_last_look = turn.is_last
        finally:
            evidence.recheck(evidence.earlier if is_last_look else evidence.earlier[-_RECHECKED_CALLS:])
            evidence.search_vast_views()

    def _run_pass(self, evidence: Evidence, call: Call, invoke: Invoke, relax: Collection[str]) -> None:
        try:
            invoke(call)
        except (Unsupported, MemoryError, _Failed):
            evidence.add(call, inspect_abandoned(call))
            raise
        if call.is_right and not evidence.unwritten:
            return
        damage = inspect(call, relax)
        if damage.wrong and self._hooks.control:
            hold_against_control(self._hooks.control, call, damage, self._mode)
        evidence.add(call, damage)

    def _run_dense(self, evidence: Evidence, relax: Collection[str], stop: float) -> None:
        plan = evidence.plan
        with memory_to_itself():
            _require_time(stop)
            invoke = partial(self._call_backend, plan, 0)
            if fault := check_dense(plan, invoke, relax, evidence.relaxed, self._ignoring):
                raise _Failed(fault)

    def rehearse(self, case: Case, scale: float, is_limited: bool) -> float | str:
        """The seconds for a miniature of a dense case, or why one of `scale` times its size would not fit."""
        margins = Margins.of([row for row in self.rows if self._is_in(row, case)])
        self._context.begin(case)

        def invoke(inputs: list[Tensor], outputs: list[Tensor]) -> None:
            with suppress(_Failed, Unsupported):  # the case itself will show that
                self._call_backend(plan, 0, inputs, outputs, may_lack_memory=True)

        self._mode.take_out()
        try:
            plan = Plan(case, 0, margins)
            with memory_to_itself():
                return rehearse(plan, invoke, scale, is_limited)
        except MemoryError as error:
            return _reason(error)
        finally:
            self._mode.put_in()
            self._context.take_paths()

    def _look_for_reads(self, turn: _Turn, first: Call | None, *, is_early: bool = False) -> None:
        """Once, with the data of the `first` pass. If it `is_early`, the other passes are still to come."""
        if not turn.has_looked_for_reads:
            turn.has_looked_for_reads = True
            turn.unchecked.update(self._run_at_fences(turn, first, is_early))

    def _run_at_fences(self, turn: _Turn, first: Call | None, is_early: bool) -> Iterator[str]:
        """Runs the passes of `overread`, where they can see something. Yields what was not looked at."""
        passed, plan, hooks, fences = turn.evidence, turn.evidence.plan, self._hooks, turn.fences
        rerun = partial(self._rerun, turn, first)
        if hooks.unchecked:
            unchecked = hooks.unchecked(plan.case)
            yield from unchecked
            if READS in unchecked or not hooks.fences:
                return
            fences = hooks.fences
        else:
            if "copy" in self._taken:
                yield _AROUND_COPIES
            if self._taken <= {"copy"}:
                return
            if plan.case._is_past_32_bits:
                yield from [_VAST_READS] if pages.touches_show() else [_VAST_READS, STRAY_WRITES]
                return
            if (
                all(r.margins.overread is None for r in plan.regions)
                or not fences.show_touches
                or self._copies_allocations(plan, rerun)
            ):
                yield from (READS, _UNALIGNED)
                return
        yield from _reads_allowed(plan)
        if "out_of_bounds" in self._ignoring or STRAY_READ in self._ignoring:
            return
        passed.earlier[:] = [call for call in passed.earlier if not call.is_moved]  # its places are about to be reused
        sides = sides_of(plan)
        if is_early and first and first.is_right and turn.is_last and fences is turn.fences:
            own = max(len(sides) - (plan.data.passes - 1), 1)  # placing a large case is most of a pass's cost
            sides, turn.sides_left = sides[:own], sides[own:]
        for side in sides:
            last = rerun(fences, side)
        if last.is_moved and not turn.is_last:  # a pointer that the backend keeps for the next step points there
            passed.earlier.append(last)

    def _copies_allocations(self, plan: Plan, rerun: Callable[[Placing, int], Call]) -> bool:
        """It is asked once for each op."""
        op = plan.case.op.name
        if "allocation" in self._taken and op not in self._copies and self._fences[False].show_touches:
            probe = CopyProbe(max(region.margins.overread or 0 for region in plan.regions))
            rerun(probe, 0)
            if has_empty_tensor(plan.case):  # a backend may do nothing at all for this one
                return probe.saw_a_copy
            self._copies[op] = probe.saw_a_copy
        return self._copies.get(op, False)

    def _rerun(self, turn: _Turn, original: Call | None, placing: Placing, side: int) -> Call:
        """The first pass again, with its tensors in other places."""
        _require_time(turn.stop)
        passed, plan = turn.evidence, turn.evidence.plan
        first, error = original.again() if original else Call(plan, 0), None
        try:
            self._invoke_placed(placing, side, first)
        except (Unsupported, MemoryError, _Failed) as raised:
            error = raised
        if first.is_right and not error:
            return first
        evidence = Evidence(plan, [], self._ignoring)

        def invoke(call: Call) -> None:
            if call is not first:
                self._invoke_placed(placing, side, call)
            elif error:
                raise error

        def passes() -> None:
            for number in range(plan.data.passes):  # past the first only to tell what went wrong in it
                call = first if not number else passed.calls[number].again() if passed.calls else Call(plan, number)
                self._run_pass(evidence, call, invoke, turn.relax)
                evidence.calls += [call] if passed.calls else []
                if not evidence:
                    break

        try:
            fault = self._judge(evidence, passes, turn.explained, invoke)
        except _Failed as failed:
            fault = failed.fault
        except Unsupported as decline:
            raise Unsupported(f"{_reason(decline)} ({pass_in_words(side)})") if side in SIDES else decline from None
        if fault:
            notes = [pass_in_words(side)] if side in SIDES else []
            raise _Failed(replace(fault, call=0, details=(*fault.details, *notes)))
        passed.relaxed |= evidence.relaxed
        return first

    def _invoke(self, call: Call) -> None:
        inputs, outputs = call.tensors()
        try:
            if self._hooks.owns_memory and call.plan.vast:
                with allocating_at_most(_BESIDE_VAST_VIEWS):
                    call.was_returned = self._call_backend(call.plan, call.number, inputs, outputs)
            else:
                call.was_returned = self._call_backend(call.plan, call.number, inputs, outputs)
        finally:
            call.collect()

    def _invoke_at(self, turn: _Turn, side: int, call: Call) -> None:
        """If it goes wrong, the first pass runs there too, and tells whether the place is the cause."""
        try:
            self._invoke_placed(turn.fences, side, call)
        except (Unsupported, _Failed):
            self._rerun(turn, None, turn.fences, side)
            raise
        if not call.is_right:
            self._rerun(turn, None, turn.fences, side)

    def _invoke_placed(self, placing: Placing, side: int, call: Call) -> None:
        inputs, outputs = call.tensors(placing.places(call.plan, side))
        try:
            self._call_backend(call.plan, side, inputs, outputs)
        finally:
            call.collect()
            try:
                placing.after_call(call.plan, side)
            except Violation as touch:  # it comes before whatever the backend went on to raise
                raise _Failed(Fault(touch.kind, touch.message, call.plan.step)) from None

    def _call_backend(
        self, plan: Plan, number: int, inputs: list[Tensor], outputs: list[Tensor], *, may_lack_memory: bool = False
    ) -> bool:
        """Whether it gave a result back."""
        self.watcher.note(plan.step, number, is_in_backend=True)
        try:
            run: Callable[..., object] = self.backend.run
            operands = as_declared(plan.case, inputs, outputs)
            self._mode.put_in()
            try:
                return isinstance(run(plan.case.op, *operands), (np.ndarray, list))
            finally:
                self._mode.take_out()
        except (Unsupported, BadInput):  # the second is the suite's, or from a layout that breaks the rules
            raise
        except Violation as violation:
            if isinstance(violation, StrayWrite) and violation.kind in self._ignoring:
                return False
            raise _Failed(Fault(violation.kind, abridged(violation.message), plan.step, number)) from None
        except Exception as error:
            if is_about_memory(error) and (
                may_lack_memory or plan.nbytes >= _LARGE_BYTES or plan.case._is_past_32_bits
            ):
                raise MemoryError(str(error)) from None
            fault = Fault("error", summary(error), plan.step, number, backend_traceback(error))
            raise _Failed(replace(fault, is_about_setup=is_about_setup(error))) from None
        finally:
            self.watcher.note(plan.step, number, is_in_backend=False)
            for tensor in inputs + outputs:
                self._taken |= tensor._taken

    def _fault(self, evidence: Evidence, explained: bool, invoke: Invoke) -> Fault:
        fault = evidence.fault()
        with suppress(_Failed, Unsupported, MemoryError):  # a second look that goes wrong leaves the first
            if fault.kind == "unwritten" and may_equal_poison(evidence.plan):
                evidence.unwritten = really_unwritten(evidence, invoke)
                fault = evidence.fault() if evidence else replace(fault, kind="wrong_value")
            is_in_our_memory = not self._hooks.unchecked and not self._taken <= {"copy"}
            if fault.kind == "unwritten" and is_in_our_memory and not stays_unwritten_apart(evidence, invoke):
                evidence.unwritten = {}
                fault = evidence.fault() if evidence else replace(fault, kind="wrong_value")
            # The two kinds are one symptom, so telling them apart can wait for the report.
            if explained and fault.kind == "wrong_value" and depends_on_padding(evidence, invoke):
                fault = replace(fault, kind="bad_padding", message=f"{fault.message}, and depend on input padding")
        try:
            fault = with_effect(evidence, fault)
            return explain(evidence, fault) if explained else fault
        except MemoryError:
            return replace(fault, details=("there is not enough memory to say more",))


def _is_small(plan: Plan) -> bool:
    return plan.nbytes * plan.data.passes <= _RETAINED_BYTES


def _reads_allowed(plan: Plan) -> Iterator[str]:
    for region in plan.regions:
        if region.margins.overread is None:
            yield f"reads outside {region.name}"
        elif region.margins.overread:
            whose = f" of {region.name}" if region.role.states_overread else ""
            yield f"reads up to {region.margins.overread:,} bytes past the end{whose}"


class _Failed(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class _TimeIsUp(Exception):
    pass


@lru_cache(maxsize=64)  # one object then stands for many cases in a reply
def _passed(relaxed: tuple[str, ...], unchecked: frozenset[str]) -> Outcome:
    return Outcome("passed", relaxed=relaxed, unchecked=unchecked)


def _require_time(stop: float) -> None:
    if time.monotonic() > stop:
        raise _TimeIsUp


def _not_run(obstacle: Exception, step: int) -> Outcome:
    if isinstance(obstacle, _TimeIsUp):
        return Outcome("unfinished", declined_step=step)
    return Outcome("no_memory" if isinstance(obstacle, MemoryError) else "unsupported", None, _reason(obstacle), step)


def _reason(obstacle: Exception) -> str:
    return abridged(str(obstacle), _LONGEST_REASON) or "no reason given"
