"""What a worker prints. Only its end is kept, so a backend that floods its output fills neither disk nor memory."""

import os
import re
from contextlib import suppress

_KEPT_BYTES = 4000  # a stack dump, and the last lines before it
_PIPE_BYTES = 1 << 20  # the most that Linux lets a pipe hold, so one read empties it
_OUR_FRAMES = ("conformance/_engine/", "conformance/_worker/", 'File "<string>"', "Extension modules:")
# AddressSanitizer ends a report with fifty lines about its own memory, which would push out those that matter.
_SHADOW_BYTES = re.compile(r"^Shadow bytes around.*?(==ABORTING$|\Z)", re.MULTILINE | re.DOTALL)
# The worker's own stack says nothing about a program that hangs.
_WAITING_FOR_A_PROGRAM = re.compile(
    r"^Stack \(most recent call first\):\n(?=(  File .*\n)*  File .*_exec.link)(  File .*\n)*", re.M
)


class Output:
    """The reading end of the pipe that is a worker's standard output and error."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._tail = b""

    def fileno(self) -> int:
        return self._descriptor

    def drain(self) -> None:
        """Call it while waiting for the worker, which stops when the pipe is full."""
        with suppress(BlockingIOError):
            self._tail = (self._tail + os.read(self._descriptor, _PIPE_BYTES))[-_KEPT_BYTES:]

    def forget(self) -> None:
        self._tail = b""

    def text(self) -> str:
        """Without colours, and without the suite's own frames in a stack dump."""
        self.drain()
        text = re.sub(r"\x1b\[[0-9;]*m", "", self._tail.decode(errors="replace"))
        lines = _WAITING_FOR_A_PROGRAM.sub("", _SHADOW_BYTES.sub("", text)).splitlines()
        return "\n".join(line for line in lines if line and not any(mark in line for mark in _OUR_FRAMES))

    def close(self) -> None:
        os.close(self._descriptor)
