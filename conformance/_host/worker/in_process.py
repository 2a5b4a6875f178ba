"""A backend in the suite's own process."""

import math
from collections.abc import Sequence
from typing import Any

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.float_mode import users_float_mode
from tensor_conformance._check.outcome import Fault, Outcome
from tensor_conformance._host.worker.host import Description, Host, Order, SetupWatcher
from tensor_conformance._host.worker.process import SETUP_SECONDS, Died
from tensor_conformance._host.worker.target import Target
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.backend import Backend
from tensor_conformance._model.case import Case, Steps


class _LatestStep(SetupWatcher):
    step = 0

    def note(self, step: int, call: int, *, is_in_backend: bool) -> None:
        self.step = step


class InProcessWorker(Worker):
    """A worker for debuggers, and classes that cannot be imported. A crash or hang takes the whole run with it."""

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
        self._progress = _LatestStep()
        self._float_mode = users_float_mode()  # the backend's: it starts as its import has left it
        super().__init__(target, strict=strict, deadline=deadline, size_limit=size_limit)

    def _run(self, orders: Sequence[Order], hurry: bool) -> list[Outcome]:
        """Only the first, since an exchange costs nothing here."""
        self.is_fresh, self._progress.step = False, 0
        try:
            (outcome,) = self._call("run", orders[:1], self._seconds)
        except Died as died:
            outcome = Outcome("failed", Fault(died.kind, str(died), self._progress.step))
        if outcome.fault and outcome.fault.ends_the_worker:  # it may say so itself, as when its program has died
            self.discard()
        return [outcome]

    def _send_batch(self, work: list[Steps], hurry: bool) -> int | Fault:
        self.is_fresh = False
        try:
            reply: int | Fault = self._call("prepare", work)
        except Died as died:
            return Fault(died.kind, str(died))
        return reply

    def _ask_where(self, case: Case, row: int | None) -> bool | Fault:
        try:
            return bool(self._call("admits", case, row))
        except Died as died:
            return Fault(died.kind, str(died))

    def call(self, method: str, *arguments: Any, timeout: float = SETUP_SECONDS) -> Any:
        try:
            return self._call(method, *arguments)
        except Died as died:
            raise BadInput(f"backend {self.target} stopped in {method}: {died}") from None

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._host is None:
            self._start()
        try:
            with self._float_mode.swapped_in():
                return getattr(self._host, method)(*arguments)
        except SystemExit as error:
            raise Died("crash", f"the backend called sys.exit({error.code!r})") from None

    def discard(self) -> None:
        self.retire()

    def retire(self) -> Fault | None:
        with self._float_mode.swapped_in():
            fault = self._host.close() if self._host else None
        self._host = None
        super().discard()
        return fault

    def _start(self) -> Description:
        with self._float_mode.swapped_in():
            self._host = Host(
                self.target,
                strict=self._strict,
                size_limit=self._size_limit,
                progress=self._progress,
                backend_class=self._class,
                knobs=self._knobs,
            )
            return self._host.describe()
