"""The pytest plugin. Every pytest run loads it, so it imports the suite only once a conformance item needs it."""

import argparse
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.runner import runtestprotocol  # as every plugin that decides what is logged has to

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import printable
from tensor_conformance._formats.outputs import clear_reports
from tensor_conformance._front.pytest.roll_call import ADVICE, RollCall
from tensor_conformance._host.worker.supervisor import supervised
from tensor_conformance._run.options import FLAGS, REPORTS, fresh_seed

if TYPE_CHECKING:
    from tensor_conformance._front.pytest.ledger import Ledger
    from tensor_conformance._front.pytest.session import Session

SESSION: pytest.StashKey["Session"] = pytest.StashKey()
LEDGER: pytest.StashKey["Ledger"] = pytest.StashKey()
# What all processes of a run must agree on: when it started, the seed if settings say "random", the command's request.
SHARED = pytest.StashKey[dict[str, Any]]()
CHANNEL = "conformance_channel"  # in an xdist worker's input: its line to the first process
PARAMETER = "conformance_job"  # of every conformance item
JOB = pytest.StashKey[Any]()  # what an item of a backend that is its own test has in place of that parameter
IDLE = "not declared by the backend"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tensor-conformance")
    for name, flag in FLAGS.items():
        option = f"--conformance-{name.replace('_', '-')}"
        if flag.metavar is None:
            group.addoption(option, action="store_true", default=None, help=flag.help)
        else:
            action = "append" if flag.repeats else "store"
            group.addoption(option, action=action, type=_checked(flag.parse), metavar=flag.metavar, help=flag.help)


def _checked(parse: Callable[[str], Any]) -> Callable[[str], str]:
    """Keeps the text, since xdist can send only plain values to its workers."""

    def check(text: str) -> str:
        try:
            parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        return text

    return check


@pytest.hookimpl(wrapper=True, tryfirst=True)  # before output is captured, and before a conftest opens a device
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    if early_config.known_args_namespace.conformance_in_process:
        supervision = ExitStack()
        supervision.enter_context(supervised())
        early_config.add_cleanup(supervision.close)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    shared = getattr(config, "workerinput", {}).get("conformance")
    config.stash[SHARED] = shared or {"started": time.time(), "random_seed": fresh_seed()}
    config.pluginmanager.register(_Items(config))
    config.pluginmanager.register(RollCall(job_of))
    if not is_xdist_worker(config):
        config.pluginmanager.register(_Results(config))


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Module | pytest.Class, name: str, obj: object) -> object:
    """Collects a backend that is bound to the name of a test function."""
    if not (isinstance(obj, type) and collector.funcnamefilter(name)):
        return None
    from tensor_conformance._front.pytest.suite import BackendTest
    from tensor_conformance._model.backend import Backend

    return BackendTest.from_parent(collector, name=name, backend=obj) if issubclass(obj, Backend) else None


def is_xdist_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def process_number(config: pytest.Config) -> int:
    """From 0, in the order of xdist's gateways."""
    return int(getattr(config, "workerinput", {}).get("conformance_number", 0))


def runs_tests(config: pytest.Config) -> bool:
    only_lists = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
    return not any(config.getoption(option, False) for option in only_lists)


def session_of(config: pytest.Config) -> "Session":
    if SESSION not in config.stash:
        from tensor_conformance._front.pytest.session import Session

        config.stash[SESSION] = Session(config)
    return config.stash[SESSION]


def ledger_of(config: pytest.Config) -> "Ledger":
    if LEDGER not in config.stash:
        from tensor_conformance._front.pytest.ledger import Ledger

        config.stash[LEDGER] = Ledger(config)
    return config.stash[LEDGER]


def job_of(item: pytest.Item) -> Any:
    """The item's agenda and job, if it is one of ours."""
    return item.callspec.params.get(PARAMETER) if hasattr(item, "callspec") else item.stash.get(JOB, None)


