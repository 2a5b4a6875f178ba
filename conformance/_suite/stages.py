"""The cases of each generated job: a function of the seed, the job and the backend's capabilities."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import chain, islice, product, zip_longest
from typing import NamedTuple, TypeVar
from zlib import crc32

from tensor_conformance import layouts, ops
from tensor_conformance._case import Case, Steps
from tensor_conformance._suite.jobs import BOUNDARIES, OPENING, SEARCH, Generated
from tensor_conformance._supports import Supports
from tensor_conformance.layouts._paged import Paged
from tensor_conformance.strategies import _boundaries, _far, _limits, _sequences
from tensor_conformance.strategies._covering import Covering, Pair
from tensor_conformance.strategies._op_edges import OP_EDGES
from tensor_conformance.strategies._source import Block, Source
from tensor_conformance.strategies._space import Admits, Space
from tensor_conformance.strategies._variety import most_varied

T = TypeVar("T")

# A backend's search is shared among its ops and layouts, so one with few of them has each searched harder.
_SEARCH_CASES, _FEWEST, _MOST = 4000, 64, 1500
_PAGED_SHARE = 0.35  # a tile is a thousand elements, whatever it holds
_OPENING_CASES = 20  # for an op, over all its layouts
_SAMPLED_CASES = 400  # boundary cases of the quick profile, over all items
_SAMPLED_ELEMENTS = 1 << 14  # the thin cases take it past 16 bits at less cost
_CASES_PER_SEQUENCE = 32  # searched cases for each drawn sequence, which has about ten steps
_BATCH = 250
_WHERE_ALLOWANCE = 5  # how many times more cases may be drawn, to make up for those that `where` rejects
_TYPICAL_BOUNDARIES = 200


class Profile(NamedTuple):
    search: float  # against the default
    is_sample: bool = False  # runs only the most varied boundary cases
    limits: bool = False


PROFILES = {"quick": Profile(0.04, is_sample=True), "ci": Profile(1), "deep": Profile(8, limits=True)}


class Stages:
    def __init__(self, rows: Sequence[Supports], admits: Admits, profile: str, seed: int) -> None:
        self._profile, self._seed = PROFILES[profile], seed
        self._declared = [
            (op, kind)
            for op, kind in product(ops._BY_NAME, layouts._BY_KIND)
            if any(op in row.ops and layout.kind == kind for row in rows for layout in row.layouts)
        ]
        self._rows, self._admits = rows, admits
        self._space = cache(lambda op, kind: Space(rows, op, kind, admits))
        self._covering = lru_cache(maxsize=1)(lambda op, kind: Covering(self._space(op, kind)))

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(op for op, _ in self._declared))

    def kinds(self, op: str) -> list[str]:
        return [kind for declared_op, kind in self._declared if declared_op == op]

    def dtypes(self, op: str, kinds: Sequence[str]) -> set[str]:
        layouts = ((row, layout) for row in self._rows if op in row.ops for layout in row.layouts)
        return {n for row, x in layouts if x.kind in kinds for n in row.dtypes if n in (x._dtypes or row.dtypes)}

    def declares(self, job: Generated) -> bool:
        return (job.op, job.kind) in self._declared

    def has_cases(self, job: Generated) -> bool:
        return self.declares(job) and bool(self._space(job.op, job.kind))

    def possible_pairs(self, job: Generated) -> set[Pair]:
        """The trait pairs that the job's op and layout should cover."""
        return set(self._covering(job.op, job.kind).possible)

    def sample(self, op: str) -> Iterator[Case]:
        """The plainest case, then the opening cases of each layout in turn."""
        yield from islice(_boundaries.trivial(Space(self._rows, op, None, self._admits)), 1)
        openings = [_boundaries.opening(space) for kind in self.kinds(op) if (space := self._space(op, kind))]
        yield from filter(None, chain.from_iterable(zip_longest(*openings)))

    def expected_cases(self, job: Generated) -> int:
        """Roughly, without generating them."""
        if not self.declares(job):
            return 0
        if job.part == OPENING:
            return self._opening(job)
        if job.part == BOUNDARIES:
            return self._sampled(job) if self._profile.is_sample else _TYPICAL_BOUNDARIES
        return self._searched(job) if job.part == SEARCH else self._searched(job) // 2

    def cases(self, job: Generated) -> Iterator[Steps]:
        """`where` may still exclude a single case."""
        space = self._space(job.op, job.kind)
        if job.part == OPENING:
            yield from zip(_boundaries.opening(space, self._opening(job)), strict=True)
        elif job.part == BOUNDARIES:
            yield from zip(self._boundaries(job, space), strict=True)
        elif job.part == SEARCH:
            count = self._searched(job)
            drawn = filter(None, self._drawn(job, space.draw, count))
            yield from zip(islice(filter(space.admits, _distinct(drawn)), count), strict=True)
        else:
            yield from self._sequences(job, space)

    def _boundaries(self, job: Generated, space: Space) -> Iterator[Case]:
        pairwise = self._covering(job.op, job.kind).cases(_boundaries.fixed_source(space, "covering"))
        if self._profile.is_sample:
            count = self._sampled(job)
            edges = islice(_boundaries.edges(space), 4 * count)
            modest = (case for case in islice(pairwise, 2 * count) if case._largest() <= _SAMPLED_ELEMENTS)
            candidates = chain(modest, _boundaries.aligned(space), edges)
            yield from most_varied(candidates, count, after=_boundaries.opening(space, self._opening(job)))
            yield from islice(_boundaries.thin(space), 2)
            return
        yield from chain(pairwise, _boundaries.aligned(space), _boundaries.thin(space), _boundaries.edges(space))
        yield from _far.far_arguments(space)
        yield from _limits.limits(space) if self._profile.limits else ()

    def _sequences(self, job: Generated, space: Space) -> Iterator[Steps]:
        fixed = _sequences.fixed_sequences(_boundaries.fixed_source(space, "sequences"), space)
        yield from islice(fixed, 2 if self._profile.is_sample else None)
        # A backend has one way of hashing a shape, whatever the layout.
        if job.kind == self.kinds(job.op)[0] and (not self._profile.is_sample or job.op == self._declared[0][0]):
            yield from filter(None, [_sequences.colliding_shapes(_boundaries.fixed_source(space, "hashes"), space)])
        if count := self._searched(job) // _CASES_PER_SEQUENCE:
            yield from islice(filter(None, self._drawn(job, partial(_sequences.sequence, space=space), count)), count)

    def _opening(self, job: Generated) -> int:
        return min(max(_OPENING_CASES // max(len(self.kinds(job.op)), 1), 4), 10)

    def _sampled(self, job: Generated) -> int:
        """The ops that have edges of their own have more kernels too."""
        return min(max(_SAMPLED_CASES // len(self._declared), 8), 40) * (1 + (job.op in OP_EDGES))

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
