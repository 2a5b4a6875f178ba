"""How far a run reached: which claims of the rows it met, and which kinds of case it looked at."""

from collections import Counter
from dataclasses import dataclass, field

from tensor_conformance._model.supports import ALIASING
from tensor_conformance.layouts import Strided
from tensor_conformance.strategies import _claims as claims
from tensor_conformance.strategies._claims import Claim, Feature

# So many of a claim's cases, all declined, show that the backend lacks it. Fewer may be bad luck.
TELLING_DECLINES = 10
DECLINED = "declined: "
EMPTY, RAW_ARGUMENTS = Feature("empty"), Feature("raw_arguments")
# Those whose absence the verdict names.
VIEWS, BACKWARDS = Feature(claims.LAYOUTS, Strided.kind), Feature(claims.NEGATIVE_STRIDES)
PAST_32_BITS = Feature(claims.PAST_32_BITS)
SHARING = [Feature(claims.ALIASING, kind) for kind in ALIASING]
OF_NOTE = {claims.ANY_CASE, VIEWS, BACKWARDS, PAST_32_BITS, *SHARING}


@dataclass
class Scope:
    owed: set[Claim] = field(default_factory=set)  # by the jobs that began
    binding: set[Claim] = field(default_factory=set)  # those of them that no filter or default excuses
    met: set[Claim] = field(default_factory=set)  # by a case that passed or is a known failure
    missed: list[tuple[Claim, str]] = field(default_factory=list)  # the first cases that did not meet one, and why
    # Of the cases that ran: their features, each with its op, and the checks that could not be made on some.
    seen: set[tuple[str, Feature]] = field(default_factory=set)
    unchecked: set[str] = field(default_factory=set)
    ranks: set[int] = field(default_factory=set)
    most_elements: int = 0

    def update(self, other: "Scope") -> None:
        self.owed |= other.owed
        self.binding |= other.binding
        self.met |= other.met
        self.missed += other.missed
        self.seen |= other.seen
        self.unchecked |= other.unchecked
        self.ranks |= other.ranks
        self.most_elements = max(self.most_elements, other.most_elements)

    def unmet(self) -> dict[Claim, Counter[str]]:
        """Each with the reasons why its cases did not meet it. It has none if there was no such case."""
        reasons = {claim: Counter[str]() for claim in self.owed}
        for claim, reason in self.missed:
            reasons.setdefault(claim, Counter())[reason] += 1
        return {claim: reasons[claim] for claim in sorted(reasons.keys() - self.met)}
