"""Runs cases on one backend and files each outcome: passed, unsupported, known, or a case of some bug."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from uuid import uuid4

from tensor_conformance._case import Case, Steps
from tensor_conformance._diagnosis.failure import Failure
from tensor_conformance._diagnosis.investigator import Investigator
from tensor_conformance._diagnosis.known import Known
from tensor_conformance._engine.outcome import FATAL, Fault, Outcome
from tensor_conformance._suite.result import FAILED, KNOWN, PASSED, UNSUPPORTED, Result
from tensor_conformance._traits import traits_of
from tensor_conformance._worker.worker import Worker
from tensor_conformance.strategies._covering import pairs_of

_HISTORY = 20_000  # cases remembered, to replay before a failure that needs them
_TIMED_CASES = 12


class Executor:
    def __init__(self, worker: Worker, known: Sequence[Known], shrink_seconds: float, deadline: float) -> None:
        self.worker, self.known = worker, known
        self.deaths = 0  # how often a case has cost the worker its life
        self.diagnosis_seconds = 0.0
        self.executed: Counter[str] = Counter()  # by op
        self._investigator = Investigator(worker, known, shrink_seconds, deadline)
        self._history: deque[Case] = deque(maxlen=_HISTORY)
        self._generation = worker.generation
        self._id = uuid4().hex

    def execute(self, steps: Steps, result: Result) -> bool:
        """False if no row admits the steps. A sequence goes on after a step that fails or is declined."""
        steps = tuple(case for case in steps if not self._is_known_fatal(case, result))
        while steps:
            if self._generation != self.worker.generation:
                self._history.clear()
            self._generation, start = self.worker.generation, time.monotonic()
            outcome = self.worker.run(steps, hurry=any(map(self._investigator.hangs, steps)))
            if outcome.status == "excluded":
                return False
            if len(result.case_seconds) < _TIMED_CASES and not outcome.fault:
                result.case_seconds.append((time.monotonic() - start) / len(steps))
            steps = steps[self._file(steps, outcome, result) :]
        return True

    def _file(self, steps: Steps, outcome: Outcome, result: Result) -> int:
        """Returns how many of the steps it has dealt with."""
        passed = outcome.fault.step if outcome.fault else outcome.declined_step if outcome.reason else len(steps)
        result.paths.update(outcome.paths)
        result.relaxed.update(outcome.relaxed)
        for case in steps[:passed]:
            self.count(case, PASSED, result)
        if outcome.fault:
            self.file_failure(steps[: passed + 1], outcome.fault, result)
        elif outcome.reason:
            result.add(steps[passed], UNSUPPORTED)
            result.not_tested[steps[passed].op.name, f"declined: {outcome.reason}"] += 1
        if self._generation == self.worker.generation:
            self._history += steps[: passed + 1]
        return passed + 1

    def count(self, case: Case, status: str, result: Result) -> None:
        result.add(case, status)
        self.executed[case.op.name] += 1
        if result.op:
            result.covered |= pairs_of(case)

    def file_failure(self, steps: Steps, fault: Fault, result: Result) -> None:
        is_dead = self.worker.is_fresh  # only a death leaves it so after a case
        if known := self._known(steps, fault):
            self.count(steps[-1], KNOWN, result)
            result.known[known.reason] += 1
            return
        self.deaths += is_dead
        self.count(steps[-1], FAILED, result)
        # On record at once, in case the investigation is interrupted.
        result.failures["unshrunk"] = Failure(
            fault, steps, notes=("not shrunk: the run was interrupted",), found_by=result.job
        )
        start = time.monotonic()
        failure = self._investigator.attribute(steps, fault, self._history)
        self.diagnosis_seconds += time.monotonic() - start
        del result.failures["unshrunk"]
        if not failure.found_by:
            failure.found_by, failure.found_after = result.job, self.executed[steps[-1].op.name]
        result.failures[f"{self._id} {id(failure)}"] = failure

    def _is_known_fatal(self, case: Case, result: Result) -> bool:
        """Known crashes and hangs are too slow to repeat. Their witnesses stand for them."""
        for known in self.known:
            if known.kind in FATAL and known.op == case.op.name and known.when.holds(traits_of((case,))):
                result.not_tested[case.op.name, f"a known {known.kind}: {known.reason}"] += 1
                return True
        return False

    def _known(self, steps: Steps, fault: Fault) -> Known | None:
        like = [known for known in self.known if known.op == steps[-1].op.name and known.has_kind(fault.kind)]
        traits = traits_of(steps[-1:]) if like else {}
        for known in like:
            if len(known.witness) == 1 and known.when.holds(traits):
                return known
        # A bug that needs earlier calls may excuse only a case that passes without them.
        for known in like:
            if len(known.witness) > 1 and known.when.on_one_step().holds(traits):
                self.worker.refresh()
                return None if self.worker.run(steps[-1:], hurry=True).fault else known
        return None
