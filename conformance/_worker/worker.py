"""A backend that can be asked to run cases, and that comes back after it dies."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any, NamedTuple

from tensor_conformance._case import Case, Steps
from tensor_conformance._engine.fences import SIDES, pass_in_words, touch_in_words
from tensor_conformance._engine.outcome import FATAL, Fault, Outcome, symptom
from tensor_conformance._engine.pages import touches_show
from tensor_conformance._errors import BadInput
from tensor_conformance._soundness import UnfitReference
from tensor_conformance._worker.host import Description
from tensor_conformance._worker.identity import Identity
from tensor_conformance._worker.mishaps import Mishap, Mishaps
from tensor_conformance._worker.pace import Pace
from tensor_conformance._worker.process import SETUP_SECONDS, Died, Overdue, Process, start
from tensor_conformance._worker.scratch import require_blameless_machine
from tensor_conformance._worker.serve import IDENTIFY, OPEN
from tensor_conformance._worker.target import Target

ELEMENTS_PER_TIMEOUT = 1 << 20  # each of these adds the timeout once more
# Seconds, however short the timeout, for a `where` or to shut down: either may import, or be under a memory checker.
_LEAST_PATIENCE = 5
_SLOW_BATCH = 0.5  # of its timeout. One that timed out was only slow, if its pieces take this long together
_CASES_PER_TIMEOUT = 10  # so many in a batch add the timeout once more: together they cost far less than each alone
# Seconds past a deadline. The case in hand and its diagnosis may still begin calls until the first, the call in hand
# may run until the second, and shutting down may take until the third.
_LAST_CALL, _LAST_ANSWER, _LAST_SHUTDOWN = 2, 3, 6
_OUTSIDE = "that was outside any call of the backend: in `where`, or from damage that an earlier call did"


class OutOfTime(Exception):
    """The deadline passed in the middle of a case. The message is empty unless there is more to say than that."""


class Order(NamedTuple):
    """The first arguments of `Host.run`."""

    steps: Steps
    explained: bool = False
    only_call: int | None = None
    ignoring: Collection[str] = ()


class Worker:
    """Starting one raises `Unavailable` or `BadInput`. `deadline` is on the monotonic clock, and may be moved."""

    def __init__(
        self,
        target: Target,
        *,
        timeout: float = 30,
        strict: bool = False,
        deadline: float = math.inf,
        size_limit: int = 0,
    ) -> None:
        self.target, self.timeout, self.deadline, self._strict = target, timeout, deadline, strict
        self._size_limit = size_limit
        self._protects = True  # whether a touch of a fence of `overread` kills the worker
        self._process: Process | None = None
        self._is_open = False  # whether the process has a live backend
        self._canary: Steps | None = None  # a case that has passed
        self._pace, self._batch_pace = Pace(), Pace()
        self._warm: set[object] = set()  # the kinds of work that this process has done
        self._latest: Case | None = None  # that this process has run
        self._asks_where = True  # until that kills a fresh worker, as it would then again and again
        self.mishaps = Mishaps()
        self.on_fault: Callable[[Steps, Fault], None] = lambda steps, fault: None  # but a hang that was hurried
        # Of a case that has failed in this way: the kinds of failure that are known of it, which may hide others.
        self.known_kinds: Callable[[Case, Fault], Collection[str]] = lambda case, fault: ()
        self._prepared: set[Steps] = set()  # and not yet run
        self._suspects: set[Steps] = set()  # the latest batch that failed
        self.is_fresh = True  # no case has run since it started
        self.generation = 0  # counts restarts
        self.description = self._start()

    def admits(self, case: Case, row: int | None = None) -> bool:
        """Whether any row does, or else the one at this position. A worker that dies of the question is replaced."""
        rows, wheres = self.description.rows, self.description.wheres
        admitting = (number for number in (range(len(rows)) if row is None else [row]) if rows[number].admits(case))
        if (first := next(admitting, None)) is None:
            return False
        if first not in wheres or not self._asks_where:
            return True
        latest, answer = self._latest, self._ask_where(case, row)
        if not isinstance(answer, Fault):
            return answer
        self.discard()
        again = self._ask_where(case, row)
        if isinstance(again, Fault):
            self.discard()
            self._asks_where = False  # each trial still asks, and so a case that kills it fails like any other
            self._note_mishap(Mishap("in `where`", again, f"a fresh backend does the same for {case}", {(case,)}))
            return True
        self._note_between_cases(answer, latest)
        return again

    def _ask_where(self, case: Case, row: int | None) -> bool | Fault:
        process = self._running()
        try:
            return bool(self._request(process, "admits", (case, row), max(self.timeout, _LEAST_PATIENCE)))
        except Died as died:
            return Fault(died.kind, str(died), printed=process.printed())
        except Overdue as overdue:
            raise self._lost(process, f"stopped in `where`: {overdue}") from None

    def _note_between_cases(self, fault: Fault, latest: Case | None) -> None:
        note = f"an earlier call may have damaged the process. The last case was {latest}"
        self._note_mishap(Mishap("between cases", fault, note if latest else "it had run no case yet"))

    def _note_mishap(self, mishap: Mishap) -> None:
        self._require_blameless_machine(mishap.fault)
        self.mishaps.add(mishap)

    def _require_blameless_machine(self, fault: Fault) -> None:
        require_blameless_machine(fault, {**os.environ, **self.target.all_variables}.get("TMPDIR") or None)

    @property
    def batch(self) -> int:
        """How many cases are worth preparing at once. It is 1 for a backend that gains nothing from that."""
        return self.description.batch if self._asks_where else 1

    def prepare(self, cases: Iterable[Case]) -> None:
        """Has the backend compile the first `batch` of these, or start on them. They need not all be run afterwards.

        The worker is then no longer fresh, and a restart undoes it. May raise `OutOfTime`.
        """
        self.prepare_steps((case,) for case in cases)

    def prepare_steps(self, work: Iterable[Steps]) -> None:
        """The same for sequences, of which each step counts as a case."""
        if self.batch > 1:
            self._prepared = set(self._prepare(self._one_batch(work), hurry=False))

    def ahead(self, work: Iterable[Steps], order: Callable[[Steps], Any] = len) -> Iterator[Steps]:
        """The same work, each prepared by the time that it comes out. One batch after another, each in this order."""
        rest = iter(work)
        while batch := sorted(islice(rest, self.batch), key=order):
            for position, steps in enumerate(batch):
                if self.batch > 1 and not self.is_prepared(steps):
                    self.prepare_steps(batch[position:])
                yield steps

    def is_prepared(self, steps: Steps) -> bool:
        """Or there is nothing to prepare."""
        return steps in self._prepared or not steps or not all(map(self.admits, steps))

    def _one_batch(self, work: Iterable[Steps]) -> list[Steps]:
        batch, cases = list[Steps](), set[Case]()
        for steps in (steps for steps in work if all(map(self.admits, steps))):
            cases.update(steps)
            if batch and len(cases) > self.batch:
                break
            batch.append(steps)
        return batch if self._asks_where else []

    def _prepare(self, work: list[Steps], hurry: bool) -> list[Steps]:
        """Those that it took. A batch that fails is halved, now and in later calls, until `run` meets any culprit."""
        while True:
            if suspects := list(takewhile(self._suspects.__contains__, work)):
                work, hurry = suspects[: len(suspects) // 2], True
            if not work:
                return []
            if taken := self._expect(work, hurry and bool(self._batch_pace)):
                return work[:taken]
            self._suspects = set(work)

    def _expect(self, work: list[Steps], hurry: bool) -> int:
        """How many the backend took: none if it failed."""
        began = time.monotonic()
        reply = self._send_batch(work, hurry)
        if not isinstance(reply, Fault):
            self.mishaps.note_prepared(work, time.monotonic() - began)
            return reply
        if reply.kind in FATAL:
            self.discard()
        is_timeout = reply.kind == "timeout"
        if not (is_timeout and hurry):  # which proves nothing
            count, took = sum(map(len, work)), time.monotonic() - began
            note = f"no single case repeated it. The batch had {count}, from {work[0][0]}"
            self._note_mishap(
                Mishap("in a batch", reply, note, set(work), _SLOW_BATCH * took if is_timeout else math.inf)
            )
        return 0

    def _send_batch(self, work: list[Steps], hurry: bool) -> int | Fault:
        process, began, is_cold = self._running(), time.monotonic(), "prepare" not in self._warm
        if self._seconds < 0:
            raise OutOfTime
        scale = 1 + sum(map(len, work)) / _CASES_PER_TIMEOUT
        timeout = min(self.timeout, self._batch_pace.hung_after(is_cold=is_cold) if hurry else math.inf)
        self.is_fresh = False
        process.forget_printed()
        try:
            reply: int | Fault = self._request(process, "prepare", (work,), scale * timeout)
        except Died as died:
            reply = Fault(died.kind, str(died))
        except Overdue as overdue:
            self.kill()
            if overdue.seconds > scale * self._batch_pace.suspect_after(is_cold=is_cold):
                raise self._may_hang(overdue, f"a batch that begins with {work[0][0]}") from None
            raise OutOfTime("in the middle of a batch, so the backend's teardown did not run") from None
        if isinstance(reply, Fault):
            return replace(reply, printed=process.printed())
        self._batch_pace.note((time.monotonic() - began) / scale, is_cold=is_cold)
        self._warm.add("prepare")
        return reply

    def run(
        self,
        steps: Steps,
        *,
        explained: bool = False,
        only_call: int | None = None,
        hurry: bool = False,
        ignoring: Collection[str] = (),
        is_edit: bool = False,
    ) -> Outcome:
        """With `hurry`, a call that takes far longer than any case so far already counts as a hang.

        Damage of the kinds in `ignoring` does not count. A known kind of failure is given only if it hides no other.
        A case that the suite has edited is excluded if the op's reference cannot take it.
        """
        if self.batch > 1 and only_call is None and not self.is_prepared(steps):
            self._prepared.update(self._prepare([steps], hurry))
        try:
            outcome = self._look_past_known(Order(steps, explained, only_call, ignoring), hurry)
        except UnfitReference:
            if not is_edit:
                raise
            return Outcome("excluded")
        finally:
            self._prepared.discard(steps)
        if fault := outcome.fault:
            self._require_blameless_machine(fault)
            if not (hurry and fault.kind == "timeout"):
                self.on_fault(steps[: fault.step + 1], fault)
        if outcome.status == "passed" and self._canary is None and not ignoring:
            self._canary = steps[:1]
        return outcome

    def _look_past_known(self, order: Order, hurry: bool) -> Outcome:
        outcome = self._finished(order, hurry)
        fault = outcome.fault
        if fault is None or fault.kind in FATAL or order.ignoring:
            return outcome
        known = set(map(symptom, self.known_kinds(order.steps[fault.step], fault))).difference(FATAL)
        if symptom(fault.kind) not in known:
            return outcome
        if symptom(fault.kind) == "wrong_value":
            known.add("unwritten")  # which would have come first, had there been any
        beyond = self._finished(order._replace(steps=order.steps[: fault.step + 1], ignoring=known), hurry)
        return beyond if beyond.fault and symptom(beyond.fault.kind) not in known else outcome

    def _finished(self, order: Order, hurry: bool) -> Outcome:
        outcome = self._run(order, hurry)
        if outcome.status == "unfinished":
            raise OutOfTime
        if not self.is_fresh:
            self._latest = order.steps[outcome.fault.step if outcome.fault else -1]
        return outcome

    def _run(self, order: Order, hurry: bool) -> Outcome:
        outcome = self._attempt(order, hurry, self._protects)
        fault = outcome.fault
        if fault is None or fault.call not in SIDES:
            return outcome
        if fault.kind == "crash" and self._protects:
            # On open fences, a touch tells which tensor it was, and a crash with another cause comes again.
            try:
                second = self._attempt(order, hurry, protects=False)
            except OutOfTime:
                second = outcome
            if second.fault and second.fault.kind == "out_of_bounds":
                self._protects = False  # they find the same, and spare each further case of this bug a new worker
                return second
            if not second.fault and not touches_show():
                fault = Fault("out_of_bounds", touch_in_words("a tensor's", fault.call), fault.step, fault.call)
            self.discard()
        return replace(outcome, fault=replace(fault, call=0, details=(pass_in_words(fault.call),)))

    def _attempt(self, order: Order, hurry: bool, protects: bool) -> Outcome:
        steps, process, began = order.steps, self._running(), time.monotonic()
        kernels = {(case.op.name, case.dtype) for case in steps}
        scale, is_cold = 1 + max(case._largest() for case in steps) // ELEMENTS_PER_TIMEOUT, not kernels <= self._warm
        hurried = self._pace.hung_after(is_cold=is_cold)
        if steps not in self._prepared:  # or it may have run, and printed, before its turn
            hurried = max(hurried, self._batch_pace.hung_after(is_cold=True))  # it may have to be compiled first
            process.forget_printed()
        timeout = scale * min(self.timeout, hurried if hurry else math.inf)
        self.is_fresh = False
        try:
            outcome: Outcome = self._request(process, "run", (*order, self._seconds, protects), timeout)
        except Died as died:
            step, call, is_in_backend = process.position()
            if self._latest and not process.has_begun:
                self._note_between_cases(Fault(died.kind, str(died), printed=process.printed()), self._latest)
                self.discard()
                return self._attempt(order, hurry, protects)
            if died.may_lack_memory and (not is_in_backend or steps[step]._is_past_32_bits):
                self.discard()
                return Outcome("no_memory", reason=str(died), declined_step=step)
            outcome = Outcome("failed", Fault(died.kind, str(died), step, call, () if is_in_backend else (_OUTSIDE,)))
        except Overdue as overdue:
            step, _, is_in_backend = process.position()
            self.kill()
            if is_in_backend and overdue.seconds > scale * self._pace.suspect_after(is_cold=is_cold):
                raise self._may_hang(overdue, str(steps[step])) from None
            raise OutOfTime("in the middle of a call, so the backend's teardown did not run") from None
        else:
            self._pace.note((time.monotonic() - began) / scale / (1 if is_cold else len(steps)), is_cold=is_cold)
            if outcome.status in ("passed", "failed"):  # one that is declined has warmed nothing up
                self._warm |= kernels
        if fault := outcome.fault:
            outcome = replace(outcome, fault=replace(fault, printed=process.printed()))
            if fault.kind in FATAL or (fault.kind == "error" and not self._still_works(process, timeout)):
                self.discard()
        return outcome

    def _may_hang(self, overdue: Overdue, work: str) -> BadInput:
        advice = "To tell, give it more --time than --timeout"
        return BadInput(f"backend {self.target} may hang: {overdue}, in {work}. {advice}")

    @property
    def _seconds(self) -> float:
        """In which calls of the backend may still begin."""
        return self.deadline + _LAST_CALL - time.monotonic()

    def _request(self, process: Process, method: str, arguments: tuple[Any, ...], timeout: float) -> Any:
        return process.request((method, arguments), timeout, self.deadline + _LAST_ANSWER)

    def _still_works(self, process: Process, timeout: float) -> bool:
        """After an exception: a backend that has lost its device would go on to fail every case."""
        if self._canary is None:
            return True
        try:
            return not self._request(process, "run", (*Order(self._canary, only_call=0), math.inf), timeout).fault
        except (Died, Overdue):
            return False

    def call(self, method: str, *arguments: Any, timeout: float = SETUP_SECONDS) -> Any:
        """Calls a method of the worker's `Host`."""
        process = self._running()
        process.forget_printed()
        try:
            return self._request(process, method, arguments, timeout)
        except (Died, Overdue) as error:
            raise self._lost(process, f"stopped in {method}: {error}") from None

    def refresh(self) -> None:
        """Makes sure that the next case meets a backend with no history. See `discard`."""
        if not self.is_fresh:
            self.discard()

    def discard(self) -> None:
        """Gives up the backend as it is, and the next request starts another.

        Its teardown never runs, so a run that might still pass must use `retire` instead.
        """
        self._is_open, self.is_fresh = False, True
        self._prepared, self._warm, self._latest = set(), set(), None
        self.generation += 1

    def retire(self) -> Fault | None:
        """Shuts the backend down in good order. Damage to the heap often shows only now."""
        try:
            fault = self._shut_down(self._process) if self._process and self._is_open else None
        finally:
            self.discard()
        if fault:
            self._require_blameless_machine(fault)
        return fault

    def close(self) -> Fault | None:
        """Retires the backend, and leaves no process behind. Gives any fault that no outcome has had."""
        try:
            return self.retire() or next((mishap.fault for mishap in self.mishaps.take_unexplained()), None)
        finally:
            self.kill()

    def kill(self) -> None:
        self.discard()
        self._end_process()

    def _end_process(self) -> None:
        if self._process:
            self._process.kill()
        self._process = None

    def _shut_down(self, process: Process) -> Fault | None:
        patience, stop = max(self.timeout, _LEAST_PATIENCE), self.deadline + _LAST_SHUTDOWN
        process.forget_printed()
        try:
            if error := process.request(("close", ()), patience, stop):
                return Fault("error", f"teardown raised {error}", printed=process.printed())
            ending = process.ending(patience, stop)
        except Died as died:
            return Fault(died.kind, f"at shutdown: {died}", printed=process.printed())
        except Overdue as overdue:
            raise self._lost(process, f"did not shut down: {overdue}") from None
        return Fault("crash", f"at shutdown the worker {ending}", printed=process.printed()) if ending else None

    def _running(self) -> Process:
        if not self._is_open:
            if self._seconds < 0:
                raise OutOfTime
            self._start()
        assert self._process
        return self._process

    def _start(self) -> Description:
        stop = self.deadline + _LAST_ANSWER
        if not (self._process and self._process.revive(stop)):
            self._end_process()
            self._process = start(self.target, stop)
        try:
            arguments = self.target, self._strict, self._size_limit
            description: Description = self._request(self._process, OPEN, arguments, SETUP_SECONDS)
        except (Died, Overdue) as error:
            if isinstance(error, Overdue) and self.generation:  # it has started before, and only lacks the time
                self.kill()
                raise OutOfTime from None
            raise self._lost(self._process, f"failed to start: {error}") from None
        except BaseException:
            self.kill()
            raise
        self._is_open = True
        return description

    def _lost(self, process: Process, what: str) -> BadInput:
        message = f"backend {self.target} {what}\n{process.printed()}".strip()
        self.kill()
        return BadInput(message)


def identify_in_worker(target: Target, deadline: float) -> Identity:
    """Imports the backend in a process of its own. Raises `Unavailable` or `BadInput`."""
    stop = deadline + _LAST_ANSWER
    process = start(target, stop)
    try:
        identity: Identity = process.request((IDENTIFY, (target,)), SETUP_SECONDS, stop)
    except (Died, Overdue) as error:
        raise BadInput(f"backend {target} failed to import: {error}\n{process.printed()}".strip()) from None
    finally:
        process.kill()
    return identity
