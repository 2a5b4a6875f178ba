"""One bug, as the reports show it."""

from dataclasses import dataclass, field
from pathlib import Path

from tensor_conformance._case import Steps
from tensor_conformance._diagnosis.condition import Condition
from tensor_conformance._diagnosis.trigger import Trigger
from tensor_conformance._engine.outcome import Fault, symptom
from tensor_conformance._traits import traits_of


@dataclass
class Failure:
    fault: Fault
    steps: Steps  # the smallest case or sequence; none for a failure at shutdown
    trigger: Trigger = field(default_factory=lambda: Trigger(Condition(), ""))
    notes: tuple[str, ...] = ()
    found_by: str = ""  # the item
    found_after: int = 0  # how many cases of its op had run in that process, itself included
    file: Path | None = None

    @property
    def op(self) -> str:
        return self.steps[-1].op.name if self.steps else ""

    @property
    def symptom(self) -> str:
        return symptom_of(self.fault)

    def is_same_bug(self, other: "Failure") -> bool:
        """For failures that two processes found on their own."""
        if (self.op, self.symptom) != (other.op, other.symptom):
            return False
        if self.steps == other.steps or self.fault.kind == "flaky":
            return True
        return self.trigger.when.holds(traits_of(other.steps)) and other.trigger.when.holds(traits_of(self.steps))


def symptom_of(fault: Fault) -> str:
    """Failures with different symptoms are different bugs. Errors differ by their exception's type."""
    return f"error {fault.message.partition(':')[0]}" if fault.kind == "error" else symptom(fault.kind)
