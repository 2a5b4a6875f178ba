"""The command's JUnit report, with the same items under the same names as pytest gives them."""

from datetime import datetime
from xml.etree.ElementTree import Element, SubElement, tostring

from tensor_conformance._basics.text import printable
from tensor_conformance._report import wording
from tensor_conformance._report.data import Data, complaints
from tensor_conformance._report.summary import Summary
from tensor_conformance._report.verdict import COULD_NOT_JUDGE

_CLASS = "command_items.TestBackends"


def render_junit(summary: Summary, report: Data) -> bytes:
    root = Element("testsuites", name="pytest tests")
    suite = SubElement(root, "testsuite", name="tensor-conformance")
    SubElement(SubElement(suite, "properties"), "property", name="hypothesis", value=report["hypothesis_version"])
    shown: set[str] = set()
    for backend in summary.backends.values():
        about = backend.about
        if about.unavailable and about.optional:
            _add(suite, f"{about.target}-setup", 0, "skipped", about.unavailable)
        for job in (job for job in backend.jobs.values() if not job.is_idle):
            failed = complaints(job, backend.found, about, summary.options, shown)
            outcome, text = ("failure", failed) if failed else ("skipped", job.excuse)
            _add(suite, f"{about.target}-{job.id}", job.seconds, outcome, text)
    if report["status"] == COULD_NOT_JUDGE:  # or a page of results would be all green
        _add(suite, "verdict", 0, "failure", "\n".join(wording.verdict_lines(report)))
    counts = {"errors": 0, "failures": len(suite.findall("*/failure")), "skipped": len(suite.findall("*/skipped"))}
    suite.attrib |= {name: str(count) for name, count in counts.items()}
    suite.attrib |= {"tests": str(len(suite.findall("testcase"))), "time": str(report["seconds"])}
    suite.set("timestamp", datetime.now().astimezone().isoformat())
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml


def _add(suite: Element, name: str, seconds: float, outcome: str, text: str | None) -> None:
    """With no `text`, it passed."""
    name = printable(f"test_conforms[{name}]")
    case = SubElement(suite, "testcase", classname=_CLASS, name=name, time=f"{seconds:.3f}")
    if text:
        text = printable(text)
        SubElement(case, outcome, message=text.partition("\n")[0]).text = text
