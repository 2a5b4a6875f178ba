"""What one job came to. One stream of these feeds every report."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._host.worker.target import Target
from tensor_conformance._model.case import Case
from tensor_conformance._run.jobs import FUZZ, Generated
from tensor_conformance._run.scope import Scope
from tensor_conformance.strategies._covering import Pair

# A case that comes up twice counts once, under the first of these that it had.
FAILED, KNOWN, PASSED, UNSUPPORTED = STATUSES = ("failed", "known", "passed", "unsupported")
OUT_OF_TIME = "out of time (--time)"
NO_MEMORY = "this machine has too little memory"


class Cell(NamedTuple):
    op: str
    layout: str  # the kind of the first input's
    dtype: str

    @classmethod
    def of(cls, case: Case) -> Self:
        return cls(case.op.name, case.inputs[0].layout.kind, case._type.name)


class Relaxation(NamedTuple):
    """What one row relaxes."""

    names: tuple[str, ...]
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]


@dataclass(frozen=True)
class About:
    """The backend that a result is for."""

    target: str  # as `--backend` takes it
    name: str
    label: str  # the name with its options
    options: dict[str, object] = field(default_factory=dict)
    optional: bool = False
    device: str = ""
    unavailable: str | None = None
    rows: tuple[int, ...] = ()  # a checksum of the keywords of each
    ops: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    relaxations: tuple[Relaxation, ...] = ()
    # What is declared and not filtered out: the kinds of layout for each op, and the dtypes.
    wanted: dict[str, tuple[str, ...]] = field(default_factory=dict)
    wanted_dtypes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    expected_cases: int = 0  # roughly, in the whole run

    @classmethod
    def of(cls, target: Target) -> Self:
        """As much as is known before it is opened."""
        name = target.reference.rpartition(":")[2]
        return cls(str(target), name, str(target), dict(target.options), target.optional)


@dataclass(frozen=True)
class Selection:
    """The jobs that a backend is to run. It comes before their results, so that a missing one is noticed."""

    about: About
    jobs: tuple[str, ...]
    is_whole: bool  # pytest has left none of the agenda out
    table: str | None  # as in `Agenda`


class Fuzzed(NamedTuple):
    """The folder of a search, and how many cases it had at the start and has now."""

    folder: Path
    resumed: int
    kept: int


@dataclass
class Result:
    """A job that is resumed has several, and a search has one for each round."""

    about: About
    job: str
    stage: str
    generated: Generated | None = None  # the job, if it is one that generates cases which the backend declares
    digests: dict[tuple[Cell, str], "array[int]"] = field(default_factory=dict)  # by cell and status
    wrote_cells: set[Cell] = field(default_factory=set)  # in which a case passed that writes an element
    failures: dict[str, Failure] = field(default_factory=dict)  # by id
    revised: dict[str, Failure] = field(default_factory=dict)  # those of other jobs whose triggers have changed
    stale: list[str] = field(default_factory=list)  # known failures to remove
    refuted: set[int] = field(default_factory=set)  # proposed known failures that a passing case has disproved
    problems: list[str] = field(default_factory=list)  # why the backend could not be judged
    not_tested: Counter[tuple[str, str]] = field(default_factory=Counter)  # cases, by op and reason
    held_back: Counter[str] = field(default_factory=Counter)  # of those, by op: the known crashes and hangs
    cut_short: str | None = None  # why the rest of the job did not run
    known: Counter[str] = field(default_factory=Counter)  # cases, by reason
    paths: Counter[str] = field(default_factory=Counter)
    relaxed: Counter[str] = field(default_factory=Counter)
    possible: defaultdict[str, set[Pair]] = field(default_factory=lambda: defaultdict(set))  # by op
    covered: defaultdict[str, set[Pair]] = field(default_factory=lambda: defaultdict(set))
    refused: defaultdict[str, set[Pair]] = field(default_factory=lambda: defaultdict(set))  # as in `Covering`
    scope: Scope = field(default_factory=Scope)
    fuzzed: Fuzzed | None = None
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0
    case_seconds: list[float] = field(default_factory=list)  # of the first few cases

    @property
    def has_generated_cases(self) -> bool:
        return bool(self.generated) or self.stage == FUZZ

    def add(self, case: Case, status: str) -> None:
        self.digests.setdefault((Cell.of(case), status), array("Q")).append(case._digest)

    def withdraw(self, failure: Failure) -> None:
        """Takes back the latest failure, which has turned out to say nothing about the kernels."""
        del self.failures[failure.id]
        key = Cell.of(failure.steps[-1]), FAILED
        self.digests[key].pop()
        if not self.digests[key]:
            del self.digests[key]

    def count(self, *statuses: str) -> int:
        return sum(len(digests) for (_, status), digests in self.digests.items() if status in statuses)

    @property
    def executed(self) -> int:
        return self.count(FAILED, KNOWN, PASSED)
