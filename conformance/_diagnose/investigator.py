"""Diagnoses one backend's failing cases, op by op."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from tensor_conformance._check.outcome import FATAL, Fault
from tensor_conformance._diagnose.condition import Clause
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._diagnose.inquiry import Inquiry
from tensor_conformance._diagnose.known import Known
from tensor_conformance._diagnose.logbook import Failed
from tensor_conformance._diagnose.relations import links_alone
from tensor_conformance._diagnose.traits import all_traits
from tensor_conformance._diagnose.trigger import Trigger
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Case, Steps

# Of the time that a run has left, for each phase of one diagnosis: cutting down a history, shrinking, and varying.
_SHARE_OF_TIME = 1 / 3
_LEAST_SECONDS = 1  # a run that is out of time still spares this


class Investigator:
    def __init__(self, worker: Worker, known: Sequence[Known], seconds: float) -> None:
        self._worker, self._known, self._most_seconds = worker, known, seconds
        self._inquiries: dict[str, Inquiry] = {}  # for the ops that have failed

    def failures_of(self, op: str) -> list[Failure]:
        """So far. A diagnosis may add several, and revise earlier ones."""
        return list(self._inquiries[op].failures) if op in self._inquiries else []

    def recognise(self, steps: Steps, fault: Fault) -> Failure | None:
        """The failure already reported that accounts for one of the last step."""
        inquiry = self._inquiries.get(steps[-1].op.name)
        return inquiry.recognise(steps, Failed.of(steps[-1:], fault)) if inquiry else None

    def investigate(self, steps: Steps, fault: Fault, history: Sequence[Case] = ()) -> Failure:
        op, failed = steps[-1].op.name, Failed.of(steps, fault)
        if leak := self._leak_behind(failed):
            return leak
        if op not in self._inquiries:
            familiar = partial(self._clauses_beside, op)
            self._inquiries[op] = Inquiry(op, self._worker, self._known, self._seconds, familiar)
        return self._inquiries[op].investigate(failed, history)

    def note_pass(self, case: Case) -> bool:
        """Of a case of the run. True if that has revised a trigger."""
        return case.op.name in self._inquiries and self._inquiries[case.op.name].note_pass(case)

    def is_likely_to_hang(self, case: Case) -> bool:
        return any(trigger.symptom.kind == "timeout" for trigger in self._triggers_met_by(case))

    def is_likely_to_fail(self, case: Case) -> bool:
        """Whether it, or an op of its chain, meets a trigger."""
        triggers = (trigger for part in (case, *links_alone(case)) for trigger in self._triggers_met_by(part))
        return any(trigger.when.clauses or trigger.symptom.kind in FATAL for trigger in triggers)

    def _leak_behind(self, failed: Failed) -> Failure | None:
        """What builds up takes whichever case comes next, of any op."""
        leaks = (finding for inquiry in self._inquiries.values() for finding in inquiry.findings if finding.builds_up)
        leak = next((finding for finding in leaks if finding.smallest.symptom.agrees_with(failed.symptom)), None)
        if leak is None:
            return None
        self._worker.refresh()
        return None if self._worker.run(failed.steps, hurry=True).fault else leak.failures[0]

    def _triggers_met_by(self, case: Case) -> Iterator[Trigger]:
        if inquiry := self._inquiries.get(case.op.name):
            yield from (found.trigger for found in inquiry.findings if found.trigger.when.holds(all_traits((case,))))

    def _seconds(self) -> float:
        left = self._worker.deadline - time.monotonic()
        return min(self._most_seconds, max(left * _SHARE_OF_TIME, _LEAST_SECONDS))

    def _clauses_beside(self, op: str) -> set[tuple[str, Clause]]:
        """Of the exact conditions of other ops, which may have the same bug in code that they share."""
        triggers = (f.trigger for name, inquiry in self._inquiries.items() if name != op for f in inquiry.findings)
        return {clause for trigger in triggers if trigger.is_exact for clause in trigger.when.clauses.items()}
