"""Hands the events of a command to its recorder, and ends with the verdict."""

import gc
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console

from tensor_conformance._check.float_mode import default_float_mode
from tensor_conformance._front.cli.log import lost_output
from tensor_conformance._report.progress import ProgressDisplay
from tensor_conformance._report.recorder import Recorder
from tensor_conformance._report.terminal import print_report
from tensor_conformance._run.engine import YOUNG_OBJECTS, Engine, interrupted_by_termination
from tensor_conformance._run.request import Request

_HYPOTHESIS_CACHE = "HYPOTHESIS_STORAGE_DIRECTORY"


def record_run(request: Request, processes: int, junit: Path | None = None) -> Recorder:
    """Shows the run as it goes, and writes its report files."""
    with (
        interrupted_by_termination(),
        hypothesis_cache_aside(),
        ProgressDisplay(Console(), request, max(processes, 1)) as display,
        default_float_mode(),
    ):
        recorder = Recorder(request, junit=junit, display=display)
        if processes > 1:
            from tensor_conformance._front.pytest import command  # only now is pytest needed

            with _environment(command.VARIABLES):
                command.run_on_xdist(request, processes, recorder)
        else:
            _run_here(request, recorder)
        recorder.finish()
    return recorder


def _run_here(request: Request, recorder: Recorder) -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    engine = Engine(request, request.agendas)
    try:
        recorder.take_all(engine.run())
    except KeyboardInterrupt:
        recorder.take_all(engine.interrupt())
    finally:
        engine.kill()


def conclude(recorder: Recorder) -> int:
    """Prints the report, and returns the exit status."""
    report = recorder.finish()
    print_report(Console(), report)
    if problem := lost_output():
        report = recorder.amend(problem)
    status: int = report["status"]
    return status


@contextmanager
def hypothesis_cache_aside() -> Iterator[None]:
    """Keeps it out of the user's folder, unless they have chosen a place for it."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        _environment({_HYPOTHESIS_CACHE: os.environ.get(_HYPOTHESIS_CACHE, scratch)}),
    ):
        yield


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(earlier)
