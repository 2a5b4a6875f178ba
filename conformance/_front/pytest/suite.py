"""The two ways to collect a backend's jobs: a test class that names it, or the backend under a test's name."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import printable
from tensor_conformance._check.float_mode import default_float_mode
from tensor_conformance._front.pytest.plugin import JOB, PARAMETER, SHARED, session_of
from tensor_conformance._front.pytest.roll_call import enrol
from tensor_conformance._front.pytest.session import NodeIds
from tensor_conformance._host.worker.target import of_class, parse
from tensor_conformance._model.backend import Backend
from tensor_conformance._model.supports import Supports
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.jobs import Job

_SETTINGS = "options", "optional"
_NEAR = 0.85  # as `option` is to `options`, and `my_options` is not


class ConformanceSuite:
    """Subclass this as `TestSomething` and set `backend`. Pytest then collects an item per op, layout and stage."""

    backend: ClassVar[type[Backend] | str]
    """The backend's class, or its name as `--backend` takes it."""

    options: ClassVar[Mapping[str, Any]] = {}
    """Keyword arguments for the backend."""

    optional: ClassVar[bool] = False
    """Skip, rather than fail, where the backend is unavailable."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        enrol(cls)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        __tracebackhide__ = True
        if PARAMETER not in metafunc.fixturenames:
            return
        if SHARED not in metafunc.config.stash:
            pytest.fail("the tensor_conformance plugin is not loaded; add `-p tensor_conformance`", pytrace=False)
        try:
            agendas = self._agendas(metafunc.config)
        except BadInput as error:
            raise pytest.Collector.CollectError(f"{type(self).__name__}: {printable(str(error))}") from None
        for prefix, agenda in agendas:
            start = f"{metafunc.definition.nodeid}[{prefix}"
            session_of(metafunc.config).collected[agenda] = NodeIds(str(agenda.target), start, "]")
        items = [pytest.param((agenda, job), id=prefix + job.id) for prefix, agenda in agendas for job in agenda.jobs]
        metafunc.parametrize(PARAMETER, items)

    @default_float_mode()  # which the imports of a test file may have changed
    def _agendas(self, config: pytest.Config) -> list[tuple[str, Agenda]]:
        """Each agenda comes with what the parameters of its items start with."""
        backend, request, backend_class = getattr(self, "backend", None), session_of(config).request, None
        for name in (name for name in dir(self) if name not in _SETTINGS and not name.startswith("_")):
            if meant := get_close_matches(name, _SETTINGS, cutoff=_NEAR):
                raise BadInput(f"`{name}` would be ignored; did you mean `{meant[0]}`?")
        if isinstance(backend, str):
            target = parse(backend)
            target = replace(target, options={**target.options, **self.options})
        elif isinstance(backend, type) and issubclass(backend, Backend):
            target, backend_class = of_class(backend, self.options, in_process=request.options.in_process), backend
        else:
            raise BadInput(f"set `backend` to a subclass of tensor_conformance.Backend, not {backend!r}")
        return [("", request.agenda_for(replace(target, optional=self.optional), backend_class))]

    @pytest.fixture(scope="class")
    @classmethod
    def _conformance_backends(cls, pytestconfig: pytest.Config) -> Iterator[None]:
        yield
        session_of(pytestconfig).end_test()

    @pytest.mark.usefixtures("_conformance_backends")
    def test_conforms(self, conformance_job: tuple[Agenda, Job], pytestconfig: pytest.Config) -> None:
        session_of(pytestconfig).run(*conformance_job)


class BackendTest(pytest.Collector):
    """A backend that is bound to the name of a test function. It has an item for each job, and the class's marks."""

    def __init__(self, *, backend: type[Backend], **keywords: Any) -> None:
        super().__init__(**keywords)
        self._backend = backend
        marks = getattr(backend, "pytestmark", [])
        for mark in marks if isinstance(marks, list) else [marks]:
            self.add_marker(getattr(pytest.mark, mark.name).with_args(*mark.args, **mark.kwargs))

    def collect(self) -> Iterator[pytest.Item]:
        try:
            agenda = self._agenda()
        except BadInput as error:
            raise self.CollectError(f"{self.name}: {printable(str(error))}") from None
        session_of(self.config).collected[agenda] = NodeIds(str(agenda.target), f"{self.nodeid}::")
        for job in agenda.jobs:
            item = _JobItem.from_parent(self, name=job.id, callobj=_no_fixtures)
            item.stash[JOB] = agenda, job
            yield item

    def teardown(self) -> None:
        session_of(self.config).end_test()

    @default_float_mode()
    def _agenda(self) -> Agenda:
        """The worker finds the backend under the name that it has here, whatever the class calls itself."""
        assert isinstance(self.parent, (pytest.Module, pytest.Class))
        name = f"{self.parent.getmodpath()}.{self.name}".lstrip(".")
        target = replace(parse(f"{self.path}:{name}"), module=self.parent.module.__name__)
        agenda = session_of(self.config).request.agenda_for(target, self._backend)
        rows = vars(self._backend).get("capabilities")
        if isinstance(rows, (list, tuple)) and rows and all(isinstance(row, Supports) for row in rows):
            return agenda.narrowed_to(rows)  # so that `-k` with an op's name selects no item of the other kernels
        return agenda


class _JobItem(pytest.Function):
    """A function to pytest, so that it gets the fixtures which are used automatically or by a mark."""

    def runtest(self) -> None:
        __tracebackhide__ = True
        session_of(self.config).run(*self.stash[JOB])

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.nodeid.partition("::")[2].replace("::", ".")


def _no_fixtures() -> None:
    """Pytest reads from a function's parameters which fixtures it asks for."""
