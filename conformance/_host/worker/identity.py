"""What a backend's class tells of it before any device is opened. A run is planned from this alone."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Self

from tensor_conformance._host.worker.wire import is_importable
from tensor_conformance._model.backend import Backend
from tensor_conformance._model.class_rules import require_layout_class, require_op_class
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.vocabulary import BUILT_IN, Vocabulary
from tensor_conformance.layouts import Layout
from tensor_conformance.ops import Op


@dataclass(frozen=True)
class Identity:
    name: str
    vocabulary: Vocabulary

    @classmethod
    def of(cls, backend: type[Backend]) -> Self:
        """Its rows may be made in `setup`, so every op and layout in sight counts. Those that it lacks run nothing."""
        rows = backend.capabilities if isinstance(backend.capabilities, (list, tuple)) else ()
        rows = [row for row in rows if isinstance(row, Supports)]
        stated = rows if "capabilities" in vars(backend) else []  # inherited ones may well be replaced in `setup`
        undeclared = {own for own in _in_sight(backend) if not any(_has_the_name_of(own, row) for row in stated)}
        in_sight = sorted(undeclared, key=lambda own: own.__qualname__)
        return cls(str(backend.name), Vocabulary((*in_sight, *Vocabulary.of(rows).own)))


def _has_the_name_of(own: type[Op] | type[Layout], row: Supports) -> bool:
    """The row then says what that name means, whatever another backend in the file has."""
    if issubclass(own, Op):
        return own.name in row._op_types
    return any(layout.kind == own.kind for layout in row._all_layouts)


def _in_sight(backend: type[Backend]) -> Iterator[type[Op] | type[Layout]]:
    """The ops and layouts in the files of the class and its bases, and in the modules that those import whole."""
    files = [sys.modules[base.__module__] for base in backend.__mro__ if base.__module__ in sys.modules]
    imported = [value for module in files for value in vars(module).values() if type(value) is ModuleType]
    values = [value for module in {*files, *imported} for value in list(vars(module).values())]
    built_in = *BUILT_IN.node_types.values(), *BUILT_IN.layout_types.values()
    for value in values:
        if issubclass(type(value), type) and issubclass(value, (Op, Layout)) and is_importable(value):
            if value in built_in:
                continue
            try:
                require_op_class(value) if issubclass(value, Op) else require_layout_class(value)
            except ValueError:
                continue  # a base for others. A row that lists a broken one says so itself.
            yield value
