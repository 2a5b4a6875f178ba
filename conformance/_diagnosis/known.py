"""A failure that a team has decided to live with for now."""

from dataclasses import dataclass

from tensor_conformance._case import Steps
from tensor_conformance._diagnosis.condition import Condition
from tensor_conformance._engine.outcome import symptom


@dataclass(frozen=True)
class Known:
    backend: str
    kind: str
    reason: str
    when: Condition
    witness: Steps  # its last step names the op
    origin: str = ""
    number: int = 0

    @property
    def op(self) -> str:
        return self.witness[-1].op.name

    def has_kind(self, kind: str) -> bool:
        return symptom(kind) == symptom(self.kind)
