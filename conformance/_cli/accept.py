"""`conformance accept`."""

from datetime import date
from pathlib import Path
from typing import Any

import click

from tensor_conformance._cli.options import backend_option, given, processes_option, run_options

# A crash stops its item early, so recording it can uncover further failures.
_MOST_RUNS = 8


@click.command()
@backend_option
@click.option("--reason", metavar="TEXT", help="The reason to record. By default: the date and the failure's message.")
@run_options(without=("json", "markdown", "html", "no_known"))
@processes_option
def accept(backend_names: tuple[str, ...], reason: str | None, processes: int, **options: Any) -> None:
    """Record today's failures as known, in pyproject.toml.

    It runs the suite, appends an entry for each bug, and runs it again until nothing new fails.
    """
    from tensor_conformance._cli.front import run_items
    from tensor_conformance._diagnosis.known import Known
    from tensor_conformance._files.settings import add_known, start
    from tensor_conformance._files.writing import require_writable
    from tensor_conformance._suite.request import make_request

    if options["settings"]:
        start(options["settings"])
    for _ in range(_MOST_RUNS):
        request = make_request(given(options), Path.cwd()).with_backends(backend_names)
        require_writable(request.settings.file)
        if not request.options.shrink_time:
            raise click.UsageError("conditions come from diagnosis, so --shrink-time cannot be 0")
        options["seed"] = request.options.seed
        summary = run_items(request, processes)
        entries = {
            (backend.about.label, failure.op, failure.symptom, str(failure.trigger.when)): Known(
                backend.about.label,
                failure.fault.kind,
                reason or f"accepted on {date.today()}: {failure.fault.message.splitlines()[0]:.120}",
                failure.trigger.when,
                failure.steps,
            )
            for backend in summary.backends.values()
            for failure in backend.found.values()
            if failure.steps and failure.fault.kind != "flaky"
        }
        if not entries or summary.interrupted:
            break
        add_known(request.settings.file, list(entries.values()))
        click.echo(f"\nAdded {len(entries)} known failure(s) to {request.settings.file}. Running again.\n")
    if summary.status == 1:
        click.echo("What still fails was not recorded: flaky and shutdown failures and stale entries cannot be.")
    raise SystemExit(summary.status)
