"""Puts a process's exit status into words."""

import signal


def in_words(status: int) -> str | None:
    """To follow the process's name. None if it ended cleanly."""
    if status < 0:
        name = next((number.name for number in signal.Signals if number == -status), f"signal {-status}")
        return f"was killed by {name} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else None
