"""A backend that can be asked to run cases, and that comes back after it dies."""

import time
from dataclasses import replace
from typing import Any

from tensor_conformance._backend import Backend
from tensor_conformance._case import Case, Steps
from tensor_conformance._engine.outcome import FATAL, Fault, Outcome
from tensor_conformance._errors import BadInput
from tensor_conformance._suite.options import Options
from tensor_conformance._worker.host import Description, Host
from tensor_conformance._worker.process import SETUP_SECONDS, Died, Process, start
from tensor_conformance._worker.target import Target

_ELEMENTS_PER_TIMEOUT = 1 << 22  # each of these adds the timeout once more


class Worker:
    """Starting one raises `Unavailable` or `BadInput`."""

    def __init__(self, target: Target, *, timeout: float = 30, strict: bool = False) -> None:
        self.target, self.timeout, self._strict = target, timeout, strict
        self._process: Process | None = None
        self._is_open = False  # whether the process has a live backend
        self._canary: Steps | None = None  # a case that has passed
        self._slowest = 0.0
        self.is_fresh = True  # no case has run since it started
        self.generation = 0  # counts restarts
        self.description = self._start()

    def admits(self, case: Case) -> bool:
        if not any(row.admits(case) for row in self.description.rows):
            return False
        return not self.description.has_where or bool(self.call("admits", case))

    def run(
        self, steps: Steps, *, explained: bool = False, only_call: int | None = None, hurry: bool = False
    ) -> Outcome:
        """With `hurry`, a call that takes far longer than any case so far already counts as a hang."""
        timeout = min(self.timeout, max(1, 5 * self._slowest)) if hurry else self.timeout
        timeout *= 1 + max(case._largest() for case in steps) // _ELEMENTS_PER_TIMEOUT
        process, began = self._running(), time.monotonic()
        self.is_fresh = False
        try:
            outcome: Outcome = _unwrapped(process.request(("run", (steps, explained, only_call)), timeout))
            self._slowest = max(self._slowest, (time.monotonic() - began) / len(steps))
        except Died as died:
            outcome = Outcome("failed", Fault(died.kind, str(died), *process.position()))
        if fault := outcome.fault:
            outcome = replace(outcome, fault=replace(fault, printed=process.printed()))
            if fault.kind in FATAL or (fault.kind == "error" and not self._still_works(process, timeout)):
                self.discard()
        elif outcome.status == "passed" and self._canary is None:
            self._canary = steps[:1]
        return outcome

    def _still_works(self, process: Process, timeout: float) -> bool:
        """After an exception: a backend that has lost its device would go on to fail every case."""
        try:
            return self._canary is None or not process.request(("run", (self._canary, False, 0)), timeout).fault
        except Died:
            return False

    def call(self, method: str, *arguments: Any, timeout: float = SETUP_SECONDS) -> Any:
        """Calls a method of the worker's `Host`."""
        process = self._running()
        try:
            return _unwrapped(process.request((method, arguments), timeout))
        except Died as died:
            raise self._lost(process, f"stopped in {method}: {died}") from None

    def refresh(self) -> None:
        """Makes sure that the next case meets a backend with no history."""
        if not self.is_fresh:
            self.discard()

    def discard(self) -> None:
        """Gives up the backend as it is. The next request starts another."""
        self._is_open, self.is_fresh = False, True
        self.generation += 1

    def kill(self) -> None:
        self.discard()
        self._end_process()

    def _end_process(self) -> None:
        if self._process:
            self._process.kill()
        self._process = None

    def close(self) -> Fault | None:
        """Shuts down in good order. Damage to the heap often shows only now."""
        try:
            return self._shut_down(self._process) if self._process and self._is_open else None
        finally:
            self.kill()

    def _shut_down(self, process: Process) -> Fault | None:
        patience = max(self.timeout, 5)
        try:
            if error := process.request(("close", ()), patience):
                return Fault("error", f"teardown raised {error}", printed=process.printed())
            ending = process.ending(patience)
        except Died as died:
            return Fault(died.kind, f"at shutdown: {died}", printed=process.printed())
        return Fault("crash", f"at shutdown the worker {ending}", printed=process.printed()) if ending else None

    def _running(self) -> Process:
        if not self._is_open:
            self._start()
        assert self._process
        return self._process

    def _start(self) -> Description:
        if not (self._process and self._process.revive()):
            self._end_process()
            self._process = start(self.target)
        try:
            description: Description = _unwrapped(self._process.request((self.target, self._strict), SETUP_SECONDS))
        except Died as died:
            raise self._lost(self._process, f"failed to start: {died}") from None
        except BaseException:
            self.kill()
            raise
        self._is_open = True
        return description

    def _lost(self, process: Process, what: str) -> BadInput:
        message = f"backend {self.target} {what}\n{process.printed()}".strip()
        self.kill()
        return BadInput(message)


class InProcessWorker(Worker):
    """For debuggers, and classes that cannot be imported. A crash or hang takes the whole run with it."""

    def __init__(self, target: Target, *, strict: bool = False, backend_class: type[Backend] | None = None) -> None:
        self._class = backend_class
        self._host: Host | None = None
        super().__init__(target, strict=strict)

    def run(
        self, steps: Steps, *, explained: bool = False, only_call: int | None = None, hurry: bool = False
    ) -> Outcome:
        self.is_fresh = False
        outcome: Outcome = self.call("run", steps, explained, only_call)
        return outcome

    def call(self, method: str, *arguments: Any, timeout: float = SETUP_SECONDS) -> Any:
        if self._host is None:
            self._start()
        return getattr(self._host, method)(*arguments)

    def discard(self) -> None:
        self.close()

    def close(self) -> Fault | None:
        error = self._host and self._host.close()
        self._host = None
        super().discard()
        return Fault("error", f"teardown raised {error}") if error else None

    def _start(self) -> Description:
        self._host = Host(self.target, strict=self._strict, backend_class=self._class)
        return self._host.describe()


def _unwrapped(reply: Any) -> Any:
    if isinstance(reply, Exception):
        raise reply
    return reply


def open_worker(target: Target, options: Options, backend_class: type[Backend] | None = None) -> Worker:
    if options.in_process:
        return InProcessWorker(target, strict=options.strict, backend_class=backend_class)
    return Worker(target, timeout=options.timeout, strict=options.strict)
