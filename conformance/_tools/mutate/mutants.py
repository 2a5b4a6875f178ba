"""A mutant: one GLSL file with one change. It exists only in memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tensor_conformance._formats.case_reader import blamed_on
from tensor_conformance._formats.validation import read_bytes
from tensor_conformance._tools.mutate.operators import Edit, edits


class Key(NamedTuple):
    """Names a mutant by its text, so that it keeps its name when other lines come and go."""

    file: str
    line: str
    occurrence: int  # among the file's lines that read the same, from 1
    becomes: str


@dataclass(frozen=True)
class Mutant:
    path: Path
    source: str
    edit: Edit
    line_number: int
    key: Key

    def text(self, replacement: str | None = None) -> str:
        _, start, end, text = self.edit
        return self.source[:start] + (text if replacement is None else replacement) + self.source[end:]


def read_source(path: Path) -> str:
    with blamed_on(str(path)):
        return read_bytes(path).decode()


def mutants_of(path: Path, name: str) -> list[Mutant]:
    """`name` is what reports call the file."""
    source = read_source(path)
    found: dict[Key, Mutant] = {}
    for edit in edits(source):
        *earlier, head = source[: edit.start].split("\n")
        tail = source[edit.end :].partition("\n")[0]
        line = head + source[edit.start : edit.end] + tail
        first_line = squeezed(line.partition("\n")[0])
        occurrence = 1 + sum(squeezed(other) == first_line for other in earlier)
        key = Key(name, squeezed(line), occurrence, squeezed(head + edit.text + tail))
        if key.becomes != key.line:
            found.setdefault(key, Mutant(path, source, edit, len(earlier) + 1, key))
    return list(found.values())


def squeezed(text: str) -> str:
    """On one line, without its comments."""
    return " ".join(word for line in text.split("\n") for word in line.partition("//")[0].split())
