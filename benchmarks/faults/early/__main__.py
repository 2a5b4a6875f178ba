"""`python -m benchmarks.faults.early`: the faults that are caught where `--time` buys only a few cases."""

from pathlib import Path

import click

from benchmarks.faults.catalog import Fault, load_faults
from benchmarks.faults.command import conformance
from benchmarks.faults.early.slow_clock import SECONDS_A_CASE, slow_down
from benchmarks.faults.planting import clean_copy, planted

BUDGETS = 25, 100, 400  # cases of the op


def least_budget(fault: Fault, copy: Path) -> int | None:
    chosen = ["--backend", fault.backend, *(f"--op={op}" for op in fault.ops), "--no-corpus", "-x", "--shrink-time=0"]
    for cases in BUDGETS:
        seconds = cases * len(fault.ops) * SECONDS_A_CASE
        if conformance(copy, "run", *chosen, f"--time={seconds}", before=slow_down).report["failures"]:
            return cases
    return None


@click.command(help=__doc__)
@click.argument("names", nargs=-1, required=True, metavar="[FAULT or SET]...")
def main(names: tuple[str, ...]) -> None:
    faults = [fault for fault in load_faults() if fault.name in names or fault.set in names]
    if not faults:
        raise click.UsageError(f"there is no fault or set named {', '.join(names)}")
    budgets = []
    with clean_copy() as clean:
        for fault in faults:
            with planted(fault, clean) as copy:
                budgets.append(least_budget(fault, copy))
            click.echo(f"{fault.name}: {budgets[-1] or 'missed'}")
    for cases in BUDGETS:
        click.echo(f"within {cases} cases: {sum(least <= cases for least in filter(None, budgets))} of {len(faults)}")


if __name__ == "__main__":
    main()
