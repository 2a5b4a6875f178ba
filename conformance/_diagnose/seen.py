"""A case or a sequence that has run, with what a diagnosis asks of it."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Self

from tensor_conformance._basics.caching import cached_property
from tensor_conformance._check.outcome import Fault
from tensor_conformance._diagnose.history import history_traits
from tensor_conformance._diagnose.symptom import Symptom
from tensor_conformance._model.case import Steps
from tensor_conformance._model.names import CaseNames
from tensor_conformance._model.properties import moves_nothing

_REMEMBERED = 16  # each bug and each known failure asks about the case in hand
_MOVES_NOTHING = "moves nothing"


@lru_cache(_REMEMBERED)
def names_of(steps: Steps) -> CaseNames:
    """Those of the last step, and those that relate it to the steps before."""
    names = CaseNames(steps[-1])
    for name, value in {"earlier_steps": len(steps) - 1, **history_traits(steps)}.items():
        names.setdefault(name, value)
    return names


@dataclass(frozen=True, eq=False)
class Seen:
    steps: Steps

    @cached_property
    def names(self) -> CaseNames:
        return names_of(self.steps)

    @property
    def kernel(self) -> tuple[str, int, str]:
        """What most backends choose their code by."""
        case = self.steps[-1]
        return case._type.name, len(case._lead.shape), case._lead.layout.kind

    def could_show(self, witness: "Seen", kind: str) -> bool:
        """Whether it says anything that this passes, of a fault of this kind that the witness shows."""
        blinds = self._blinds - witness._blinds
        return not blinds if kind == "wrong_value" else _MOVES_NOTHING not in blinds

    def moves_nothing_unlike(self, witness: "Seen") -> bool:
        return _MOVES_NOTHING in self._blinds - witness._blinds

    @cached_property
    def _blinds(self) -> set[str]:
        """In a case with one of these, an element from the wrong place may well be the right one."""
        case, described = self.steps[-1], self.names.described
        if case.broken:  # a check is missing or not, whatever the data
            return {_MOVES_NOTHING}
        blinds = {
            _MOVES_NOTHING: moves_nothing(case),
            "one element": 1 in (sum(map(prod, case._shapes)), sum(case._written_counts)),
            "plain copy": described.get("plain_copy"),
            "repeated elements": any(self.names[role.name]["overlapping"] for role in case._roles),
            "repeated indices": described.get("repeats_index")
            or (case._index and _repeats(self.names["in1"]["values"])),
        }
        return {name for name, is_so in blinds.items() if is_so}


@dataclass(frozen=True, eq=False)
class Failed(Seen):
    fault: Fault
    symptom: Symptom

    @classmethod
    def of(cls, steps: Steps, fault: Fault) -> Self:
        return cls(steps, fault, Symptom.of(fault))

    @property
    def spares_the_worker(self) -> bool:
        """Otherwise each case like it needs a new one, and what was compiled ahead is lost."""
        return len(self.steps) == 1 and not self.fault.ends_the_worker


def _repeats(indices: tuple[int, ...]) -> bool:
    return len(set(indices)) < len(indices)
