"""The main loop of a worker process: one request, one reply, over a connection that nothing else writes to."""

import faulthandler
import gc
import mmap
import os
import struct
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from multiprocessing.connection import Connection
from typing import NamedTuple

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._host.worker import wire
from tensor_conformance._host.worker.host import Host, Preload, SetupWatcher, identify
from tensor_conformance._host.worker.system import become_worker
from tensor_conformance._model.backend import Unavailable

# Which call is running, in memory that the parent shares: a count of all changes, the order, the step, the pass,
# whether the backend is at work rather than the suite, and whether that work is a late part of its set-up.
PROGRESS = struct.Struct("4q2?")
FORK = "fork a worker"  # which comes first in a request to the process that forks, within `_HEAD` bytes
_HEAD = 32
# The first request to a worker is one of these. Later ones name a method of `Host`.
OPEN, IDENTIFY = "open", "identify"


class Ended(NamedTuple):
    """The reply in place of any other, once a forked worker is gone."""

    status: int


def main(connection_handle: int, progress_handle: int, forks: int) -> None:
    connection, progress = become_worker(connection_handle, progress_handle, PROGRESS.size)
    gc.freeze()  # our own modules: a fork that went over them, in a collection or at its exit, would copy their pages
    gc.enable()
    if forks:
        _fork_workers(connection)
    _serve(connection, progress)


def _fork_workers(connection: Connection) -> None:
    """Returns in each child. This process never imports the backend, so every child meets it fresh."""
    while True:
        # Anything else was meant for a child that has died, and unpickling it could import the backend's file.
        message = connection.recv_bytes()
        if FORK.encode() in message[:_HEAD]:
            if preload := wire.loads(message)[1]:
                _preload(preload)
            pid = os.fork()
            if pid == 0:
                connection.send(os.getpid())
                return
            connection.send(Ended(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))


def _preload(preload: Preload) -> None:
    """Whatever goes wrong here does so again in the worker, which reports it."""
    variables, path = dict(os.environ), list(sys.path)
    _surround_with(preload.variables, preload.path)
    with suppress(Exception):
        preload.function()
    _surround_with(variables, path)
    gc.freeze()


def _surround_with(variables: dict[str, str], path: list[str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
    sys.path[:] = path


class _SharedWatcher(SetupWatcher):
    def __init__(self, memory: mmap.mmap) -> None:
        self._memory, self._changes, self._order = memory, count(1), 0

    def begin(self, order: int) -> None:
        self._order = order
        self.note(0, 0, is_in_backend=False)

    def note(self, step: int, call: int, *, is_in_backend: bool) -> None:
        PROGRESS.pack_into(self._memory, 0, next(self._changes), self._order, step, call, is_in_backend, False)

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        *_, step, call, is_in_backend, _ = PROGRESS.unpack(self._memory)
        PROGRESS.pack_into(self._memory, 0, next(self._changes), self._order, step, call, is_in_backend, True)
        try:
            yield
        finally:
            self.note(step, call, is_in_backend=is_in_backend)


def _serve(connection: Connection, progress: mmap.mmap) -> None:
    faulthandler.enable(all_threads=False)
    request, host = connection.recv_bytes(), None
    with _replying_with_errors(connection):
        method, arguments = wire.loads(request)
        if method == IDENTIFY:
            connection.send_bytes(wire.dumps(identify(*arguments)))
            return
        target, strict, size_limit, knobs = arguments
        host = Host(target, strict=strict, size_limit=size_limit, progress=_SharedWatcher(progress), knobs=knobs)
        connection.send_bytes(wire.dumps(host.describe()))
    while host and method != "close":
        request = connection.recv_bytes()
        with _replying_with_errors(connection):
            method, arguments = wire.loads(request)
            connection.send_bytes(wire.dumps(getattr(host, method)(*arguments)))


@contextmanager
def _replying_with_errors(connection: Connection) -> Iterator[None]:
    """The backend's own exceptions are in its outcomes. To die of any other would pass for a crash of the backend."""
    try:
        yield
    except (Unavailable, BadInput) as error:
        connection.send(error)
    except Exception:
        connection.send(BadInput(f"the suite itself broke down in the worker:\n{traceback.format_exc().strip()}"))
