"""Mutants, each a GLSL file with one change that exists only in memory, and the file that explains equivalent ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, PositiveInt, StringConstraints, TypeAdapter

from tensor_conformance._formats.case_reader import blamed_on
from tensor_conformance._formats.validation import Model, read_bytes, read_toml, validated
from tensor_conformance._tools.mutate.operators import Change, changes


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
    change: Change
    line_number: int
    key: Key

    def text(self, replacement: str | None = None) -> str:
        _, start, end, text = self.change
        return self.source[:start] + (text if replacement is None else replacement) + self.source[end:]


def read_source(path: Path) -> str:
    with blamed_on(str(path)):
        return read_bytes(path).decode()


def mutants_of(path: Path, name: str) -> list[Mutant]:
    """`name` is what reports call the file."""
    source = read_source(path)
    found: dict[Key, Mutant] = {}
    for change in changes(source):
        *earlier, head = source[: change.start].split("\n")
        tail = source[change.end :].partition("\n")[0]
        line = head + source[change.start : change.end] + tail
        first_line = squeezed(line.partition("\n")[0])
        occurrence = 1 + sum(squeezed(other) == first_line for other in earlier)
        key = Key(name, squeezed(line), occurrence, squeezed(head + change.text + tail))
        if key.becomes != key.line:
            found.setdefault(key, Mutant(path, source, change, len(earlier) + 1, key))
    return list(found.values())


def squeezed(text: str) -> str:
    """The text on one line, without its comments."""
    return " ".join(word for line in text.split("\n") for word in line.partition("//")[0].split())


class _Explanation(Model):
    file: str
    line: str
    occurrence: PositiveInt = 1
    becomes: Annotated[list[str], Field(min_length=1)]
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _File(Model):
    equivalent: list[_Explanation] = Field(default_factory=list)


def read_equivalents(path: Path) -> dict[Key, str]:
    """The reason for each mutant."""
    with blamed_on(str(path)):
        content = validated(TypeAdapter(_File), read_toml(path))
    return {
        Key(entry.file, squeezed(entry.line), entry.occurrence, squeezed(becomes)): entry.reason
        for entry in content.equivalent
        for becomes in entry.becomes
    }
