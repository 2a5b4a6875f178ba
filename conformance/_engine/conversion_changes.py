"""Named ways in which a conversion can differ from the contract. Rows may accept some; diagnosis knows them all."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np

from tensor_conformance._dtypes import TYPES, Array, ElementType
from tensor_conformance._engine.call import Call
from tensor_conformance._engine.rounding import (
    Rounding,
    away_from_zero,
    largest,
    smallest_normal,
    ties_away,
    to_nearest_even,
    toward_zero,
)
from tensor_conformance._engine.value_changes import DETOURS, excused
from tensor_conformance.ops import Convert
from tensor_conformance.ops.convert import converted

Way = Callable[[Array, ElementType], Array]

_STAGING = ("float32", "float16", "bfloat16")  # the floats that hardware has conversions from and to


def _through(x: Array, to: ElementType, middle: ElementType) -> Array:
    return converted(converted(x, middle), to)


def _skipping(x: Array, to: ElementType, middle: ElementType) -> Array:
    return x if to is middle else converted(x, to)


def _rounded_twice(x: Array, to: ElementType, middle: ElementType) -> Array:
    """Only through a float that has every value of `to`, so that the result is still a neighbour."""
    is_finer = to.is_float and middle.mantissa_bits > to.mantissa_bits
    if is_finer and largest(middle) >= largest(to) and smallest_normal(middle) <= smallest_normal(to):
        return _through(x, to, middle)
    return converted(x, to)


_TRUNCATION = Rounding(toward_zero, keeps_finite=True)
# By relaxation: the words for it, and the ways that it accepts. The narrower ones come first.
_RELAXATIONS: dict[str, tuple[str, Sequence[Way]]] = {
    "subnormals": ("its subnormal flushed to zero", [Rounding(flushes_to=-0.0), Rounding(flushes_to=0.0)]),
    "saturation": (
        "its overflow held at the largest finite value",
        [Rounding(keeps_finite=True), Rounding(keeps_finite=True, clamps_infinity=True)],
    ),
    "double_rounding": (
        "double rounding, first to a wider float",
        [partial(_rounded_twice, middle=TYPES[name]) for name in _STAGING],
    ),
    "ties_away": ("its tie rounded away from zero", [Rounding(ties_away)]),
    "truncation": ("its value truncated toward zero", [_TRUNCATION]),
    "either_neighbour": ("its value rounded to the other neighbour", [_TRUNCATION, Rounding(away_from_zero)]),
    "nearest_integer": (
        "its fraction rounded, not dropped",
        [Rounding(to_integer=to_nearest_even), Rounding(to_integer=ties_away)],
    ),
}


def excused_by_rounding(relaxations: Collection[str], call: Call, wrong: Array) -> tuple[Array, list[str]]:
    """The output elements that are still wrong, and the relaxations that it took for the others."""
    used = []
    for name in (name for name in _RELAXATIONS if name in relaxations):
        accepted = wrong & _comes_by_any(_RELAXATIONS[name][1], call, relaxations)
        if accepted.any():
            used.append(name)
            wrong = np.asarray(wrong & ~accepted)
    return wrong, used


def describe_rounding(calls: Sequence[Call]) -> str | None:
    """One way to convert that accounts for the wrong elements of all these calls, as words to follow "with".

    One that accounts for the right elements too comes first. Without one, only some lanes or the tail go wrong.
    """
    right = [_comes_by_any([converted], call) for call in calls]
    fitting = []
    for words, ways in _explanations(calls[0].plan.case._conversions()):
        explained = [_comes_by_any(ways, call) for call in calls]
        if all(mask.all() for mask in explained):
            return words
        if all((mask | is_right).all() for mask, is_right in zip(explained, right, strict=True)):
            fitting.append(words)
    return next(iter(fitting), None)


def _explanations(conversions: Sequence[ElementType]) -> Iterator[tuple[str, Sequence[Way]]]:
    for middle in (element for element in conversions if element is not conversions[-1]):
        yield f"the conversion to {middle.name} left out", [partial(_skipping, middle=middle)]
    for name, (words, ways) in _RELAXATIONS.items():
        yield f"{words} (the relaxation {name!r})", ways
    for name in (*DETOURS, "bfloat16"):
        yield f"its value converted to {name} on the way", [partial(_through, middle=TYPES[name])]


def _comes_by_any(ways: Sequence[Way], call: Call, relaxations: Collection[str] = ()) -> Array:
    """Where the output is what one of these ways would have made it."""
    output = call.plan.outputs[0]
    actual, accepted = output.bits(call.memory), ["nan_payload", *relaxations]
    return np.asarray(np.any([excused(accepted, _result(way, call), actual, output.type)[0] for way in ways], axis=0))


def _result(way: Way, call: Call) -> Array:
    if isinstance(way, Rounding) and not call.is_special:
        return call.expected[0]  # positions need no rounding, and are too many to take one by one
    case = call.plan.case
    x = call.plan.inputs[0].bits(call.before).view(case.dtype)
    for link in case.op._links:
        x = np.asarray(way(x, TYPES[link.to]) if isinstance(link, Convert) else link.reference([x])[0])
    return call.plan.outputs[0].type.bits_of(x)
