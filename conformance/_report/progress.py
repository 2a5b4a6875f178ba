"""Shows a run as it goes: a bar on a terminal, plain lines in a log."""

import time
from statistics import median

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from tensor_conformance._basics.text import one_line
from tensor_conformance._report.recorder import Display
from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._report.terminal import line
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import Result

_LOG_EVERY = 10  # seconds
_SLOW_RUN = 180  # seconds
_ENOUGH_CASES = 24  # to tell a slow backend from one that is compiling its first kernels
_ENOUGH_SECONDS = 5


class ProgressDisplay(Display):
    def __init__(self, console: Console, request: Request, processes: int) -> None:
        self._console, self._processes = console, processes
        self._executed: dict[str, int] = {}
        self._projected: set[str] = set()
        seconds = request.options.time
        self._has_budget, self._began = bool(seconds), time.time()
        self._fuzz_ends = request.started + seconds if request.fuzz and seconds else None  # on the wall clock
        self._last_line = 0.0
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        self._bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("starting", total=None)

    def __enter__(self) -> "ProgressDisplay":
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def show(self, result: Result, backend: BackendSummary) -> None:
        about = result.about
        if not result.executed:
            return
        is_first = about.target not in self._executed
        executed = self._executed[about.target] = self._executed.get(about.target, 0) + result.executed
        if self._fuzz_ends:
            state = _state_of_search(backend, self._fuzz_ends)
            done, total = time.time() - self._began, self._fuzz_ends - self._began
        else:  # the number of cases is known only roughly, so the bar never claims to be done
            state, done, total = f"at {result.job}", executed, max(about.expected_cases, executed * 1.02)
        text = f"{about.label}: {executed:,} run, {state}"
        self._bar.update(self._task, description=one_line(text), completed=done, total=total)
        if not self._console.is_terminal and (is_first or time.monotonic() - self._last_line > _LOG_EVERY):
            line(self._console, text)
            self._last_line = time.monotonic()
        self._project(backend)

    def announce(self, text: str) -> None:
        line(self._console, text, "red")

    def _project(self, backend: BackendSummary) -> None:
        about, seconds = backend.about, backend.case_seconds
        if about.target in self._projected or (len(seconds) < _ENOUGH_CASES and sum(seconds) < _ENOUGH_SECONDS):
            return
        self._projected.add(about.target)
        total = median(seconds) * about.expected_cases / self._processes
        if total > _SLOW_RUN and not self._has_budget:
            pace = (
                f"at {median(seconds) * 1000:,.0f} ms a case, the projected duration is about {total / 60:,.0f} minutes"
            )
            line(self._console, f"{about.label}: {pace}; --profile quick, --time and -n shorten it", "yellow")


def _state_of_search(backend: BackendSummary, end: float) -> str:
    kept, bugs = backend.fuzzed.kept if backend.fuzzed else 0, len(backend.bugs())
    found = f"{len(backend.paths):,} paths, {kept:,} kept, {bugs} {'bug' if bugs == 1 else 'bugs'}"
    return f"{found}, {max(end - time.time(), 0):,.0f} s left"
