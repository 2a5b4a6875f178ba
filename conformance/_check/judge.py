"""Runs passes of one step, and turns the damage that they do into a fault."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from tensor_conformance._basics.errors import abridged
from tensor_conformance._check.call import Call
from tensor_conformance._check.caller import Caller, Failed
from tensor_conformance._check.check import inspect, inspect_abandoned
from tensor_conformance._check.control import hold_against_control
from tensor_conformance._check.effects import with_effect
from tensor_conformance._check.evidence import Evidence
from tensor_conformance._check.explain import explain
from tensor_conformance._check.invalid_call import exposed
from tensor_conformance._check.outcome import Fault, symptom
from tensor_conformance._check.second_look import (
    Invoke,
    depends_on_padding,
    may_equal_poison,
    really_unwritten,
    stays_unwritten_apart,
)
from tensor_conformance._model.backend import Unsupported

_LONGEST_REASON = 300  # reports list many of them


class TimeIsUp(Exception):
    pass


@dataclass
class Judge:
    """`stop` and `explained` are as in `Trial.run`."""

    caller: Caller
    relax: Collection[str]
    stop: float
    explained: bool

    def require_time(self) -> None:
        if time.monotonic() > self.stop:
            raise TimeIsUp

    def run_pass(self, evidence: Evidence, call: Call, invoke: Invoke) -> None:
        try:
            invoke(call)
        except (Unsupported, MemoryError, Failed):
            evidence.add(call, inspect_abandoned(call))
            raise
        if call.is_right and not evidence.unwritten:
            return
        if not call.plan.has_result:
            evidence.add(call, inspect_abandoned(call))
            evidence.note_exposed(exposed(call))
            return
        damage = inspect(call, self.relax)
        if damage.wrong and self.caller.hooks.control:
            hold_against_control(self.caller.hooks.control, call, damage, self.caller.mode)
        evidence.add(call, damage)

    def fault_in(self, passes: Callable[[], None], evidence: Evidence, invoke: Invoke) -> Fault | None:
        """Damage counts whatever ended the passes. Without any, that goes on to the caller."""
        notes: list[str] = []
        try:
            passes()
        except Failed as failed:
            if evidence and failed.fault.kind == "not_refused":
                raise Failed(replace(failed.fault, details=(f"it also {evidence.fault().message}",))) from None
            if not (evidence and failed.fault.is_among(self.caller.ignoring)):
                raise
        except (Unsupported, MemoryError, TimeIsUp) as obstacle:
            if not evidence:
                raise
            if isinstance(obstacle, Unsupported):
                notes.append(f"the backend went on to decline the case: {reason_for(obstacle)}")
        if not evidence:
            return None
        fault = self._fault(evidence, invoke)
        if symptom(fault.kind) in self.caller.ignoring:  # as a second look has shown
            return None
        return replace(fault, details=(*fault.details, *notes))

    def _fault(self, evidence: Evidence, invoke: Invoke) -> Fault:
        fault = evidence.fault()
        with suppress(Failed, Unsupported, MemoryError):  # a second look that goes wrong leaves the first
            if fault.kind == "unwritten" and may_equal_poison(evidence.plan):
                evidence.unwritten = really_unwritten(evidence, invoke)
                fault = evidence.fault() if evidence else replace(fault, kind="wrong_value")
            is_in_our_memory = not self.caller.hooks.unchecked and not self.caller.taken <= {"copy"}
            if fault.kind == "unwritten" and is_in_our_memory and not stays_unwritten_apart(evidence, invoke):
                evidence.unwritten = {}
                fault = evidence.fault() if evidence else replace(fault, kind="wrong_value")
            # The two kinds are one symptom, so telling them apart can wait for the report.
            if self.explained and fault.kind == "wrong_value" and depends_on_padding(evidence, invoke):
                fault = replace(fault, kind="bad_padding", message=f"{fault.message}, and depend on input padding")
        try:
            if evidence.plan.case.broken:  # no element has a place that it should have come from
                return fault
            fault = with_effect(evidence, fault)
            return explain(evidence, fault) if self.explained else fault
        except MemoryError:
            return replace(fault, details=("there is not enough memory to say more",))


def reason_for(obstacle: Exception) -> str:
    return abridged(str(obstacle), _LONGEST_REASON) or "no reason given"
