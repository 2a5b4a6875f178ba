"""Diagnoses one backend's failing cases, op by op."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from tensor_conformance._check.outcome import FATAL, Fault
from tensor_conformance._diagnose.allowance import Allowance
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._diagnose.finding import Finding
from tensor_conformance._diagnose.heap import HeapSearch, may_show_late
from tensor_conformance._diagnose.inquiry import Inquiry
from tensor_conformance._diagnose.known import Known
from tensor_conformance._diagnose.parts_alone import parts_alone
from tensor_conformance._diagnose.seen import Failed
from tensor_conformance._diagnose.trigger import Trigger
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Case, Steps

_SHARE_OF_TIME = 1 / 2  # of what a run has left, for one diagnosis
_LEAST_SECONDS = 2  # a run that is out of time still spares this
_LEAST_USEFUL = 1 / 10  # of a diagnosis's time. With less, a further one would add only a guess


class Investigator:
    """`seconds` bounds the diagnosis of one bug in one op, however many of its failures call for one."""

    def __init__(self, worker: Worker, known: Sequence[Known], seconds: float) -> None:
        self._worker, self._known, self._most_seconds = worker, known, seconds
        self._inquiries: dict[str, Inquiry] = {}  # for the ops that have failed
        self._superseded: dict[str, Inquiry] = {}  # whose passing cases may have damaged the heap unseen
        self._unchecked: set[str] = set()  # the ops whose inquiries are older than the checking allocator
        self._allowance = Allowance()
        self._heap_search = HeapSearch(worker, self._allowance)
        self._searched: tuple[Fault | None, float] = None, 0  # what the latest search came to, and its seconds
        self._spent: defaultdict[str, float] = defaultdict(float)  # seconds, by the id of the failure that they went to

    def failures_of(self, op: str) -> list[Failure]:
        """So far. A diagnosis may add several, and revise earlier ones."""
        inquiries = (inquiries[op] for inquiries in (self._superseded, self._inquiries) if op in inquiries)
        return [failure for inquiry in inquiries for failure in inquiry.failures]

    def recognise(self, steps: Steps, fault: Fault) -> Failure | None:
        """The failure already reported that accounts for one of the last step."""
        inquiry = self._inquiries.get(steps[-1].op.name)
        if inquiry is None:
            return None
        failed = Failed.of(steps[-1:], fault)
        earlier = self._superseded.get(steps[-1].op.name)
        if failure := inquiry.recognise(steps, failed) or (earlier and earlier.recognise(steps, failed)):
            return failure
        seconds, kin = self._seconds_for(failed, inquiry)
        if seconds:
            return None
        # There is no time to learn whether it needs earlier calls, as those of its kin do.
        after_others = (finding.shown_as(failed) for finding in kin if finding.needs_state)
        return next(filter(None, after_others), None) or inquiry.listed_as(failed)

    def damaging_call(self, steps: Steps, fault: Fault, life: Sequence[Case]) -> tuple[Steps, Fault] | None:
        """See `HeapSearch.culprit`. Its time counts towards the diagnosis that follows."""
        start, was_checked = time.monotonic(), self._worker.checks_heap
        with self._allowance.of(self._within_the_run(self._most_seconds)):
            culprit = self._heap_search.culprit(steps, fault, life)
        if self._worker.checks_heap and not was_checked:
            self._unchecked = set(self._inquiries)
        self._searched = culprit[1] if culprit else fault, time.monotonic() - start
        return culprit

    def may_search_after(self, fault: Fault) -> bool:
        return self._most_seconds > 0 and self._heap_search.may_explain(fault)

    def may_damage_a_kept_block(self, steps: Steps) -> bool:
        return bool(self._of_kept_blocks(steps))

    def _of_kept_blocks(self, steps: Steps) -> list[Trigger]:
        inquiry = self._inquiries.get(steps[-1].op.name)
        findings = [found for found in inquiry.findings if may_show_late(found.smallest.fault)] if inquiry else []
        return [found.trigger for found in findings if found.trigger.when.covers(steps[-1:])]

    def investigate(self, steps: Steps, fault: Fault, history: Sequence[Case] = ()) -> Failure:
        op, failed, (found, searched) = steps[-1].op.name, Failed.of(steps, fault), self._searched
        start = time.monotonic() - (searched if found is fault else 0)
        if fault.is_heap_checked and op in self._unchecked:
            self._unchecked.remove(op)
            self._superseded[op] = self._inquiries.pop(op)
        if leak := self._leak_behind(failed):
            return leak
        if op not in self._inquiries:
            familiar = partial(self._clauses_beside, op)
            self._inquiries[op] = Inquiry(op, self._worker, self._known, self._allowance, familiar)
        seconds, kin = self._seconds_for(failed, self._inquiries[op])
        with self._allowance.of(seconds, used=time.monotonic() - start), self._checks_for(fault):
            failure = self._inquiries[op].investigate(failed, history)
        self._spent[failure.id] += time.monotonic() - start
        if kin and not failure.trigger and failure.fault.kind != "flaky":  # the time has run out, before or meanwhile
            failure.bug = kin[0].bug
        return failure

    def note_pass(self, case: Case) -> bool:
        """Of a case of the run. True if that has revised a trigger."""
        inquiry = self._inquiries.get(case.op.name)
        # As a step of a sequence, it may have passed with no shutdown after it.
        if any(trigger.is_firm for trigger in self._of_kept_blocks((case,))) and self._heap_search.fails_afresh(
            (case,)
        ):
            return False
        refuted = inquiry.refuted_by(case) if inquiry else []
        for finding in refuted:
            assert inquiry
            start = time.monotonic()
            seconds = self._within_the_run(self._most_seconds - self._spent_on(finding, inquiry))
            with self._allowance.of(seconds), self._checks_for(finding.smallest.fault):
                inquiry.revise(finding, case)
            self._spent[finding.failures[0].id] += time.monotonic() - start
        return bool(refuted)

    def is_likely_to_hang(self, case: Case) -> bool:
        return any(trigger.symptom.kind == "timeout" for trigger in self._triggers_met_by(case))

    def is_likely_to_fail(self, case: Case) -> bool:
        """Whether it, or an op of its chain, meets a trigger."""
        triggers = (trigger for part in (case, *parts_alone(case)) for trigger in self._triggers_met_by(part))
        return any(trigger.when or trigger.symptom.kind in FATAL for trigger in triggers)

    def _leak_behind(self, failed: Failed) -> Failure | None:
        """What builds up takes whichever case comes next, of any op."""
        leaks = (finding for inquiry in self._inquiries.values() for finding in inquiry.findings if finding.builds_up)
        leak = next((finding for finding in leaks if finding.smallest.symptom.agrees_with(failed.symptom)), None)
        if leak is None:
            return None
        self._worker.refresh()
        return None if self._worker.run(failed.steps, hurry=True).fault else leak.failures[0]

    def _checks_for(self, fault: Fault) -> AbstractContextManager[None]:
        return self._worker.shutting_down_after_each_run() if may_show_late(fault) else nullcontext()

    def _triggers_met_by(self, case: Case) -> Iterator[Trigger]:
        if inquiry := self._inquiries.get(case.op.name):
            yield from (found.trigger for found in inquiry.findings if found.trigger.when.covers((case,)))

    def _seconds_for(self, failed: Failed, inquiry: Inquiry) -> tuple[float, list[Finding]]:
        """The time for its diagnosis, and the findings that it shares that with, since it may well be of their bug.

        That it falls outside an exact trigger is a sign of another bug, which has a time of its own. But only once,
        if it proves to be the same.
        """
        most, seconds, kin = self._most_seconds, self._most_seconds, list[Finding]()
        is_proved = failed.symptom.site and failed.symptom.site.is_telling
        for finding in inquiry.findings:
            if finding.trigger.symptom.agrees_with(failed.symptom):
                may_be_another = finding.trigger.is_firm and not finding.accounts_for(failed) and not is_proved
                left = most * (2 if may_be_another else 1) - self._spent_on(finding, inquiry)
                if left < most:
                    seconds, kin = min(seconds, left), [*kin, finding]
        return (self._within_the_run(seconds) if seconds >= _LEAST_USEFUL * most else 0), kin

    def _spent_on(self, finding: Finding, inquiry: Inquiry) -> float:
        return sum(self._spent[failure.id] for failure in inquiry.failures if failure.bug == finding.bug)

    def _within_the_run(self, seconds: float) -> float:
        left = self._worker.deadline - time.monotonic()
        return min(seconds, max(left * _SHARE_OF_TIME, _LEAST_SECONDS))

    def _clauses_beside(self, op: str) -> set[str]:
        """Of the exact conditions of other ops, which may have the same bug in code that they share."""
        triggers = (f.trigger for name, inquiry in self._inquiries.items() if name != op for f in inquiry.findings)
        return {clause.text for trigger in triggers if trigger.is_firm for clause in trigger.when.clauses}
