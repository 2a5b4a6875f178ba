"""Sorts one backend's failing cases into bugs, so that each is shrunk and reported once."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tensor_conformance._case import Case, Steps
from tensor_conformance._diagnosis.failure import Failure, symptom_of
from tensor_conformance._diagnosis.known import Known
from tensor_conformance._diagnosis.reproduce import Reproducer
from tensor_conformance._diagnosis.trigger import MOSTLY, Observation, learn
from tensor_conformance._diagnosis.vary import Variations
from tensor_conformance._engine.outcome import FATAL, Fault
from tensor_conformance._traits import traits_of
from tensor_conformance._worker.worker import Worker
from tensor_conformance.ops._base import Traits

_MOST_BUGS = 4  # with one symptom in one op; past that, a condition is only being cut into pieces
# Of the time that a run has left, for each phase of one diagnosis: cutting down a history, shrinking, and varying.
_SHARE_OF_TIME = 1 / 3
_LEAST_SECONDS = 1  # a run that is out of time still spares this
_NEARLY_ALL = 0.95
_MOST_REPRODUCTIONS = 3  # that end at a bug already reported


@dataclass
class _Bug:
    failure: Failure
    anchors: list[Traits]  # of the cases that its condition must hold for
    observations: list[Observation]
    rediscovered: int = 0

    def covers(self, traits: Traits) -> bool:
        when = self.failure.trigger.when
        # Once it keeps turning up, stop replaying history to learn that a case fails only after others.
        return (when.on_one_step() if self.rediscovered >= _MOST_REPRODUCTIONS else when).holds(traits)

    def absorb(self, traits: Traits, observations: Sequence[Observation] = ()) -> None:
        self.anchors.append(traits)
        self.observations += observations
        self.failure.trigger = learn(self.anchors, self.observations)


class Investigator:
    def __init__(self, worker: Worker, known: Sequence[Known], seconds: float) -> None:
        self._worker, self._known, self._most_seconds = worker, known, seconds
        self._bugs: list[_Bug] = []

    @property
    def _seconds(self) -> float:
        left = self._worker.deadline - time.monotonic()
        return min(self._most_seconds, max(left * _SHARE_OF_TIME, _LEAST_SECONDS))

    def hangs(self, case: Case) -> bool:
        """Whether a hang that is already reported is likely to take this case too."""
        return any(bug.covers(traits_of((case,))) for bug in self._like(case, "timeout"))

    def recognise(self, steps: Steps, fault: Fault) -> Failure | None:
        """The bug already reported whose condition accounts for a failure of the last step."""
        for bug in self._like(steps[-1], symptom_of(fault)):
            if bug.covers(traits_of(steps[-1:])) or bug.covers(traits_of(steps)):
                return bug.failure
        return None

    def investigate(self, steps: Steps, fault: Fault, history: Sequence[Case]) -> Failure:
        """The bug behind a failure that was not recognised. It may still prove to be one already reported."""
        traits = traits_of(steps[-1:])
        flaky = self._like(steps[-1], "flaky")
        if flaky and not all(self._worker.run(steps, hurry=True).fault for _ in range(_MOST_REPRODUCTIONS)):
            return flaky[0].failure
        if self._seconds == 0:
            explained = None if fault.kind in FATAL else self._worker.run(steps, explained=True).fault
            return self._added(_Bug(Failure(explained or fault, steps), [traits], [])).failure
        reproducer = Reproducer(self._worker, self._seconds)
        found = reproducer.smallest(steps, fault, history, self._is_taken(steps, fault))
        if found is None:
            # Only so much history can be replayed, so a bug that needs a long one does not always come back.
            flaky += [bug for bug in self._like(steps[-1], symptom_of(fault)) if len(bug.failure.steps) > 1]
            return (flaky[0] if flaky else self._added(_Bug(_flaky(steps, fault), [traits], []))).failure
        bug = self._bug_of(*found, is_smallest=reproducer.finished)
        if len(bug.failure.steps) == 1 and bug.failure.symptom == symptom_of(fault) and not bug.covers(traits):
            # Unless one condition fits both, shrinking may have slipped into another bug. The next such case will tell.
            is_settled = bug.failure.trigger.is_exact and not bug.rediscovered
            if not is_settled or learn([*bug.anchors, traits], bug.observations).share >= _NEARLY_ALL:
                bug.absorb(traits)
        return bug.failure

    def _bug_of(self, steps: Steps, fault: Fault, is_smallest: bool) -> _Bug:
        traits, like = traits_of(steps), self._like(steps[-1], symptom_of(fault))
        for bug in like:
            same_cause = bool(fault.cause) and fault.cause == bug.failure.fault.cause
            both_need_state = len(steps) > 1 and len(bug.failure.steps) > 1 and not bug.failure.trigger.is_exact
            if bug.covers(traits) or same_cause or both_need_state:
                bug.rediscovered += 1
                if not bug.covers(traits):
                    bug.absorb(traits)
                return bug
        notes = self._notes(steps, fault) + ("not fully shrunk: --shrink-time ran out",) * (not is_smallest)
        variations = Variations(self._worker, steps, symptom_of(fault), self._is_taken(steps, fault))
        trigger, observations = variations.explore(time.monotonic() + self._seconds / 2), variations.observations
        for bug in like:
            # If this condition takes in the other bug, or one condition fits both, that one was drawn too tightly.
            includes = trigger.share >= MOSTLY and trigger.when.holds(bug.anchors[0])
            together = learn([*bug.anchors, traits], [*bug.observations, *observations], least_share=_NEARLY_ALL)
            if includes or together.share >= _NEARLY_ALL or len(like) >= _MOST_BUGS:
                bug.absorb(traits, observations)
                return bug
        return self._added(_Bug(Failure(fault, steps, trigger, notes), [traits], observations))

    def _notes(self, steps: Steps, fault: Fault) -> tuple[str, ...]:
        if len(steps) > 1:
            difference = traits_of(steps)["step_change"]
            return (
                f"needs state from an earlier call: step {len(steps)} passes alone on a fresh backend, and differs "
                f"from the step before in its {difference}; look for a cache whose key leaves something out",
            )
        if fault.call:
            self._worker.refresh()
            if self._worker.run(steps, only_call=fault.call, hurry=True).status == "passed":
                return (
                    f"needs state from an earlier call: call {fault.call + 1} of this case, on new tensors, fails, "
                    "yet passes alone on a fresh backend; look for a cache that keeps old addresses or data",
                )
        return ()

    def _is_taken(self, steps: Steps, fault: Fault) -> Callable[[Steps], bool]:
        conditions = [
            b.failure.trigger.when for b in self._like(steps[-1], symptom_of(fault)) if b.failure.trigger.is_exact
        ]
        known = [entry for entry in self._known if entry.has_kind(fault.kind) or entry.kind in FATAL]

        def is_taken(candidate: Steps) -> bool:
            traits = traits_of(candidate) if conditions else {}
            return any(when.holds(traits) for when in conditions) or any(entry.covers(candidate) for entry in known)

        return is_taken

    def _like(self, case: Case, symptom: str) -> list[_Bug]:
        return [bug for bug in self._bugs if (bug.failure.op, bug.failure.symptom) == (case.op.name, symptom)]

    def _added(self, bug: _Bug) -> _Bug:
        self._bugs.append(bug)
        return bug


def _flaky(steps: Steps, fault: Fault) -> Failure:
    note = "it did not fail again reliably on a fresh backend, alone or after the same earlier cases"
    return Failure(replace(fault, kind="flaky", message=f"{fault.kind}: {fault.message}"), steps, notes=(note,))
