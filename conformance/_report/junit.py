"""Trims the JUnit file that pytest writes."""

from pathlib import Path
from xml.etree import ElementTree

from tensor_conformance._files.writing import write_atomically


def drop_skips(file: Path, reason: str) -> None:
    """Hundreds of items do not concern a given backend, and would bury the others on a CI page."""
    root = ElementTree.parse(file).getroot()
    for suite in root:
        dropped = [case for case in suite if any(skip.get("message") == reason for skip in case.iter("skipped"))]
        for case in dropped:
            suite.remove(case)
        for count in "tests", "skipped":
            suite.set(count, str(int(suite.attrib[count]) - len(dropped)))
    write_atomically(file, ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
