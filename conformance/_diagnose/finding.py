"""One condition under which one op fails, and the failures that the reports show for it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from uuid import uuid4

from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._diagnose.logbook import Failed
from tensor_conformance._diagnose.trigger import Trigger
from tensor_conformance._model.case import Steps

_MOST_REPRODUCTIONS = 3  # of a history, that end at this finding
_MOST_LOOKS_BEHIND = 2  # an inexact trigger. Each is a whole diagnosis


@dataclass(eq=False)
class Finding:
    anchors: list[Failed]  # the cases that its condition must hold for, the smallest first
    trigger: Trigger
    failures: list[Failure] = field(default_factory=list)  # one for each way in which it shows
    neighbours: Collection[Steps] = ()  # of its smallest case: those that differ from it in one thing
    bug: str = field(default_factory=lambda: uuid4().hex)
    builds_up: bool = False  # it needs many calls of any kind, and so has no condition
    rediscovered: int = 0
    refuted: int = 0  # how often a case of the run has met its condition and passed
    looked_behind: int = 0

    @property
    def smallest(self) -> Failed:
        return self.anchors[0]

    @property
    def needs_state(self) -> bool:
        return len(self.smallest.steps) > 1

    @property
    def may_hide_another(self) -> bool:
        return not self.trigger.is_sufficient and not self.needs_state and self.looked_behind < _MOST_LOOKS_BEHIND

    def has_reached(self, shrunk: Failed) -> bool:
        """Whether shrinking has ended at one of its cases, or one change away."""
        return shrunk.steps in self.neighbours or any(shrunk.steps == anchor.steps for anchor in self.anchors)

    def accounts_for(self, failed: Failed) -> bool:
        if self.rediscovered < _MOST_REPRODUCTIONS:
            return self.trigger.accounts_for(failed)
        # Once it keeps turning up, stop replaying history to learn that a case fails only after others.
        return self.trigger.symptom.agrees_with(failed.symptom) and self.trigger.when.on_one_step().holds(failed.traits)

    def shown_as(self, failed: Failed) -> Failure | None:
        return next((failure for failure in self.failures if failed.symptom.is_shown_by(failure.symptom)), None)

    def publish(self) -> None:
        for failure in self.failures:
            failure.trigger, failure.bug = self.trigger, self.bug
