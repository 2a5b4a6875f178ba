"""Imports a backend, opens it and serves trials. This is all that a worker process does."""

import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from tensor_conformance._backend import Backend, Unavailable
from tensor_conformance._case import Case, Steps
from tensor_conformance._engine.outcome import Outcome
from tensor_conformance._engine.trial import Trial, backend_traceback, summary
from tensor_conformance._errors import BadInput, unknown
from tensor_conformance._supports import Supports
from tensor_conformance._worker.target import Target, with_options


@dataclass(frozen=True)
class Description:
    """What the parent knows of a backend."""

    name: str
    label: str  # the name with its options
    device: str
    rows: tuple[Supports, ...]  # without `where`, which does not pickle
    has_where: bool
    clock: str


class Host:
    """Raises `Unavailable` where there is no device, and `BadInput` for whatever else stops the backend opening."""

    def __init__(
        self,
        target: Target,
        *,
        strict: bool = False,
        before_call: Callable[[int, int], None] = lambda step, call: None,
        backend_class: type[Backend] | None = None,
    ) -> None:
        stage = "import"
        try:
            backend_class = backend_class or _load_class(target)
            _set_environment({**backend_class.environment, **target.environment})
            _check_options(backend_class, target)
            stage = "start"
            self.backend = backend_class(**target.options)
            self.backend.setup()
            rows = _rows(self.backend)
        except (Unavailable, BadInput):
            raise
        except Exception as error:
            lines = [f"backend {target} failed to {stage}: {summary(error)}", *backend_traceback(error)]
            raise BadInput("\n  ".join(lines)) from None
        self._target = target
        self._trial = Trial(self.backend, rows, strict, before_call)

    def describe(self) -> Description:
        backend, rows = self.backend, self._trial.rows
        return Description(
            name=str(backend.name),
            label=with_options(str(backend.name), self._target.options),
            device=str(backend.device or ""),
            rows=tuple(row._without_where() for row in rows),
            has_where=any(row.where for row in rows),
            clock=backend.clock,
        )

    def admits(self, case: Case) -> bool:
        return self._trial.admits(case)

    def run(self, steps: Steps, explained: bool, only_call: int | None) -> Outcome:
        return self._trial.run(steps, explained=explained, only_call=only_call)

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(backend, *arguments)`, for work other than trials. It must be importable, so that it pickles."""
        return function(self.backend, *arguments)

    def close(self) -> str | None:
        """What went wrong in `teardown`, if anything."""
        try:
            self.backend.teardown()
        except Exception as error:
            return summary(error)
        return None


def _load_class(target: Target) -> type[Backend]:
    module = _load_module(target)
    found: Any = module
    for part in target.class_name.split("."):
        if not hasattr(found, part):
            classes = [name for name, value in vars(found).items() if _is_backend(value) and value is not Backend]
            raise BadInput(f"backend {target.reference}: {unknown('class', part, classes)}")
        found = getattr(found, part)
    if not _is_backend(found):
        raise BadInput(f"backend {target.reference} is not a subclass of tensor_conformance.Backend")
    return found  # type: ignore[no-any-return]


def _is_backend(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Backend)


def _load_module(target: Target) -> ModuleType:
    if target.file is None:
        sys.path.append(os.getcwd())
        return import_module(target.module or "")
    if target.module and _leads_to(target.module, target.file):
        return import_module(target.module)
    root, parts = target.file.parent, [target.file.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    sys.path.append(str(root))  # for its neighbours, but never in front of installed packages
    name = ".".join(parts)
    if _leads_to(name, target.file):
        return import_module(name)
    spec = spec_from_file_location(f"conformance_backend_{target.file.stem}", target.file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _leads_to(module: str, file: Path) -> bool:
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == file.resolve())


def _set_environment(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _check_options(backend_class: type[Backend], target: Target) -> None:
    parameters = inspect.signature(backend_class).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for option in target.options:
        if option not in parameters:
            raise BadInput(f"backend {target.reference}: {unknown('option', option, parameters)}")


def _rows(backend: Backend) -> list[Supports]:
    rows = backend.capabilities
    names = [name for name in dir(backend) if name != "capabilities"]
    if rows is Backend.capabilities and (typo := get_close_matches("capabilities", names, n=1, cutoff=0.8)):
        raise BadInput(f"backend {backend.name} has {typo[0]!r}; did you mean 'capabilities'?")
    if not isinstance(rows, (list, tuple)) or not all(isinstance(row, Supports) for row in rows):
        raise BadInput(f"backend {backend.name}: capabilities must be a list of Supports rows, not {rows!r}")
    return list(rows)
