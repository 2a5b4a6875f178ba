"""Takes results as they arrive, saves failing cases, and writes the report files at the end."""

import json
import time

from tensor_conformance._files import corpus
from tensor_conformance._files.writing import write_atomically
from tensor_conformance._report.data import Data, report_data
from tensor_conformance._report.summary import BackendSummary, Summary
from tensor_conformance._suite.jobs import Generated
from tensor_conformance._suite.request import Request
from tensor_conformance._suite.result import Result


class Recorder:
    """There is one a run, in its first process, so nothing is saved twice under `-n`."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.summary = Summary(request.options, is_replay=not any(isinstance(j, Generated) for j in request.jobs))

    def add(self, result: Result) -> BackendSummary:
        backend, folder = self.summary.add(result), self._request.options.save
        for failure in backend.failures if folder and result.failures else ():
            if folder and failure.steps and not failure.file:
                note = f"{failure.fault.kind} on {backend.about.label}: {failure.fault.message}"
                failure.file = corpus.save(folder, failure.steps, note)
        return backend

    def finish(self) -> Data:
        options = self._request.options
        self.summary.seconds = time.time() - self._request.started
        report = report_data(self.summary)
        if options.json:
            write_atomically(options.json, json.dumps(report, indent=1, default=str) + "\n")
        for path, template in (options.markdown, "report.md.jinja"), (options.html, "report.html.jinja"):
            if path:
                from tensor_conformance._report.pages import render  # Jinja is slow to import

                write_atomically(path, render(template, report))
        return report
