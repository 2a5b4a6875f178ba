"""`conformance run` and `conformance replay`."""

from pathlib import Path
from typing import Any

import click

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.outputs import clear_reports
from tensor_conformance._front.cli.options import backend_option, given, processes_option, run_options
from tensor_conformance._run.options import REPORTS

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

    from tensor_conformance._front.cli.front import run_items
    from tensor_conformance._run.request import make_request

    request = make_request(given(options), Path.cwd()).with_backends(backend_names)
    raise SystemExit(run_items(request, processes, junit=junit, exit_first=exit_first).status)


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
    from tensor_conformance._front.cli.front import run_items
    from tensor_conformance._run.request import make_request

    entries = stored_in(paths if paths or cases else [SHIPPED_CORPUS])
    entries += [stored_line(text, f"--case {number}", f"case-{number}") for number, text in enumerate(cases, start=1)]
    if not entries:
        raise BadInput(f"there is no case in {', '.join(map(str, paths))}")
    request = make_request(given(options), Path.cwd(), entries).with_backends(backend_names)
    raise SystemExit(run_items(request, processes, junit=junit, exit_first=exit_first).status)


def remove_earlier_reports(options: dict[str, Any], junit: Path | None, inputs: tuple[Path, ...] = ()) -> None:
    reports = {"junit": junit, **{name: options[name] for name in REPORTS}}
    for report in filter(None, reports.values()):
        if any(report.resolve() == path.resolve() for path in inputs):
            raise BadInput(f"{report} is to be read, and a report would overwrite it")
    clear_reports(reports)
