"""What 0.1.0 stored opens whole, and means the same.

README.md says how each file was made, and which values of the recording machine were replaced by neutral ones.
"""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

RELEASE = Path(__file__).with_name("0.1.0")
# What is inside these follows from the cases that a run happens to generate, and is no part of the format.
FREE_FORM = {"case", "cases", "gaps", "when", "notes", "picture"}


def stored(name):
    return json.loads((RELEASE / name).read_text())


def field_types(value, path=""):
    """Each field's path and type. The items of a list share one path."""
    yield path, type(value).__name__
    if isinstance(value, list):
        for item in value:
            yield from field_types(item, f"{path}[]")
    elif isinstance(value, dict):
        for name, item in value.items():
            emptied = type(item)() if name in FREE_FORM else item
            yield from field_types(emptied, f"{path}.{name}")


def lost_fields(released, today):
    return set(field_types(released)) - set(field_types(today))


@pytest.fixture
def files(project):
    """A project with the stored files, but not the settings."""
    shutil.copytree(RELEASE, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("pyproject.toml"))
    return project


@pytest.fixture
def configured(files):
    """The same with the settings, and the interpreter that they name."""
    shutil.copy(RELEASE / "pyproject.toml", files.folder)
    python = files.write("runtime/python", f'#!/bin/sh\nFAULTY_PYTHON=yes exec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    return files


def test_a_lost_or_retyped_field_is_noticed():
    released = {"seed": 0, "backends": [{"name": "a", "device": "b"}]}
    today = {"seed": "0", "backends": [{"name": "a", "new": 1}]}
    assert lost_fields(released, today) == {(".seed", "int"), (".backends[].device", "str")}


def test_case_files_replay_the_same_cases(files):
    finished = files.conformance("replay", "cases", "-b", "plugin.py:Everything")
    assert finished.status == 0, finished.output
    report = stored("reports/cases.json")
    assert not lost_fields(report, finished.report)
    (released,) = report["backends"]
    assert finished.backend["counts"].items() >= released["counts"].items()
    assert finished.backend["fingerprint"] == released["fingerprint"]


def test_settings_apply_and_known_failures_keep_a_run_green(configured):
    finished = configured.conformance("run", "--junit", "items.xml", env={**os.environ, "FAULTY_UNSET": "inherited"})
    assert finished.status == 0, finished.output
    report = stored("reports/known.json")
    assert not lost_fields(report, finished.report)
    assert [finished.report[setting] for setting in ("profile", "seed", "strict")] == ["quick", 7, True]
    (released,) = report["backends"]
    # The backend spells out its options, environment, wrapper and interpreter as its device.
    assert (finished.backend["label"], finished.backend["device"]) == (released["label"], released["device"])
    assert {known["reason"] for known in finished.backend["known"]} == {known["reason"] for known in released["known"]}
    items = (configured.folder / "items.xml").read_text()
    assert [file.stem in items for file in (RELEASE / "corpus").iterdir()] == [True] * 3


def test_the_size_limit_of_the_settings_applies(configured):
    case = {"op": {"name": "clone"}, "dtype": "int8", "inputs": [{"shape": [50_000_001]}]}
    finished = configured.conformance("replay", "--case", json.dumps(case))
    assert finished.status == 2, finished.output
    assert "50,000,000" in finished.output


def test_the_replay_command_of_a_report_finds_its_failure_again(configured):
    report = stored("reports/failure.json")
    (released,) = report["backends"][0]["failures"]
    _, *arguments = shlex.split(released["replay"])
    finished = configured.conformance(*arguments, "--save", "corpus")
    assert finished.status == 1, finished.output
    assert not lost_fields(report, finished.report)
    (failure,) = finished.failures
    assert (failure["kind"], failure["op"]) == (released["kind"], released["op"])
    # The corpus is known to hold this case already, so it is not saved a second time.
    assert Path(failure["file"]).name == Path(released["file"]).name


def test_a_cost_report_keeps_its_fields(project):
    finished = project.conformance("cost", "--shape", "2,3,32,64", "--dims", "0,1,3,2", "--json", "report.json")
    assert finished.status == 0, finished.output
    assert not lost_fields(stored("reports/cost.json"), finished.report)


def test_a_saved_benchmark_is_compared_case_by_case(files):
    (unsupported,) = files.folder.glob("cases/split-*.json")
    cases = ["rank4", unsupported, "--max-elements", 1024]
    saving = ["--compare", "benchmark.json", "--json", "report.json"]
    finished = files.conformance("bench", *cases, "-b", "plugin.py:Defaults", "--rounds", 3, *saving)
    assert finished.status == 0, finished.output
    released = stored("benchmark.json")
    shown = " ".join(finished.output.split())
    for row in released["benchmarks"]:
        assert f"{row['name']} {row['stats']['median'] * 1e6:,.1f} " in shown
    assert f"{released['not_timed'][0]['name']} unsupported unsupported" in shown
    for rows in "benchmarks", "not_timed":
        assert not lost_fields(released[rows], finished.report[rows])


def test_a_mutation_report_resumes_and_its_equivalents_still_explain(files):
    backend = ["-b", "shader/backend.py:Clone", "--profile", "quick", "--no-corpus"]
    earlier = ["--resume", "shader/mutants.json", "--equivalents", "shader/equivalents.toml"]
    # A later release may make further mutants, which the stored equivalents cannot explain.
    finished = files.conformance("mutate", *backend, *earlier, "--min-score", 0, "--json", "report.json")
    assert finished.status == 0, finished.output
    released = stored("shader/mutants.json")
    assert not lost_fields(released, finished.report)
    assert verdicts(released) <= verdicts(finished.report)


def verdicts(report):
    return {(mutant["file"], mutant["line"], mutant["becomes"], mutant["status"]) for mutant in report["mutants"]}
