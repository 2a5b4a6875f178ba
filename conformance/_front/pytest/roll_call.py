"""Notices a suite or a kernel test that pytest passes over, and whose backend would go untested."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Generator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

SUITES: dict[type, ModuleType | None] = {}  # each with the module that defined it

ADVICE = (
    "Pytest collects a class at the top level of a test file, under a name of its own that starts with `Test`, "
    "if it has no `__init__`, `__new__`, `test_conforms` or `__test__ = False`. "
    "A base class leaves `backend` to its subclasses. "
    "It collects a kernel test there under a name of its own that starts with `test`."
)


def enrol(suite: type) -> None:
    """Makes it an error to pass over this subclass of `ConformanceSuite`, or this backend that is meant as a test."""
    SUITES[suite] = sys.modules.get(suite.__module__)


class RollCall:
    """The hooks of a process that collects."""

    def __init__(self, job_of: Callable[[pytest.Item], Any]) -> None:
        self._job_of = job_of
        self._imported_into: defaultdict[object, set[Path]] = defaultdict(set)
        self._searched: set[Path] = set()  # files and folders; not those from which single tests were picked
        self._skipped: set[Path] = set()  # as by `importorskip`
        self._collected: set[type | None] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, obj: object) -> None:
        if any(obj is suite for suite in SUITES):
            self._imported_into[obj].add(collector.path)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.skipped:
            self._skipped.add(collector.path)
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._searched |= {node.path for node in report.result if isinstance(node, (pytest.File, pytest.Directory))}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, pytest.Function) and (found := self._job_of(item)):
            agenda, _ = found
            self._collected |= {item.cls, agenda.backend_class}

    def pytest_collection_modifyitems(self, session: pytest.Session, config: pytest.Config) -> None:
        if not SUITES or session.testsfailed:
            return
        for suite in filter(self._is_passed_over, SUITES):
            if files := [file for file in self._files_of(suite) if self._searched & {file, *file.parents}]:
                nodeid = Path(os.path.relpath(min(files), config.rootpath)).as_posix()
                text = f"{suite.__qualname__} names a backend, but pytest does not collect it.\n{ADVICE}"
                config.hook.pytest_collectreport(report=pytest.CollectReport(nodeid, "failed", text, []))

    def _is_passed_over(self, suite: type) -> bool:
        """A base class is heard through a subclass that keeps its backend."""
        if suite in self._collected:
            return False
        if not hasattr(suite, "test_conforms"):  # a backend
            return not any(heir and issubclass(heir, suite) for heir in self._collected)
        if not hasattr(suite, "backend"):
            return False
        heirs: list[type] = suite.__subclasses__()
        return all(getattr(heir, "backend", None) != suite.backend for heir in heirs)

    def _files_of(self, suite: type) -> set[Path]:
        module = SUITES[suite]
        is_loaded = module is sys.modules.get(suite.__module__)  # not that of an earlier run in this process
        file = getattr(module, "__file__", None)
        defining = {Path(file)} if file and is_loaded else set()
        return (self._imported_into[suite] | defining) - self._skipped
