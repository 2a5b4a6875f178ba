"""`signature`, and the op that it makes of a reference."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, make_dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any, ClassVar, Self

from tensor_conformance._basics.choices import Choices, Fixed
from tensor_conformance._basics.dtypes import Array, DType
from tensor_conformance._basics.expressions import Expression
from tensor_conformance._basics.fields import MAX_RANK, Shape, fields_of, per_dim, refuse, sequence, settle
from tensor_conformance.ops._base import Call, Op, Shapes, Traits, target_role
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._roles import Index, Role
from tensor_conformance.ops._signatures import sizes
from tensor_conformance.ops._signatures.declaration import Signature
from tensor_conformance.ops._signatures.variables import Choice, Size
from tensor_conformance.ops._values import Given, Rule


def signature(
    *, require: str | Sequence[str] = (), arrays: str = "numpy", **declared: Role | Size | Choice
) -> Callable[[Callable[..., Any]], type[Op]]:
    """Turns a reference into an op of the same name. The keywords are its operands, sizes and choices.

    `require` has rules between sizes. With `arrays="torch"`, the reference gets tensors on the CPU.
    """

    def as_op(reference: Callable[..., Any]) -> type[Op]:
        name = getattr(reference, "__name__", repr(reference))
        try:
            stated = Signature(reference, declared, require, arrays)
            for variable in stated.variables:
                if variable == "name" or hasattr(Stated, variable):
                    refuse(variable, "every op has an attribute of this name; choose another")
        except ValueError as error:
            raise ValueError(f"signature of {name}: {error}") from None
        inputs = [role for role in stated.roles if not role.is_written]
        members = {
            "name": name,
            "input_counts": range(len(inputs), len(inputs) + 1),
            "_signature": stated,
            "_options": {n: v.values for n, v in stated.variables.items() if isinstance(v, Choice)},
            "_derived_fields": stated.returned,
            "_static_fields": [n for n, v in stated.variables.items() if v.static],
            "__doc__": reference.__doc__ or f"{name}({', '.join(role.name for role in stated.roles)})",
        }
        fields = [_field(stated, variable) for variable in stated.variables]
        op = make_dataclass(name, fields, bases=(Stated,), namespace=members, frozen=True, eq=False, kw_only=True)
        op.__module__, op.__qualname__ = reference.__module__, reference.__qualname__
        return op

    return as_op


def _field(stated: Signature, name: str) -> tuple[Any, ...]:
    variable = stated.variables[name]
    kinds = {type(value) for value in variable.values} if isinstance(variable, Choice) else {int}
    annotation = tuple[int, ...] if name in stated.lists else kinds.pop() if kinds in ({int}, {bool}, {str}) else Any
    if name in stated.returned:  # a case works it out
        return name, annotation, field(default=() if name in stated.lists else 0)
    return name, annotation


@dataclass(frozen=True, eq=False)
class Stated(Op):
    """An op whose fields are its signature's sizes and choices. Its operands' shapes follow from them."""

    _signature: ClassVar[Signature]

    takes_any_arguments = True
    _names_its_operands = _computes = True

    def __post_init__(self) -> None:
        for name, variable in self._signature.variables.items():
            value = getattr(self, name)
            if name in self._signature.lists:
                settle(self, **{name: tuple(variable.check(name, extent) for extent in sequence(name, value))})
            else:
                settle(self, **{name: variable.check(name, value)})
        for rule, whose in self._signature.rules.items():
            if not rule.holds(self._sizes):
                values = ", ".join(f"{name}={self._sizes[name]!r}" for name in rule.names)
                refuse(whose, f"{rule.quoted} does not hold for {values or 'any sizes'}")

    def __getstate__(self) -> dict[str, Any]:
        """Without the roles, which another process has its own of."""
        return dict(self._sizes)

    @cached_property
    def _sizes(self) -> dict[str, Any]:
        return fields_of(self)

    @cached_property
    def _shapes(self) -> dict[Role, Shape]:
        """Of the operands that are given, the inputs first."""
        roles = self._signature.present(self._sizes)
        return {role: per_dim(role.name, [extent for _, extent in role.extents(self._sizes)]) for role in roles}

    # Its operands.

    @classmethod
    def _declared_roles(cls) -> tuple[Role, ...]:
        return cls._signature.roles

    def _roles(self, inputs: int, outputs: int) -> tuple[Role, ...]:
        return tuple(self._shapes)

    def _rule_of(self, role: Role, shapes: Shapes, dtype: DType, listed: Callable[[str], Array | None]) -> Rule:
        shape, function = self._shapes[role], self._signature.values_of.get(role.name)
        if function is None:
            return role.rule(shape, dtype, self._sizes)
        given = self._signature.as_given(self._sizes)
        arrays = {name: listed(name) for name in function.names if name not in given}
        key = repr([self._sizes[name] for name in function.names if name in given])
        keys = key, *(array if array is None else (array.shape, array.tobytes()) for array in arrays.values())
        return Given(shape, dtype, f"op {self.name}: {role.name}", (function, keys), partial(function, given | arrays))

    def output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[Shape]:
        inputs = [role for role in self._shapes if not role.is_written]
        if len(input_shapes) != len(inputs):
            refuse("inputs", f"{self.name} takes {', '.join(role.name for role in inputs) or 'none'} here")
        for role, shape in zip(inputs, input_shapes, strict=True):
            if tuple(shape) != self._shapes[role]:
                refuse(role.name, f"it has the shape {list(shape)}, where {role.shape!r} is {list(self._shapes[role])}")
        return self.infer_shapes(())

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        """For one that only reads its inputs and writes whole outputs, as a node of a graph does."""
        from tensor_conformance.ops._signatures.reference import results_of_inputs  # which needs this class

        return results_of_inputs(self, inputs)

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        return [shape for role, shape in self._shapes.items() if role.is_written]

    def input_shapes(self, shape: Shape) -> list[Shape]:
        return [shape for role, shape in self._shapes.items() if not role.is_written]

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        return self

    def traits(self, shapes: Shapes) -> Traits:
        return {name: value if isinstance(value, int) else str(value) for name, value in self._sizes.items()}

    # How its cases are made and edited.

    @classmethod
    def output_ranks(cls, rank: int, raw: bool, empty: bool) -> Collection[int]:
        stated = cls._signature
        if raw and not any(isinstance(role, Index) and role.negative for role in stated.roles):
            return ()
        if (empty and not sizes.may_be_zero(stated)) or rank not in _ranks_of(stated.lead):
            return ()
        return _ranks_of(target_role(cls))

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        stated, wishes = cls._signature, dict[str, Any]()
        for name, wish in sizes.extents_by_name(stated.lead, frame.shape).items():
            if name not in stated.returned:
                like = partial(sizes.like, stated.variables[name], choices=choices)
                wishes[name] = tuple(map(like, wish)) if name in stated.lists else like(wish)
        where: object = frame.row and frame.row.where
        clauses = where.clauses if isinstance(where, Expression) else ()
        also = [clause for clause in clauses if set(clause.names) <= stated.variables.keys() - {*stated.returned}]
        room = frame.room or 2 * prod(frame.shape)
        least = prod(frame.shape) * 3 // 4 if frame.is_large and not frame.empty else 0
        found = sizes.drawn(stated, choices, wishes, also=also, is_empty=frame.empty, room=room, least=least)
        return None if found is None else cls._call(found)

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for found, is_far in sizes.on_edges(cls._signature) if edges.is_first else ():
            if call := cls._call(found):
                yield Boundary(*call, output="any", is_far=is_far)

    @classmethod
    def _call(cls, found: Mapping[str, Any]) -> Call | None:
        op = cls(**found)
        if any(len(list(role.extents(found))) > MAX_RANK for role in cls._signature.present(found)):
            return None
        return op, op.input_shapes(())

    def _assigned(self, changes: Mapping[str, Any]) -> Self:
        """A size moves on to the next value that it may have, and others follow where a rule binds them to it."""
        stated, found = self._signature, self._sizes | dict(changes)
        for name, value in changes.items():
            variable, old = stated.variables[name], self._sizes[name]
            if name in stated.lists and len(value) == len(old):
                found[name] = tuple(map(partial(sizes.towards, variable), old, value))
            elif name not in stated.lists and variable.usual and value != old:
                found[name] = sizes.towards(variable, old, value)
        return replace(self, **sizes.within(stated, found, list(stated.rules), changes.keys(), Fixed()) or found)

    def fitted(self, shapes: Shapes) -> Self:
        changes: dict[str, Any] = {}
        for role, shape in zip((role for role in self._shapes if not role.is_written), shapes, strict=True):
            extents = sizes.extents_by_name(role, shape)
            changes = {name: extent for name, extent in extents.items() if extent != self._sizes[name]} | changes
        return self._assigned(changes)


def _ranks_of(role: Role) -> range:
    fixed = sum(not dim.is_many for dim in role.dims)
    return range(fixed, (fixed if fixed == len(role.dims) else MAX_RANK) + 1)
