"""Sets the tile cost model beside the measured durations, and refits its constants.

python -m benchmarks.tile_cost.fit                          # every run, for the shipped constants (minutes)
python -m benchmarks.tile_cost.fit --report dram_saturation
python -m benchmarks.tile_cost.fit --held-out               # durations that it was not fitted on
python -m benchmarks.tile_cost.fit --steps 1                # also refit, which takes 25 times as long
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from benchmarks.tile_cost.held_out import Other, load_held_out
from benchmarks.tile_cost.permutes import Permute, load_permutes
from benchmarks.tile_cost.reports import Stream, load_streams
from tensor_conformance.backends.tile import BLACKHOLE, Chip, Program
from tensor_conformance.backends.tile._cost.constants import ON_BLACKHOLE, Constants
from tensor_conformance.backends.tile._cost.events import Trace
from tensor_conformance.backends.tile._cost.floorplan import family_of
from tensor_conformance.backends.tile._cost.timeline import Timeline
from tensor_conformance.backends.tile._cost.trace import trace_program

Floats = NDArray[np.float64]
Run = Permute | Stream | Other
Values = dict[tuple[str, bool], float]  # by a constant's name, and whether the value is Blackhole's own

SHIPPED: Values = {(name, False): value for name, value in asdict(Constants()).items()}
SHIPPED |= {(name, True): value for name, value in ON_BLACKHOLE.items()}
FREE = [key for key, value in SHIPPED.items() if value and key != ("dram_efficiency", False)]  # that one is documented

# The queues make the model rough on a small scale, so derivatives are taken over a wide step.
DERIVATIVE_STEP = 0.08
# Keeps a constant that the runs hardly determine from running off.
DAMPING = 0.02


@cache
def programs_of(run: Run) -> list[Program]:
    return run.programs()


@cache
def trace_of(chip: Chip, program: Program) -> Trace:
    return trace_program(chip, program)


@cache
def duration_of(chip: Chip, program: Program, constants: Constants) -> float:
    return Timeline(chip, trace_of(chip, program), constants).duration


def simulate(run: Run, values: Values) -> float:
    constants = Constants(**{name: value for (name, is_own), value in values.items() if not is_own})
    if family_of(run.chip) is BLACKHOLE:
        constants = replace(constants, **{name: value for (name, is_own), value in values.items() if is_own})
    return sum(duration_of(run.chip, program, constants) for program in programs_of(run))


def log_errors(runs: Sequence[Run], values: Values) -> Floats:
    return np.log([simulate(run, values) / run.ns for run in runs])


def scaled(values: Values, log_factors: Floats) -> Values:
    return values | {key: float(f"{values[key] * np.exp(x):.3g}") for key, x in zip(FREE, log_factors, strict=True)}


def refit(runs: Sequence[Run], values: Values) -> Values:
    """One Gauss-Newton step on the squared log errors."""
    errors = log_errors(runs, values)
    changes = [log_errors(runs, scaled(values, nudge)) - errors for nudge in DERIVATIVE_STEP * np.eye(len(FREE))]
    slopes = np.transpose(changes) / DERIVATIVE_STEP
    return scaled(values, -np.linalg.solve(slopes.T @ slopes + DAMPING * np.eye(len(FREE)), slopes.T @ errors))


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


def print_summaries(runs: Sequence[Run], values: Values) -> None:
    simulated = {run: simulate(run, values) for run in runs}
    print("\n| Source | Durations | Median error | Worst | Right winner |\n|---|--:|--:|--:|--:|")
    for report in dict.fromkeys(run.report for run in runs):
        print(summary(report, {run: ns for run, ns in simulated.items() if run.report == report}), flush=True)
    print(summary("all", simulated))
    for (fast, slow), is_right in winners(simulated).items():
        if not is_right:
            print(f"Wrong winner: {fast} is faster than {slow}")


def main() -> None:
    runs: list[Run] = [*load_streams(), *load_permutes()]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--report", action="append", choices=sorted({run.report for run in runs}), help="only this one")
    parser.add_argument("--steps", type=int, default=0, help="Gauss-Newton steps from the shipped constants")
    parser.add_argument("--held-out", action="store_true", help="compare with other reports instead")
    options = parser.parse_args()
    if options.held_out and (options.steps or options.report):
        parser.error("--held-out goes with no other option")
    runs = list(load_held_out()) if options.held_out else runs
    runs = [run for run in runs if not options.report or run.report in options.report]

    print("| Source | Run | Measured, us | Model | Error |\n|---|---|--:|--:|--:|")
    for run in runs:
        ns = simulate(run, SHIPPED)
        print(
            f"| {run.report} | {run} | {run.ns / 1000:,.1f} | {ns / 1000:,.1f} | {ns / run.ns - 1:+.0%} |", flush=True
        )
    print_summaries(runs, SHIPPED)
    values = SHIPPED
    for step in range(1, options.steps + 1):
        values = refit(runs, values)
        changed = [f"{name}{' on Blackhole' * is_own} = {values[name, is_own]}" for name, is_own in FREE]
        print(f"\nAfter step {step}: {', '.join(changed)}")
        print_summaries(runs, values)


if __name__ == "__main__":
    main()
