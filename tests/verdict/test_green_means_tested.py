"""A run that has not tested what the backend declares is never a plain "Conforms"."""

import json
import os
import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

CRASH = """
[[tool.tensor-conformance.known]]
backend = "{backend}"
kind = "crash"
reason = "known"
when = {when}
witness = '{{"op":{op},"dtype":"int8","inputs":[{{"shape":{shape},"layout":{{"kind":"buffer"}}}}]}}'
"""
AT_RANK_6 = {"when": "{rank = 6}", "op": '{"name":"permute","dims":[0,1,2,3,4,5]}', "shape": [1] * 6}
QUICK = "--conformance-profile=quick", "--conformance-no-corpus"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("LosesItsDevice", "has begun to decline what it passed before: running on the host"),
        ("RunsOnlyScalars", "of its cases passed, where 10 are needed: no kernel"),
        ("RunsOnlyEmpty", "no case of it that passed writes an element: no kernel"),
        pytest.param("AdmitsOnlyEmpty", "no case of it that passed writes an element", marks=pytest.mark.slow),
    ],
)
def test_an_op_that_was_not_judged_exits_2_in_every_report(project, name, words):
    run = project.quick(name, "--junit", "r.xml", "--markdown", "r.md")
    assert (run.status, run.report["status"], run.backend["status"]) == (2, 2, 2)
    assert words in run.output and run.last_line.startswith("Could not judge")
    assert "Could not judge" in (project.folder / "r.md").read_text()
    assert words in ElementTree.parse(project.folder / "r.xml").find("*/testcase/failure").text


@pytest.mark.parametrize("processes", [pytest.param("-n0", marks=pytest.mark.slow), "-n2"])
def test_pytest_takes_the_same_status(project, processes):
    project.suites("RunsOnlyScalars")
    run = project.pytest(*QUICK, processes, "--junit-xml=r.xml")
    assert (run.status, run.report["status"]) == (2, 2)
    assert "where 10 are needed" in ElementTree.parse(project.folder / "r.xml").find("*/testcase/failure").text


def test_a_shard_is_judged_for_what_it_can_know(project):
    assert project.quick("RunsOnlyScalars", "--shard", "1/2").status == 2
    empty = project.quick("Right", "--shard", "5/6")
    assert empty.status == 0 and "this shard holds none of its cases" in empty.last_line


def test_an_op_with_under_ten_cases_is_judged_by_all_of_them(project):
    run = project.quick("AdmitsOneCase")
    assert (run.status, run.backend["counts"]["passed"]) == (0, 1)


def test_accepting_every_failure_is_no_pass(project):
    assert project.quick("AlwaysCrashes", "--shrink-time", 2, command="accept").status == 2
    run = project.quick("AlwaysCrashes")
    assert (run.status, run.failures) == (2, []) and "all that it ran are known failures" in run.output


def test_an_op_that_known_failures_keep_from_being_judged_is_named(project):
    flip = {"when": "{}", "op": '{"name":"flip","dims":[]}', "shape": []}
    project.write("pyproject.toml", CRASH.format(backend="CrashesInFlip", **flip))
    run = project.quick("CrashesInFlip")
    assert (run.status, run.backend["unjudged_ops"]) == (0, ["flip"]) and "not judged: flip" in run.last_line
    assert f"kept {run.backend['held_back']} of its cases from running" in run.last_line


@pytest.mark.parametrize(
    "selection",
    [
        ("-k", "flip"),
        ("--conformance-op=flip",),
        ("-k", "nothing"),
        pytest.param(("-kflip", "-n2"), marks=pytest.mark.slow),
    ],
)
def test_a_class_that_is_left_with_no_case_exits_2(project, selection):
    project.suites("Right")
    run = project.pytest(*QUICK, *selection)
    assert run.status == 2 and "executed no case" in run.output


@pytest.mark.parametrize(
    ("more", "arguments"),
    [
        ("def test_other(): pass", ["-k", "test_other"]),
        ("pytestmark = pytest.mark.skip", []),
        ("", ["-k", "permute and search"]),
    ],
)
@pytest.mark.slow
def test_leaving_out_the_whole_class_or_some_stages_is_the_users_choice(project, more, arguments):
    project.suites("Right", more=more)
    assert project.pytest(*QUICK, *arguments).status == 0


