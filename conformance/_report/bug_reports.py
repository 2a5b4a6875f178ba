"""`--bug-reports`: a stand-alone script for each failure, and a page to send with it."""

from importlib.metadata import version
from pathlib import Path

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._formats.corpus import name_of
from tensor_conformance._formats.writing import write_atomically
from tensor_conformance._host.worker.target import parse
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.backend import Unavailable
from tensor_conformance._report import wording
from tensor_conformance._report.data import failure_data
from tensor_conformance._report.pages import fill
from tensor_conformance._report.scripts.confirming import (
    START_SECONDS,
    Attempt,
    has_native_code,
    model_file,
    plainest_script,
)
from tensor_conformance._report.scripts.script import Detail
from tensor_conformance._report.summary import BackendSummary, Summary
from tensor_conformance._run.about import About
from tensor_conformance._run.options import Options
from tensor_conformance._run.request import Request


def write_bug_reports(summary: Summary, request: Request) -> None:
    """What cannot be written is a warning, since the run has failed in any case."""
    assert request.options.bug_reports
    for number, backend in enumerate(summary.backends.values(), start=1):
        folder = request.options.bug_reports / (str(number) if len(summary.backends) > 1 else "")
        try:
            summary.warnings += _write_all(backend, request, folder)
        except (BadInput, Unavailable) as error:
            summary.warnings.append(f"no bug reports for {backend.about.label}: {error}")
        except KeyboardInterrupt:  # the run itself is complete, and its reports are still to be written
            summary.warnings.append("interrupted while writing the bug reports, so some are missing")
            return


def _write_all(backend: BackendSummary, request: Request, folder: Path) -> list[str]:
    about, warnings = backend.about, list[str]()
    failures = [failure for failure in backend.failures if failure.steps]
    if not failures:
        return warnings
    agenda = next((agenda for agenda in request.agendas if str(agenda.target) == about.target), None)
    worker = (agenda or request.agenda_for(parse(about.target))).open(request.options)
    try:
        if not worker.call("apply", has_native_code):
            raise BadInput("it is not a NativeBackend, so it has no code to put in a script")
        for failure in failures:
            file = folder / f"{name_of(failure.steps)}-{failure.fault.kind}.md"
            try:
                attempt = _write(worker, failure, about, request.options, file)
            except BadInput as error:
                warnings.append(f"no bug report for {failure.steps[-1]}: {error}")
                continue
            backend.found[failure.id].bug_report = file
            if not attempt.shows_it:
                last_line = attempt.output.rpartition("\n")[2]
                ending = f"{attempt.ending} ({last_line})" if last_line else attempt.ending
                warnings.append(f"the script of {file} does not show the failure: it {ending}")
    finally:
        worker.kill()
    return warnings


def _write(worker: Worker, failure: Failure, about: About, options: Options, file: Path) -> Attempt:
    data = failure_data(failure, about, options)
    title = f"{about.device or about.name}: {wording.heading(data).splitlines()[0]}"
    arguments = failure.steps, failure.fault, title, options.timeout, options.strict
    seconds = (len(Detail) + 1) * (START_SECONDS + options.timeout)  # each attempt, and one call in the worker
    model = None
    if found := worker.call("apply", model_file, failure.steps[-1], timeout=seconds):
        write_atomically(model := file.with_suffix(found[0]), found[1])
    attempt: Attempt = worker.call("apply", plainest_script, *arguments, timeout=seconds)
    write_atomically(file.with_suffix(".py"), attempt.script)
    suite = version("tensor-conformance")
    page = fill("bug_report.md.jinja", failure=data, about=about, attempt=attempt, suite=suite, model=model)
    write_atomically(file, page)
    return attempt
