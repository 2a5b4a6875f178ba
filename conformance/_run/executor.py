"""Runs cases on one backend and files each outcome: passed, unsupported, known, or a case of some bug."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import filterfalse

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.outcome import FATAL, Fault, Outcome
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._diagnose.known import Known
from tensor_conformance._diagnose.state_notes import heap_notes
from tensor_conformance._host.worker.mishaps import BETWEEN_CASES, Mishap
from tensor_conformance._host.worker.worker import OutOfTime, Worker
from tensor_conformance._model.backend import KINDS, Unavailable
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import elements_held, is_dense
from tensor_conformance._model.properties import writes_something
from tensor_conformance._run.budget import Clock
from tensor_conformance._run.declines import Declines
from tensor_conformance._run.events import Progress, Working
from tensor_conformance._run.failure_log import CannotWork, FailureLog
from tensor_conformance._run.forecast import Forecast
from tensor_conformance._run.jobs import BOUNDARIES, SWEEP, Generated, Job
from tensor_conformance._run.known_failures import KnownFailures, release_of
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import FAILED, KNOWN, PASSED, UNSUPPORTED, Cell, Result
from tensor_conformance._run.scope import DECLINED, HELD_BACK, NO_MEMORY, Tally, why_too_large
from tensor_conformance._run.work import Task, Work
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies._covering import pairs_of

_PASSED = Outcome("passed")
_TIMED_CASES = 12  # of each job, to project how long the run will take
_PROGRESS_EVERY = 1.0  # seconds
_MOST_ELEMENTS_AMONG_OTHERS = 1 << 16
# Each on a fresh worker. A witness that fails one time in three passes them all once in 3,000 runs.
_LEAST_WITNESS_TRIES, _MOST_WITNESS_TRIES, _WITNESS_SECONDS = 5, 20, 10
_CHECKS_HEAP_FROM = 3  # this try, where a crash may come of damage that only a checking allocator shows every time


class Executor:
    """A job goes from `begin` to `end`, whether the backend is live or a recording, which cannot rerun a case."""

    def __init__(
        self,
        worker: Worker,
        request: Request,
        known: Sequence[Known],
        *,
        clock: Clock = time.monotonic,
        can_rerun: bool = True,
    ) -> None:
        self.worker, self.work = worker, Work(worker, request.options, request.can_parse, request.corpus)
        self.known = KnownFailures(known, worker.description)
        self.deaths = 0  # how often a case has cost the worker its life
        self.failed = 0  # cases, other than known failures
        self.executed: Counter[str] = Counter()  # by op
        self.on_outcome: Callable[[Steps, Outcome], None] = lambda steps, outcome: None
        self._clock, self._last_progress = clock, clock()
        sample = self.work.sample if can_rerun else lambda: iter(())
        self._failures = FailureLog(worker, request, self.known, sample, clock)
        self.diagnosis = self._failures.diagnosis
        self._tally = Tally(self.work.obligations)
        self._declines, self._can_rerun = Declines(worker), can_rerun
        self._forecast = Forecast(worker, request.options)
        self._generation, self._keeps_outcomes = worker.generation, request.keeps_outcomes
        worker.known_damage, worker.on_fault = self.known.damage_in, self._failures.note_seen
        worker.shuts_down_after = self._failures.investigator.may_damage_a_kept_block
        self._untraced: list[tuple[Failure, Sequence[Case]]] = []  # deaths outside any case, and the cases before each

    def begin(self, job: Job, result: Result) -> None:
        """Enters what the job owes, however little time it has, so that what it never gets round to is missed."""
        if isinstance(job, Generated):
            result.generated = job
            if job.part == BOUNDARIES:
                result.possible[job.op] = self.work.stages.possible_pairs(job)
            self._tally.begin(job, result.scope)

    def end(self, result: Result) -> None:
        """Enters the trait pairs that the rows have turned out to refuse, since the last call."""
        for op, pairs in self.work.stages.refused_pairs.items():
            if pairs:
                result.refused[op] |= pairs
                pairs.clear()

    def execute(self, task: Task, result: Result) -> Working[None]:
        """A sequence goes on after a step that fails or is declined."""
        steps = tuple(case for case in task.steps if not self._holds_back(case, result))
        while steps:
            start, hurry = self._clock(), any(map(self._failures.investigator.is_likely_to_hang, steps))
            outcome = self._foreseen(steps[-1], result)
            outcome = outcome or self._run(steps, hurry=hurry, explained=self._would_be_news(steps[-1].op.name))
            steps = steps[(yield from self._conclude(steps, outcome, result, task.note, self._clock() - start)) :]
        yield from self._end_task(result)

    def can_run_with_others(self, case: Case) -> bool:
        """Once a case has failed, each outcome may call for the worker before the next case does."""
        if self.failed or elements_held(case) > _MOST_ELEMENTS_AMONG_OTHERS or case._is_past_32_bits:
            return False
        case._digest  # noqa: B018  # both processes need it, and it then goes along
        return not self.known.fatal_to(case)

    def execute_some(self, cases: Sequence[Case], result: Result, meanwhile: Callable[[], None]) -> Working[int]:
        """As many of the first as one exchange with the worker runs. They are of one op, and `can_run_with_others`."""
        start = self._clock()
        self._begin_exchange()
        outcomes = self.worker.run_each(cases, explained=self._would_be_news(cases[0].op.name), meanwhile=meanwhile)
        seconds = (self._clock() - start) / len(outcomes)
        for case, outcome in zip(cases, outcomes, strict=False):
            yield from self._conclude((case,), outcome, result, "", seconds)
        yield from self._end_task(result)
        return len(outcomes)

    def _conclude(self, steps: Steps, outcome: Outcome, result: Result, note: str, seconds: float) -> Working[int]:
        """Returns how many of the steps it has dealt with."""
        if outcome.status == "excluded":
            result.not_tested[steps[-1].op.name, "excluded by a row's `where`"] += 1
            if not self.worker.description.wheres:
                yield from self._check_decline(steps[-1], result)
            return len(steps)
        if len(result.case_seconds) < _TIMED_CASES and not outcome.fault:
            result.case_seconds.append(seconds / len(steps))
        self.on_outcome(steps, outcome)
        self._declines.note(steps[0], outcome)
        return (yield from self._file(steps, outcome, result, note))

    def _end_task(self, result: Result) -> Working[None]:
        mishaps = list(self.worker.mishaps.take_unexplained())
        self._file_mishaps(mishaps, result)
        yield from self._trace_damage(result)
        if mishaps or self._clock() > self._last_progress + _PROGRESS_EVERY:
            self._last_progress = self._clock()
            yield Progress(result)

    def _foreseen(self, case: Case, result: Result) -> Outcome | None:
        """Of a generated case that is too large to try."""
        if not (is_dense(case) and self._can_rerun and result.has_generated_cases):
            return None
        failures = self._failures.investigator.failures_of(case.op.name)
        return self._forecast.obstacle(case, [step for failure in failures for step in failure.steps])

    def check_witness(self, known: Known, result: Result) -> Working[None]:
        was_checked = self.worker.checks_heap
        yield from self._try_witness(known, result)
        if self.worker.checks_heap != was_checked and not result.failures:
            self._retire(result)
            self.worker.check_heap(was_checked)

    def _try_witness(self, known: Known, result: Result) -> Working[None]:
        """It is stale only if its witness passes again and again. One that is proposed shows all the ways it fails."""
        start, has_failed, ignoring = self._clock(), False, list[str]()
        for tries in range(1, _MOST_WITNESS_TRIES + 1):
            if tries == _CHECKS_HEAP_FROM and "crash" in known.kinds and not has_failed:
                self.worker.check_heap()
            outcome = self._run_witness(known, result, ignoring, afresh=tries > 1)
            if fault := outcome.fault:
                steps = known.witness[: fault.step + 1]
                if known.is_like(fault):
                    self._count_known(steps[-1], known, fault, result)
                    result.witnessed.append((known, fault))
                elif fault.kind in FATAL or ignoring or not self.known.excusing(steps[-1], fault):
                    yield from self._file_failure(steps, fault, result, f"the witness of {known.origin}")
                    return
                else:  # another entry's failure may hide its own
                    ignoring = self._damage_besides(known)
                    continue
                has_failed = True
                if not (known.is_proposed and known.is_fatal) or tries >= _LEAST_WITNESS_TRIES:
                    return
            elif outcome.status == "no_memory":
                result.problems.append(f"{known.origin}: {NO_MEMORY} for its witness: {outcome.reason}")
                return
            elif outcome.status != "passed":
                if outcome.status == "unsupported":  # or a lost device would pass for a stale entry
                    yield from self._check_decline(known.witness[outcome.declined_step], result)
                self._note_stale(known, "its witness now does not run", result)
                return
            if tries >= _LEAST_WITNESS_TRIES and self._clock() > start + _WITNESS_SECONDS:
                break
        if not has_failed:
            self._note_stale(known, "its witness now passes", result)

    def _run_witness(self, known: Known, result: Result, ignoring: Sequence[str], *, afresh: bool) -> Outcome:
        if afresh or len(known.witness) > 1 or known.is_fatal or "error" in known.kinds:  # these may cost the worker
            self._retire(result)
        # Witnesses run last, when it is known how long a case takes, so a known hang need not cost the whole timeout.
        outcome = self._run(known.witness, hurry="timeout" in known.kinds, ignoring=ignoring)
        # Damage to the heap may show only as the worker ends, and must not reach another case.
        if "crash" in known.kinds and (at_shutdown := self.worker.retire()) and not outcome.fault:
            return Outcome("failed", replace(at_shutdown, step=len(known.witness) - 1))
        return outcome

    def _damage_besides(self, known: Known) -> list[str]:
        others = [kind for kind in KINDS if not known.has_kind(kind)]
        return others + [name for other in self.known for name in other.only if known.only and name not in known.only]

    def _note_stale(self, known: Known, why: str, result: Result) -> None:
        version = release_of(self.worker.description.version)
        otherwise = f", or end its `versions` with <{version}" if version else ""
        result.stale.append(f"{known.origin} ({known.reason}): {why}; remove the entry{otherwise}")
        result.stale_numbers.add(known.number)

    def is_likely_to_fail(self, case: Case) -> bool:
        return self._failures.investigator.is_likely_to_fail(case)

    def retire_worker(self, result: Result) -> Working[None]:
        """Ends the backend's turn, and files all that is pending. Raises `BadInput`."""
        try:
            with suppress(OutOfTime, CannotWork):
                for steps, fault, life in self._failures.passed_over():
                    note = "first met while another failure was diagnosed"
                    yield from self._file_failure(steps, fault, result, note, life)
                if not self._failures.kinds:
                    self._declines.check_where()
            self._retire(result)
            with suppress(OutOfTime, CannotWork):
                yield from self._trace_damage(result)
                if self._can_rerun and not self._failures.kinds and time.monotonic() < self.worker.deadline:
                    yield from self._declines.check_afresh(partial(self._rerun, result))
            self._retire(result)
        except Unavailable as reason:
            raise BadInput(f"backend {self.worker.target} became unavailable: {reason}") from None
        finally:
            pending = self.worker.mishaps.take_all()
            self._file_mishaps(filterfalse(self._failures.is_likely_explained, pending), result)

    def _retire(self, result: Result) -> None:
        """Makes way for a fresh worker, without losing what this one's teardown has to say."""
        life = self.worker.life
        if fault := self.worker.retire():
            failure = Failure(fault, (), notes=heap_notes(fault, 0), found_by="shutdown")
            result.failures[failure.id] = failure
            self._untraced += [(failure, life)] * fault.damages_the_heap

    def _trace_damage(self, result: Result) -> Working[None]:
        """A call that has damaged the heap takes the place of the death that came of it."""
        while self._untraced:
            failure, life = self._untraced.pop()
            if culprit := (yield from self._failures.damaging_call((), failure.fault, life, result)):
                result.failures.pop(failure.id, None)
                yield from self._file_failure(*culprit, result, "", life=())

    def _run(
        self, steps: Steps, *, hurry: bool = False, explained: bool = False, ignoring: Sequence[str] = ()
    ) -> Outcome:
        self._begin_exchange()
        outcome = self.worker.run(steps, hurry=hurry, explained=explained, ignoring=ignoring)
        self.worker.mishaps.note_outcome(steps, outcome.fault)
        return outcome

    def _begin_exchange(self) -> None:
        if self._generation != self.worker.generation:
            self._failures.history.clear()
        self._generation = self.worker.generation

    def _rerun(self, result: Result, case: Case) -> Working[Outcome]:
        """Runs a case that is counted already, and files it only if it now fails."""
        outcome = self._run((case,))
        if outcome.fault:
            yield from self._file((case,), outcome, result, "")
        elif self._generation == self.worker.generation:
            self._failures.history.append(case)
        return outcome

    def _check_decline(self, case: Case, result: Result) -> Working[None]:
        if self._can_rerun:
            yield from self._declines.check_after(case, partial(self._rerun, result))

    def _file_mishaps(self, mishaps: Iterable[Mishap], result: Result) -> None:
        for mishap in mishaps:
            failure = self._failures.add_mishap(mishap, result)
            if mishap.earlier and (mishap.fault.damages_the_heap or mishap.place == BETWEEN_CASES):
                self._untraced.append((failure, mishap.earlier))
            self.deaths += mishap.fault.kind in FATAL

    def _file(self, steps: Steps, outcome: Outcome, result: Result, note: str) -> Working[int]:
        """Returns how many of the steps it has dealt with."""
        passed = len(steps)
        if outcome.fault:
            passed = outcome.fault.step
        elif outcome.reason:
            passed = outcome.declined_step
        if outcome.paths or outcome.relaxed:
            result.paths.update(outcome.paths)
            result.relaxed.update(outcome.relaxed)
        for case in steps[:passed]:
            self._count_pass(case, result)
        if outcome.fault:
            yield from self._file_failure(steps[: passed + 1], outcome.fault, result, note)
        elif outcome.status == "no_memory":
            self._file_lack_of_memory(steps[passed], outcome.reason, result)
        elif outcome.reason:
            result.add(steps[passed], UNSUPPORTED)
            result.not_tested[steps[passed].op.name, DECLINED + outcome.reason] += 1
        # A pass belongs to the history of a failure that came in the same exchange, even if that has cost the worker.
        if outcome.status == "passed" or self._generation == self.worker.generation:
            self._failures.history += steps[: passed + 1]
        for position, case in enumerate(steps[:passed]):
            result.scope.unchecked |= outcome.unchecked
            if result.stage != SWEEP:  # which meets no claim that the other stages do not
                own = _PASSED if outcome.fault or outcome.reason else outcome
                self._tally.note(case, own, result.scope, steps[:position])
            if self._failures.kinds:
                self._failures.try_triggers_on(case, result)
        if outcome.reason:
            self._tally.note(steps[passed], outcome, result.scope)
        if outcome.status == "unsupported":
            yield from self._check_decline(steps[passed], result)
        return passed + 1

    def _count(self, case: Case, status: str, result: Result) -> None:
        result.add(case, status)
        self.executed[case.op.name] += 1
        if (
            result.has_generated_cases and result.stage != SWEEP and not case.broken
        ):  # whose pairs the boundaries have had
            result.covered[case.op.name] |= pairs_of(case)

    def _count_pass(self, case: Case, result: Result) -> None:
        self._count(case, PASSED, result)
        cell = Cell.of(case)
        if cell not in result.wrote_cells and writes_something(case):
            result.wrote_cells.add(cell)
            self._failures.may_not_work = False
        if case.broken and result.generated:
            result.scope.invalid.add((case.op.name, case._digest))
        self._keep_outcome(case, PASSED, result)

    def _keep_outcome(self, case: Case, kind: str, result: Result) -> None:
        """A sweep has only the smallest cases, and far more than all else."""
        if self._keeps_outcomes and result.stage != SWEEP:
            result.outcomes[case] = kind

    def _count_known(self, case: Case, known: Known, fault: Fault, result: Result) -> None:
        self._keep_outcome(case, fault.kind, result)
        self._count(case, KNOWN, result)
        result.known[known.reason] += 1
        self._tally.note(case, Outcome("failed"), result.scope)

    def _file_lack_of_memory(self, case: Case, reason: str, result: Result) -> None:
        why = why_too_large(reason)
        result.not_tested[case.op.name, why] += 1
        if not result.has_generated_cases:  # someone asked for this very case
            problem = f"{NO_MEMORY} to check {case}" if why == NO_MEMORY else f"cannot check {case}"
            result.problems.append(f"{problem}: {reason}")

    def _file_failure(
        self, steps: Steps, fault: Fault, result: Result, note: str, life: Sequence[Case] | None = None
    ) -> Working[None]:
        """`life` has the cases of the worker that died of it, unless that is the latest."""
        life = self.worker.last_life if life is None else life
        is_dead = self.worker.is_fresh  # only a death leaves it so after a case
        case, known = steps[-1], self._known(steps, fault, result)
        if not known and life and (damage := (yield from self._failures.damaging_call(steps, fault, life, result))):
            steps, fault = damage
            known = self._known(steps, fault, result)
        culprit = None if known else (yield from self._failures.failing_link(steps, fault, result))
        if culprit:
            steps, fault = culprit
            part = "part" if isinstance(steps[-1].op, Composite) else "op"
            known, note = (
                self._known(steps, fault, result),
                f"found in a {case.op.name}, of which this {part} fails by itself",
            )
        if known:
            self._count_known(case, known, fault, result)
            return
        self._keep_outcome(case, fault.kind, result)
        self.deaths += is_dead
        self.failed += 1
        try:
            self._count(case, FAILED, result)
            op = case.op.name
            yield from self._failures.add(steps, fault, result, op=op, after=self.executed[op], note=note)
        except KeyboardInterrupt:
            if not result.failures:  # it came just before the draft, or as that was being replaced
                self._failures.draft(steps, fault, result)
            raise

    def _would_be_news(self, op: str) -> bool:
        """Whether a failure of the op would be its first, which is explained at once as it may never come again."""
        return not self._failures.investigator.failures_of(op) and all(known.op != op for known in self.known)

    def _holds_back(self, case: Case, result: Result) -> bool:
        known = self.known.fatal_to(case)
        if known:
            kinds = " or ".join(kind for kind in known.kinds if kind in FATAL)
            result.not_tested[case.op.name, f"{HELD_BACK}{kinds}: {known.reason}"] += 1
            result.held_back[case.op.name] += 1
            self._tally.note(case, Outcome("excluded"), result.scope)
        return known is not None

    def _known(self, steps: Steps, fault: Fault, result: Result) -> Known | None:
        if known := self.known.excusing(steps[-1], fault):
            return known
        # A bug that needs earlier calls may excuse only a case that passes without them.
        for known in self.known.like(fault):
            if len(known.witness) > 1 and known.on_one_step().covers(steps[-1:]):
                self._retire(result)
                return None if self.worker.run(steps[-1:], hurry=True).fault else known
        return None
