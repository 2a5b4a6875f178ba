"""Finds the least that brings a failure back on a fresh worker."""

import time
from collections.abc import Callable, Sequence

from tensor_conformance._case import Case, Steps
from tensor_conformance._diagnosis.failure import symptom_of
from tensor_conformance._diagnosis.reductions import without_some
from tensor_conformance._diagnosis.shrink import shrink
from tensor_conformance._engine.outcome import Fault
from tensor_conformance._worker.worker import Worker

Reproduced = tuple[Steps, Fault]

_CONFIRMATIONS = 3
# All steps of a sequence stay in memory.
_MOST_HISTORY_BYTES = 1 << 30


class Reproducer:
    def __init__(self, worker: Worker, seconds: float) -> None:
        self._worker = worker
        self._seconds = seconds
        self.finished = False  # whether shrinking ran out of candidates rather than time
        self._deadline = time.monotonic() + seconds

    def smallest(
        self, steps: Steps, fault: Fault, history: Sequence[Case], is_taken: Callable[[Steps], bool]
    ) -> Reproduced | None:
        """None if the failure does not come back. Shrinking keeps clear of the cases that another bug `is_taken` by."""
        found = self._alone(steps, fault) or self._from_history(steps, history)
        if found is None:
            return None
        steps, fault = found
        wanted = symptom_of(fault)
        layouts = list(dict.fromkeys(f for row in self._worker.description.rows for f in row._families))

        def fault_of(candidate: Steps) -> Fault | None:
            is_allowed = not is_taken(candidate) and all(map(self._worker.admits, candidate))
            return self._worker.run(candidate, hurry=True).fault if is_allowed else None

        def is_wanted(candidate: Steps, again: Fault | None) -> bool:
            return again is not None and symptom_of(again) == wanted and again.step == len(candidate) - 1

        def fails(candidate: Steps) -> bool:
            return is_wanted(candidate, fault_of(candidate))

        def fails_afresh(candidate: Steps) -> bool:
            was_fresh, again = self._worker.is_fresh, fault_of(candidate)
            if again and not was_fresh:
                self._worker.refresh()
                again = fault_of(candidate)
            return is_wanted(candidate, again)

        # A live worker is far faster, but the candidates before may be what makes one fail.
        self._deadline = time.monotonic() + self._seconds
        for test in [fails, fails_afresh] if len(steps) == 1 else [fails_afresh]:
            small = shrink(steps, test, layouts, self._deadline)
            self.finished = time.monotonic() < self._deadline
            confirmed = self._on_fresh_worker(small)
            if confirmed and symptom_of(confirmed[1]) == wanted:
                return confirmed if self._is_steady(confirmed[0]) else None
        self.finished = False
        return self._on_fresh_worker(steps)

    def _is_steady(self, steps: Steps) -> bool:
        """Shrinking tries so many candidates that a failure by chance is sure to meet some."""
        if len(steps) == 1 and all(self._worker.run(steps, hurry=True).fault for _ in range(_CONFIRMATIONS)):
            return True
        return all(self._on_fresh_worker(steps, hurry=True) for _ in range(_CONFIRMATIONS))

    def _alone(self, steps: Steps, fault: Fault) -> Reproduced | None:
        # The full timeout has been spent on this hang once, and will be again on its smallest case.
        hurry = fault.kind == "timeout"
        return self._on_fresh_worker(steps[-1:], hurry) or (
            self._on_fresh_worker(steps, hurry) if len(steps) > 1 else None
        )

    def _from_history(self, steps: Steps, history: Sequence[Case]) -> Reproduced | None:
        if not history:
            return None
        same_op = [case for case in history if case.op.name == steps[-1].op.name]
        tries = dict.fromkeys(_affordable(past) for past in ([history[-1]], same_op, list(history)))
        found = next(filter(None, (self._on_fresh_worker((*past, *steps)) for past in tries)), None)
        while found and time.monotonic() < self._deadline:
            in_time = (fewer for fewer in without_some(found[0]) if time.monotonic() < self._deadline)
            shorter = next(filter(None, (self._on_fresh_worker(fewer, hurry=True) for fewer in in_time)), None)
            if shorter is None:
                break
            found = shorter
        return found

    def _on_fresh_worker(self, steps: Steps, hurry: bool = False) -> Reproduced | None:
        self._worker.refresh()
        outcome = self._worker.run(steps, explained=True, hurry=hurry)
        return (steps[: outcome.fault.step + 1], outcome.fault) if outcome.fault else None


def _affordable(history: Sequence[Case]) -> Steps:
    """The latest steps that fit in memory together."""
    room, count = _MOST_HISTORY_BYTES, 0
    for case in reversed(history):
        room -= 8 * case._largest() * case.dtype.itemsize
        if room < 0:
            break
        count += 1
    return tuple(history[len(history) - count :])
