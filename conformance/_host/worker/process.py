"""One worker process, as its parent sees it."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._host.worker import wire
from tensor_conformance._host.worker.host import Preload
from tensor_conformance._host.worker.output import Printed
from tensor_conformance._host.worker.serve import FORK, PROGRESS, Ended
from tensor_conformance._host.worker.system import Lines, ask_for_stack, can_fork, in_words
from tensor_conformance._host.worker.target import Target

# Collections would only slow the imports down. `main` turns them on again.
_BOOTSTRAP = (
    "import gc, json, sys; gc.disable(); sys.path[:] = json.loads(sys.argv[1]) or sys.path; "
    "from tensor_conformance._host.worker.serve import main; main(*map(int, sys.argv[2:]))"
)
SETUP_SECONDS = 300
_PATIENCE = 5  # seconds for a dying process to be gone
_KILLED = -9  # the status after SIGKILL, which Windows has no name for
_TICK = 0.05  # seconds between looks at the clock while waiting


class Died(Exception):
    """The process ended, or was ended, before it replied."""

    def __init__(self, kind: str, message: str, *, may_lack_memory: bool = False) -> None:
        super().__init__(message)
        self.kind = kind
        self.may_lack_memory = may_lack_memory  # it ended in the way that Linux ends a process when memory runs out


class Overdue(Exception):
    """The run's time was up before the process replied, and before its own timeout."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"no answer after {seconds:.1f} s, when --time ran out")
        self.seconds = seconds


class Process:
    """A worker that is spawned anew for each life, as a wrapper expects, and as all but Linux need."""

    forks = False

    def __init__(self, target: Target, besides: Mapping[str, str] | None = None) -> None:
        self._lines = Lines(PROGRESS.size)
        self._connection, self._progress = self._lines.connection, self._lines.shared
        self._output = Printed(self._lines.read_printed)
        path = json.dumps([] if target.python else [os.path.abspath(entry) for entry in sys.path])
        arguments = map(str, (*self._lines.inherited, int(self.forks)))
        command = [*target.wrapper, target.python or sys.executable, "-uPc", _BOOTSTRAP, path, *arguments]
        variables = {**os.environ, **target.all_variables, **(besides or {})}
        try:
            self._tether = self._lines.start(command, {name: v for name, v in variables.items() if v is not None})
        except OSError as error:
            self._lines.close()
            raise BadInput(f"cannot start {command[0]!r} for backend {target}: {error.strerror}") from None
        self._process, self._pid = self._tether.process, self._tether.process.pid

    def request(
        self, message: Any, timeout: float, stop: float = math.inf, meanwhile: Callable[[], None] | None = None
    ) -> Any:
        """The reply, which is raised if it is an exception. `meanwhile` is called once the request is on its way.

        `timeout` starts anew with each call of the backend, and set-up has its own. `stop` is on the monotonic clock.
        """
        calls, since = 0, time.monotonic()
        PROGRESS.pack_into(self._progress, 0, calls, 0, 0, 0, False, False)
        try:
            self._connection.send_bytes(wire.dumps(message))
            if meanwhile:
                meanwhile()
            for now in self._waiting():
                if self._process.poll() is not None:  # a child of its own may be holding the socket open
                    raise EOFError
                latest, *_, is_setting_up = PROGRESS.unpack(self._progress)
                allowed = max(timeout, SETUP_SECONDS) if is_setting_up else timeout
                if latest != calls:
                    calls, since = latest, now
                elif now > min(since + allowed, stop):
                    self._dump_stack()
                    raise Overdue(now - since) if stop < since + allowed else _hang(allowed)
            reply = self._reply()
        except (EOFError, OSError):
            raise _crash(self._status_within(_PATIENCE)) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def post(self, message: Any) -> None:
        """A request whose reply is left for `replies`. Both raise `OSError` or `EOFError` once the process is gone."""
        self._connection.send_bytes(wire.dumps(message))

    def replies(self) -> Iterator[Any]:
        """The replies that have come, without waiting. What the process has printed is dropped."""
        self._lines.read_printed()
        while self._lines.wait(0)[0]:
            yield self._reply()

    def _waiting(self) -> Iterator[float]:
        """The time, again and again until there is a reply to read."""
        while True:
            has_replied, has_printed = self._lines.wait(_TICK)
            if has_printed:
                self._output.drain()
            if has_replied:
                return
            yield time.monotonic()

    def _dump_stack(self) -> None:
        ask_for_stack(self._pid)
        self._output.drain()
        time.sleep(_TICK)

    @property
    def has_begun(self) -> bool:
        """Whether the worker has got as far as a trial, in the latest request."""
        return bool(PROGRESS.unpack(self._progress)[0])

    def position(self) -> tuple[int, int, int, bool]:
        """The order, the step and the pass of the latest call, and whether the backend has yet to return from it."""
        _, order, step, call, is_in_backend, _ = PROGRESS.unpack(self._progress)
        return order, step, call, is_in_backend

    @property
    def has_printed(self) -> bool:
        return bool(self._output)

    def printed(self, *, or_earlier_report: bool = False) -> str:
        """The gist of what it wrote since `forget_printed`."""
        return self._output.text(or_earlier_report=or_earlier_report)

    def forget_printed(self) -> None:
        self._output.forget()

    def ending(self, patience: float, stop: float = math.inf) -> str | None:
        """Waits for the process to end, and says how it did unless that was cleanly."""
        allowed = min(patience, stop - time.monotonic())
        status = self._status_within(allowed)
        if status is None and allowed < patience:
            raise Overdue(max(allowed, 0))
        return f"did not exit within {patience:.3g} s" if status is None else in_words(status)

    def _status_within(self, seconds: float) -> int | None:
        end = time.monotonic() + seconds
        while self._process.poll() is None and time.monotonic() < end:
            self._output.drain()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_TICK)
        return self._process.returncode

    def revive(self, stop: float, preload: Preload | None = None) -> bool:
        """Ends the worker and readies another. False where that takes a new process."""
        return False

    def _reply(self) -> Any:
        return wire.loads(self._connection.recv_bytes())

    def abort(self) -> None:
        """Ends the process, and with that a request that another thread is waiting on."""
        self._tether.kill()

    def kill(self) -> None:
        self.abort()
        self._lines.close()


