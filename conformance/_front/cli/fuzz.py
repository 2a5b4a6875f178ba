"""`conformance fuzz`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tensor_conformance._formats.writing import require_writable
from tensor_conformance._front.cli.options import backend_option, given, processes_option, run_options
from tensor_conformance._front.cli.run import exit_first_option, junit_option, remove_earlier_reports

_STATE = ".conformance-fuzz"


@click.command()
@backend_option
@run_options()
@click.option(
    "--state",
    type=click.Path(path_type=Path),
    default=_STATE,
    metavar="DIR",
    help=f"Keep cases in this folder, and resume from it (default {_STATE}).",
)
@junit_option
@exit_first_option
@processes_option
def fuzz(
    backend_names: tuple[str, ...], processes: int, state: Path, junit: Path | None, exit_first: bool, **options: Any
) -> None:
    """Search until --time is up, and learn from the paths that cases reach."""
    remove_earlier_reports(options, junit)
    if options["time"] is None:
        raise click.UsageError("fuzz runs until its time is up, so it needs --time SECONDS")
    require_writable(state, folder=True)

    from tensor_conformance._front.cli.front import run_items
    from tensor_conformance._run.request import FuzzPlan, make_request

    plan = FuzzPlan(state.absolute(), max(processes, 1))
    request = replace(make_request(given(options), Path.cwd()), fuzz=plan).with_backends(backend_names)
    raise SystemExit(run_items(request, processes, junit=junit, exit_first=exit_first).status)
