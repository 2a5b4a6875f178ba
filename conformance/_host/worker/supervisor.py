"""Keeps a backend that runs in our own process from ending it with a status of its choice.

Nothing inside a process can catch `_exit(0)`. So the process forks, the child does the work, and the parent has the
last word on the status.
"""

import ctypes
import mmap
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

_COULD_NOT_JUDGE = 2
_SET_PARENT_DEATH_SIGNAL = 1  # of prctl
_MESSAGE = "tensor-conformance: could not judge: the process exited with status {} in the middle of the run. \
Run the backend in a worker process, to learn which case does that\n"


@contextmanager
def supervised() -> Iterator[None]:
    """An exit inside the block gives status 2. Enter it before anything opens a device."""
    if not _may_fork():
        yield
        return
    has_finished = mmap.mmap(-1, 1)
    _go_on_in_a_child(has_finished)
    try:
        yield
    finally:
        has_finished[0] = True


def _may_fork() -> bool:
    """Other threads would be lost, and a debugger such as gdb would stay with the parent."""
    if sys.platform != "linux":
        return False
    return len(sys._current_frames()) == 1 and "TracerPid:\t0\n" in Path("/proc/self/status").read_text()


if sys.platform == "linux":
    _AWAITED = {signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP}

    def _go_on_in_a_child(has_finished: mmap.mmap) -> None:
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        if child := os.fork():
            _end_after(child, has_finished)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)

    def _end_after(child: int, has_finished: mmap.mmap) -> NoReturn:
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            sent = signal.sigtimedwait(_AWAITED, 1)
            if sent and sent.si_signo != signal.SIGCHLD and sent.si_pid:  # a terminal's reaches the child by itself
                os.kill(child, sent.si_signo)
        status = os.waitstatus_to_exitcode(ended[1])
        if status >= 0 and not has_finished[0]:
            os.write(2, _MESSAGE.format(status).encode())
            status = _COULD_NOT_JUDGE
        os._exit(status if status >= 0 else 128 - status)  # a signal, as a shell gives it
