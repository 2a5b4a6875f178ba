"""`conformance bench`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import printable
from tensor_conformance._front.cli.options import backend_option, given, run_options
from tensor_conformance._run.options import FLAGS

if TYPE_CHECKING:
    from tensor_conformance._tools.bench.results import Run

_SHARED = {"size_limit", "strict", "timeout", "in_process", "wrapper", "settings"}
_FILE = click.Path(path_type=Path)
_COUNT = click.IntRange(min=0)


@click.command()
@click.argument("sources", nargs=-1, metavar="[SET]...")
@backend_option
@click.option("--dtype", "dtypes", multiple=True, metavar="NAME", help="Instead of the set's own. Repeat it for more.")
@click.option("--layout", metavar="KIND", help="Instead of the backend's plainest, such as texture or row_major.")
@click.option("-k", "words", multiple=True, metavar="TEXT", help="Only cases with this in their name.")
@click.option("--min-elements", type=_COUNT, default=0, metavar="N", help="Only cases with a tensor this large.")
@click.option("--max-elements", type=_COUNT, metavar="N", help="Only cases with no tensor larger than this.")
@click.option("--rounds", type=click.IntRange(1, 10_000), default=20, metavar="N", help="Timed runs (default 20).")
@click.option("--json", "json_path", type=_FILE, metavar="FILE", help="Save the run, in pytest-benchmark's format.")
@click.option("--compare", "files", type=_FILE, multiple=True, metavar="FILE", help="A saved run. Repeat it for more.")
@click.option("--threshold", type=float, metavar="PERCENT", help="Exit 1 if a case is slower by more than this.")
@click.option("--plot", "plot_path", type=_FILE, metavar="FILE", help="Draw the runs as PNG, SVG or PDF.")
@run_options(without=FLAGS.keys() - _SHARED)
def bench(
    sources: tuple[str, ...],
    backend_names: tuple[str, ...],
    dtypes: tuple[str, ...],
    layout: str | None,
    words: tuple[str, ...],
    min_elements: int,
    max_elements: int | None,
    rounds: int,
    json_path: Path | None,
    files: tuple[Path, ...],
    threshold: float | None,
    plot_path: Path | None,
    **options: Any,
) -> None:
    """Time the cases that conform, and compare runs.

    A SET is rank4, high-rank, offsets, models, random-int8 (or float16, float32, float64) or a case file. A backend is
    compared with its own saved run; without one, all are compared with the first. With --compare and no SET, nothing
    is run.
    """
    from tensor_conformance._run.request import make_request
    from tensor_conformance._tools.bench import saved
    from tensor_conformance._tools.bench.plot import plot, require_plottable
    from tensor_conformance._tools.bench.session import time_backends
    from tensor_conformance._tools.bench.sets import SETS, select

    if not sources and (backend_names or json_path or not files):
        raise BadInput(f"name a set ({', '.join(SETS)}) or a case file")
    if threshold is not None and not 0 <= threshold < math.inf:
        raise BadInput(f"--threshold {threshold:g} is not a percentage of 0 or more")
    if plot_path:
        require_plottable(plot_path)
    if json_path:
        saved.require_savable(json_path)
    earlier = [run for file in files for run in saved.load(file)]
    request = make_request(given(options), Path.cwd(), replay=[]).with_backends(backend_names) if sources else None
    if request and not (backend_names or request.settings.targets()):
        raise BadInput("name a backend to time with --backend")
    if threshold is not None and len(earlier) + len(request.agendas if request else ()) < 2:
        raise BadInput("--threshold needs two runs: give a second --backend, or a saved run with --compare")

    fresh: list[Run] = []
    if request:
        for warning in request.unused_tables(request.agendas):
            click.echo(warning, err=True)
        sizes = min_elements, math.inf if max_elements is None else max_elements
        benchmarks = select(sources, dtypes, words, sizes, request.parse)
        try:
            time_backends(request, benchmarks, layout, rounds, fresh, _echo)
        finally:
            if json_path and any(run.rows for run in fresh):
                saved.save(json_path, fresh)
    runs = earlier + fresh
    if not fresh and len(runs) == 1:
        _show(runs[0])
    if plot_path:
        plot(plot_path, runs)
    raise SystemExit(_judge(runs, threshold))


def _echo(text: str) -> None:
    click.echo(printable(text))


def _show(run: Run) -> None:
    from tensor_conformance._tools.bench.tables import RunTable, summary

    table = RunTable(row.name for row in run.rows)
    _echo("\n".join([table.heading(run), *map(table.row, run.rows), "", *summary(run)]))


def _judge(runs: Sequence[Run], threshold: float | None) -> int:
    """Prints the comparisons, and returns the exit status."""
    from tensor_conformance._tools.bench.comparison import comparisons
    from tensor_conformance._tools.bench.tables import compared

    # A failure that an earlier run has saved is history, unless that run is the one being judged.
    judged = [run for run in runs if not run.file] or runs[1:] or runs
    failed = any(row.status == "failed" for run in judged for row in run.rows)
    regressed = False
    try:
        for comparison in comparisons(runs):
            comparison.require_judgeable(threshold)
            _echo("\n".join([*compared(comparison, threshold), ""]))
            regressed |= threshold is not None and any(pair.regressed(threshold) for pair in comparison.pairs)
        if not regressed and (idle := [run.label for run in judged if not run.timed]):
            raise BadInput(f"no case was timed on {', '.join(idle)}")
    except BadInput as error:
        if not failed:
            raise
        click.echo(error, err=True)
    return int(failed or regressed)
