"""Sets the tile cost model beside the measured durations, and refits its constants.

    python benchmarks/tile_cost/fit.py            # the table for the shipped constants
    python benchmarks/tile_cost/fit.py --steps 1  # also refit, and leave each permutation out in turn (minutes)

measured.csv holds 36 rows of the table in tenstorrent/tt-metal pull request 17048 (Tenstorrent, Apache-2.0).
"""

import argparse
import csv
import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tensor_conformance import layouts, ops
from tensor_conformance.backends.tile import WORMHOLE, Placement, Program
from tensor_conformance.backends.tile._cost.constants import FITTED, Constants
from tensor_conformance.backends.tile._cost.timeline import Timeline
from tensor_conformance.backends.tile._cost.trace import GangTrace, trace_program
from tensor_conformance.backends.tile._host.plan import Route, Step, plan
from tensor_conformance.backends.tile._host.pricing import build_programs

Floats = NDArray[np.float64]

# The queues make the model rough on a small scale, so derivatives are taken over a wide step.
DERIVATIVE_STEP = 0.08
# Keeps a constant that the rows hardly determine from running off.
DAMPING = 0.002


@dataclass(frozen=True)
class Run:
    dims: tuple[int, ...]
    shape: tuple[int, ...]
    variant: str
    measured_ns: float


def load_runs() -> list[Run]:
    """Two for each row: the chain of transposes, then the generic kernel."""
    with Path(__file__).with_name("measured.csv").open() as file:
        return [
            Run(tuple(json.loads(row["permutation"])), tuple(json.loads(row["shape"])), variant, float(row[column]))
            for row in csv.DictReader(file)
            for variant, column in (("recursive", "old_ns"), ("generic", "new_ns"))
        ]


@cache
def program_of(source: Placement, step: Step) -> Program:
    return build_programs([Route(0, 0, [step])], [source])[0]


@cache
def trace_of(program: Program) -> list[GangTrace]:
    return trace_program(WORMHOLE, program)


@cache
def duration_of(program: Program, constants: Constants) -> float:
    return Timeline(WORMHOLE, trace_of(program), constants).duration


def simulate(run: Run, constants: Constants) -> float:
    source, target = (
        Placement(WORMHOLE, shape, np.dtype(ml_dtypes.bfloat16), layouts.Tiled())
        for shape in (run.shape, tuple(run.shape[dim] for dim in run.dims))
    )
    (route,) = plan(ops.Permute(run.dims, pad_value=0), [source], [target], run.variant)
    sources = [source, *(step.result for step in route.steps)]
    return sum(duration_of(program_of(*pair), constants) for pair in zip(sources, route.steps, strict=False))


def log_errors(runs: list[Run], constants: Constants) -> Floats:
    return np.log([simulate(run, constants) / run.measured_ns for run in runs])


def scaled(constants: Constants, log_factors: Floats) -> Constants:
    values = np.array(list(asdict(constants).values())) * np.exp(log_factors)
    return Constants(*(float(f"{value:.3g}") for value in values))


def jacobian(runs: list[Run], constants: Constants) -> Floats:
    nudges = DERIVATIVE_STEP * np.eye(len(asdict(constants)))
    changes = [log_errors(runs, scaled(constants, nudge)) - log_errors(runs, constants) for nudge in nudges]
    return np.transpose(changes) / DERIVATIVE_STEP


def refit(runs: list[Run], constants: Constants) -> Constants:
    """One Gauss-Newton step on the squared log errors."""
    slopes = jacobian(runs, constants)
    normal = slopes.T @ slopes + DAMPING * np.eye(slopes.shape[1])
    return scaled(constants, -np.linalg.solve(normal, slopes.T @ log_errors(runs, constants)))


def left_out(runs: list[Run], constants: Constants) -> list[float]:
    """Each run's duration, with constants refitted on the other permutations."""
    folds = {run.dims for run in runs}
    refitted = {dims: refit([run for run in runs if run.dims != dims], constants) for dims in folds}
    return [simulate(run, refitted[run.dims]) for run in runs]


def summary(runs: list[Run], simulated: list[float]) -> str:
    measured = np.array([run.measured_ns for run in runs]).reshape(-1, 2)
    model = np.reshape(simulated, (-1, 2))
    errors = np.abs(model / measured - 1)
    clear = measured.max(axis=1) > 1.1 * measured.min(axis=1)
    right = (model.argmin(axis=1) == measured.argmin(axis=1))[clear]
    return (
        f"median error {np.median(errors):.1%}, worst {errors.max():.1%}, right winner in {right.sum()} of {len(right)}"
    )


def print_table(runs: list[Run], simulated: list[float]) -> None:
    print("| dims | shape | recursive: measured | model | error | generic: measured | model | error |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    cells = [
        f"{run.measured_ns / 1000:,.1f} | {model / 1000:,.1f} | {model / run.measured_ns - 1:+.0%}"
        for run, model in zip(runs, simulated, strict=True)
    ]
    for run, old, new in zip(runs[::2], cells[::2], cells[1::2], strict=True):
        print(f"| {','.join(map(str, run.dims))} | {','.join(map(str, run.shape))} | {old} | {new} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=0, help="Gauss-Newton steps from the shipped constants")
    steps = parser.parse_args().steps
    runs = load_runs()
    simulated = [simulate(run, FITTED) for run in runs]
    print_table(runs, simulated)
    print(f"\nShipped constants: {summary(runs, simulated)}", flush=True)
    if steps:
        print(f"Each permutation left out: {summary(runs, left_out(runs, FITTED))}", flush=True)
    constants = FITTED
    for step in range(1, steps + 1):
        constants = refit(runs, constants)
        print(f"After step {step}: {summary(runs, [simulate(run, constants) for run in runs])}\n  {constants}")


if __name__ == "__main__":
    main()
