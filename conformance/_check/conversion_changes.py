"""Named ways in which a conversion can differ from the contract. Rows may accept some; diagnosis knows them all."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tensor_conformance._basics.dtypes import TYPES, Array, ElementType
from tensor_conformance._check.call import Call
from tensor_conformance._check.overflow import saturated
from tensor_conformance._check.rounding import (
    Rounding,
    Way,
    away_from_zero,
    results_by,
    ties_away,
    to_nearest_even,
    toward_zero,
)
from tensor_conformance._check.value_changes import DETOURS, excused
from tensor_conformance._model.properties import converted_types
from tensor_conformance.ops._links import links_of
from tensor_conformance.ops.convert import converted

# Any result for a value that a dtype has no room for. No row can accept this, but a known failure may name it.
OUT_OF_RANGE = "out_of_range"
_STAGING = ("float32", "float16", "bfloat16")  # the floats that hardware has conversions from and to
_CONTRACT = Rounding()
_TRUNCATION = Rounding(toward_zero, keeps_finite=True)
# By relaxation: the words for it, and the ways that it accepts. The narrower ones come first.
_RELAXATIONS: dict[str, tuple[str, Sequence[Way]]] = {
    "subnormals": ("its subnormal flushed to zero", [Rounding(flushes_to=zero) for zero in ("signed zero", "zero")]),
    "saturation": ("its value clamped to the range of the new dtype", [Rounding(overflow=saturated)]),
    "double_rounding": (
        "double rounding, first to a wider float",
        [Rounding(first_to=TYPES[name]) for name in _STAGING],
    ),
    "ties_away": ("its tie rounded away from zero", [Rounding(ties_away)]),
    "truncation": ("its value truncated toward zero", [_TRUNCATION]),
    "either_neighbour": ("its value rounded to the other neighbour", [_TRUNCATION, Rounding(away_from_zero)]),
    "nearest_integer": (
        "its fraction rounded, not dropped",
        [Rounding(to_integer=to_nearest_even), Rounding(to_integer=ties_away)],
    ),
}
# They differ just where a value overflows.
_MARKING_OVERFLOW = Rounding(overflow=lambda *_: [0]), Rounding(overflow=lambda *_: [1])


def excused_by_rounding(relaxations: Collection[str], call: Call, wrong: Array) -> tuple[Array, list[str]]:
    """Of the output elements that are not the reference's: those that are wrong, and the relaxations that it took."""
    wrong, used = np.asarray(wrong & ~_comes_by_any([_CONTRACT], call)), []
    if OUT_OF_RANGE in relaxations:
        wrong = np.asarray(wrong & ~overflows(call))
    for name in _RELAXATIONS:
        if name in relaxations and wrong.any():
            accepted = wrong & _comes_by_any(_RELAXATIONS[name][1], call, relaxations)
            if accepted.any():
                used.append(name)
                wrong = np.asarray(wrong & ~accepted)
    return wrong, used


def describe_rounding(calls: Sequence[Call]) -> str | None:
    """One way to convert that accounts for the wrong elements of all these calls, as words to follow "with".

    One that accounts for the right elements too comes first. Without one, only some lanes or the tail go wrong.
    """
    right = [_comes_by_any([_CONTRACT], call) for call in calls]
    only_overflows = all((is_right | overflows(call)).all() for call, is_right in zip(calls, right, strict=True))
    fitting = []
    for words, ways in _explanations(converted_types(calls[0].plan.case), with_detours=not only_overflows):
        explained = [_comes_by_any(ways, call) for call in calls]
        if all(mask.all() for mask in explained):
            return words
        if all((mask | is_right).all() for mask, is_right in zip(explained, right, strict=True)):
            fitting.append(words)
    if only_overflows:
        fitting.append("a wrong result for a value that is out of range or not finite")
    return next(iter(fitting), None)


def _explanations(conversions: Sequence[ElementType], *, with_detours: bool) -> Iterator[tuple[str, Sequence[Way]]]:
    for middle in (element for element in conversions if element is not conversions[-1]):
        yield f"the conversion to {middle.name} left out", [partial(_skipping, middle=middle)]
    for name, (words, ways) in _RELAXATIONS.items():
        yield f"{words} (the relaxation {name!r})", ways
    if with_detours:
        for name in (*DETOURS, "bfloat16"):
            yield f"its value converted to {name} on the way", [partial(_through, middle=TYPES[name])]


def _through(x: Array, to: ElementType, middle: ElementType) -> list[Array]:
    return [converted(converted(x, middle), to)]


def _skipping(x: Array, to: ElementType, middle: ElementType) -> list[Array]:
    return [x if to is middle else converted(x, to)]


def overflows(call: Call) -> Array:
    """Where an output element comes from a value that one of the dtypes has no room for."""
    first, second = (_results(way, call)[0] for way in _MARKING_OVERFLOW)
    return np.asarray(first != second)


def _comes_by_any(ways: Sequence[Way], call: Call, relaxations: Collection[str] = ()) -> Array:
    """Where the output is what one of these ways would have made it."""
    if call.plan.margins.saturates:
        ways = [replace(way, overflow=saturated) if isinstance(way, Rounding) else way for way in ways]
    output = call.plan.outputs[0]
    actual, accepted = output.bits(call.memory), ["nan_payload", *relaxations]
    masks = [excused(accepted, result, actual, output.type)[0] for way in ways for result in _results(way, call)]
    return np.asarray(np.any(masks, axis=0))


def _results(way: Way, call: Call) -> list[Array]:
    op, bits_of = call.plan.case.op, call.plan.outputs[0].type.bits_of
    x = call.plan.inputs[0].bits(call.before).view(call.plan.case.dtype)
    if call.has_special_values or not isinstance(way, Rounding):
        return list(map(bits_of, results_by(way, op, x)))
    # Positions need no rounding, and are too many to take one by one. That leaves the pad values of a chain.
    expected = call.expected[0]
    if not any(link.value_fields for link in links_of(op)):
        return [expected]
    zeros = np.zeros_like(x)
    is_constant = bits_of(op.reference([zeros])[0]) == expected
    return [np.where(is_constant, bits_of(result), expected) for result in results_by(way, op, zeros)]
