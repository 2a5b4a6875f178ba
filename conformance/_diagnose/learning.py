"""Finds the condition that best tells failing cases from passing ones.

The best is the shortest to write down, in bits: the condition itself, and then each outcome that it leaves open. So a
clause has to account for enough outcomes to be more than chance. Sets of cases are integers, with a bit for each.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from math import log2
from operator import and_, or_
from typing import Any, NamedTuple

from tensor_conformance._diagnose.clauses import candidates, cost_of, cost_of_all, is_cautious
from tensor_conformance._diagnose.condition import Clause, Clauses, Condition, split_trait
from tensor_conformance._diagnose.dim_search import DimSearch
from tensor_conformance._diagnose.quantifiers import QUANTIFIERS, quantifier_of
from tensor_conformance._diagnose.traits import CaseTraits

_MOST_CLAUSES = 6
_BEAM, _BEAM_FOR_DIMS = 8, 6  # rules that a search goes on from. Those about dims would crowd out the plainer ones
_TOLERANCE = 0.015  # of the cases that meet an exact condition: those in which the wrong answer is right by chance
_LUCK = 0.15  # the same, for a fault that often happens to give the right answer
_AMPLE = 120  # cases. With fewer, clauses cost less, or a slow backend would get none
_PROOF = 40  # passing cases that miss one clause alone. Were the clause an accident, some such case would have failed
_FAMILIAR = 0.5  # of the cost, for a clause that a like bug has in another op

Familiar = Collection[tuple[str, Clause]]


class _Test(NamedTuple):
    part: str  # its trait, or its quantifier
    clauses: Clauses  # one, or several under the quantifier
    members: int
    bits: float


class _Rule(NamedTuple):
    tests: tuple[_Test, ...]
    members: int
    bits: float  # of its tests

    @property
    def is_about_dims(self) -> bool:
        return any(split_trait(test.clauses[0][0])[0] for test in self.tests)


class _Account(NamedTuple):
    """Of some failures, by one condition or several."""

    first: _Rule
    bits: float  # of all its conditions, and of the outcomes that they leave open
    is_exact: bool


def learn(
    anchors: Sequence[CaseTraits],
    failing: Sequence[CaseTraits],
    passing: Sequence[CaseTraits],
    conditions: int = 1,
    familiar: Familiar = (),
) -> Condition:
    """It holds for all the `anchors`, which are cases known to have the bug.

    Either all failures meet it, or the cases that meet it fail and the other failures are left to further `conditions`.
    """
    learner = _Learner([*anchors, *failing], passing, familiar)
    return learner.condition(learner.best((1 << len(anchors)) - 1, learner.failing, conditions).first)


def is_exact(failures: int, passes: int) -> bool:
    """Of the cases that meet a condition."""
    return passes <= _TOLERANCE * failures


class _Learner:
    def __init__(self, failing: Sequence[CaseTraits], passing: Sequence[CaseTraits], familiar: Familiar) -> None:
        self._cases, self._familiar = [*failing, *passing], familiar
        self.failing = (1 << len(failing)) - 1
        self._passing = ((1 << len(passing)) - 1) << len(failing)
        self._scale = min(len(self._cases) / _AMPLE, 1)
        self._dims = DimSearch(self._cases, self._passing)
        self._meeting: dict[tuple[str, Clause], int] = {}
        self._by_value = _by_value(self._cases)

    def best(self, anchors: int, failing: int, conditions: int) -> _Account:
        tests = list(self._tests(anchors, failing))
        necessary = [test for test in tests if not failing & ~test.members]
        shared = self._shortest(necessary, failing)
        if self._is_exact(shared, failing):
            return _Account(shared, self._bits(shared, failing), is_exact=True)
        # Without an exact condition, say only what all failures share, and nothing that the sample may have made up.
        proven = [test for test in shared.tests if self._alone_rules_out(test, shared) >= _PROOF]
        shared = self._shortest([t for t in necessary if is_cautious(*t.clauses[0]) or t in proven], failing)
        options = [_Account(shared, self._bits(shared, failing), is_exact=False)]
        is_nearly_exact = (shared.members & self._passing).bit_count() <= _LUCK * failing.bit_count()
        for account in self._in_parts(tests, failing, conditions) if conditions > 1 else ():
            if account.is_exact or not is_nearly_exact:  # otherwise it only draws a line round the lucky passes
                options.append(account)
        return min(options, key=lambda account: account.bits)

    def _in_parts(self, tests: Sequence[_Test], failing: int, conditions: int) -> Iterator[_Account]:
        """An exact condition for some of the failures, without and with further conditions for the others."""
        exact = [rule for rule in self._search(tests, failing) if self._is_exact(rule, failing)]
        if part := min(exact, key=lambda rule: self._bits(rule, failing), default=None):
            left = failing & ~part.members
            yield _Account(part, self._bits(part, failing), is_exact=left.bit_count() <= _LUCK * failing.bit_count())
            if left:
                further = self.best(left & -left, left, conditions - 1)
                yield _Account(part, part.bits + further.bits, further.is_exact)

    def _shortest(self, tests: Sequence[_Test], failing: int) -> _Rule:
        return min(self._search(tests, failing), key=lambda rule: self._bits(rule, failing))

    def _tests(self, anchors: int, failing: int) -> Iterator[_Test]:
        """Of the clauses that the same cases meet, only the cheapest."""
        cheapest: dict[int, _Test] = {}
        for clauses, members in chain(self._plain(anchors, failing), self._dims.found(anchors, failing)):
            if self._passing & ~members and not anchors & ~members:
                is_familiar = all(pair in self._familiar for pair in clauses)
                bits = cost_of_all(clauses) * self._scale * (_FAMILIAR if is_familiar else 1)
                if members not in cheapest or bits < cheapest[members].bits:
                    trait, _ = clauses[0]
                    cheapest[members] = _Test(quantifier_of(trait) or trait, clauses, members, bits)
        return iter(cheapest.values())

    def _plain(self, anchors: int, failing: int) -> Iterator[tuple[Clauses, int]]:
        """Clauses about traits that have one value in a case, each with the cases that meet it."""
        for trait, by_value in self._by_value.items():
            if len(by_value) < 2 and not self._passing & ~reduce(or_, by_value.values()):
                continue
            own, failed, passed = (
                {value for value, members in by_value.items() if members & group}
                for group in (anchors, failing, self._passing)
            )
            for clause in candidates(trait, own, failed, passed) if own else ():
                yield ((trait, clause),), self._members(trait, clause)

    def _members(self, trait: str, clause: Clause) -> int:
        if (trait, clause) not in self._meeting:
            by_value = self._by_value[trait]
            self._meeting[trait, clause] = sum(by_value[value] for value in filter(clause.holds, by_value))
        return self._meeting[trait, clause]

    def _search(self, tests: Sequence[_Test], failing: int) -> list[_Rule]:
        """Each step adds a test to each of the rules that are the shortest so far."""
        beam = [_Rule((), failing | self._passing, 0)]
        found = list(beam)
        for _ in range(_MOST_CLAUSES):
            longer: dict[int, _Rule] = {}
            for rule in beam:
                for test in (test for test in tests if rule.members & self._passing & ~test.members):
                    members, bits = rule.members & test.members, rule.bits + test.bits
                    if (members not in longer or bits < longer[members].bits) and _can_join(rule, test):
                        longer[members] = _Rule((*rule.tests, test), members, bits)
            ranked = sorted(longer.values(), key=lambda rule: self._bits(rule, failing))
            done = [rule for rule in ranked if self._is_exact(rule, failing)]
            unfinished = [rule for rule in ranked if rule.members & self._passing]
            plain = islice((rule for rule in unfinished if not rule.is_about_dims), _BEAM)
            beam = [*plain, *islice((rule for rule in unfinished if rule.is_about_dims), _BEAM_FOR_DIMS)]
            found += beam + done[:1]
        return found

    def _alone_rules_out(self, test: _Test, rule: _Rule) -> int:
        others = reduce(and_, (other.members for other in rule.tests if other is not test), self._passing)
        return (others & ~test.members).bit_count()

    def _is_exact(self, rule: _Rule, failing: int) -> bool:
        return is_exact((rule.members & failing).bit_count(), (rule.members & self._passing).bit_count())

    def _bits(self, rule: _Rule, failing: int) -> float:
        failures, passes = (rule.members & failing).bit_count(), (rule.members & self._passing).bit_count()
        other_failures, other_passes = failing.bit_count() - failures, self._passing.bit_count() - passes
        if failures * other_passes < other_failures * passes:  # it is the cases outside it that fail
            return rule.bits + _entropy(failures + other_failures, passes + other_passes)
        return rule.bits + _entropy(failures, passes) + _entropy(other_failures, other_passes)

    def condition(self, rule: _Rule) -> Condition:
        clauses: dict[str, Clause] = {}
        for test in sorted(rule.tests, key=lambda test: cost_of(test.clauses[0][0], Clause())):
            for trait, clause in test.clauses:
                clauses[trait] = replace(clauses[trait], **clause.limits) if trait in clauses else clause  # type: ignore[arg-type]
        plain = [trait for trait in clauses if not quantifier_of(trait)]
        quantified = [test.members for test in rule.tests if quantifier_of(test.clauses[0][0])]
        for trait in plain:
            others = [*quantified, *(self._members(name, clauses[name]) for name in plain if name != trait)]
            clauses[trait] = self._fitted(trait, clauses[trait], reduce(and_, others, -1))
        return Condition(clauses)

    def _fitted(self, trait: str, clause: Clause, others: int) -> Clause:
        """With each bound moved to the last failing value before a passing one, among the cases of the `others`."""
        free = replace(clause, min=None, max=None)
        if clause.min is None and clause.max is None:
            return clause
        seen = sorted((v, m & others) for v, m in self._by_value[trait].items() if m & others and free.holds(v))
        inside = [value for value, members in seen if clause.holds(value) and members & self.failing]
        low, high = inside[0], inside[-1]
        for value, members in (entry for entry in seen if entry[0] > inside[-1]):
            if members & self._passing:
                break
            high = value
        for value, members in (entry for entry in reversed(seen) if entry[0] < inside[0]):
            if members & self._passing:
                break
            low = value
        is_the_least = high in (0, 1) and high == min(self._by_value[trait])
        if low == high and (None not in (clause.min, clause.max) or is_the_least):
            return Clause((low,))
        return replace(free, min=None if clause.min is None else low, max=None if clause.max is None else high)


def _by_value(cases: Sequence[CaseTraits]) -> dict[str, dict[Any, int]]:
    """The cases that have each value of each trait. A trait of one dim is left out where it only repeats another."""
    tables: defaultdict[str, defaultdict[Any, int]] = defaultdict(lambda: defaultdict(int))
    for position, traits in enumerate(cases):
        bit = 1 << position
        for trait, value in traits.items():
            tables[trait][value] |= bit
    first_with = {frozenset(table.items()): trait for trait, table in reversed(tables.items())}
    distinct = set(first_with.values())
    return {trait: table for trait, table in tables.items() if trait in distinct or not split_trait(trait)[0]}


def _can_join(rule: _Rule, test: _Test) -> bool:
    """A trait has one clause, which may have several limits, and a quantifier has one test."""
    same_part = [other.clauses[0][1].limits for other in rule.tests if other.part == test.part]
    if not same_part:
        return True
    limits = test.clauses[0][1].limits
    return test.part not in QUANTIFIERS and all(limits and other and not other.keys() & limits for other in same_part)


def _entropy(failures: int, passes: int) -> float:
    """The bits that it takes to say which of so many cases failed."""
    if not failures or not passes:
        return 0
    total = failures + passes
    return failures * log2(total / failures) + passes * log2(total / passes)
