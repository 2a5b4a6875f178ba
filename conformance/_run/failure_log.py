"""Puts a backend's new failures on record: at once, and again when each is diagnosed."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.outcome import Fault
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._diagnose.investigator import Investigator
from tensor_conformance._diagnose.parts_alone import parts_alone
from tensor_conformance._diagnose.relations import failing_link
from tensor_conformance._diagnose.symptom import Symptom
from tensor_conformance._host.worker.mishaps import Mishap
from tensor_conformance._host.worker.worker import OutOfTime, Worker
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._run.budget import Clock, Stopwatch
from tensor_conformance._run.events import Progress, Working
from tensor_conformance._run.known_failures import KnownFailures
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import Result

_MOST_SORTS = 64  # that are followed up. A message may have other words each time
_HISTORY = 20_000  # cases remembered, to replay before a failure that needs them

Sighted = tuple[Steps, Fault, Sequence[Case]]  # with the cases that the worker had run, if it died


class CannotWork(Exception):
    """Every case raises the same error, which is on record as a failure. More cases would say nothing new."""


class FailureLog:
    """`sample` lists a few cases of every op."""

    def __init__(
        self, worker: Worker, request: Request, known: KnownFailures, sample: Callable[[], Iterator[Case]], clock: Clock
    ) -> None:
        self.investigator = Investigator(worker, list(known), request.options.shrink_time)
        self.history: deque[Case] = deque(maxlen=_HISTORY)  # since the worker started
        self.kinds: set[str] = set()  # of the failures so far
        self.diagnosis = Stopwatch(clock)
        self.may_not_work = True  # until some case shows that the backend does, or a sample is tried
        self._worker, self._known, self._sample = worker, known, sample
        self._is_replay = request.is_replay
        self._cannot_work = False
        self._caseless: dict[tuple[str, str], Failure] = {}  # by the place and the sort
        self._seen: dict[str, Sighted] = {}  # the first of each sort of symptom, whoever ran the case
        self._added_sorts: set[str] = set()

    def add(self, steps: Steps, fault: Fault, result: Result, *, op: str, after: int, note: str) -> Working[None]:
        """The failure counts under `op`, of which `after` cases have run. May raise `CannotWork`."""
        self.kinds.add(fault.kind)
        failure = self.investigator.recognise(steps, fault)
        if failure is None:
            draft = self.draft(steps, fault, result)
            yield Progress(result)
            failure = self._investigate(draft, result)
        self._added_sorts |= {Symptom.of(fault).sort, failure.symptom.sort}
        failure.meet(steps[-1], op)
        failure.notes += (note,) if note and not failure.found_by else ()
        reported = len(result.failures)
        for other in (*self.investigator.failures_of(failure.op), failure):  # a diagnosis may find several
            (result.revised if other.found_by and other is not failure else result.failures)[other.id] = other
            if not other.found_by:
                other.found_by, other.found_after = result.job, after
        if len(result.failures) > reported:
            yield Progress(result)
        if self._cannot_work:
            failure.notes += ("a sample of every op fails with this error too, so the run was stopped",)
            raise CannotWork

    def add_mishap(self, mishap: Mishap, result: Result) -> Failure:
        fault = replace(mishap.fault, message=f"{mishap.place}: {mishap.fault.message}")
        new = Failure(fault, (), notes=(mishap.note,), found_by=result.job)
        failure = self._caseless.setdefault((mishap.place, new.symptom.sort), new)
        result.failures[failure.id] = failure
        self.kinds.add(fault.kind)
        return failure

    def is_likely_explained(self, mishap: Mishap) -> bool:
        """Whether the mishap has a suspect that never ran, and that would fail in a way that is reported or known."""
        like = self._known.like(mishap.fault)
        is_known = any(known.covers((case,)) for known in like for steps in mishap.suspects for case in steps)
        return is_known or (bool(mishap.suspects) and mishap.fault.kind in self.kinds)

    def note_seen(self, steps: Steps, fault: Fault) -> None:
        """Hears of every case that fails, also in a diagnosis."""
        sort = Symptom.of(fault).sort
        if (
            sort not in self._seen
            and len(self._seen) < _MOST_SORTS
            and not fault.is_among(self._known.damage_in(steps[-1], fault))
        ):
            self._seen[sort] = steps, fault, self._worker.last_life

    def passed_over(self) -> Iterator[Sighted]:
        """A diagnosis passes over failures of other sorts, and one that is rare may not come again."""
        while sort := next((sort for sort in self._seen if sort not in self._added_sorts), None):
            self._added_sorts.add(sort)
            yield self._seen[sort]

    def try_triggers_on(self, passed: Case, result: Result) -> None:
        start = self.diagnosis.seconds
        with self.diagnosis.running():
            if not self.investigator.note_pass(passed):
                return
            self._worker.refresh()  # as after any diagnosis
        failures = self.investigator.failures_of(passed.op.name)
        result.revised |= {failure.id: failure for failure in failures}
        failures[0].seconds += self.diagnosis.seconds - start

    def failing_link(self, steps: Steps, fault: Fault, result: Result) -> Working[tuple[Steps, Fault] | None]:
        """An op of a chain that accounts for the chain's failure."""
        if not parts_alone(steps[-1]) or (self.may_not_work and fault.kind == "error"):
            return None
        may_be_known = bool(self._known.damage_in(steps[-1], fault))
        draft = None if may_be_known or self.kinds else self.draft(steps, fault, result)
        if draft:
            yield Progress(result)
        try:
            culprit = failing_link(self._worker, steps[-1], fault)
        except OutOfTime:
            if may_be_known:
                raise
            culprit = None
        if draft:
            del result.failures[draft.id]
        return culprit

    def damaging_call(
        self, steps: Steps, fault: Fault, life: Sequence[Case], result: Result
    ) -> Working[tuple[Steps, Fault] | None]:
        """A call in the `life` of a worker, that has damaged the heap and so accounts for its death."""
        if not self.investigator.may_search_after(fault) or (steps and self.investigator.recognise(steps, fault)):
            return None
        draft = self.draft(steps, fault, result) if steps else None
        if draft and not self.kinds:
            yield Progress(result)
        culprit = None
        with self.diagnosis.running(), suppress(OutOfTime):
            culprit = self.investigator.damaging_call(steps, fault, life)
        self._worker.refresh()
        if draft:
            del result.failures[draft.id]
        return culprit

    def draft(self, steps: Steps, fault: Fault, result: Result) -> Failure:
        """Puts the failure in the result as it is, in case its diagnosis is cut short."""
        draft = Failure(fault, steps, notes=("not shrunk: the run ended first",), found_by=result.job)
        result.failures[draft.id] = draft
        return draft

    def _investigate(self, draft: Failure, result: Result) -> Failure:
        start = self.diagnosis.seconds
        with self.diagnosis.running():
            try:
                self._check_that_it_can_work(draft, result)
                failure = self.investigator.investigate(draft.steps, draft.fault, self.history)
            except OutOfTime:
                draft.found_by = ""
                return draft
            finally:
                self._worker.refresh()  # or the calls of the diagnosis would be missing from the next failure's history
        del result.failures[draft.id]
        failure.seconds += self.diagnosis.seconds - start
        return failure

    def _check_that_it_can_work(self, draft: Failure, result: Result) -> None:
        """A replay has too few cases to be worth stopping, but its verdict must not blame a kernel for the set-up."""
        fault = draft.fault
        if self.may_not_work and fault.kind == "error" and (fault.is_about_setup or not self._is_replay):
            self.may_not_work = False
            self._cannot_work = self._fails_throughout(fault)
            if self._cannot_work and fault.is_about_setup:
                result.withdraw(draft)
                lines = [f"backend {self._worker.target} cannot run any case: {fault.message}", *fault.details]
                raise BadInput("\n  ".join(lines))

    def _fails_throughout(self, fault: Fault) -> bool:
        failed = 0
        for case in self._sample():
            outcome = self._worker.run((case,), only_call=0)
            is_another = outcome.fault and not outcome.fault.is_same_error_as(fault)
            if outcome.status == "passed" or is_another:
                return False
            failed += bool(outcome.fault)
        return failed > 0
