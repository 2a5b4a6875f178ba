"""What a shard's JSON report carries so that it can be merged: the cases and the coverage behind its counts.

Shards run some of the same cases and cover some of the same pairs, so their counts cannot just be added. Only the
release that wrote it reads it, and it is packed into one string, as nobody else should.
"""

import base64
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter

from tensor_conformance._report.summary import BackendSummary, Summary
from tensor_conformance._suite.jobs import Generated
from tensor_conformance._suite.result import About, Cell, Result, Selection
from tensor_conformance.strategies._covering import Pair

_LARGEST = 1 << 30  # bytes unpacked: those of tens of millions of cases


@dataclass
class _Item:
    stage: str
    generated: Generated | None
    seconds: float = 0
    cut_short: str | None = None
    digests: list[tuple[Cell, str, list[int]]] = field(default_factory=list)
    not_tested: list[tuple[str, str, int]] = field(default_factory=list)


@dataclass
class Part:
    """Of one backend."""

    selection: Selection
    items: dict[str, _Item]
    problems: list[str]
    stale: list[str]
    counters: dict[str, dict[str, int]]
    possible: dict[str, set[Pair]]
    covered: dict[str, set[Pair]]
    wrote_cells: set[Cell] = field(default_factory=set)
    wrote: set[str] = field(default_factory=set)  # older reports have only the ops of those cells

    def results(self, about: About) -> Iterator[Result]:
        """Without their failures. The first carries what is kept only for the whole backend."""
        for number, (job, item) in enumerate(self.items.items()):
            result = Result(about, job, item.stage, item.generated, cut_short=item.cut_short, seconds=item.seconds)
            result.digests = {(cell, status): array("Q", digests) for cell, status, digests in item.digests}
            result.not_tested.update({(op, reason): count for op, reason, count in item.not_tested})
            if number == 0:
                result.problems, result.stale = self.problems, self.stale
                result.wrote_cells = self.wrote_cells or self._cells_of(self.wrote)
                result.possible.update(self.possible)
                result.covered.update(self.covered)
                for name in _COUNTERS:
                    getattr(result, name).update(self.counters.get(name, {}))
            yield result

    def _cells_of(self, ops: set[str]) -> set[Cell]:
        return {cell for item in self.items.values() for cell, *_ in item.digests if cell.op in ops}


_COUNTERS = "held_back", "known", "paths", "relaxed"  # by their names in both a result and a summary
_PARTS = TypeAdapter(list[Part])


class Parts:
    """Gathers them while a shard runs."""

    def __init__(self) -> None:
        self._tables: dict[str, str | None] = {}
        self._digests: defaultdict[tuple[str, str], dict[tuple[Cell, str], array[int]]] = defaultdict(dict)
        self._not_tested: defaultdict[tuple[str, str], Counter[tuple[str, str]]] = defaultdict(Counter)

    def select(self, selection: Selection) -> None:
        self._tables[selection.about.target] = selection.table

    def add(self, result: Result) -> None:
        key = result.about.target, result.job
        self._not_tested[key] += result.not_tested
        for kind, digests in result.digests.items():
            self._digests[key].setdefault(kind, array("Q")).extend(digests)

    def packed(self, summary: Summary) -> str:
        parts = [self._part(target, backend) for target, backend in summary.backends.items()]
        return base64.b64encode(zlib.compress(_PARTS.dump_json(parts))).decode()

    def _part(self, target: str, backend: BackendSummary) -> Part:
        items = {job: _Item(i.stage, i.generated, i.seconds, i.cut_short) for job, i in backend.items.items()}
        for job, item in items.items():
            item.digests = [(*kind, list(digests)) for kind, digests in self._digests[target, job].items()]
            item.not_tested = [(*why, count) for why, count in self._not_tested[target, job].items()]
        about = replace(backend.about, options={})  # they can be any objects, and the report has them as text
        selection = Selection(about, (*items, *backend.awaited), backend.is_whole, self._tables.get(target))
        counters = {name: getattr(backend, name) for name in _COUNTERS}
        pairs = dict(backend.possible), dict(backend.covered)
        return Part(selection, items, backend.problems, backend.stale, counters, *pairs, backend.wrote_cells)


def unpacked(packed: str) -> list[Part]:
    """Raises `ValueError` if it is damaged."""
    try:
        return _PARTS.validate_json(zlib.decompressobj().decompress(base64.b64decode(packed), _LARGEST))
    except (ValueError, zlib.error):
        raise ValueError("its field `part` is damaged") from None
