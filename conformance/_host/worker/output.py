"""What a worker prints. Only its end is kept, so a backend that floods its output fills neither disk nor memory."""

import re
from collections.abc import Callable

_KEPT_BYTES = 4000  # a stack dump, and the last lines before it
_OUR_FRAME = re.compile(r'conformance.(_check.|_host.)|File "<string>"|Extension modules:')
# AddressSanitizer ends a report with fifty lines about its own memory, which would push out those that matter.
_SHADOW_BYTES = re.compile(r"^Shadow bytes around.*?(==ABORTING$|\Z)", re.MULTILINE | re.DOTALL)
# The worker's own stack says nothing about a program that hangs.
_WAITING_FOR_A_PROGRAM = re.compile(
    r"^Stack \(most recent call first\):\n(?=(  File .*\n)*  File .*_exec.link)(  File .*\n)*", re.M
)


class Printed:
    """`read` gives what has come through the worker's standard output and error, without waiting."""

    def __init__(self, read: Callable[[], bytes]) -> None:
        self._read = read
        self._tail = b""

    def __bool__(self) -> bool:
        return bool(self._tail)

    def drain(self) -> None:
        """Call it while waiting for the worker, which stops when the pipe is full."""
        self._tail = (self._tail + self._read())[-_KEPT_BYTES:]

    def forget(self) -> None:
        self._tail = b""

    def text(self) -> str:
        """What was printed, without colours and without the suite's own frames in a stack dump."""
        self.drain()
        text = re.sub(r"\x1b\[[0-9;]*m", "", self._tail.decode(errors="replace"))
        lines = _WAITING_FOR_A_PROGRAM.sub("", _SHADOW_BYTES.sub("", text)).splitlines()
        return "\n".join(line for line in lines if line and not _OUR_FRAME.search(line))
