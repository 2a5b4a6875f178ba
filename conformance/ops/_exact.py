"""The numbers on which a graph that computes or converts has just one right result, however its nodes are fused.

They are whole, and so small that no value, and no part of a sum or a product, leaves the whole numbers of any dtype.
"""

from collections.abc import Sequence
from functools import cache
from math import copysign, inf

import numpy as np

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.dtypes import TYPES, ElementType
from tensor_conformance._basics.fields import refuse
from tensor_conformance.ops._arithmetic import Arithmetic
from tensor_conformance.ops._base import Op, may_convert, may_retype
from tensor_conformance.ops._dataflow import Node, values_through
from tensor_conformance.ops._links import Composite, roles_of
from tensor_conformance.ops._roles import WHOLE
from tensor_conformance.ops.convert import converted

_LIMIT = 1 << 24  # float32 holds all whole numbers up to here, and wider dtypes are not asked for more
_MAGNITUDES = (1000, 250, 120, 60, 30, 15, 11, 7, 5, 4, 3, 2)  # of an input: the first that is safe is taken


def only_moves(op: Op) -> bool:
    return not op._computes and not may_retype(type(op))


@cached
def whole_numbers(graph: Composite, element: ElementType) -> range:
    """For the inputs, in a case of this type. Raises `ValueError` where not even two numbers would do."""
    types = graph._types_of_values(element)
    arithmetic = [(node.op, types[node.outputs[0]]) for node in graph.nodes if isinstance(node.op, Arithmetic)]
    for op, own in arithmetic:
        if own.category in ("bool", "complex"):
            refuse("nodes", f"{op.name} takes integers and floats, not {own.name}")
    roles = graph._roles(len(graph.input_dtypes), len(graph.outputs))[: len(graph.input_dtypes)]

    def bounds(most: int) -> list[float]:
        return values_through(graph.nodes, [most if role.values == WHOLE else inf for role in roles], _bounds_after)

    held = [_whole_numbers_in(own) for own, bound in zip(types, bounds(1), strict=True) if bound < inf]
    least, limit = max((numbers[0] for numbers in held), default=0), min((n[-1] for n in held), default=_LIMIT)
    if not arithmetic and least == 0 and limit == 1:
        return range(2)
    for most in _MAGNITUDES:
        if max(filter(np.isfinite, bounds(most)), default=0) <= limit:
            is_signed = least <= -limit and all(op.takes_negative_numbers for op, _ in arithmetic)
            return range(-most if is_signed else 1, most + 1)
    refuse("nodes", f"no data would keep them exact, where a dtype's whole numbers end at {limit}")


def _bounds_after(node: Node, bounds: Sequence[float]) -> list[float]:
    """On the magnitudes of its outputs. There is none where they need not be whole, as after a `quantize`."""
    op = node.op
    data = [bound for bound, role in zip(bounds, roles_of(node), strict=False) if role.takes_any_data]
    if only_moves(op):
        constants = [_whole(op, field) for field in op.value_fields if getattr(op, field) is not None]
        return [max([*data, *constants])] * len(node.outputs)
    if inf in data:
        refuse("nodes", f"{op.name} gets values that need not be whole numbers")
    if isinstance(op, Arithmetic):
        return [op.bound(data)]
    return [data[0] if may_convert(type(op)) else inf] * len(node.outputs)


def _whole(op: Op, field: str) -> float:
    value = complex(getattr(op, field))
    if value.imag or not value.real.is_integer() or copysign(1, value.real) < 0:
        refuse(field, f"in a graph that computes or converts, it must be 0, 1, 2 and so on, not {getattr(op, field)!r}")
    return value.real


@cache
def _whole_numbers_in(element: ElementType) -> range:
    """The run of them that it holds, on both sides of 1."""
    if element.category in ("bool", "integer"):
        held = range(2) if element.category == "bool" else element.integers
        return range(max(held[0], -_LIMIT), min(held[-1], _LIMIT) + 1)
    part = element.part
    most = min(
        2 << part.mantissa_bits, int(converted(np.array(part.from_bits(part.largest)), TYPES["float64"])), _LIMIT
    )
    return range(-most if part.zeros else 1, most + 1)
