"""What a shard's JSON report carries so that it can be merged: the cases and the coverage behind its counts.

Shards run some of the same cases and cover some of the same pairs, so their counts cannot just be added. Only the
release that wrote it reads it, and it is packed into one string, as nobody else should.
"""

import base64
import json
import zlib
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256

from pydantic import TypeAdapter

from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._report.summary import BackendSummary, Summary
from tensor_conformance._run.about import About
from tensor_conformance._run.events import Selection
from tensor_conformance._run.jobs import Generated
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import Cell, Result
from tensor_conformance._run.scope import Scope
from tensor_conformance.strategies._covering import Pair

_LARGEST = 1 << 30  # bytes unpacked: those of tens of millions of cases


@dataclass
class _Job:
    stage: str
    generated: Generated | None
    seconds: float
    cut_short: str | None
    digests: list[tuple[Cell, str, list[int]]]
    not_tested: list[tuple[str, str, int]]


@dataclass
class Part:
    """Of one backend."""

    selection: Selection
    items: dict[str, _Job]  # by id; stored reports have this name
    problems: list[str]
    stale: list[str]
    counters: dict[str, dict[str, int]]
    possible: dict[str, set[Pair]]
    covered: dict[str, set[Pair]]
    refused: dict[str, set[Pair]]
    wrote_cells: set[Cell]
    scope: Scope
    plan: dict[str, str]  # what decides which jobs the shards have between them, besides the fields of the report

    def results(self, about: About, failures: list[Failure]) -> Iterator[Result]:
        """The first result carries what is kept only for the whole backend."""
        for number, (name, job) in enumerate(self.items.items()):
            result = Result(about, name, job.stage, job.generated, cut_short=job.cut_short, seconds=job.seconds)
            result.digests = {(cell, status): array("Q", digests) for cell, status, digests in job.digests}
            result.not_tested.update({(op, reason): count for op, reason, count in job.not_tested})
            if number == 0:
                result.failures = {failure.id: failure for failure in failures}
                result.problems, result.stale = self.problems, self.stale
                result.wrote_cells, result.scope = self.wrote_cells, self.scope
                result.refused.update(self.refused)
                result.possible.update(self.possible)
                result.covered.update(self.covered)
                for counter in _COUNTERS:
                    getattr(result, counter).update(self.counters.get(counter, {}))
            yield result


_COUNTERS = "held_back", "known", "paths", "relaxed"  # of `Totals`
_PARTS = TypeAdapter(list[Part])


def packed(summary: Summary, request: Request) -> str:
    parts = [_part(backend, _plan_of(request)) for backend in summary.backends.values()]
    return base64.b64encode(zlib.compress(_PARTS.dump_json(parts))).decode()


def _part(backend: BackendSummary, plan: dict[str, str]) -> Part:
    jobs = {}
    for job in backend.jobs.values():
        digests = [(*kind, list(held)) for kind, held in job.digests.items()]
        not_tested = [(*why, count) for why, count in job.not_tested.items()]
        jobs[job.id] = _Job(job.stage, job.generated, job.seconds, job.cut_short, digests, not_tested)
    about = replace(backend.about, options={})  # they can be any objects, and the report has them as text
    return Part(
        selection=Selection(about, (*jobs, *backend.awaited), backend.is_whole, backend.table),
        items=jobs,
        problems=backend.problems,
        stale=backend.stale,
        counters={name: getattr(backend, name) for name in _COUNTERS},
        possible=dict(backend.possible),
        covered=dict(backend.covered),
        refused=dict(backend.refused),
        wrote_cells=backend.wrote_cells,
        scope=backend.scope,
        plan=plan,
    )


def _plan_of(request: Request) -> dict[str, str]:
    """Jobs are dealt out by their positions, so if shards differ in these, some job is in none of them."""
    stored = [entry.data for job in request.replays for entry in job.entries]
    digest = sha256(json.dumps(stored, sort_keys=True).encode()).hexdigest()[:12]
    return {
        "command": "fuzz" if request.fuzz else "replay" if request.is_replay else "run",
        "--no-corpus": "given" if request.options.no_corpus else "not given",
        "--no-known": "given" if request.options.no_known else "not given",
        "--max-elements": str(request.options.max_elements or "not given"),
        "corpus": f"{len(stored):,} stored cases (hash {digest})",
    }


def unpacked(packed: str) -> list[Part]:
    """Raises `ValueError` if it is damaged."""
    try:
        return _PARTS.validate_json(zlib.decompressobj().decompress(base64.b64decode(packed), _LARGEST))
    except (ValueError, zlib.error):
        raise ValueError("its field `part` is damaged") from None
