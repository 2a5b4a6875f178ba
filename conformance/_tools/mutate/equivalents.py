"""The file that explains surviving mutants as equivalent."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt, StringConstraints, TypeAdapter

from tensor_conformance._formats.case_reader import blamed_on
from tensor_conformance._formats.validation import Model, read_toml, validated
from tensor_conformance._tools.mutate.mutants import Key, squeezed


class _Entry(Model):
    file: str
    line: str
    occurrence: PositiveInt = 1
    becomes: Annotated[list[str], Field(min_length=1)]
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _File(Model):
    equivalent: list[_Entry] = Field(default_factory=list)


def read_equivalents(path: Path) -> dict[Key, str]:
    """The reason for each mutant."""
    with blamed_on(str(path)):
        content = validated(TypeAdapter(_File), read_toml(path))
    return {
        Key(entry.file, squeezed(entry.line), entry.occurrence, squeezed(becomes)): entry.reason
        for entry in content.equivalent
        for becomes in entry.becomes
    }
