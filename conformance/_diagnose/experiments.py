"""Finds a bug's trigger: changes one thing at a time, and then tries to refute each condition that fits."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.outcome import Outcome
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.logbook import Logbook
from tensor_conformance._diagnose.plainness import is_affordable
from tensor_conformance._diagnose.seen import Failed
from tensor_conformance._diagnose.thresholds import bisect
from tensor_conformance._diagnose.trigger import Trigger
from tensor_conformance._diagnose.variations import Variations
from tensor_conformance._host.worker.worker import OutOfTime, Worker
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.programs import is_one_program
from tensor_conformance.strategies._neighbours.twins import as_offered
from tensor_conformance.strategies._space import Space

_MOST_ROUNDS = 8
_REFUTING_STARTS = 20  # about as likely to be picked as all the failures together
_PROMISING = 0.25  # passes for each failure inside a condition, up to which it is worth many fresh cases
_ROUNDS_TO_STAND = 2  # that a condition must come through unchanged


class Experiments:
    """What they show goes into the logbook. `is_spared` tells the cases that are known to fail for another reason."""

    def __init__(
        self, worker: Worker, logbook: Logbook, smallest: Failed, is_spared: Callable[[Steps], bool], deadline: float
    ) -> None:
        self._worker, self._logbook, self._smallest = worker, logbook, smallest
        self._is_spared, self._deadline = is_spared, deadline
        space = Space(worker.description.rows, smallest.steps[-1].op.name, None, worker.admits)
        self._variations = Variations(space, smallest.steps, self._is_new, logbook.drawn)

    def find_trigger(self, infer: Callable[[Condition], Trigger]) -> Trigger:
        """`infer` gives the best trigger for the logbook as it stands, from the condition before."""
        with suppress(OutOfTime, BadInput):  # the second, from someone's op that cannot be drawn for an edited shape
            self._run_all(self._variations.one_change_each(), set())
        return self.tested(infer(Condition()), infer)

    def tested(self, trigger: Trigger, infer: Callable[[Condition], Trigger]) -> Trigger:
        """This trigger, or the one that takes its place when it is refuted."""
        stood = 0
        for _ in range(_MOST_ROUNDS):
            if stood == _ROUNDS_TO_STAND or time.monotonic() > self._deadline:
                break
            with suppress(OutOfTime, BadInput):
                self._test(trigger, has_stood=stood > 0 and trigger.passes <= _PROMISING * trigger.failures)
            earlier, trigger = trigger, infer(trigger.when)
            stood = stood + 1 if trigger.when == earlier.when else 0
        return trigger

    def neighbours(self) -> set[Steps]:
        return set(self._variations.neighbours())

    def _test(self, trigger: Trigger, *, has_stood: bool) -> None:
        when, length = trigger.when, len(self._smallest.steps)
        failures = list(filter(trigger.accounts_for, self._logbook.failures)) or [self._smallest]
        passes = self._logbook.telling_passes(self._smallest)
        if length == 1:
            bisect(when, failures, passes, self._is_possible, self._fails)
        # Where a few cases inside the condition pass, their neighbours tell a missing clause from chance.
        refuting = [seen.steps for seen in passes if when.holds(seen.names)]
        starts = [failed.steps for failed in failures] + (refuting * _REFUTING_STARTS)[-_REFUTING_STARTS:]
        starts, is_costly = [steps for steps in starts if len(steps) == length], not self._smallest.spares_the_worker
        variations = self._variations.testing(when, starts, has_stood=has_stood, is_costly=is_costly)
        self._run_all(variations, self._logbook.aimed_at[when])

    def _is_new(self, steps: Steps) -> bool:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        return steps not in self._logbook.tried and not self._is_spared(steps)

    def _is_possible(self, case: Case) -> bool:
        smallest = self._smallest.steps[-1]
        is_offered = as_offered(Fixed(), smallest, case) == case
        return is_offered and self._is_new((case,)) and is_affordable(smallest, case) and self._worker.admits(case)

    def _fails(self, case: Case) -> bool | None:
        return {"failed": True, "passed": False}.get(self._run((case,)).status)

    def _run_all(self, variations: Iterable[Steps], record: set[Steps]) -> None:
        for steps in self._worker.ahead(variations) if self._smallest.spares_the_worker else variations:
            if time.monotonic() > self._deadline:
                raise OutOfTime
            self._run(steps)
            record.add(steps)

    def _run(self, steps: Steps) -> Outcome:
        if len(self._smallest.steps) > 1 and not is_one_program(self._smallest.steps):  # which each run compiles anew
            self._worker.refresh()
        outcome = self._worker.run(steps, hurry=True, is_edit=True)
        if outcome.status == "passed" or (outcome.fault and outcome.fault.step == len(steps) - 1):
            self._logbook.add(steps, outcome.fault)
        return outcome
