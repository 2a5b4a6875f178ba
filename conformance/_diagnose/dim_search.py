"""Finds the clauses about some, several or none of a case's dims that may tell failing cases from passing ones.

There are too many ways to join clauses about one dim, so the learner gets only the likeliest.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import combinations, islice, product
from operator import and_, or_
from typing import Any, NamedTuple

from tensor_conformance._diagnose.clauses import cost_of_all, dim_candidates
from tensor_conformance._diagnose.condition import Clause, Clauses
from tensor_conformance._diagnose.quantifiers import QUANTIFIERS, SOME_DIM, Quantifier
from tensor_conformance._diagnose.traits import CaseTraits
from tensor_conformance._diagnose.traits.dims import POSITIONS

_MOST_PAIRS, _MOST_TRIPLES = 24, 8  # of clauses about one dim
_LEAST_GAIN = 3  # passing cases that a clause must rule out. Fewer never pay for it
_MOST_MISSED = 0.05  # of the failures, by clauses about one dim. Those may be of another bug
_MISS = 10  # passing cases that such clauses must rule out to make up for one of those

_ByDim = tuple[int, ...]  # for each dim from the last, a set of cases


class _OfADim(NamedTuple):
    clauses: Clauses
    by_dim: _ByDim


class DimSearch:
    """Sets of cases are integers, with a bit for each of the `cases`."""

    def __init__(self, cases: Sequence[CaseTraits], passing: int) -> None:
        self._everything, self._passing = (1 << len(cases)) - 1, passing
        self._quantifiers = {name: each for name, each in QUANTIFIERS.items() if name not in cases[0]}  # an op's own
        self._rank = max(len(traits.dims) for traits in cases)
        self._by_value: dict[str, dict[Any, list[int]]] = {}
        for position, traits in enumerate(cases):
            bit = 1 << position
            for from_last, dim in enumerate(reversed(traits.dims)):
                for trait, value in dim.items():
                    by_value = self._by_value.setdefault(trait, {})
                    if value not in by_value:
                        by_value[value] = [0] * self._rank
                    by_value[value][from_last] |= bit
        self._singles = [
            _OfADim(((trait, clause),), self._meeting(trait, clause))
            for trait, by_value in self._by_value.items()
            for clause in dim_candidates(trait, set(by_value))
        ]
        # A dim at one of these has traits of its own, which say the same more plainly.
        self._positions = {self._meeting(t, Clause((value,))) for t, value in POSITIONS.values() if t in self._by_value}
        self._counted = [(single, self._at_least(single.by_dim)) for single in self._singles]

    def found(self, anchors: int, failing: int) -> Iterator[tuple[Clauses, int]]:
        """Each with the cases that meet it, among which are all the `anchors`."""
        # A known failure's witness shows which traits there are.
        present = {trait for trait, by_value in self._by_value.items() if self._has(anchors, by_value.values())}
        for name, quantifier in self._quantifiers.items():
            for single, at_least in self._counted:
                members = _quantified(at_least, quantifier)
                if not anchors & ~members and single.clauses[0][0] in present and self._gain(members) >= _LEAST_GAIN:
                    yield _named(name, single.clauses), members
        for joint in self._conjunctions(anchors, failing) if SOME_DIM in self._quantifiers else ():
            yield _named(SOME_DIM, joint.clauses), _any(joint.by_dim)

    def _conjunctions(self, anchors: int, failing: int) -> list[_OfADim]:
        """Those that a dim of most failures meets, and that say most beyond what their parts say of separate dims."""
        most_missed = _MOST_MISSED * failing.bit_count()

        def covers(members: int) -> bool:
            return not anchors & ~members and (failing & ~members).bit_count() <= most_missed

        common = [s for s in self._singles if covers(_any(s.by_dim)) and s.by_dim not in self._positions]
        singles = list({single.by_dim: single for single in reversed(common)}.values())  # the plainest of equals
        pairs = list(islice(self._best_joined(combinations(singles, 2), covers, failing), _MOST_PAIRS))
        triples = self._best_joined(product(pairs[:_MOST_TRIPLES], singles), covers, failing)
        return [*pairs, *islice(triples, _MOST_TRIPLES)]

    def _best_joined(
        self, parts: Iterable[tuple[_OfADim, _OfADim]], covers: Callable[[int], bool], failing: int
    ) -> Iterator[_OfADim]:
        """Of those that the same cases meet, only the plainest."""
        ways: defaultdict[int, list[_OfADim]] = defaultdict(list)
        gains: dict[int, int] = {}
        for first, second in parts:
            by_dim = tuple(map(and_, first.by_dim, second.by_dim))
            members = _any(by_dim)
            if not covers(members) or dict(first.clauses).keys() & dict(second.clauses).keys():
                continue
            gain = (self._passing & _any(first.by_dim) & _any(second.by_dim) & ~members).bit_count()
            if gain >= _LEAST_GAIN:
                ways[members].append(_OfADim(first.clauses + second.clauses, by_dim))
                gains[members] = max(gain, gains.get(members, 0))

        def worth(members: int) -> int:
            return gains[members] + self._gain(members) - _MISS * (failing & ~members).bit_count()

        for members in sorted(gains, key=worth, reverse=True):
            yield min(ways[members], key=lambda way: cost_of_all(_named(SOME_DIM, way.clauses)))

    def _gain(self, members: int) -> int:
        return (self._passing & ~members).bit_count()

    def _meeting(self, trait: str, clause: Clause) -> _ByDim:
        by_value = self._by_value[trait]
        chosen = [by_value[value] for value in filter(clause.holds, by_value)]
        return tuple(map(sum, zip([0] * self._rank, *chosen, strict=True)))

    def _at_least(self, by_dim: _ByDim) -> list[int]:
        """The cases in which no dim or more is among these, one or more, and so on."""
        at_least = [self._everything]
        for members in by_dim:
            at_least = [self._everything, *map(lambda old, fewer: old | fewer & members, [*at_least[1:], 0], at_least)]
        return at_least

    @staticmethod
    def _has(cases: int, values: Iterable[list[int]]) -> bool:
        return not cases & ~reduce(or_, map(_any, values))


def _any(by_dim: Sequence[int]) -> int:
    return reduce(or_, by_dim, 0)


def _quantified(at_least: Sequence[int], quantifier: Quantifier) -> int:
    def having(count: int) -> int:
        return at_least[count] if count < len(at_least) else 0

    return having(quantifier.least) & ~having(quantifier.most + 1)


def _named(quantifier: str, clauses: Clauses) -> Clauses:
    return tuple((f"{quantifier}.{trait}", clause) for trait, clause in clauses)
