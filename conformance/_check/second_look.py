"""Repeats a failing call with one thing changed, to settle which kind of failure it is."""

from collections.abc import Callable
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import Array, ElementType, resized_bits
from tensor_conformance._check.call import Call
from tensor_conformance._check.check import untouched
from tensor_conformance._check.evidence import Evidence
from tensor_conformance._check.plan import Plan

Invoke = Callable[[Call], None]

_APART = 3  # times the usual alignment, which lengthens the guards; an odd number, as strides are often powers of two


def may_equal_poison(plan: Plan) -> bool:
    """Whether a wrong element can do so in every pass that shows it: any bool, or a value that is converted wrongly."""
    made = [region.type for region in plan.outputs]
    return plan.converts or any(element.category == "bool" or element != plan.case._type for element in made)


def really_unwritten(evidence: Evidence, invoke: Invoke) -> dict[int, Array]:
    """An element that is merely unwritten comes out right if it starts out right."""
    if evidence.plan.case.outputs[0].same_as is not None:
        return {}  # the output cannot be changed without the input, so there is no telling
    call = Call(evidence.plan, evidence.first["wrong_value"][0].number)
    outputs = evidence.plan.outputs
    for region, expected in zip(outputs, call.expected, strict=True):
        region.store(call.memory, expected)
    invoke(call)
    masks = {i: mask & (outputs[i].bits(call.memory) == call.expected[i]) for i, mask in evidence.unwritten.items()}
    return {index: np.asarray(mask) for index, mask in masks.items() if mask.any()}


def stays_unwritten_apart(evidence: Evidence, invoke: Invoke) -> bool:
    """Whether any element does with the tensors further apart.

    A read far past an input may land on the very output element that it is for, which then seems never written.
    """
    plan = evidence.plan
    if evidence.first["wrong_value"][0].number or plan.case._is_past_32_bits:
        return True  # another plan has other passes, and vast views lie apart already
    call = Call(Plan(plan.case, plan.step, plan.margins._replace(least_alignment=_APART * plan.margins.alignment)), 0)
    invoke(call)
    return any((mask & untouched(call, index)).any() for index, mask in evidence.unwritten.items())


def depends_on_padding(evidence: Evidence, invoke: Invoke) -> bool:
    """Whether every wrong element changes when nothing but the inputs' padding does."""
    plan = evidence.plan
    poisoned = [r for r in plan.data_inputs if not r.spec.layout.has_gaps and not r.spec.layout.pads_with_zeros]
    padded = [r for r in poisoned if r.last - r.first > prod(r.spec.shape)]
    if not padded:
        return False
    failed, damage = evidence.first["wrong_value"]

    def stay_the_same(change: Callable[[Array, ElementType], Array]) -> Array:
        again = failed.again()
        for region in padded:
            region.storage(again.memory)[...] = change(region.storage(again.memory), region.type)
            region.write(again.memory, region.read(again.before))
        invoke(again)
        same = (
            (plan.outputs[index].read(again.memory) == plan.outputs[index].read(failed.memory))[wrong]
            for index, wrong in damage.wrong.items()
        )
        return np.concatenate(list(same))

    def inverted(bits: Array, element: ElementType) -> Array:
        own = resized_bits(bits, element.raw)
        return resized_bits((element.parts(own) ^ element.part.all_ones).view(own.dtype)[..., 0], bits.dtype)

    independent = stay_the_same(inverted)
    if independent.all():  # unless the kernel only counts on zeros there
        independent = stay_the_same(lambda bits, _: np.zeros_like(bits))
    # The last call is the control: a backend that answers differently every time proves nothing.
    return not independent.any() and bool(stay_the_same(lambda bits, _: bits).all())
