"""Backends that crash, hang, print and die, through the real command."""

import json
import os
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

HANGS_IN_FLIP = """
class Mine(NumpyBackend):
    capabilities = [Supports(ops=["permute", "flip"])]

    permutes = set()

    def run(self, op, inputs, outputs):
        if op.name == "permute":
            self.permutes.add((op, inputs[0].shape))
        if len(self.permutes) == 4:  # so three have passed
            open("some-passed", "w").close()
        if op.name == "flip":
            import ctypes
            while not os.path.exists("some-passed"):  # in another process, perhaps
                time.sleep(0.01)
            with open("hung.tmp", "w") as file:
                file.write(str(os.getpid()))
            os.rename("hung.tmp", "hung")
            ctypes.PyDLL(None).sleep(600)  # holds the GIL, so that no thread of ours could help
        super().run(op, inputs, outputs)
"""


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").resolve(strict=True) == folder.resolve():
                found.append(process.name)
        except OSError:
            continue
    return found


def test_a_crash_and_a_hang_are_shrunk_and_the_run_goes_on(project):
    run = project.run(
        """
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["permute", "select", "clone"], dtypes=["float32"], empty=False)]

            def run(self, op, inputs, outputs):
                print("about to", op.name, "\\x1b]0;title\\x07")
                if op.name == "permute" and len(op.dims) > 2:
                    os.abort()
                if op.name == "select" and len(inputs[0].shape) == 4:
                    time.sleep(600)
                super().run(op, inputs, outputs)
        """,
        *("--timeout", 0.5, "--shrink-time", 14, "--junit", "junit.xml"),
    )
    found = {f["kind"]: (f["op"], f["cases"][0]["inputs"][0]["shape"]) for f in run.failures}
    assert (run.status, len(run.failures)) == (1, 2)
    assert found == {"crash": ("permute", [1, 1, 1]), "timeout": ("select", [1, 1, 1, 1])}
    assert sum(cell["passed"] for cell in run.backend["matrix"] if cell["op"] == "clone") > 50
    assert "stopped after 3 crashes or hangs" in run.output
    assert "about to permute" in run.output and "\x07" not in run.output and "\\x00" not in run.output
    assert 'mine.py", line' in run.failures[1]["printed"]
    junit = ElementTree.parse(project.folder / "junit.xml").find("testsuite")
    assert int(junit.get("failures")) >= 2 and int(junit.get("tests")) == len(junit.findall("testcase")) < 20
    assert processes_in(project.folder) == []


def test_the_timeout_bounds_one_call_and_not_the_setup(project):
    name = project.plugin("""
        class Mine(NumpyBackend):
            def setup(self):
                time.sleep(3)

            def run(self, op, inputs, outputs):
                time.sleep(0.3)
                super().run(op, inputs, outputs)
        """)
    nine_calls = {"op": {"name": "clone"}, "dtype": "float32", "inputs": [{"shape": [], "layout": {"kind": "buffer"}}]}
    assert project.conformance("replay", "-b", name, "--case", json.dumps(nine_calls), "--timeout", 2).status == 0


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("import atexit; atexit.register(os.abort)", "crash"),
        ("os._exit(3)", "crash"),
        ("raise OSError('leak')", "error"),
    ],
)
def test_dying_at_shutdown_fails_a_run_that_passed(project, ending, kind):
    run = project.run(f"""
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["clone"])]

            def teardown(self):
                {ending}
        """)
    assert (run.status, run.backend["counts"]["failed"], run.failures[0]["kind"]) == (1, 0, kind)


def test_a_lost_device_does_not_fail_the_cases_after_it(project):
    source = """
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["permute", "clone"], dtypes=["int8"], max_rank=4)]
            lost = False

            def run(self, op, inputs, outputs):
                self.lost |= op.name == "permute" and len(op.dims) == 3
                if self.lost:
                    raise RuntimeError("device lost")
                super().run(op, inputs, outputs)
        """
    run = project.run(source, "--shrink-time", 8)
    assert [(f["op"], f["when"]) for f in run.failures] == [("permute", "rank == 3")]


@pytest.mark.slow
def test_the_worker_runs_under_a_wrapper_with_its_environment(project):
    project.write(
        "pyproject.toml",
        """
        [tool.tensor-conformance.backend.Mine]
        options = {depth = 2}
        environment = {EARLY = "yes", HOME = false}
        """,
    )
    run = project.run(
        """
        assert (os.environ["EARLY"], os.environ["WRAPPED"], os.environ.get("HOME")) == ("yes", "a b", None)

        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["clone"], where=lambda case: case.dtype == "int8")]
            environment = {"LATE": "yes"}

            def __init__(self, depth=0):
                self.device = f"{os.environ['LATE']} {depth + 1}"
                os.write(1, b"noise on every descriptor\\n" * 10000)
        """,
        *("--wrapper", "env 'WRAPPED=a b'"),
    )
    assert (run.status, run.backend["device"], run.backend["label"]) == (0, "yes 3", "Mine,depth=2")
    assert {cell["dtype"] for cell in run.backend["matrix"]} == {"int8"}


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.slow
def test_ctrl_c_leaves_a_partial_report(project, processes):
    arguments = "run", "-b", project.plugin(HANGS_IN_FLIP), "--json", "partial.json", "-n", processes
    process = project.start(*arguments, start_new_session=True)
    assert project.eventually((project.folder / "hung").exists)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate()[0]
    report = json.loads((project.folder / "partial.json").read_text())
    assert (process.returncode, report["interrupted"]) == (2, True)
    assert report["backends"][0]["counts"]["passed"] >= 3 and "Traceback" not in output
    assert project.eventually(lambda: not processes_in(project.folder))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux promises this")
@pytest.mark.parametrize("arguments", [(), ("-n", 2), ("--wrapper", "sh -c '\"$@\"; true' sh")])
def test_no_worker_outlives_a_killed_parent(project, arguments):
    process = project.start("run", "-b", project.plugin(HANGS_IN_FLIP), "--timeout", 500, *arguments)
    assert project.eventually((project.folder / "hung").exists)
    process.kill()
    process.wait()
    assert project.eventually(lambda: not processes_in(project.folder))
    process.stdout.close()


def test_a_slow_backend_gets_its_duration_projected(project):
    name = project.plugin("""
        class Mine(NumpyBackend):
            def run(self, op, inputs, outputs):
                time.sleep(0.02)
                super().run(op, inputs, outputs)
        """)
    with project.start("run", "-b", name) as process:
        lines = (line for line in process.stdout if "projected duration" in line or "-search" in line)
        first = next(lines)
        process.terminate()
    assert "minutes" in first
