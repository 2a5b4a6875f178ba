"""`conformance export` and `conformance judge`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.outputs import SUITE, require_replaceable
from tensor_conformance._front.cli.options import backend_option, given, run_options
from tensor_conformance._front.cli.run import junit_option, remove_earlier_reports
from tensor_conformance._run.options import FLAGS, REPORTS

if TYPE_CHECKING:
    from tensor_conformance._host.worker.target import Target
    from tensor_conformance._run.request import Request

_CHOOSING_CASES = {"op", "dtype", "layout", "profile", "seed", "shard", "no_corpus", "max_elements", "size_limit"}
_GIVING_THE_VERDICT = {"min_coverage", "strict", "save", *REPORTS}
_FOR_BOTH = {"settings", "no_known"}
_MEGABYTE = 1e6


@click.command()
@click.argument("suite", type=click.Path(dir_okay=False, path_type=Path))
@backend_option
@click.option(
    "--greeting",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Take the capabilities from what the program once wrote, and do not start it.",
)
@run_options(without=FLAGS.keys() - _CHOOSING_CASES - _FOR_BOTH)
def export(suite: Path, backend_names: tuple[str, ...], greeting: Path | None, **options: Any) -> None:
    """Write the calls of a run into the file SUITE, for a program with no live link."""
    from tensor_conformance._exec.recording import opened
    from tensor_conformance._model.backend import Unavailable
    from tensor_conformance._run.exporting import Export
    from tensor_conformance._run.request import make_request

    require_replaceable(suite, SUITE)
    request, backend = make_request(given(options), Path.cwd()), None
    if greeting:
        with opened(greeting) as recording:
            backend = recording.backend()
    agenda = request.agenda_for(_program_among(backend_names, request), backend)
    request.check_names([agenda])
    try:
        worker = agenda.open(replace(request.options, in_process=bool(backend)))
    except Unavailable as reason:
        raise BadInput(f"backend {agenda.target} is unavailable: {reason}") from None
    try:
        listed = Export(worker, agenda, request)
    finally:
        worker.kill()
    size = _write(suite, (message.framed() for message in listed.messages()))
    click.echo(f"wrote {listed.cases:,} cases to {suite} ({size / _MEGABYTE:,.1f} MB; the results will be as large)")


def _program_among(names: tuple[str, ...], request: "Request") -> "Target":
    from tensor_conformance._host.worker.target import parse

    targets = list(map(parse, names)) or request.settings.targets() or [parse("exec")]
    if [target.reference for target in targets] != ["exec"]:
        raise BadInput('export needs one program, as in --backend "exec,command=./kernels"')
    return targets[0]


def _write(path: Path, parts: Iterable[bytes]) -> int:
    """Writes the parts as they come, since a suite can be larger than the memory. The program notices a cut one."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            return sum(map(file.write, parts))
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


@click.command()
@click.argument("results", type=click.Path(path_type=Path))
@run_options(without=FLAGS.keys() - _GIVING_THE_VERDICT - _FOR_BOTH)
@junit_option
def judge(results: Path, junit: Path | None, **options: Any) -> None:
    """Give the verdict on the RESULTS that a program wrote for an exported suite."""
    remove_earlier_reports(options, junit, inputs=(results,))

    from tensor_conformance._exec.recording import opened
    from tensor_conformance._front.cli.reporting import conclude
    from tensor_conformance._report.recorder import Recorder
    from tensor_conformance._run.judging import judged
    from tensor_conformance._run.request import make_request

    with opened(results) as recording:
        contents = recording.contents()
        fixed = {**contents.asked.model_dump(), "shrink_time": 0, "no_corpus": True}
        request = make_request(given(options) | fixed, Path.cwd())
        recorder = Recorder(request, junit=junit)
        recorder.take_all(judged(recording, contents, request))
    raise SystemExit(conclude(recorder))
