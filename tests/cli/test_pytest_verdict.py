"""Nothing that pytest or its plugins do turns a broken backend green."""

import json

import pytest

# Loaded once, and not anew by each of the runs inside this process.
import tensor_conformance._front.pytest.ledger
import tensor_conformance._front.pytest.session
import tensor_conformance._report.terminal
import tensor_conformance.testing  # noqa: F401

HEADER = """
import os, pytest
from tensor_conformance import Backend, Supports, Unavailable
from tensor_conformance.testing import ConformanceSuite

class Right(Backend):
    capabilities = [Supports(ops=["clone"], dtypes=["int8"], max_rank=1)]
    calls = 0

    def run(self, op, inputs, outputs):
        type(self).calls += 1
        if self.works():
            outputs[0].assign(inputs[0].numpy())

    def works(self):
        return True

class Wrong(Right):
    def works(self):
        print("::error::printed")
        raise RuntimeError("first\\n  ::error::raised ##[error]too")

class WrongOnce(Right):
    def works(self):
        is_due = "search" in os.environ["PYTEST_CURRENT_TEST"] and not os.path.exists("failed")
        if is_due:
            open("failed", "w").close()
            raise RuntimeError("a race")
        return True

class Skips(Right):
    def works(self):
        return self.calls < 5 or pytest.skip("not today")

def test_other():
    pass
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    options = "profile=quick", "op=clone", "layout=buffer", "no-corpus", "shrink-time=0", "in-process"

    def run(source, *arguments):
        pytester.makepyfile(test_mine=HEADER + source)
        plugin = "-ptensor_conformance._front.pytest.plugin"
        return pytester.runpytest_inprocess(plugin, *(f"--conformance-{option}" for option in options), *arguments)

    return run


def suite(backend, mark=""):
    return f"{mark}\nclass TestMine(ConformanceSuite):\n    backend = {backend}\n"


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        (suite("WrongOnce"), ["-ppytest_rerunfailures", "--reruns=3"]),
        (suite("WrongOnce", "@pytest.mark.flaky(reruns=3)"), ["-ppytest_rerunfailures"]),
        (suite("Wrong", "@pytest.mark.xfail"), []),
    ],
    ids=["reruns", "flaky", "xfail"],
)
def test_a_failure_that_no_item_shows_fails_the_verdict(run, source, arguments):
    result = run(source, *arguments)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["Does not conform*", "FAILED *test_conforms?verdict?*"])


def test_a_skip_inside_a_backend_is_no_pass(run):
    assert run(suite("Skips")).ret in (1, 2)


@pytest.mark.parametrize(
    "source",
    [
        "class Mine(ConformanceSuite):\n    backend = Wrong",
        suite("Wrong") + "    def __init__(self): pass",
        suite("Wrong") + "    __test__ = False",
        suite("Wrong") + "    def test_conforms(self): pass",
        suite("Wrong") + suite("Right"),
        "class Holder:\n    class TestMine(ConformanceSuite):\n        backend = Wrong",
        "from helper import Imported",
    ],
    ids=["name", "init", "not-a-test", "overridden", "shadowed", "nested", "imported"],
)
def test_a_class_that_is_not_collected_is_an_error(pytester, run, source):
    pytester.makepyfile(helper=HEADER + "class Imported(ConformanceSuite):\n    backend = Wrong")
    result = run(source, "test_mine.py")
    assert result.ret == 2 and "names a backend, but pytest does not collect it" in result.stdout.str()


def test_base_classes_and_the_choice_of_one_test_are_fine(pytester, run):
    bases = "class Unused(ConformanceSuite): pass\nclass Base(ConformanceSuite):\n    backend = Right\n"
    source = f"{bases}class TestMine(Base): pass"
    pytester.makepyfile(test_skipped=f"{HEADER}{suite('Wrong')}pytest.importorskip('no_such_runtime')")
    assert run(source, "--import-mode=importlib").ret == 0
    run(source, "test_mine.py::test_other").assert_outcomes(passed=1)


def test_last_failed_reruns_all_that_made_the_verdict(pytester, run):
    def last_failed():
        return json.loads((pytester.path / ".pytest_cache/v/cache/lastfailed").read_text())

    assert run(suite("WrongOnce")).parseoutcomes()["failed"] == 1
    assert "test_mine.py::TestMine::test_conforms[clone-buffer-opening]" in last_failed()
    assert run(suite("Right"), "--lf").ret == 0 and last_failed() == {}


def test_a_backend_gives_a_ci_runner_no_command(run, monkeypatch):
    monkeypatch.setenv("CI", "true")  # pytest then repeats whole messages in its summary
    output = run(suite("Wrong"), "-rA").stdout
    assert all(word in output.str() for word in ("error::printed", "error::raised", "error]too"))
    assert not [line for line in output.lines if line.lstrip().startswith("::") or "##[" in line]


def test_a_class_that_is_not_collected_spoils_the_verdict_of_the_others(run):
    source = suite("Right") + "class Mine(ConformanceSuite):\n    backend = Wrong"
    result = run(source, "--continue-on-collection-errors")  # as xdist does
    assert result.ret == 2 and "Could not judge" in result.stdout.str()


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("class Base(ConformanceSuite): backend = Wrong\nclass TestB(Base): backend = Right", "Base names a backend"),
        ("class TestB(ConformanceSuite): backend, option = Right, {}", "did you mean `options`"),
    ],
)
def test_what_a_class_says_is_never_dropped(run, more, words):
    result = run(suite("Right") + more)
    assert result.ret == 2 and words in result.stdout.str()
