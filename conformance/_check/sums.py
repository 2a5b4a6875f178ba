"""Says which elements a graph's arithmetic should have combined into a wrong one, and which it has."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from tensor_conformance._basics.dtypes import Array, resized_bits
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.call import Call
from tensor_conformance._check.places import Places, sources_through
from tensor_conformance._check.plan import Region
from tensor_conformance.ops import Node
from tensor_conformance.ops._arithmetic import Arithmetic
from tensor_conformance.ops._links import roles_of
from tensor_conformance.ops._roles import WHOLE

_MOST_TERMS = 6  # that are worth reading
_MOST_SLOTS = 1 << 18  # each of which is tried in the place of each term
_BITS_BEYOND_CHANCE = 8  # beyond those that tell the slots apart
_ANY = -1  # a term that stands for each slot in turn


class Sum(NamedTuple):
    """Or a product, or a maximum. A term that is a number is a slot."""

    op: Arithmetic
    terms: "Sequence[Sum | int]"


def sum_in_words(places: Places, calls: Sequence[Call], output: int, index: Shape) -> tuple[str, str]:
    """What the element should be, and what it is if one term was misread. Each is empty where it cannot be said."""
    plan = places.plan
    whole = _traced(places, plan.case.dataflow.outputs[output], index) if plan.slots <= _MOST_SLOTS else None
    if not isinstance(whole, Sum) or len(slots := list(_slots_in(whole))) > _MOST_TERMS:
        return "", ""
    wanted, region = _in_words(places, whole), plan.outputs[output]
    if len(calls) * plan.data.whole_bits < plan.slots.bit_length() + _BITS_BEYOND_CHANCE:
        return wanted, ""
    held = np.full((plan.slots, len(calls)), np.nan)
    for one in (one for one in plan.inputs if one.role.values == WHOLE):
        held[one.start : one.end] = np.transpose([_numbers(one, call.before[one.start : one.end]) for call in calls])
    actual = [_numbers(region, call.memory[places.slot_of(region, index), None])[0] for call in calls]
    found = [
        _with_term(whole, place, int(slot))
        for place in range(len(slots))
        for slot in np.flatnonzero((_value(_with_term(whole, place, _ANY), held) == actual).all(axis=-1))
    ]
    return wanted, _in_words(places, found[0]) if len(found) == 1 else ""


def _traced(places: Places, value: int, index: Shape) -> Sum | int | None:
    """None if it has a term that is no input's element, such as a pad value."""
    flow = places.plan.case.dataflow
    if value in flow.inputs:
        return places.slot_of(places.plan.inputs[value], index)
    node = next(node for node in flow.nodes if value in node.outputs)
    if not isinstance(node.op, Arithmetic):
        source = _moved_from(places, node, value, index)
        return source and _traced(places, *source)
    operands = node.op.operands_of([flow.shapes[number] for number in node.inputs], index)
    terms = [
        _traced(places, node.inputs[at], place)
        for (at, place), _ in zip(operands, range(_MOST_TERMS + 1), strict=False)
    ]
    return None if None in terms else Sum(node.op, [term for term in terms if term is not None])


def _moved_from(places: Places, node: Node, value: int, index: Shape) -> tuple[int, Shape] | None:
    """The node's reference, run on numbers that tell each operand and each place in it."""
    case, count = places.plan.case, len(node.reads)
    shapes = [case.dataflow.shapes[number] for number in node.reads]
    read = [np.asarray(np.arange(prod(shape)).reshape(shape) * count + at) for at, shape in enumerate(shapes)]
    for at, role in enumerate(roles_of(node)[: len(node.inputs)]):
        read[at] = case._operands.values(node.inputs[at]) if role.is_listed else read[at]
    flat, at = divmod(int(sources_through(case.dataflow, node, read)[node.outputs.index(value)][index]), count)
    return (node.reads[at], tuple(map(int, np.unravel_index(flat, shapes[at])))) if flat >= 0 else None


def _slots_in(term: Sum | int) -> Iterator[int]:
    yield from (slot for inner in term.terms for slot in _slots_in(inner)) if isinstance(term, Sum) else [term]


def _with_term(whole: Sum, place: int, slot: int) -> Sum:
    """With another slot at that place among all that it has."""
    slots = iter([slot if at == place else old for at, old in enumerate(_slots_in(whole))])

    def rebuilt(term: Sum) -> Sum:
        return Sum(term.op, [rebuilt(inner) if isinstance(inner, Sum) else next(slots) for inner in term.terms])

    return rebuilt(whole)


def _value(term: Sum | int, held: Array) -> Array:
    """In each pass."""
    if isinstance(term, Sum):
        return np.asarray(reduce(term.op.combines, [_value(inner, held) for inner in term.terms]))
    return held if term == _ANY else held[term]


def _numbers(region: Region, bits: Array) -> Array:
    return resized_bits(bits, region.type.raw).view(region.type.dtype).real.astype(np.float64)


def _in_words(places: Places, term: Sum | int) -> str:
    if not isinstance(term, Sum):
        return places.name(term)
    return f"{term.op.name}({', '.join(_in_words(places, inner) for inner in term.terms)})"
