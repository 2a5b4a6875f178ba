"""A backend in a process of its own, where a crash or a hang is only a failure."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from heapq import nlargest
from typing import Any

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.fences import EXTRA_PASSES, SIDES, pass_in_words, touch_in_words
from tensor_conformance._check.outcome import STRAY_READ, TOO_SLOW, Fault, Outcome
from tensor_conformance._check.pages import touches_show
from tensor_conformance._check.sites import may_come_of_damage
from tensor_conformance._host.worker.allocator import checking_variables
from tensor_conformance._host.worker.host import Description, Order
from tensor_conformance._host.worker.identity import Identity
from tensor_conformance._host.worker.last_words import with_last_words
from tensor_conformance._host.worker.process import SETUP_SECONDS, Died, Overdue, Process, start
from tensor_conformance._host.worker.serve import IDENTIFY, OPEN
from tensor_conformance._host.worker.spares import Spares
from tensor_conformance._host.worker.target import Target
from tensor_conformance._host.worker.worker import ELEMENTS_PER_TIMEOUT, TIMEOUTS_FOR_A_DENSE_CASE, OutOfTime, Worker
from tensor_conformance._model.backend import Unavailable
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import elements_held, is_dense

# Seconds, however short the timeout, for a `where` or to shut down: either may import, or be under a memory checker.
_LEAST_PATIENCE = 5
_CASES_PER_TIMEOUT = 10  # so many in a batch add the timeout once more: together they cost far less than each alone
_LAST_ANSWER, _LAST_SHUTDOWN = 3, 6  # seconds past a deadline, for the call in hand and for shutting down
_OUTSIDE = "that was outside any call of the backend: from damage that a call did, or in any `where` function"
_LEAST_SECONDS = 1.0  # before any call counts as a hang
_MARGIN, _NARROW_MARGIN = 5, 2  # times the slowest so far


class IsolatedWorker(Worker):
    """It takes the keywords of `Worker`."""

    def __init__(self, target: Target, **keywords: Any) -> None:
        self._process: Process | None = None
        self._spares: Spares | None = None
        self._spare_cores = 0
        self._is_open = False  # whether the process has a live backend
        self._protects = True  # whether a touch of a fence of `overread` kills the worker
        self._canary: Steps | None = None  # a case that has passed
        self._pace, self._batch_pace = Pace(), Pace()
        self._warm: set[object] = set()  # the kinds of work that this process has done
        super().__init__(target, **keywords)

    def _run(self, orders: Sequence[Order], hurry: bool) -> list[Outcome]:
        *passes, outcome = self._attempt(orders, hurry, self._protects)
        order = orders[len(passes)]
        outcome = self._put_down_to_its_pass(order, outcome, hurry)
        if self._is_open and outcome.status in ("passed", "failed"):
            outcome = self._unless_shutdown_shows_damage(order, outcome)
        return [*passes, outcome]

    def _unless_shutdown_shows_damage(self, order: Order, outcome: Outcome) -> Outcome:
        fault = self.retire() if self.shuts_down_after(order.steps) else None
        if fault is None or not may_come_of_damage(fault):
            return outcome
        step = outcome.fault.step if outcome.fault else len(order.steps) - 1
        return Outcome("failed", replace(fault, step=step, is_delayed=True))

    def check_heap(self, is_wanted: bool = True) -> bool:
        if is_wanted == self.checks_heap:
            return True
        if is_wanted and self._checking_variables() is None:
            return False
        self.retire()
        self.kill()
        self.checks_heap = is_wanted
        try:
            self._running()
        except (BadInput, Unavailable):  # a program that was built with a sanitizer takes no other allocator
            if not is_wanted:
                raise
            self.checks_heap = False
        return is_wanted == self.checks_heap

    def _checking_variables(self) -> dict[str, str] | None:
        return checking_variables({**os.environ, **self.target.all_variables})

    def _as_printed(self, fault: Fault, process: Process, *, or_earlier_report: bool = False) -> Fault:
        fault = with_last_words(fault, process.printed(or_earlier_report=or_earlier_report))
        return replace(fault, is_heap_checked=self.checks_heap and may_come_of_damage(fault))

    def _at_shutdown(self, fault: Fault, process: Process) -> Fault:
        """A checker such as valgrind reports as it goes, and fails only now."""
        return self._as_printed(fault, process, or_earlier_report=True)

    def _put_down_to_its_pass(self, order: Order, outcome: Outcome, hurry: bool) -> Outcome:
        """A death in a pass of `overread` says so."""
        fault = outcome.fault
        if fault and fault.damages_the_heap:  # of which such a pass is only a later call
            details = tuple(line for line in fault.details if line not in map(pass_in_words, EXTRA_PASSES))
            is_delayed = bool(fault.call) or details != fault.details
            fault = replace(fault, call=max(fault.call, 0), details=details, is_delayed=is_delayed)
            return replace(outcome, fault=fault)
        if fault and fault.loses_the_device and STRAY_READ in fault.particulars:
            self._protects = False  # from now on a device fences each tensor alone, and so names it
        if fault is None or fault.call not in EXTRA_PASSES:
            return outcome
        if fault.kind == "crash" and self._protects and fault.call in SIDES:
            # On open fences, a touch tells which tensor it was, and a crash with another cause comes again.
            try:
                (second,) = self._attempt([order], hurry, protects=False)
            except OutOfTime:
                second = outcome
            if second.fault and second.fault.kind == "out_of_bounds":
                self._protects = False  # they find the same, and spare each further case of this bug a new worker
                return second
            if not second.fault and not touches_show():
                fault = Fault("out_of_bounds", touch_in_words("a tensor's", fault.call), fault.step, fault.call)
            self.discard()
        return replace(outcome, fault=replace(fault, call=0, details=(pass_in_words(fault.call),)))

    def _attempt(self, orders: Sequence[Order], hurry: bool, protects: bool) -> list[Outcome]:
        """Several orders are all for small cases, so the first stands for them in the timeout."""
        process, began = self._running(), time.monotonic()
        scale = 1 + max(map(elements_held, orders[0].steps)) // ELEMENTS_PER_TIMEOUT
        is_cold = not _kernels_in(orders) <= self._warm
        hurried = self._pace.hung_after(is_cold=is_cold)
        if not self._prepared or orders[0].steps not in self._prepared:  # or it may have printed before its turn
            hurried = max(hurried, self._batch_pace.hung_after(is_cold=True))  # it may have to be compiled first
            process.forget_printed()
        timeout = scale * min(self.timeout, hurried if hurry else math.inf)
        # Nobody can say how long such a case should take, so one that was not asked for is only given up.
        is_optional = is_dense(orders[0].steps[-1]) and not any(row._states_32_bits for row in self.description.rows)
        timeout = TIMEOUTS_FOR_A_DENSE_CASE * self.timeout if is_optional else timeout
        self.is_fresh = False
        try:
            outcomes: list[Outcome] = self._request(process, "run", (orders, self._seconds, protects), timeout)
        except Died as died:
            if self.life and not process.has_begun:
                self._note_between_cases(self._as_printed(Fault(died.kind, str(died)), process), self.life)
                self.discard()
                return self._attempt(orders, hurry, protects)
            number, step, call, is_in_backend = process.position()
            # The earlier ones passed. The paths that they reached are lost with the worker.
            outcomes = [Outcome("passed")] * number
            if is_optional and died.kind == "timeout":
                self.discard()
                return [*outcomes, Outcome("no_memory", reason=TOO_SLOW, declined_step=step)]
            if died.may_lack_memory and (not is_in_backend or orders[number].steps[step]._is_past_32_bits):
                self.discard()
                return [*outcomes, Outcome("no_memory", reason=str(died), declined_step=step)]
            details = () if is_in_backend else (_OUTSIDE,)
            outcomes.append(Outcome("failed", Fault(died.kind, str(died), step, call, details)))
        except Overdue as overdue:
            number, step, _, is_in_backend = process.position()
            self.kill()
            if is_in_backend and overdue.seconds > scale * self._pace.suspect_after(is_cold=is_cold):
                raise self._may_hang(overdue, str(orders[number].steps[step])) from None
            raise OutOfTime("in the middle of a call, so the backend's teardown did not run") from None
        else:
            self._note_answers(orders, outcomes, (time.monotonic() - began) / scale, is_cold=is_cold)
        self.has_printed = process.has_printed
        if fault := outcomes[-1].fault:
            outcomes[-1] = replace(outcomes[-1], fault=self._as_printed(fault, process))
            if fault.ends_the_worker or (fault.kind == "error" and not self._still_works(process, timeout)):
                self.discard()
        return outcomes

    def _note_answers(self, orders: Sequence[Order], outcomes: list[Outcome], seconds: float, *, is_cold: bool) -> None:
        # The last took the time, if any did: the exchange ends after a slow one.
        self._pace.note(seconds / (1 if is_cold else len(orders[len(outcomes) - 1].steps)), is_cold=is_cold)
        ran = [order for order, o in zip(orders, outcomes, strict=False) if o.status in ("passed", "failed")]
        if is_cold:
            self._warm |= _kernels_in(ran)  # one that is declined has warmed nothing up
        if outcomes[0].status == "passed" and self._canary is None and not orders[0].ignoring:
            self._canary = orders[0].steps[:1]

    def _still_works(self, process: Process, timeout: float) -> bool:
        """Whether a case that passed still does. A backend that has lost its device would go on to fail every case."""
        if self._canary is None:
            return True
        try:
            return not self._request(process, "run", ([Order(self._canary, only_call=0)], math.inf), timeout)[0].fault
        except (Died, Overdue):
            return False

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
            return self._as_printed(reply, process)
        self._batch_pace.note((time.monotonic() - began) / scale, is_cold=is_cold)
        self._warm.add("prepare")
        return reply

    def _may_hang(self, overdue: Overdue, work: str) -> BadInput:
        advice = "To tell, give it more --time than --timeout"
        return BadInput(f"backend {self.target} may hang: {overdue}, in {work}. {advice}")

    def _ask_where(self, case: Case, row: int | None) -> bool | Fault:
        process = self._running()
        try:
            return bool(self._request(process, "admits", (case, row), max(self.timeout, _LEAST_PATIENCE)))
        except Died as died:
            return self._as_printed(Fault(died.kind, str(died)), process)
        except Overdue as overdue:
            raise self._lost(process, f"stopped in `where`: {overdue}") from None

    def call(self, method: str, *arguments: Any, timeout: float = SETUP_SECONDS) -> Any:
        process = self._running()
        process.forget_printed()
        try:
            return self._request(process, method, arguments, timeout)
        except (Died, Overdue) as error:
            raise self._lost(process, f"stopped in {method}: {error}") from None

    def _request(self, process: Process, method: str, arguments: tuple[Any, ...], timeout: float) -> Any:
        meanwhile, self._meanwhile = self._meanwhile if method == "run" else None, None
        return process.request((method, arguments), timeout, self.deadline + _LAST_ANSWER, meanwhile)

    def discard(self) -> None:
        self._is_open, self._warm = False, set()
        super().discard()

    def retire(self) -> Fault | None:
        try:
            fault = self._shut_down(self._process) if self._process and self._is_open else None
        finally:
            self.discard()
        if fault:
            self._require_blameless_machine(fault)
        return fault

    def _shut_down(self, process: Process) -> Fault | None:
        patience, stop = max(self.timeout, _LEAST_PATIENCE), self.deadline + _LAST_SHUTDOWN
        process.forget_printed()
        try:
            if error := process.request(("close", ()), patience, stop):
                return self._at_shutdown(error, process)
            ending = process.ending(patience, stop)
        except Died as died:
            return self._at_shutdown(Fault(died.kind, f"at shutdown: {died}"), process)
        except Overdue as overdue:
            raise self._lost(process, f"did not shut down: {overdue}") from None
        return self._at_shutdown(Fault("crash", f"at shutdown the worker {ending}"), process) if ending else None

    def kill(self) -> None:
        self.discard()
        self._end_process()
        if self._spares:
            self._spares.close()
        self._spares = None

    def _end_process(self) -> None:
        if self._process:
            self._process.kill()
        self._process = None

    def _running(self) -> Process:
        if not self._is_open:
            if self._seconds < 0:
                raise OutOfTime
            self._start()
        assert self._process
        return self._process

    def _start(self) -> Description:
        stop = self.deadline + _LAST_ANSWER
        if self._process and self._take_a_spare(self._process, stop):
            return self.description
        if not (self._process and self._process.revive(stop, self.description.preload)):
            self._end_process()
            self._process = start(self.target, stop, self._checking_variables() if self.checks_heap else None)
        try:
            description: Description = self._request(self._process, OPEN, self._arguments, SETUP_SECONDS)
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

    def keep_spares(self, cores: int) -> None:
        self._spare_cores = cores
        if (count := min(self.description.spares, cores)) and not self.checks_heap and not self._spares:
            self._spares = Spares(self.target, self._arguments, self.description.preload, count)

    @property
    def _arguments(self) -> tuple[Any, ...]:
        return self.target, self._strict, self._size_limit, self._knobs

    def _take_a_spare(self, used: Process, stop: float) -> bool:
        self.keep_spares(self._spare_cores)
        if not self._spares:
            return False
        self._process = self._spares.in_place_of(used, stop)
        self._is_open = self._process is not None
        if not self._is_open and time.monotonic() > stop:
            raise OutOfTime
        return self._is_open

    def _lost(self, process: Process, what: str) -> BadInput:
        message = f"backend {self.target} {what}\n{process.printed()}".strip()
        self.kill()
        return BadInput(message)


def _kernels_in(orders: Sequence[Order]) -> set[object]:
    return {(case.op.name, case.dtype) for order in orders for case in order.steps}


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


class Pace:
    """Tells a call that is likely to hang from one that is only slow, before its whole timeout has passed.

    The first work of its kind in a process is *cold*: it may import or compile, and says nothing of later work.
    """

    def __init__(self) -> None:
        self._slowest_cold = 0.0
        self._slowest_warm: list[float] = []  # two, so that one stall excuses no later call

    def note(self, seconds: float, *, is_cold: bool) -> None:
        if is_cold:
            self._slowest_cold = max(self._slowest_cold, seconds)
        else:
            self._slowest_warm = nlargest(2, [*self._slowest_warm, seconds])

    def hung_after(self, *, is_cold: bool) -> float:
        """In a hurry, a call that takes these seconds counts as a hang."""
        return self._limit(_MARGIN * max(self._slowest_warm, default=self._slowest_cold), is_cold)

    def suspect_after(self, *, is_cold: bool) -> float:
        """A call that is cut off after these seconds may be a hang, so the run cannot pass."""
        return self._limit(_NARROW_MARGIN * min(self._slowest_warm, default=self._slowest_cold), is_cold)

    def _limit(self, when_warm: float, is_cold: bool) -> float:
        return max(_LEAST_SECONDS, when_warm, _NARROW_MARGIN * self._slowest_cold if is_cold else 0)