class _Items:
    """The hooks of a process that runs items."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @property
    def _session(self) -> "Session | None":
        return self._config.stash.get(SESSION, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._session and runs_tests(self._config):
            self._session.select(session)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Hundreds of items do not concern a given backend. They are not logged, so no screen or report has them."""
        if not (self._session and job_of(item)) or self._session.is_sure_to_run(*job_of(item)):
            return None
        # An item that has a sibling after it leaves no fixture to tear down, and so need not run at all.
        if nextitem and nextitem.parent is item.parent and self._session.dismiss_if_idle(*job_of(item)):
            return True
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if any(report.failed for report in reports) or not any(map(_is_idle, reports)):
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            for report in reports:
                item.ihook.pytest_runtest_logreport(report=report)
            item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._session:
            self._session.item = item

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if job_of(item):  # what a backend in this process has printed
            report.sections = [(title, printable(text)) for title, text in report.sections]
        if self._session and job_of(item) and report.when == "setup" and report.skipped:
            self._session.withdraw(*job_of(item))
        return report

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._session and excinfo.type is KeyboardInterrupt:  # stopping at the first failure raises a subclass
            self._session.interrupt()


def _is_idle(report: pytest.TestReport) -> bool:
    return report.skipped and isinstance(report.longrepr, tuple) and report.longrepr[2].endswith(IDLE)


class _Results:
    """The hooks of the first process, where the results are gathered."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._channels: list[Any] = []
        self._inbox: deque[bytes] = deque()  # filled by execnet's threads
        self._numbers: dict[Any, int] = {}  # of the nodes that are up
        self._items_failed = self._other_tests_failed = False

    def pytest_sessionstart(self) -> None:
        given = {name: self._config.getoption(f"conformance_{name}") for name in REPORTS}
        try:
            if runs_tests(self._config):
                clear_reports({name: Path(path) for name, path in given.items() if path})
        except BadInput as error:
            pytest.exit(f"tensor-conformance: {error}", returncode=2)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Results travel apart from pytest's reports, which an item that is cut off never sends."""
        self._channels.append(node.gateway.newchannel())
        self._channels[-1].setcallback(self._inbox.append)
        node.workerinput |= {"conformance": self._config.stash[SHARED], CHANNEL: self._channels[-1]}
        node.workerinput["conformance_number"] = self._take_number(node)

    def _take_number(self, node: Any) -> int:
        """One that replaces a dead node gets that one's number, and so its device."""
        self._numbers[node] = next(number for number in count() if number not in self._numbers.values())
        return self._numbers[node]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self._read_inbox()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Under xdist, the other items run in spite of a class that is not collected."""
        if report.failed and report.longreprtext.endswith(ADVICE):
            ledger_of(self._config).recorder.summary.breakdowns.append(report.longreprtext.partition("\n")[0])

    def pytest_runtest_logstart(self) -> None:
        self._read_inbox()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._read_inbox()
        is_ours = LEDGER in self._config.stash and ledger_of(self._config).has_item(report.nodeid)
        self._items_failed |= report.failed and is_ours
        self._other_tests_failed |= report.failed and not is_ours

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._numbers.pop(node, None)
        self._read_inbox()
        if error and LEDGER in self._config.stash:
            ledger_of(self._config).note_death(node.gateway.id)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt and LEDGER in self._config.stash:
            ledger_of(self._config).interrupt(self._channels)

    @pytest.hookimpl(tryfirst=True)  # before JUnit is written, and before xdist waits for its workers
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if SESSION in self._config.stash:
            session_of(self._config).close_backends()
        self._read_inbox()
        if LEDGER in self._config.stash:
            ledger_of(self._config).finish(
                session, items_failed=self._items_failed, other_tests_failed=self._other_tests_failed
            )

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if LEDGER in self._config.stash:
            ledger_of(self._config).print_summary(terminalreporter)

    def _read_inbox(self) -> None:
        while self._inbox:
            ledger_of(self._config).receive_encoded(self._inbox.popleft())
            ledger_of(self._config).stop_searches_if_failing(self._channels)
