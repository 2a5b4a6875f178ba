"""Enters each case that a process runs in the scope of its job."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from tensor_conformance._check.outcome import READS, Outcome
from tensor_conformance._model.case import Case
from tensor_conformance._run.jobs import OPENING, Generated
from tensor_conformance._run.result import NO_MEMORY, Result
from tensor_conformance._run.scope import DECLINED, EMPTY, OF_NOTE, RAW_ARGUMENTS, TELLING_DECLINES
from tensor_conformance._run.work import Work
from tensor_conformance.strategies._claims import OVERREAD, Claim, Feature, features_in

_READS_UNSEEN = "its reads cannot be checked, as they are not in memory that the suite can protect"


class Tally:
    """A claim costs time only until it is met."""

    def __init__(self, work: Work) -> None:
        self._work, self._misses = work, Counter[Claim]()
        self._unmet: defaultdict[tuple[str, Feature], list[Claim]] = defaultdict(list)
        for claim in work.obligations.claims:
            self._unmet[claim.op, claim.feature].append(claim)

    def begin(self, job: Generated, result: Result) -> None:
        owed = self._work.obligations.of((job.op, job.kind)) if job.part == OPENING else []
        result.scope.owed.update(owed)
        result.scope.binding.update(filter(self._work.obligations.is_binding, owed))

    def note(self, case: Case, outcome: Outcome, result: Result) -> None:
        """A case that failed here is a known failure, and one that is excluded was held back by one."""
        op, has_run, scope = case.op.name, outcome.status in ("passed", "failed"), result.scope
        scope.unchecked.update(outcome.unchecked)
        if has_run and case._is_empty():
            scope.seen.add((op, EMPTY))
        if not case._writes():
            return
        features = features_in(case)
        if has_run:
            scope.seen.update((op, feature) for feature in features if feature in OF_NOTE)
            scope.seen.update([(op, RAW_ARGUMENTS)] if case._has_raw_arguments() else [])
            scope.ranks.update(len(spec.shape) for spec in case._data_tensors)
            scope.most_elements = max(scope.most_elements, case._elements())
        for claim in self._claims_on(case, features):
            if not (reason := _why_not_met(claim, outcome)):
                scope.met.add(claim)
                self._unmet[claim.op, claim.feature].remove(claim)
            elif self._misses[claim] < TELLING_DECLINES:
                self._misses[claim] += 1
                scope.missed.append((claim, reason))

    def _claims_on(self, case: Case, features: Iterable[Feature]) -> list[Claim]:
        keys = ((op, feature) for feature in features for op in (case.op.name, ""))
        claims = [claim for key in keys for claim in self._unmet.get(key, ())]
        rows = {number for number in {claim.row for claim in claims} if self._work.is_in_row(case, number)}
        return [claim for claim in claims if claim.row in rows]


def _why_not_met(claim: Claim, outcome: Outcome) -> str:
    if outcome.status == "unsupported":
        return DECLINED + outcome.reason
    if outcome.status == "no_memory":
        return NO_MEMORY
    return _READS_UNSEEN if claim.feature.keyword == OVERREAD and READS in outcome.unchecked else ""
