"""The command's standard output and error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from tensor_conformance._basics.text import defused

_REMEMBERED = 1000  # characters at the end of an unfinished line


class Log:
    """A stream that gives a CI runner no command, and never raises: the run goes on, and its reports are saved."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._line = ""  # so far, since a command may come in pieces
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        line = defused(self._line + text)
        new, self._line = line[len(self._line) :], defused(line.rpartition("\n")[2][-_REMEMBERED:])
        try:
            self._stream.write(new.encode(self.encoding, "backslashreplace").decode(self.encoding))
        except OSError as error:
            self._give_up(error)
        self.flush()
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        """What is left in the buffer must go somewhere, or Python exits with a status of its own."""
        self.error = error
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def logged() -> Iterator[None]:
    """Puts logs in place of both streams. If the output was lost, a status of 0 becomes 2."""
    _fill_closed_descriptors()
    output: Any = Log(sys.stdout or _stream_of(1))
    errors: Any = Log(sys.stderr or _stream_of(2))
    with redirect_stdout(output), redirect_stderr(errors):
        try:
            yield
        except SystemExit as ending:
            if problem := lost_output():
                errors.write(f"Error: {problem}\n")
                raise SystemExit(ending.code or 2) from None
            raise


def lost_output() -> str | None:
    error = sys.stdout.error if isinstance(sys.stdout, Log) else None
    return f"cannot write the standard output: {error.strerror}" if error else None


def _fill_closed_descriptors() -> None:
    """Keeps files from getting the numbers of closed standard streams. Writing to those still fails."""
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _stream_of(descriptor: int) -> TextIO:
    return open(descriptor, "w", encoding="utf-8", closefd=False)
