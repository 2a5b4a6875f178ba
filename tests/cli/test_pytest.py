"""ConformanceSuite in a user's own tests."""

import json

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
QUICK = "--conformance-profile=quick", "--conformance-op=flip", "-pno:cacheprovider"


@pytest.mark.parametrize("mode", ["prepend", "append", "importlib"])
@pytest.mark.parametrize("in_package", [False, True])
def test_a_backend_in_a_test_file_runs_under_each_import_mode(pytester, mode, in_package):
    folder = pytester.mkpydir("tests") if in_package else pytester.mkdir("tests")
    (folder / "test_mine.py").write_text(SUITE)
    result = pytester.runpytest_subprocess(f"--import-mode={mode}", "-v", *QUICK)
    result.assert_outcomes(passed=4)
    result.stdout.fnmatch_lines(["*test_conforms?flip-buffer-search? PASSED*", "*Mine: * passed, 0 failed*"])


@pytest.mark.parametrize(
    ("attributes", "status", "words"),
    [
        ("options = {'mode': 'absent'}", 2, "is unavailable: no card"),
        ("options = {'mode': 'absent'}; optional = True", 0, "1 skipped"),
        ("options = {'mode': 'declines'}", 2, "declares flip, but executed no case"),
        ("options = {'mode': 'wrong'}", 1, "conformance replay --backend test_mine.py:Mine,mode=wrong"),
        ("backend = 'numpy'", 0, "28 passed"),
        ("backend = Mine()", 2, "set `backend` to a subclass"),
    ],
)
def test_green_means_tested(pytester, attributes, status, words):
    pytester.makepyfile(test_mine=f"{SUITE}    {attributes}\n")
    result = pytester.runpytest_subprocess(*QUICK)
    assert (result.ret, words in result.stdout.str()) == (status, True)


def test_a_local_class_is_refused_unless_in_process(pytester):
    pytester.makepyfile(
        test_mine=f"{SUITE}\ndef make():\n    class Local(Mine): pass\n    return Local\nTestMine.backend = make()\n"
    )
    pytester.runpytest_subprocess(*QUICK).stdout.fnmatch_lines(["*--in-process*"])
    assert pytester.runpytest_subprocess(*QUICK, "--conformance-in-process").ret == 0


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
    result.stdout.fnmatch_lines(["*permute-tiled-boundaries*", "700 tests collected*"])


def test_an_unrelated_run_imports_nothing_heavy(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile("""
        import sys

        def test_modules():
            assert "tensor_conformance._front.pytest.plugin" in sys.modules
            assert not {"numpy", "hypothesis", "vulkan", "pydantic", "rich"} & sys.modules.keys()
        """)
    pytester.runpytest_subprocess("-p", "tensor_conformance").assert_outcomes(passed=1)
