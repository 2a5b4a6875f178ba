"""ConformanceSuite in a user's own tests."""

import json
import shlex

import pytest

SUITE = """
from tensor_conformance import *
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.testing import ConformanceSuite

class Mine(NumpyBackend):
    capabilities = [Supports(ops=["flip"], where=lambda case: case.dtype != "int8")]

    def __init__(self, mode="right"):
        self.mode = mode

    def setup(self):
        if self.mode == "absent":
            raise Unavailable("no card")

    def run(self, op, inputs, outputs):
        if self.mode == "declines":
            raise Unsupported("never")
        if self.mode == "right" or len(inputs[0].shape) < 7:
            super().run(op, inputs, outputs)

class TestMine(ConformanceSuite):
    backend = Mine
"""
QUICK = "--conformance-profile=quick", "--conformance-op=flip", "--conformance-shrink-time=1", "-pno:cacheprovider"


@pytest.mark.parametrize("mode", ["prepend", pytest.param("append", marks=pytest.mark.slow), "importlib"])
@pytest.mark.parametrize("in_package", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_backend_in_a_test_file_runs_under_each_import_mode(pytester, mode, in_package):
    folder = pytester.mkpydir("tests") if in_package else pytester.mkdir("tests")
    (folder / "test_mine.py").write_text(SUITE)
    result = pytester.runpytest_subprocess(f"--import-mode={mode}", "-v", *QUICK)
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(["*test_conforms?flip-buffer-search? PASSED*", "*Mine: * passed, 0 failed*"])


@pytest.mark.parametrize(
    ("attributes", "status", "words"),
    [
        ("options = {'mode': 'absent'}", 2, "is unavailable: no card"),
        ("options = {'mode': 'absent'}; optional = True", 0, "1 skipped"),
        ("options = {'mode': 'declines'}", 2, "declares flip, but executed no case"),
        ("options = {'mode': 'wrong'}", 1, "conformance replay --backend test_mine.py:Mine,mode=wrong"),
        pytest.param("backend = 'numpy'", 0, "35 passed", marks=pytest.mark.slow),
        ("backend = Mine()", 2, "set `backend` to a subclass"),
    ],
)
def test_green_means_tested(pytester, attributes, status, words):
    pytester.makepyfile(test_mine=f"{SUITE}    {attributes}\n")
    result = pytester.runpytest_subprocess(*QUICK)
    assert (result.ret, words in result.stdout.str()) == (status, True)


@pytest.mark.slow
def test_a_local_class_is_refused_unless_in_process(pytester):
    pytester.makepyfile(
        test_mine=f"{SUITE}\ndef make():\n    class Local(Mine): pass\n    return Local\nTestMine.backend = make()\n"
    )
    pytester.runpytest_subprocess(*QUICK).stdout.fnmatch_lines(["*--in-process*"])
    assert pytester.runpytest_subprocess(*QUICK, "--conformance-in-process").ret == 0


@pytest.mark.slow
def test_xdist_feeds_one_report_with_one_random_seed(pytester):
    pytester.makepyfile(test_mine=SUITE)
    assert (
        pytester.runpytest_subprocess(*QUICK, "-n2", "--conformance-seed=random", "--conformance-json=a.json").ret == 0
    )
    spread = json.loads((pytester.path / "a.json").read_text())
    pytester.runpytest_subprocess(*QUICK, f"--conformance-seed={spread['seed']}", "--conformance-json=a.json")
    alone = json.loads((pytester.path / "a.json").read_text())
    assert spread["backends"][0]["fingerprint"] == alone["backends"][0]["fingerprint"]


def test_collection_opens_no_device(pytester):
    pytester.makepyfile(test_mine=f"{SUITE}\nMine.__init__ = Mine.setup = None\n")
    result = pytester.runpytest_subprocess("--collect-only", "-q", "--conformance-no-corpus")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*permute-tiled-boundaries*", "1890 tests collected*"])


def test_an_unrelated_run_imports_nothing_heavy(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile("""
        import sys

        def test_modules():
            assert "tensor_conformance._front.pytest.plugin" in sys.modules
            assert not {"numpy", "hypothesis", "vulkan", "pydantic", "rich"} & sys.modules.keys()
        """)
    pytester.runpytest_subprocess("-p", "tensor_conformance").assert_outcomes(passed=1)


BACKENDS_AS_TESTS = """
import pytest
from tensor_conformance import *
from tensor_conformance._front.pytest.roll_call import enrol
from tensor_conformance.backends.numpy import NumpyBackend

def kernel(op, is_right=True):
    class Made(NumpyBackend):
        capabilities = [Supports(ops=[op], dtypes=["int8"], max_rank=1)]

        def run(self, *arguments):
            if is_right:
                super().run(*arguments)

    Made.name = op
    enrol(Made)
    return Made

test_right, test_wrong = kernel("clone"), kernel("flip", is_right=False)
test_skipped = pytest.mark.skipif(True, reason="no card")(kernel("permute", is_right=False))
"""


@pytest.fixture
def run_kernels(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*arguments, more=""):
        project.write("test_kernels.py", BACKENDS_AS_TESTS + more)
        options = "--conformance-profile=quick", "--conformance-shrink-time=0", "--conformance-no-corpus"
        return project.pytest("-ptensor_conformance", "-pxdist", "-v", *options, *arguments)

    return run


@pytest.mark.slow
def test_each_backend_under_the_name_of_a_test_has_its_own_verdict(project, run_kernels):
    run = run_kernels("-n2")
    assert [(backend["name"], backend["status"]) for backend in run.report["backends"]] == [("clone", 0), ("flip", 1)]
    assert run.status == 1 and "PASSED test_kernels.py::test_right::clone-buffer-search" in run.output
    replay = shlex.split(run.report["backends"][1]["failures"][0]["replay"])
    assert replay[2:4] == ["--backend", "test_kernels.py:test_wrong"]
    assert project.conformance(*replay[1:], "--shrink-time=0").status == 1


def test_the_name_of_an_op_selects_only_the_backend_that_lists_it(run_kernels):
    run = run_kernels("-k", "clone")
    assert (run.status, len(run.report["backends"])) == (0, 1) and "5 passed, 10 deselected" in run.last_line


def test_a_backend_that_adds_to_the_rows_of_its_class_is_refused(run_kernels):
    more = "test_right.setup = lambda self: setattr(self, 'capabilities', [Supports(ops=['clone', 'flip'])])"
    run = run_kernels("-k", "right", more=more)
    assert run.status == 2 and "declares flip in buffer, which the `capabilities` of its class do not" in run.output


def test_a_kernel_test_that_another_replaces_is_an_error(run_kernels):
    run = run_kernels(more="test_wrong = kernel('flip')")
    assert run.status == 2 and "pytest does not collect it" in run.output
