"""The pytest plugin. Every pytest run loads it, so it imports the suite only once a conformance item needs it."""

import argparse
import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.outputs import clear_reports
from tensor_conformance._front.pytest.roll_call import ADVICE, RollCall
from tensor_conformance._host.worker.supervisor import supervised
from tensor_conformance._run.options import FLAGS, REPORTS, fresh_seed

if TYPE_CHECKING:
    from tensor_conformance._front.pytest.ledger import Gatherer
    from tensor_conformance._front.pytest.session import Session

_SESSION: pytest.StashKey["Session"] = pytest.StashKey()
GATHERER: pytest.StashKey["Gatherer"] = pytest.StashKey()
# What all processes of a run must agree on: when it started, the seed if settings say "random", the command's request.
SHARED = pytest.StashKey[dict[str, Any]]()
# In the input of one of xdist's processes: its line to the first process, and its number, from 0.
CHANNEL, NUMBER = "conformance_channel", "conformance_number"
# An item's agenda and job are a parameter if a `ConformanceSuite` has collected it, and otherwise in its stash.
PARAMETER, JOB = "conformance_job", pytest.StashKey[Any]()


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
        hold(early_config, supervised())
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    shared = getattr(config, "workerinput", {}).get("conformance")
    config.stash[SHARED] = shared or {"started": time.time(), "random_seed": fresh_seed()}
    config.pluginmanager.register(RollCall(job_of))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_FirstProcess(config))


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Module | pytest.Class, name: str, obj: object) -> object:
    """Collects a backend that is bound to the name of a test function."""
    if not (isinstance(obj, type) and collector.funcnamefilter(name)):
        return None
    from tensor_conformance._front.pytest.suite import BackendTest
    from tensor_conformance._model.backend import Backend

    return BackendTest.from_parent(collector, name=name, backend=obj) if issubclass(obj, Backend) else None


def runs_tests(config: pytest.Config) -> bool:
    only_lists = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
    return not any(config.getoption(option, False) for option in only_lists)


def hold(config: pytest.Config, context: AbstractContextManager[None]) -> None:
    """Stays inside the context until pytest ends."""
    stack = ExitStack()
    stack.enter_context(context)
    config.add_cleanup(stack.close)


def session_of(config: pytest.Config) -> "Session":
    if _SESSION not in config.stash:
        from tensor_conformance._front.pytest.session import Session

        config.stash[_SESSION] = Session(config)
        config.pluginmanager.register(config.stash[_SESSION])
    return config.stash[_SESSION]


def gatherer_of(config: pytest.Config) -> "Gatherer":
    if GATHERER not in config.stash:
        from tensor_conformance._front.pytest.ledger import Ledger

        config.stash[GATHERER] = Ledger(config)
        config.pluginmanager.register(config.stash[GATHERER])
    return config.stash[GATHERER]


def job_of(item: pytest.Item) -> Any:
    """The item's agenda and job, if it is one of ours."""
    found = item.callspec.params.get(PARAMETER) if hasattr(item, "callspec") else item.stash.get(JOB, None)
    return found if isinstance(found, tuple) else None  # where a process has no job, pytest makes up a parameter


class _FirstProcess:
    """The hooks that the first process needs before it knows whether any backend is collected."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._unheard: dict[Any, Any] = {}  # the channel of each node that is still collecting
        self._numbers: dict[Any, int] = {}  # of the nodes that are up

    def pytest_sessionstart(self) -> None:
        given = {name: self._config.getoption(f"conformance_{name}") for name in REPORTS}
        try:
            if runs_tests(self._config):
                clear_reports({name: Path(path) for name, path in given.items() if path})
        except BadInput as error:
            pytest.exit(f"tensor-conformance: {error}", returncode=2)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Under xdist, the other items run in spite of a class that is not collected."""
        if report.failed and report.longreprtext.endswith(ADVICE):
            from tensor_conformance._run.events import BrokeDown

            gatherer_of(self._config).take(BrokeDown(report.longreprtext.partition("\n")[0]))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Events travel apart from pytest's reports, which an item that is cut off never sends.

        A node that replaces a dead one gets that one's number, and so its device.
        """
        channel = self._unheard[node] = node.gateway.newchannel()
        number = self._numbers[node] = next(number for number in count() if number not in self._numbers.values())
        node.workerinput |= {"conformance": self._config.stash[SHARED], CHANNEL: channel, NUMBER: number}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._listen_to(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._numbers.pop(node, None)
        self._listen_to(node)

    def _listen_to(self, node: Any) -> None:
        """A node that has collected a backend has said so by now."""
        if channel := self._unheard.pop(node, None):
            try:
                first = channel.receive(timeout=0)
            except (channel.TimeoutError, channel.RemoteError, EOFError):
                return
            gatherer_of(self._config).listen(channel, first)
