"""A backend in the suite's own process."""

import math
from typing import Any

from tensor_conformance._backend import Backend
from tensor_conformance._case import Steps
from tensor_conformance._engine.outcome import FATAL, Fault, Outcome
from tensor_conformance._worker.host import Description, Host
from tensor_conformance._worker.process import SETUP_SECONDS
from tensor_conformance._worker.target import Target
from tensor_conformance._worker.worker import Worker


class InProcessWorker(Worker):
    """For debuggers, and classes that cannot be imported. A crash or hang takes the whole run with it."""

    def __init__(
        self,
        target: Target,
        *,
        strict: bool = False,
        deadline: float = math.inf,
        size_limit: int = 0,
        backend_class: type[Backend] | None = None,
    ) -> None:
        self._class = backend_class
        self._host: Host | None = None
        super().__init__(target, strict=strict, deadline=deadline, size_limit=size_limit)

    def _run(self, steps: Steps, explained: bool, only_call: int | None, hurry: bool) -> Outcome:
        self.is_fresh = False
        outcome: Outcome = self.call("run", steps, explained, only_call, self._seconds)
        if outcome.fault and outcome.fault.kind in FATAL:  # it says so itself, as when its program has died
            self.discard()
        return outcome

    def _expect(self, work: list[Steps], hurry: bool) -> int:
        self.is_fresh = False
        taken: int = self.call("prepare", work)
        return taken

    def call(self, method: str, *arguments: Any, timeout: float = SETUP_SECONDS) -> Any:
        if self._host is None:
            self._start()
        return getattr(self._host, method)(*arguments)

    def discard(self) -> None:
        self.retire()

    def retire(self) -> Fault | None:
        error = self._host and self._host.close()
        self._host = None
        super().discard()
        return Fault("error", f"teardown raised {error}") if error else None

    def _start(self) -> Description:
        self._host = Host(self.target, strict=self._strict, size_limit=self._size_limit, backend_class=self._class)
        return self._host.describe()
