"""What one job came to. One stream of these feeds every report."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tensor_conformance._case import Case
from tensor_conformance._diagnosis.failure import Failure
from tensor_conformance._dtypes import NAMES
from tensor_conformance.strategies._covering import Pair

# A case that comes up twice counts once, under the first of these that it had.
FAILED, KNOWN, PASSED, UNSUPPORTED = STATUSES = ("failed", "known", "passed", "unsupported")


class Cell(NamedTuple):
    op: str
    layout: str  # the kind of the first input's
    dtype: str


@dataclass(frozen=True)
class About:
    """The backend that a result is for."""

    target: str  # as `--backend` takes it
    name: str
    label: str  # the name with its options
    options: dict[str, object] = field(default_factory=dict)
    device: str = ""
    unavailable: str | None = None
    optional: bool = False
    ops: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    relaxations: tuple[str, ...] = ()  # in words
    expected_cases: int = 0  # roughly, in the whole run


@dataclass
class Result:
    about: About
    job: str
    stage: str
    digests: dict[tuple[Cell, str], "array[int]"] = field(default_factory=dict)  # by cell and status
    failures: dict[str, Failure] = field(default_factory=dict)  # by an id that stays while a trigger is refined
    stale: list[str] = field(default_factory=list)  # known failures to remove
    problems: list[str] = field(default_factory=list)  # why the backend could not be judged
    not_tested: Counter[tuple[str, str]] = field(default_factory=Counter)  # cases, by op and reason
    cut_short: str | None = None  # why the rest of the job did not run
    known: Counter[str] = field(default_factory=Counter)  # cases, by reason
    paths: Counter[str] = field(default_factory=Counter)
    relaxed: Counter[str] = field(default_factory=Counter)
    op: str = ""  # of the two sets of pairs
    possible: set[Pair] = field(default_factory=set)
    covered: set[Pair] = field(default_factory=set)
    seconds: float = 0
    case_seconds: list[float] = field(default_factory=list)  # of the first few cases

    def add(self, case: Case, status: str) -> None:
        cell = Cell(case.op.name, case.inputs[0].layout.kind, NAMES[case.dtype])
        self.digests.setdefault((cell, status), array("Q")).append(case._digest())

    def count(self, *statuses: str) -> int:
        return sum(len(digests) for (_, status), digests in self.digests.items() if status in statuses)

    @property
    def executed(self) -> int:
        return self.count(FAILED, KNOWN, PASSED)
