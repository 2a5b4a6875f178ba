"""`python -m benchmarks.faults`, from the repository's root."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

import click

from benchmarks.faults import recorded
from benchmarks.faults.catalog import SETS, BrokenFault, load_faults
from benchmarks.faults.command import NotJudged
from benchmarks.faults.planting import clean_copy
from benchmarks.faults.tables import HEADER, RULE, fault_row, totals
from benchmarks.faults.trials import Protocol, require_clean_passes, score_fault

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _NoResult(click.ClickException):
    exit_code = 2


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("names", nargs=-1, metavar="[FAULT or SET]...")
@click.option("--seeds", default=5, type=click.IntRange(0), help="Seeds of the default profile; 0 runs no profile.")
@click.option("--quick/--no-quick", default=True, help="Run the quick profile too, on the first seed.")
@click.option("--shrink/--no-shrink", default=True, help="Shrink each catch of the first seed, which takes longest.")
@click.option("--cases", "case_lists", multiple=True, type=_FILE, help="A case list to compare. Repeat it for more.")
@click.option("--max-elements", default=Protocol.max_elements, help="Leave larger cases of those lists out.")
@click.option("--all-ops", is_flag=True, help="Do not restrict each run to the fault's ops.")
@click.option("--show", is_flag=True, help="Print what the suite says about each fault.")
@click.option("--json", "json_file", type=click.File("w"), help="Write every score, with its cases, as JSON lines.")
@click.option("-n", "processes", default=1, type=click.IntRange(1), help="Faults to try side by side.")
@click.option("--compare", is_flag=True, help="Judge the first seed by the recorded catches, which have some misses.")
@click.option("--record", is_flag=True, help="Make the first seed's catches the recorded ones.")
def main(
    names: tuple[str, ...],
    seeds: int,
    quick: bool,
    shrink: bool,
    case_lists: tuple[Path, ...],
    max_elements: int,
    all_ops: bool,
    show: bool,
    json_file: TextIO | None,
    processes: int,
    compare: bool,
    record: bool,
) -> None:
    """Plant each fault in a copy of the package, and run the suite on it without the corpus.

    Exit status: 0 the default profile caught every fault on every seed; 1 it did not; 2 a fault is broken.
    With --compare, 1 means that it missed a fault which it is recorded to catch.
    """
    faults = load_faults()
    if unknown := set(names) - {*SETS, *(fault.name for fault in faults)}:
        raise click.UsageError(f"there is no fault or set named {', '.join(sorted(unknown))}")
    if (compare or record) and (not seeds or all_ops):
        raise click.UsageError("the recorded catches are those of seed 0, restricted to each fault's ops")
    faults = [fault for fault in faults if not names or fault.name in names or fault.set in names]
    protocol = Protocol(range(seeds), quick, case_lists, max_elements, all_ops, shrink)

    scores, broken = [], []
    click.echo(f"{HEADER}\n{RULE}")
    with clean_copy() as clean, ThreadPoolExecutor(processes) as pool:
        for fault, scoring in [(fault, pool.submit(score_fault, fault, clean, protocol)) for fault in faults]:
            try:
                score = scoring.result()
            except (BrokenFault, NotJudged) as error:
                broken.append(f"{fault.name}: {error}")
                continue
            scores.append(score)
            click.echo(fault_row(score) + (f"\n\n{score.printed}" if show else ""))
            if json_file:
                print(json.dumps(asdict(score)), file=json_file, flush=True)
        try:
            require_clean_passes(scores, clean)
        except (BrokenFault, NotJudged) as error:
            broken.append(str(error))
    if broken:
        raise _NoResult("\n\n".join(broken))
    click.echo(f"\n{totals(scores)}")
    if compare:
        lost, gained = recorded.differences(scores)
        click.echo(f"\nNo longer caught: {', '.join(lost) or 'none'}\nNewly caught: {', '.join(gained) or 'none'}")
    if record:
        recorded.update(scores)
    if compare:
        raise SystemExit(1 if lost else 0)
    raise SystemExit(0 if all(all(score.default.values()) for score in scores) else 1)


if __name__ == "__main__":
    main()
