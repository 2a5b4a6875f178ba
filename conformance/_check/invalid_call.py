"""A call that breaks a rule of its op. Its inputs and guards must stay as they are, whatever else its row asks."""

from collections.abc import Iterator

import numpy as np

from tensor_conformance._basics.dtypes import Array, resized_bits
from tensor_conformance._check.call import Call
from tensor_conformance._check.plan import Plan
from tensor_conformance._model.case import Case

_TELLING_BITS = 32, 64  # a narrower value is in a guard by chance


class CallWithoutResult(Call):
    """There is no reference for it, so its outputs may be left holding anything."""

    def _prepare(self) -> None:
        plan = self.plan
        self.before, self.left = self._filled(), [None] * len(plan.outputs)
        for region in plan.zero_padded:
            self.before[region.padding(plan.slots)] = plan.widest.as_raw(0)
        self.given = self.wanted = self._as_bytes(self.before)

    @property
    def expected(self) -> list[Array]:
        return [region.bits(self.memory) for region in self.plan.outputs]

    def _allow_what_is_open(self) -> None:
        pass


def exposed(call: Call) -> Array | None:
    """The slots in the inputs' guards whose values have reached an output."""
    plan = call.plan
    if plan.data.position_passes > 1 or call.is_special:  # slots may then share a value
        return None
    slots = np.concatenate([np.empty(0, np.intp), *_guard_slots_in_outputs(plan, call)])
    return slots if slots.size else None


def _guard_slots_in_outputs(plan: Plan, call: Call) -> Iterator[Array]:
    for output in (output for output in plan.outputs if output.type.bits in _TELLING_BITS):
        after = output.bits(call.memory)
        written = after[(after != output.bits(call.before)) & (after != 0)]
        for source in plan.data_inputs:
            data = plan.data.sources.get(source.name)
            if data and not data.alphabet and source.type is output.type:
                guards = np.r_[source.start : source.first, source.last : source.end]
                yield guards[np.isin(resized_bits(call.before[guards], source.type.raw), written)]


def not_refused_in_words(case: Case) -> str:
    return f"it ran a call that is invalid ({case._sent.op._objection})"
