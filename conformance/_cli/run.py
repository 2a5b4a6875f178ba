"""`conformance run` and `conformance replay`."""

from pathlib import Path
from typing import Any

import click

from tensor_conformance._cli.options import backend_option, given, processes_option, run_options

_junit = click.option("--junit", type=click.Path(path_type=Path), metavar="FILE", help="Write the report as JUnit XML.")
_exit_first = click.option("--exit-first", "-x", is_flag=True, help="Stop after the first item that fails.")


@click.command()
@backend_option
@run_options()
@_junit
@_exit_first
@processes_option
def run(backend_names: tuple[str, ...], processes: int, junit: Path | None, exit_first: bool, **options: Any) -> None:
    """Generate cases and check backends against them."""
    from tensor_conformance._cli.front import run_items
    from tensor_conformance._suite.request import make_request

    request = make_request(given(options), Path.cwd()).with_backends(backend_names)
    raise SystemExit(run_items(request, processes, junit=junit, exit_first=exit_first).status)


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@backend_option
@click.option("--case", "cases", multiple=True, metavar="JSON", help="One entry of a case file. Repeat it for more.")
@run_options(generating=False)
@_junit
@_exit_first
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
    from tensor_conformance._cli.front import run_items
    from tensor_conformance._errors import BadInput
    from tensor_conformance._files.case_reader import SHIPPED_CORPUS, read_line, read_paths
    from tensor_conformance._suite.request import make_request

    entries = read_paths(paths if paths or cases else [SHIPPED_CORPUS])
    entries += [read_line(text, f"--case {number}", f"case-{number}") for number, text in enumerate(cases, start=1)]
    if not entries:
        raise BadInput(f"there is no case in {', '.join(map(str, paths))}")
    request = make_request(given(options), Path.cwd(), entries).with_backends(backend_names)
    raise SystemExit(run_items(request, processes, junit=junit, exit_first=exit_first).status)
