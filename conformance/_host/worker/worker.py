"""A backend that can be asked to run cases, and that comes back after it dies.

This is what holds wherever the backend lives: in a process of its own (`isolated`), or in ours (`in_process`).
"""

import math
import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, takewhile
from typing import Any

from tensor_conformance._basics.errors import BadInput, UnfitReference
from tensor_conformance._check.outcome import FATAL, Fault, Outcome, symptom
from tensor_conformance._host.worker.compile_times import CompileTimes
from tensor_conformance._host.worker.host import Description, Knobs, Order
from tensor_conformance._host.worker.mishaps import BETWEEN_CASES, Mishap, Mishaps
from tensor_conformance._host.worker.process import SETUP_SECONDS
from tensor_conformance._host.worker.scratch import require_blameless_machine
from tensor_conformance._host.worker.target import Target
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.programs import programs_in

ELEMENTS_PER_TIMEOUT = 1 << 20  # each of these adds the timeout once more
TIMEOUTS_FOR_A_DENSE_CASE = 10  # it may have to wait for those of other workers
_REMEMBERED = 20_000  # cases, to run again after a death that one of them may have caused
_SLOW_BATCH = 0.5  # of its timeout. One that timed out was only slow, if its pieces take this long together
_LAST_CALL = 2  # seconds past a deadline in which the case in hand, and its diagnosis, may still begin calls


class OutOfTime(Exception):
    """The deadline passed in the middle of a case. The message is empty unless there is more to say than that."""


