"""The suite in the first process of a pytest run: it gathers the results, and gives pytest the verdict."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from tensor_conformance._errors import BadInput
from tensor_conformance._files.writing import remove_earlier
from tensor_conformance._pytest.shared import (
    STOP,
    Message,
    Progress,
    Selected,
    Withdrawn,
    interrupt_on_sigterm,
    request_of,
)
from tensor_conformance._report import wording
from tensor_conformance._report.data import Data, complaints
from tensor_conformance._report.recorder import Recorder
from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._report.verdict import COULD_NOT_JUDGE, is_excused
from tensor_conformance._suite.result import Result
from tensor_conformance._worker import wire

_WIDTH = 120  # of the summary's table
_OVERRULED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Ledger:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._request = request_of(config)
        self._tests: dict[str, str] = {}  # the id of each backend's test, by target
        self.recorder = Recorder(self._request)
        self._session: pytest.Session | None = config.pluginmanager.get_plugin("session")
        self._has_stopped = False
        self.report: Data | None = None
        self.on_result: Callable[[Result, BackendSummary], None] = lambda result, backend: None
        interrupt_on_sigterm(config)
        if junit := config.getoption("xmlpath", None):  # pytest's own, which it writes only at the very end
            with suppress(BadInput):
                remove_earlier(Path(junit))

    def receive_encoded(self, encoded: bytes) -> None:
        self.receive(wire.loads(encoded))

    def receive(self, message: Message) -> None:
        match message:
            case Selected(selection, test):
                self._tests[selection.about.target] = test
                self.recorder.select(selection)
            case Progress(result):
                self.recorder.note_progress(result)
            case Withdrawn(target, job):
                self.recorder.withdraw(target, job)
            case Result():
                backend = self.recorder.add(message)
                self.on_result(message, backend)
                if self._session and backend.items[message.job].is_idle and self._session.testscollected > 1:
                    self._session.testscollected -= 1  # it is never logged, so pytest's progress must not wait for it

    def note_death(self, process: str) -> None:
        if not self.recorder.summary.interrupted:
            self.recorder.summary.breakdowns.append(
                f"the run's process {process} died, with whatever it had yet to say"
            )

    def interrupt(self, channels: Sequence[Any]) -> None:
        """Passes it on to xdist's workers, since a signal may have reached this process alone."""
        self.recorder.summary.interrupted = True
        _tell(channels, None)

    def stop_searches_if_failing(self, channels: Sequence[Any]) -> None:
        """For -x, since xdist stops a process only between items, and a search is one item."""
        if self._request.fuzz and self._config.getoption("maxfail") and not self._has_stopped:
            self._has_stopped = any(b.found or b.stale or b.problems for b in self.recorder.summary.backends.values())
            if self._has_stopped:
                _tell(channels, STOP)

    def finish(self, session: pytest.Session, *, other_tests_failed: bool) -> None:
        summary, unfinished = self.recorder.summary, self.recorder.add_unfinished()
        summary.backends = {key: backend for key, backend in summary.backends.items() if not backend.is_withdrawn}
        if not summary.backends and not self._request.agendas:
            return
        self.report = self.recorder.finish()
        if self._request.agendas:  # the command has its own JUnit report and exit status
            return
        for result in unfinished:
            item = summary.of(result.about).items[result.job]
            if text := complaints(item, result.failures, result.about, summary.options, set()):
                self._log_failure(self._tests[result.about.target], result.job, text)
        is_optional = all(is_excused(backend) and backend.about.unavailable for backend in summary.backends.values())
        if self.report["status"] == COULD_NOT_JUDGE and (summary.unwritten or not is_optional):
            self._log_failure(
                next(iter(self._tests.values())), "verdict", "\n".join(wording.verdict_lines(self.report))
            )
            if session.exitstatus in _OVERRULED and not other_tests_failed:
                session.exitstatus = COULD_NOT_JUDGE

    def _log_failure(self, test: str, name: str, text: str) -> None:
        """For what no item could report, so that pytest's summary and its JUnit file have it too."""
        nodeid, text = f"{test}[{name}]", wording.printable(text)
        file, _, inside = nodeid.partition("::")
        location = file, None, inside.replace("::", ".")
        for report in (
            pytest.TestReport(nodeid, location, {}, "failed", text, "call"),
            pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
        ):
            self._config.hook.pytest_runtest_logreport(report=report)

    def print_summary(self, reporter: Any) -> None:
        if self.report:
            from rich.console import Console

            from tensor_conformance._report.terminal import print_report

            text = io.StringIO()
            print_report(
                Console(file=text, width=_WIDTH, force_terminal=reporter.hasmarkup), self.report, in_full=False
            )
            reporter.section("tensor conformance")
            reporter.write(text.getvalue().lstrip("\n"))


def _tell(channels: Sequence[Any], message: str | None) -> None:
    for channel in channels:
        with suppress(OSError):
            channel.send(message)
