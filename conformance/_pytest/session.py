"""The suite's state in one pytest process: its open backends and, in the first process, the results."""

import base64
import io
import math
import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytest

from tensor_conformance._backend import Backend
from tensor_conformance._errors import BadInput
from tensor_conformance._pytest.plugin import NOT_DECLARED, RESULTS, SHARED
from tensor_conformance._report import wording
from tensor_conformance._report.data import Data, failure_data
from tensor_conformance._report.recorder import Recorder
from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._suite.jobs import Job
from tensor_conformance._suite.options import FLAGS
from tensor_conformance._suite.request import Request, make_request
from tensor_conformance._suite.result import KNOWN, PASSED, Result
from tensor_conformance._suite.runner import Runner
from tensor_conformance._worker.target import Target


def encode(value: object) -> str:
    """For the trip between processes of one run, on which other plugins expect only what JSON can hold."""
    return base64.b64encode(pickle.dumps(value)).decode()


def _decode(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._runners: dict[tuple[str, object], Runner] = {}
        self._running: Result | None = None
        self._shown: set[str] = set()
        self.request = _request(config)
        self.recorder = Recorder(self.request)
        self.report: Data | None = None
        self.on_result: Callable[[Result, BackendSummary], None] = lambda result, backend: None
        config.stash[RESULTS] = []

    def run(self, target: Target, job: Job, backend_class: type[Backend] | None) -> None:
        """Runs the job as the current pytest item."""
        __tracebackhide__ = True
        runner = self._runner(target, backend_class)
        result = self._running = Result(runner.about, job.id, job.stage)
        runner.run(job, result)
        self._running = None
        self._conclude(result)
        if not result.count(PASSED) and result.count(KNOWN):
            pytest.xfail("; ".join(result.known))
        if not result.executed:
            reasons = [reason for _, reason in result.not_tested]
            pytest.skip(result.about.unavailable or result.cut_short or next(iter(reasons), NOT_DECLARED))

    def close_backends(self) -> None:
        __tracebackhide__ = True
        results = []
        while self._runners:
            _, runner = self._runners.popitem()
            if failure := runner.close(in_a_hurry=self.recorder.summary.interrupted):
                results.append(Result(runner.about, "shutdown", "shutdown", failures={"shutdown": failure}))
        self._conclude(*results)

    def record(self, encoded: str) -> None:
        result = _decode(encoded)
        self.on_result(result, self.recorder.add(result))

    def interrupt(self) -> None:
        self.recorder.summary.interrupted = True
        if self._running:
            self._running.cut_short = "interrupted"
            self._config.stash[RESULTS].append(encode(self._running))

    def finish(self) -> None:
        if not hasattr(self._config, "workerinput"):
            for encoded in self._config.stash[RESULTS]:  # those that no item was left to carry
                self.record(encoded)
            if self.recorder.summary.backends or self.request.targets:
                self.report = self.recorder.finish()

    def print_summary(self, reporter: Any) -> None:
        if self.report and not self.request.targets:
            from rich.console import Console

            from tensor_conformance._report.terminal import print_report

            text = io.StringIO()
            print_report(Console(file=text, width=120, force_terminal=reporter.hasmarkup), self.report, in_full=False)
            reporter.section("tensor conformance")
            reporter.write(text.getvalue().lstrip("\n"))

    def _runner(self, target: Target, backend_class: type[Backend] | None) -> Runner:
        key = str(target), backend_class
        if key not in self._runners:
            request, budget = self.request, self.request.options.time
            # The backends of one command run in turn, and share its time budget.
            share = (request.targets.index(target) + 1) / len(request.targets) if request.targets else 1
            deadline = request.started + budget * share if budget else math.inf
            processes = getattr(self._config, "workerinput", {}).get("workercount", 1)
            self._runners[key] = Runner(target, request, deadline, processes, backend_class)
        return self._runners[key]

    def _conclude(self, *results: Result) -> None:
        __tracebackhide__ = True
        self._config.stash[RESULTS] += map(encode, results)
        lines = []
        for result in results:
            lines += result.problems + result.stale
            for key, failure in result.failures.items():
                data = failure_data(failure, result.about, self.request.options)
                lines.append(wording.heading(data))
                lines += (
                    [f"the same bug as in {failure.found_by}"] if key in self._shown else wording.failure_lines(data)
                )
                self._shown.add(key)
            if result.failures and result.cut_short:
                lines.append(f"the rest of this item was not run: {result.cut_short}")
        if lines:
            pytest.fail(wording.printable("\n".join(lines)), pytrace=False)


def _request(config: pytest.Config) -> Request:
    shared = config.stash[SHARED]
    if "request" in shared:  # from the command line
        request: Request = _decode(shared["request"])
        return request
    given: dict[str, Any] = {}
    for name, flag in FLAGS.items():
        value = config.getoption(f"conformance_{name}")
        if value is not None:
            is_text = flag.metavar and not flag.repeats
            given[name] = flag.parse(value) if is_text else tuple(value) if flag.repeats else value
    try:
        request = make_request(given, config.rootpath, random_seed=shared["random_seed"])
    except BadInput as error:
        pytest.exit(f"tensor-conformance: {error}", returncode=2)
    return replace(request, started=shared["started"])
