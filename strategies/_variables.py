"""A case as a set of variables: its sizes, arguments, dtypes, layouts, values and knobs.

Twinning, repairing, fuzzing, shrinking and explaining all set these, with `assign`, and differ only in which they set
and to what. A variable is an address, so it serves for each step of a sequence too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from tensor_conformance._basics.fields import Shape, fields_of
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.case import Case, shares_a_dtype
from tensor_conformance._model.operands import allowed_dtypes, free_dims
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Layout, Strided
from tensor_conformance.ops import Op
from tensor_conformance.ops._base import lead_position

_FEW_INPUTS = 4  # the further ones of a long list are like these


class Kind(Enum):
    SHAPE = auto()  # of an input
    EXTENT = auto()  # of one input, or of all that have the lead's rank
    ARGUMENT = auto()  # a field of the op, or one entry of it. A signature's sizes and choices are such fields.
    DTYPE = auto()  # of one operand, or the case's
    LAYOUT = auto()
    STRIDE = auto()
    OFFSET = auto()
    ALLOCATION = auto()
    VALUES = auto()
    ALIAS = auto()  # the input that an operand is the same as, or None
    KNOB = auto()
    CONSTANT = auto()  # whether an input is one
    SYMBOL = auto()  # whether a dim of an input is one


class Variable(NamedTuple):
    kind: Kind
    operand: int | None = None  # its position among the inputs and then the outputs
    place: int | None = None  # a dim, or a position in a field
    field: str = ""


def extent(dim: int, operand: int | None = None) -> Variable:
    return Variable(Kind.EXTENT, operand, dim)


def argument(field: str, index: int | None = None) -> Variable:
    return Variable(Kind.ARGUMENT, None, index, field)


def symbol(dim: int, operand: int) -> Variable:
    return Variable(Kind.SYMBOL, operand, dim)


def of(operand: int, kind: Kind) -> Variable:
    return Variable(kind, operand)


DTYPE = Variable(Kind.DTYPE)

Changes = Mapping[Variable, Any]


def value_of(case: Case, variable: Variable) -> Any:
    kind, operand, index, field = variable
    if kind is Kind.ARGUMENT:
        return value_in(case.op, variable)
    if kind is Kind.KNOB:
        return dict(case.knobs)[field]
    if operand is None and kind is Kind.DTYPE:
        return case._type.name
    spec = case._lead if operand is None else case._tensors[operand]
    match kind:
        case Kind.EXTENT:
            return spec.shape[index or 0]
        case Kind.STRIDE:
            return (strides_of(spec.shape, spec.layout) or ())[index or 0]
        case Kind.OFFSET:
            return spec.layout.offset if isinstance(spec.layout, Strided) else 0
        case Kind.DTYPE:
            return case._type_of(spec).name
        case Kind.CONSTANT:
            return spec.constant
        case Kind.SYMBOL:
            return isinstance(spec.symbolic_shape[index or 0], str)
        case Kind.VALUES:
            return case._operands.values(operand or 0)
    return {Kind.SHAPE: spec.shape, Kind.LAYOUT: spec.layout, Kind.ALLOCATION: spec.allocated}.get(kind, spec.same_as)


def value_in(op: Op, variable: Variable) -> Any:
    """Of an argument."""
    value = fields_of(op)[variable.field]
    if variable.place is not None and (value := value[variable.place]) is None:
        raise LookupError(f"this op omits that entry of {variable.field}")
    return value


def integer_arguments(op: Op) -> list[Variable]:
    """Each integer among the op's fields that may be any of a range."""
    found = []
    for field, value in fields_of(op).items():
        if field in op._options or field in op.value_fields or field in op._derived_fields:
            continue
        if isinstance(value, tuple):
            found += [argument(field, index) for index, entry in enumerate(value) if type(entry) is int]
        elif type(value) is int:
            found.append(argument(field))
    return found


def extents(case: Case) -> list[Variable]:
    """Of the inputs: along each dim for all together, and then for each by itself. A signature has sizes instead."""
    if case.op._names_its_operands:
        return []
    together = [extent(dim) for dim in range(len(case._lead.shape))]
    alone = [extent(dim, number) for number, spec in enumerate(case.inputs) for dim in range(len(spec.shape))]
    return together + alone if len(case.inputs) > 1 else together


def arguments_along(op: Op, dim: int) -> list[Variable]:
    """The integers that the op has for one dim, which is counted from the end."""
    lists = {field: getattr(op, field) for field in op.per_dim_fields}
    return [argument(field, dim) for field, values in lists.items() if -dim <= len(values) and type(values[dim]) is int]


def along(case: Case, position: int, dim: int) -> Variable | None:
    """The one that is the extent of that dim of an input, if any is."""
    role = case._roles[position]
    if role.shape is None:
        return extent(dim, position)
    name, index = role.dim_at(dim, len(case._tensors[position].shape))
    return argument(name, index) if name.isidentifier() else None


