"""A running program, as two streams of bytes. Threads move them, so that neither side can block the other."""

import queue
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from tensor_conformance._exec.framing import MAGIC, Malformed, Message, Truncated, read_message
from tensor_conformance._host.worker.system import Tethered, in_words

_CHUNK = 1 << 16  # what a pipe holds
_MOST_CHUNKS = 1024  # waiting to be read; a program that floods its output then has to wait
MOST_NOISE = 1 << 16  # bytes before the greeting: a login banner, or a library's start-up messages
# A program sends each message whole, so a pause within one is the link's. A mobile link recovers within this.
STALL_SECONDS = 10
_EXIT_SECONDS = 2  # for a program to be gone once its output has closed


class Link:
    """Carries messages to a program and back. The program's standard error is ours."""

    def __init__(self, command: Sequence[str]) -> None:
        self._program = Tethered(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._inbox: queue.Queue[bytes] = queue.Queue(_MOST_CHUNKS)
        self._unread = bytearray()
        self._has_ended = False
        for pump in self._pump_out, self._pump_in:
            threading.Thread(target=pump, daemon=True).start()

    def send(self, message: Message) -> None:
        self._outbox.put(message.framed())

    def finish_sending(self) -> None:
        self._outbox.put(None)

    def wait(self, seconds: float | None = None) -> bool:
        """Whether there is something to receive, or the end, within that time."""
        return bool(self._unread) or self._fetch(seconds)

    def receive(self, largest: int) -> Message | None:
        """The next message, or None once the program's output has closed. Raises `Malformed`."""
        self.wait()
        return read_message(self._read, largest)

    def skip_noise(self, seconds: float) -> bool:
        """Passes on as printed text what comes before the first message. False if that takes longer."""
        end = time.monotonic() + seconds
        while MAGIC not in self._unread and not self._has_ended and len(self._unread) <= MOST_NOISE:
            if not self._fetch(max(end - time.monotonic(), 0)):
                break
        noise, magic, _ = bytes(self._unread).partition(MAGIC)
        print(noise[:MOST_NOISE].decode(errors="replace"), end="", file=sys.stderr, flush=True)
        del self._unread[: len(noise)]
        if not magic and len(noise) > MOST_NOISE:
            raise Malformed(f"there is no message in the first {MOST_NOISE:,} bytes of its output")
        return bool(magic) or self._has_ended

    def ending(self, seconds: float | None = _EXIT_SECONDS) -> str | None:
        """How the program ended, in words to follow its name. None if that was cleanly."""
        try:
            return in_words(self._program.process.wait(seconds))
        except subprocess.TimeoutExpired:
            return "closed its output"

    def close(self) -> None:
        self._program.kill()
        self.finish_sending()
        while not self._has_ended and self._fetch(_EXIT_SECONDS):  # lets the reading thread end
            self._unread.clear()

    def _fetch(self, seconds: float | None) -> bool:
        if not self._has_ended:
            try:
                chunk = self._inbox.get(timeout=seconds)
            except queue.Empty:
                return False
            self._unread += chunk
            self._has_ended = not chunk
        return True

    def _read(self, most: int) -> bytes:
        if not self.wait(STALL_SECONDS):
            raise Truncated(f"a message breaks off, and nothing more came in {STALL_SECONDS} s")
        data = bytes(self._unread[:most])
        del self._unread[:most]
        return data

    def _pump_out(self) -> None:
        assert self._program.process.stdin
        with suppress(OSError), self._program.process.stdin as stream:  # the reader learns how the program ended
            for data in iter(self._outbox.get, None):
                rest = memoryview(data)
                while rest:
                    rest = rest[stream.write(rest) :]

    def _pump_in(self) -> None:
        assert self._program.process.stdout
        with suppress(OSError), self._program.process.stdout as stream:
            for chunk in iter(partial(stream.read, _CHUNK), b""):
                self._inbox.put(chunk)
        self._inbox.put(b"")
