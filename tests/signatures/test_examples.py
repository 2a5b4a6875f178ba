"""Each example conforms, and with a planted fault fails, shrinks, saves and replays."""

import json
import shutil
from math import prod
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "signatures"
FAULTY = Path(__file__).with_name("faulty.py")
# With words of its failure, and the most elements that an operand of its smallest case has.
FAULTS = {
    "value_has_keys_stride": ("should be value[1,0,0]", 256),
    "padding_slot_is_written": ("key_cache[0,0,0,0]", 128),
    "one_block_of_columns": ("y[0,64] should be x[0,64]", 65),
    "stops_at_an_empty_sequence": ("padded[1,0,0,0] should be packed[0,0,0]", 3),
    "ignores_the_permutation_after_one_tile": ("out[", 256),
    "leaves_the_padding": ("never written", 512),
    "no_zero_point_without_a_bias": ("packed[0,", 20),
}
BY_DEFAULT = "value_has_keys_stride", "padding_slot_is_written"
FRONTS = {"command": (), "pytest": (), "pytest -n 2": ("-n", 2), "command -n 2": ("-n", 2)}


def slow_but(quick, *axes):
    """Every combination, of which CI runs these."""
    combinations = [(a, b) for a in axes[0] for b in axes[1]]
    return [pytest.param(*both, marks=() if both in quick else pytest.mark.slow) for both in combinations]


def run_by(front, project, file, name, **flags):
    if front.startswith("pytest"):
        options = [f"--conformance-{flag}={value}" for flag, value in flags.items()]
        return project.pytest(f"{file}::{name}", "-x", *FRONTS[front], *options)
    options = [f"--{flag}={value}" for flag, value in flags.items()]
    return project.conformance("run", "-b", f"{file}:{name}", "-x", *FRONTS[front], *options)


@pytest.mark.parametrize(
    ("name", "front"),
    slow_but(
        [("test_varlen_pad", "pytest")],
        sorted(file.stem for file in EXAMPLES.glob("test_*.py")),
        ["pytest", "command -n 2"],
    ),
)
def test_an_example_conforms(project, name, front):
    shutil.copytree(EXAMPLES, project.folder, dirs_exist_ok=True)
    run = run_by(front, project, f"{name}.py", name, profile="quick")
    assert run.status == 0 and run.backend["counts"]["passed"] > 50, run.output


@pytest.mark.parametrize(
    ("fault", "front"),
    slow_but(
        [("leaves_the_padding", "command")],
        FAULTS,
        ["command", "pytest", "pytest -n 2"],
    ),
)
def test_a_planted_fault_fails_shrinks_saves_and_replays(project, fault, front):
    words, elements = FAULTS[fault]
    source = f"import sys\nsys.path.append({str(FAULTY.parent)!r})\nfrom faulty import {fault} as test_mine\n"
    project.write("test_mine.py", source)
    run = run_by(
        front,
        project,
        "test_mine.py",
        "test_mine",
        save="saved",
        **({} if fault in BY_DEFAULT else {"profile": "quick"}),
    )
    # With -x, xdist makes pytest's own status that of an interrupted run.
    assert run.status and run.report["status"] == 1 and words in run.output, run.output

    files = list((project.folder / "saved").glob("*.json"))
    cases = [case for file in files for case in json.loads(file.read_text())["cases"]]
    assert min(max(prod(operand["shape"]) for operand in case["operands"].values()) for case in cases) <= elements
    replayed = project.conformance("replay", "saved", "-b", "test_mine.py:test_mine", "--shrink-time", 0)
    assert replayed.status == 1 and replayed.backend["counts"]["passed"] == 0
