"""Some faults from end to end, and the ways in which a broken one must not count as caught."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.faults.catalog import BrokenFault, Patch, load_faults
from benchmarks.faults.tables import fault_row, totals
from benchmarks.faults.trials import Catch, Protocol, Score, require_clean_passes, score_fault

FAULTS = {fault.name: fault for fault in load_faults()}
TF32 = FAULTS["tf32-unpack"]
CHECK_ONLY = Protocol(seeds=())


def benchmark_command(*arguments):
    command = [sys.executable, "-m", "benchmarks.faults", *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["lane-offset-previous-texel", "stale-cache"])
@pytest.mark.slow
def test_the_suite_catches_the_fault_and_reports_a_small_case(name, clean):
    score = score_fault(FAULTS[name], clean, Protocol(seeds=[0], quick=False))
    reported, smallest = score.sizes
    assert reported <= 2 * smallest


def test_the_command_compares_case_lists(tmp_path):
    lists = {"catches": TF32.witness, "misses": TF32.control, "other-op": FAULTS["nan-to-infinity"].witness}
    for name, case in lists.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({"format": 1, "cases": [json.loads(case)]}))
    finished = benchmark_command(TF32.name, "--seeds=0", *(f"--cases={tmp_path / name}.json" for name in lists))
    assert finished.returncode == 0, finished.stderr
    assert "| catches.json | 1 of 1 |\n| misses.json | 0 of 1 |\n| other-op.json | 0 of 1 |" in finished.stdout


def test_the_command_refuses_an_unknown_name():
    finished = benchmark_command("tf33")
    assert finished.returncode == 2
    assert "no fault or set named tf33" in finished.stderr


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"patches": [replace(TF32.patches[0], new=TF32.patches[0].old + " or None")]}, "the witness, must fail"),
        ({"patches": [replace(TF32.patches[0], new="misspelt")]}, "the patched code raises"),
        ({"patches": [replace(TF32.patches[0], new="(")]}, "does not compile"),
        ({"patches": [Patch("shaders/copy.comp", "void main", "vod main")]}, "does not compile"),
        ({"control": TF32.witness.replace("[1, 1]", "[2, 2]")}, "the control, must pass"),
    ],
    ids=["harmless", "name-error", "bad-python", "bad-glsl", "failing-control"],
)
def test_a_broken_fault_is_not_a_catch(change, complaint, clean):
    with pytest.raises(BrokenFault, match=complaint):
        score_fault(replace(TF32, **change), clean, CHECK_ONLY)


def test_a_case_that_does_not_pass_without_the_fault_is_not_a_catch(clean):
    unsupported = Catch("wrong_value", "item", 1, TF32.witness.replace("float32", "float64"))
    with pytest.raises(BrokenFault, match="even without a fault"):
        require_clean_passes([Score(TF32, default={0: unsupported})], clean)


def test_a_miss_counts_against_every_figure_that_it_bears_on():
    large = Catch("wrong_value", "permute-tiled-search", 7, TF32.witness.replace("[1, 1]", "[3, 1]"))
    scores = [Score(TF32, {0: large, 1: None}, {0: None}), Score(TF32, {0: None, 1: None}, {0: large})]
    assert fault_row(scores[0]) == "| `tf32-unpack` | 1 of 2 | 7 | search | **missed** | 6 / 2 |  |"
    assert totals(scores).splitlines()[2:] == [
        "| default profile, seed 0 | 1 of 2 |",
        "| default profile, seed 1 | 0 of 2 |",
        "| `quick`, seed 0 | 1 of 2 |",
        "| median cases of the op until the catch | inf |",
        "| reported case at most twice the smallest | 0 of 1 |",
    ]
