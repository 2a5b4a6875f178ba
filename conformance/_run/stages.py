"""The cases of each generated job: a function of the seed, the job and the backend's capabilities."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, TypeVar
from zlib import crc32

from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.sizes import Share
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._run.jobs import BOUNDARIES, OPENING, SEARCH, SEQUENCES, SIZES, SWEEP, Generated, places_of
from tensor_conformance._run.options import PROFILES
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies import _boundaries, _invalid_cases, _limits, _past_32_bits, _sequences
from tensor_conformance.strategies._covering import Covering, Pair
from tensor_conformance.strategies._edge_cases import has_own_edges
from tensor_conformance.strategies._neighbours.near import bytes_of, near
from tensor_conformance.strategies._real_sizes import SAMPLED_CASES, TYPICAL_CASES, RealSizes
from tensor_conformance.strategies._searched import cases_in, sequences_in
from tensor_conformance.strategies._space import Admits, Space
from tensor_conformance.strategies._steering import admitted, steered, trained
from tensor_conformance.strategies._sweep.sweep import Bound, Budget, sweep

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

T = TypeVar("T")

# A backend's cases are shared among its ops and layouts, so one with few of them has each tried harder.
_SEARCHED = Share(4000, least=64, most=1500)
_NEAR_BYTES = Share(2 << 30, least=16 << 20, most=256 << 20)  # of all of a search's cases near those of the corpus
_SAMPLED = Share(400, least=8, most=40)  # boundary cases of the quick profile
_OPENING = Share(20, least=4, most=10)  # for one op, among its layouts; the boundaries make up for it
_PAGED_SHARE = 0.35  # of a search: a page costs a transfer, whatever it holds
_CASES_PER_SEQUENCE = 32  # searched cases for each drawn sequence, which has about ten steps
_SAMPLED_SEQUENCES = 2
_OF_A_BREACH, _INVALID_ONE_IN = 3, 8  # invalid cases: among the boundaries, of each sort; and beside a search's cases
_BATCH = 250  # examples from one run of Hypothesis
_FIRST_OWN_BATCH = 16  # someone's strategies may be slow, and a batch that the deadline stops is lost
# So few of the examples are by Hypothesis's own choices. They find equal values, and otherwise have less than half the
# variety. Someone's own strategy gets none, since they would differ between processes.
_NATIVE_ONE_IN = 8
_MOST_REPEATS = 5  # times the count: a small space has few different cases
_SEEDED_SIZES = Share(4000, least=100, most=4000)  # milliseconds, beyond the cases that every seed has
_TYPICAL_BOUNDARIES = 200
# Of a sweep: for the first variant of an op and layout, and for the others together. The most is for a backend with one
# op, and holds every permute up to rank 4 and extent 4 and every matrix up to 65 by 65.
_SWEPT, _SWEPT_BESIDES = Share(64_000, least=500, most=27_000), Share(28_000, least=250, most=28_000)
_SWEPT_IF_COMPILED, _SWEPT_IF_PAGED = 0.01, 0.1  # of that. The second is only for a backend with several ops.
_SWEPT_A_CASE = 8  # take as long as one case of another stage


class Stages:
    def __init__(
        self,
        rows: Sequence[Supports],
        admits: Admits,
        profile: str,
        seed: int,
        compiles: bool = False,
        sends: bool = False,
    ) -> None:
        """The last two say that the backend pays for each new case, or for each byte."""
        self._compiles, self._sends = compiles, sends
        self._rows, self._admits, self._profile, self._seed = rows, admits, PROFILES[profile], seed
        self._vocabulary = Vocabulary.of(rows)
        self._declared = places_of(rows)
        self.refused_pairs: defaultdict[str, set[Pair]] = defaultdict(set)  # by op, as far as cases have been made
        self._space = cache(lambda op, kind: Space(rows, op, kind, admits))
        self._covering = lru_cache(maxsize=1)(lambda op, kind: Covering(self._space(op, kind)))  # of the job in hand

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(op for op, _ in self._declared))

    def kinds(self, op: str) -> list[str]:
        return [kind for declared_op, kind in self._declared if declared_op == op]

    def dtypes(self, op: str, kinds: Sequence[str]) -> set[str]:
        layouts = ((row, x) for row in self._rows for x in row._layouts_of(op) if x.kind in kinds)
        declared = ((row._dtypes_of(row._op_types[op]), layout) for row, layout in layouts)
        return {name for names, layout in declared for name in names if name in (layout.dtypes or names)}

    def declares(self, job: Generated) -> bool:
        return (job.op, job.kind) in self._declared

    def has_cases(self, job: Generated) -> bool:
        return self.declares(job) and bool(self._space(job.op, job.kind))

    def possible_pairs(self, job: Generated) -> set[Pair]:
        """The trait pairs that the job's op and layout should cover."""
        return set(self._covering(job.op, job.kind).possible)

    def sample(self, op: str) -> Iterator[Case]:
        """The plainest case, then the opening cases of each layout in turn."""
        yield from filter(None, [_boundaries.trivial(Space(self._rows, op, None, self._admits))])
        openings = [_boundaries.opening(space) for kind in self.kinds(op) if (space := self._space(op, kind))]
        yield from in_turn(openings)

    def expected_cases(self, job: Generated) -> int:
        """Roughly, without generating them."""
        if not self.declares(job):
            return 0
        if job.part == OPENING:
            return self._opening_count(job)
        if job.part == SWEEP:
            return int(sum(self.sweep_budget(job)) / _SWEPT_A_CASE)
        if job.part == SIZES:
            return SAMPLED_CASES if self._profile.is_sample else TYPICAL_CASES
        if job.part == BOUNDARIES:
            return _SAMPLED.among(len(self._declared)) if self._profile.is_sample else _TYPICAL_BOUNDARIES
        return self._search_count(job) if job.part == SEARCH else self._search_count(job) // 2

    def cases(self, job: Generated) -> Iterator[Steps]:
        """`where` may still exclude a single case."""
        if job.part == OPENING:
            yield from zip(self._opening(job), strict=True)
            return
        space = self._space(job.op, job.kind)
        if job.part == BOUNDARIES:
            invalid = _invalid_cases.enumerated(space, 1 if self._profile.is_sample else _OF_A_BREACH)
            yield from zip(chain(invalid, self._boundaries(job, steered(space, job.part))), strict=True)
        elif job.part == SEARCH:
            count = self._search_count(job)
            drawn = islice(admitted(self._drawn(job, cases_in([space]), count), bool), count * _MOST_REPEATS)
            yield from islice(distinct(zip(drawn, strict=True)), count)
            choices = Fixed(crc32(f"{self._seed} {job.id} invalid".encode()))
            yield from zip(_invalid_cases.drawn(choices, space, count // _INVALID_ONE_IN), strict=True)
        elif job.part == SIZES:
            yield from zip(self._sizes(job, space), strict=True)
            if not job.only_seeded:
                yield from zip(_past_32_bits.large_cases(space, self._profile.is_sample), strict=True)
        elif job.part == SEQUENCES:
            yield from self._sequences(job, space)

    def foretaste(self, job: Generated) -> Iterator[Steps]:
        """Of the cases past 32 bits, for a run that may not get as far as those."""
        return zip(_past_32_bits.first_light_cases(self._space(job.op, job.kind)), strict=True)

    def near(self, job: Generated, corpus: Sequence[Case]) -> Iterator[Steps]:
        """What a search adds around these: up to half as many cases again, none with over a quarter of the bytes."""
        count = max(self._search_count(job) // 2, 1)
        left = round(_NEAR_BYTES.among(len(self._declared)) * self._profile.search)
        choices, space = Fixed(crc32(f"{self._seed} {job.id} near".encode())), self._space(job.op, job.kind)
        tries = islice(near(choices, space, corpus, left // 4), count * _MOST_REPEATS)
        for (case,) in islice(distinct((case,) for case in tries if case), count):
            if bytes_of(case) <= left:
                left -= bytes_of(case)
                yield (case,)

    def sweep(self, job: Generated) -> Iterator[Case | Bound]:
        return sweep(self._space(job.op, job.kind), self.sweep_budget(job))

    def sweep_budget(self, job: Generated) -> Budget:
        has_one_op, places = len(self.ops) == 1, len(self._declared)
        scale = self._profile.sweep * (_SWEPT_IF_COMPILED if self._compiles else 1)
        if self._vocabulary.layout_types[job.kind].is_paged and not has_one_op:
            scale *= _SWEPT_IF_PAGED
        return Budget(scale * _SWEPT.among(1 if has_one_op else places), scale * _SWEPT_BESIDES.among(places))

    def _opening(self, job: Generated) -> list[Case]:
        return _boundaries.opening(self._space(job.op, job.kind), self._opening_count(job))

    def _covering_cases(self, job: Generated, space: Space) -> Iterator[Case]:
        covering = self._covering(job.op, job.kind)
        yield from covering.cases(space)
        self.refused_pairs[job.op] |= covering.refused

    def _boundaries(self, job: Generated, space: Space) -> Iterator[Case]:
        covering = self._covering_cases(job, space)
        if self._profile.is_sample:
            # The ops that have edges of their own have more kernels too.
            count = _SAMPLED.among(len(self._declared)) * (
                2 if has_own_edges(space) or issubclass(space.op_type, Composite) else 1
            )
            return _boundaries.sample(space, covering, count, self._opening(job))
        is_cut_short = self._opening_count(job) < _OPENING.most
        return chain(
            _boundaries.opening(self._space(job.op, job.kind), _OPENING.most) if is_cut_short else (),
            _boundaries.whole(space, covering),
            _limits.limits(space, self._profile.has_limits),
        )

    def _sizes(self, job: Generated, space: Space) -> Iterator[Case]:
        sizes = RealSizes(trained(space), self._compiles, self._sends)  # learning on large cases would take far longer
        if self._profile.is_sample:
            return iter(()) if job.only_seeded else sizes.sample()
        budget = _SEEDED_SIZES.among(len(self._declared)) * self._profile.search
        seeded = sizes.seeded(Fixed(crc32(f"{self._seed} {job.id}".encode())), budget)
        return seeded if job.only_seeded else chain(sizes.fixed(), seeded)

    def _sequences(self, job: Generated, space: Space) -> Iterator[Steps]:
        if not job.only_seeded:
            yield from self._fixed_sequences(job, space)
        if count := self._search_count(job) // _CASES_PER_SEQUENCE:
            yield from islice(admitted(self._drawn(job, sequences_in([space]), count), bool), count)

    def _fixed_sequences(self, job: Generated, space: Space) -> Iterator[Steps]:
        is_sample = self._profile.is_sample
        fixed = steered(space, job.part)
        yield from islice(_sequences.fixed_sequences(fixed), _SAMPLED_SEQUENCES if is_sample else None)
        # A backend has one way of hashing a shape, whatever the layout, and most likely whatever the op.
        if job.kind == self.kinds(job.op)[0] and (not is_sample or job.op == self.ops[0]):
            yield from filter(None, [_sequences.colliding_shapes(fixed)])
        if job.kind == self.kinds(job.op)[0] and not self._compiles:
            yield from _invalid_cases.after_valid_calls(space)

    def _opening_count(self, job: Generated) -> int:
        return _OPENING.among(len(self.kinds(job.op)))

    def _search_count(self, job: Generated) -> int:
        share = _PAGED_SHARE if self._vocabulary.layout_types[job.kind].is_paged else 1
        return round(_SEARCHED.among(len(self._declared)) * share * self._profile.search * job.depth)

    def _drawn(self, job: Generated, strategy: "SearchStrategy[T]", count: int) -> Iterator[T]:
        """Without end. In batches, so that memory stays flat and the search can stop at any time."""
        # Slow to import, and the first results should not wait for it.
        from tensor_conformance._basics.examples import random_examples, steered_examples

        seeds = (crc32(f"{self._seed} {job.id} {batch}".encode()) for batch in itertools.count())
        if not self._vocabulary.own and (native := min(count // _NATIVE_ONE_IN, _BATCH)):
            yield from random_examples(strategy, next(seeds), native + 1)[1:]  # the first is the same for every seed
            count -= native
        size = count + count // 12 + 1  # a few more, for repeats
        if self._vocabulary.own:
            size = min(size, _FIRST_OWN_BATCH)
        for seed in seeds:
            size = min(size, _BATCH)
            yield from steered_examples(strategy, Fixed(seed), size + 1)[1:]
            size *= 2


def in_turn(lists: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each, then the second of each, and so on."""
    return filter(None, chain.from_iterable(zip_longest(*lists)))


def distinct(cases: Iterator[Steps]) -> Iterator[Steps]:
    seen = set()
    for steps in cases:
        if (key := tuple(case._digest for case in steps)) not in seen:
            seen.add(key)
            yield steps
