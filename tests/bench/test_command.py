import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tensor_conformance._front.cli import main

CLOCKED = f"{Path(__file__).with_name('clocked.py')}:Clocked"
FOUR = ("rank4", "--max-elements", "1024", "-k", " 3")  # 3021, 3120, 3201 and 3210 of 1x1x32x32


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Asking the CPU for its name takes a second.
    monkeypatch.setattr("pytest_benchmark.plugin.get_cpu_info", dict)


def bench(*arguments, status=0, isolated=False):
    result = CliRunner().invoke(main, ["bench", *arguments, *["--in-process"] * (not isolated)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def test_time_rate_and_share_come_from_the_median():
    output = bench(*FOUR, "-b", CLOCKED)
    assert "clocked, simulated time" in output
    assert "3210 float32 buffer 8.0 1.02 25.0%" in output
    assert "4 timed; share of a copy: median 25.0%, worst 25.0%" in output


def test_a_case_that_where_excludes_says_so():
    output = bench("random-int8", "-k", "17724x", "-b", "vulkan", status=2)
    assert "excluded by a row's `where`, perhaps for its" in output


def test_a_case_that_fails_or_is_declined_is_never_timed():
    output = bench(*FOUR, "-b", f"{CLOCKED},wrong=3021,declines=3120,log=log", "--json", "run.json", status=1)
    assert "3021 float32 buffer failed: wrong_value" in output
    assert "3120 float32 buffer unsupported: not today" in output
    assert Path("log").read_text().split() == ["3201", "3210"]
    saved = json.loads(Path("run.json").read_text())
    assert [entry["status"] for entry in saved["not_timed"]] == ["failed", "unsupported"]
    assert len(saved["benchmarks"]) == 2
    assert "failed: wrong_value" in bench("--compare", "run.json", status=1)


def test_a_crash_while_timing_costs_only_that_row():
    output = bench(*FOUR, "-b", f"{CLOCKED},dies=3120", status=1, isolated=True)
    assert "3120 float32 buffer failed: while being timed" in output
    assert "3 timed, 1 failed" in output


def test_a_clock_that_reads_zero_is_a_failure():
    assert "must measure a positive number" in bench(*FOUR, "-b", f"{CLOCKED},us=0", status=1)


def test_nothing_timed_is_no_success():
    assert "no case was timed" in bench(*FOUR, "-b", CLOCKED, "--dtype", "float16", status=2)


@pytest.mark.parametrize(("options", "status"), [("us=8.5", 0), ("us=1", 0), ("us=10", 1), ("declines=3210", 1)])
def test_the_threshold_judges_against_a_saved_run(options, status):
    bench(*FOUR, "-b", CLOCKED, "--json", "old.json")
    judged = ("--compare", "old.json", "--threshold", "10")
    bench(*FOUR, "-b", f"{CLOCKED},{options}", "--json", "new.json", *judged, status=status)
    bench(*judged, "--compare", "new.json", status=status)


def test_two_variants_as_a_table_and_a_plot():
    output = bench(*FOUR, "-b", CLOCKED, "-b", f"{CLOCKED},us=10,declines=3021", "--plot", "plot.svg")
    assert "3210 float32 8.0 10.0 +2.0 +25.0%" in output
    assert "3021 float32 8.0 unsupported - -" in output
    assert "0.80x (geometric mean of 3)" in output
    drawing = Path("plot.svg").read_text()
    assert (drawing.count(">8.0 us<"), drawing.count(">10.0 us<"), drawing.count(">unsupported<")) == (4, 3, 1)


def test_pytest_benchmark_reads_a_saved_run():
    bench(*FOUR, "-b", CLOCKED, "--json", "run.json")
    command = [sys.executable, "-m", "pytest_benchmark", "compare", "run.json", "--columns=median,rounds"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "3210 float32 8.0000 (1.0) 20" in " ".join(table.split())


@pytest.mark.parametrize(
    ("arguments", "clock", "layout"),
    [
        (["numpy"], "wall", "buffer"),
        (["vulkan"], "device", "buffer"),
        (["vulkan", "--layout", "texture"], "device", "texture"),
        (["tile"], "simulated", "tiled"),
        (["tile", "--layout", "row_major"], "simulated", "row_major"),
    ],
)
def test_built_in_backends_use_their_own_clock_and_layout(arguments, clock, layout):
    bench(*FOUR, "-k", "3210", "--rounds", "2", "--json", "run.json", "-b", *arguments)
    (entry,) = json.loads(Path("run.json").read_text())["benchmarks"]
    assert (entry["extra_info"]["clock"], entry["extra_info"]["layout"]) == (clock, layout)
    assert entry["extra_info"]["share_of_copy"] > 0


def test_an_edited_case_file_is_not_compared_with_its_old_self():
    def write(dims):
        case = {"op": {"name": "permute", "dims": dims}, "dtype": "int8", "inputs": [{"shape": [8, 16, 32]}]}
        Path("mine.json").write_text(json.dumps({"format": 1, "cases": [case]}))

    write([2, 1, 0])
    assert "int8 buffer 8.0 1.02 25.0%" in bench("mine.json", "-b", CLOCKED, "--json", "old.json")
    write([0, 2, 1])
    assert "cannot be compared" in bench("mine.json", "-b", CLOCKED, "--compare", "old.json", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a set"),
        (["rank4"], "name a backend"),
        (["rank5", "-b", "numpy"], "did you mean 'rank4'"),
        (["rank4", "-b", "numpy", "--dtype", "float33"], "did you mean 'float32'"),
        (["rank4", "-b", "numpy", "--max-elements", "5"], "none of the 48 cases"),
        ([*FOUR, "-b", CLOCKED, "--layout", "tiled"], "unknown layout 'tiled'"),
        ([*FOUR, "-b", "numpy", "--threshold", "5"], "needs two runs"),
        ([*FOUR, "-b", "numpy", "--threshold", "nan"], "not a percentage"),
        ([*FOUR, "-b", "numpy", "-b", CLOCKED, "--threshold", "5"], "needs one clock"),
        ([*FOUR, "-b", "numpy", "--plot", "plot.txt"], "must end in"),
        (["--compare", "missing.json"], "No such file"),
        (["--compare", __file__], "is not a saved run"),
    ],
)
def test_bad_input_is_named(arguments, message):
    assert message in bench(*arguments, status=2)
