"""A runtime's own code for one case, and the names by which it knows the tensors."""

import ast
from dataclasses import dataclass, fields
from functools import cached_property
from textwrap import dedent
from typing import Any

import numpy as np

from tensor_conformance._basics.dtypes import DType
from tensor_conformance._basics.fields import Shape
from tensor_conformance._host.native.literals import literal
from tensor_conformance._model.addressing import Addressed
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance.layouts import Layout
from tensor_conformance.ops._steered import gives_a_list

RESULT = "result"
# The names that scripts use themselves.
_RESERVED = {
    *(RESULT, "expected", "actual", "recorded", "earlier", "before", "memory", "check", "kernel", "reference"),
    *("np", "ml_dtypes", "os", "mmap", "ctypes", "aligned", "deepcopy", "print", "zip", "map", "hex", "range"),
}


@dataclass(frozen=True, kw_only=True)
class NativeCode:
    """Python source that uses the runtime, `np` and `ml_dtypes`. Each part sees the variables of those before it."""

    setup: str = ""
    """Imports, and whatever opens the device. Each distinct text runs once in a process."""

    build: str = ""
    """Runs once for the case, before any tensor exists."""

    call: str
    """Runs for each pass. It writes the outputs' memory, or sets `result` to a numpy array (of several, a list)."""

    cleanup: str = ""
    """Frees what `build` made."""

    def __post_init__(self) -> None:
        for part in fields(NativeCode):  # so that it may be indented with the method that writes it
            object.__setattr__(self, part.name, dedent(getattr(self, part.name)))

    @staticmethod
    def literal(value: Any, dtype: Any = None) -> str:
        """Source for a numpy array with exactly these bits, such as a pad value."""
        return literal(np.asarray(value, dtype))

    @cached_property
    def _variables(self) -> frozenset[str]:
        """The variables that the call mentions."""
        return frozenset(node.id for node in ast.walk(ast.parse(self.call)) if isinstance(node, ast.Name))


@dataclass(frozen=True)
class Operand(Addressed):
    """A tensor without its data. In a call, the variable `name` is a numpy array of its values.

    `{name}_storage`, `{name}_memory` and `{name}_offset` are a `Tensor`'s `storage`, `allocation` and `offset`.
    """

    name: str
    shape: Shape
    dtype: DType
    layout: Layout
    allocated: Shape


def operands_of(case: Case) -> tuple[list[Operand], list[Operand]]:
    """The inputs and the outputs that the case has. An aliased tensor has one name."""
    count = len(case.inputs)
    if case.op._names_its_operands:
        names = [variable_for(role.name) for role in case._roles]
    else:
        names = (["x", "indices"] if case._index else _numbered("x", count)) + _numbered("out", len(case.outputs))

    def operand(name: str, spec: TensorSpec) -> Operand:
        name = name if spec.same_as is None else names[spec.same_as]
        return Operand(name, spec.shape, case._type_of(spec).dtype, spec.layout, spec.allocated)

    operands = list(map(operand, names, case._tensors))
    return operands[:count], operands[count:]


def absent_from(case: Case) -> list[str]:
    """The variables of the optional operands that it lacks, which are None."""
    return [variable_for(role.name) for role in case.op._declared_roles() if role.optional and role not in case._roles]


def variable_for(operand: str) -> str:
    return f"{operand}_" if operand in _RESERVED else operand


def returns_a_list(case: Case) -> bool:
    """Whether its result is a list. In that of a signature, an output that the case lacks is None or left out."""
    declared = sum(role.is_written for role in case.op._declared_roles())
    return gives_a_list(type(case.op)) or max(declared, len(case.outputs)) > 1


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}{number}" for number in range(count)]
