"""A file of results, and a backend that answers from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tensor_conformance._basics.errors import BadInput, abridged
from tensor_conformance._exec.calls import Request, tag_of
from tensor_conformance._exec.framing import LARGEST_MESSAGE, MAGIC, Fields, Kind, Malformed, Message, read_message
from tensor_conformance._exec.greeting import Greeting
from tensor_conformance._exec.link import MOST_NOISE
from tensor_conformance._exec.notes import CaseNote, Contents, note_in
from tensor_conformance._exec.remote import Remote
from tensor_conformance._model.backend import EDITION, Backend, Unsupported, Violation


class Recording:
    """A file of results, read case by case. Every method raises `Malformed` where it is damaged or ends too soon."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._answers: dict[bytes, bytes] = {}  # of the case in hand, by tag
        self.has_stopped = False  # the program wrote nothing more, in the middle of the case in hand
        self._edition: int = EDITION
        file.seek(max(file.read(MOST_NOISE).find(MAGIC), 0))  # past what the program printed before `tc_main`
        self.greeting = Greeting.of(self._required("it is empty"))

    def contents(self) -> Contents:
        contents = note_in(self._required("it has only a greeting"), Contents)
        self._edition = contents.edition
        return contents

    def next_case(self) -> CaseNote:
        note, self._answers = note_in(self._required("it ends between two cases"), CaseNote), {}
        for _ in range(note.calls):
            message = self._next()
            if message is None:
                self.has_stopped = True
                break
            if message.kind != Kind.ANSWER:
                raise Malformed(f"it has a message of kind {message.kind.name}, where an answer was due")
            self._answers[tag_of(message.payload)] = message.payload
        return note

    def require_end(self) -> None:
        last = read_message(self._file.read, LARGEST_MESSAGE)
        if last is None or last.kind != Kind.END or Fields(last.payload).text() or self._file.read(1):
            raise Malformed("it does not close as it should after the last case")

    def answer_to(self, request: Request) -> bytes:
        if request.tag in self._answers:
            return self._answers[request.tag]
        if self.has_stopped:
            raise Violation("crash", "the results end in this case, so the program crashed or was stopped")
        raise Unsupported("the results lack its calls, as after a step of a sequence that failed or was declined")

    def backend(self) -> type[Backend]:
        """A class, since that is what a worker opens."""
        recording = self

        class Recorded(Remote):
            name = "exec"

            def __init__(self, **options: Any) -> None:
                super().__init__(edition=recording._edition)
                self.greet(recording.greeting)

            def answer_to(self, request: Request) -> bytes:
                return recording.answer_to(request)

        return Recorded

    def _required(self, otherwise: str) -> Message:
        message = self._next()
        if message is None:
            raise Malformed(otherwise)
        return message

    def _next(self) -> Message | None:
        message = read_message(self._file.read, LARGEST_MESSAGE)
        if message and message.kind == Kind.END:
            reason = abridged(Fields(message.payload).text())
            raise Malformed(f"the program gave up: {reason}" if reason else "the program's input ended early")
        return message


@contextmanager
def opened(path: Path) -> Iterator[Recording]:
    """Raises `BadInput` for whatever is wrong with the file, and that the caller does not catch."""
    try:
        with path.open("rb") as file:
            yield Recording(file)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror or error}") from None
    except Malformed as error:
        raise BadInput(f"{path} is not what a program wrote for an exported suite: {error}") from None
