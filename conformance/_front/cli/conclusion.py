"""How a command that judges ends."""

from rich.console import Console

from tensor_conformance._front.cli.log import lost_output
from tensor_conformance._report.data import Data
from tensor_conformance._report.recorder import Recorder
from tensor_conformance._report.terminal import print_report


def conclude(recorder: Recorder, report: Data) -> int:
    """Prints the report, whose files are written already, and returns the status."""
    print_report(Console(), report)
    if problem := lost_output():
        report = recorder.amend(problem)
    status: int = report["status"]
    return status
