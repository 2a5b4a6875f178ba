"""All the clauses that a trigger may have: simple ones, either of two, and those about the items of a list."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._diagnose.comparisons import RARELY_UNMET, RELATIONS, Clause, Comparisons, best_pairs
from tensor_conformance._diagnose.measuring import Measures
from tensor_conformance._diagnose.seen import Seen

_MOST_OF_AN_ITEM, _GROWN = 60, 6  # tests of an item that are joined with each other, and those joined with a third
_MOST_PAIRED = 400  # clauses, of which every two are tried
_NEARLY_ALL = 0.97  # a test that so many items meet is not worth joining
_COUNTS = ((">", 1), ("==", 1), (">", 2), (">", 3), (">", 4))  # of the items that meet a test

# Costs, in bits.
_OF_AN_ALTERNATIVE, _OF_A_LOOP, _OF_A_COUNT = 2.0, 3.0, 2.0
_OF_UNLIKE_ALTERNATIVES = 4.0  # a guard mostly checks several things alike
_OF_A_WORD, _OF_TOUCHED = 0.3, 1.0  # in what a loop runs over. A reader has to look the second up

_Counted = tuple[Clause, Array]  # a test of an item, and how many items of each case meet it


class Clauses:
    """Gives those that hold for the anchors. Of several that the same cases meet, it gives only the cheapest."""

    def __init__(self, measures: Sequence[Measures], cases: Sequence[Seen], failing: Array, anchors: Array) -> None:
        whole, *lists = measures
        self._failing, self._anchors = failing, anchors
        self._comparisons = Comparisons(whole, whole.table(cases), failing, anchors)
        self._lists = [_Items(each, cases, failing) for each in lists]
        self._usual = _distinct([*self._comparisons, *(clause for items in self._lists for clause in items.usual())])

    def usual(self) -> list[Clause]:
        return self._of_the_anchors(self._usual)

    def against(self, passes: Array) -> list[Clause]:
        """Some that all failures meet, and few of these passes. They are of kinds that are too many to try them all."""
        found = [*self._comparisons.against(passes), *self._alternatives(passes)]
        return self._of_the_anchors([*found, *(clause for items in self._lists for clause in items.against(passes))])

    def _of_the_anchors(self, clauses: Iterable[Clause]) -> list[Clause]:
        return _distinct(clause for clause in clauses if clause.members[self._anchors].all())

    def _alternatives(self, passes: Array) -> Iterator[Clause]:
        """They say one thing of two terms, or some failure meets both. Any others may well be those of two bugs."""
        singles = [clause for clause in self._usual if clause.length == 1]
        if not singles:
            return
        members, bits = np.array([clause.members for clause in singles]), np.array([clause.bits for clause in singles])
        missed, spared = ~members[:, self._failing], ~members[:, passes]
        partial = np.flatnonzero(missed.any(axis=1) & ~missed.all(axis=1))
        promise = spared.mean(axis=1) - missed.mean(axis=1) / 2  # one of the two may serve few of the failures
        chosen = partial[np.argsort(-promise[partial], kind="stable")[:_MOST_PAIRED]]
        relations = np.array([singles[number].relation for number in chosen])
        are_alike = (relations[:, None] == relations) & (relations != "")
        may_be_joined = (_both_have(missed[chosen]) == 0) & (are_alike | (_both_have(~missed[chosen]) > 0))
        gains = np.where(may_be_joined, _both_have(spared[chosen]), 0)
        for first, second in best_pairs(np.triu(gains), bits[chosen]):
            a, b = sorted((singles[chosen[first]], singles[chosen[second]]), key=lambda clause: clause.bits)
            is_alike = bool(are_alike[first, second])
            price = a.bits + b.bits + _OF_AN_ALTERNATIVE + (0 if is_alike else _OF_UNLIKE_ALTERNATIVES)
            yield Clause(f"{a.text} or {b.text}", price, a.members | b.members, 2, is_unlike_pair=not is_alike)


class _Items:
    """Of one list in each case, such as its dims."""

    def __init__(self, measures: Measures, cases: Sequence[Seen], failing: Array) -> None:
        table = measures.table(cases)
        self._terms, self._ends, self._failing = measures.terms, table.ends, failing
        of_failures = self._of(failing)
        self._singles = self._counted(Comparisons(measures, table, of_failures, of_failures))

    def usual(self) -> Iterator[Clause]:
        """With a simple test, or one of two or three parts that some item of each failure meets."""
        parts = [test for test, _ in self._needed(self._singles) if test.members.mean() < _NEARLY_ALL]
        del parts[_MOST_OF_AN_ITEM:]
        pairs = self._needed(self._counted(_both(a, b) for a, b in combinations(parts, 2)))
        narrowest = sorted(pairs, key=lambda pair: np.count_nonzero(pair[1]) + pair[0].bits)[:_GROWN]
        triples = self._needed(self._counted(_both(pair, part) for pair, _ in narrowest for part in parts))
        for test, counts in self._singles + pairs + triples:
            yield from self._quantified(test, counts)

    def against(self, passes: Array) -> Iterator[Clause]:
        """With a test of two parts that no item of a failure meets."""
        tests = [test for test, counts in self._singles if counts[self._failing].any()][:_MOST_PAIRED]
        if not tests:
            return
        members = np.array([test.members for test in tests])
        in_failures, in_passes = (_both_have(members[:, self._of(cases)]) for cases in (self._failing, passes))
        pairs = best_pairs(np.triu(np.where(in_failures == 0, in_passes, 0)), np.array([test.bits for test in tests]))
        for test, counts in self._counted(_both(tests[first], tests[second]) for first, second in pairs):
            yield from self._quantified(test, counts)

    def _of(self, cases: Array) -> Array:
        """Marks the items of the cases that are marked."""
        return np.repeat(cases, np.diff(self._ends, prepend=0))

    def _counted(self, tests: Iterable[Clause]) -> list[_Counted]:
        distinct = _distinct(tests)
        sums = np.zeros((len(distinct), self._ends[-1] + 1), np.int32)
        if distinct:
            np.cumsum([test.members for test in distinct], axis=1, out=sums[:, 1:])
        return list(zip(distinct, np.diff(sums[:, self._ends], axis=1, prepend=0), strict=True))

    def _needed(self, tests: Iterable[_Counted]) -> list[_Counted]:
        return [(test, counts) for test, counts in tests if counts[self._failing].all()]

    def _quantified(self, test: Clause, counts: Array) -> Iterator[Clause]:
        """That some items meet it, or none, or so many."""
        items = self._terms.items
        loop = f"({test.text} for {self._terms.variable} in {items})"
        bits = test.bits + _OF_A_LOOP + _OF_A_WORD * len(re.findall(r"\w+", items)) + _OF_TOUCHED * (items == "touched")
        yield Clause(f"any{loop}", bits, counts > 0, test.length, test.relation)
        yield Clause(f"not any{loop}", bits + RARELY_UNMET, counts == 0, test.length)
        of_failures = counts[self._failing]
        for relation, number in _COUNTS if of_failures.all() else ():
            if RELATIONS[relation](of_failures, number).all():
                members = RELATIONS[relation](counts, number)
                yield Clause(f"sum{loop} {relation} {number}", bits + _OF_A_COUNT + number, members, test.length)


def _distinct(clauses: Iterable[Clause]) -> list[Clause]:
    """The cheapest first."""
    cheapest: dict[bytes, Clause] = {}
    for clause in sorted(clauses, key=lambda clause: clause.bits):
        cheapest.setdefault(np.packbits(clause.members).tobytes(), clause)
    return list(cheapest.values())


def _both(a: Clause, b: Clause) -> Clause:
    return Clause(f"{a.text} and {b.text}", a.bits + b.bits, a.members & b.members, a.length + b.length)


def _both_have(marks: Array) -> Array:
    """For each two rows, in how many columns both are marked."""
    numbers = marks.astype(np.float32)
    return numbers @ numbers.T