class ForkingProcess(Process):
    """A spawned process that forks each worker. Diagnosis needs many fresh ones, and this makes them cheap."""

    forks = True
    _status: int | None = 0  # of the latest worker; None while it lives

    def revive(self, stop: float, preload: Preload | None = None) -> bool:
        with suppress(Died, Overdue, OSError):
            if self._status is None:
                os.kill(self._pid, signal.SIGKILL)
            if self._status_within(_PATIENCE) is not None:
                self._output.drain()  # the last words of one worker are not the first of the next
                self._output = Printed(self._lines.read_printed)
                self._pid, self._status = self.request((FORK, preload), SETUP_SECONDS, stop), None
                return True
        return False

    def _status_within(self, seconds: float) -> int | None:
        end = time.monotonic() + seconds
        while self._status is None and all(now < end for now in self._waiting()):
            try:
                self._reply()
            except Died:
                break
            except (EOFError, OSError):
                return super()._status_within(end - time.monotonic())
        return self._status

    def _reply(self) -> Any:
        reply = super()._reply()
        if isinstance(reply, Ended):
            self._status = reply.status
            raise _crash(reply.status)
        return reply


def spawned(target: Target, variables: Mapping[str, str] | None = None) -> Process:
    """If it `forks`, it has no worker yet."""
    return (Process if target.wrapper or not can_fork() else ForkingProcess)(target, variables)


def start(target: Target, stop: float, variables: Mapping[str, str] | None = None) -> Process:
    """`variables` add to its environment."""
    process = spawned(target, variables)
    if process.forks and not process.revive(stop):
        why = "--time ran out" if time.monotonic() > stop else "its Python cannot run the suite's worker"
        message = f"backend {target} failed to start: {why}\n{process.printed()}"
        process.kill()
        raise BadInput(message.strip())
    return process


def _hang(timeout: float) -> Died:
    return Died("timeout", f"no answer within {timeout:.3g} s")


def _crash(status: int | None) -> Died:
    ending = "closed its connection" if status is None else in_words(status) or "exited with status 0"
    return Died("crash", f"the worker {ending}", may_lack_memory=status == _KILLED)
