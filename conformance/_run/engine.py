"""Runs the jobs of one process, and yields the events of the run."""

import math
import signal
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tensor_conformance._basics.deadline import TooLate
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._model.backend import Unavailable
from tensor_conformance._run.about import About
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.budget import Clock, Stopwatch
from tensor_conformance._run.events import BrokeDown, Event, Interrupted, Progress, Selection
from tensor_conformance._run.jobs import Fuzz, Job
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import OUT_OF_TIME, Result
from tensor_conformance._run.runner import Runner

# New objects between collections, in a process that is ours. At Python's 700, a case in the making outlives several,
# and soon makes for a full one over all the spaces and the history.
YOUNG_OBJECTS = 50_000
_WORTH_RESUMING = 0.5  # seconds; less would go on opening the backend again
_SHUTDOWN = "shutdown"  # the job and the stage of what a backend does wrong as it closes


class Engine:
    """`run` does everything. Pytest deals out the jobs itself, and so calls `start`, `run_job` and `finish`.

    `processes` engines share the jobs of the `agendas`. Whoever drives one must set the default float mode, and answer
    a `KeyboardInterrupt` with `interrupt`.
    """

    def __init__(
        self, request: Request, agendas: Sequence[Agenda], *, processes: int = 1, clock: Clock = time.monotonic
    ) -> None:
        self.is_stopping = False  # no search goes on, and no job is resumed
        self._request, self._agendas, self._processes, self._clock = request, agendas, processes, clock
        # All of a command's time is the suite's. Under pytest, other tests use none of it.
        self._spent = Stopwatch(clock, time.time() - request.started if request.agendas else 0)
        self._tried: dict[Agenda, About] = {}  # the backends that it has opened, or failed to
        self._runners: dict[Agenda, Runner] = {}  # of those that work
        self._running: Result | None = None

    def run(self) -> Iterator[Event]:
        yield from self.start()
        for agenda in self._agendas:
            for job in agenda.jobs:
                if not self.is_stopping:
                    yield from self.run_job(agenda, job)
        yield from self.finish()

    def start(self) -> Iterator[Event]:
        for agenda in self._agendas:
            jobs = tuple(job.id for job in agenda.jobs)
            yield Selection(About.of(agenda.target), jobs, agenda.is_whole, agenda.table)

    def run_job(self, agenda: Agenda, job: Job) -> Iterator[Event]:
        """A search has a result for each round, so that nothing piles up here."""
        with self._spent.running():
            yield from _reporting_errors(self._run_job(agenda, job))

    def finish(self) -> Iterator[Event]:
        """Spends the time that is left on the jobs that lacked it, and closes the backends."""
        with self._spent.running():
            yield from _reporting_errors(self._resume())
            yield from _reporting_errors(self._close_all())
        self.kill()

    def interrupt(self) -> Iterator[Event]:
        self.is_stopping = True
        yield Interrupted()
        if self._running:
            yield Progress(self._running)
        self.kill()

    def kill(self) -> None:
        """Leaves no worker behind. A later job opens its backend anew."""
        self._tried.clear()
        while self._runners:
            self._runners.popitem()[1].kill()

    def has_tried(self, agenda: Agenda) -> bool:
        return agenda in self._tried

    def is_sure_to_run(self, agenda: Agenda, job: Job) -> bool:
        return agenda in self._runners and self._runners[agenda].is_sure_to_run(job)

    def is_sure_to_idle(self, agenda: Agenda, job: Job) -> bool:
        return self._runners[agenda].is_sure_to_idle(job) if agenda in self._runners else agenda in self._tried

    def _seconds_for(self, agenda: Agenda) -> float:
        """Each backend has an equal share of `--time`, and what those before it have left of theirs."""
        share = (self._request.options.time or math.inf) / len(self._agendas)
        return share * (self._agendas.index(agenda) + 1) - self._spent.seconds

    def _run_job(self, agenda: Agenda, job: Job) -> Iterator[Event]:
        problems = []
        if agenda not in self._tried:
            yield from self._close_all()  # one device at a time
            problems = self._open(agenda)
        yield from self._take_turn(agenda, job, self._seconds_for(agenda), problems=problems)
        while isinstance(job, Fuzz) and self._can_search(agenda):
            yield from self._take_turn(agenda, job, self._seconds_for(agenda))

    def _can_search(self, agenda: Agenda) -> bool:
        has_cases = agenda in self._runners and self._runners[agenda].can_fuzz
        return has_cases and not self.is_stopping and self._seconds_for(agenda) > 0

    def _open(self, agenda: Agenda) -> list[str]:
        """Returns the problems that keep the backend from being judged."""
        target = agenda.target
        self._tried[agenda] = About.of(target)
        try:
            runner = Runner(self._request, agenda, self._seconds_for(agenda), self._processes, self._clock)
        except TooLate:
            return [f"backend {target} executed no case: {OUT_OF_TIME} in drawing its own ops"]
        except Unavailable as reason:
            self._tried[agenda] = About.of(target, unavailable=str(reason) or "no reason given")
            return [] if target.optional else [f"backend {target} is unavailable: {reason}"]
        except BadInput as error:
            return [str(error)]
        self._runners[agenda], self._tried[agenda] = runner, runner.about
        if not runner.about.ops or not runner.about.layouts:
            return [f"backend {runner.about.label} executed no case: its capabilities declare none"]
        return []

    def _take_turn(
        self, agenda: Agenda, job: Job, seconds: float, share: float | None = None, problems: Sequence[str] = ()
    ) -> Iterator[Event]:
        result = self._running = Result(self._tried[agenda], job.id, job.stage, problems=list(problems))
        if runner := self._runners.get(agenda):
            yield from runner.run(job, result, seconds, share)
            if runner.has_given_up:
                self._runners.pop(agenda).kill()
        self.is_stopping |= self._request.exit_first and result.has_failed
        yield result
        self._running = None

    def _resume(self) -> Iterator[Event]:
        """The backends with unfinished jobs share the time equally, as do the jobs of each. Later ones keep theirs."""
        while waiting := [agenda for agenda, runner in self._runners.items() if runner.unfinished]:
            latest = max(self._tried, key=self._agendas.index)
            for done, agenda in enumerate(reversed(waiting)):  # the last is still open
                if self.is_stopping or self._seconds_for(latest) < _WORTH_RESUMING:
                    return
                yield from self._close_all(but=agenda)
                yield from self._resume_jobs(agenda, self._seconds_for(latest) / (len(waiting) - done))

    def _resume_jobs(self, agenda: Agenda, seconds: float) -> Iterator[Event]:
        end, jobs = self._spent.seconds + seconds, self._runners[agenda].unfinished
        for done, job in enumerate(jobs):
            left = end - self._spent.seconds
            yield from self._take_turn(agenda, job, left, share=left / (len(jobs) - done))

    def _close_all(self, but: Agenda | None = None) -> Iterator[Event]:
        for agenda, runner in self._runners.items():
            if agenda is not but:
                result = self._running = Result(runner.about, _SHUTDOWN, _SHUTDOWN)
                yield from runner.close(result, max(self._seconds_for(self._agendas[-1]), 0))
                if result.has_failed:
                    self.is_stopping |= self._request.exit_first
                    yield result
                self._running = None


def _reporting_errors(events: Iterator[Event]) -> Iterator[Event]:
    """An error of ours costs one job. So does a call of `sys.exit` in someone's op, which must not set the status."""
    try:
        yield from events
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException:
        yield BrokeDown.by_error(traceback.format_exc().rstrip())


@contextmanager
def interrupted_by_termination() -> Iterator[None]:
    """Treats SIGTERM and SIGHUP as Ctrl-C, so that a cancelled CI job gets its reports. A user's own handler stays."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
                    signal.signal(number, signal.default_int_handler)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
