"""Interrupts and failed writes lose no result, and leave no older one in its place."""

import json
import os
import resource
import signal
from xml.etree import ElementTree

import pytest

QUICK = "--conformance-profile=quick", "--conformance-no-corpus"


@pytest.mark.parametrize("processes", ["-n0", "-n2"])
@pytest.mark.parametrize("runner", ["command", "pytest"])
@pytest.mark.parametrize("interrupt", [pytest.param("ctrl-c", marks=pytest.mark.slow), "sigterm"])
def test_an_interrupt_keeps_the_failure_of_a_running_item(project, runner, processes, interrupt):
    project.suites("FailsThenHangs")
    if runner == "pytest":
        arguments = *QUICK, "--conformance-json=r.json", "--junit-xml=r.xml", processes
        process = project.start(*arguments, module="pytest", start_new_session=True)
    else:
        arguments = "run", "-b", "backends.py:FailsThenHangs", "--no-corpus", "--json=r.json", "--junit=r.xml"
        process = project.start(*arguments, processes, start_new_session=True)
    assert project.eventually((project.folder / "hung").exists)
    os.killpg(process.pid, signal.SIGINT) if interrupt == "ctrl-c" else process.terminate()
    output = process.communicate()[0]
    report = json.loads((project.folder / "r.json").read_text())
    assert (report["interrupted"], report["status"], "Traceback" in output) == (True, 1, False), output
    assert report["backends"][0]["failures"][0]["kind"] == "wrong_value" and process.returncode != 0
    suite = ElementTree.parse(project.folder / "r.xml").find("testsuite")
    assert int(suite.get("tests")) >= int(suite.get("failures")) >= 1
    assert "wrong_value in permute" in suite.find("testcase/failure").text


@pytest.mark.parametrize("option", ["--json", "--junit", "--markdown"])
def test_a_failed_write_keeps_the_verdict_and_the_other_reports(project, option):
    run = project.quick("Right", option, "/dev/full", "--html", "r.html")
    assert run.status == 2 and run.last_line.startswith("Conforms, but a file could not be written")
    assert "cannot write /dev/full" in run.output and "Traceback" not in run.output
    assert "cannot write /dev/full" in (project.folder / "r.html").read_text()


def test_a_case_that_cannot_be_saved_keeps_its_diagnosis(project):
    def only_tiny_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    no_bytecode = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}  # Python would leave it cut off, for every later run
    arguments = "--save", "cases", "--json", "/dev/full", "--shrink-time", 3
    run = project.quick("WrongFromRank5", *arguments, preexec_fn=only_tiny_files, env=no_bytecode)
    assert run.status == 1 and "trigger: fails" in run.output and "--case '{" in run.output
    assert "File too large" in run.output and list((project.folder / "cases").iterdir()) == []


def test_an_earlier_report_never_stays(project):
    green = {"format": 1, "verdict": "conforms", "backends": []}
    earlier = {"r.json": green, "p.json": green, "r.xml": "<testsuites/>", "r.md": "# Tensor conformance\n\n**Conforms"}
    reports = [project.write(name, content) for name, content in earlier.items()]
    assert project.quick("Right", "--op=nope", "--json=r.json", "--junit=r.xml", "--markdown=r.md").status == 2
    project.write("test_mine.py", "import no_such_runtime")
    assert project.pytest("--conformance-json=p.json").status == 2
    assert not any(report.exists() for report in reports)


def test_a_case_file_is_not_taken_for_an_earlier_report(project):
    cases = project.write("cases.json", {"format": 1, "cases": []})
    assert project.conformance("replay", cases, "--json", cases).status == 2 and cases.exists()
