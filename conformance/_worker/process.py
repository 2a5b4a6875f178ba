"""One worker process, as its parent sees it."""

import fcntl
import json
import math
import mmap
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from tensor_conformance._errors import BadInput
from tensor_conformance._worker import wire
from tensor_conformance._worker.endings import in_words
from tensor_conformance._worker.output import Output
from tensor_conformance._worker.serve import DUMP_STACK, FORK, PROGRESS, Ended
from tensor_conformance._worker.target import Target

_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]) or sys.path; "
    "from tensor_conformance._worker.serve import main; main(*map(int, sys.argv[2:]))"
)
SETUP_SECONDS = 300
_PATIENCE = 5  # seconds for a dying process to be gone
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
    """A worker that is spawned anew for each life, as a wrapper such as a debugger expects."""

    _forks = False

    def __init__(self, target: Target) -> None:
        ours, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        printed, prints = os.pipe()
        self._output = Output(printed)
        variables = {name: value for name, value in {**os.environ, **target.all_variables}.items() if value is not None}
        with theirs, open(lifeline, "rb"), open(prints, "wb"), tempfile.TemporaryFile() as progress:
            progress.truncate(PROGRESS.size)
            self._progress = mmap.mmap(progress.fileno(), PROGRESS.size)
            descriptors = theirs.fileno(), progress.fileno()
            path = json.dumps([] if target.python else [os.path.abspath(entry) for entry in sys.path])
            command = [
                *target.wrapper,
                target.python or sys.executable,
                "-uPc",
                _BOOTSTRAP,
                path,
                *map(str, (*descriptors, int(self._forks))),
            ]
            try:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=prints,
                    stderr=prints,
                    env=variables,
                    pass_fds=(*descriptors, lifeline),
                    start_new_session=True,  # Ctrl-C is for the parent, and a kill must reach all of its children
                )
            except OSError as error:
                raise BadInput(f"cannot start {command[0]!r} for backend {target}: {error.strerror}") from None
            _kill_on_close(lifeline, self._process.pid)
        self._pid = self._process.pid
        self._connection = Connection(ours.detach())
        self._poll = select.poll()
        self._poll.register(self._connection, select.POLLIN)
        self._poll.register(self._output, select.POLLIN)

    def request(self, message: Any, timeout: float, stop: float = math.inf) -> Any:
        """The reply, which is raised if it is an exception.

        `timeout` starts anew with each call of the backend. `stop` is a time on the monotonic clock.
        """
        calls, since = PROGRESS.unpack(self._progress)[0], time.monotonic()
        PROGRESS.pack_into(self._progress, 0, calls, 0, 0, False)
        try:
            self._connection.send_bytes(wire.dumps(message))
            for now in self._waiting():
                if self._process.poll() is not None:  # a child of its own may be holding the socket open
                    raise EOFError
                if calls != (calls := PROGRESS.unpack(self._progress)[0]):
                    since = now
                elif now > min(since + timeout, stop):
                    self._dump_stack()
                    raise Overdue(now - since) if stop < since + timeout else _hang(timeout)
            reply = self._reply()
        except (EOFError, OSError):
            raise _crash(self._status_within(_PATIENCE)) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _waiting(self) -> Iterator[float]:
        """The time, again and again until there is a reply to read."""
        while True:
            ready = dict(self._poll.poll(_TICK * 1000))
            if events := ready.get(self._output.fileno()):
                self._output.drain()
                if not events & select.POLLIN:  # every writer is gone, and polling it again would spin
                    self._poll.unregister(self._output)
            if self._connection.fileno() in ready:
                return
            yield time.monotonic()

    def _dump_stack(self) -> None:
        os.kill(self._pid, DUMP_STACK)
        self._output.drain()
        time.sleep(_TICK)

    def position(self) -> tuple[int, int, bool]:
        """The step and the pass of the latest call, and whether the backend has yet to return from it."""
        _, step, call, is_in_backend = PROGRESS.unpack(self._progress)
        return step, call, is_in_backend

    def printed(self) -> str:
        """The end of what it wrote since `forget_printed`."""
        return self._output.text()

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

    def revive(self, stop: float) -> bool:
        """Ends the worker and readies another. False where that takes a new process."""
        return False

    def _reply(self) -> Any:
        return wire.loads(self._connection.recv_bytes())

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        for resource in self._connection, self._output, self._progress:
            resource.close()
        os.close(self._lifeline)


class ForkingProcess(Process):
    """A spawned process that forks each worker. Diagnosis needs many fresh ones, and this makes them cheap."""

    _forks = True
    _status: int | None = 0  # of the latest worker; None while it lives

    def revive(self, stop: float) -> bool:
        with suppress(Died, Overdue, OSError):
            if self._status is None:
                os.kill(self._pid, signal.SIGKILL)
            if self._status_within(_PATIENCE) is not None:
                self._output.drain()  # the last words of one worker are not the first of the next
                self._output.forget()
                self._pid, self._status = self.request(FORK, SETUP_SECONDS, stop), None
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


def start(target: Target, stop: float) -> Process:
    if target.wrapper:
        return Process(target)
    process = ForkingProcess(target)
    if not process.revive(stop):
        why = "--time ran out" if time.monotonic() > stop else "its Python cannot run the suite's worker"
        message = f"backend {target} failed to start: {why}\n{process.printed()}"
        process.kill()
        raise BadInput(message.strip())
    return process


def _hang(timeout: float) -> Died:
    return Died("timeout", f"no answer within {timeout:.3g} s")


def _crash(status: int | None) -> Died:
    ending = "closed its connection" if status is None else in_words(status) or "exited with status 0"
    return Died("crash", f"the worker {ending}", may_lack_memory=status == -signal.SIGKILL)


def _kill_on_close(lifeline: int, group: int) -> None:
    """Has the kernel kill the process group when our end of the pipe closes, however we end and wherever it hangs."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
