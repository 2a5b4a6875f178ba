"""The cases of each generated job: a function of the seed, the job and the backend's capabilities."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple, TypeVar
from zlib import crc32

from tensor_conformance import layouts
from tensor_conformance._case import Case, Steps
from tensor_conformance._suite.jobs import BOUNDARIES, OPENING, SEARCH, Generated
from tensor_conformance._supports import Supports
from tensor_conformance.layouts._paged import Paged
from tensor_conformance.strategies import _boundaries, _limits, _twins
from tensor_conformance.strategies._covering import Covering, Pair
from tensor_conformance.strategies._families import families
from tensor_conformance.strategies._source import Block, Source
from tensor_conformance.strategies._space import Admits, Space

T = TypeVar("T")

# A backend's search is shared among its ops and layouts, so one with few of them has each searched harder.
_SEARCH_CASES, _FEWEST, _MOST = 5000, 80, 1500
_PAGED_SHARE = 0.35  # a tile is a thousand elements, whatever it holds
_CASES_PER_SEQUENCE = 25  # searched cases for each sequence, which has about nine steps
_BATCH = 250
_WHERE_ALLOWANCE = 5  # how many times more cases may be drawn, to make up for those that `where` rejects
_TYPICAL_BOUNDARIES = 200


class Profile(NamedTuple):
    boundaries: float  # the share of them that runs
    search: float
    limits: bool = False


PROFILES = {"quick": Profile(0.05, 0.06), "ci": Profile(1, 1), "deep": Profile(1, 8, limits=True)}


class Stages:
    def __init__(self, rows: Sequence[Supports], admits: Admits, profile: str, seed: int) -> None:
        self._profile, self._seed = PROFILES[profile], seed
        self._declared = {(op, family.example.kind) for row in rows for op in row.ops for family in families(row)}
        self.space = cache(lambda op, kind: Space(rows, op, kind, admits))

    def declares(self, job: Generated) -> bool:
        return (job.op, job.kind) in self._declared

    def expected_cases(self, job: Generated) -> int:
        """Roughly, without generating them."""
        if not self.declares(job):
            return 0
        if job.part in (OPENING, BOUNDARIES):
            return 6 if job.part == OPENING else round(_TYPICAL_BOUNDARIES * self._profile.boundaries)
        return self._searched(job) if job.part == SEARCH else self._searched(job) // 3

    def cases(self, job: Generated, possible: set[Pair]) -> Iterator[Steps]:
        """`where` may still exclude a single case. Adds the trait pairs that the job should cover to `possible`."""
        space, profile = self.space(job.op, job.kind), self._profile
        if job.part == OPENING:
            yield from zip(_boundaries.opening(space), strict=True)
        elif job.part == BOUNDARIES:
            covering = Covering(space)
            possible |= covering.possible
            pairwise = covering.cases(_boundaries.fixed_source(space, "covering"))
            most = None if profile.boundaries == 1 else round(100 * profile.boundaries)
            yield from zip(islice(pairwise, most), strict=True)
            yield from zip(_boundaries.edges(space, profile.boundaries), strict=True)
            yield from zip(_limits.limits(space) if profile.limits else (), strict=True)
        elif job.part == SEARCH:
            count = self._searched(job)
            drawn = filter(None, self._drawn(job, space.draw, count))
            yield from zip(islice(filter(space.admits, _distinct(drawn)), count), strict=True)
        else:
            count = max(self._searched(job) // _CASES_PER_SEQUENCE, 1)
            yield from islice(filter(None, self._drawn(job, partial(_twins.sequence, space=space), count)), count)
            if profile.boundaries == 1 and (ruler := _twins.ruler(space, _boundaries.fixed_source(space, "ruler"))):
                yield ruler

    def _searched(self, job: Generated) -> int:
        share = _PAGED_SHARE if issubclass(layouts._BY_KIND[job.kind], Paged) else 1
        return round(min(max(_SEARCH_CASES / len(self._declared), _FEWEST), _MOST) * share * self._profile.search)

    def _drawn(self, job: Generated, build: Callable[[Source], T], count: int) -> Iterator[T]:
        """In batches, so that memory stays flat and the search can stop at any time."""
        size = min(count + count // 8 + 1, _BATCH)
        for batch in range(-(-count * _WHERE_ALLOWANCE // size)):
            yield from map(build, _choices(crc32(f"{self._seed} {job.id} {batch}".encode()), size))


def _distinct(cases: Iterator[Case]) -> Iterator[Case]:
    seen = set()
    for case in cases:
        if (digest := case._digest()) not in seen:
            seen.add(digest)
            yield case


def _choices(seed: int, count: int) -> list[Source]:
    """Hypothesis only generates here. The suite shrinks by itself, so that a search goes on past a failure."""
    import hypothesis.strategies  # slow to import, and the first results should not wait for it

    drawn: list[Source] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count + 1,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        backend="hypothesis",
    )
    @hypothesis.given(hypothesis.strategies.binary(min_size=Block.BYTES, max_size=Block.BYTES))
    def collect(block: bytes) -> None:
        drawn.append(Block(block))

    collect()
    return drawn[1:]  # the first is always all zeros, whatever the seed
