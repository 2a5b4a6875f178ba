"""One bug, as the reports show it."""

from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from tensor_conformance._case import Case, Steps
from tensor_conformance._diagnosis.condition import Condition
from tensor_conformance._diagnosis.trigger import Trigger
from tensor_conformance._engine.outcome import Fault, symptom
from tensor_conformance._traits import traits_of

# `accept` pins this many cases at most. A longer list would bury the settings, and holds for one seed only.
MOST_PINNED = 50


@dataclass
class Failure:
    fault: Fault
    steps: Steps  # the smallest case or sequence; none for a failure at shutdown
    trigger: Trigger = field(default_factory=lambda: Trigger(Condition(), ""))
    notes: tuple[str, ...] = ()
    found_by: str = ""  # the item
    found_after: int = 0  # how many cases of its op had run in that process, itself included
    file: Path | None = None
    met: list[Case] = field(default_factory=list)  # the first cases of the run that had it: enough to tell too many
    id: str = field(default_factory=lambda: uuid4().hex)  # stays while the trigger is refined

    def meet(self, case: Case) -> None:
        if len(self.met) <= MOST_PINNED and case not in self.met:
            self.met.append(case)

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
        if not self.steps or not other.steps:
            return False
        return self.trigger.when.holds(traits_of(other.steps)) and other.trigger.when.holds(traits_of(self.steps))


def symptom_of(fault: Fault) -> str:
    """Failures with different symptoms are different bugs. Errors differ by their exception's type."""
    return f"error {fault.message.partition(':')[0]}" if fault.kind == "error" else symptom(fault.kind)
