"""The known failures that `accept` would write. Too wide a condition would hide other bugs, so each is tested."""

from collections import defaultdict
from dataclasses import replace
from datetime import date

from tensor_conformance._diagnosis.condition import Condition
from tensor_conformance._diagnosis.failure import MOST_PINNED, Failure
from tensor_conformance._diagnosis.known import Known
from tensor_conformance._report.summary import Summary

_Symptom = tuple[str, str, str]  # the backend's label, the op, and how it fails


class Proposals:
    def __init__(self, reason: str | None) -> None:
        self._reason = reason
        self._pending: list[tuple[_Symptom, Known]] = []
        self._inexact: set[_Symptom] = set()  # a condition was refuted, so no other is trusted
        self.need_a_person: dict[_Symptom, str] = {}

    def numbered_after(self, written: int) -> list[Known]:
        """For the next run to test, beside the entries that are written."""
        self._pending = [
            (symptom, replace(known, number=number, origin=f"proposed known failure {number}"))
            for number, (symptom, known) in enumerate(self._pending, start=written + 1)
        ]
        return [known for _, known in self._pending]

    def settle(self, summary: Summary) -> tuple[list[Known], list[Known]]:
        """After that run: the proposals that held, and those that did not."""
        numbers = {number for backend in summary.backends.values() for number in backend.refuted}
        self._inexact |= {symptom for symptom, known in self._pending if known.number in numbers}
        tested, self._pending = [known for _, known in self._pending], []
        return [k for k in tested if k.number not in numbers], [k for k in tested if k.number in numbers]

    def propose(self, summary: Summary) -> bool:
        """For the failures of that run. False if there is nothing to propose."""
        by_symptom: defaultdict[_Symptom, list[Failure]] = defaultdict(list)
        for backend in summary.backends.values():
            for failure in backend.found.values():
                by_symptom[backend.about.label, failure.op, failure.symptom.kind].append(failure)
        self.need_a_person = {}
        for symptom, failures in by_symptom.items():
            self._pending += [(symptom, known) for known in self._entries(symptom, failures)]
        return bool(self._pending)

    def _entries(self, symptom: _Symptom, failures: list[Failure]) -> list[Known]:
        first, label = failures[0], symptom[0]
        what = f"{first.fault.kind}{' in ' + first.op if first.op else ''} on {label}"
        if not first.steps or first.fault.kind == "flaky":
            self.need_a_person[symptom] = f"{what}: no case brings it back reliably"
            return []
        exact = [(f, f.trigger.when) for f in failures if f.trigger and f.trigger.tried and not f.trigger.passes]
        if symptom not in self._inexact and len(exact) == len(failures):
            return list({str(when): self._known(label, failure, when) for failure, when in exact}.values())
        cases = dict.fromkeys(case for failure in failures for case in (*failure.steps, *failure.met))
        if any(len(failure.steps) > 1 for failure in failures):
            self.need_a_person[symptom] = f"{what}: no condition fits it exactly, and it depends on earlier calls"
        elif len(cases) > MOST_PINNED:
            self.need_a_person[symptom] = f"{what}: no condition fits it exactly, and over {MOST_PINNED} cases fail"
        else:
            return [replace(self._known(label, first, Condition()), cases=tuple(cases)[1:])]
        return []

    def _known(self, label: str, failure: Failure, when: Condition) -> Known:
        message = failure.fault.message.partition("\n")[0]
        reason = self._reason or f"accepted on {date.today()}: {message:.120}"
        return Known(label, failure.fault.kind, reason, when, failure.steps, is_proposed=True)
