"""A model in the making. Each format says how to write an input, a constant and an op, and this walks the cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from tensor_conformance._basics.dtypes import Array, DType
from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._check.constants import constants_of
from tensor_conformance._model.backend import Unsupported
from tensor_conformance._model.case import Case
from tensor_conformance.ops import Node, Op
from tensor_conformance.ops.convert import converted

# The knob that says how a case is written. docs/reference/model-backends.md has the meaning of each value.
SPELLING = "spelling"
FULL, SHORT, FED, DYNAMIC = _SPELLINGS = "full", "short", "fed", "dynamic"


@dataclass(frozen=True)
class Extent:
    """A number that is known only when the model runs: a dim of the tensor named `left`, or arithmetic on such."""

    operator: str
    left: Any
    right: Any

    def __repr__(self) -> str:
        if self.operator == "shape":
            return f"{self.left}.shape[{self.right}]"
        return f"({self.left!r} {self.operator} {self.right!r})"

    def __add__(self, other: Any) -> "Extent":
        return Extent("+", self, other)

    def __sub__(self, other: Any) -> "Extent":
        return Extent("-", self, other)

    def __rsub__(self, other: Any) -> "Extent":
        return Extent("-", other, self)

    def __mul__(self, other: Any) -> "Extent":
        return Extent("*", self, other)

    def __floordiv__(self, other: Any) -> "Extent":
        return Extent("//", self, other)

    def __rfloordiv__(self, other: Any) -> "Extent":
        return Extent("//", other, self)

    def __mod__(self, other: Any) -> "Extent":
        return Extent("%", self, other)

    def __rmod__(self, other: Any) -> "Extent":
        return Extent("%", other, self)

    __radd__, __rmul__ = __add__, __mul__


def is_static(*numbers: Any) -> bool:
    return not any(isinstance(number, Extent) for number in numbers)


class Value(NamedTuple):
    """A tensor in a model. Where shapes are symbolic, an extent may be an object that takes `+`, `-`, `*` and `//`."""

    name: str
    shape: tuple[Any, ...]
    dtype: DType


class Place(NamedTuple):
    """One of a call's tensors."""

    case: int  # among those of the model
    position: int  # among its inputs and then its outputs


class Input(NamedTuple):
    value: Value
    declared: tuple[int | str, ...]  # its shape, with a name for each extent that varies
    feed: Place | Array


class Draft:
    def __init__(self, backend: object) -> None:
        self.inputs: list[Input] = []
        self.outputs: list[tuple[Value, Place]] = []
        self.cases: list[Case] = []
        self._backend, self._numbers = backend, count()

    def add(self, case: Case) -> None:
        """Beside the cases that it has, with which this one shares nothing."""
        self.cases.append(case)
        results = self.results_of(case, self._operands())
        self.outputs += [(y, Place(len(self.cases) - 1, at)) for at, y in enumerate(results, len(case.inputs))]

    def results_of(self, case: Case, operands: Sequence[Value]) -> list[Value]:
        flow, links = case.dataflow, count()

        def apply(node: Node, read: list[Value]) -> list[Value]:
            op = case.op_on([x.shape for x in read[: len(node.inputs)]], next(links))
            held = operands[len(flow.inputs) :]  # the outputs of a signature that arrive holding data
            names = self._lowered(op, [*read, *held], len(node.outputs))
            values = [Value(name, flow.shapes[n], flow.dtypes[n]) for name, n in zip(names, node.outputs, strict=True)]
            return [_varying(y, range(len(y.shape))) for y in values] if case._sizes else values

        return flow.run(operands[: len(flow.inputs)], apply)

    @property
    def spelling(self) -> str:
        spelling = str(dict(self.cases[-1].knobs).get(SPELLING, FULL))
        if spelling not in _SPELLINGS:
            raise BadInput(unknown(SPELLING, spelling, _SPELLINGS))
        return FULL if spelling == SHORT and self.cases[-1].broken else spelling  # a shorter form may be valid

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def fed(self, data: Array) -> str:
        """A further input, which gets this data in every call."""
        return self._input(data.shape, data.dtype, data).name

    def constant(self, data: Array) -> str:
        raise NotImplementedError

    def _lowered(self, op: Op, operands: list[Value], results: int) -> Sequence[str]:
        """Writes one op, and returns the names of its results."""
        raise NotImplementedError

    def _no_lowering(self, op: Op, parameters: str, reason: str = "") -> BadInput:
        lack = f"backend {getattr(self._backend, 'name', '')} has no lowering for {op.name}{reason and ': '}{reason}"
        return BadInput(f"{lack}. Take it out of the rows, or add a method lower_{op.name}({parameters}).")

    def _require_literal(self, op: Op, literal: Sequence[str]) -> None:
        """Other lowerings work something out from the arguments, and may turn an invalid call into a valid one."""
        if (broken := self.cases[-1].broken) and op.name not in literal and "values" not in broken.changes[0][0]:
            raise Unsupported(f"a model cannot state an invalid {op.name}, so keep it out of rows with `refuses`")

    def _operands(self) -> list[Value]:
        """The case's inputs, and then its outputs that arrive holding data."""
        case, values = self.cases[-1], list[Value]()
        known = known_inputs(case, self.spelling)
        for position in read_by(case):
            spec = case._tensors[position]
            dtype, place = case._type_of(spec).dtype, Place(len(self.cases) - 1, position)
            if spec.same_as is not None:
                values.append(values[spec.same_as])
            elif position in known:
                values.append(Value(self.constant(known[position]), spec.shape, dtype))
            elif position >= len(case.inputs) and case._sizes:
                declared = tuple(f"out{position}_{dim}" for dim in range(len(spec.shape)))
                values.append(self._input(spec.shape, dtype, place, declared))
            else:
                values.append(self._input(spec.shape, dtype, place, spec.symbolic_shape))
        return values

    def _input(self, shape: Any, dtype: DType, feed: Place | Array, declared: tuple[int | str, ...] = ()) -> Value:
        value, suffix = Value(f"x{len(self.inputs)}", shape, dtype), "_" * (len(self.cases) - 1)
        declared = tuple(n + suffix if isinstance(n, str) else n for n in declared)  # each case has its own symbols
        self.inputs.append(Input(value, declared or shape, feed))
        return _varying(value, [dim for dim, extent in enumerate(declared) if isinstance(extent, str)])


def read_by(case: Case) -> list[int]:
    """The positions of the tensors that a call reads."""
    has_destination = len(case.dataflow.inputs) > len(case.inputs)
    return [position for position, role in enumerate(case._roles) if role.is_read or has_destination]


def known_inputs(case: Case, spelling: str) -> dict[int, Array]:
    """The data that goes into the model itself, by position."""
    known = constants_of(case)
    if spelling == SHORT and not case._sizes:  # at other sizes there are other indices
        for position in case._operands.listed:
            spec = case._tensors[position]
            if position < len(case.inputs):
                known[position] = converted(case._operands.values(position), case._type_of(spec)).reshape(spec.shape)
    return known


def _varying(value: Value, dims: Sequence[int]) -> Value:
    shape = (Extent("shape", value.name, dim) if dim in dims else n for dim, n in enumerate(value.shape))
    return value._replace(shape=tuple(shape))
