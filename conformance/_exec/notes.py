"""What an exported suite says of itself. The program echoes it, so that a file of results needs nothing else."""

import json
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, NonNegativeInt, TypeAdapter

from tensor_conformance._exec.framing import Kind, Malformed, Message
from tensor_conformance._formats.validation import validated


class Note(BaseModel):
    """Fields that it does not know are left alone, since a later release may add some."""

    model_config = ConfigDict(frozen=True)

    def message(self) -> Message:
        return Message(Kind.ECHO, self.model_dump_json().encode())


class Asked(Note):
    """The options that chose the cases."""

    profile: Literal["quick", "ci", "deep"]
    seed: int
    op: tuple[str, ...]
    dtype: tuple[str, ...]
    layout: tuple[str, ...]
    shard: tuple[int, int] | None


class ItemNote(Note):
    cases: NonNegativeInt  # a sequence counts as one
    not_tested: list[tuple[str, str, NonNegativeInt]]  # op, reason and count


class Contents(Note):
    """The first note."""

    format: Literal[1] = 1
    edition: Literal[1, 2, 3] = 1  # as in `EDITION`
    options: dict[str, Any]  # of the backend, for the command that replays a failure
    capabilities: str
    asked: Asked
    items: dict[str, ItemNote]  # by id


class CaseNote(Note):
    """The note that comes before the calls of each case or sequence."""

    item: str
    entry: dict[str, Any]  # as in a case file
    calls: NonNegativeInt
    found_by: str  # words for a failure, if it is a stored case


N = TypeVar("N", bound=Note)
_ADAPTERS: dict[type[Note], TypeAdapter[Any]] = {Contents: TypeAdapter(Contents), CaseNote: TypeAdapter(CaseNote)}


def note_in(message: Message, kind: type[N]) -> N:
    if message.kind != Kind.ECHO:
        raise Malformed(f"it has a message of kind {message.kind.name}, where a note of the suite was due")
    try:
        note: N = validated(_ADAPTERS[kind], json.loads(message.payload))
    except (ValueError, RecursionError) as error:
        raise Malformed(f"a note of the suite is wrong: {error}") from None
    return note