def test_a_dtype_that_never_ran_is_named_and_leaves_no_verdict(project):
    assert re.fullmatch(r"Conforms \([^;]*\)", project.quick("Right").last_line)
    run = project.quick("DeclinesFloats")
    assert run.status == 2 and "declares float32, but declined every such case: integers only" in run.output
    assert run.backend["never_ran"] == {"ops": [], "dtypes": ["float32"], "layouts": [], "stages": [], "claims": []}


def test_a_dtype_has_not_run_if_only_its_empty_cases_have(project):
    source = """
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["clone"], dtypes=["int8", "int16"])]

            def run(self, op, inputs, outputs):
                if inputs[0].dtype == "int8" and all(inputs[0].shape):
                    raise Unsupported("no 8-bit storage")
                super().run(op, inputs, outputs)
        """
    run = project.run(source)
    assert any(cell["dtype"] == "int8" and cell["passed"] for cell in run.backend["matrix"])
    assert run.status == 2 and "declares int8, but declined every such case" in run.output


@pytest.mark.parametrize(("named", "is_warned"), [("Mnie", True), ("Mine,depth=2", True), ("vulkan", False)])
def test_a_known_failure_that_nearly_names_a_failing_backend_is_pointed_out(project, named, is_warned):
    witness = '{"op":{"name":"clone"},"dtype":"int8","inputs":[{"shape":[2],"layout":{"kind":"buffer"}}]}'
    entry = f"backend = '{named}'\nkind = 'unwritten'\nreason = 'to do'\nwitness = '{witness}'"
    project.write("pyproject.toml", f"[[tool.tensor-conformance.known]]\n{entry}")
    source = """
        class Mine(Backend):
            capabilities = [Supports(ops=["clone"], dtypes=["int8"])]

            def run(self, op, inputs, outputs):
                pass
        """
    run = project.run(source, "--shrink-time=0")
    assert run.status == 1 and (f"of '{named}' do not apply to 'Mine'" in run.output) is is_warned


def test_a_layout_that_one_op_declines_leaves_no_verdict(project):
    source = """
        class Mine(NumpyBackend):
            kinds = [layouts.Buffer(), layouts.Tiled()]
            capabilities = [Supports(ops=["flip", "clone"], dtypes=["int8"], layouts=kinds)]

            def run(self, op, inputs, outputs):
                if op.name == "clone" and "tiled" in (inputs[0].layout.kind, outputs[0].layout.kind):
                    raise Unsupported("not yet")
                super().run(op, inputs, outputs)
        """
    run = project.run(source)
    assert run.status == 2 and "declares tiled in clone, but declined every such case: not yet" in run.output


def test_the_last_line_names_filters_that_match_nothing(project):
    run = project.quick("Right", "--op=permute", "--op=pad", "--dtype=int8", "--dtype=int16")
    assert run.status == 0 and "never ran: ops pad and dtypes int16" in run.last_line


def test_a_minimum_coverage_makes_declined_cases_a_failure_to_judge(project):
    project.write("pyproject.toml", "[tool.tensor-conformance]\nmin-coverage = 90\n")
    run = project.quick("DeclinesHighRanks")
    assert run.status == 2 and "under the minimum coverage of 90%" in run.output
    run = project.quick("DeclinesHighRanks", "--min-coverage", 30)
    assert run.status == 0 and "ranks above 3" in run.backend["not_looked_at"]


def test_a_run_with_no_time_for_its_opening_cases_is_not_judged(project):
    run = project.conformance("run", "-b", "numpy", "--op", "flip", "--layout", "buffer", "--time", 0.01)
    assert run.status == 2 and run.backend["counts"]["passed"] == 0 and "--time" in run.output


