"""`conformance fuzz` itself. A run with a long --time is ended early, by -x or a signal."""

import json
import signal
from importlib.metadata import version

import pytest
from click.testing import CliRunner

from tensor_conformance._front.cli import main

# No opening case has a row of 77. The search meets one in its folder.
BACKEND = """
    class Mine(NumpyBackend):
        capabilities = [Supports(ops=["clone"], dtypes=["int8"], max_rank=2)]

        def run(self, op, inputs, outputs):
            self.reached(f"rank {len(inputs[0].shape)}")
            if inputs[0].shape == (77, 3):
                os.abort()
            if inputs[0].shape != (77,):
                super().run(op, inputs, outputs)
"""
ARGUMENTS = ("fuzz", "--time", 600, "--no-corpus", "--shrink-time", 0, "--json", "report.json")


def store(project, name, shape):
    case = {"op": {"name": "clone"}, "dtype": "int8", "inputs": [{"shape": shape}]}
    return project.write(f".conformance-fuzz/Mine/{name}.json", {"format": 1, "cases": [case]})


def test_it_resumes_goes_on_past_bugs_and_reports_when_interrupted(project):
    files = [store(project, "crash", [77, 3]), store(project, "unwritten", [77])]
    files.append(project.write(".conformance-fuzz/Mine/corrupt.json", "{"))
    reports = ("--markdown", "r.md", "--html", "r.html", "--junit", "r.xml")
    process = project.start(*ARGUMENTS, "-b", project.plugin(BACKEND), "--save", "saved", *reports)
    try:
        assert project.eventually(lambda: len(list(project.folder.glob("saved/*.json"))) == 2)
        assert project.eventually(lambda: len(list(files[0].parent.glob("kept-*.json"))) > 15)
    finally:
        process.send_signal(signal.SIGTERM)
        output = process.communicate()[0]
    report = json.loads((project.folder / "report.json").read_text())
    (backend,) = report["backends"]
    assert (process.returncode, report["interrupted"], backend["fuzz"]["resumed"]) == (1, True, 3), output
    assert sorted(failure["kind"] for failure in backend["failures"]) == ["crash", "unwritten"]
    assert "corrupt.json: not valid JSON" in output and all(file.exists() for file in files)
    assert " paths, " in output and " s left" in output and report["hypothesis_version"] == version("hypothesis")
    for text in [output, *((project.folder / name).read_text() for name in reports[1::2])]:
        assert version("hypothesis") in text


def test_each_process_searches_and_the_first_bug_stops_them_all(project):
    store(project, "unwritten", [77])
    run = project.conformance(*ARGUMENTS, "-b", project.plugin(BACKEND), "-n2", "-x", "--junit", "r.xml")
    assert run.status == 1 and run.report["seconds"] < 600 and not run.report["problems"], run.output
    assert all(f"fuzz-{number}" in (project.folder / "r.xml").read_text() for number in (1, 2))


def test_an_op_that_is_never_executed_is_not_green(project):
    backend = project.plugin("""
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["clone", "flip"], dtypes=["int8"], max_rank=2)]

            def run(self, op, inputs, outputs):
                if op.name == "flip":
                    raise Unsupported("not yet")
                super().run(op, inputs, outputs)
    """)
    run = project.conformance("fuzz", "-b", backend, "--time", 3, "--no-corpus", "--json", "report.json")
    assert run.status == 2 and "flip, but" in run.output, run.output


@pytest.mark.slow
def test_a_process_may_have_no_job(project):
    run = project.conformance(*ARGUMENTS, "-b", project.plugin("import no_such_runtime"), "-n2")
    assert (run.status, run.report["problems"]) == (2, []) and "failed to import" in run.output, run.output


def test_bad_usage_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for arguments, words in ([], "needs --time"), (["--time=1", f"--state={tmp_path}/file"], "not a folder"):
        result = CliRunner().invoke(main, ["fuzz", *arguments])
        assert result.exit_code == 2 and words in result.output
