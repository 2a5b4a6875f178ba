"""The test class that collects the whole suite."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, ClassVar

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import printable
from tensor_conformance._check.float_mode import default_float_mode
from tensor_conformance._front.pytest.plugin import PARAMETER, SHARED, session_of
from tensor_conformance._front.pytest.roll_call import SUITES
from tensor_conformance._host.worker.target import of_class, parse
from tensor_conformance._model.backend import Backend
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
        SUITES[cls] = sys.modules.get(cls.__module__)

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
        session_of(metafunc.config).collected |= {agenda: metafunc.definition.nodeid for _, agenda in agendas}
        items = [pytest.param((agenda, job), id=prefix + job.id) for prefix, agenda in agendas for job in agenda.jobs]
        metafunc.parametrize(PARAMETER, items)

    @default_float_mode()  # as in `Session`
    def _agendas(self, config: pytest.Config) -> list[tuple[str, Agenda]]:
        """Each with what its items' ids start with."""
        backend, request = getattr(self, "backend", None), session_of(config).request
        for name in (name for name in dir(self) if name not in _SETTINGS and not name.startswith("_")):
            if meant := get_close_matches(name, _SETTINGS, cutoff=_NEAR):
                raise BadInput(f"`{name}` would be ignored; did you mean `{meant[0]}`?")
        if isinstance(backend, str):
            target = parse(backend)
            target = replace(target, options={**target.options, **self.options})
        elif isinstance(backend, type) and issubclass(backend, Backend):
            target = of_class(backend, self.options, in_process=request.options.in_process)
        else:
            raise BadInput(f"set `backend` to a subclass of tensor_conformance.Backend, not {backend!r}")
        return [("", request.agenda_for(replace(target, optional=self.optional), self._backend_class()))]

    def _backend_class(self) -> type[Backend] | None:
        backend = getattr(self, "backend", None)
        return backend if isinstance(backend, type) else None

    @pytest.fixture(scope="class")
    @classmethod
    def _conformance_backends(cls, pytestconfig: pytest.Config) -> Iterator[None]:
        yield
        session_of(pytestconfig).end_class()

    @pytest.mark.usefixtures("_conformance_backends")
    def test_conforms(self, conformance_job: tuple[Agenda, Job], pytestconfig: pytest.Config) -> None:
        session_of(pytestconfig).run(*conformance_job, self._backend_class())
