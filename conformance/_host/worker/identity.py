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
from tensor_conformance._model.vocabulary import Vocabulary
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
        declared = Vocabulary.of([row for row in rows if isinstance(row, Supports)]).own
        in_sight = sorted({own for own in _in_sight(backend) if own not in declared}, key=lambda own: own.__qualname__)
        return cls(str(backend.name), Vocabulary((*in_sight, *declared)))


def _in_sight(backend: type[Backend]) -> Iterator[type[Op] | type[Layout]]:
    """The ops and layouts in the files of the class and its bases, and in the modules that those import whole."""
    files = [sys.modules[base.__module__] for base in backend.__mro__ if base.__module__ in sys.modules]
    imported = [value for module in files for value in vars(module).values() if type(value) is ModuleType]
    values = [value for module in {*files, *imported} for value in list(vars(module).values())]
    for value in values:
        if issubclass(type(value), type) and issubclass(value, (Op, Layout)) and is_importable(value):
            try:
                require_op_class(value) if issubclass(value, Op) else require_layout_class(value)
            except ValueError:
                continue  # built in, or a base for others. A row that lists a broken one says so itself.
            yield value