def test_dtype_and_layout_filter_generated_and_stored_cases(project):
    filters = "--op", "permute", "--dtype", "float32", "--dtype", "int8", "--layout", "texture"
    run = project.conformance("run", "-b", "numpy", "--profile", "quick", *filters)
    assert run.status == 0 and "corpus" in {stage["stage"] for stage in run.backend["stages"]}
    assert {(cell["layout"], cell["dtype"]) for cell in run.backend["matrix"]} == {
        ("texture", "float32"),
        ("texture", "int8"),
    }
    assert project.quick("Right", "--dtype", "int64").status == 2
    assert "did you mean 'texture'" in project.quick("Right", "--layout", "textures").output


def test_the_scaffold_and_the_workflow_set_a_minimum_coverage(project):
    project.conformance("new-backend", "mine")
    settings = tomllib.loads((project.folder / "mine/pyproject.toml").read_text())["tool"]["tensor-conformance"]
    workflow = (Path(__file__).parents[2] / "ci/github-actions.yml").read_text()
    assert settings["min-coverage"] > 50 and "--min-coverage" in workflow
    assert "exec conformance run" in workflow and "job-total" not in workflow


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("AlsoDamagesItsHeap", [], "teardown raised RuntimeError: a double free"),
        ("CrashesAtRank6", ["--wrapper", "sh -c '\"$@\" && exit 9' sh"], "exited with status 9"),
    ],
)
def test_a_witness_does_not_cost_the_run_its_shutdown(project, name, arguments, words):
    project.write("pyproject.toml", CRASH.format(backend=name, **AT_RANK_6))
    run = project.quick(name, *arguments)
    assert run.status == 1 and [words in failure["message"] for failure in run.failures] == [True]


@pytest.mark.parametrize("runner", ["command", "pytest"])
@pytest.mark.slow
def test_a_run_that_lost_a_process_does_not_conform(project, runner):
    project.suites("KillsItsXdistProcess")
    if runner == "pytest":
        run = project.pytest("-n2", "--conformance-no-corpus", "--conformance-markdown=r.md")
    else:
        run = project.quick("KillsItsXdistProcess", "--profile", "ci", "-n", 2, "--markdown", "r.md")
    assert (run.status, run.report["verdict"]) == (2, "could not judge") and "died" in run.report["problems"][0]
    assert "Could not judge" in (project.folder / "r.md").read_text()


@pytest.mark.parametrize("table", ["Named", "fancy-name"])
@pytest.mark.slow
def test_a_settings_table_goes_by_either_name(project, table):
    text = f'[tool.tensor-conformance.backend.{table}]\noptions = {{depth = 2}}\nenvironment = {{EARLY = "yes"}}\n'
    project.write("pyproject.toml", text)
    project.suites("Named")
    for run in project.quick("Named"), project.pytest(*QUICK, "-k", "opening"):
        assert (run.backend["device"], run.report["warnings"]) == ("depth 2, yes", [])


def test_a_settings_table_that_matches_nothing_is_named(project):
    project.write("pyproject.toml", "[tool.tensor-conformance.backend.Rihgt]\n[tool.tensor-conformance.backend.tile]\n")
    run = project.quick("Right")
    (warning,) = run.report["warnings"]
    assert "backend.Rihgt] was not used" in warning and "did you mean 'Right'" in warning and warning in run.output


@pytest.mark.slow
def test_accept_pins_cases_that_no_condition_fits_and_hides_no_other_bug(project):
    accepted = project.quick("Scattered", "--shrink-time", 4, command="accept")
    known = tomllib.loads((project.folder / "pyproject.toml").read_text())["tool"]["tensor-conformance"]["known"]
    assert accepted.status == 0 and "No condition fits closely enough" in accepted.output
    pinned = [json.loads(case)["inputs"][0]["shape"] for entry in known for case in entry.get("cases", ())]
    assert len(pinned) > 5
    green = project.quick("Scattered")
    assert green.status == 0 and "failed in known ways" in green.last_line
    second = project.quick("Scattered", "--shrink-time", 0, env={**os.environ, "TAIL": "1"})
    assert second.status == 1 and second.backend["counts"]["failed"] > 5


@pytest.mark.slow
def test_accept_leaves_too_many_such_cases_to_a_person(project):
    run = project.quick("Scattered", "--profile", "ci", "--shrink-time", 2, command="accept")
    assert run.status == 1 and "needs a person: wrong_value in permute on Scattered" in run.output
