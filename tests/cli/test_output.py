"""The log, and the files that options name."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from click.testing import CliRunner

from tensor_conformance._basics.text import printable
from tensor_conformance._formats import outputs
from tensor_conformance._front.cli import main
from tensor_conformance._front.cli.log import Log
from tensor_conformance._host.worker import target
from tensor_conformance._run.request import make_request

CASE = {"op": {"name": "clone"}, "dtype": "int8", "inputs": [{"shape": [2], "layout": {"kind": "buffer"}}]}
CASES = json.dumps({"format": 1, "cases": [CASE]})
COST = "cost --op clone --shape 32,32"
RELEASED = Path(__file__).parents[1] / "released" / "0ee4e39"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cases.json").write_text(CASES)
    return lambda line: CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} --{kind}" for name in ("run", "replay", "fuzz --time 1") for kind in outputs.REPORT_OUTPUTS),
        *("merge 1.json --json", "judge results --junit", "export", "mutate --json"),
        *("bench rank4 --json", "bench rank4 --plot", f"{COST} --json", f"{COST} --svg"),
        *("show cases.json --npz", "show cases.json --script"),
    ],
)
def test_no_option_overwrites_a_file_of_another_kind(command, line):
    Path("mine.svg").write_text(CASES)
    result = command(f"{line} mine.svg")
    assert (result.exit_code, Path("mine.svg").read_text()) == (2, CASES) and "is not overwritten" in result.output


@pytest.mark.parametrize("line", [f"{COST} --json a --svg b", "show cases.json --npz a --script b"])
def test_an_export_replaces_an_earlier_one(command, line):
    assert (command(line).exit_code, command(line).exit_code) == (0, 0)


def test_a_script_with_a_kernel_in_it_stays(command):
    command("show cases.json --script s.py")
    Path("s.py").write_text(Path("s.py").read_text().replace("    return reference(", "    return mine("))
    assert command("show cases.json --script s.py").exit_code == 2 and "mine(" in Path("s.py").read_text()


def test_stored_reports_are_known_for_what_they_are():
    files = {
        outputs.JSON: "reports/failure.json",
        outputs.COST: "reports/cost.json",
        outputs.BENCHMARK: "benchmark.json",
        outputs.MUTANTS: "shader/mutants.json",
    }
    for output, own in files.items():
        assert [name for name in files.values() if output.recognises((RELEASED / name).read_bytes())] == [own]


def test_two_reports_cannot_share_a_file(command):
    assert "named for two reports" in command("run --json r --html r").output


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_lost_output_is_status_2_and_the_reports_are_saved(project, redirection):
    project.write("cases.json", CASES)
    reports = {name: project.folder / name for name in outputs.REPORT_OUTPUTS}
    line = f"{sys.executable} -Pm tensor_conformance replay cases.json -b numpy {redirection}"
    line += "".join(f" --{name} {name}" for name in reports)
    ran = subprocess.run(line, shell=True, cwd=project.folder, stderr=subprocess.PIPE, text=True)
    assert ran.returncode == 2 and ran.stderr.startswith("Error: cannot write the standard output")
    report = json.loads(reports["json"].read_text())
    assert (report["status"], report["backends"][0]["counts"]["passed"]) == (2, 1)
    outputs.clear_reports(reports)  # as the next run does
    assert not any(path.exists() for path in reports.values())


def test_a_closed_pipe_is_status_2(project):
    reading, writing = os.pipe()
    os.close(reading)
    assert subprocess.run([sys.executable, "-Pm", "tensor_conformance", "--version"], stdout=writing).returncode == 2
    os.close(writing)


def test_an_error_of_ours_is_status_2(command, monkeypatch):
    monkeypatch.setattr("tensor_conformance._run.request.make_request", lambda *arguments: 1 / 0)
    assert command("run").exit_code == 2


@pytest.mark.parametrize(
    "text", ["::error::x", "a\n \t::add-mask::x", "a\r::error::x", "\xa0::error::x", "a ##[error]x", "##vso[task.x]"]
)
def test_the_log_has_no_ci_command(text):
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8")
    log = Log(stream)
    for character in text:
        log.write(character)
    for shown in stream.buffer.getvalue().decode(), printable(text):
        assert not any(line.lstrip().startswith("::") for line in shown.splitlines())
        assert "[" not in shown and text[-2:] in shown


def test_a_logged_command_keeps_its_meaning():
    options = {"plain": "a::b", "marked": "##[error]", "lines": "a\n::error::\0"}
    line = printable(shlex.join([target.with_options("numpy", options)]))
    assert "\n" not in line and target.parse(*shlex.split(line)).options == options


def test_a_string_field_stays_text_in_a_script(project):
    backend = project.plugin("""
        from dataclasses import dataclass
        from hypothesis import strategies as st

        @dataclass(frozen=True)
        class Tagged(ops.Op):
            name = "tagged"
            tag: str

            @classmethod
            def arguments(cls, shape):
                return st.just(cls("a"))

            def reference(self, inputs):
                return [inputs[0].copy()]

        class Mine(Backend):
            capabilities = [Supports(ops=[Tagged], dtypes=["int8"])]

            def run(self, op, inputs, outputs):
                pass
        """)
    case = json.dumps(CASE | {"op": {"name": "tagged", "tag": "a\nraise SystemExit(7)\r\0\n::error::x"}})
    shown = project.conformance("show", "-b", backend, "--case", case, "--script", "s.py")
    assert shown.status == 0 and "\n::" not in shown.output
    exec((project.folder / "s.py").read_text(), {})


STALLS_WHILE_SHRINKING = """
    from pathlib import Path

    class Mine(Backend):
        capabilities = [Supports(ops=["clone"], dtypes=["int8"])]

        def run(self, op, inputs, outputs):
            while inputs[0].storage.size == 1 and not Path("go").exists():
                time.sleep(0.05)
    """


@pytest.mark.parametrize(("ending", "processes"), [(signal.SIGKILL, 2), (signal.SIGHUP, 1), (None, 1)])
def test_a_failure_is_kept_from_the_first_and_its_shrunk_case_replaces_it(project, ending, processes):
    def saved():
        return [json.loads(file.read_text())["cases"][0]["inputs"][0]["shape"] for file in folder.glob("*.json")]

    folder, backend = project.folder / "saved", project.plugin(STALLS_WHILE_SHRINKING)
    arguments = "-b", backend, "--case", json.dumps(CASE), "--save", folder, "--json", "r.json", "-n", processes
    with project.start("replay", *arguments) as process:
        assert any("unwritten" in line and "not yet shrunk" in line for line in process.stdout)
        assert saved() == [[2]]
        process.send_signal(ending) if ending else project.write("go", "")
        process.communicate()
    assert saved() == [[2]] if ending else saved() in ([[1]], [[]])
    if ending != signal.SIGKILL:
        assert (process.returncode, json.loads((project.folder / "r.json").read_text())["status"]) == (1, 1)


def test_only_built_in_backends_that_nobody_named_may_be_absent(tmp_path, monkeypatch):
    points = [metadata.EntryPoint(name, "no_driver:Mine", target.GROUP) for name in ("mine", "tile")]
    points += metadata.entry_points(group=target.GROUP)
    monkeypatch.setattr(metadata, "entry_points", lambda group: points)
    monkeypatch.setattr("tensor_conformance._run.request.Request.check_names", lambda *arguments: None)
    request = make_request({"in_process": True}, tmp_path, replay=[])

    def optional(*names):
        return {str(agenda.target): agenda.target.optional for agenda in request.with_backends(names).agendas}

    assert optional() == {"vulkan": True, "tile": False, "mine": False}
    assert optional("vulkan") == {"vulkan": False}
