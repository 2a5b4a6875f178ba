"""What a mutation run found, which is also its JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, TypeAdapter, computed_field

from tensor_conformance._formats.case_reader import blamed_on
from tensor_conformance._formats.validation import read_bytes, validated
from tensor_conformance._tools.mutate.hunt import Status
from tensor_conformance._tools.mutate.mutants import Key

_HEADINGS = ("killed", "survived", "not compiling", "identical", "explained", "unused", "raw", "adjusted")


class Judged(BaseModel):
    file: str
    line_number: int
    line: str
    occurrence: int
    becomes: str
    kind: str
    status: Status
    detail: str  # the kind of failure, the compiler's message or the reason
    case: dict[str, Any] | None  # that killed it

    @property
    def key(self) -> Key:
        return Key(self.file, self.line, self.occurrence, self.becomes)

    def __str__(self) -> str:
        repeated = f", occurrence {self.occurrence}" if self.occurrence > 1 else ""
        heading = f"{self.status}: {self.file}:{self.line_number} ({self.kind}{repeated}): {self.detail}"
        return f"{heading}\n  - {self.line}\n  + {self.becomes}"


class Score(BaseModel):
    counts: dict[str, int]
    raw: float | None  # killed, of those in use that compile
    adjusted: float | None  # killed, of those in use that compile and are not equivalent


class Report(BaseModel):
    format: Literal[1] = 1
    backend: str
    device: str
    profile: str
    seed: int
    cases: int
    failing_cases: int
    generated: int  # mutants, of which a sample or an interrupted run judges fewer
    fingerprints: dict[str, str]  # for each file, of the shaders that include it
    copies: list[list[str]] = []  # the files that are one shader in several dtypes
    stale: list[str]
    mutants: list[Judged]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score(self) -> Score:
        return _score(self.mutants)

    def summary(self) -> Iterator[str]:
        files = dict.fromkeys(mutant.file for mutant in self.mutants)
        rows = [(file, _cells(_score([m for m in self.mutants if m.file == file]))) for file in files]
        width = max(map(len, ["file", *files]))
        for name, cells in [("file", list(_HEADINGS)), *rows, ("all", _cells(self.score))]:
            padded = (cell.rjust(max(len(heading), 6)) for cell, heading in zip(cells, _HEADINGS, strict=True))
            yield "  ".join([name.ljust(width), *padded])
        yield from (
            f"One shader in several dtypes: {', '.join(names)}" for names in self.copies if files.keys() & names
        )
        for file in files:
            if lines := sorted({m.line_number for m in self.mutants if (m.file, m.status) == (file, "unused")}):
                yield f"No case runs {file}:{','.join(map(str, lines))}"
        if len(self.mutants) < self.generated:
            yield f"These are {len(self.mutants):,} of {self.generated:,} mutants."
        if self.failing_cases:
            yield f"{self.failing_cases:,} cases fail without any mutant, and were left out."
        yield from (f"stale: {entry}" for entry in self.stale)


def read_report(path: Path) -> Report:
    with blamed_on(f"{path} is not a report of `conformance mutate`"):
        return validated(TypeAdapter(Report), json.loads(read_bytes(path)))


def _score(mutants: Sequence[Judged]) -> Score:
    counts = Counter[str](mutant.status for mutant in mutants)
    killed, compiling = counts["killed"], len(mutants) - counts["not_compiling"] - counts["unused"]
    killable = killed + counts["survived"]
    return Score(
        counts={status: counts[status] for status in get_args(Status)},
        raw=killed / compiling if compiling else None,
        adjusted=killed / killable if killable else None,
    )


def _cells(score: Score) -> list[str]:
    rates = ("-" if rate is None else f"{rate:.1%}" for rate in (score.raw, score.adjusted))
    return [*map(str, score.counts.values()), *rates]
