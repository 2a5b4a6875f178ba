"""python -m benchmarks.triggers SET [NAME ...]"""

from statistics import median

import click
import numpy as np

from benchmarks.triggers.catalog import FAULTS, SETS
from benchmarks.triggers.scoring import green_after_accepting, report_of, score, shown_by

GOOD = 0.95  # precision and recall


@click.command()
@click.argument("which", metavar="SET", type=click.Choice(list(SETS)))
@click.argument("names", nargs=-1)
@click.option("--seed", default=0, show_default=True)
@click.option("--singles/--no-singles", default=True, help="Backends with one fault.")
@click.option("--pairs/--no-pairs", default=True, help="Backends with two.")
@click.option("--accept", is_flag=True, help="Also whether what `accept` writes holds on the next two seeds.")
def main(which: str, names: tuple[str, ...], seed: int, singles: bool, pairs: bool, accept: bool) -> None:
    """Prints how true the triggers are for a set of faults, or for those of it with these names."""
    np.seterr(all="ignore")  # faulty kernels overflow
    faults = [fault for fault in SETS[which].FAULTS if fault.name in names or not names]
    if singles:
        _singles(faults, seed)
    if accept:
        _accepted(faults, seed)
    if pairs:
        _pairs([pair for pair in SETS[which].PAIRS if set(pair) & set(names) or not names], seed)


def _singles(faults: list, seed: int) -> None:
    true, once, seconds = 0, 0, []
    for fault in faults:
        report = report_of([fault], seed)
        failures, bugs = report["failures"], report["bugs"]
        result = score(fault, failures)
        true += min(result.precision, result.recall) >= GOOD
        once += len(bugs) == 1
        seconds += [sum(failure["diagnosis_seconds"] for failure in failures)] if failures else []
        click.echo(
            f"{fault.name}: precision {result.precision:.1%}, recall {result.recall:.1%} ({result.failing} of "
            f"{result.cases} fail); {len(bugs)} bugs, {len(failures)} failures, {seconds[-1] if bugs else 0:.1f} s"
        )
        click.echo("".join(f"    {bug['trigger']}\n" for bug in bugs), nl=False)
    click.echo(
        f"Of {len(faults)} faults, {len(seconds)} caught, {true} at {GOOD:.0%} or better on both, {once} reported "
        f"exactly once. Median diagnosis: {median(seconds or [0]):.1f} s.\n"
    )


def _accepted(faults: list, seed: int) -> None:
    written, held = 0, 0
    for fault in faults:
        green = green_after_accepting(fault, seed, [seed + 1, seed + 2])
        written, held = written + (green is not None), held + bool(green and all(green))
        click.echo(f"{fault.name}: {'not accepted' if green is None else f'green on {sum(green)} of {len(green)}'}")
    click.echo(f"Of {len(faults)} faults, {written} accepted, and {held} of those green on both other seeds.\n")


def _pairs(pairs: list, seed: int) -> None:
    shown, apart = 0, 0
    for names in pairs:
        faults = [FAULTS[name] for name in names]
        failures = report_of(faults, seed)["failures"]
        culprits = [(shown_by(faults, failure), failure["bug"]) for failure in failures]
        first, second = ({bug for culprit, bug in culprits if culprit is fault} for fault in faults)
        shown += bool(first and second)
        apart += bool(first and second and not first & second)
        click.echo(f"{' + '.join(names)}: in bugs {sorted(first)} and {sorted(second)}")
    click.echo(f"Of {len(pairs)} backends, {shown} have a case shown for each fault, and {apart} as separate bugs.")


main()
