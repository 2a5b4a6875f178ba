"""Runs a request as pytest items, out of reach of any pytest configuration, and shows it in our own way."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from rich.console import Console

from tensor_conformance._errors import BadInput
from tensor_conformance._files.writing import require_writable
from tensor_conformance._pytest import plugin
from tensor_conformance._pytest.session import Session, encode
from tensor_conformance._report.junit import drop_skips
from tensor_conformance._report.progress import ProgressDisplay
from tensor_conformance._report.summary import Summary
from tensor_conformance._report.terminal import print_report
from tensor_conformance._suite.request import Request

_ITEMS = Path(plugin.__file__).with_name("command_items.py")


def run_items(request: Request, processes: int, *, junit: Path | None = None, exit_first: bool = False) -> Summary:
    if not request.jobs:
        raise BadInput("no case is left to run after --op and --shard")
    arguments = [str(_ITEMS), "-c", os.devnull, "--rootdir", str(_ITEMS.parent), "--confcutdir", str(_ITEMS.parent)]
    arguments += ["--noconftest", "--import-mode=importlib", "--assert=plain", "--capture=no", "-p", plugin.__name__]
    arguments += [f"-pno:{name}" for name in ("cacheprovider", "faulthandler", "logging", "warnings")]
    arguments += ["--exitfirst"] * exit_first
    if junit:
        require_writable(junit)
        arguments += [f"--junit-xml={junit.absolute()}", "-o", "junit_suite_name=tensor-conformance"]
    if processes > 1:
        arguments += ["-p", "xdist.plugin", f"-n{processes}", "--maxschedchunk=1", "--max-worker-restart=0"]
    console = Console()
    with _own_environment(), ProgressDisplay(console, max(processes, 1), bool(request.options.time)) as display:
        front = _Front(request, display)
        pytest.main(arguments, plugins=[front])
    if front.errors or front.session is None or front.session.report is None:
        raise BadInput("\n".join(["the run itself broke down:", *front.errors[:1]]))
    if junit and junit.is_file():
        drop_skips(junit, plugin.NOT_DECLARED)
    print_report(console, front.session.report)
    return front.session.recorder.summary


@contextmanager
def _own_environment() -> Iterator[None]:
    """Keeps out the user's pytest plugins and options, and keeps Hypothesis's cache out of their folder."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled CI job gets its report too
    with tempfile.TemporaryDirectory() as scratch:
        variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
        with patch.dict(os.environ, variables, HYPOTHESIS_STORAGE_DIRECTORY=scratch):
            try:
                yield
            finally:
                signal.signal(signal.SIGTERM, previous)


class _Front:
    def __init__(self, request: Request, display: ProgressDisplay) -> None:
        self._request, self._display = request, display
        self.session: Session | None = None
        self.errors: list[str] = []  # ours, not a backend's

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.unregister(name="terminalreporter")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        config.stash[plugin.SHARED]["request"] = encode(self._request)
        self.session = plugin.session_of(config)
        self.session.on_result = self._display.show

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not hasattr(report, plugin.ATTRIBUTE):
            self.errors.append(report.longreprtext)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.errors.append(report.longreprtext)

    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self.errors.append(str(excinfo.value if isinstance(excinfo.value, BadInput) else excrepr))
        return True
