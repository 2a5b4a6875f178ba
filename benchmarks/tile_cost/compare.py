"""Sets the tile cost model beside the measured durations.

python -m benchmarks.tile_cost.compare                          # every run that it was fitted on (minutes)
python -m benchmarks.tile_cost.compare --report dram_saturation
python -m benchmarks.tile_cost.compare --others                 # durations that no constant was fitted on
"""

import argparse
from collections.abc import Mapping
from functools import cache
from itertools import combinations

import numpy as np

from benchmarks.tile_cost.others import Other, load_others
from benchmarks.tile_cost.permutes import Permute, load_permutes
from benchmarks.tile_cost.reports import Stream, load_streams
from tensor_conformance.backends.tile import Chip, Program
from tensor_conformance.backends.tile._cost.constants import FITTED, Constants
from tensor_conformance.backends.tile._cost.events import Trace
from tensor_conformance.backends.tile._cost.floorplan import family_of
from tensor_conformance.backends.tile._cost.timeline import Timeline
from tensor_conformance.backends.tile._cost.trace import trace_program

Run = Permute | Stream | Other

CLOSE_CALL = 1.01  # a winner by less than this is as good as a tie


def load_fitted() -> list[Run]:
    return [*load_streams(), *load_permutes()]


@cache
def programs_of(run: Run) -> list[Program]:
    return run.programs()


@cache
def trace_of(chip: Chip, program: Program) -> Trace:
    return trace_program(chip, program)


@cache
def duration_of(chip: Chip, program: Program, constants: Constants) -> float:
    return Timeline(chip, trace_of(chip, program), constants).duration


def simulate(run: Run, constants: Mapping[Chip, Constants] = FITTED) -> float:
    return sum(duration_of(run.chip, program, constants[family_of(run.chip)]) for program in programs_of(run))


def winners(simulated: dict[Run, float]) -> dict[tuple[Run, Run], bool]:
    """For each two designs of one task that clearly differ, the faster first: whether the model agrees."""
    pairs = combinations(sorted(simulated, key=lambda run: run.ns), 2)
    return {
        (fast, slow): simulated[fast] < simulated[slow]
        for fast, slow in pairs
        if fast.task == slow.task and slow.ns > fast.clear_ratio * fast.ns
    }


def summary(name: str, simulated: dict[Run, float]) -> str:
    errors = [abs(ns / run.ns - 1) for run, ns in simulated.items()]
    right = list(winners(simulated).values())
    return f"| {name} | {len(errors)} | {np.median(errors):.1%} | {max(errors):.1%} | {sum(right)} of {len(right)} |"


def print_summaries(simulated: dict[Run, float]) -> None:
    print("\n| Source | Durations | Median error | Worst | Right winner |\n|---|--:|--:|--:|--:|")
    for report in dict.fromkeys(run.report for run in simulated):
        print(summary(report, {run: ns for run, ns in simulated.items() if run.report == report}))
    print(summary("all", simulated), flush=True)
    for (fast, slow), is_right in winners(simulated).items():
        if not is_right:
            print(f"Wrong winner: {fast} is faster than {slow}")
        elif simulated[slow] < CLOSE_CALL * simulated[fast]:
            print(f"Right by only {simulated[slow] / simulated[fast] - 1:.2%}: {fast} is faster than {slow}")


def main() -> None:
    fitted = load_fitted()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--report", action="append", choices=sorted({run.report for run in fitted}), help="only this")
    choice.add_argument("--others", action="store_true", help="compare with four other reports instead")
    options = parser.parse_args()
    runs = [run for run in fitted if not options.report or run.report in options.report]

    print("| Source | Run | Measured, us | Model | Error |\n|---|---|--:|--:|--:|")
    simulated = {}
    for run in load_others() if options.others else runs:
        ns = simulated[run] = simulate(run)
        figures = f"{run.ns / 1000:,.1f} | {ns / 1000:,.1f} | {ns / run.ns - 1:+.0%}"
        print(f"| {run.report} | {run} | {figures} |", flush=True)
    print_summaries(simulated)


if __name__ == "__main__":
    main()
