"""Proposes cases, and learns from what they come to. It knows nothing of workers, files or the time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import cycle, islice

from tensor_conformance._basics.choices import Fixed
from tensor_conformance._check.outcome import FATAL, Outcome
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.supports import Supports
from tensor_conformance.strategies._fuzz.pool import Kept, Pool, Recent
from tensor_conformance.strategies._neighbours.mutation import Mutator
from tensor_conformance.strategies._neighbours.near import bytes_of, near
from tensor_conformance.strategies._neighbours.size import cost_of
from tensor_conformance.strategies._programs import series
from tensor_conformance.strategies._sequences import sequence
from tensor_conformance.strategies._space import Admits, Space
from tensor_conformance.strategies._steering import steered

_FRESH = 2  # cases of each turn that owe nothing to the kept ones, and can find what no edit of those leads to
_NEAR = 3  # places in each turn for cases near those of the corpus. A large case takes many places:
_BYTES_A_PLACE = 1 << 17  # checking so many takes about as long as a small case
_LARGEST_NEAR = 64 << 20  # bytes
_TURNS_A_SEQUENCE = 16  # a drawn one has about ten steps, and teaches nothing: its paths are those of all of them
_REMEMBERED_CASES = 1 << 15  # edits often give the same case twice, mostly while its parent is new
# In small cases. A failure may be diagnosed and a death costs a worker, so a parent that leads there gets fewer turns.
_COST_OF_FAILURE, _COST_OF_DEATH = 4, 64


class Fuzzer:
    """`kinds` has the ops to search, each with its kinds of first input. `admits` applies `where` and any filter.

    `enumerated` cases are mixed in among the fresh ones, for as long as they last. `corpus` gives the project's own
    cases of an op, which are varied whether or not the pool keeps them.
    """

    def __init__(
        self,
        rows: Sequence[Supports],
        kinds: Mapping[str, Sequence[str]],
        admits: Admits,
        seed: int,
        enumerated: Iterable[Steps] = (),
        corpus: Callable[[str], Sequence[Case]] = lambda op: (),
    ) -> None:
        self.pool = Pool()
        self._kinds, self._choices, self._enumerated = kinds, Fixed(seed), iter(enumerated)
        self._space = cache(lambda op, kind: steered(Space(rows, op, kind, admits), "fuzz"))
        self._mutator = cache(lambda op: Mutator(Space(rows, op, None, admits)))
        self._near = self._near_the_corpus(corpus, lambda op: Space(rows, op, None, admits))
        self._tried = Recent(_REMEMBERED_CASES)
        self._parent: Kept | None = None  # of the case in hand

    def proposals(self) -> Iterator[Steps]:
        """Without end. One is empty where a try gave nothing, so that the caller can always look at the time."""
        choices = self._choices
        while True:
            yield next(self._enumerated, ())
            for _ in range(_FRESH):
                yield self._fresh()
            yield from islice(self._near, _NEAR)
            if choices.one_in(_TURNS_A_SEQUENCE) and (space := self._any_space()).settings:
                yield sequence(choices, space)
            if self.pool:
                yield from self._variations(self.pool.pick(choices))

    @property
    def is_varying(self) -> bool:
        """Whether the latest proposal is an edit of a kept case."""
        return self._parent is not None

    def learn(self, steps: Steps, outcome: Outcome) -> None:
        """From any case that ran, proposed or not."""
        if self._parent and outcome.fault:
            self._parent.charge(_COST_OF_DEATH if outcome.fault.kind in FATAL else _COST_OF_FAILURE)
        if outcome.status == "passed" and len(steps) == 1 and steps[0].op.name in self._kinds:
            self._tried.add([steps[0]._digest])
            self.pool.offer(steps[0], outcome.paths)

    def _near_the_corpus(
        self, corpus: Callable[[str], Sequence[Case]], space: Callable[[str], Space]
    ) -> Iterator[Steps]:
        """The ops have equal numbers of places, so that one with large cases does not hold up the others."""

        def places(op: str, cases: Sequence[Case]) -> Iterator[Steps]:
            for case in near(self._choices, space(op), cases, _LARGEST_NEAR):
                is_new = case and self._tried.add([case._digest])
                yield from [(case,), *[()] * (bytes_of(case) // _BYTES_A_PLACE)] if case and is_new else [()]

        yield from map(next, cycle([places(op, cases) for op in self._kinds if (cases := corpus(op))]))

    def _any_space(self) -> Space:
        op = self._choices.pick(list(self._kinds))
        return self._space(op, self._choices.pick(self._kinds[op]))

    def _fresh(self) -> Steps:
        """It may be a repeat, so that a backend with few cases is still kept at work."""
        space = self._any_space()
        case = space.draw(self._choices) if space.settings else None
        return series(case, space.admits) if case and space.admits(case) else ()

    def _variations(self, parent: Kept) -> Iterator[Steps]:
        mutator, self._parent = self._mutator(parent.route.op), parent
        twins: list[Case] = []
        for case in mutator.variations(self._choices, parent.case, parent.route.turns):
            if case and self._tried.add([case._digest]):
                twins.append(case)
                parent.charge(cost_of(case))
                yield (case,)
            else:
                parent.charge(1)  # or one that cannot be varied would stay the newest for good
        parent.route.turns += 1
        if twins and self._choices.one_in(_TURNS_A_SEQUENCE):
            # A fast path may have a cache of its own, and earlier calls' memory is checked only within a sequence.
            yield parent.case, *(step for twin in twins[:2] for step in (twin, parent.case))
        self._parent = None
