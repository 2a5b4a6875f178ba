"""`conformance backends`."""

from pathlib import Path
from typing import Any

import click

from tensor_conformance._front.cli.options import backend_option, given, run_options
from tensor_conformance._run.options import FLAGS


@click.command()
@backend_option
@click.option(
    "--check",
    "checked",
    multiple=True,
    metavar="B",
    help="Try each op of B on a trivial case in each dtype and layout.",
)
@run_options(without=FLAGS.keys() - {"settings", "timeout", "in_process", "wrapper"})
def backends(backend_names: tuple[str, ...], checked: tuple[str, ...], **options: Any) -> None:
    """List the backends: on which device each runs, or why it is unavailable."""
    from rich.console import Console

    from tensor_conformance._front.cli.survey import survey
    from tensor_conformance._host.worker.target import installed
    from tensor_conformance._report.terminal import line
    from tensor_conformance._run.request import make_request

    request, named = make_request(given(options), Path.cwd(), replay=[]), [*checked, *backend_names]
    agendas = request.with_backends(named or sorted(installed())).agendas
    agendas += () if named else request.with_backends([]).agendas
    console = Console()
    distinct = {str(agenda.target): agenda for agenda in agendas}.values()
    statuses = [survey(console, agenda, request.options, check=bool(checked)) for agenda in distinct]
    for warning in request.unused_tables(agendas):
        line(console, warning, "yellow")
    raise SystemExit(1 if 1 in statuses else max(statuses) if named else 0)
