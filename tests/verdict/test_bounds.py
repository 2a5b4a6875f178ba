"""No false blame, and bounds that hold. A backend here hangs for ten minutes, so a test that ends has been bounded."""

import json
import os
import re
import resource
import shlex

import pytest

QUICK = "--conformance-profile=quick", "--conformance-no-corpus"


def test_the_suites_own_lack_of_memory_is_not_the_backends_crash(project):
    case = {"op": {"name": "permute", "dims": [1, 0]}, "dtype": "float32", "inputs": [{"shape": [16384, 16384]}]}
    run = project.conformance(
        *("replay", "-b", "backends.py:Right", "--case", json.dumps(case)),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30)),
    )
    assert (run.status, run.failures) == (2, []) and "this machine has too little memory" in run.output


@pytest.mark.parametrize(("name", "status"), [("NeverBuilds", 2), ("LacksALibrary", 2), ("AlwaysRaises", 1)])
def test_a_backend_that_cannot_work_is_stopped_early_and_said_so_once(project, name, status):
    run = project.conformance("run", "-b", f"backends.py:{name}", "--shrink-time", 0, "--junit", "r.xml")
    assert (run.status, len(run.failures) + len(run.backend["problems"])) == (status, 1)
    assert (project.folder / "calls").stat().st_size < 100
    assert max(len(run.output), (project.folder / "r.xml").stat().st_size) < 10_000


@pytest.mark.parametrize(("name", "status"), [("NeverBuilds", 2), ("LacksALibrary", 2), ("AlwaysRaises", 1)])
def test_a_replay_gives_such_a_backend_the_same_status(project, name, status):
    case = {"op": {"name": "permute", "dims": [1, 0]}, "dtype": "float32", "inputs": [{"shape": [2, 3]}]}
    run = project.conformance("replay", "-b", f"backends.py:{name}", "--case", json.dumps(case))
    assert (run.status, "cannot run any case" in run.output) == (status, status == 2), run.output


def test_a_shader_with_a_wrong_include_is_an_error_of_setup(project):
    project.write("copy.comp", '#version 450\n#include "gone.glsl"\nvoid main() {}\n')
    run = project.run("""
        from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend

        class Mine(ShaderBackend):
            def dispatches(self, op, inputs, outputs):
                yield Dispatch(Shader("copy.comp"), [], outputs[0].storage.size)
        """)
    assert (run.status, run.failures, run.output.count("cannot run any case")) == (2, [], 1)
    assert "gone.glsl" in run.output and "_runtime" not in run.output


def test_what_a_backend_prints_is_not_piled_up(project):
    run = project.quick("Floods", "--timeout", 0.5, "--shrink-time", 0, "-x")
    assert "still waiting" in run.failures[0]["printed"]
    assert max(map(int, (project.folder / "output-size").read_text().split())) < 1 << 20


@pytest.mark.parametrize(
    ("name", "words"),
    [("Hangs", "may hang"), ("HangsInSetup", "failed to start"), ("HangsInTeardown", "did not shut down")],
)
def test_time_bounds_a_hang_anywhere(project, name, words):
    run = project.quick(name, "--op=permute", "--op=flip", "--time", 3, "--timeout", 500)
    assert run.status == 2 and words in run.output and "when --time ran out" in run.output


@pytest.mark.slow
def test_a_vast_file_runs_in_the_time_that_there_is(project):
    entries = [
        {"op": {"name": "permute", "dims": [1, 0]}, "dtype": "int8", "inputs": [{"shape": [1 + n % 300, 1 + n // 300]}]}
        for n in range(100_000)
    ]
    file = project.write("many.json", {"format": 1, "cases": entries})
    run = project.conformance("replay", file, "-b", "backends.py:Right", "--time", 8)
    assert 0 < run.backend["counts"]["passed"] < len(entries) and "cut short" in run.last_line


@pytest.mark.slow
def test_classes_share_the_time_and_other_tests_use_none(project):
    project.suites("Slow", "WrongFromRank5", more="def test_other():\n    __import__('time').sleep(12)\n")
    run = project.pytest("--conformance-time=12", "--conformance-no-corpus", "--conformance-shrink-time=0")
    slow, wrong = run.report["backends"]
    assert (run.status, slow["status"], wrong["status"]) == (1, 0, 1)
    assert slow["not_run"] and slow["coverage"]["covered_pairs"] < slow["coverage"]["possible_pairs"]


def test_a_long_history_goes_into_a_file_and_is_reported_once(project):
    run = project.quick("RunsOut", "--shrink-time", 3)
    (failure,) = run.failures
    assert len(failure["steps"]) > 30 and len(failure["replay"]) < 200 and len(run.output) < 10_000
    again = project.conformance(*shlex.split(failure["replay"])[1:], "--shrink-time", 0)
    assert again.status == 1 and os.path.isfile(failure["file"])


@pytest.mark.parametrize("processes", ["-n0", pytest.param("-n2", marks=pytest.mark.slow)])
def test_pytest_lists_only_the_items_that_concern_the_backend(project, processes):
    project.suites("Right")
    run = project.pytest("--conformance-profile=quick", "-v", processes)
    assert run.status == 0 and "SKIPPED" not in run.output
    assert re.search(r"= \d passed in", run.last_line) and len(run.output.splitlines()) < 60
