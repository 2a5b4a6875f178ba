"""An op is a line of links, each applied to the result of the one before. Most ops are their own one link."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, TypeVar, cast

from tensor_conformance._basics.dtypes import DType
from tensor_conformance._basics.fields import Shape, refuse
from tensor_conformance.ops import _pad_value
from tensor_conformance.ops._base import Op, may_convert
from tensor_conformance.ops._signatures.declaration import presence
from tensor_conformance.ops._steered import written_fields

AnyOp = TypeVar("AnyOp", bound=Op)

LINK_SEPARATOR = " > "


@dataclass(frozen=True, eq=False)
class Composite(Op):
    """An op whose links are other ops."""

    ops: tuple[Op, ...]


def links_of(op: Op) -> tuple[Op, ...]:
    return op.ops if isinstance(op, Composite) else (op,)


def with_links(op: AnyOp, links: Sequence[Op]) -> AnyOp:
    """The op itself, if they are its own."""
    if not isinstance(op, Composite):
        return cast("AnyOp", links[0])
    is_same = all(new is old for new, old in zip(links, op.ops, strict=True))
    return op if is_same else replace(op, ops=tuple(links))


def shapes_along(op: Op, shape: Shape) -> list[Shape]:
    """Of the first input of each link."""
    return list(accumulate(links_of(op)[:-1], shape_after, initial=shape))


def dtypes_along(op: Op, dtype: DType) -> list[DType]:
    """Before each link, and after the last."""
    dtypes = [dtype]
    for link in links_of(op):
        dtypes.append(link.result_dtype(dtypes[-1]))
    return dtypes


def shape_after(shape: Shape, op: Op) -> Shape:
    try:
        outputs = op.output_shapes([shape])
    except ValueError as error:
        refuse("ops", f"{op_in_words(op)} does not fit {list(shape)}, its input in the chain: {error}")
    if len(outputs) != 1:
        refuse("ops", f"in a chain, {op.name} must have one output, not {len(outputs)}")
    return outputs[0]


def is_conversion(op_type: type[Op]) -> bool:
    """Whether it is a link that changes the dtype, and moves nothing. Its forms are the dtypes that it gives."""
    return may_convert(op_type) and not issubclass(op_type, Composite)


def takes_edits(op: Op) -> bool:
    """Whether kernels must handle it still, after its arguments or its inputs' shapes were edited."""
    return all(link.takes_any_arguments for link in links_of(op))


def key_of(op: Op) -> tuple[Any, ...]:
    """Part of a case's digest, and so the same in every release."""
    if isinstance(op, Composite):
        return op.name, *map(key_of, op.ops)
    fields = written_fields(op).items()
    return op.name, *[_pad_value.identity(value) if field in op.value_fields else value for field, value in fields]


def op_in_words(op: Op) -> str:
    if isinstance(op, Composite):
        return f"{op.name}({LINK_SEPARATOR.join(map(op_in_words, op.ops))})"
    flags = {presence(role) for role in op._declared_roles() if role.optional}  # the operands themselves show these
    shown = [
        f"{field}={list(value) if isinstance(value, tuple) else value}"
        for field, value in written_fields(op).items()
        if field not in flags and (value is not None or field in op._options)
    ]
    return f"{op.name}({', '.join(shown)})"
