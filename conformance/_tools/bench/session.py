"""Times the benchmarks on each backend in turn, printing rows as they come."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._model.backend import Unavailable
from tensor_conformance._run.request import Request
from tensor_conformance._tools.bench.results import Row, Run
from tensor_conformance._tools.bench.sets import Benchmark
from tensor_conformance._tools.bench.tables import RunTable, summary
from tensor_conformance._tools.bench.timing import Timer


def time_backends(
    request: Request,
    benchmarks: Sequence[Benchmark],
    layout: str | None,
    rounds: int,
    runs: list[Run],
    echo: Callable[[str], None],
) -> None:
    """Fills `runs` as it goes, so that an interrupted session keeps what it has measured."""
    options, table = request.options, RunTable(benchmark.name for benchmark in benchmarks)
    with ExitStack() as stack:
        # All open first: a mistake in the last backend's name should not cost the time of the others.
        timers = {}
        for agenda in request.agendas:
            try:
                worker = agenda.open(options)
            except Unavailable as reason:
                raise BadInput(f"backend {agenda.target} is unavailable: {reason}") from None
            stack.callback(worker.discard)
            timers[worker] = Timer(worker, layout, rounds, options.size_limit)
        names = [worker.description.label for worker in timers]
        for (worker, timer), name in zip(timers.items(), names, strict=True):
            label = name if names.count(name) == 1 else str(worker.target)
            run = Run(label, worker.description.device, worker.description.clock)
            runs.append(run)
            echo(table.heading(run))
            for benchmark in benchmarks:
                run.rows.append(timer.time(benchmark))
                echo(table.row(run.rows[-1]))
            if fault := worker.close():
                run.rows.append(Row("shutdown", "shutdown", "failed", f"{fault.kind}: {fault.message}"))
                echo(table.row(run.rows[-1]))
            echo("\n".join(["", *summary(run), ""]))
