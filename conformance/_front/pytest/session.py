"""The suite in one process that runs items: its open backends, and its share of the time."""

import os
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import printable
from tensor_conformance._check.float_mode import default_float_mode
from tensor_conformance._front.pytest.plugin import CHANNEL, IDLE, job_of, ledger_of, process_number
from tensor_conformance._front.pytest.shared import (
    STOP,
    Message,
    NodeIds,
    Progress,
    Selected,
    Withdrawn,
    interrupt_on_termination,
    request_of,
)
from tensor_conformance._host.worker import wire
from tensor_conformance._report.data import complaints
from tensor_conformance._report.item import Item
from tensor_conformance._report.saving import needs_a_file, save
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.budget import Budget
from tensor_conformance._run.jobs import Fuzz, Job
from tensor_conformance._run.result import About, Result, Selection
from tensor_conformance._run.runner import Runner

_WORTH_RESUMING = 0.5  # seconds; less would go on opening the backend again


class Session:
    """Cases are read and made in the default float mode, which any test file's imports may have changed."""

    def __init__(self, config: pytest.Config) -> None:
        self.request = request_of(config)
        self.collected: dict[Agenda, NodeIds] = {}
        self.item: pytest.Item | None = None  # the latest to start
        self._config = config
        self._worker_input = getattr(config, "workerinput", {})
        self._selected: defaultdict[Agenda, list[Job]] = defaultdict(list)  # in the order that they run in
        self._runners: dict[Agenda, Runner] = {}
        self._running: Result | None = None
        self._reported: set[str] = set()  # ids of failures, as are the next
        self._shown: set[str] = set()
        self._is_interrupted = self._is_told_to_stop = False
        self._refusal: BadInput | None = None  # of the whole request; each backend's first item reports it
        self._budget = Budget(self.request.options.time)

    @default_float_mode()
    def select(self, session: pytest.Session) -> None:
        """Notes the items that pytest has left to run."""
        self._pytest_session = session
        for agenda, job in filter(None, map(job_of, session.items)):
            self._selected[agenda].append(job)
        # A class that was left out for other tests is no part of this run. Where nothing is left, it has no case.
        for agenda in self._selected if session.items else self.collected:
            ids = tuple(job.id for job in self._selected[agenda])
            is_whole = len(ids) == len(agenda.jobs)
            self._send(
                Selected(Selection(About.of(agenda.target), ids, is_whole, agenda.table), self.collected[agenda])
            )
        if self._selected:
            interrupt_on_termination(self._config)
        if self._selected and not self.request.agendas:  # the command has checked its own
            self._check_names()
        if self._selected and CHANNEL in self._worker_input:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, self._interrupt_once)
            self._worker_input[CHANNEL].setcallback(self._hear)
        if self.request.agendas:  # all of a command's time is the suite's
            self._budget = Budget(self.request.options.time, spent=time.time() - self.request.started)

    def is_sure_to_run(self, agenda: Agenda, job: Job) -> bool:
        return agenda in self._runners and self._runners[agenda].is_sure_to_run(job)

    def dismiss_if_idle(self, agenda: Agenda, job: Job) -> bool:
        """Settles a job that is sure to have no case for the backend."""
        runner = self._runners.get(agenda)
        if runner is None or not runner.is_sure_to_idle(job):
            return False
        self._send(Result(runner.about, job.id, job.stage))
        return True

    def withdraw(self, agenda: Agenda, job: Job) -> None:
        self._send(Withdrawn(str(agenda.target), job.id))

    def run(self, agenda: Agenda, job: Job) -> None:
        """Runs the job as the current pytest item."""
        __tracebackhide__ = True
        is_first = agenda not in self._runners
        closed = self._close(list(self._runners)) if is_first else []  # one device at a time
        with self._budget.spending():
            deadline = time.monotonic() + self._budget.left_for(list(self._selected).index(agenda), len(self._selected))
            if is_first:
                self._runners[agenda] = self._open(agenda, deadline)
            run = self._fuzz if isinstance(job, Fuzz) else self._run
            result = run(self._runners[agenda], job, deadline)
        self._fail_for([*closed, result])
        item = _as_item(result)
        if is_first and result.about.unavailable:
            pytest.skip(printable(result.about.unavailable))
        if item.excuse and item.known:
            pytest.xfail(printable(item.excuse))
        if item.excuse or item.is_idle:
            pytest.skip(printable(item.excuse or IDLE))

    def end_class(self) -> None:
        """Spends the time that is left on the jobs that lacked it, and closes the backends."""
        __tracebackhide__ = True
        self._fail_for([*self._resume(), *self.close_backends()])

    def close_backends(self) -> list[Result]:
        try:
            return self._close(list(self._runners))
        finally:
            self._runners.clear()

    def interrupt(self) -> None:
        self._is_interrupted = True
        if self._running:
            self._send(Progress(self._running))
        if CHANNEL in self._worker_input:
            self._worker_input[CHANNEL].close()

    def _check_names(self) -> None:
        try:
            self.request.check_names(list(self.collected))
        except BadInput as error:
            self._refusal = error

    def _interrupt_once(self, *_: object) -> None:
        """Ctrl-C comes from the terminal and again from the first process, and must not cut its own handling short."""
        if not self._is_interrupted:
            self._is_interrupted = True
            raise KeyboardInterrupt

    def _hear(self, message: str | None) -> None:
        """From the first process, on one of execnet's threads. None is an interrupt."""
        if message == STOP:
            self._is_told_to_stop = True
        elif not self._is_interrupted:
            _interrupt_main_thread()

    @default_float_mode()
    def _open(self, agenda: Agenda, deadline: float) -> Runner:
        target = replace(agenda.target, process=process_number(self._config))
        return Runner(
            self.request,
            replace(agenda, target=target, obstacle=agenda.obstacle or self._refusal),
            self._selected[agenda],
            deadline=deadline,
            processes=self._worker_input.get("workercount", 1),
            on_progress=self._report_progress,
        )

    @default_float_mode()
    def _run(self, runner: Runner, job: Job, deadline: float, share: float | None = None) -> Result:
        result = self._running = Result(runner.about, job.id, job.stage)
        runner.run(job, result, deadline, share)
        for failure in filter(needs_a_file, result.failures.values()):
            with suppress(BadInput):  # the recorder tries again, and reports it
                save(failure, result.about, self.request.options)  # now, so that the item's own text can name the file
        self._send(result)
        self._running = None
        return result

    def _fuzz(self, runner: Runner, job: Job, deadline: float) -> Result:
        """Sends a result for each round and returns the last, so that nothing piles up here."""
        while True:
            result = self._run(runner, job, deadline)
            self._wake_first_process()
            is_stopped = self._is_told_to_stop or (self._config.getoption("maxfail") and result.failures)
            if is_stopped or not runner.can_fuzz or time.monotonic() >= deadline:
                return result

    def _resume(self) -> Iterator[Result]:
        later_classes = len(self._selected) - 1 - max(map(list(self._selected).index, self._runners), default=0)
        while waiting := [agenda for agenda, runner in self._runners.items() if runner.unfinished]:
            for done, agenda in enumerate(reversed(waiting)):  # the last is still open
                own = self._budget.left_for(len(self._selected) - later_classes - 1, len(self._selected))
                stopping = self._is_interrupted or self._pytest_session.shouldfail or self._pytest_session.shouldstop
                if stopping or own < _WORTH_RESUMING:
                    return
                yield from self._close([other for other in self._runners if other is not agenda])
                yield from self._resume_one(self._runners[agenda], own / (len(waiting) - done))

    def _resume_one(self, runner: Runner, seconds: float) -> Iterator[Result]:
        deadline, jobs = time.monotonic() + seconds, runner.unfinished
        for done, job in enumerate(jobs):
            with self._budget.spending():
                result = self._run(runner, job, deadline, share=(deadline - time.monotonic()) / (len(jobs) - done))
            yield result

    @default_float_mode()
    def _close(self, agendas: list[Agenda]) -> list[Result]:
        with self._budget.spending():
            deadline = time.monotonic() + max(self._budget.left, 0)
            results = [self._runners[agenda].close(deadline, in_a_hurry=self._is_interrupted) for agenda in agendas]
        results = [result for result in results if result.failures or result.problems]
        for result in results:
            self._send(result)
        return results

    def _report_progress(self, result: Result) -> None:
        self._send(Progress(result))
        if result.failures.keys() - self._reported:
            self._reported |= result.failures.keys()
            self._wake_first_process()

    def _wake_first_process(self) -> None:
        """Under xdist, it reads our messages only when one of its hooks is called."""
        if CHANNEL in self._worker_input and self.item:
            self.item.ihook.pytest_runtest_logstart(nodeid=self.item.nodeid, location=self.item.location)

    def _send(self, message: Message) -> None:
        if CHANNEL not in self._worker_input:
            ledger_of(self._config).receive(message)
        elif not self._worker_input[CHANNEL].isclosed():
            self._worker_input[CHANNEL].send(wire.dumps(message))

    def _fail_for(self, results: list[Result]) -> None:
        __tracebackhide__ = True
        options = self.request.options
        texts = [complaints(_as_item(r), r.failures, r.about, options, self._shown) for r in results]
        if any(texts) and not self._is_interrupted:
            pytest.fail(printable("\n".join(filter(None, texts))), pytrace=False)


def _interrupt_main_thread() -> None:
    if sys.platform == "win32":  # where `os.kill` would end the process on the spot
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)


def _as_item(result: Result) -> Item:
    item = Item(result.job, result.stage)
    item.add(result)
    return item
