"""One condition under which one op fails, and the rules by which two of them are one.

Whatever those decide, each symptom is shown with a case of its own.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from uuid import uuid4

from tensor_conformance._diagnose.bugs import Clues, Sighting, fail_alike, geometry, is_one_thing, lies_within
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._diagnose.learning import is_sufficient
from tensor_conformance._diagnose.logbook import Logbook
from tensor_conformance._diagnose.neighbours import neighbours_in_words
from tensor_conformance._diagnose.seen import Failed
from tensor_conformance._diagnose.trigger import Trigger, has_stood
from tensor_conformance._model.case import Steps

_MOST_REPRODUCTIONS = 3  # of a history, that end at this finding
_MOST_LOOKS_BEHIND = 2  # an inexact trigger. Each is a whole diagnosis
_MOST_MISSED = 0.1  # of a bug's failures. A condition that leaves more is true of a corner, and hides the cause
_MOST_SIGHTINGS = 40  # that a failure carries to other processes: enough to tell 95% from 80%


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
    tested_anew: int = 0  # for so many of those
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
        return self.trigger.symptom.agrees_with(failed.symptom) and self.trigger.when.on_one_step().holds(failed.names)

    def may_own(self, failed: Failed) -> bool:
        """Whether it would fail by this bug anyway, and differs only in where the damage has landed."""
        is_alike = failed.symptom.sort == self.trigger.symptom.sort and not failed.symptom.changes_values
        return is_alike and self.trigger.is_likely and self.trigger.when.holds(failed.names)

    def shown_as(self, failed: Failed) -> Failure | None:
        return next((failure for failure in self.failures if failed.symptom.is_shown_by(failure.symptom)), None)

    def sightings(self, logbook: Logbook) -> list[Sighting]:
        own = self.smallest, *filter(self.trigger.accounts_for, logbook.failures)
        return [(failed.names, failed.symptom) for failed in own]

    def clues(self, logbook: Logbook) -> Clues:
        _, *others = self.sightings(logbook)
        return Failure(self.smallest.fault, self.smallest.steps, self.trigger, sightings=others, bug=self.bug).clues

    def publish(self, logbook: Logbook, findings: Sequence["Finding"], undiagnosed: Sequence[Failure]) -> None:
        """Brings its failures up to date. The others are all that its op has."""
        missed = _share_missed([other.trigger for other in findings if other.bug == self.bug], logbook)
        is_left = any(self.trigger.symptom.agrees_with(failure.symptom) for failure in undiagnosed)
        is_exact = is_sufficient(1, missed) and not is_left and self._has_stood(logbook)
        is_shown = self.trigger.is_likely and missed <= _MOST_MISSED
        neighbours = "" if is_exact else neighbours_in_words(self.smallest, logbook.telling_passes(self.smallest))
        trigger = replace(self.trigger, is_shown=is_shown, is_exact=is_exact, neighbours=neighbours)
        sightings = self.sightings(logbook)
        sample = sightings[:: math.ceil(len(sightings) / _MOST_SIGHTINGS)]
        for failure in self.failures:
            failure.trigger, failure.bug, failure.sightings = trigger, self.bug, sample

    def _has_stood(self, logbook: Logbook) -> bool:
        """In the experiments, and in the run since."""
        met = self.trigger.failures + sum(failure.times_met.total() for failure in self.failures)
        return is_sufficient(met, self.refuted - self.tested_anew) and has_stood(self.trigger, logbook, self.smallest)


def _share_missed(triggers: Sequence[Trigger], logbook: Logbook) -> float:
    """Of the failures like those of one bug: the share that meets none of its likely conditions."""
    alike = [failed for failed in logbook.failures if any(t.symptom.agrees_with(failed.symptom) for t in triggers)]
    likely = [trigger.when for trigger in triggers if trigger.is_likely]
    return sum(not any(when.holds(failed.names) for when in likely) for failed in alike) / max(len(alike), 1)


def may_be_one_finding(old: Finding, new: Finding, joint: Trigger) -> bool:
    """They fail alike, or no experiment has told the new one's cases from the old one's.

    Or they differ as the landings of one wrong address do, and the `joint` condition has no need to tell them apart.
    Two displacements are mostly two bugs, unless it is shorter than either of theirs.
    """
    first, second = old.trigger.symptom, new.trigger.symptom
    if first.sort != second.sort or old.needs_state != new.needs_state:
        return False
    if fail_alike(old.trigger, new.trigger) or new.trigger.when.holds(old.smallest.names):
        return True
    if first.changes_values or second.changes_values or not is_one_thing(joint.when):
        return False
    lengths = old.trigger.when.length, new.trigger.when.length
    return joint.when.length <= max(lengths) if first.kind != second.kind else joint.when.length < min(lengths)


def are_one_finding(old: Finding, new: Finding, joint: Trigger, logbook: Logbook) -> bool:
    """The `joint` condition fits both, or none fits either."""
    if not old.trigger.is_firm and not new.trigger.is_firm:
        return True
    return joint.is_firm and all(lies_within(finding.sightings(logbook), joint) for finding in (old, new))


def is_part_of(part: Finding, whole: Finding, logbook: Logbook) -> bool:
    """It fails alike, and its condition adds nothing. An exact one gives way only to a vaguer form of itself."""
    if part.needs_state or whole.needs_state or not fail_alike(part.trigger, whole.trigger):
        return False
    shares_a_clause = geometry(part.trigger.when) & geometry(whole.trigger.when)
    is_no_loss = whole.trigger.is_firm or not part.trigger.is_firm or bool(shares_a_clause)
    return is_no_loss and lies_within(part.sightings(logbook), whole.trigger)
