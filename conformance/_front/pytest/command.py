"""Spreads a command's run over xdist's processes. This is also the one test file that they collect."""

import ctypes
import gc
import os
import signal
import sys
from pathlib import Path

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._front.pytest import plugin, suite
from tensor_conformance._front.pytest.ledger import Gatherer
from tensor_conformance._front.pytest.session import STOP, NodeIds
from tensor_conformance._host.worker import wire
from tensor_conformance._report.recorder import Recorder
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.engine import YOUNG_OBJECTS
from tensor_conformance._run.events import BrokeDown, Event
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import Result

# These keep out the user's own pytest plugins and options, as the arguments keep out their files.
VARIABLES = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
_PR_SET_PDEATHSIG = 1


def run_on_xdist(request: Request, processes: int, recorder: Recorder) -> None:
    """The environment must have the `VARIABLES`."""
    folder = str(Path(__file__).parent)
    arguments = [__file__, "-c", os.devnull, "--rootdir", folder, "--confcutdir", folder, "--noconftest"]
    arguments += ["--import-mode=importlib", "--assert=plain", "--capture=no", "-p", plugin.__name__]
    arguments += [f"-pno:{name}" for name in ("cacheprovider", "faulthandler", "logging", "warnings")]
    arguments += ["-p", "xdist.plugin", f"-n{processes}", "--maxschedchunk=1", "--max-worker-restart=0"]
    if request.exit_first:
        arguments.append("--exitfirst")
    if request.fuzz:
        arguments.append("--dist=each")  # each process collects its own part, and one search
    pytest.main(arguments, plugins=[_Command(request, recorder)])


class _Command(Gatherer):
    """The first process has no output of pytest's, so whatever pytest would have printed as an error is a breakdown."""

    def __init__(self, request: Request, recorder: Recorder) -> None:
        super().__init__(recorder)
        self._request = request

    def _record(self, message: Event | NodeIds) -> None:
        super()._record(message)
        if self._request.exit_first and isinstance(message, Result) and message.has_failed:
            self._tell(STOP)  # xdist stops a process only between items, and a search is one item

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.unregister(name="terminalreporter")
        config.stash[plugin.SHARED]["request"] = wire.dumps(self._request)
        config.stash[plugin.GATHERER] = self

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        crash = getattr(report.longrepr, "reprcrash", None)
        if report.failed and crash and not crash.message.startswith("Failed: "):  # as `pytest.fail` has it
            self.take(BrokeDown.by_error(report.longreprtext))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.take(BrokeDown.by_error(report.longreprtext))

    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self.take(BrokeDown.by_error(str(excinfo.value if isinstance(excinfo.value, BadInput) else excrepr)))
        return True

    @pytest.hookimpl(tryfirst=True)  # before xdist waits for its processes
    def pytest_sessionfinish(self) -> None:
        self.finish()


class TestBackends(suite.ConformanceSuite):
    def _agendas(self, config: pytest.Config) -> list[tuple[str, Agenda]]:
        if sys.platform == "linux":  # or this process would outlive a killed command, and keep its backend alive
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        gc.set_threshold(YOUNG_OBJECTS)
        session = plugin.session_of(config)
        return [(f"{agenda.target}-", agenda) for agenda in session.request.agendas_of(session.process)]
