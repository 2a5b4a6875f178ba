"""One worker process, as its parent sees it."""

import fcntl
import json
import mmap
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from tensor_conformance._errors import BadInput
from tensor_conformance._worker.serve import DUMP_STACK, FORK, PROGRESS, Ended
from tensor_conformance._worker.target import Target

_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]) or sys.path; "
    "from tensor_conformance._worker.serve import main; main(*map(int, sys.argv[2:]))"
)
SETUP_SECONDS = 300
_PATIENCE = 5  # seconds for a dying process to be gone
_TICK_MS = 50
_PRINTED_BYTES = 4000


class Died(Exception):
    """The process ended, or was ended, before it replied."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Process:
    """A worker that is spawned anew for each life, as a wrapper such as a debugger expects."""

    _forks = False

    def __init__(self, target: Target) -> None:
        ours, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        self._printed = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (closed by `kill`)
        fcntl.fcntl(self._printed, fcntl.F_SETFL, os.O_APPEND)  # so that writing starts over once we empty it
        variables = {name: value for name, value in {**os.environ, **target.environment}.items() if value is not None}
        with theirs, open(lifeline, "rb"), tempfile.TemporaryFile() as progress:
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
                    stdout=self._printed,
                    stderr=self._printed,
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

    def request(self, message: Any, timeout: float) -> Any:
        """The reply. `timeout` starts anew with each call of the backend."""
        self._printed.truncate(0)
        calls = PROGRESS.unpack(self._progress)[0]
        PROGRESS.pack_into(self._progress, 0, calls, 0, 0)
        deadline = time.monotonic() + timeout
        with suppress(EOFError, OSError):
            self._connection.send(message)
            while not self._poll.poll(_TICK_MS):
                if self._process.poll() is not None:  # a child of its own may be holding the socket open
                    break
                if calls != (calls := PROGRESS.unpack(self._progress)[0]):
                    deadline = time.monotonic() + timeout
                elif time.monotonic() > deadline:
                    os.kill(self._pid, DUMP_STACK)
                    time.sleep(_TICK_MS / 1000)
                    raise Died("timeout", f"no answer within {timeout:.3g} s")
            else:
                return self._reply()
        raise _crash(self.ending(_PATIENCE))

    def position(self) -> tuple[int, int]:
        """The step and the pass of the latest call."""
        _, step, call = PROGRESS.unpack(self._progress)
        return step, call

    def printed(self) -> str:
        """The end of what it wrote since the last request, without the suite's own frames in a stack dump."""
        size = os.fstat(self._printed.fileno()).st_size
        text = os.pread(self._printed.fileno(), _PRINTED_BYTES, max(size - _PRINTED_BYTES, 0)).decode(errors="replace")
        text = re.sub(r"\x1b\[[0-9;]*m", "", text)  # colours
        ours = ("conformance/_engine/", "conformance/_worker/", 'File "<string>"', "Extension modules:")
        return "\n".join(line for line in text.splitlines() if line and not any(mark in line for mark in ours))

    def ending(self, patience: float) -> str | None:
        """Waits for the process to end, and says how it did unless that was cleanly."""
        try:
            status = self._process.wait(patience)
        except subprocess.TimeoutExpired:
            return f"did not exit within {patience:.3g} s"
        return _in_words(status)

    def revive(self) -> bool:
        """Ends the worker and readies another. False where that takes a new process."""
        return False

    def _reply(self) -> Any:
        return self._connection.recv()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        for resource in self._connection, self._printed, self._progress:
            resource.close()
        os.close(self._lifeline)


class ForkingProcess(Process):
    """A spawned process that forks each worker. Diagnosis needs many fresh ones, and this makes them cheap."""

    _forks = True
    _status: int | None = 0  # of the latest worker; None while it lives

    def revive(self) -> bool:
        with suppress(Died, OSError):
            if self._status is None:
                os.kill(self._pid, signal.SIGKILL)
                self.ending(_PATIENCE)
            if self._status is not None:
                self._pid, self._status = self.request(FORK, SETUP_SECONDS), None
                return True
        return False

    def ending(self, patience: float) -> str | None:
        with suppress(Died):
            while self._status is None and self._poll.poll(patience * 1000):
                try:
                    self._reply()
                except (EOFError, OSError):
                    return super().ending(patience)
        return f"did not exit within {patience:.3g} s" if self._status is None else _in_words(self._status)

    def _reply(self) -> Any:
        reply = super()._reply()
        if isinstance(reply, Ended):
            self._status = reply.status
            raise _crash(_in_words(reply.status))
        return reply


def start(target: Target) -> Process:
    if target.wrapper:
        return Process(target)
    process = ForkingProcess(target)
    if not process.revive():
        message = f"backend {target} failed to start: its Python cannot run the suite's worker\n{process.printed()}"
        process.kill()
        raise BadInput(message.strip())
    return process


def _crash(ending: str | None) -> Died:
    return Died("crash", f"the worker {ending or 'exited with status 0'}")


def _in_words(status: int) -> str | None:
    if status < 0:
        name = next((number.name for number in signal.Signals if number == -status), f"signal {-status}")
        return f"was killed by {name} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else None


def _kill_on_close(lifeline: int, group: int) -> None:
    """Has the kernel kill the process group when our end of the pipe closes, however we end and wherever it hangs."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
