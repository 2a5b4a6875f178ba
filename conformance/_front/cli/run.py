"""`conformance run`, `replay` and `fuzz`, and `merge` for their shards."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.outputs import clear_reports
from tensor_conformance._formats.writing import require_writable
from tensor_conformance._front.cli.options import backend_option, given, processes_option, run_options
from tensor_conformance._run.options import FLAGS, REPORTS

_STATE = ".conformance-fuzz"

junit_option = click.option(
    "--junit", type=click.Path(path_type=Path), metavar="FILE", help="Write the report as JUnit XML."
)
exit_first_option = click.option("--exit-first", "-x", is_flag=True, help="Stop after the first item that fails.")


@click.command()
@backend_option
@run_options()
@junit_option
@exit_first_option
@processes_option
def run(backend_names: tuple[str, ...], processes: int, junit: Path | None, exit_first: bool, **options: Any) -> None:
    """Generate cases and check backends against them."""
    remove_earlier_reports(options, junit)

    from tensor_conformance._front.cli.reporting import conclude, record_run
    from tensor_conformance._run.request import make_request

    request = make_request(given(options), Path.cwd()).with_backends(backend_names)
    raise SystemExit(conclude(record_run(replace(request, exit_first=exit_first), processes, junit)))


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@backend_option
@click.option("--case", "cases", multiple=True, metavar="JSON", help="One entry of a case file. Repeat it for more.")
@run_options(generating=False)
@junit_option
@exit_first_option
@processes_option
def replay(
    paths: tuple[Path, ...],
    backend_names: tuple[str, ...],
    cases: tuple[str, ...],
    processes: int,
    junit: Path | None,
    exit_first: bool,
    **options: Any,
) -> None:
    """Run case files, or folders of them. With no PATH, the shipped corpus."""
    remove_earlier_reports(options, junit, inputs=paths)

    from tensor_conformance._formats.case_reader import SHIPPED_CORPUS, stored_in, stored_line
    from tensor_conformance._front.cli.reporting import conclude, record_run
    from tensor_conformance._run.request import make_request

    entries = stored_in(paths if paths or cases else [SHIPPED_CORPUS])
    entries += [stored_line(text, f"--case {number}", f"case-{number}") for number, text in enumerate(cases, start=1)]
    if not entries:
        raise BadInput(f"there is no case in {', '.join(map(str, paths))}")
    request = make_request(given(options), Path.cwd(), entries).with_backends(backend_names)
    raise SystemExit(conclude(record_run(replace(request, exit_first=exit_first), processes, junit)))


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

    from tensor_conformance._front.cli.reporting import conclude, record_run
    from tensor_conformance._run.request import FuzzPlan, make_request

    plan = FuzzPlan(state.absolute(), max(processes, 1))
    request = replace(make_request(given(options), Path.cwd()), fuzz=plan).with_backends(backend_names)
    raise SystemExit(conclude(record_run(replace(request, exit_first=exit_first), processes, junit)))


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="REPORT...")
@run_options(without=FLAGS.keys() - {"min_coverage", *REPORTS})
def merge(paths: tuple[Path, ...], **options: Any) -> None:
    """Give one verdict and one report from the JSON reports of all the shards of a run."""
    remove_earlier_reports(options, None, inputs=paths)

    from tensor_conformance._front.cli.reporting import conclude
    from tensor_conformance._report.merging import Merger
    from tensor_conformance._report.shards import read_shards

    raise SystemExit(conclude(Merger(read_shards(paths), given(options))))


def remove_earlier_reports(options: dict[str, Any], junit: Path | None, inputs: tuple[Path, ...] = ()) -> None:
    reports = {"junit": junit, **{name: options[name] for name in REPORTS}}
    for report in filter(None, reports.values()):
        if any(report.resolve() == path.resolve() for path in inputs):
            raise BadInput(f"{report} is to be read, and a report would overwrite it")
    clear_reports(reports)
