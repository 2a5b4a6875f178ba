"""Exit statuses, bad input, and the ways of splitting a run."""

import os

import pytest

SMALL = """
class Mine(NumpyBackend):
    capabilities = [Supports(ops=["permute", "slice"], layouts=[layouts.Buffer(), layouts.Texture])]

    def run(self, op, inputs, outputs):
        with open(f"seen-{os.getpid()}", "a") as log:
            print(op, inputs, outputs, file=log)
        super().run(op, inputs, outputs)
"""


@pytest.mark.slow
def test_processes_and_shards_execute_the_same_cases_as_one_process(project):
    def executed(*arguments, **keywords):
        run = project.run(SMALL, "--seed", 5, *arguments, **keywords)
        assert run.status == 0, run.output
        logs = list(project.folder.glob("seen-*"))
        lines = {line for log in logs for line in log.read_text().splitlines()}
        for log in logs:
            log.unlink()
        return lines, run.backend

    alone, report = executed()
    spread, spread_report = executed("-n", 2, env={**os.environ, "CI": "true"})
    first, second = executed("--shard", "1/2")[0], executed("--shard", "2/2")[0]
    assert alone == spread == first | second
    assert len(alone) == report["counts"]["passed"] > 1.2 * max(len(first), len(second))
    assert (report["counts"], report["fingerprint"]) == (spread_report["counts"], spread_report["fingerprint"])


def test_one_process_needs_no_pytest(project):
    source = "class Mine(Backend):\n def setup(self): raise Unavailable(f'pytest: {\"pytest\" in sys.modules}')"
    assert project.run(source, "--in-process").backend["unavailable"] == "pytest: False"


@pytest.mark.slow
def test_a_run_ignores_the_folders_pytest_configuration_and_leaves_nothing_behind(project):
    project.write("pytest.ini", "[pytest]\naddopts = --no-such-option\n")
    project.write("conftest.py", "raise SystemExit(9)\n")
    environment = {**os.environ, "PYTEST_ADDOPTS": "-k nothing"}
    run = project.conformance(
        "run", "-b", "numpy", "--op=clone", "--layout=buffer", "--profile=quick", "-n2", env=environment
    )
    stages = {stage["stage"] for stage in run.backend["stages"]}
    assert run.status == 0 and stages >= {"boundaries", "search", "sequences"}
    assert {path.name for path in project.folder.iterdir()} == {"pytest.ini", "conftest.py", "report.json"}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_runtime", "failed to import: ModuleNotFoundError"),
        ("os.abort()", "SIGABRT"),
        ("class Mien(Backend): pass", "did you mean 'Mien'"),
        ("class Mine: pass", "not a subclass"),
        ("class Mine(Backend):\n def setup(self): raise Unavailable('buy a GPU')", "unavailable: buy a GPU"),
        ("class Mine(Backend): capabilities = Supports()", "a list of Supports"),
        ("class Mine(Backend): capabilities = [Supports(ops=['slcie'])]", "did you mean 'slice'"),
        ("class Mine(NumpyBackend): capabilities = [Supports(where=lambda case: case.nope)]", "`where` of Mine raised"),
        ("class Mine(Backend): capabilites = [Supports()]", "did you mean 'capabilities'"),
        ("class Mine(NumpyBackend): capabilities = []", "executed no case"),
        (
            "class Mine(NumpyBackend):\n"
            " capabilities = [Supports(ops=['flip', 'clone'])]\n"
            " def run(self, op, *tensors):\n"
            "  if op.name == 'flip': raise Unsupported('not today')\n"
            "  super().run(op, *tensors)",
            "declares flip, but executed no case of it: not today",
        ),
    ],
)
def test_a_backend_that_cannot_be_judged_exits_2(project, source, words):
    run = project.run(source, "--op", "flip", "--op", "clone")
    assert (run.status, words in run.output, "Traceback" in run.output) == (2, True, False), run.output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "-b", "vulkna"], "did you mean 'vulkan'"),
        (["run", "-b", "tile,varient=recursive", "--op", "flip"], "did you mean 'variant'"),
        (["run", "-b", "gone.py:Mine"], "there is no file"),
        (["run", "--op", "premute"], "did you mean 'permute'"),
        (["run", "--shard", "3/2"], "1 <= I <= N"),
        (["run", "--timeout", "nan"], "positive number"),
        (["run", "--json", "."], "is a folder"),
        (["replay", "gone.json"], "gone.json: No such file"),
        (["replay", "."], "there is no case"),
        (["run", "--settings", os.devnull], "has no [tool.tensor-conformance] table"),
        (["rnu"], "did you mean 'run'"),
    ],
)
def test_bad_usage_exits_2(project, arguments, words):
    run = project.conformance(*arguments)
    assert (run.status, words in run.output, "Traceback" in run.output) == (2, True, False), run.output


@pytest.mark.slow
def test_without_a_vulkan_driver_the_others_still_run(project):
    no_driver = {**os.environ, "VK_ICD_FILENAMES": os.devnull, "VK_DRIVER_FILES": os.devnull}
    asked = project.conformance("run", "-b", "vulkan", env=no_driver)
    assert asked.status == 2 and "mesa-vulkan-drivers" in asked.output
    bare = project.conformance("run", "--op=transpose", "--dtype=float32", "--profile=quick", env=no_driver)
    by_name = {backend["name"]: backend for backend in bare.report["backends"]}
    assert bare.status == 0 and by_name["vulkan"]["unavailable"] and by_name["tile"]["counts"]["passed"]


def test_relaxations_are_reported_and_strict_turns_them_off(project):
    source = """
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["clone"], dtypes=["float32"], relax=["signed_zero"])]

            def run(self, op, inputs, outputs):
                x = inputs[0].numpy()
                outputs[0].assign(np.where(x == 0, np.float32(0), x))
        """
    relaxed = project.run(source)
    assert relaxed.status == 0 and "signed_zero for float32 in clone" in relaxed.output
    assert relaxed.backend["relaxations"]["used"][0]["cases"] > 0
    assert "--strict" in project.run(source, "--strict", "-x", "--shrink-time", 0).failures[0]["replay"]


def test_the_check_tells_an_adapters_mistake(project):
    name = project.plugin("""
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["permute", "clone"])]

            def run(self, op, inputs, outputs):
                outputs[0].assign(inputs[0].numpy())
        """)
    check = project.conformance("backends", "--check", name)
    assert check.status == 1 and "FAILED  permute" in check.output and "ok      clone" in check.output
