"""Moves the tile cost model's constants towards the least squares of its log errors, from the shipped ones.

python -m benchmarks.tile_cost.fit --steps 1    # a step takes about 20 times as long as `compare`

This is a starting point after a change to the model. It does not reproduce the shipped constants, which were also
chosen for the worst error and the winners.
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from numpy.typing import NDArray

from benchmarks.tile_cost.compare import Run, load_fitted, print_summaries, simulate
from tensor_conformance.backends.tile import BLACKHOLE, WORMHOLE, Chip
from tensor_conformance.backends.tile._cost.constants import ON_BLACKHOLE, Constants

Floats = NDArray[np.float64]
Values = dict[tuple[str, bool], float]  # by a constant's name, and whether the value is Blackhole's own

SHIPPED: Values = {(name, False): value for name, value in asdict(Constants()).items()}
SHIPPED |= {(name, True): value for name, value in ON_BLACKHOLE.items()}
FREE = [key for key, value in SHIPPED.items() if value and key != ("dram_efficiency", False)]  # that one is documented

# The queues make the model rough on a small scale, so derivatives are taken over a wide step.
DERIVATIVE_STEP = 0.08
# Keeps a constant that the runs hardly determine from running off.
DAMPING = 0.02


def constants_of(values: Values) -> dict[Chip, Constants]:
    shared = Constants(**{name: value for (name, is_own), value in values.items() if not is_own})
    own = {name: value for (name, is_own), value in values.items() if is_own}
    return {WORMHOLE: shared, BLACKHOLE: replace(shared, **own)}


def log_errors(runs: Sequence[Run], values: Values) -> Floats:
    return np.log([simulate(run, constants_of(values)) / run.ns for run in runs])


def scaled(values: Values, log_factors: Floats) -> Values:
    return values | {key: float(f"{values[key] * np.exp(x):.3g}") for key, x in zip(FREE, log_factors, strict=True)}


def refit(runs: Sequence[Run], values: Values) -> Values:
    """One Gauss-Newton step on the squared log errors."""
    errors = log_errors(runs, values)
    changes = [log_errors(runs, scaled(values, nudge)) - errors for nudge in DERIVATIVE_STEP * np.eye(len(FREE))]
    slopes = np.transpose(changes) / DERIVATIVE_STEP
    return scaled(values, -np.linalg.solve(slopes.T @ slopes + DAMPING * np.eye(len(FREE)), slopes.T @ errors))


def main() -> None:
    runs = load_fitted()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--report", action="append", choices=sorted({run.report for run in runs}), help="only this")
    parser.add_argument("--steps", type=int, default=0, help="Gauss-Newton steps from the shipped constants")
    options = parser.parse_args()
    runs = [run for run in runs if not options.report or run.report in options.report]

    values = SHIPPED
    for step in range(options.steps + 1):
        values = refit(runs, values) if step else values
        free = [f"{name}{' on Blackhole' * is_own} = {values[name, is_own]}" for name, is_own in FREE]
        print(f"\nAfter {step} steps: {', '.join(free)}")
        print_summaries({run: simulate(run, constants_of(values)) for run in runs})


if __name__ == "__main__":
    main()
