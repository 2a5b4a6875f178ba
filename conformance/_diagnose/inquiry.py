"""Sorts the failing cases of one op into findings, so that each is shrunk and explained once."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tensor_conformance._check.outcome import FATAL
from tensor_conformance._diagnose.allowance import Allowance
from tensor_conformance._diagnose.bugs import fail_alike, is_one_thing, lies_within, same_bug
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.erratic import erratic_notes, widen
from tensor_conformance._diagnose.experiments import Experiments
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._diagnose.finding import Finding, are_one_finding, is_part_of, may_be_one_finding
from tensor_conformance._diagnose.formula import FORMULA_SHARE, with_settled_formula
from tensor_conformance._diagnose.known import Known
from tensor_conformance._diagnose.logbook import Logbook, least_like, of_the_worst_kernel
from tensor_conformance._diagnose.plainness import size
from tensor_conformance._diagnose.relations import walks
from tensor_conformance._diagnose.reproduce import Reproducer
from tensor_conformance._diagnose.seen import Failed, Seen
from tensor_conformance._diagnose.state_notes import builds_up, heap_notes, state_notes
from tensor_conformance._diagnose.symptom import Symptom
from tensor_conformance._diagnose.trigger import Trigger, infer
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Case, Steps

_MOST_FINDINGS = 8  # in one op. Past that, its failures are listed as not diagnosed
_MOST_CONDITIONS = 3  # for one symptom in one op. The last takes in all that is left, even if it is then inexact
_MOST_UNDIAGNOSED = 12  # and then one for each kind, since a message may have other words each time
_MOST_LEADS = 4  # failures that a diagnosis comes across and goes on to explain
_MOST_REFUTATIONS = 3  # by the run's own cases, for which a condition is tested anew
_FLAKY_TRIALS = 3
_SEEN_ONCE = "it did not fail so again on a fresh backend, alone or after the same earlier cases"
_NO_TIME_FOR_HISTORY = "it passed alone on a fresh backend, and --shrink-time ran out in replaying the earlier cases"
_UNSTEADY = "it failed again on a fresh backend, but not every time"
_REPLAY_MAY_PASS = (
    "a replay may well pass, which does not clear it: look for a race, or for memory that is not initialised"
)


class Inquiry:
    """`allowance` has the time of the diagnosis in hand. `familiar` gives the clauses of other ops' findings."""

    def __init__(
        self,
        op: str,
        worker: Worker,
        known: Sequence[Known],
        allowance: Allowance,
        familiar: Callable[[], set[str]],
    ) -> None:
        self._worker, self._known, self._allowance, self._familiar = worker, known, allowance, familiar
        self._logbook = Logbook(op, worker.description.rows)
        self.findings: list[Finding] = []
        self._undiagnosed: list[Failure] = []
        self._flaky: dict[str, Failure] = {}  # by the sort of symptom

    @property
    def failures(self) -> Iterator[Failure]:
        yield from (failure for finding in self.findings for failure in finding.failures)
        yield from [*self._undiagnosed, *self._flaky.values()]

    def recognise(self, steps: Steps, failed: Failed) -> Failure | None:
        """The failure already reported that accounts for one of the last step, alone or after the others."""
        for view in [failed] if len(steps) == 1 else [failed, Failed.of(steps, failed.fault)]:
            for finding in self._accounting_for(view):
                if failure := finding.shown_as(view):
                    return failure
        return None if self._can_diagnose else self.listed_as(failed)

    def investigate(self, failed: Failed, history: Sequence[Case]) -> Failure:
        """For a failure that was not recognised. It may still prove to be one already reported."""
        if not self._can_diagnose:
            return self._not_diagnosed(failed)
        flaky = self._flaky.get(failed.symptom.sort)
        trials = (self._worker.run(failed.steps, hurry=True) for _ in range(_FLAKY_TRIALS) if self._allowance.left())
        if flaky and not all(trial.fault for trial in trials):
            return flaky
        again = Reproducer(self._worker, self._allowance).again(failed, history)
        if again is None or self._is_another(again, failed):
            return self._not_reproduced(failed, _SEEN_ONCE if self._allowance.left() else _NO_TIME_FOR_HISTORY)
        widen(self._accounting_for(again), again)
        for finding in self._accounting_for(again):
            finding.rediscovered += finding.needs_state
        shown = self._shown_as(again) or self._explain(again)
        if shown is None:
            return self._not_reproduced(failed, _UNSTEADY)
        if len(again.steps) == 1:
            self._follow_leads(again)
        self._look_behind_inexact_triggers()
        # Shrinking may have slipped into another bug, and then the case itself is still to be explained.
        return self._shown_as(again) or self._adopt(again, shown) or self._left_over(again, shown)

    def refuted_by(self, case: Case) -> list[Finding]:
        """Counts a case of the run that has passed against the findings that it meets. Gives those to `revise`."""
        refuted = [
            finding
            for finding in self.findings
            if finding.trigger.is_firm and not finding.needs_state and finding.trigger.when.covers((case,))
            if Seen((case,)).could_show(finding.smallest, finding.smallest.symptom.kind)
        ]
        for finding in refuted:
            finding.refuted += 1
        return [finding for finding in refuted if finding.refuted.bit_count() == 1]  # ever more seldom

    def revise(self, finding: Finding, passed: Case) -> None:
        if finding.tested_anew < _MOST_REFUTATIONS:
            self._logbook.add((passed,), None)
            finding.tested_anew += 1
            anew = partial(self._infer, finding.anchors, own=[finding])
            when = finding.trigger.when
            finding.trigger = self._experiments(finding.smallest).tested(anew(when), anew)
            if finding.trigger.when != when:
                finding.refuted = finding.tested_anew
        self._publish()

    @property
    def _can_diagnose(self) -> bool:
        return self._allowance.left() > 0 and len(self.findings) < _MOST_FINDINGS

    def _accounting_for(self, failed: Failed) -> list[Finding]:
        """Where two bugs meet, the damage may be like that of neither."""
        met = [f for f in self.findings if f.trigger.is_firm and f.trigger.when.holds(failed.names)]
        mixed = [f for f in met if f.shown_as(failed)] if len({finding.bug for finding in met}) > 1 else []
        return [finding for finding in self.findings if finding.accounts_for(failed)] or mixed

    def _shown_as(self, failed: Failed) -> Failure | None:
        return next(filter(None, (finding.shown_as(failed) for finding in self._accounting_for(failed))), None)

    def _follow_leads(self, first: Failed) -> None:
        for _ in range(_MOST_LEADS):
            if not self._can_diagnose:
                return
            self._allowance.begin_a_lead()
            lead = self._next_lead(first)
            if lead is None or not self._explain(lead):
                return

    def _next_lead(self, first: Failed) -> Failed | None:
        """The case that began it, or else the smallest like failure that nothing shows yet."""
        if not self._shown_as(first):
            return first
        alike = (f for f in self._logbook.failures if f.symptom.sort == first.symptom.sort and len(f.steps) == 1)
        leads = [failed for failed in alike if not self._shown_as(failed) and not self._is_spared(failed, failed.steps)]
        return min(leads, key=lambda failed: size(failed.steps), default=None)

    def _look_behind_inexact_triggers(self) -> None:
        """Such a trigger is no evidence that the failures which meet it are one bug, so unlike ones are tried."""
        while self._can_diagnose:
            finding = next((finding for finding in self.findings if finding.may_hide_another), None)
            if finding is None:
                return
            finding.looked_behind += 1
            self._allowance.begin_a_lead()
            covered = [failed for failed in self._logbook.failures if self._accounting_for(failed) == [finding]]
            passes = self._logbook.telling_passes(finding.smallest)
            if stranger := least_like(finding.anchors, of_the_worst_kernel(covered, passes) or covered):
                self._explain(self._smallest_in_its_kernel(stranger), doubted=finding)

    def _smallest_in_its_kernel(self, failed: Failed) -> Failed:
        """Free shrinking from a large case would soon slip into the bug that is known already."""
        reproducer, kernel = Reproducer(self._worker, self._allowance), failed.kernel
        is_spared = partial(self._is_spared, failed)
        return reproducer.smallest(failed, is_spared, lambda smaller: smaller.kernel == kernel) or failed

    def _explain(self, failed: Failed, doubted: Finding | None = None) -> Failure | None:
        """Shrinks it, and gives it a finding unless one accounts for it. None if it does not fail reliably."""

        def others_accounting_for(case: Failed) -> list[Finding]:
            return [finding for finding in self._accounting_for(case) if finding is not doubted]

        finding = next(iter(others_accounting_for(failed)), None)
        is_spared, reproducer = partial(self._is_spared, failed), Reproducer(self._worker, self._allowance)
        is_wanted = finding.accounts_for if finding else lambda smaller: not others_accounting_for(smaller)
        smallest = reproducer.smallest(failed, is_spared, is_wanted)
        if smallest is None:
            return None
        for steps, fault in [(failed.steps, failed.fault), (smallest.steps, smallest.fault), *reproducer.tried]:
            self._logbook.add(steps, fault)
        if doubted and doubted.has_reached(smallest):
            return doubted.shown_as(smallest)
        finding = widen(others_accounting_for(smallest), smallest) or finding
        notes = state_notes(self._worker, smallest, reproducer.finished, self._allowance)
        notes += erratic_notes(smallest.fault)
        if not reproducer.finished:
            notes += ("not fully shrunk: --shrink-time ran out",)
        if finding is None and builds_up(smallest, reproducer.finished):
            after_many = Condition(f"earlier_steps >= {len(smallest.steps) - 1}")
            finding = Finding(
                [smallest], Trigger(after_many, smallest.symptom.as_steady_in([]), failures=1), builds_up=True
            )
            self.findings.append(finding)
        elif finding is None:
            experiments = self._experiments(smallest)
            new = Finding([smallest], experiments.find_trigger(partial(self._infer, [smallest])))
            new.neighbours = experiments.neighbours()
            if new.trigger.is_a_leftover and (alike := self._failing_like(new)):
                with_theirs = partial(self._infer, [smallest], own=alike)
                new.trigger = experiments.tested(with_theirs(Condition()), with_theirs)
            finding = self._placed(new, experiments)
            self._absorb_parts(finding)
        if not finding.shown_as(smallest) or (doubted and not finding.trigger.is_sufficient):
            explained = filter(finding.accounts_for, self._logbook.failures)
            fault = with_settled_formula(self._worker, smallest, explained, self._allowance.left())
            finding.failures.append(Failure(fault, smallest.steps, notes=notes))
        shown = finding.shown_as(smallest)
        self._absorb_leftovers()
        self._publish()
        return shown

    def _publish(self) -> None:
        for finding in self.findings:
            finding.publish(self._logbook, self.findings, self._undiagnosed)

    def _experiments(self, smallest: Failed) -> Experiments:
        deadline = time.monotonic() + self._allowance.left() * (1 - FORMULA_SHARE)
        return Experiments(self._worker, self._logbook, smallest, partial(self._is_spared, smallest), deadline)

    def _placed(self, new: Finding, experiments: Experiments) -> Finding:
        """The finding that it is, or becomes."""
        joint = {old: self._infer([*old.anchors, new.smallest], old.trigger.when, [old]) for old in self.findings}
        for old, trigger in joint.items():
            if may_be_one_finding(old, new, trigger) and are_one_finding(old, new, trigger, self._logbook):
                if trigger.when not in (old.trigger.when, new.trigger.when):
                    trigger = experiments.tested(trigger, partial(self._infer, [*old.anchors, new.smallest], own=[old]))
                if are_one_finding(old, new, trigger, self._logbook):
                    return self._widened(old, new.smallest, trigger)
        self.findings.append(new)
        for old in joint:
            if not fail_alike(old.trigger, new.trigger):  # some of the failures that it took may be the new one's
                old.trigger = self._infer(old.anchors, old.trigger.when, [old])
        clues = new.clues(self._logbook)
        kin = [old for old in joint if same_bug(old.clues(self._logbook), clues) or self._links(old, new, joint[old])]
        self._join({old.bug for old in kin}, new)
        return new

    def _links(self, old: Finding, new: Finding, joint: Trigger) -> bool:
        """Whether an experiment leads from one to the other: a single change, a walk, or a condition that fits both."""
        if fail_alike(old.trigger, new.trigger):
            theirs = filter(old.trigger.accounts_for, self._logbook.failures)
            is_next_to_it = any(failed.steps in new.neighbours for failed in theirs)
            # Beside a condition that cannot be stated, one that can may well be a corner of it.
            is_open = not (old.trigger.is_likely and new.trigger.is_likely)
            return is_open or is_next_to_it or walks(self._worker, new, old, seconds=self._allowance.left() / 2)
        first, second = old.trigger.symptom, new.trigger.symptom
        if not (
            old.trigger.is_likely or new.trigger.is_likely
        ):  # one wrong formula displaces by another amount in each shape
            return first.sort == second.sort and not (first.changes_values or second.changes_values)
        fits_both = joint.is_likely and all(lies_within(f.sightings(self._logbook), joint) for f in (old, new))
        return first.may_be_another_landing_of(second) and is_one_thing(joint.when) and fits_both

    def _failing_like(self, new: Finding) -> list[Finding]:
        return [old for old in self.findings if fail_alike(old.trigger, new.trigger)]

    def _absorb_parts(self, whole: Finding) -> None:
        for part in [other for other in self.findings if other is not whole]:
            if is_part_of(part, whole, self._logbook):
                self._absorb(part, whole)

    def _absorb_leftovers(self) -> None:
        """A finding whose failures another has taken, with its own case, has nothing left to say."""
        for part in [finding for finding in self.findings if finding.trigger.is_a_leftover and not finding.needs_state]:
            if others := [other for other in self.findings if other is not part and other.accounts_for(part.smallest)]:
                self._absorb(part, others[0])

    def _absorb(self, part: Finding, whole: Finding) -> None:
        self.findings.remove(part)
        whole.failures += part.failures
        self._join({part.bug}, whole)

    def _join(self, bugs: set[str], into: Finding) -> None:
        members: list[Finding | Failure] = [*self.findings, *self._undiagnosed]
        for member in members:
            if member.bug in bugs:
                member.bug = into.bug

    def _adopt(self, failed: Failed, shown: Failure) -> Failure | None:
        """The failure that it shrank to takes it in, if they are alike and one condition fits both as well."""
        finding = next(finding for finding in self.findings if any(shown is other for other in finding.failures))
        if not finding.trigger.symptom.agrees_with(failed.symptom):
            return None
        joint = self._infer([*finding.anchors, failed], finding.trigger.when, [finding])
        if not are_one_finding(finding, finding, joint, self._logbook):
            return None
        self._widened(finding, failed, joint)
        self._publish()
        return shown

    def _left_over(self, failed: Failed, shown: Failure) -> Failure:
        """It keeps a case of its own. Having shrunk to a bug whose condition it meets, it is listed under that."""
        failure = self._not_diagnosed(failed)
        if shown.trigger and shown.trigger.when.holds(failed.names) and not failed.symptom.changes_values:
            failure.bug = shown.bug
        return failure

    def _widened(self, finding: Finding, anchor: Failed, trigger: Trigger) -> Finding:
        finding.anchors.append(anchor)
        finding.trigger = trigger
        return finding

    def _infer(self, anchors: Sequence[Failed], earlier: Condition, own: Sequence[Finding] = ()) -> Trigger:
        others = [finding for finding in self.findings if finding not in own]

        def is_taken(failed: Failed) -> bool:
            return any(finding.trigger.accounts_for(failed) for finding in others)

        alike = sum(finding.trigger.symptom.agrees_with(anchors[0].symptom) for finding in others)
        return infer(anchors, self._logbook, is_taken, earlier, _MOST_CONDITIONS - alike, self._familiar())

    def _is_spared(self, failed: Failed, steps: Steps) -> bool:
        """Whether a diagnosis of this failure should keep clear of a case: a known one, or one that costs a worker."""
        if any(k.covers(steps) for k in self._known if k.is_like(failed.fault) or k.holds_back):
            return True
        fatal = (f.trigger for f in self.findings if f.trigger.symptom.kind in FATAL and f.trigger.when)
        return any(trigger.when.covers(steps) for trigger in fatal)

    def _is_another(self, again: Failed, failed: Failed) -> bool:
        """Whether what has come back is an earlier case that fails by itself, or a known failure of another kind."""
        if len(again.steps) == 1 and again.steps[-1] != failed.steps[-1]:
            return True
        others = (known for known in self._known if not known.is_like(failed.fault))
        return any(known.is_like(again.fault) and known.covers(again.steps) for known in others)

    def listed_as(self, failed: Failed) -> Failure | None:
        alike = [failure for failure in self._undiagnosed if failed.symptom.is_shown_by(failure.symptom)]
        if not alike and len(self._undiagnosed) >= _MOST_UNDIAGNOSED:
            alike = [failure for failure in self._undiagnosed if failure.symptom.kind == failed.symptom.kind]
        return next(iter(alike), None)

    def _not_diagnosed(self, failed: Failed) -> Failure:
        if listed := self.listed_as(failed):
            return listed
        again = failed.fault if failed.fault.ends_the_worker else self._worker.run(failed.steps, explained=True).fault
        fault = again if again and failed.symptom.is_shown_by(Symptom.of(again)) else failed.fault
        notes = () if again else ("it did not fail when it was run again at once, so a replay may pass",)
        self._undiagnosed.append(failure := Failure(fault, failed.steps, notes=notes))
        if owner := next((finding for finding in self.findings if finding.may_own(failed)), None):
            failure.bug = owner.bug
        self._publish()
        return failure

    def _not_reproduced(self, failed: Failed, note: str) -> Failure:
        # Only so much history can be replayed, so a bug that needs a long one does not always come back.
        for finding in self.findings:
            if finding.needs_state and (failure := finding.shown_as(failed)):
                return failure
        fault = replace(failed.fault, kind="flaky", message=f"{failed.fault.kind}: {failed.fault.message}")
        notes = note, *(heap_notes(fault, 0) or [_REPLAY_MAY_PASS])
        return self._flaky.setdefault(failed.symptom.sort, Failure(fault, failed.steps, notes=notes))
