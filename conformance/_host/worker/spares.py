"""Workers that have opened the backend already, and wait to take the place of one that is lost.

An illegal access on a GPU costs the process, and a diagnosis makes dozens. Most of a start is spent waiting for the
driver, so several go on side by side.
"""

import math
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from tensor_conformance._host.worker.host import Preload
from tensor_conformance._host.worker.process import SETUP_SECONDS, Process, spawned
from tensor_conformance._host.worker.serve import OPEN
from tensor_conformance._host.worker.target import Target

_AT_FIRST = 2  # the others start once one has been needed, which in most runs is never


class Spares:
    """`arguments` are those of `OPEN`. One that fails to start is not tried again."""

    def __init__(self, target: Target, arguments: tuple[Any, ...], preload: Preload | None, count: int) -> None:
        self._target, self._arguments, self._preload = target, arguments, preload
        self._threads = ThreadPoolExecutor(count + 1)
        self._opening: dict[Future[None], Process] = {}
        self._unstarted = max(count - _AT_FIRST, 0)
        for _ in range(count - self._unstarted):
            self._add(spawned(target))

    def in_place_of(self, used: Process, stop: float) -> Process | None:
        """The first that is ready, or none if all have failed or the time is up. It takes `used` over."""
        if not used.forks:
            used.kill()
        self._add(used if used.forks else spawned(self._target))
        while self._unstarted:
            self._unstarted -= 1
            self._add(spawned(self._target))
        while self._opening:
            seconds = None if stop == math.inf else max(stop - time.monotonic(), 0)
            done = wait(self._opening, seconds, FIRST_COMPLETED).done
            if not done:
                break
            process = self._opening.pop(opened := done.pop())
            if not opened.exception():
                return process
            process.kill()
        return None

    def close(self) -> None:
        for process in self._opening.values():
            process.abort()
        self._threads.shutdown()
        while self._opening:
            self._opening.popitem()[1].kill()

    def _add(self, process: Process) -> None:
        self._opening[self._threads.submit(self._open, process)] = process

    def _open(self, process: Process) -> None:
        if process.forks and not process.revive(math.inf, self._preload):
            raise ChildProcessError
        process.request((OPEN, self._arguments), SETUP_SECONDS)
