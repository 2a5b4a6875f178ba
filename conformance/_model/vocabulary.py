"""The ops and layouts that a name can stand for: the built-in ones, and those of one backend's own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from tensor_conformance import layouts, ops
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._model.supports import Supports


@dataclass(frozen=True)
class Vocabulary:
    """There is no registry, so two backends of one run may each have their own op of the same name."""

    own: tuple[type[ops.Op] | type[layouts.Layout], ...] = ()

    @cached_property
    def op_types(self) -> Mapping[str, type[ops.Op]]:
        """By name. An own class hides a built-in one, and of two own classes with one name, the later counts."""
        return ops._BUILT_IN | {own.name: own for own in self.own if issubclass(own, ops.Op)}

    @cached_property
    def layout_types(self) -> Mapping[str, type[layouts.Layout]]:
        return layouts._BUILT_IN | {own.kind: own for own in self.own if issubclass(own, layouts.Layout)}

    @property
    def own_names(self) -> set[str]:
        return {own.name if issubclass(own, ops.Op) else own.kind for own in self.own}

    @classmethod
    def of(cls, rows: Sequence[Supports]) -> Self:
        """Raises `BadInput` where two classes of these rows have one name."""
        op_types = [op for row in rows for op in row.ops if isinstance(op, type)]
        layout_types = [x if isinstance(x, type) else type(x) for row in rows for x in row._all_layouts]
        own_layouts = [layout for layout in layout_types if layout not in layouts._BUILT_IN.values()]
        _require_distinct("op", ((op.name, op) for op in op_types))
        _require_distinct("op", (named for row in rows for named in row._op_types.items()))
        _require_distinct("layout", ((layout.kind, layout) for layout in layout_types))
        return cls(tuple(dict.fromkeys([*op_types, *own_layouts])))


BUILT_IN = Vocabulary()


def _require_distinct(what: str, named: Iterable[tuple[str, type]]) -> None:
    classes: dict[str, type] = {}
    for name, found in named:
        if classes.setdefault(name, found) is not found:
            other = f"{classes[name].__module__}.{classes[name].__name__}, which the backend declares too"
            raise BadInput(f"{what} {found.__name__}: the name {name!r} is taken, by {other}")
