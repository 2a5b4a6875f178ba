"""How values travel between the processes of one run.

They are pickled, except that someone's op or layout class goes by its file: pytest, the command and a worker may each
know that file under another module name, or not have imported it yet.
"""

import io
import pickle
import sys
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.float_mode import default_float_mode
from tensor_conformance._check.raised import summary
from tensor_conformance._host.worker.loading import load_module
from tensor_conformance.layouts import Family, Layout
from tensor_conformance.ops import Op


def dumps(value: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def loads(data: bytes) -> Any:
    return pickle.loads(data)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_of_the_model = isinstance(value, type) and issubclass(value, (Op, Layout, Family))
        if is_of_the_model and not value.__module__.startswith("tensor_conformance."):
            return _class_at, (value.__module__, _file_of(value), value.__qualname__)
        return NotImplemented


def is_importable(cls: type) -> bool:
    return "<locals>" not in cls.__qualname__ and hasattr(sys.modules.get(cls.__module__), "__file__")


def _file_of(cls: type) -> str:
    if not is_importable(cls):
        raise BadInput(f"other processes cannot import {cls.__qualname__}. Define it at the top level of a file")
    return str(sys.modules[cls.__module__].__file__)


def _class_at(module: str, file: str, name: str) -> Any:
    known = sys.modules.get(module)
    return reduce(
        getattr, name.split("."), known if getattr(known, "__file__", None) == file else _module(module, file)
    )


@cache
def _module(name: str, file: str) -> ModuleType:
    path = Path(file).resolve()
    for module in list(sys.modules.values()):
        other = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(other, str) and other.endswith(path.name) and Path(other).resolve() == path:
            return module
    try:
        with default_float_mode():  # which drops what the import does to it
            return load_module(name, Path(file))
    except Exception as error:
        raise BadInput(
            f"the suite makes the cases, so it must import the ops and layouts of {file} itself, and that raised "
            f"{summary(error)}\nImport the runtime in `setup`, or give these classes a file of their own"
        ) from None
