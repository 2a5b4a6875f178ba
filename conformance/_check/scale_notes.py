"""Says which scale would explain a wrong element. Over the passes, each has a series of values that no other has."""

from collections.abc import Sequence

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.call import Call, reference_on
from tensor_conformance._check.places import element
from tensor_conformance._check.plan import Region
from tensor_conformance.ops._roles import POWERS_OF_TWO


def scale_note(calls: Sequence[Call], output: int, index: Shape) -> str:
    plan = calls[0].plan
    calls = [call for call in calls if not call.is_special]
    for scales in (region for region in plan.read if region.role.values == POWERS_OF_TWO and calls):
        is_right, is_used = np.ones((2, *scales.spec.shape), bool)
        for call in calls:
            given = _given_by_each(call, scales, output, index)
            is_right &= given == call.expected[output][index]
            is_used &= given == plan.outputs[output].bits(call.memory)[index]
        if is_right.sum() == is_used.sum() == 1 and (is_right != is_used).any():
            right, used = (element(scales.name, tuple(np.argwhere(mask)[0])) for mask in (is_right, is_used))
            return f"has the scale {used} in place of {right}"
    return ""


def _given_by_each(call: Call, scales: Region, output: int, index: Shape) -> Array:
    """For each scale, the bits that the element would have if all had its value. There are only a few values."""
    plan, held = call.plan, scales.bits(call.before)
    given = np.zeros(held.shape, plan.outputs[output].type.raw)
    for bits in np.unique(held):
        arrays = [np.full_like(held, bits) if region is scales else region.bits(call.before) for region in plan.read]
        arrays = [array.view(region.type.dtype) for array, region in zip(arrays, plan.read, strict=True)]
        given[held == bits] = plan.outputs[output].type.bits_of(reference_on(plan.case, arrays)[output].values)[index]
    return given
