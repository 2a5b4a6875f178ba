"""`python -m benchmarks.size_faults`, from the repository's root."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from benchmarks.size_faults import FAULTS


class Trial(NamedTuple):
    outcome: str  # caught, missed or no verdict
    found_by: str  # the item, whose name has the stage
    seconds: float


def try_backend(spec: str, seed: int) -> Trial:
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [sys.executable, "-m", "tensor_conformance", "run", "-b", spec, "--seed", str(seed)]
        options = ["--no-corpus", "--exit-first", "--shrink-time", "0", "--json", str(report)]
        start = time.monotonic()
        run = subprocess.run([*command, *options], capture_output=True, text=True)
        seconds = time.monotonic() - start
        backends = json.loads(report.read_text())["backends"] if report.exists() else []
    failures = [failure for backend in backends for failure in backend["failures"]]
    if run.returncode == 1 and failures:
        return Trial("caught", failures[0]["found_by"], seconds)
    if run.returncode == 0:
        return Trial("missed", "", seconds)
    click.echo(run.stdout + run.stderr, err=True)
    return Trial("no verdict", "", seconds)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(FAULTS)), metavar="[NAME]...")
@click.option("--seed", default=0, help="The seed of each run.")
def main(names: tuple[str, ...], seed: int) -> None:
    """Run the default profile on each fault, without the corpus.

    Exit status: 0 it caught every fault; 1 it missed one; 2 a run gave no verdict, which is not a catch.
    """
    outcomes = []
    for name in names or FAULTS:
        trial = try_backend(FAULTS[name].spec, seed)
        outcomes.append(trial.outcome)
        click.echo(f"{name:20} {FAULTS[name].kind:10} {trial.outcome:10} {trial.seconds:6.1f} s  {trial.found_by}")
    click.echo(f"Caught {outcomes.count('caught')} of {len(outcomes)} at seed {seed}.")
    sys.exit(2 if "no verdict" in outcomes else int("missed" in outcomes))


if __name__ == "__main__":
    main()
