"""Takes results as they arrive, saves failing cases, and writes the report files at the end."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import defused
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._formats.writing import is_stream, write_atomically
from tensor_conformance._report.data import Data, report_data
from tensor_conformance._report.drafts import Drafts
from tensor_conformance._report.junit import render_junit
from tensor_conformance._report.part import Parts
from tensor_conformance._report.saving import save
from tensor_conformance._report.summary import BackendSummary, Summary
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import Result, Selection


class Recorder:
    """There is one a run, in its first process, so nothing is saved twice under `-n`."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._running: dict[tuple[str, str], Result] = {}  # the latest word from each job that has not ended
        self._tables: set[str | None] = set()
        self._parts = Parts(request) if request.options.shard and request.options.json else None
        self._drafts = Drafts(request.options)
        self.junit: Path | None = None
        self.summary = Summary(request.options, request.is_replay)

    def select(self, selection: Selection) -> None:
        self._tables.add(selection.table)
        self.summary.of(selection.about).select(selection)
        if self._parts:
            self._parts.select(selection)

    def withdraw(self, target: str, job: str) -> None:
        if backend := self.summary.backends.get(target):
            backend.withdraw(job)

    def note_progress(self, result: Result) -> list[Failure]:
        """Saves and returns the failures that are new."""
        self._running[result.about.target, result.job] = result
        settled = self.summary.of(result.about).found
        unsettled = [failure for key, failure in result.failures.items() if key not in settled]
        new = [self._drafts.add(failure, result.about) for failure in unsettled if failure not in self._drafts]
        self._prune_drafts()
        return new

    def add(self, result: Result) -> BackendSummary:
        self._running.pop((result.about.target, result.job), None)
        backend = self.summary.of(result.about)
        backend.add(result)
        if self._parts:
            self._parts.add(result)
        for failure in backend.failures if result.failures else ():
            try:
                save(failure, backend.about, self._request.options)
            except BadInput as error:
                self.summary.unwritten = self.summary.unwritten or [str(error)]  # a full disk is said once
        self._prune_drafts()
        return backend

    def _prune_drafts(self) -> None:
        if not self.summary.unwritten:  # or a draft may be the only file that its bug has
            running = (failure for result in self._running.values() for failure in result.failures.values())
            settled = (failure for backend in self.summary.backends.values() for failure in backend.found.values())
            self._drafts.prune(running, settled)

    def add_unfinished(self) -> list[Result]:
        """Keeps what the jobs that never ended had found."""
        results = list(self._running.values())
        for result in results:
            result.cut_short = "interrupted" if self.summary.interrupted else "its process ended"
            self.add(result)
        return results

    def finish(self) -> Data:
        summary = self.summary
        summary.seconds = time.time() - self._request.started
        names = [backend.about.name for backend in summary.backends.values()]
        summary.warnings = self._request.settings.unused_tables(self._tables, names)
        summary.warnings += [text for backend in summary.backends.values() for text in backend.about.warnings]
        summary.warnings += [text for backend in summary.backends.values() for text in backend.warnings]
        for about in (backend.about for backend in summary.backends.values() if backend.found):
            summary.warnings += self._request.settings.near_misses(about.name, about.label)
        if self._request.options.bug_reports and not summary.interrupted:
            from tensor_conformance._report.bug_reports import write_bug_reports  # Jinja is slow to import

            write_bug_reports(summary, self._request)
        return self._write_reports(self._files())

    def amend(self, unwritten: str) -> Data:
        """For output that was lost after `finish`."""
        self.summary.unwritten.append(unwritten)
        return self._write_reports({path: render for path, render in self._files().items() if not is_stream(path)})

    def _write_reports(self, files: dict[Path, Callable[[Data], str | bytes]]) -> Data:
        # A file that cannot be written changes the status, so the others are then written again.
        while True:
            report = self._report()
            failed = [path for path, render in files.items() if not self._wrote(path, render(report))]
            if not failed:
                return report
            files = {path: render for path, render in files.items() if path not in failed and not is_stream(path)}

    def _report(self) -> Data:
        return report_data(self.summary) | ({"part": self._parts.packed(self.summary)} if self._parts else {})

    def _files(self) -> dict[Path, Callable[[Data], str | bytes]]:
        options = self._request.options
        renderers: list[tuple[Path | None, Callable[[Data], str | bytes]]] = [
            (options.json, lambda report: defused(json.dumps(report, indent=1, default=str)) + "\n"),
            (self.junit, lambda report: render_junit(self.summary, report)),
            (options.markdown, lambda report: _page("report.md.jinja", report)),
            (options.html, lambda report: _page("report.html.jinja", report)),
        ]
        return {path: render for path, render in renderers if path}

    def _wrote(self, path: Path, content: str | bytes) -> bool:
        try:
            write_atomically(path, content)
        except BadInput as error:
            self.summary.unwritten.append(str(error))
            return False
        return True


def _page(template: str, report: Data) -> str:
    from tensor_conformance._report.pages import render  # Jinja is slow to import

    return render(template, report)
