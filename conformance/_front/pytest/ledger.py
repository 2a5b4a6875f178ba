"""The suite in the first process of a pytest run: it gathers the results, and gives pytest the verdict."""

import io
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import printable
from tensor_conformance._check.float_mode import default_float_mode
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._formats.outputs import JUNIT, remove_earlier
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
from tensor_conformance._report import wording
from tensor_conformance._report.data import Data, complaints, failure_data
from tensor_conformance._report.recorder import Recorder
from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._report.verdict import COULD_NOT_JUDGE, DOES_NOT_CONFORM, is_excused
from tensor_conformance._run.options import Options
from tensor_conformance._run.result import Result

_WIDTH = 120  # of the summary's table
_VERDICT = "verdict"  # the item for what no other could report
_LAST_WORDS = 2  # seconds that interrupted processes have for them
_LAST_FAILED = "cache/lastfailed"
_OVERRULED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Ledger:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._request = request_of(config)
        self._tests: dict[str, NodeIds] = {}  # by target
        self.recorder = Recorder(self._request)
        self._session: pytest.Session | None = config.pluginmanager.get_plugin("session")
        self._has_stopped = False
        self.report: Data | None = None
        self.on_result: Callable[[Result, BackendSummary], None] = lambda result, backend: None
        self.on_found: Callable[[str], None] = self._print_at_once
        interrupt_on_termination(config)
        if junit := config.getoption("xmlpath", None):  # pytest's own, which it writes only at the very end
            with suppress(BadInput):
                remove_earlier(Path(junit), JUNIT)

    def has_item(self, nodeid: str) -> bool:
        return any(nodeid.startswith(test.start) for test in self._tests.values())

    def receive_encoded(self, encoded: bytes) -> None:
        self.receive(wire.loads(encoded))

    @default_float_mode()  # it reads and saves cases, as does `finish`
    def receive(self, message: Message) -> None:
        match message:
            case Selected(selection, test):
                self._tests[selection.about.target] = test
                self.recorder.select(selection)
            case Progress(result):
                for failure in self.recorder.note_progress(result):
                    if not failure.trigger and not failure.times_met:  # its diagnosis has yet to begin
                        self.on_found(_as_found(failure, result, self._request.options))
            case Withdrawn(target, job):
                self.recorder.withdraw(target, job)
            case Result():
                backend = self.recorder.add(message)
                self.on_result(message, backend)
                if self._session and backend.items[message.job].is_idle and self._session.testscollected > 1:
                    self._session.testscollected -= 1  # it is never logged, so pytest's progress must not wait for it

    def _print_at_once(self, text: str) -> None:
        reporter, capture = map(self._config.pluginmanager.get_plugin, ("terminalreporter", "capturemanager"))
        if reporter:
            with suppress(OSError), capture.global_and_fixture_disabled() if capture else nullcontext():
                reporter.write(f"\n{printable(text)}\n", flush=True, red=True)

    def note_death(self, process: str) -> None:
        if not self.recorder.summary.interrupted:
            self.recorder.summary.breakdowns.append(
                f"the run's process {process} died, with whatever it had yet to say"
            )

    def interrupt(self, channels: Sequence[Any]) -> None:
        """Passes it on to xdist's workers, since a signal may have reached this process alone."""
        self.recorder.summary.interrupted = True
        _tell(channels, None)
        end = time.monotonic() + _LAST_WORDS
        for channel in channels:  # each closes its own, once it has sent the item that it was in
            with suppress(OSError, EOFError, channel.RemoteError):
                channel.waitclose(max(end - time.monotonic(), 0))

    def stop_searches_if_failing(self, channels: Sequence[Any]) -> None:
        """For -x, since xdist stops a process only between items, and a search is one item."""
        if self._request.fuzz and self._config.getoption("maxfail") and not self._has_stopped:
            self._has_stopped = any(b.found or b.stale or b.problems for b in self.recorder.summary.backends.values())
            if self._has_stopped:
                _tell(channels, STOP)

    @default_float_mode()
    def finish(self, session: pytest.Session, *, items_failed: bool, other_tests_failed: bool) -> None:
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
                items_failed = True
        is_optional = all(is_excused(backend) and backend.about.unavailable for backend in summary.backends.values())
        status = self.report["status"]
        is_unjudged = status == COULD_NOT_JUDGE and bool(summary.unwritten or not is_optional)
        is_hidden = status == DOES_NOT_CONFORM and not items_failed  # by an xfail mark, or a rerun that passed
        if is_unjudged or is_hidden:
            text = "\n".join([*wording.verdict_lines(self.report), *_failures_in(self.report)])
            self._log_failure(next(iter(self._tests.values())), _VERDICT, text)
            if session.exitstatus in _OVERRULED:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED if other_tests_failed else status
        if hasattr(self._config, "cache"):  # once pytest has written its own list
            self._config.add_cleanup(partial(self._amend_last_failed, self.report))

    def _amend_last_failed(self, report: Data) -> None:
        """A verdict is of all a backend's items, and a failure may need those before it. So `--lf` reruns them all."""
        failed = self._config.cache.get(_LAST_FAILED, {})
        for (target, backend), data in zip(self.recorder.summary.backends.items(), report["backends"], strict=True):
            ids = [self._tests[target].of(job) for job in (*backend.items, *backend.awaited, _VERDICT)]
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


def _failures_in(report: Data) -> Iterator[str]:
    for backend in report["backends"]:
        yield from backend["stale_known"]
        for failure in backend["failures"]:
            yield from (wording.heading(failure), *wording.failure_lines(failure))


def _as_found(failure: Failure, result: Result, options: Options) -> str:
    data = failure_data(failure, result.about, options)
    heading = f"{result.about.label}: {data['kind']} in {result.job}, not yet shrunk"
    return "\n  ".join([heading, *data["steps"][-1:], *filter(None, [data["replay"]])])


def _tell(channels: Sequence[Any], message: str | None) -> None:
    for channel in channels:
        with suppress(OSError):
            channel.send(message)
