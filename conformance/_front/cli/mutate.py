"""`conformance mutate`."""

from pathlib import Path
from typing import Any

import click

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.outputs import MUTANTS, require_replaceable
from tensor_conformance._front.cli.options import backend_option, given, run_options
from tensor_conformance._run.options import FLAGS

_SHARED = {"op", "profile", "seed", "no_corpus", "strict", "timeout", "wrapper", "settings", "json"}
_FILE = click.Path(path_type=Path)
_COUNT = click.IntRange(min=1)


@click.command()
@backend_option
@click.option("--file", "files", multiple=True, metavar="NAME", help="Mutate only this GLSL file. Repeat it for more.")
@click.option("--sample", type=_COUNT, metavar="N", help="Only this many mutants, chosen by the seed.")
@click.option("--max-cases", type=_COUNT, metavar="N", help="Give up on a mutant after N cases a shader variant.")
@click.option("--equivalents", type=_FILE, metavar="FILE", help="The survivors that are explained as equivalent.")
@click.option("--recheck", is_flag=True, help="Run every case on the explained mutants too, not only the first few.")
@click.option("--resume", type=_FILE, metavar="FILE", help="Keep what still stands of this earlier JSON report.")
@click.option("--min-score", type=click.IntRange(0, 100), default=100, metavar="PERCENT", help="Default 100.")
@click.option("--count-unused", is_flag=True, help="For --min-score, mutants in code that no case runs are survivors.")
@run_options(without=FLAGS.keys() - _SHARED)
def mutate(
    backend_names: tuple[str, ...],
    files: tuple[str, ...],
    sample: int | None,
    max_cases: int | None,
    equivalents: Path | None,
    recheck: bool,
    resume: Path | None,
    min_score: int,
    count_unused: bool,
    **options: Any,
) -> None:
    """Plant small faults in a backend's GLSL, and see which the suite catches.

    The backend is `vulkan` unless another is named. Its files are only read. Exits 1 if the adjusted rate of
    kills is under --min-score, or an entry of --equivalents is stale.
    """
    from tensor_conformance._formats.writing import write_atomically
    from tensor_conformance._front.cli.reporting import hypothesis_cache_aside
    from tensor_conformance._run.request import make_request
    from tensor_conformance._tools.mutate.campaign import Campaign, Scope, live_worker
    from tensor_conformance._tools.mutate.compiler import require_tools
    from tensor_conformance._tools.mutate.mutants import read_equivalents
    from tensor_conformance._tools.mutate.report import read_report

    if len(backend_names) > 1:
        raise BadInput("mutate takes one --backend at a time")
    require_replaceable(options["json"], MUTANTS)
    require_tools()
    request = make_request(given(options), Path.cwd()).with_backends(backend_names or ["vulkan"])
    reasons = read_equivalents(equivalents) if equivalents else {}
    scope = Scope(files, sample, max_cases, reasons, recheck, read_report(resume) if resume else None)
    campaign = None
    try:
        with hypothesis_cache_aside(), live_worker(request) as worker:
            click.echo("Running the suite once, to learn which cases reach which shader.", err=True)
            campaign = Campaign(worker, request, scope)
            click.echo(campaign)
            for number, judged in enumerate(campaign.run(), start=1):
                if judged.status == "survived":
                    click.echo(f"[{number}/{len(campaign.mutants)}] {judged}")
    finally:
        if campaign and campaign.report.mutants and request.options.json:
            write_atomically(request.options.json, campaign.report.model_dump_json(indent=1) + "\n")
    report = campaign.report
    click.echo("\n".join(["", *report.summary()]))
    if report.score.adjusted is None:
        raise BadInput("no mutant could be judged: none is in use, compiles and differs from the original")
    counts = report.score.counts
    missed = counts["survived"] + (counts["unused"] if count_unused else 0)
    is_enough = 100 * counts["killed"] >= min_score * (counts["killed"] + missed)
    if count_unused:
        click.echo(f"With the unused as survivors, {counts['killed'] / (counts['killed'] + missed):.1%} are killed.")
    raise SystemExit(0 if is_enough and not report.stale else 1)
