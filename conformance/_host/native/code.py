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
from tensor_conformance.ops import _steered

RESULT = "result"


@dataclass(frozen=True, kw_only=True)
class NativeCode:
    """Python source that uses the runtime, `np` and `ml_dtypes`. Each part sees the variables of those before it."""

    setup: str = ""
    """Imports, and whatever opens the device. Each distinct text runs once in a process."""

    build: str = ""
    """Runs once for the case, before any tensor exists."""

    call: str
    """Runs for each pass. It writes the outputs' memory, or sets `result` to a numpy array (for `split`, a list)."""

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
    """The inputs and the outputs. An aliased tensor has one name."""
    inputs = ["x", "indices"] if case._index else _numbered("x", len(case.inputs))
    names = inputs + _numbered("out", len(case.outputs))

    def operand(name: str, spec: TensorSpec) -> Operand:
        name = name if spec.same_as is None else inputs[spec.same_as]
        return Operand(name, spec.shape, case._type_of(spec).dtype, spec.layout, spec.allocated)

    operands = list(map(operand, names, case._tensors))
    return operands[: len(inputs)], operands[len(inputs) :]


def gives_a_list(case: Case) -> bool:
    return _steered.gives_a_list(type(case.op)) or len(case.outputs) > 1


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}{number}" for number in range(count)]
