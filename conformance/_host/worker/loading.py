"""Imports a backend's class."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._host.worker.target import Target
from tensor_conformance._model.backend import Backend


def load_class(target: Target) -> type[Backend]:
    found: Any = load_module(target.module, target.file)
    for part in target.class_name.split("."):
        if not hasattr(found, part):
            classes = [name for name, value in vars(found).items() if _is_backend(value) and value is not Backend]
            raise BadInput(f"backend {target.reference}: {unknown('class', part, classes)}")
        found = getattr(found, part)
    if not _is_backend(found):
        raise BadInput(f"backend {target.reference} is not a subclass of tensor_conformance.Backend, nor a kernel_test")
    return found  # type: ignore[no-any-return]


def _is_backend(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Backend)


def load_module(name: str | None, file: Path | None) -> ModuleType:
    """Given both, the file counts where the name does not lead to it."""
    if file is None:
        sys.path.append(os.getcwd())
        return import_module(name or "")
    if name and _leads_to(name, file):
        return import_module(name)
    root, parts = file.parent, [file.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    sys.path.append(str(root))  # for its neighbours, but never in front of installed packages
    name = ".".join(parts)
    if _leads_to(name, file):
        return import_module(name)
    name = f"conformance_backend_{file.stem}"
    if getattr(sys.modules.get(name), "__file__", None) == str(file):  # a second copy would have other classes
        return sys.modules[name]
    spec = spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _leads_to(module: str, file: Path) -> bool:
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == file.resolve())
