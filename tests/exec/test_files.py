"""`export` and `judge`."""

import json
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from tensor_conformance._front.cli import main

SMALL = "--profile", "quick", "--no-corpus", "--max-elements", 64


def conformance(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def suite(built, tmp_path_factory):
    """From a greeting, as for a target that cannot be reached at all."""
    folder = tmp_path_factory.mktemp("suite")
    with (folder / "greeting").open("wb") as file:
        subprocess.run([built("tests/exec/faulty.c")], stdin=subprocess.DEVNULL, stdout=file, check=True)
    done = conformance("export", folder / "suite", "--greeting", folder / "greeting", "-b", "exec,command=./k", *SMALL)
    assert done.exit_code == 0, done.output
    return folder / "suite"


def judged(program, suite, fault="", damage=lambda data: data):
    subprocess.run([program, suite, "results"], env={"FAULT": fault}, capture_output=True)
    Path("results").write_bytes(damage(Path("results").read_bytes()))
    done = conformance("judge", "results", "--json", "report.json")
    return done, Path("report.json").exists() and json.loads(Path("report.json").read_text())["backends"][0]


def test_right_results_conform(faulty, suite):
    done, backend = judged(faulty, suite)
    assert (done.exit_code, backend["name"], backend["counts"]["unsupported"]) == (0, "faulty", 0), done.output
    assert backend["counts"]["passed"] > 10
    assert "larger than --max-elements 64" in done.output


def test_the_coverage_is_that_of_a_live_run(built):
    program = built("tests/exec/squeezing.c")
    options = "-b", f"exec,command={program}", "--profile=quick", "--no-corpus"
    assert conformance("run", *options, "--in-process", "--json=live.json").exit_code == 0
    assert conformance("export", "suite", *options).exit_code == 0
    live = json.loads(Path("live.json").read_text())["backends"][0]["coverage"]
    assert judged(program, "suite")[1]["coverage"] == live and live["refused_pairs"]


@pytest.mark.parametrize(("fault", "kind"), [("wrong", "wrong_value"), ("after", "out_of_bounds"), ("crash", "crash")])
def test_the_smallest_failing_case_is_reported(faulty, suite, fault, kind):
    done, backend = judged(faulty, suite, fault)
    [failure] = backend["failures"]
    assert (done.exit_code, failure["kind"], failure["cases"][0]["inputs"][0]["shape"]) == (1, kind, [5])
    assert failure["replay"].startswith("conformance replay --backend exec,command=./k --case")
    assert bool(backend["not_run"]) == (fault == "crash")


def test_a_known_crash_is_left_out_so_that_the_rest_can_run(faulty):
    witness = json.dumps(
        '{"op": {"name": "clone"}, "dtype": "int32", "inputs": [{"shape": [5], "layout": {"kind": "buffer"}}]}'
    )
    entry = (
        f'backend = "faulty"\nkind = "crash"\nreason = "long"\nwhen = {{ width = {{ min = 5 }} }}\nwitness = {witness}'
    )
    Path("pyproject.toml").write_text(f"[[tool.tensor-conformance.known]]\n{entry}\n")
    assert conformance("export", "suite", "-b", f"exec,command={faulty}", *SMALL).exit_code == 0
    done, backend = judged(faulty, "suite", "crash")
    assert (done.exit_code, backend["failures"]) == (0, []), done.output
    assert "a known crash: long" in done.output


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-100], "breaks off"),
        (lambda data: data[:-32], "does not close as it should"),
        (lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:], "damaged on its way"),
        (lambda data: data.replace(b"\n", b"\r\n"), "is not what a program wrote"),
        (lambda data: b"", "it is empty"),
    ],
)
def test_damaged_results_cannot_be_judged(faulty, suite, damage, message):
    done, _ = judged(faulty, suite, damage=damage)
    assert (done.exit_code, message in done.output) == (2, True), done.output


def test_a_suite_that_was_cut_short_does_not_blame_the_kernels(faulty, suite):
    Path("part").write_bytes(suite.read_bytes()[:50_001])
    done, backend = judged(faulty, "part")
    assert (done.exit_code, backend["failures"]) == (2, [])
    assert "the input ends in the middle of a message" in done.output


def test_what_does_not_belong_together_is_refused(built, suite):
    done, _ = judged(built("tests/exec/describing.c"), suite)
    assert (done.exit_code, "other capabilities" in done.output) == (2, True)
    assert "its first message is not a greeting" in conformance("judge", suite).output
    assert "export needs one program" in conformance("export", "suite", "-b", "numpy").output
