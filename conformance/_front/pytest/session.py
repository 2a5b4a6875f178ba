"""The suite in one process that runs items: each item is a job of its engine, whose events go to the first process."""

import os
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import printable
from tensor_conformance._check.float_mode import default_float_mode
from tensor_conformance._front.pytest.plugin import CHANNEL, NUMBER, SHARED, gatherer_of, hold, job_of, runs_tests
from tensor_conformance._host.worker import wire
from tensor_conformance._report.data import complaints
from tensor_conformance._report.saving import needs_a_file, save
from tensor_conformance._report.summary import JobSummary
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.engine import Engine, interrupted_by_termination
from tensor_conformance._run.events import BrokeDown, Event, Withdrawn
from tensor_conformance._run.jobs import Job
from tensor_conformance._run.options import FLAGS
from tensor_conformance._run.request import Request, make_request
from tensor_conformance._run.result import Result

STOP, INTERRUPT = "stop", "interrupt"  # what the first process tells the others
_IDLE = "not declared by the backend"
_REQUEST = pytest.StashKey[Request]()


class NodeIds(NamedTuple):
    """What the ids of a backend's items have before and after the id of their job. It is sent before any event."""

    target: str
    start: str
    end: str = ""

    def of(self, job: str) -> str:
        return self.start + job + self.end


class Session:
    """A plugin from the moment that a backend is collected."""

    def __init__(self, config: pytest.Config) -> None:
        self.request = request_of(config)
        self.collected: dict[Agenda, NodeIds] = {}
        self._config = config
        worker_input = getattr(config, "workerinput", {})
        self.process: int = worker_input.get(NUMBER, 0)
        self._processes: int = worker_input.get("workercount", 1)
        self._channel = worker_input.get(CHANNEL)
        self._selected: dict[Agenda, Agenda] = {}  # what pytest has left of each
        self._engine = Engine(self.request, [])
        self._shown: set[str] = set()  # ids of failures
        self._is_interrupted = False

    @pytest.hookimpl(tryfirst=True)  # before xdist says that this process has collected
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._pytest_session = session
        if runs_tests(self._config):
            self._selected = self._select(session.items)
        if not self._selected:
            return
        self._engine = Engine(self.request, list(self._selected.values()), processes=self._processes)
        hold(self._config, interrupted_by_termination())
        for agenda in self._selected:
            self._send(self.collected[agenda])
        self._carry(self._engine.start())
        if self._channel:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, self._interrupt_once)
            self._channel.setcallback(self._hear)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Hundreds of items do not concern a given backend. They are not logged, so no screen or report has them."""
        if not (self._selected and job_of(item)):
            return None
        collected, job = job_of(item)
        agenda = self._selected[collected]
        if self._engine.is_sure_to_run(agenda, job):
            return None
        # An item that has a sibling after it leaves no fixture to tear down, and so need not be set up.
        if nextitem and nextitem.parent is item.parent and self._engine.is_sure_to_idle(agenda, job):
            self._carry(self._engine.run_job(agenda, job))
            return True
        reports = _run_unlogged(item, nextitem)
        if any(report.failed for report in reports) or not any(map(_is_idle, reports)):
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            for report in reports:
                item.ihook.pytest_runtest_logreport(report=report)
            item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._selected and job_of(item):
            report.sections = [(title, printable(text)) for title, text in report.sections]  # what a backend printed
            if report.when == "setup" and report.skipped:
                agenda, job = job_of(item)
                self._send(Withdrawn(str(agenda.target), job.id))
        return report

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._selected and excinfo.type is KeyboardInterrupt:  # stopping at the first failure raises a subclass
            self._is_interrupted = True
            self._carry(self._engine.interrupt())
            if self._channel:
                self._channel.close()

    @pytest.hookimpl(wrapper=True)  # before the verdict. After -x, a backend may still be open.
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        self._engine.is_stopping = True
        self._carry(self._engine.finish())
        return (yield)

    def run(self, collected: Agenda, job: Job) -> None:
        """Gives the current item the outcome of the job."""
        __tracebackhide__ = True
        agenda = self._selected[collected]
        is_first = not self._engine.has_tried(agenda)
        result = self._carry_or_fail(self._engine.run_job(agenda, job))
        assert result
        summary = JobSummary.of(result)
        if is_first and result.about.unavailable:
            pytest.skip(printable(result.about.unavailable))
        if summary.excuse and summary.known:
            pytest.xfail(printable(summary.excuse))
        if summary.excuse or summary.is_idle:
            pytest.skip(printable(summary.excuse or _IDLE))

    def end_test(self) -> None:
        """For the teardown of what has collected a backend's items."""
        __tracebackhide__ = True
        self._engine.is_stopping |= bool(self._pytest_session.shouldfail or self._pytest_session.shouldstop)
        self._carry_or_fail(self._engine.finish())

    @default_float_mode()
    def _select(self, items: list[pytest.Item]) -> dict[Agenda, Agenda]:
        """A backend that was left out for other tests is no part of this run. Where no test is left, it has no case."""
        jobs: defaultdict[Agenda, list[Job]] = defaultdict(list, {} if items else {a: [] for a in self.collected})
        for agenda, job in filter(None, map(job_of, items)):
            jobs[agenda].append(job)
        refusal = None
        try:
            if jobs and not self.request.agendas:  # the command has checked its own
                self.request.check_names(list(self.collected))
        except BadInput as error:
            refusal = error
        return {
            agenda: replace(
                agenda,
                target=replace(agenda.target, process=self.process),
                jobs=tuple(left),
                is_whole=len(left) == len(agenda.jobs),
                obstacle=agenda.obstacle or refusal,
            )
            for agenda, left in jobs.items()
        }

    def _carry_or_fail(self, events: Iterable[Event]) -> Result | None:
        __tracebackhide__ = True
        result, failed = self._carry(events)
        if failed:
            pytest.fail(printable(failed), pytrace=False)
        return result

    @default_float_mode()  # which any test file's imports may have changed
    def _carry(self, events: Iterable[Event]) -> tuple[Result | None, str]:
        """Sends the events on. Returns the last result, and the words for all that went wrong."""
        result, texts, options = None, dict[str, None](), self.request.options
        for event in events:
            if isinstance(event, Result):
                for failure in filter(needs_a_file, event.failures.values()):
                    with suppress(BadInput):  # the recorder tries again, and reports it
                        save(failure, event.about, options)  # here, so that the item's own text can name the file
            self._send(event)
            if isinstance(event, Result):
                result = event
                texts[complaints(JobSummary.of(result), result.failures, result.about, options, self._shown)] = None
            elif isinstance(event, BrokeDown):
                texts[event.reason] = None
        return result, "\n".join(filter(None, texts))

    def _send(self, message: Event | NodeIds) -> None:
        if not self._channel:
            gatherer_of(self._config).take(message)
        elif not self._channel.isclosed():
            self._channel.send(wire.dumps(message))

    def _hear(self, message: str) -> None:
        """Takes a message from the first process, on one of execnet's threads."""
        if message == STOP:
            self._engine.is_stopping = True
        elif self._is_interrupted:
            return
        elif sys.platform == "win32":  # where `os.kill` would end the process on the spot
            signal.raise_signal(signal.SIGINT)
        else:
            os.kill(os.getpid(), signal.SIGINT)

    def _interrupt_once(self, *_: object) -> None:
        """Ctrl-C comes from the terminal and again from the first process, and must not cut its own handling short."""
        if not self._is_interrupted:
            self._is_interrupted = True
            raise KeyboardInterrupt


