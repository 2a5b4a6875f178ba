"""The cases that a diagnosis has run, and what came of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from tensor_conformance._check.outcome import FATAL, Fault
from tensor_conformance._diagnose.symptom import Symptom
from tensor_conformance._diagnose.traits import CaseTraits, all_traits
from tensor_conformance._model.case import Steps
from tensor_conformance._model.supports import Supports

# In a case with one of these, an element from the wrong place may well be the right one.
_MOVE_LITTLE, _REPEAT_ELEMENTS = ("plain_copy", "one_element"), ("overlapping", "repeats_index")
_HIDE_A_MISPLACEMENT = (*_MOVE_LITTLE, *_REPEAT_ELEMENTS)


@dataclass(frozen=True)
class Failed:
    steps: Steps
    traits: CaseTraits
    fault: Fault
    symptom: Symptom

    @classmethod
    def of(cls, steps: Steps, fault: Fault) -> Self:
        return cls(steps, all_traits(steps), fault, Symptom.of(fault))

    @property
    def spares_the_worker(self) -> bool:
        """Otherwise each case like it needs a new one, and what was compiled ahead is lost."""
        return len(self.steps) == 1 and self.fault.kind not in FATAL


@dataclass
class Logbook:
    """Of one op. All its bugs learn from the same cases."""

    dtypes: list[str]  # that the op is declared for
    kinds: list[str]  # of layout, likewise
    failures: list[Failed] = field(default_factory=list)
    passes: dict[Steps, CaseTraits] = field(default_factory=dict)
    tried: set[Steps] = field(default_factory=set)

    @classmethod
    def for_op(cls, op: str, rows: Sequence[Supports]) -> Self:
        rows = [row for row in rows if op in row._op_types]
        dtypes, kinds = (
            {name for row in rows for name in row.dtypes},
            {x.kind for row in rows for x in row._layouts_of(op)},
        )
        return cls(sorted(dtypes), sorted(kinds))

    def add(self, steps: Steps, fault: Fault | None) -> None:
        if steps in self.tried:
            return
        self.tried.add(steps)
        if fault:
            self.failures.append(Failed.of(steps, fault))
        else:
            self.passes[steps] = all_traits(steps)

    def telling_passes(self, witness: Failed) -> dict[Steps, CaseTraits]:
        """Those that could have shown its fault."""
        kind = witness.symptom.kind
        return {steps: traits for steps, traits in self.passes.items() if could_show(traits, witness.traits, kind)}

    def passes_with_repeats(self, witness: Failed) -> Iterator[CaseTraits]:
        """Those that only their repeated elements keep from being telling."""
        for traits in self.passes.values():
            is_telling = could_show(traits, witness.traits, witness.symptom.kind)
            if not is_telling and not any(traits[trait] for trait in ("moves_nothing", *_MOVE_LITTLE)):
                yield traits


def kernel_of(traits: CaseTraits) -> tuple[object, ...]:
    """What most backends choose their code by."""
    return tuple(traits.get(name) for name in ("dtype", "rank", "layout"))


def of_the_worst_kernel(failures: Sequence[Failed], passes: Iterable[CaseTraits]) -> list[Failed]:
    """Of the kernel that has failed most often and never passed, which may have a bug of its own."""
    passed = set(map(kernel_of, passes))
    counts = Counter(kernel for failed in failures if (kernel := kernel_of(failed.traits)) not in passed)
    worst = max(counts, key=counts.__getitem__, default=None)
    return [failed for failed in failures if kernel_of(failed.traits) == worst]


def least_like(known: Sequence[Failed], failures: Sequence[Failed]) -> Failed | None:
    """By the traits that are facts or names, since numbers differ between any two cases."""

    def differences(failed: Failed, other: Failed) -> int:
        return sum(type(value) is not int and other.traits.get(name) != value for name, value in failed.traits.items())

    singles = (failed for failed in failures if failed.spares_the_worker)
    return max(singles, key=lambda failed: min(differences(failed, other) for other in known), default=None)


def could_show(traits: CaseTraits, witness: CaseTraits, kind: str) -> bool:
    """Whether it says anything that a case passes, of a fault of this kind that the witness shows."""
    blinds = ("moves_nothing", *(_HIDE_A_MISPLACEMENT if kind == "wrong_value" else ()))
    return not any(traits.get(trait) and not witness.get(trait) for trait in blinds)
