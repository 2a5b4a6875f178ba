"""The pytest plugin. Every pytest run loads it, so it imports the suite only once a conformance item needs it."""

import argparse
import time
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import pytest

from tensor_conformance._suite.options import FLAGS, fresh_seed

if TYPE_CHECKING:
    from tensor_conformance._pytest.session import Session

SESSION: pytest.StashKey["Session"] = pytest.StashKey()
# The fallbacks that all processes of a run must agree on: when it started, and the seed if settings say "random".
SHARED = pytest.StashKey[dict[str, Any]]()
# An item's encoded results, on their way to the attribute of this name on its report, which xdist sends along.
RESULTS = pytest.StashKey[list[str]]()
ATTRIBUTE = "conformance_results"
NOT_DECLARED = "not declared by the backend"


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


def pytest_configure(config: pytest.Config) -> None:
    shared = getattr(config, "workerinput", {}).get("conformance")
    config.stash[SHARED] = shared or {"started": time.time(), "random_seed": fresh_seed()}
    config.pluginmanager.register(_Listener(config))


def session_of(config: pytest.Config) -> "Session":
    if SESSION not in config.stash:
        from tensor_conformance._pytest.session import Session

        config.stash[SESSION] = Session(config)
    return config.stash[SESSION]


class _Listener:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["conformance"] = self._config.stash[SHARED]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if results := self._config.stash.get(RESULTS, None):
            setattr(report, ATTRIBUTE, results[:])
            results.clear()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(self._config, "workerinput"):
            for encoded in vars(report).pop(ATTRIBUTE, ()):
                session_of(self._config).record(encoded)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """Hundreds of items do not concern a given backend, and should not fill the screen."""
        if report.skipped and isinstance(report.longrepr, tuple) and report.longrepr[2].endswith(NOT_DECLARED):
            return "skipped", "", "SKIPPED"
        return None

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # Stopping at the first failure raises a subclass.
        if excinfo.type is KeyboardInterrupt and SESSION in self._config.stash:
            self._config.stash[SESSION].interrupt()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if SESSION in self._config.stash:
            self._config.stash[SESSION].finish()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if SESSION in self._config.stash:
            self._config.stash[SESSION].print_summary(terminalreporter)
