"""Catches a backend whose declines depend on its state and not on the case, as when it has lost its device."""

from collections import Counter
from collections.abc import Callable

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.outcome import Outcome
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import slots_spanned
from tensor_conformance._model.properties import writes_something
from tensor_conformance._run.events import Working
from tensor_conformance._run.result import Cell

_SMALL, _MODEST = 1 << 16, 1 << 22  # elements, of a case that is run again often, and of one that is run again once
_MOST_RETRIED, _MOST_ASKED_AGAIN = 16, 256

Run = Callable[[Case], Working[Outcome]]


class Declines:
    """Only a case that ran first or alone is run again, since a later step has other data. Checks raise `BadInput`."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._passed: dict[Cell, Case] = {}  # the latest of each cell, the oldest first
        self._earliest: list[Case] = []  # that passed, to ask a `where` about again
        self._declined: dict[tuple[str, str], Case] = {}  # likewise, by op and reason
        self._in_a_row: Counter[Cell] = Counter()

    def note(self, first: Case, outcome: Outcome) -> None:
        """`first` is the first of the steps that had this outcome."""
        if (
            outcome.status == "passed"
            and sum([spec._slots for spec in first._tensors]) <= _SMALL
            and writes_something(first)
        ):
            cell = Cell.of(first)
            self._passed.pop(cell, None)
            self._passed[cell], self._in_a_row[cell] = first, 0
            if len(self._earliest) < _MOST_ASKED_AGAIN:
                self._earliest.append(first)
        elif outcome.status == "unsupported" and not outcome.declined_step and slots_spanned(first) <= _MODEST:
            self._declined.pop((first.op.name, outcome.reason), None)
            self._declined[first.op.name, outcome.reason] = first
            if len(self._declined) > _MOST_RETRIED:
                del self._declined[next(iter(self._declined))]

    def check_after(self, declined: Case, run: Run) -> Working[None]:
        """Runs a like case that has passed: after one decline in a cell, after two in a row, after four, and so on."""
        cell = Cell.of(declined)
        self._in_a_row[cell] += 1
        if not self._passed or self._in_a_row[cell].bit_count() > 1:
            return
        passed = self._passed.get(cell) or next(reversed(self._passed.values()))
        outcome = yield from run(passed)
        if outcome.status in ("unsupported", "excluded"):
            raise self._now_declines(passed, outcome.reason or "its rows have changed")

    def check_where(self) -> None:
        """A `where` that turns false steers generation away, and so no case is declined."""
        for passed in (*self._passed.values(), *self._earliest):
            if not self._worker.admits(passed):
                raise self._now_declines(passed, "its `where` no longer admits it")

    def check_afresh(self, run: Run) -> Working[None]:
        """Runs declined cases on a fresh worker. A backend with no room for new kernels still passes the old cases."""
        while self._declined:
            (_, reason), declined = self._declined.popitem()
            outcome = yield from run(declined)
            if outcome.status == "passed":
                raise self._unsteady(f"declined a case that it passes after a restart: {reason}", declined)

    def _now_declines(self, passed: Case, reason: str) -> BadInput:
        return self._unsteady(f"has begun to decline what it passed before: {reason}", passed)

    def _unsteady(self, what: str, case: Case) -> BadInput:
        return BadInput(f"backend {self._worker.description.label} {what}\n  {case}")
