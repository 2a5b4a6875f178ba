"""The ops and layouts that a name can stand for: the built-in ones, and those of one backend's own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from tensor_conformance import layouts, ops
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._model.supports import NAMED_OPS, GivenByClass, Supports


@dataclass(frozen=True)
class Vocabulary:
    """There is no registry, so two backends of one run may each have their own op of the same name."""

    own: tuple[type[ops.Op] | type[layouts.Layout], ...] = ()

    @cached_property
    def op_types(self) -> Mapping[str, type[ops.Op]]:
        """By name. An own class comes before a built-in one, and of two own classes the later counts."""
        return ops._BUILT_IN | {own.name: own for own in self.own if issubclass(own, ops.Op)}

    @cached_property
    def node_types(self) -> Mapping[str, type[ops.Op]]:
        """With those that come only in a graph."""
        return {**NAMED_OPS, **self.op_types}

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
        by_class = [NAMED_OPS[op] for row in rows for op in row.ops if isinstance(op, GivenByClass)]
        _require_distinct("op", ((op.name, op) for op in [*by_class, *op_types]))
        layout_types = [x if isinstance(x, type) else type(x) for row in rows for x in row._all_layouts]
        roles = (role for row in rows for op in row._op_types.values() for role in op._declared_roles())
        if any(role.is_listed and not role.has_own_layouts for role in roles):
            layout_types.insert(0, layouts.Buffer)  # which holds the indices that no other layout can
        _require_distinct("layout", ((layout.kind, layout) for layout in layout_types))
        own_layouts = [layout for layout in layout_types if layout not in layouts._BUILT_IN.values()]
        return cls(tuple(dict.fromkeys([*op_types, *own_layouts])))


BUILT_IN = Vocabulary()


def with_own_ops(rows: Sequence[Supports]) -> list[Supports]:
    """A backend's rows, in each of which the name of one of its own ops stands for that op."""
    own = {op.name: op for row in rows for op in row.ops if isinstance(op, type)}

    def meant(op: str | type[ops.Op]) -> str | type[ops.Op]:
        return own.get(op, op) if isinstance(op, str) and not isinstance(op, GivenByClass) else op

    listed = [tuple(map(meant, row.ops)) for row in rows]
    return [row if new == row.ops else replace(row, ops=new) for row, new in zip(rows, listed, strict=True)]


def _require_distinct(what: str, named: Iterable[tuple[str, type]]) -> None:
    classes: dict[str, type] = {}
    for name, found in named:
        if classes.setdefault(name, found) is not found:
            other = f"{classes[name].__module__}.{classes[name].__name__}, which the backend also uses"
            raise BadInput(f"{what} {found.__name__}: the name {name!r} is taken, by {other}")
