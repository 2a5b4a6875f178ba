"""The suite in the first process of a pytest run: it gathers the events, and gives pytest the verdict."""

import io
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import printable
from tensor_conformance._check.float_mode import default_float_mode
from tensor_conformance._formats.outputs import JUNIT, remove_earlier
from tensor_conformance._front.pytest.plugin import hold
from tensor_conformance._front.pytest.session import INTERRUPT, NodeIds, request_of
from tensor_conformance._host.worker import wire
from tensor_conformance._report import wording
from tensor_conformance._report.data import Data, complaints
from tensor_conformance._report.recorder import Display, Recorder
from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._report.verdict import COULD_NOT_JUDGE, DOES_NOT_CONFORM, is_excused
from tensor_conformance._run.engine import interrupted_by_termination
from tensor_conformance._run.events import BrokeDown, Event, Interrupted
from tensor_conformance._run.result import Result

_WIDTH = 120  # of the summary's table
_VERDICT = "verdict"  # the item for what no other could report
_LAST_WORDS = 2  # seconds that interrupted processes have for them
_LAST_FAILED = "cache/lastfailed"
_OVERRULED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Gatherer:
    """A plugin that hands the events of all processes to one recorder.

    Those of xdist's processes are taken as they come, on execnet's threads, since pytest calls no hook during an item.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._tests: dict[str, NodeIds] = {}  # by target
        self._channels: list[Any] = []
        self._lock = threading.Lock()

    def listen(self, channel: Any, first: bytes) -> None:
        self._channels.append(channel)
        self._receive(first)
        channel.setcallback(self._receive)

    def take(self, message: Event | NodeIds) -> None:
        with self._lock, default_float_mode():  # it reads and saves cases, as does `finish`
            if not self.recorder.report:
                self._record(message)

    def finish(self) -> Data:
        with self._lock, default_float_mode():
            return self.recorder.finish()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error and not self.recorder.summary.interrupted:
            self.take(BrokeDown(f"the run's process {node.gateway.id} died, with whatever it had yet to say"))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is not KeyboardInterrupt:  # stopping at the first failure raises a subclass
            return
        self.take(Interrupted())
        self._tell(INTERRUPT)  # a signal may have reached this process alone
        end = time.monotonic() + _LAST_WORDS
        for channel in self._channels:  # each process closes its own, once it has sent the job that it was in
            with suppress(OSError, EOFError, channel.RemoteError):
                channel.waitclose(max(end - time.monotonic(), 0))

    def _receive(self, encoded: bytes) -> None:
        try:
            self.take(wire.loads(encoded))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # decoding may import the user's files, and execnet would lose the error
            self.take(BrokeDown.by_error(str(error) if isinstance(error, BadInput) else traceback.format_exc()))

    def _record(self, message: Event | NodeIds) -> None:
        if isinstance(message, NodeIds):
            self._tests[message.target] = message
        else:
            self.recorder.take(message)

    def _tell(self, message: str) -> None:
        for channel in self._channels:
            with suppress(OSError):
                channel.send(message)


class Ledger(Gatherer, Display):
    """Under the user's own pytest, the verdict has to show in pytest's output, reports, cache and exit status."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(Recorder(request_of(config), display=self))
        self._config = config
        self._items_failed = self._other_tests_failed = False
        hold(config, interrupted_by_termination())
        if junit := config.getoption("xmlpath", None):  # pytest's own, which it writes only at the very end
            with suppress(BadInput):
                remove_earlier(Path(junit), JUNIT)

    def announce(self, text: str) -> None:
        reporter, capture = map(self._config.pluginmanager.get_plugin, ("terminalreporter", "capturemanager"))
        if reporter:
            with suppress(OSError), capture.global_and_fixture_disabled() if capture else nullcontext():
                reporter.write(f"\n{printable(text)}\n", flush=True, red=True)

    def show(self, result: Result, backend: BackendSummary) -> None:
        """An idle item is never logged, so pytest's progress must not wait for it."""
        session = self._config.pluginmanager.get_plugin("session")
        if session and backend.jobs[result.job].is_idle and session.testscollected > 1:
            session.testscollected -= 1

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and any(report.nodeid.startswith(test.start) for test in self._tests.values()):
            self._items_failed = True
        elif report.failed:
            self._other_tests_failed = True

    @pytest.hookimpl(tryfirst=True)  # before JUnit is written, and before xdist waits for its processes
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        summary = self.recorder.summary
        if all(backend.is_withdrawn for backend in summary.backends.values()):
            return
        report = self.finish()
        for result in self.recorder.unfinished:
            job = summary.of(result.about).jobs[result.job]
            with default_float_mode():
                text = complaints(job, result.failures, result.about, summary.options, set())
            if text:
                self._log_failure(self._tests[result.about.target], result.job, text)
        status = report["status"]
        is_optional = all(is_excused(backend) and backend.about.unavailable for backend in summary.backends.values())
        is_unjudged = status == COULD_NOT_JUDGE and bool(summary.unwritten or not is_optional)
        is_hidden = status == DOES_NOT_CONFORM and not self._items_failed  # by an xfail mark, or a rerun that passed
        if is_unjudged or is_hidden:
            text = "\n".join([*wording.verdict_lines(report), *_failures_in(report)])
            self._log_failure(self._tests[next(iter(summary.backends))], _VERDICT, text)
            if session.exitstatus in _OVERRULED:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED if self._other_tests_failed else status
        if hasattr(self._config, "cache"):  # once pytest has written its own list
            self._config.add_cleanup(partial(self._amend_last_failed, report))

    def _amend_last_failed(self, report: Data) -> None:
        """A verdict is of all a backend's items, and a failure may need those before it. So `--lf` reruns them all."""
        failed = self._config.cache.get(_LAST_FAILED, {})
        for (target, backend), data in zip(self.recorder.summary.backends.items(), report["backends"], strict=True):
            ids = [self._tests[target].of(job) for job in (*backend.jobs, *backend.awaited, _VERDICT)]
            for nodeid in ids:
                failed.pop(nodeid, None)
            if data["status"] and not is_excused(backend):
                failed |= dict.fromkeys(ids, True)
        self._config.cache.set(_LAST_FAILED, failed)

    def _log_failure(self, test: NodeIds, name: str, text: str) -> None:
        """For what no item could report, so that pytest's summary and its JUnit file have it too."""
        nodeid, text = test.of(name), printable(text)
        file, _, inside = nodeid.partition("::")
        location = file, None, inside.replace("::", ".")
        for report in (
            pytest.TestReport(nodeid, location, {}, "failed", text, "call"),
            pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
        ):
            self._config.hook.pytest_runtest_logreport(report=report)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if report := self.recorder.report:
            from rich.console import Console

            from tensor_conformance._report.terminal import print_report

            text = io.StringIO()
            console = Console(file=text, width=_WIDTH, force_terminal=terminalreporter.hasmarkup)
            print_report(console, report, in_full=False)
            terminalreporter.section("tensor conformance")
            terminalreporter.write(text.getvalue().lstrip("\n"))


def _failures_in(report: Data) -> Iterator[str]:
    for backend in report["backends"]:
        yield from backend["stale_known"]
        for failure in backend["failures"]:
            yield from (wording.heading(failure), *wording.failure_lines(failure))
