"""Runs cases on one backend and files each outcome: passed, unsupported, known, or a case of some bug."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tensor_conformance._backend import KINDS, Unavailable
from tensor_conformance._case import Case, Steps
from tensor_conformance._diagnosis.blame import failing_link, links_alone
from tensor_conformance._diagnosis.failure import Failure
from tensor_conformance._diagnosis.investigator import Investigator
from tensor_conformance._diagnosis.known import Known
from tensor_conformance._diagnosis.symptom import Symptom
from tensor_conformance._engine.outcome import FATAL, Fault, Outcome, symptom
from tensor_conformance._errors import BadInput
from tensor_conformance._suite.declines import Declines
from tensor_conformance._suite.request import Request
from tensor_conformance._suite.result import FAILED, KNOWN, NO_MEMORY, PASSED, UNSUPPORTED, Cell, Result
from tensor_conformance._suite.work import Task
from tensor_conformance._worker.mishaps import Mishap
from tensor_conformance._worker.worker import OutOfTime, Worker
from tensor_conformance.strategies._covering import pairs_of

_HISTORY = 20_000  # cases remembered, to replay before a failure that needs them
_TIMED_CASES = 12  # of each job, to project how long the run will take
_PROGRESS_EVERY = 1.0  # seconds
_FATAL_TRIALS = 10  # cases run to test a proposed condition for a crash or hang; each costs a worker


class CannotWork(Exception):
    """Every case raises the same error, which is on record as a failure. More cases would say nothing new."""


class Executor:
    """`sample` lists a few cases of every op. `on_progress` is as for `Runner`. A recording cannot rerun."""

    def __init__(
        self,
        worker: Worker,
        request: Request,
        known: Sequence[Known],
        sample: Callable[[], Iterator[Case]],
        on_progress: Callable[[Result], None],
        *,
        can_rerun: bool = True,
    ) -> None:
        self.worker = worker
        self.known = [entry for entry in known if worker.description.is_called(entry.backend)]
        self.deaths = 0  # how often a case has cost the worker its life
        self.failed = 0  # cases, other than known failures
        self.diagnosis_seconds = 0.0
        self.on_outcome: Callable[[Steps, Outcome], None] = lambda steps, outcome: None
        # For a case that has passed, could not run, or is a known failure. It may ask the worker questions.
        self.on_filed: Callable[[Case, Outcome, Result], None] = lambda case, outcome, result: None
        self.executed: Counter[str] = Counter()  # by op
        self._sample, self._on_progress = sample, on_progress
        self._investigator = Investigator(worker, self.known, request.options.shrink_time)
        self._history: deque[Case] = deque(maxlen=_HISTORY)
        self._generation = worker.generation
        self._is_replay = request.is_replay
        self._may_not_work = True  # until some case shows that it does, or a sample is tried
        self._cannot_work = False
        self._fatal_trials: Counter[int] = Counter()  # by the number of the known failure
        self._last_progress = time.monotonic()
        self._declines, self._can_rerun = Declines(worker), can_rerun
        self._caseless: dict[str, Failure] = {}  # by message
        self._failed_kinds: set[str] = set()
        self._seen: dict[str, tuple[Steps, Fault]] = {}  # the first of each sort of symptom, whoever ran the case
        self._filed_sorts: set[str] = set()
        worker.known_kinds, worker.on_fault = self._known_kinds, self._note_seen

    def execute(self, task: Task, result: Result) -> None:
        """A sequence goes on after a step that fails or is declined."""
        steps = tuple(case for case in task.steps if not self._is_known_fatal(case, result))
        while steps:
            start, hurry = time.monotonic(), any(map(self._is_likely_to_hang, steps))
            outcome = self._run(steps, hurry=hurry, explained=self._would_be_news(steps[-1].op.name))
            if outcome.status == "excluded":
                result.not_tested[steps[-1].op.name, "excluded by a row's `where`"] += 1
                if not self.worker.description.wheres:
                    self._check_decline(steps[-1], result)
                break
            if len(result.case_seconds) < _TIMED_CASES and not outcome.fault:
                result.case_seconds.append((time.monotonic() - start) / len(steps))
            self.on_outcome(steps, outcome)
            self._declines.note(steps[0], outcome)
            steps = steps[self._file(steps, outcome, result, task.note) :]
        self._file_mishaps(self.worker.mishaps.take_unexplained(), result)
        if time.monotonic() > self._last_progress + _PROGRESS_EVERY:
            self._report_progress(result)

    def check_witness(self, known: Known, result: Result) -> None:
        outcome = self._run_witness(known, result)
        fault = outcome.fault
        if fault and known.has_kind(fault.kind):
            self._count_known(known.witness[-1], known, result)
            return
        if outcome.status == "no_memory":
            result.problems.append(f"{known.origin}: {NO_MEMORY} for its witness: {outcome.reason}")
            return
        if outcome.status == "unsupported":  # or a lost device would pass for a stale entry
            self._check_decline(known.witness[outcome.declined_step], result)
        if not (fault and self._shows_among_others(known, fault, result)):
            if known.is_proposed:
                result.refuted.add(known.number)
                return
            now = "passes" if outcome.status == "passed" else "does not run"
            now = f"fails as {fault.kind}" if fault else now
            result.stale.append(f"{known.origin} ({known.reason}): its witness now {now}; remove the entry")
        if fault:
            self._file_failure(known.witness[: fault.step + 1], fault, result, "")

    def _run_witness(self, known: Known, result: Result, ignoring: Sequence[str] = ()) -> Outcome:
        if len(known.witness) > 1 or known.kind in (*FATAL, "error"):  # it needs a fresh worker, or may cost this one
            self._retire(result)
        # Witnesses run last, when it is known how long a case takes, so a known hang need not cost the whole timeout.
        return self._run(known.witness, hurry=known.kind == "timeout", ignoring=ignoring)

    def _shows_among_others(self, known: Known, reported: Fault, result: Result) -> bool:
        """Whether the witness still has its own kind of damage, beside that which is reported of it."""
        if known.kind in FATAL or reported.kind in FATAL:
            return False
        fault = self._run_witness(known, result, [kind for kind in KINDS if not known.has_kind(kind)]).fault
        return bool(fault and known.has_kind(fault.kind))

    def is_likely_to_fail(self, case: Case) -> bool:
        return self._investigator.is_likely_to_fail(case)

    def retire_worker(self, result: Result) -> None:
        """Ends the backend's turn, and files all that is pending. Raises `BadInput`."""
        try:
            with suppress(OutOfTime, CannotWork):
                self._file_unreported(result)
                if not self._failed_kinds:
                    self._declines.check_where()
            self._retire(result)
            with suppress(OutOfTime, CannotWork):
                if self._can_rerun and not self._failed_kinds and time.monotonic() < self.worker.deadline:
                    self._declines.check_afresh(partial(self._rerun, result))
            self._retire(result)
        except Unavailable as reason:
            raise BadInput(f"backend {self.worker.target} became unavailable: {reason}") from None
        finally:
            pending = self.worker.mishaps.take_all()
            self._file_mishaps([mishap for mishap in pending if not self._is_likely_explained(mishap)], result)

    def _retire(self, result: Result) -> None:
        """Makes way for a fresh worker, without losing what this one's teardown has to say."""
        if fault := self.worker.retire():
            failure = Failure(fault, (), found_by="shutdown")
            result.failures[failure.id] = failure

    def _run(
        self, steps: Steps, *, hurry: bool = False, explained: bool = False, ignoring: Sequence[str] = ()
    ) -> Outcome:
        if self._generation != self.worker.generation:
            self._history.clear()
        self._generation = self.worker.generation
        outcome = self.worker.run(steps, hurry=hurry, explained=explained, ignoring=ignoring)
        self.worker.mishaps.note_outcome(steps, outcome.fault)
        return outcome

    def _rerun(self, result: Result, case: Case) -> Outcome:
        """It is counted already, unless it now fails."""
        outcome = self._run((case,))
        if outcome.fault:
            self._file((case,), outcome, result, "")
        elif self._generation == self.worker.generation:
            self._history.append(case)
        return outcome

    def _check_decline(self, case: Case, result: Result) -> None:
        if self._can_rerun:
            self._declines.check_after(case, partial(self._rerun, result))

    def _note_seen(self, steps: Steps, fault: Fault) -> None:
        sort = Symptom.of(fault).sort
        if sort not in self._seen and symptom(fault.kind) not in map(symptom, self._known_kinds(steps[-1], fault)):
            self._seen[sort] = steps, fault

    def _file_unreported(self, result: Result) -> None:
        """A diagnosis passes over failures of other sorts, and one that is rare may not come again."""
        while sort := next((sort for sort in self._seen if sort not in self._filed_sorts), None):
            self._filed_sorts.add(sort)
            self._file_failure(*self._seen[sort], result, "first met while another failure was diagnosed")

    def _file_mishaps(self, mishaps: Sequence[Mishap], result: Result) -> None:
        for mishap in mishaps:
            fault = replace(mishap.fault, message=f"{mishap.place}: {mishap.fault.message}")
            new = Failure(fault, (), notes=(mishap.note,), found_by=result.job)
            failure = self._caseless.setdefault(fault.message.partition("\n")[0], new)
            result.failures[failure.id] = failure
            self.deaths += fault.kind in FATAL
            self._failed_kinds.add(fault.kind)
        if mishaps:
            self._report_progress(result)

    def _is_likely_explained(self, mishap: Mishap) -> bool:
        """By a suspect that never had its turn, and that would fail in a way that is reported or known."""
        like = [known for known in self.known if known.has_kind(mishap.fault.kind)]
        is_known = any(known.covers((case,)) for known in like for steps in mishap.suspects for case in steps)
        return is_known or (bool(mishap.suspects) and mishap.fault.kind in self._failed_kinds)

    def _file(self, steps: Steps, outcome: Outcome, result: Result, note: str) -> int:
        """Returns how many of the steps it has dealt with."""
        passed = outcome.fault.step if outcome.fault else outcome.declined_step if outcome.reason else len(steps)
        result.paths.update(outcome.paths)
        result.relaxed.update(outcome.relaxed)
        for case in steps[:passed]:
            self._count_pass(case, result)
        if outcome.fault:
            self._file_failure(steps[: passed + 1], outcome.fault, result, note)
        elif outcome.status == "no_memory":
            self._file_lack_of_memory(steps[passed], outcome.reason, result)
        elif outcome.reason:
            result.add(steps[passed], UNSUPPORTED)
            result.not_tested[steps[passed].op.name, f"declined: {outcome.reason}"] += 1
        if self._generation == self.worker.generation:
            self._history += steps[: passed + 1]
        for case in steps[:passed]:
            self.on_filed(case, Outcome("passed", unchecked=outcome.unchecked), result)
            self._try_triggers_on(case, result)
        if outcome.reason:
            self.on_filed(steps[passed], outcome, result)
        if outcome.status == "unsupported":
            self._check_decline(steps[passed], result)
        return passed + 1

    def _count(self, case: Case, status: str, result: Result) -> None:
        result.add(case, status)
        self.executed[case.op.name] += 1
        if result.has_generated_cases:
            result.covered[case.op.name] |= pairs_of(case)

    def _count_pass(self, case: Case, result: Result) -> None:
        self._count(case, PASSED, result)
        cell = Cell.of(case)
        if cell not in result.wrote_cells and case._writes():
            result.wrote_cells.add(cell)
            self._may_not_work = False
        for known in self.known:
            if known.is_proposed and known.is_refuted_by(case):
                result.refuted.add(known.number)

    def _try_triggers_on(self, passed: Case, result: Result) -> None:
        start = time.monotonic()
        if self._investigator.note_pass(passed):
            self.worker.refresh()  # as after any diagnosis
            failures = self._investigator.failures_of(passed.op.name)
            result.revised |= {failure.id: failure for failure in failures}
            failures[0].seconds += time.monotonic() - start
            self.diagnosis_seconds += time.monotonic() - start

    def _count_known(self, case: Case, known: Known, result: Result) -> None:
        self._count(case, KNOWN, result)
        result.known[known.reason] += 1
        self.on_filed(case, Outcome("failed"), result)

    def _file_lack_of_memory(self, case: Case, reason: str, result: Result) -> None:
        result.not_tested[case.op.name, NO_MEMORY] += 1
        if not result.has_generated_cases:  # someone asked for this very case
            result.problems.append(f"{NO_MEMORY} to check {case}: {reason}")

    def _file_failure(self, steps: Steps, fault: Fault, result: Result, note: str) -> None:
        is_dead = self.worker.is_fresh  # only a death leaves it so after a case
        case, known = steps[-1], self._known(steps, fault, result)
        is_first_error = self._may_not_work and fault.kind == "error"
        if not known and not is_first_error and (culprit := self._failing_link(steps, fault, result)):
            steps, fault = culprit
            known, note = self._known(steps, fault, result), "found in a chain, of which this op fails by itself"
        if known:
            self._count_known(case, known, result)
            return
        self.deaths += is_dead
        self.failed += 1
        self._failed_kinds.add(fault.kind)
        self._count(case, FAILED, result)
        failure = self._investigator.recognise(steps, fault) or self._investigate(steps, fault, result)
        self._filed_sorts |= {Symptom.of(fault).sort, failure.symptom.sort}
        failure.meet(steps[-1], case.op.name)
        failure.notes += (note,) if note and not failure.found_by else ()
        reported = len(result.failures)
        for other in (*self._investigator.failures_of(failure.op), failure):  # a diagnosis may find several
            (result.revised if other.found_by and other is not failure else result.failures)[other.id] = other
            if not other.found_by:
                other.found_by, other.found_after = result.job, self.executed[case.op.name]
        if len(result.failures) > reported:
            self._report_progress(result)
        if self._cannot_work:
            failure.notes += ("a sample of every op fails with this error too, so the run was stopped",)
            raise CannotWork

    def _failing_link(self, steps: Steps, fault: Fault, result: Result) -> tuple[Steps, Fault] | None:
        if not links_alone(steps[-1]):
            return None
        may_be_known = bool(self._known_kinds(steps[-1], fault))
        found = None if may_be_known or self._failed_kinds else self._put_on_record(steps, fault, result)
        try:
            culprit = failing_link(self.worker, steps[-1], fault)
        except OutOfTime:
            if may_be_known:
                raise
            culprit = None
        if found:
            del result.failures[found.id]
        return culprit

    def _put_on_record(self, steps: Steps, fault: Fault, result: Result) -> Failure:
        """At once, in case what follows is cut short."""
        found = Failure(fault, steps, notes=("not shrunk: the run ended first",), found_by=result.job)
        result.failures[found.id] = found
        self._report_progress(result)
        return found

    def _investigate(self, steps: Steps, fault: Fault, result: Result) -> Failure:
        found = self._put_on_record(steps, fault, result)
        start = time.monotonic()
        try:
            # A replay has too few cases to be worth stopping, but its verdict must not blame a kernel for the set-up.
            if self._may_not_work and fault.kind == "error" and (fault.is_about_setup or not self._is_replay):
                self._may_not_work = False
                self._cannot_work = self._fails_throughout(fault)
                if self._cannot_work and fault.is_about_setup:
                    result.withdraw(found)
                    lines = [f"backend {self.worker.target} cannot run any case: {fault.message}", *fault.details]
                    raise BadInput("\n  ".join(lines))
            failure = self._investigator.investigate(steps, fault, self._history)
        except OutOfTime:
            found.found_by = ""
            return found
        finally:
            self.worker.refresh()  # or the calls of the diagnosis would be missing from the next failure's history
            self.diagnosis_seconds += time.monotonic() - start
        del result.failures[found.id]
        failure.seconds += time.monotonic() - start
        return failure

    def _fails_throughout(self, fault: Fault) -> bool:
        failed = 0
        for case in self._sample():
            outcome = self.worker.run((case,), only_call=0)
            is_another = outcome.fault and Symptom.of(outcome.fault).sort != Symptom.of(fault).sort
            if outcome.status == "passed" or is_another:
                return False
            failed += bool(outcome.fault)
        return failed > 0

    def _report_progress(self, result: Result) -> None:
        self._last_progress = time.monotonic()
        self._on_progress(result)

    def _would_be_news(self, op: str) -> bool:
        """If the op failed. That is then explained at once, since it may never come again."""
        return not self._investigator.failures_of(op) and all(known.op != op for known in self.known)

    def _is_likely_to_hang(self, case: Case) -> bool:
        is_known_to = any(known.kind == "timeout" and known.covers((case,)) for known in self.known)
        return is_known_to or self._investigator.is_likely_to_hang(case)

    def _is_known_fatal(self, case: Case, result: Result) -> bool:
        """Known crashes and hangs are too slow to repeat. Their witnesses stand for them."""
        for known in self.known:
            if known.kind in FATAL and any(known.covers((part,)) for part in (case, *links_alone(case))):
                if known.is_proposed and self._fatal_trials[known.number] < _FATAL_TRIALS:
                    self._fatal_trials[known.number] += 1
                    return False
                result.not_tested[case.op.name, f"a known {known.kind}: {known.reason}"] += 1
                result.held_back[case.op.name] += 1
                self.on_filed(case, Outcome("failed"), result)
                return True
        return False

    def _known_kinds(self, case: Case, fault: Fault) -> set[str]:
        """An entry for a sequence does not excuse what it has not been seen to."""
        entries = [known.on_one_step() for known in self.known if len(known.witness) == 1 or known.has_kind(fault.kind)]
        parts = [case, *links_alone(case)] if entries else []
        return {known.kind for known in entries for part in parts if known.covers((part,))}

    def _known(self, steps: Steps, fault: Fault, result: Result) -> Known | None:
        like = [known for known in self.known if known.has_kind(fault.kind)]
        for known in like:
            if len(known.witness) == 1 and known.covers(steps[-1:]):
                return known
        # A bug that needs earlier calls may excuse only a case that passes without them.
        for known in like:
            if len(known.witness) > 1 and known.on_one_step().covers(steps[-1:]):
                self._retire(result)
                return None if self.worker.run(steps[-1:], hurry=True).fault else known
        return None
