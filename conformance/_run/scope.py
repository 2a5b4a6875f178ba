"""How far a run reached: which claims of the rows it met, and which kinds of case it looked at."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tensor_conformance._check.device_passes import UNSEEN
from tensor_conformance._check.outcome import READS, TOO_LARGE, Outcome
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._model.programs import is_another_size
from tensor_conformance._model.properties import has_empty_tensor, has_raw_arguments, writes_something
from tensor_conformance._model.staging import Setting
from tensor_conformance._model.supports import ALIASING
from tensor_conformance._run.jobs import OPENING, Generated
from tensor_conformance._run.obligations import Obligations
from tensor_conformance.layouts import Strided
from tensor_conformance.ops._roles import Index
from tensor_conformance.strategies import _claims as claims
from tensor_conformance.strategies._claims import SYMBOLIC_SHAPES, Claim, Feature, features_in
from tensor_conformance.strategies._sweep.sweep import Bound

# So many of a claim's cases, all declined, show that the backend lacks it. Fewer may be bad luck.
TELLING_DECLINES = 10
# Why a case did not run, or did not meet a claim.
DECLINED = "declined: "  # then the backend's own words
HELD_BACK = "a known "  # then its kinds and its reason
NO_MEMORY = "this machine has too little memory"
# Claims for which a case must get a further pass: what is not looked at without that, and the reason.
_MET_BY_A_PASS = {
    claims.OVERREAD: (READS, "its reads cannot be checked, as they are not in memory that the suite can protect"),
    claims.CUDA_GRAPHS: (UNSEEN[Setting.REPLAY], "only a kernel_test or a TorchBackend on a CUDA device is captured"),
}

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
    invalid: set[tuple[str, int]] = field(default_factory=set)  # the op and the digest of each invalid case that passed
    swept: dict[str, Bound] = field(default_factory=dict)  # the latest, by its op and variant

    def update(self, other: "Scope") -> None:
        self.owed |= other.owed
        self.binding |= other.binding
        self.met |= other.met
        self.missed += other.missed
        self.seen |= other.seen
        self.unchecked |= other.unchecked
        self.ranks |= other.ranks
        self.swept |= other.swept
        self.invalid |= other.invalid
        self.most_elements = max(self.most_elements, other.most_elements)

    def unmet(self) -> dict[Claim, Counter[str]]:
        """Each with the reasons why its cases did not meet it. It has none if there was no such case."""
        reasons = {claim: Counter[str]() for claim in self.owed}
        for claim, reason in self.missed:
            reasons.setdefault(claim, Counter())[reason] += 1
        return {claim: reasons[claim] for claim in sorted(reasons.keys() - self.met)}


class Tally:
    """Enters each case that a process runs in the scope of its job. A claim costs time only until it is met."""

    def __init__(self, obligations: Obligations) -> None:
        self._obligations, self._misses = obligations, Counter[Claim]()
        self._unmet: defaultdict[str, dict[Feature, list[Claim]]] = defaultdict(dict)  # by op, and "" for any
        for claim in obligations.claims:
            self._unmet[claim.op].setdefault(claim.feature, []).append(claim)

    def begin(self, job: Generated, scope: Scope) -> None:
        if job.part == OPENING:
            scope.owed.update(self._obligations.of((job.op, job.kind)))
            scope.binding.update(filter(self._obligations.is_binding, scope.owed))

    def note(self, case: Case, outcome: Outcome, scope: Scope, earlier: Steps = ()) -> None:
        """A case that failed here is a known failure, and one that is excluded was held back by one.

        `earlier` has the steps of its sequence that passed before it.
        """
        op, has_run = case.op.name, outcome.status in ("passed", "failed")
        if outcome.status == "no_memory" and case._is_past_32_bits:
            scope.unchecked.add(f"some tensors past 32 bits ({why_too_large(outcome.reason)})")
        if has_run and has_empty_tensor(case):
            scope.seen.add((op, EMPTY))
        if not writes_something(case._valid):
            return
        features = features_in(case)
        if case._sizes and outcome.status == "passed" and not is_another_size(case, filter(writes_something, earlier)):
            features.remove(Feature(SYMBOLIC_SHAPES))
        if has_run and not case.broken:
            scope.seen.update([(op, feature) for feature in features & OF_NOTE])
            # A signature settles its ranks, and without an index it has nothing that could be negative.
            is_stated, has_index = case.op._names_its_operands, any(isinstance(role, Index) for role in case._roles)
            if (op, RAW_ARGUMENTS) not in scope.seen and (has_raw_arguments(case) or (is_stated and not has_index)):
                scope.seen.add((op, RAW_ARGUMENTS))
            if not is_stated:
                scope.ranks.update([len(spec.shape) for spec in case._data_tensors])
            scope.most_elements = max(scope.most_elements, largest_tensor(case))
        for claim in self._claims_on(case, features):
            if not (reason := _why_not_met(claim, outcome)):
                scope.met.add(claim)
                self._unmet[claim.op][claim.feature].remove(claim)
            elif self._misses[claim] < TELLING_DECLINES:
                self._misses[claim] += 1
                scope.missed.append((claim, reason))

    def _claims_on(self, case: Case, features: set[Feature]) -> list[Claim]:
        """The unmet claims that the case is for."""
        tables = self._unmet[case.op.name], self._unmet[""]
        claims = [claim for table in tables for feature in features.intersection(table) for claim in table[feature]]
        if not claims:
            return []
        rows = {number for number in {claim.row for claim in claims} if self._obligations.rows[number].admits(case)}
        return [claim for claim in claims if claim.row in rows]


def why_too_large(reason: str) -> str:
    """In words that all such cases share."""
    return reason if reason in TOO_LARGE else NO_MEMORY


def _why_not_met(claim: Claim, outcome: Outcome) -> str:
    if outcome.status == "unsupported":
        return DECLINED + outcome.reason
    if outcome.status == "no_memory":
        return why_too_large(outcome.reason)
    unseen, reason = _MET_BY_A_PASS.get(claim.feature.keyword, ("", ""))
    return reason if unseen in outcome.unchecked else ""
