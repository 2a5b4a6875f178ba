"""A backend that can be asked to run cases, and that comes back after it dies."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

from tensor_conformance._case import Case, Steps
from tensor_conformance._engine.fences import SIDES, pass_in_words, touch_in_words
from tensor_conformance._engine.outcome import FATAL, Fault, Outcome
from tensor_conformance._engine.pages import touches_show
from tensor_conformance._errors import BadInput
from tensor_conformance._worker.host import Description
from tensor_conformance._worker.identity import Identity
from tensor_conformance._worker.process import SETUP_SECONDS, Died, Overdue, Process, start
from tensor_conformance._worker.serve import IDENTIFY, OPEN
from tensor_conformance._worker.target import Target

ELEMENTS_PER_TIMEOUT = 1 << 20  # each of these adds the timeout once more
# In a hurry, a call counts as hung at this many times the slowest case so far, and never sooner than the least.
_HURRY_FACTOR, _LEAST_TIMEOUT = 5, 1.0
_LEAST_SHUTDOWN_SECONDS = 5  # however short the timeout: an interpreter has to exit, perhaps under a memory checker
_CASES_PER_TIMEOUT = 10  # so many in a batch add the timeout once more: together they cost far less than each alone
# Seconds past a deadline. The case in hand and its diagnosis may still begin calls until the first, the call in hand
# may run until the second, and shutting down may take until the third.
_LAST_CALL, _LAST_ANSWER, _LAST_SHUTDOWN = 2, 3, 6


class OutOfTime(Exception):
    """The deadline passed in the middle of a case. The message is empty unless there is more to say than that."""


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
        self._slowest = self._slowest_batch = 0.0  # seconds to run a case, and to prepare some
        self._prepared: set[Steps] = set()  # and not yet run
        self._suspects: set[Steps] = set()  # the latest batch that failed
        self.is_fresh = True  # no case has run since it started
        self.generation = 0  # counts restarts
        self.description = self._start()

    def admits(self, case: Case) -> bool:
        if not any(row.admits(case) for row in self.description.rows):
            return False
        return not self.description.has_where or bool(self.call("admits", case))

    @property
    def batch(self) -> int:
        """How many cases are worth preparing at once. It is 1 for a backend that gains nothing from that."""
        return self.description.batch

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
        return batch

    def _prepare(self, work: list[Steps], hurry: bool) -> list[Steps]:
        """Those that it took. A batch that fails is halved, now and in later calls, until `run` meets the culprit."""
        while True:
            if suspects := list(takewhile(self._suspects.__contains__, work)):
                work, hurry = suspects[: len(suspects) // 2], True
            if not work:
                return []
            if taken := self._expect(work, hurry and self._slowest_batch > 0):
                return work[:taken]
            self._suspects = set(work)

    def _expect(self, work: list[Steps], hurry: bool) -> int:
        """How many the backend took: none if it failed."""
        timeout = self._hurried(is_prepared=False) if hurry else self.timeout
        timeout *= 1 + sum(map(len, work)) / _CASES_PER_TIMEOUT
        process, began = self._running(), time.monotonic()
        if self._seconds < 0:
            raise OutOfTime
        self.is_fresh = False
        process.forget_printed()
        try:
            taken: int = self._request(process, "prepare", (work,), timeout)
        except Died:
            self.discard()
            return 0
        except Overdue:
            self.kill()
            raise OutOfTime("in the middle of a batch, so the backend's teardown did not run") from None
        self._slowest_batch = max(self._slowest_batch, time.monotonic() - began)
        return taken

    def _hurried(self, *, is_prepared: bool) -> float:
        """The timeout in a hurry. A case that is not prepared may have to be compiled first."""
        slowest = self._slowest if is_prepared else max(self._slowest, self._slowest_batch)
        return min(self.timeout, max(_LEAST_TIMEOUT, _HURRY_FACTOR * slowest))

    def run(
        self, steps: Steps, *, explained: bool = False, only_call: int | None = None, hurry: bool = False
    ) -> Outcome:
        """With `hurry`, a call that takes far longer than any case so far already counts as a hang."""
        if self.batch > 1 and only_call is None and not self.is_prepared(steps):
            self._prepared.update(self._prepare([steps], hurry))
        try:
            outcome = self._run(steps, explained, only_call, hurry)
        finally:
            self._prepared.discard(steps)
        if outcome.status == "unfinished":
            raise OutOfTime
        if outcome.status == "passed" and self._canary is None:
            self._canary = steps[:1]
        return outcome

    def _run(self, steps: Steps, explained: bool, only_call: int | None, hurry: bool) -> Outcome:
        outcome = self._attempt(steps, explained, only_call, hurry, self._protects)
        fault = outcome.fault
        if fault is None or fault.call not in SIDES:
            return outcome
        if fault.kind == "crash" and self._protects:
            # On open fences, a touch tells which tensor it was, and a crash with another cause comes again.
            second = self._attempt(steps, explained, only_call, hurry, protects=False)
            if second.fault and second.fault.kind == "out_of_bounds":
                self._protects = False  # they find the same, and spare each further case of this bug a new worker
                return second
            if not second.fault and not touches_show():
                fault = Fault("out_of_bounds", touch_in_words("a tensor's", fault.call), fault.step, fault.call)
            self.discard()
        return replace(outcome, fault=replace(fault, call=0, details=(pass_in_words(fault.call),)))

    def _attempt(self, steps: Steps, explained: bool, only_call: int | None, hurry: bool, protects: bool) -> Outcome:
        scale = 1 + max(case._largest() for case in steps) // ELEMENTS_PER_TIMEOUT
        hurried = scale * self._hurried(is_prepared=steps in self._prepared)
        timeout = hurried if hurry else scale * self.timeout
        process, began = self._running(), time.monotonic()
        self.is_fresh = False
        if steps not in self._prepared:  # or it may have run, and printed, before its turn
            process.forget_printed()
        try:
            arguments = steps, explained, only_call, self._seconds, protects
            outcome: Outcome = self._request(process, "run", arguments, timeout)
            self._slowest = max(self._slowest, (time.monotonic() - began) / len(steps))
        except Died as died:
            step, call, is_in_backend = process.position()
            if died.may_lack_memory and (not is_in_backend or steps[step]._is_past_32_bits):
                self.discard()
                return Outcome("no_memory", reason=str(died), declined_step=step)
            outcome = Outcome("failed", Fault(died.kind, str(died), step, call))
        except Overdue as overdue:
            step, _, is_in_backend = process.position()
            self.kill()
            if is_in_backend and overdue.seconds > hurried:
                advice = "To tell, give it more --time than --timeout"
                raise BadInput(f"backend {self.target} may hang: {overdue}, in {steps[step]}. {advice}") from None
            raise OutOfTime("in the middle of a call, so the backend's teardown did not run") from None
        if fault := outcome.fault:
            outcome = replace(outcome, fault=replace(fault, printed=process.printed()))
            if fault.kind in FATAL or (fault.kind == "error" and not self._still_works(process, timeout)):
                self.discard()
        return outcome

    @property
    def _seconds(self) -> float:
        """In which calls of the backend may still begin."""
        return self.deadline + _LAST_CALL - time.monotonic()

    def _request(self, process: Process, method: str, arguments: tuple[Any, ...], timeout: float) -> Any:
        return process.request((method, arguments), timeout, self.deadline + _LAST_ANSWER)

    def _still_works(self, process: Process, timeout: float) -> bool:
        """After an exception: a backend that has lost its device would go on to fail every case."""
        try:
            return (
                not self._canary or not self._request(process, "run", (self._canary, False, 0, math.inf), timeout).fault
            )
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
        self._prepared = set()
        self.generation += 1

    def retire(self) -> Fault | None:
        """Shuts the backend down in good order. Damage to the heap often shows only now."""
        try:
            return self._shut_down(self._process) if self._process and self._is_open else None
        finally:
            self.discard()

    def close(self) -> Fault | None:
        """Retires the backend, and leaves no process behind."""
        try:
            return self.retire()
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
        patience, stop = max(self.timeout, _LEAST_SHUTDOWN_SECONDS), self.deadline + _LAST_SHUTDOWN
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
