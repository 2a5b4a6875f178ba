"""Further workers, on spare cores, that compile the cases which the one that is judged will come to.

Each has a backend of its own, and only the cache on disk is shared. So the history of the judged backend stays as it is
without them, and whatever befalls a helper shows nowhere.
"""

import os
import sys
import time
from collections import deque
from collections.abc import Iterable
from itertools import islice

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._host.worker import wire
from tensor_conformance._host.worker.process import Process
from tensor_conformance._host.worker.serve import OPEN
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import slots_spanned

_MOST_HELPERS = 8  # one worker runs compiled cases about this much faster than it compiles them
_MOST_LOST = 3  # to crashes and hangs; each costs a start, and more are likely to follow
_WINDOW = 64  # cases looked ahead; far enough that a helper is done with the last before the worker is there
_QUEUED = 3  # cases for each helper, so that it is not idle while the worker is at a case of its own
_MOST_CASE_BYTES = 2048  # so that those fit the smallest pipe, and sending never waits for a helper that hangs
_SMALL = 1 << 16  # elements; a larger case is slow whether it compiles or not
_SLOW = 0.02  # seconds; a small case takes a few milliseconds unless it compiles
# Helpers work while so many of the latest cases, theirs included, were slow. A few fixed shaders are not worth a start.
_LEAST_SLOW, _LATEST = 12, 48
_AS_SLOW_AS_SEVERAL, _SEVERAL = 0.25, 4  # seconds; and so many cases such a one counts for


def spare_cores(processes: int) -> int:
    """The cores that each of so many processes of a run has to spare."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(max(cores // processes - 1, 0), _MOST_HELPERS)


class Helpers:
    """One worker's helpers, which start only once cases turn out to be slow. Nothing here waits for one."""

    def __init__(self, worker: Worker, cores: int) -> None:
        self._worker = worker
        # Under a wrapper, such as a memory checker, every case is slow.
        self._cores = cores if worker.description.shares_compilations and not worker.target.wrapper else 0
        self._helpers: list[_Helper] = []
        self._were_slow: deque[int] = deque(maxlen=_LATEST)
        self._given: set[Case] = set()
        self._lost = 0

    def note(self, case: Case, seconds: float) -> None:
        """How long the worker took over a case."""
        if self._cores and slots_spanned(case) <= _SMALL:
            self._were_slow.append(_slowness(seconds))
        for helper in list(self._helpers):
            try:
                self._were_slow += map(_slowness, helper.finished(self._worker.timeout))
            except (OSError, EOFError):
                self._lose(helper)

    @property
    def are_wanted(self) -> bool:
        return self._lost < _MOST_LOST and sum(self._were_slow) >= _LEAST_SLOW

    def give(self, upcoming: Iterable[Case]) -> None:
        """The first of these is the worker's next. Helpers begin at the far end, so that the two seldom meet."""
        window = list(islice(upcoming, 1, _WINDOW))
        self._given.intersection_update(window)
        waiting = [case for case in window if case not in self._given and slots_spanned(case) <= _SMALL]
        for _ in range(min(self._cores, len(waiting) // (_QUEUED + 1)) - len(self._helpers)):  # as many as have work
            try:
                self._helpers.append(_Helper(self._worker))
            except (BadInput, OSError):
                self._lost += 1
        for helper in list(self._helpers):
            try:
                while waiting and helper.has_room:
                    self._given.add(case := waiting.pop())
                    helper.compile(case)
            except OSError:
                self._lose(helper)

    def close(self) -> None:
        while self._helpers:
            self._helpers.pop().kill()

    def _lose(self, helper: "_Helper") -> None:
        self._lost += 1
        self._helpers.remove(helper)
        helper.kill()


def _slowness(seconds: float) -> int:
    return _SEVERAL if seconds > _AS_SLOW_AS_SEVERAL else int(seconds > _SLOW)


class _Helper(Process):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker.target)
        self._is_open = False
        self._unanswered, self._heard_at = 0, time.monotonic()
        self._ask(OPEN, worker.target, False, 0, {})

    @property
    def has_room(self) -> bool:
        return self._is_open and self._unanswered < _QUEUED

    def compile(self, case: Case) -> None:
        if len(wire.dumps(case)) <= _MOST_CASE_BYTES:
            self._ask("compile", case)

    def finished(self, timeout: float) -> list[float]:
        """The seconds of each case that is done since the last call. Raises `OSError` if it is of no more use."""
        replies = list(self.replies())
        if any(isinstance(reply, Exception) for reply in replies):
            raise ChildProcessError
        self._unanswered -= len(replies)
        self._is_open |= bool(replies)
        if replies or not self._unanswered:
            self._heard_at = time.monotonic()
        elif time.monotonic() > self._heard_at + timeout:
            raise TimeoutError
        return [reply for reply in replies if isinstance(reply, float)]

    def _ask(self, method: str, *arguments: object) -> None:
        self.post((method, arguments))
        self._unanswered += 1