def strides(case: Case) -> list[Variable]:
    """The offset and the free strides of each view."""
    found = []
    for position, (role, spec) in enumerate(case._operands.each()):
        if isinstance(spec.layout, Strided) and spec.same_as is None:
            free = free_dims(case.op, role) or [True] * len(spec.shape)
            found += [Variable(Kind.STRIDE, position, dim) for dim, is_free in enumerate(free) if is_free]
            found.append(of(position, Kind.OFFSET))
    return found


def options(case: Case, rows: Sequence[Supports]) -> dict[Variable, list[Any]]:
    """The variables that have one of a few values, with those that any of the rows allows, in their order."""
    found: dict[Variable, list[Any]] = {}
    for row in rows:
        for variable, values in _options_in(case, row):
            known = found.setdefault(variable, [])
            known += [value for value in values if repr(value) not in map(repr, known)]
    return {variable: values for variable, values in found.items() if len(values) > 1}


def _options_in(case: Case, row: Supports) -> Iterator[tuple[Variable, Sequence[Any]]]:
    if shares_a_dtype(type(case.op)):
        yield DTYPE, row.dtypes
    yield from declared_options(case).items()
    for field, value in fields_of(case.op).items():
        if isinstance(value, str) and value == case.op.form_name():
            yield argument(field), case.op.forms_in(row)
    for position, role in enumerate(case._roles):
        if role.is_indexing:
            yield of(position, Kind.DTYPE), row.index_dtypes
        elif role.has_another_dtype:
            yield (
                of(position, Kind.DTYPE),
                [name for name in allowed_dtypes(case.op, role) if name in row._result_dtypes],
            )
    for name, _ in case.knobs:
        yield Variable(Kind.KNOB, field=name), row.knobs.get(name, ())
    for position, spec in enumerate(case.inputs[:_FEW_INPUTS]):
        if row.constants:
            yield of(position, Kind.CONSTANT), (False, True)
        if row.symbolic_shapes and position == 0:
            yield from ((symbol(dim, position), (False, True)) for dim in range(len(spec.shape)))


def declared_options(case: Case) -> dict[Variable, Sequence[Any]]:
    """Those that the op itself lists, the plainest first."""
    found = {argument(field): values for field, values in case.op._options.items()}
    for position, role in enumerate(case._roles):
        if isinstance(role.dtype, tuple):
            found[of(position, Kind.DTYPE)] = role.dtype
    return found


# Changes that several policies make.


def shaped(shapes: Iterable[Shape]) -> Changes:
    return {of(position, Kind.SHAPE): shape for position, shape in enumerate(shapes)}


def capped(case: Case, most: int) -> Changes:
    if case.op._names_its_operands:
        return {size: min(value_of(case, size), most) for size in integer_arguments(case.op)}
    return shaped(tuple(min(length, most) for length in shape) for shape in case._shapes)


def laid_out(layouts: Iterable[Layout]) -> Changes:
    return {of(position, Kind.LAYOUT): layout for position, layout in enumerate(layouts)}


def all_in(case: Case, layout: Layout) -> Changes:
    return laid_out([layout] * len(case._tensors))


def allocated(shapes: Iterable[Shape]) -> Changes:
    return {of(position, Kind.ALLOCATION): shape for position, shape in enumerate(shapes)}


def static(case: Case) -> Changes:
    """Each tensor is allocated at its own shape."""
    return allocated(spec.shape for spec in case._tensors)


def marks(case: Case) -> list[Variable]:
    """Those that make inputs constants and dims symbols, where they do."""
    found = [of(position, Kind.CONSTANT) for position, spec in enumerate(case.inputs) if spec.constant]
    return found + [symbol(dim, at) for at, x in enumerate(case.inputs) for dim, name in enumerate(x.symbols) if name]


def unmarked(case: Case) -> Changes:
    """No input is a constant, and no dim a symbol."""
    return dict.fromkeys(marks(case), False)


def unaliased(case: Case) -> Changes:
    return {of(position, Kind.ALIAS): None for position in range(len(case._tensors))}


def spellings(case: Case, variable: Variable) -> list[str]:
    """How an expression names it, the usual way first."""
    kind, operand, index, field = variable
    if kind in (Kind.ARGUMENT, Kind.KNOB):
        whole, count = field, 0 if index is None else len(getattr(case.op, field))
    elif variable == DTYPE:
        return ["dtype", "itemsize"]
    elif kind is Kind.LAYOUT:
        return [f"{case._roles[operand or 0].name}.{word}" for word in ("layout", "strides", "contiguous")]
    else:
        position = lead_position(case.op) if operand is None else operand
        attribute = {Kind.EXTENT: "shape", Kind.STRIDE: "strides", Kind.SYMBOL: "symbolic"}.get(kind, kind.name.lower())
        whole, count = f"{case._roles[position].name}.{attribute}", len(case._tensors[position].shape)
    return [whole] if index is None else [f"{whole}[{index % count}]", f"{whole}[{index % count - count}]"]
