"""Tells what a kernel did to values from what the platform under it does to them, by a control that only copies."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from tensor_conformance._basics.dtypes import Array, ElementType, resized_bits
from tensor_conformance._check.call import Call
from tensor_conformance._check.check import Damage
from tensor_conformance._check.float_mode import FloatMode
from tensor_conformance._check.value_changes import RELAXABLE, excused, special_changes
from tensor_conformance._model.backend import Control


def hold_against_control(copy: Callable[[Array], Control | None], call: Call, damage: Damage, mode: FloatMode) -> None:
    """Notes in `damage` which of its wrong elements the control gets wrong in the same way.

    A change that a relaxation names is one that platforms may make, so the author has to avoid it or accept it, and
    the element stays wrong. Any other is a fault of the platform's, and no evidence against the kernel.
    """
    for index, wrong in list(damage.wrong.items()):
        if not call.plan.outputs[index].type.is_float:
            continue
        region, right = call.plan.outputs[index], call.memory.copy()
        element, expected, actual = region.type, call.expected[index][wrong], region.bits(call.memory)[wrong]
        region.store(right, call.expected[index])
        values, control = resized_bits(region.storage(right), element.raw).view(element.dtype), None
        # A control that cannot run clears nobody, and must not cost the failure.
        with suppress(Exception), mode.swapped_in():
            control = copy(values)
        if control is None:
            continue
        region.storage(right)[...] = resized_bits(element.bits_of(control.values), right.dtype)
        is_alike = region.bits(right)[wrong] == actual
        is_allowed = excused(RELAXABLE, expected, actual, element)[0]
        if (allowed := is_alike & is_allowed).any():
            names = special_changes(expected[allowed], actual[allowed], element)
            advice = f"{control.advice}, or declare relax={names}"
            if ours := np.count_nonzero(~is_alike):
                what = f"changes {allowed.sum():,} of the wrong elements"
                advice += f". The kernel is at fault for the other {ours:,}"
            else:
                what = "does this"
            damage.platform_note = f"{control.platform} {what} itself {control.way}: {advice}"
        if (faulty := is_alike & ~is_allowed).any():
            change = _in_words(expected[faulty], actual[faulty], element)
            damage.platform_fault = f"{control.platform} itself {change} {control.way}"
            left = np.array(wrong)
            left[wrong] = ~faulty
            damage.wrong[index] = left
            if not left.any():
                del damage.wrong[index]


def _in_words(expected: Array, actual: Array, element: ElementType) -> str:
    """The same for all cases with this change, so that reports count them together."""
    changes = dict.fromkeys(zip(_classes(expected, element), _classes(actual, element), strict=True))
    words = (f"changes {old}" if old == new else f"turns {old} into {new}" for old, new in changes)
    return " and ".join(sorted(words))


def _classes(bits: Array, element: ElementType) -> Iterator[str]:
    values = bits.view(element.dtype)
    for is_nan, is_infinite in zip(np.isnan(values), np.isinf(values), strict=True):
        yield "NaN" if is_nan else "infinity" if is_infinite else "finite values"