class Worker(ABC):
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
        self._has_prepared = False  # so that there is a pace by which to hurry a batch
        self.life: deque[Case] = deque(maxlen=_REMEMBERED)  # the cases that this process has run
        self.last_life: Sequence[Case] = ()  # those of the latest that a case has killed, itself included
        self.checks_heap = False
        # Of steps that may damage a block which the backend keeps, and which is checked only as that is freed.
        self.shuts_down_after: Callable[[Steps], bool] = lambda steps: False
        self._asks_where = True  # until that kills a fresh worker, as it would then again and again
        self.mishaps = Mishaps()
        self.on_fault: Callable[[Steps, Fault], None] = lambda steps, fault: None  # but a hang that was hurried
        # Of a case that has failed in this way: the kinds of failure that are known of it, which may hide others.
        self.known_damage: Callable[[Case, Fault], Collection[str]] = lambda case, fault: ()
        self._prepared: dict[Steps, float] = {}  # and not yet run, each with its part of the time for compiling
        self.compile_times = CompileTimes()
        self._suspects: set[Steps] = set()  # the latest batch that failed
        self.is_fresh = True  # no case has run since it started
        self._meanwhile: Callable[[], None] | None = None
        self.has_printed = False  # in the latest run
        self.generation = 0  # counts restarts
        self._knobs: Knobs = {}
        self.description = self._start()

    def find_knobs(self, cases: Sequence[Case]) -> None:
        """Adds those that the backend comes across in these cases to its rows, in this life and all later ones."""
        try:
            self._knobs, is_alive = self.call("find_knobs", cases, timeout=self.timeout)
        except BadInput:  # it has died, as it will again when one of these cases has its turn
            return
        if is_alive:
            self.call("add_knobs", self._knobs)
        else:
            self.discard()
        self.description = self.call("describe")
        self.is_fresh = not is_alive

    def admits(self, case: Case, row: int | None = None) -> bool:
        """Whether any row does, or else the one at this position. A worker that dies of the question is replaced."""
        rows, wheres = self.description.rows, self.description.wheres
        for first in range(len(rows)) if row is None else [row]:
            if rows[first].admits(case):
                break
        else:
            return False
        if first not in wheres or not self._asks_where:
            return True
        life, answer = self.life, self._ask_where(case, row)
        if not isinstance(answer, Fault):
            return answer
        self.discard()
        again = self._ask_where(case, row)
        if isinstance(again, Fault):
            self.discard()
            self._asks_where = False  # each trial still asks, and so a case that kills it fails like any other
            self._note_mishap(Mishap("in `where`", again, f"a fresh backend does the same for {case}", {(case,)}))
            return True
        self._note_between_cases(answer, life)
        return again

    def _note_between_cases(self, fault: Fault, life: Sequence[Case]) -> None:
        note = "it had run no case yet"
        if life:
            note = f"an earlier call may have damaged the process. The last case was {life[-1]}"
        self._note_mishap(Mishap(BETWEEN_CASES, fault, note, earlier=life))

    def _note_mishap(self, mishap: Mishap) -> None:
        self._require_blameless_machine(mishap.fault)
        self.mishaps.add(mishap)

    def _require_blameless_machine(self, fault: Fault) -> None:
        require_blameless_machine(fault, {**os.environ, **self.target.all_variables}.get("TMPDIR") or None)

    @property
    def batch(self) -> int:
        """How many cases are worth preparing at once. It is 1 for a backend that gains nothing from that."""
        return self.description.batch if self._asks_where else 1

    @property
    def _next_batch(self) -> int:
        """In programs: `batch`, or as many as a compiler has the time for."""
        if not self.description.compiles:
            return self.batch
        return int(min(self.batch, self.compile_times.affordable(self.deadline - time.monotonic(), self.timeout)))

    @property
    def paid_ahead(self) -> float:
        """The seconds that have gone into compiling what has yet to run."""
        return sum(self._prepared.values())

    def prepare(self, cases: Iterable[Case]) -> None:
        """Has the backend compile the first `batch` of these, or start on them. They need not all be run afterwards.

        The worker is then no longer fresh, and a restart undoes it. May raise `OutOfTime`.
        """
        self.prepare_steps((case,) for case in cases)

    def prepare_steps(self, work: Iterable[Steps]) -> None:
        """The same for sequences, of which each step counts as a case unless it has an earlier one's program."""
        if self.batch > 1:
            # A compiler keeps the programs of a few batches.
            self._prepared = dict([*self._prepared.items()][-self.batch :] if self.description.compiles else ())
            self._prepare_timed(self._one_batch(steps for steps in work if steps not in self._prepared), hurry=False)

    def ahead(self, work: Iterable[Steps], order: Callable[[Steps], Any] = len) -> Iterator[Steps]:
        """The same work, each prepared by the time that it comes out. One batch after another, each in this order."""
        rest = iter(work)
        while batch := sorted(islice(rest, self._next_batch), key=order):
            for position, steps in enumerate(batch):
                if self.batch > 1 and not self.is_prepared(steps):
                    self.prepare_steps(batch[position:])
                yield steps

    def is_prepared(self, steps: Steps) -> bool:
        """Whether the backend has compiled these steps, or will never be asked to."""
        return steps in self._prepared or not steps or not all(map(self.admits, steps))

    def _one_batch(self, work: Iterable[Steps]) -> list[Steps]:
        batch, programs, most = list[Steps](), set[Hashable](), self._next_batch
        for steps in work:
            if not all(map(self.admits, steps)):
                continue
            programs |= programs_in(steps)
            if batch and len(programs) > most:
                break
            batch.append(steps)
        return batch if self._asks_where else []

    def _prepare_timed(self, work: list[Steps], hurry: bool) -> None:
        began = time.monotonic()
        counts = {steps: len(programs_in(steps)) for steps in self._prepare(work, hurry)}
        seconds, total = time.monotonic() - began if self.description.compiles else 0, sum(counts.values())
        if total:
            self.compile_times.note(total, seconds)
        self._prepared |= {steps: seconds * count / total for steps, count in counts.items()}

    def _prepare(self, work: list[Steps], hurry: bool) -> list[Steps]:
        """The work that the backend took. A failing batch is halved, here and later, until `run` meets a culprit."""
        while True:
            if suspects := list(takewhile(self._suspects.__contains__, work)):
                work, hurry = suspects[: len(suspects) // 2], True
            if not work:
                return []
            if taken := self._expect(work, hurry and self._has_prepared):
                return work[:taken]
            self._suspects = set(work)

    def _expect(self, work: list[Steps], hurry: bool) -> int:
        """How many the backend took: none if it failed."""
        began, life = time.monotonic(), self.life
        reply = self._send_batch(work, hurry)
        if not isinstance(reply, Fault):
            self.mishaps.note_prepared(work, time.monotonic() - began)
            self._has_prepared = True
            return reply
        if reply.kind in FATAL:
            self.discard()
        is_timeout = reply.kind == "timeout"
        if not (is_timeout and hurry):  # which proves nothing
            count, took = sum(map(len, work)), time.monotonic() - began
            note = f"no single case repeated it. The batch had {count}, from {work[0][0]}"
            excused_after = _SLOW_BATCH * took if is_timeout else math.inf
            self._note_mishap(Mishap("in a batch", reply, note, set(work), excused_after, life))
        return 0

    def run(
        self,
        steps: Steps,
        *,
        explained: bool = False,
        only_call: int | None = None,
        hurry: bool = False,
        ignoring: Collection[str] = (),
        is_edit: bool = False,
        seconds: float = math.inf,
    ) -> Outcome:
        """With `hurry`, a call that takes far longer than any case so far already counts as a hang.

        Damage of the kinds in `ignoring` does not count. A known kind of failure is given only if it hides no other.
        A case that the suite has edited is excluded if the op's reference cannot take it.
        One that has calls left after `seconds` is unfinished.
        """
        if self.batch > 1 and only_call is None and not self.is_prepared(steps):
            self._prepare_timed([steps], hurry)
        try:
            return self._outcomes([Order(steps, explained, only_call, ignoring, seconds)], hurry)[0]
        except OutOfTime as error:
            if error.args or self._seconds < 0 or seconds == math.inf:
                raise
            return Outcome("unfinished")
        except UnfitReference:
            if not is_edit:
                raise
            return Outcome("excluded")
        finally:
            self._prepared.pop(steps, None)

    def run_each(self, cases: Sequence[Case], *, explained: bool, meanwhile: Callable[[], None]) -> list[Outcome]:
        """Of as many of the first as one exchange runs. All but the last have passed.

        It is for a backend that prepares nothing. `meanwhile` may be called while it works, and must raise nothing.
        """
        self._meanwhile = None if self.description.wheres else meanwhile  # which might have to ask the busy worker
        return self._outcomes([Order((case,), explained) for case in cases], hurry=False)

    def _outcomes(self, orders: Sequence[Order], hurry: bool) -> list[Outcome]:
        *passes, outcome = self._finished(orders, hurry)
        order = orders[len(passes)]
        outcome = self._look_past_known(order, outcome, hurry)
        if fault := outcome.fault:
            self._require_blameless_machine(fault)
            if not (hurry and fault.kind == "timeout"):
                self.on_fault(order.steps[: fault.step + 1], fault)
        return [*passes, outcome]

    def _look_past_known(self, order: Order, outcome: Outcome, hurry: bool) -> Outcome:
        fault = outcome.fault
        if fault is None or fault.kind in FATAL or order.ignoring:
            return outcome
        known = set(map(symptom, self.known_damage(order.steps[fault.step], fault))).difference(FATAL)
        if not fault.is_among(known):
            return outcome
        if symptom(fault.kind) == "wrong_value" and "wrong_value" in known:
            known.add("unwritten")  # which would have come first, had there been any
        (beyond,) = self._finished([order._replace(steps=order.steps[: fault.step + 1], ignoring=known)], hurry)
        return beyond if beyond.fault and not beyond.fault.is_among(known) else outcome

    def _finished(self, orders: Sequence[Order], hurry: bool) -> list[Outcome]:
        life = self.life
        outcomes = [outcome for outcome in self._run(orders, hurry) if outcome.status != "unfinished"]
        if not outcomes:
            raise OutOfTime
        life = life if self.is_fresh else self.life  # it may have been replaced on the way
        for order, outcome in zip(orders, outcomes, strict=False):
            life += order.steps[: outcome.fault.step + 1] if outcome.fault else order.steps
        if self.is_fresh:
            self.last_life = life
        return outcomes

    def keep_spares(self, cores: int) -> None:
        """Lets further workers stand by on so many cores, if the backend is slow to start and allows that."""
        return

    def check_heap(self, is_wanted: bool = True) -> bool:
        """Goes on with a new worker that has a checking allocator, or one that has not. False if that cannot be."""
        return not is_wanted

    @contextmanager
    def shutting_down_after_each_run(self) -> Iterator[None]:
        usual, self.shuts_down_after = self.shuts_down_after, lambda steps: True
        try:
            yield
        finally:
            self.shuts_down_after = usual

    @property
    def _seconds(self) -> float:
        """The time that is left for calls of the backend to begin."""
        return self.deadline + _LAST_CALL - time.monotonic()

    def refresh(self) -> None:
        """Makes sure that the next case meets a backend with no history. See `discard`."""
        if not self.is_fresh:
            self.discard()

    def discard(self) -> None:
        """Gives up the backend as it is, and the next request starts another.

        Its teardown never runs, so a run that might still pass must use `retire` instead.
        """
        self.is_fresh, self._prepared, self.life = True, {}, deque(maxlen=_REMEMBERED)
        self.generation += 1

    def close(self) -> Fault | None:
        """Retires the backend, and leaves no process behind. Gives any fault that no outcome has had."""
        try:
            return self.retire() or next((mishap.fault for mishap in self.mishaps.take_unexplained()), None)
        finally:
            self.kill()

    def kill(self) -> None:
        """Discards the backend, and leaves no process behind."""
        self.discard()

    @abstractmethod
    def retire(self) -> Fault | None:
        """Shuts the backend down in good order. Damage to the heap often shows only now."""

    @abstractmethod
    def call(self, method: str, *arguments: Any, timeout: float = SETUP_SECONDS) -> Any:
        """Calls a method of the worker's `Host`."""

    @abstractmethod
    def _start(self) -> Description: ...

    @abstractmethod
    def _ask_where(self, case: Case, row: int | None) -> bool | Fault: ...

    @abstractmethod
    def _send_batch(self, work: list[Steps], hurry: bool) -> int | Fault: ...

    @abstractmethod
    def _run(self, orders: Sequence[Order], hurry: bool) -> list[Outcome]:
        """As `Host.run` gives them."""
