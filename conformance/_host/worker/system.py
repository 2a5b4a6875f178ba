"""What differs between operating systems in starting, watching and ending a process. Both modules offer the same."""

import sys

if sys.platform == "win32":
    from tensor_conformance._host.worker.windows import Lines, Pipes, Tethered, ask_for_stack, become_worker, in_words
else:
    from tensor_conformance._host.worker.posix import Lines, Pipes, Tethered, ask_for_stack, become_worker, in_words

__all__ = ["Lines", "Pipes", "Tethered", "ask_for_stack", "become_worker", "can_fork", "in_words"]


def can_fork() -> bool:
    """macOS has the call too, but its GPU drivers do not work in a child that has not gone on to exec."""
    return sys.platform == "linux"
