"""Runs a request as pytest items, out of reach of any pytest configuration, and shows it in our own way."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
from rich.console import Console

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._front.cli.conclusion import conclude
from tensor_conformance._front.pytest import plugin
from tensor_conformance._front.pytest.ledger import Ledger
from tensor_conformance._front.pytest.shared import share_request
from tensor_conformance._report.progress import ProgressDisplay
from tensor_conformance._report.summary import Summary
from tensor_conformance._run.request import Request

_ITEMS = Path(plugin.__file__).with_name("command_items.py")

_HYPOTHESIS_CACHE = "HYPOTHESIS_STORAGE_DIRECTORY"


class Ran(NamedTuple):
    status: int
    summary: Summary


def run_items(request: Request, processes: int, *, junit: Path | None = None, exit_first: bool = False) -> Ran:
    arguments = [str(_ITEMS), "-c", os.devnull, "--rootdir", str(_ITEMS.parent), "--confcutdir", str(_ITEMS.parent)]
    arguments += ["--noconftest", "--import-mode=importlib", "--assert=plain", "--capture=no", "-p", plugin.__name__]
    arguments += [f"-pno:{name}" for name in ("cacheprovider", "faulthandler", "logging", "warnings")]
    arguments += ["--exitfirst"] * exit_first
    if processes > 1:
        arguments += ["-p", "xdist.plugin", f"-n{processes}", "--maxschedchunk=1", "--max-worker-restart=0"]
        arguments += ["--dist=each"] * bool(request.fuzz)  # each process collects its own part, and one search
    console = Console()
    seconds = request.options.time
    fuzz_ends = request.started + seconds if request.fuzz and seconds else None
    with _own_environment(), ProgressDisplay(console, max(processes, 1), bool(seconds), fuzz_ends) as display:
        front = _Front(request, processes, junit, display)
        pytest.main(arguments, plugins=[front])
    if front.ledger is None or front.ledger.report is None:
        raise BadInput("the run itself broke down before it could report")
    return Ran(conclude(front.ledger.recorder, front.ledger.report), front.ledger.recorder.summary)


@contextmanager
def _own_environment() -> Iterator[None]:
    """Keeps out the user's pytest plugins and options, and keeps Hypothesis's cache out of their folder."""
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, variables | {_HYPOTHESIS_CACHE: os.environ.get(_HYPOTHESIS_CACHE, scratch)}),
    ):
        yield


class _Front:
    def __init__(self, request: Request, processes: int, junit: Path | None, display: ProgressDisplay) -> None:
        self._request, self._processes, self._junit, self._display = request, processes, junit, display
        self.ledger: Ledger | None = None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.unregister(name="terminalreporter")
        share_request(config, self._request, with_workers=self._processes > 1)
        self.ledger = plugin.ledger_of(config)
        self.ledger.on_result, self.ledger.on_found = self._display.show, self._display.announce
        self.ledger.recorder.junit = self._junit

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        crash = getattr(report.longrepr, "reprcrash", None)
        if report.failed and crash and not crash.message.startswith("Failed: "):  # as `pytest.fail` has it
            self._note_breakdown(report.longreprtext)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._note_breakdown(report.longreprtext)

    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self._note_breakdown(str(excinfo.value if isinstance(excinfo.value, BadInput) else excrepr))
        return True

    def _note_breakdown(self, text: str) -> None:
        """An error of ours, not a backend's. The first says enough."""
        if self.ledger and not self.ledger.recorder.summary.breakdowns:
            self.ledger.recorder.summary.breakdowns.append(f"the run itself broke down:\n{text}")
