"""A process that ends with ours, and so do all that it starts, however we end and wherever they hang."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

# It waits for its input to close, which the system does for us when we die.
_WATCHDOG = 'read _; kill -s KILL -- "-$1"'


class Tethered:
    """`keywords` are those of `Popen`. Ctrl-C does not reach it, since that is for us to act on."""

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
