"""`python -m benchmarks.compilers_minute`: what a time limit buys a slow compiler, on a clock that needs no waiting.

The compiler is a mock with every op of `numpy-compiler`. A model of one case takes as long as in the runtime of that
name, and each further case in it half as long. The faults are those of `benchmarks.triggers` for built-in ops, and one
is met where a case that runs, and moves something, is in its row and meets its condition.
"""

import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.triggers.catalog import FAULTS
from tensor_conformance._host.worker.target import of_class
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.properties import moves_nothing
from tensor_conformance._run.engine import Engine
from tensor_conformance._run.events import BrokeDown
from tensor_conformance._run.jobs import places_of
from tensor_conformance._run.request import make_request
from tensor_conformance._run.result import Result
from tensor_conformance.backends.numpy_compiler import NumpyCompiler
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import unmarked

SECONDS_A_CASE = {"TVM": 0.25, "IREE": 0.5, "ExecuTorch": 1.25, "ExecuTorch with XNNPACK": 10}


@dataclass
class Minute:
    """What has happened so far."""

    compiling: float = 0  # seconds
    batches: list[int] = field(default_factory=list)
    ran: list[list] = field(default_factory=list)  # for each program: the cases that it has run
    met: set[str] = field(default_factory=set)

    @property
    def programs_by_op(self) -> Counter:
        return Counter(cases[0].op.name for cases in self.ran if cases)


def mock_compiler(minute: Minute, seconds_a_case: float, rows) -> type[NumpyCompiler]:
    class Mock(NumpyCompiler):
        capabilities = rows

        def compile(self, cases):
            minute.compiling += seconds_a_case * (1 + len(cases)) / 2
            minute.batches.append(len(cases))
            minute.ran += [[] for _ in cases]
            return list(map(partial(partial, self._watched), super().compile(cases), minute.ran[-len(cases) :]))

        def _watched(self, program, ran, inputs, outputs):
            if (case := context_of(self).case) not in ran:
                ran.append(case)
                minute.met.update(_faults_in(case, inputs, outputs))
            program(inputs, outputs)

    return Mock


def _faults_in(case, inputs, outputs):
    plain = assign(case, unmarked(case))
    for name, fault in FAULTS.items():
        can_have_it = case.op.name in fault.row._op_types and not moves_nothing(case) and fault.row.admits(plain)
        if can_have_it and not fault.before_each_call and fault.when(case.op, inputs, outputs):
            yield name


@contextmanager
def _on_the_clock(clock):
    real, time.monotonic = time.monotonic, clock
    try:
        yield
    finally:
        time.monotonic = real


def run(seconds_a_case: float, limit: float, rows=NumpyCompiler.capabilities, own_time=time.process_time) -> Minute:
    """The suite's `own_time` counts too."""
    minute = Minute()
    backend = mock_compiler(minute, seconds_a_case, rows)
    with TemporaryDirectory() as folder, _on_the_clock(lambda: minute.compiling + own_time()):
        request = make_request({"in_process": True, "time": limit, "shrink_time": 0}, Path(folder))
        agenda = request.agenda_for(of_class(backend, {}, in_process=True), backend)
        for event in Engine(request, [agenda], clock=time.monotonic).run():
            if problem := event.failures if isinstance(event, Result) else isinstance(event, BrokeDown) and event:
                raise click.ClickException(f"the run went wrong, so its figures would mean nothing: {problem}")
    return minute


@click.command(help=__doc__)
@click.option("--time", "limit", default=60.0, show_default=True)
def main(limit: float) -> None:
    rows = NumpyCompiler.capabilities
    ops = sum(bool(Space(rows, op, None)) for op, _ in places_of(rows))
    click.echo(f"| As slow as | Compiling | Models | Programs run | Ops of {ops} | At several sizes | Faults met |")
    click.echo("|---|--:|--:|--:|--:|--:|--:|")
    for name, seconds in SECONDS_A_CASE.items():
        minute = run(seconds, limit)
        by_op, resized = minute.programs_by_op, sum(len(cases) > 1 for cases in minute.ran)
        cells = f"{minute.compiling:.0f} s", len(minute.batches), by_op.total(), len(by_op), resized, len(minute.met)
        click.echo(f"| {name} | {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
