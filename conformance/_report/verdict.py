"""The one place where a run gets its status. The command, pytest and every report take it from here."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from tensor_conformance._report.summary import BackendSummary, JobSummary, Summary
from tensor_conformance._report.unmet import Unmet
from tensor_conformance._run.jobs import FUZZ, OPENING
from tensor_conformance._run.result import FAILED, KNOWN, PASSED, UNSUPPORTED, Cell
from tensor_conformance._run.scope import DECLINED, NO_MEMORY
from tensor_conformance.strategies._covering import Pair
from tensor_conformance.strategies._settings import FORM

CONFORMS, DOES_NOT_CONFORM, COULD_NOT_JUDGE = 0, 1, 2
_IN_WORDS = ("conforms", "does not conform", "could not judge")
# To judge an op. One or two cases can pass by luck, and even the quick profile has several dozen.
ENOUGH_PASSES = 10


@dataclass(frozen=True)
class BackendVerdict:
    status: int
    shortfalls: list[str]  # why it could not be judged, besides the problems that its jobs met
    never_ran: dict[str, list[str]] = field(default_factory=dict)  # ops, dtypes, layouts, stages and other claims
    unjudged_ops: list[str] = field(default_factory=list)  # only named: known failures or other shards account for them


@dataclass(frozen=True)
class Verdict:
    status: int
    words: str
    backends: dict[str, BackendVerdict]


def judge(summary: Summary) -> Verdict:
    """A failure is a verdict, whatever else could not be judged."""
    backends = {key: _Judge(backend, summary).verdict() for key, backend in summary.backends.items()}
    statuses = {backends[key].status for key, backend in summary.backends.items() if not is_excused(backend)}
    if DOES_NOT_CONFORM in statuses:
        status = DOES_NOT_CONFORM
    elif statuses == {CONFORMS} and not summary.interrupted and not summary.breakdowns:
        status = CONFORMS
    else:
        status = COULD_NOT_JUDGE
    words = _IN_WORDS[status] + (" (interrupted, so this report is partial)" if summary.interrupted else "")
    if summary.unwritten:
        return Verdict(status or COULD_NOT_JUDGE, f"{words}, but a file could not be written", backends)
    return Verdict(status, words, backends)


def is_excused(backend: BackendSummary) -> bool:
    """A backend that nobody asked for may be absent, or may have none of the cases that were."""
    return backend.about.optional and bool(backend.about.unavailable or backend.is_idle)


@dataclass
class _OpRecord:
    """What a run did with one op."""

    cases: Counter[str] = field(default_factory=Counter)  # by status
    jobs: list[JobSummary] = field(default_factory=list)
    not_tested: Counter[str] = field(default_factory=Counter)  # by reason
    held_back: int = 0  # known crashes and hangs
    wrote: bool = False

    @property
    def admitted(self) -> int:
        return self.cases.total() + self.held_back + self.not_tested[NO_MEMORY]

    @property
    def kinds(self) -> set[str]:
        return {job.generated.kind for job in self.jobs if job.generated}

    @property
    def cut_opening(self) -> str | None:
        """Why its opening cases were not all tried."""
        openings = (job for job in self.jobs if job.generated and job.generated.part == OPENING)
        return next((job.cut_short for job in openings if job.cut_short), None)

    @property
    def missing_passes(self) -> int:
        """A pass counts only once some passing case has written an element."""
        if not self.wrote:
            return max(min(ENOUGH_PASSES, self.admitted - self.cases[PASSED]), 1)
        met_every_case = not any(job.cut_short for job in self.jobs)
        return max((min(ENOUGH_PASSES, self.admitted) if met_every_case else ENOUGH_PASSES) - self.cases[PASSED], 0)

    def lack(self) -> str:
        """Words to follow "declares the op, but"."""
        reasons = self.not_tested + Counter(job.cut_short for job in self.jobs if job.cut_short)
        why = f": {reasons.most_common(1)[0][0].removeprefix(DECLINED)}" if reasons else ""
        if self.cut_opening:
            return f"not all of its opening cases were tried: {self.cut_opening}"
        if not self.cases[PASSED]:
            return f"executed no case of it{why or ': its rows admit no case; see their `where`'}"
        if not self.wrote:
            return f"no case of it that passed writes an element{why}"
        return f"only {self.cases[PASSED]} of its cases passed, where {ENOUGH_PASSES} are needed{why}"


class _Judge:
    def __init__(self, backend: BackendSummary, summary: Summary) -> None:
        self._backend, self._summary, self._options = backend, summary, summary.options
        self._name = f"backend {backend.about.label}"
        self._is_part = bool(self._options.shard) or not backend.is_whole
        self._cells = backend.cells()
        self._unmet = Unmet(backend, is_part=self._is_part, is_replay=summary.is_replay)
        self._ops: defaultdict[str, _OpRecord] = defaultdict(_OpRecord)
        for cell, counts in self._cells.items():
            self._ops[cell.op].cases += counts
        for op, _ in backend.scope.invalid:  # to refuse a call shows nothing about the kernel
            self._ops[op].cases -= Counter([PASSED])
        for job in backend.jobs.values():
            if job.generated:
                self._ops[job.generated.op].jobs.append(job)
        searches = [job for job in backend.jobs.values() if job.stage == FUZZ]
        for record in self._ops.values():  # a search is for every op that has a job
            if record.jobs:
                record.jobs += searches
        for (op, reason), count in backend.not_tested.items():
            self._ops[op].not_tested[reason] += count
        for cell in backend.wrote_cells:
            self._ops[cell.op].wrote = True
        for op, record in self._ops.items():
            record.held_back = backend.held_back[op]

    def verdict(self) -> BackendVerdict:
        backend = self._backend
        if backend.found or backend.stale:
            return BackendVerdict(DOES_NOT_CONFORM, [], self._never_ran())
        if backend.problems or backend.about.unavailable or self._summary.interrupted:
            return BackendVerdict(COULD_NOT_JUDGE, [], self._never_ran())
        if backend.awaited:
            return BackendVerdict(COULD_NOT_JUDGE, [self._missing_jobs()], self._never_ran())
        short = {op: record for op, record in self._ops.items() if self._falls_short(record)}
        named = [op for op, record in short.items() if self._is_accounted_for(op, record)]
        shortfalls = self._lacks({op: record for op, record in short.items() if op not in named})
        shortfalls = shortfalls or self._no_pass() or self._unmet.shortfalls() or self._low_coverage()
        return BackendVerdict(COULD_NOT_JUDGE if shortfalls else CONFORMS, shortfalls, self._never_ran(), named)

    def _missing_jobs(self) -> str:
        return f"{self._name}: {len(self._backend.awaited):,} of its items gave no result, as the run ended early"

    def _falls_short(self, record: _OpRecord) -> bool:
        return bool(record.jobs) and bool(record.cut_opening or record.missing_passes)

    def _is_accounted_for(self, op: str, record: _OpRecord) -> bool:
        if record.cut_opening:
            return False
        if record.cases[KNOWN] + record.held_back >= record.missing_passes:
            return True
        if not record.admitted and not any(job.cut_short for job in record.jobs):
            return self._is_part or bool(self._options.dtype or self._options.layout)
        # With a layout missing, or only a few cases, the other parts may well make up for it.
        return self._is_part and not (self._sees_all_of(op) and record.admitted >= ENOUGH_PASSES)

    def _sees_all_of(self, op: str) -> bool:
        return op in self._ops and self._ops[op].kinds >= set(self._backend.about.wanted[op])

    def _lacks(self, records: dict[str, _OpRecord]) -> list[str]:
        ops_by_lack = defaultdict(list)
        for op, record in records.items():
            ops_by_lack[record.lack()].append(op)
        return [f"{self._name} declares {', '.join(ops)}, but {lack}" for lack, ops in ops_by_lack.items()]

    def _no_pass(self) -> list[str]:
        backend = self._backend
        cases = sum((record.cases for record in self._ops.values()), Counter[str]())
        if cases[PASSED]:
            return []
        if self._options.shard and backend.is_whole and not backend.cut_short():
            sees_everything = not self._summary.is_replay and all(map(self._sees_all_of, backend.about.wanted))
            if not sees_everything:  # the cases that pass may be another shard's
                return []
        if cases[KNOWN] or backend.held_back:
            return [f"{self._name} passed no case: all that it ran are known failures; --no-known shows them"]
        return [f"{self._name} executed no case"]

    def _low_coverage(self) -> list[str]:
        least, (covered, possible) = self._options.min_coverage, self._backend.coverage()
        if self._summary.is_replay or 100 * covered >= least * possible:
            return []
        share = f"{covered:,} of {possible:,} supported trait pairs ({100 * covered // possible}%)"
        return [f"{self._name} executed {share}, under the minimum coverage of {least:g}%"]

    def _never_ran(self) -> dict[str, list[str]]:
        """What never ran, though the user asked for it, or the backend declares it and a job set out to test it."""
        backend = self._backend
        executed = list(filter(self._has_run, self._cells))
        tried = [job for job in backend.jobs.values() if job.generated or job.cut_short or job.not_tested]
        kinds = [job.generated.kind for job in tried if job.generated]
        dtypes, layouts = {cell.dtype for cell in executed}, {cell.layout for cell in executed}
        for pairs in backend.covered.values():  # an op's form may be the dtype of its result
            dtypes |= {value for _, (trait, value) in pairs if trait == FORM}
        missing = {
            "ops": [op for op in self._options.op if op not in backend.about.ops],
            "dtypes": _without([*self._options.dtype, *(backend.about.wanted_dtypes if kinds else ())], dtypes),
            "layouts": [
                *_without([*self._options.layout, *kinds], layouts),
                *(name for name in self._missing_variants() if name.partition("(")[0] in layouts),
            ],
            "stages": _without([job.stage for job in tried], backend.stage_cases()),
        }
        if not backend.found:  # a case that fails meets no claim, yet it has run
            missing["claims"] = self._unmet.in_words(besides={*missing["dtypes"], *missing["layouts"]})
        return missing if tried else {}

    def _has_run(self, cell: Cell) -> bool:
        """A cell has not run if the backend passed its empty cases and declined the others."""
        counts = self._cells[cell]
        is_telling = cell in self._backend.wrote_cells or not counts[UNSUPPORTED]
        return bool(counts[FAILED] or counts[KNOWN] or (counts[PASSED] and is_telling))

    def _missing_variants(self) -> list[str]:
        """The variants of layouts, such as `texture(height)`, that no first input had."""

        def variants(pairs_by_op: dict[str, set[Pair]]) -> set[str]:
            return {value for pairs in pairs_by_op.values() for (trait, value), _ in pairs if trait == "layout"}

        return sorted(variants(self._backend.supported()) - variants(self._backend.covered))


def _without(names: Iterable[str], others: Container[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name not in others]
