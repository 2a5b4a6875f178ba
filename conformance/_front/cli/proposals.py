"""The known failures that `accept` would write. Too wide a condition would hide other bugs, so each is tested."""

from collections import defaultdict
from dataclasses import replace
from datetime import date
from itertools import chain

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.failure import MOST_PINNED, Failure
from tensor_conformance._diagnose.known import Known
from tensor_conformance._report.summary import Summary
from tensor_conformance._run.known_tables import require_readable
from tensor_conformance._run.request import Request

_Symptom = tuple[str, str, str]  # the backend's label, the op, and how it fails
_NONE_HELD = "no entry for it held when the suite ran again"


class _NeedsAPerson(Exception):
    pass


class Proposals:
    def __init__(self, reason: str | None) -> None:
        self._reason = reason
        self._pending: list[tuple[_Symptom, Known]] = []
        self._inexact: set[_Symptom] = set()  # a condition was refuted, so no other is trusted
        self._unrecorded: dict[_Symptom, str] = {}  # with the reason. A later run that passes takes none away

    def need_a_person(self) -> list[str]:
        """What has failed in some run, and has no entry."""
        unrecorded = self._unrecorded.items()
        return [f"{kind}{op and ' in ' + op} on {label}: {why}" for (label, op, kind), why in unrecorded]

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
        for symptom, known in self._pending:
            if known.number not in numbers and self._unrecorded.get(symptom) == _NONE_HELD:
                del self._unrecorded[symptom]
        tested, self._pending = [known for _, known in self._pending], []
        return [k for k in tested if k.number not in numbers], [k for k in tested if k.number in numbers]

    def propose(self, summary: Summary, request: Request) -> bool:
        """For the failures of that run. False if there is nothing to propose."""
        for agenda in request.agendas:
            backend = summary.backends.get(str(agenda.target))
            if backend is None:
                continue
            by_symptom: defaultdict[_Symptom, list[Failure]] = defaultdict(list)
            for failure in backend.found.values():
                by_symptom[backend.about.label, failure.op, failure.symptom.kind].append(failure)
            for symptom, failures in by_symptom.items():
                try:
                    entries = self._entries(symptom, failures)
                    for known in entries:
                        require_readable(known, request.settings.file, agenda.vocabulary)
                except _NeedsAPerson as why:
                    self._unrecorded[symptom] = str(why)
                except BadInput as error:
                    self._unrecorded[symptom] = f"its entry could not be read back: {error}"
                else:
                    self._unrecorded[symptom] = _NONE_HELD
                    self._pending += [(symptom, known) for known in entries]
        return bool(self._pending)

    def _entries(self, symptom: _Symptom, failures: list[Failure]) -> list[Known]:
        first, (label, op, _) = failures[0], symptom
        if not first.steps or first.fault.kind == "flaky":
            raise _NeedsAPerson("no case brings it back reliably")
        exact = [(f, f.trigger.when) for f in failures if f.trigger and f.trigger.tried and not f.trigger.passes]
        if symptom not in self._inexact and len(exact) == len(failures):
            entries = (self._known(label, failure, when) for failure, when in exact)
            return list({(str(known.when), known.only): known for known in entries}.values())
        cases = dict.fromkeys(case for failure in failures for case in (*failure.steps, *failure.met))
        # Damage that one op has done may be met in a case of any other.
        if any(len(failure.steps) > 1 for failure in failures) or any(case.op.name != op for case in cases):
            raise _NeedsAPerson("no condition fits it exactly, and it depends on earlier calls")
        if len(cases) > MOST_PINNED:
            raise _NeedsAPerson(f"no condition fits it exactly, and over {MOST_PINNED} cases fail")
        particulars = [failure.fault.particulars for failure in failures]
        named = tuple(dict.fromkeys(chain.from_iterable(particulars))) if all(particulars) else ()
        return [replace(self._known(label, first, Condition()), cases=tuple(cases)[1:], only=named)]

    def _known(self, label: str, failure: Failure, when: Condition) -> Known:
        fault = failure.fault
        message = fault.message.partition("\n")[0]
        reason = self._reason or f"accepted on {date.today()}: {message:.120}"
        return Known(label, fault.kind, reason, when, failure.steps, is_proposed=True, only=fault.particulars)
