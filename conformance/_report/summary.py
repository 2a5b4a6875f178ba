"""Gathers the results of a run, from however many processes."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from tensor_conformance._diagnosis.failure import Failure
from tensor_conformance._diagnosis.shrink import size
from tensor_conformance._dtypes import Array
from tensor_conformance._suite.options import Options
from tensor_conformance._suite.result import STATUSES, UNSUPPORTED, About, Cell, Result
from tensor_conformance.strategies._covering import Pair

CONFORMS, DOES_NOT_CONFORM, COULD_NOT_JUDGE = 0, 1, 2


class BackendSummary:
    def __init__(self, about: About) -> None:
        self.about = about
        self.found: dict[str, Failure] = {}  # as the processes found them; `failures` has each bug once
        self.stale: list[str] = []
        self.problems: list[str] = []
        self.not_tested: Counter[tuple[str, str]] = Counter()
        self.cut_short: defaultdict[str, list[str]] = defaultdict(list)  # jobs, by reason
        self.known: Counter[str] = Counter()
        self.paths: Counter[str] = Counter()
        self.relaxed: Counter[str] = Counter()
        self.possible: defaultdict[str, set[Pair]] = defaultdict(set)  # by op
        self.covered: defaultdict[str, set[Pair]] = defaultdict(set)
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self.case_seconds: list[float] = []
        self._digests: defaultdict[tuple[Cell, str], array[int]] = defaultdict(lambda: array("Q"))
        self._stage_digests: defaultdict[str, array[int]] = defaultdict(lambda: array("Q"))

    def add(self, result: Result) -> None:
        for key, failure in result.failures.items():
            failure.file = failure.file or (self.found[key].file if key in self.found else None)
            self.found[key] = failure
        self.stale += result.stale
        self.problems += [problem for problem in result.problems if problem not in self.problems]
        self.not_tested += result.not_tested
        self.known += result.known
        self.paths += result.paths
        self.relaxed += result.relaxed
        self.case_seconds += result.case_seconds[: 100 - len(self.case_seconds)]
        if result.cut_short:
            self.cut_short[result.cut_short].append(result.job)
        if result.op:
            self.possible[result.op] |= result.possible
            self.covered[result.op] |= result.covered
        if result.executed:
            self.stage_seconds[result.stage] += result.seconds
        for (cell, status), digests in result.digests.items():
            self._digests[cell, status] += digests
            if status != UNSUPPORTED:
                self._stage_digests[result.stage] += digests

    @property
    def failures(self) -> list[Failure]:
        """Each bug once. Of the forms in which processes found it: the one that is saved, or else the smallest."""
        distinct: list[Failure] = []
        for failure in sorted(self.found.values(), key=lambda f: (f.file is None, size(f.steps))):
            if not any(failure.is_same_bug(other) for other in distinct):
                distinct.append(failure)
        return [failure for failure in self.found.values() if any(failure is other for other in distinct)]

    def cells(self) -> dict[Cell, Counter[str]]:
        """Distinct cases, by status."""
        cells: dict[Cell, Counter[str]] = {}
        for cell in dict.fromkeys(cell for cell, _ in self._digests):
            counted: set[int] = set()
            cells[cell] = Counter()
            for status in STATUSES:
                new = set(self._digests.get((cell, status), ())) - counted
                cells[cell][status] = len(new)
                counted |= new
        return cells

    def counts(self) -> dict[str, int]:
        total = sum(self.cells().values(), Counter[str]())
        return {status: total[status] for status in ("passed", "failed", "unsupported", "known")}

    def stage_cases(self) -> dict[str, int]:
        return {stage: len(_distinct(digests)) for stage, digests in self._stage_digests.items()}

    def executed_digests(self) -> Array:
        return _distinct(sum(self._stage_digests.values(), array("Q")))

    def gaps(self) -> list[tuple[str, Pair]]:
        return [(op, pair) for op, pairs in self.possible.items() for pair in sorted(pairs - self.covered[op])]

    def reasons_not_judged(self) -> list[str]:
        return [f"backend {self.about.label} executed no case"] if self.is_idle else self.problems

    @property
    def is_idle(self) -> bool:
        return not (self.problems or self.about.unavailable or self._stage_digests or self.stale or self.found)

    @property
    def status(self) -> int:
        if self.found or self.stale:
            return DOES_NOT_CONFORM
        return COULD_NOT_JUDGE if self.reasons_not_judged() or self.about.unavailable else CONFORMS


@dataclass
class Summary:
    options: Options
    backends: dict[str, BackendSummary] = field(default_factory=dict)
    seconds: float = 0
    interrupted: bool = False
    is_replay: bool = False

    def add(self, result: Result) -> BackendSummary:
        key = result.about.target
        if key not in self.backends:
            self.backends[key] = BackendSummary(result.about)
        self.backends[key].add(result)
        return self.backends[key]

    @property
    def status(self) -> int:
        """A failure is a verdict, whatever else could not be judged."""
        # A backend that nobody asked for may be absent, or may have none of the cases that were.
        excused = [b for b in self.backends.values() if b.about.optional and (b.about.unavailable or b.is_idle)]
        statuses = {backend.status for backend in self.backends.values() if backend not in excused}
        if DOES_NOT_CONFORM in statuses:
            return DOES_NOT_CONFORM
        return CONFORMS if statuses == {CONFORMS} and not self.interrupted else COULD_NOT_JUDGE

    @property
    def verdict(self) -> str:
        verdict = ("conforms", "does not conform", "could not judge")[self.status]
        return f"{verdict} (interrupted, so this report is partial)" if self.interrupted else verdict


def _distinct(digests: "array[int]") -> Array:
    return np.unique(np.frombuffer(digests, np.uint64))
