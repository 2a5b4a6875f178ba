"""The parts of a run. Each becomes one pytest item, and the list does not depend on any device."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensor_conformance import layouts, ops
from tensor_conformance._diagnosis.known import Known
from tensor_conformance._files.entry import Entry

CORPUS, KNOWN, OPENING, BOUNDARIES, SEARCH, SEQUENCES = (
    "corpus",
    "known",
    "opening",
    "boundaries",
    "search",
    "sequences",
)
_GENERATED = (OPENING, BOUNDARIES, SEARCH, SEQUENCES)


@dataclass(frozen=True)
class Job:
    id: str
    position: int  # deals jobs out to shards

    @property
    def stage(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Replay(Job):
    entry: Entry
    is_wanted: bool  # a user's own entry, as against a shipped one that may not concern the backend

    stage = CORPUS


@dataclass(frozen=True)
class Witness(Job):
    known: Known

    stage = KNOWN


@dataclass(frozen=True)
class Generated(Job):
    op: str
    kind: str
    part: str

    @property
    def stage(self) -> str:
        return BOUNDARIES if self.part == OPENING else self.part


def replays(entries: Sequence[Entry], only: Sequence[str], *, prefix: str, is_wanted: bool) -> list[Job]:
    return [
        Replay(f"{prefix}-{entry.name}", position, entry, is_wanted)
        for position, entry in enumerate(entries)
        if not only or any(step.op.name in only for step in entry.steps)
    ]


def witnesses(entries: Sequence[Known], only: Sequence[str]) -> list[Job]:
    return [Witness(f"known-{k.number}-{k.op}", k.number, k) for k in entries if not only or k.op in only]


def generated(only: Sequence[str]) -> list[Job]:
    """Stage by stage, so that every op and layout is heard from early."""
    return [
        Generated(f"{op}-{kind}-{part}", part_number + op_number + kind_number, op, kind, part)
        for part_number, part in enumerate(_GENERATED)
        for op_number, op in enumerate(ops._BY_NAME)
        for kind_number, kind in enumerate(layouts._BY_KIND)
        if not only or op in only
    ]
