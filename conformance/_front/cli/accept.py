"""`conformance accept`."""

from pathlib import Path
from typing import Any

import click

from tensor_conformance._front.cli.options import backend_option, given, processes_option, run_options
from tensor_conformance._run.options import REPORTS

# A crash stops its job early, so recording it can uncover further failures.
_MOST_RUNS = 8


@click.command()
@backend_option
@click.option("--reason", metavar="TEXT", help="The reason to record. By default: the date and the failure's message.")
@run_options(without=(*REPORTS, "no_known", "bug_reports"))
@processes_option
def accept(backend_names: tuple[str, ...], reason: str | None, processes: int, **options: Any) -> None:
    """Record today's failures as known, in pyproject.toml.

    It runs the suite, proposes an entry for each bug, and runs again to test them. Those that hold are appended.
    """
    from dataclasses import replace

    from tensor_conformance._formats.writing import require_writable
    from tensor_conformance._front.cli.proposals import Proposals
    from tensor_conformance._front.cli.reporting import conclude, record_run
    from tensor_conformance._run.request import make_request
    from tensor_conformance._run.settings import add_known, start

    if options["settings"]:
        start(options["settings"])
    proposals = Proposals(reason)
    for runs in range(1, _MOST_RUNS + 1):
        request = make_request(given(options), Path.cwd())
        settings = request.settings
        require_writable(settings.file)
        if not request.options.shrink_time:
            raise click.UsageError("conditions come from diagnosis, so --shrink-time cannot be 0")
        options["seed"] = request.options.seed
        request = replace(
            request,
            settings=replace(settings, known=(*settings.known, *proposals.numbered_after(len(settings.table.known)))),
        )
        request = request.with_backends(backend_names)
        recorder = record_run(request, processes)
        status, summary = conclude(recorder), recorder.summary
        if summary.interrupted or summary.breakdowns:
            raise SystemExit(status)
        held, refuted = proposals.settle(summary)
        if held:
            add_known(settings.file, held)
            click.echo("\n".join(["", *(f"Added to {settings.file}: {known.in_words()}" for known in held)]))
        status = 1 if refuted else status
        if not (proposals.propose(summary, request) or refuted) or runs == _MOST_RUNS:
            break
        click.echo("".join(f"\nNot exact, as a passing case meets it: {known.in_words()}" for known in refuted))
        click.echo("Running again, to test what would be recorded.\n")
    for text in proposals.need_a_person():
        click.echo(f"Not recorded, and needs a person: {text}")
        status = 1  # though the last run may have passed
    if status == 1:
        click.echo("What still fails was not recorded. Mend it, or write its entry by hand; stale entries must go.")
    raise SystemExit(status)
