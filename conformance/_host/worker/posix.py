"""Processes on Linux and macOS."""

import faulthandler
import fcntl
import mmap
import os
import resource
import select
import selectors
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import IO, Any

from tensor_conformance._host.worker.scratch import temporary_file

_DUMP_STACK = signal.SIGUSR1
_CHUNK = 120 << 10  # bytes: all the calls of a small case, and less than the allocator would map afresh
_PIPE_BYTES = 1 << 20  # the most that Linux lets a pipe hold, so one read empties it
# It waits for its input to close, which the system does for us when we die.
_WATCHDOG = 'read _; kill -s KILL -- "-$1"'


class Tethered:
    """A process that ends with ours, as do all that it starts, however we end and wherever they hang.

    `keywords` are those of `Popen`. Ctrl-C does not reach it, since that is for us to act on.
    """

    def __init__(self, command: Sequence[str], **keywords: Any) -> None:
        self.process = subprocess.Popen(command, start_new_session=True, **keywords)
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # or it would die with us where our own group is killed
        )

    def kill(self) -> None:
        if self._watchdog.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # macOS says the second of a group of zombies
                os.killpg(self.process.pid, signal.SIGKILL)
            self._watchdog.kill()
            self._watchdog.communicate()
            self.process.wait()


class Pipes:
    """To a process's standard input, and from its standard output."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.input, self._output = process.stdin, process.stdout
        os.set_blocking(self.input.fileno(), False)
        for pipe in self.input, self._output:
            with suppress(AttributeError, OSError):  # only Linux has it, and a user's pipes have a limit between them
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES // 2)

    def write_what_fits(self, data: memoryview) -> int:
        return self.input.write(data) or 0

    def write(self, rest: memoryview) -> None:
        while rest and _is_ready(self.input, select.POLLOUT, None):
            rest = rest[self.write_what_fits(rest) :]

    def read(self, seconds: float | None) -> bytes | None:
        """Some bytes, or none at the end. None if nothing has come in that time."""
        is_ready = seconds is None or _is_ready(self._output, select.POLLIN, seconds)
        return os.read(self._output.fileno(), _CHUNK) if is_ready else None

    def close_output(self) -> None:
        self._output.close()


def _is_ready(pipe: IO[bytes], event: int, seconds: float | None) -> bool:
    poll = select.poll()
    poll.register(pipe, event)
    return bool(poll.poll(None if seconds is None else 1000 * seconds))


class Lines:
    """Between a worker and its parent: a connection, some shared memory, and a pipe for what it prints."""

    def __init__(self, shared_bytes: int) -> None:
        with temporary_file(shared_bytes) as file:
            ours, theirs = socket.socketpair()
            self.shared = mmap.mmap(file.fileno(), shared_bytes)
            self.inherited = theirs.detach(), os.dup(file.fileno())  # for `become_worker`
        self.connection = Connection(ours.detach())
        self._printed, self._prints = os.pipe()
        os.set_blocking(self._printed, False)
        self._selector = selectors.DefaultSelector()
        for descriptor in self.connection.fileno(), self._printed:
            self._selector.register(descriptor, selectors.EVENT_READ)

    def start(self, command: Sequence[str], variables: dict[str, str]) -> Tethered:
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._prints, "stderr": self._prints}
        try:
            return Tethered(command, env=variables, pass_fds=self.inherited, **streams)
        finally:
            for descriptor in *self.inherited, self._prints:
                os.close(descriptor)

    def wait(self, seconds: float) -> tuple[bool, bool]:
        """Whether there is a reply to read, and whether it may have printed."""
        ready = [key.fd for key, _ in self._selector.select(seconds)]
        return self.connection.fileno() in ready, self._printed in ready

    def read_printed(self) -> bytes:
        """What there is, without waiting."""
        try:
            data = os.read(self._printed, _PIPE_BYTES)
        except BlockingIOError:
            return b""
        if not data and self._printed in self._selector.get_map():  # every writer is gone, and waiting would spin
            self._selector.unregister(self._printed)
        return data

    def close(self) -> None:
        for line in self._selector, self.connection, self.shared:
            line.close()
        os.close(self._printed)


def become_worker(connection: int, shared: int, shared_bytes: int) -> tuple[Connection, mmap.mmap]:
    """Runs in the worker, and opens the handles that it has inherited."""
    os.set_inheritable(connection, False)
    # Shrinking a crash repeats it many times, and must not leave a core file for each.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    faulthandler.register(_DUMP_STACK, all_threads=False)
    return Connection(connection), mmap.mmap(shared, shared_bytes)


def ask_for_stack(worker: int) -> None:
    os.kill(worker, _DUMP_STACK)


def in_words(status: int) -> str | None:
    """How a process ended, to follow its name. None if that was cleanly."""
    if status < 0:
        name = next((number.name for number in signal.Signals if number == -status), f"signal {-status}")
        return f"was killed by {name} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else None