def _run_unlogged(item: pytest.Item, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
    def run(when: Literal["setup", "call", "teardown"], **arguments: object) -> pytest.TestReport:
        hook = getattr(item.ihook, f"pytest_runtest_{when}")
        endings = pytest.exit.Exception, KeyboardInterrupt
        call = pytest.CallInfo.from_call(lambda: hook(item=item, **arguments), when, reraise=endings)
        report: pytest.TestReport = item.ihook.pytest_runtest_makereport(item=item, call=call)
        if report.failed and call.excinfo:  # for --pdb
            item.ihook.pytest_exception_interact(node=item, call=call, report=report)
        return report

    reports = [run("setup")]
    if reports[0].passed:
        reports.append(run("call"))
    return [*reports, run("teardown", nextitem=nextitem)]


def _is_idle(report: pytest.TestReport) -> bool:
    return report.skipped and isinstance(report.longrepr, tuple) and report.longrepr[2].endswith(_IDLE)


def request_of(config: pytest.Config) -> Request:
    """The command's, or else that of pytest's options."""
    if _REQUEST not in config.stash:
        shared = config.stash[SHARED]
        config.stash[_REQUEST] = wire.loads(shared["request"]) if "request" in shared else _from_options(config)
    return config.stash[_REQUEST]


def _from_options(config: pytest.Config) -> Request:
    given: dict[str, Any] = {}
    for name, flag in FLAGS.items():
        value = config.getoption(f"conformance_{name}")
        if isinstance(value, str):
            given[name] = flag.parse(value)
        elif value is not None:
            given[name] = tuple(value) if flag.repeats else value
    shared = config.stash[SHARED]
    try:
        request = make_request(given, config.rootpath, random_seed=shared["random_seed"])
    except BadInput as error:
        pytest.exit(f"tensor-conformance: {printable(str(error))}", returncode=2)
    return replace(request, started=shared["started"])
