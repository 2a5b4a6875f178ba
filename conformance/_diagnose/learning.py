"""Finds the condition that best tells failing cases from passing ones.

The best is the shortest to write down, in bits: the condition itself, and then each outcome that it leaves open. So a
clause has to account for enough outcomes to be more than chance.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._diagnose.clauses import Clauses
from tensor_conformance._diagnose.comparisons import Clause
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.measuring import Measures
from tensor_conformance._diagnose.seen import Seen
from tensor_conformance._model.case import Steps

SHORT, LONGEST = 3, 4  # clauses. The last must be needed for the cases that meet the condition to fail
_BEAM = 24  # rules that a search goes on from
_NARROWED = 3  # rules of each length, for which further clauses are sought
_TOLERANCE = 0.015  # of the cases that meet a sufficient condition: those in which the wrong answer is right by chance
_LUCK = 0.15  # the same, for a fault that often happens to give the right answer
_TYPICAL = 0.04  # the same, for a short condition that is to stand in place of a longer one
LEAST_DRAWN = 40  # failures that were drawn afresh, to judge a condition by such cases alone
_AMPLE = 120  # cases. With fewer, clauses cost less, or a slow backend would get none
_OF_A_CLAUSE, _FOR_EACH_FAILURE = 3.0, 0.05  # bits. So a clause must rule out one pass for each hundred failures or so
_BLIND = 0.3  # the weight of a pass that may not have been able to show the fault
_FAMILIAR = 0.5  # of the cost, for a clause that a like bug has in another op

Familiar = Collection[str]


class Evidence(NamedTuple):
    anchors: Sequence[Seen]  # known to have the bug
    failures: Sequence[Seen]
    passes: Sequence[Seen]
    blind_passes: Sequence[Seen] = ()  # they refute nothing, but a condition that spares them is the truer


class _Rule(NamedTuple):
    clauses: tuple[Clause, ...]
    members: Array
    bits: float  # of its clauses

    @property
    def length(self) -> int:
        return sum(clause.length for clause in self.clauses)


class _Account(NamedTuple):
    """Of some failures, by one condition or several."""

    first: _Rule
    bits: float  # of all its conditions, and of the outcomes that they leave open
    is_sufficient: bool


def learn(
    measures: Sequence[Measures], evidence: Evidence, drawn: Collection[Steps], conditions: int, familiar: Familiar
) -> Condition:
    """It holds for all the anchors. The cases that were not `drawn` afresh are mostly tiny, and often pass by chance.

    Either all failures meet it, or the cases that meet it fail and the other failures are left to further `conditions`.
    """
    if not evidence.passes and not evidence.blind_passes:
        return Condition()
    learner = _Learner(measures, evidence, drawn, familiar)
    rule = learner.best(learner.anchors, learner.failing, conditions).first
    return Condition.of(sorted((clause.text for clause in rule.clauses), key=lambda text: (len(text), text)))


def is_sufficient(failures: float, passes: float) -> bool:
    """Of the cases that meet a condition."""
    return passes <= _TOLERANCE * failures


class _Learner:
    def __init__(
        self, measures: Sequence[Measures], evidence: Evidence, drawn: Collection[Steps], familiar: Familiar
    ) -> None:
        self._measures, self._familiar = measures, familiar
        self._cases = [seen for group in evidence for seen in group]
        group = np.repeat(range(len(evidence)), list(map(len, evidence)))
        self.anchors, self.failing, self._passing = group == 0, group <= 1, group == 2
        self._is_drawn = np.array([seen.steps in drawn for seen in self._cases])
        self._weights = (self._passing + _BLIND * (group == 3)).astype(np.float32)  # of the passes
        self._scale = min(len(self._cases) / _AMPLE, 1)
        self._of_a_clause = _OF_A_CLAUSE + _FOR_EACH_FAILURE * int(self.failing.sum())

    def best(self, anchors: Array, failing: Array, conditions: int) -> _Account:
        source = Clauses(self._measures, self._cases, failing, anchors)
        usual = self._priced(source.usual())
        rules = self._shared_by(failing, usual)
        if not self._says_all(self._plainest(rules, failing), failing):
            further = self._priced(clause for left in self._left_by(rules, failing) for clause in source.against(left))
            rules += self._shared_by(failing, usual + further)
        shared = self._plainest(rules, failing)
        whole = _Account(shared, self._bits(shared, failing), self._is_sufficient(shared, failing))
        if conditions > 1 and [clause.is_unlike_pair for clause in shared.clauses] == [True]:  # each gets its own case
            return min(self._in_parts(usual, failing, conditions), key=lambda account: account.bits, default=whole)
        if conditions <= 1 or self._says_enough(shared, failing):
            return whole
        # Where it is nearly sufficient, parts that are not would only draw a line round the lucky passes.
        is_nearly_so = (shared.members & self._passing).sum() <= _LUCK * failing.sum()
        parts = (part for part in self._in_parts(usual, failing, conditions) if part.is_sufficient or not is_nearly_so)
        return min([whole, *parts], key=lambda account: account.bits)

    def _priced(self, clauses: Iterable[Clause]) -> list[Clause]:
        """Those that rule out some pass."""

        def price(clause: Clause) -> float:
            bits = clause.bits * (_FAMILIAR if clause.text in self._familiar else 1)
            return (bits + self._of_a_clause * clause.length) * self._scale

        return [clause._replace(bits=price(clause)) for clause in clauses if self._weights[~clause.members].any()]

    def _shared_by(self, failing: Array, clauses: Sequence[Clause]) -> list[_Rule]:
        return self._search([clause for clause in clauses if clause.members[failing].all()], failing)

    def _left_by(self, rules: Sequence[_Rule], failing: Array) -> Iterator[Array]:
        """The passes that meet each of the best rules that have room for a further clause."""
        for length in range(SHORT):
            alike = {rule.members.tobytes(): rule for rule in rules if rule.length == length}
            for rule in sorted(alike.values(), key=lambda rule: self._bits(rule, failing))[:_NARROWED]:
                if (left := rule.members & self._passing).any():
                    yield left

    def _says_all(self, rule: _Rule, failing: Array) -> bool:
        return rule.length <= SHORT and self._is_sufficient(rule, failing)

    def _says_enough(self, rule: _Rule, failing: Array) -> bool:
        """A short rule that is true of nearly all typical cases serves a reader better than a long one."""
        drawn = rule.members & self._is_drawn
        typical = drawn if (drawn & failing).sum() >= LEAST_DRAWN else rule.members
        is_nearly_true = (typical & self._passing).sum() <= _TYPICAL * (typical & failing).sum()
        return self._says_all(rule, failing) or (rule.length <= SHORT and is_nearly_true)

    def _in_parts(self, clauses: Sequence[Clause], failing: Array, conditions: int) -> Iterator[_Account]:
        """A sufficient condition for some of the failures, without and with further conditions for the others."""
        rules = [rule for rule in self._search(clauses, failing) if self._is_sufficient(rule, failing)]
        if short := [rule for rule in rules if rule.length <= SHORT]:
            part = self._plainest(short, failing)
            left = failing & ~part.members
            yield _Account(part, self._bits(part, failing), is_sufficient=left.sum() <= _LUCK * failing.sum())
            if left.any():
                further = self.best(np.arange(left.size) == left.argmax(), left, conditions - 1)
                yield _Account(part, part.bits + further.bits, further.is_sufficient)

    def _plainest(self, rules: Sequence[_Rule], failing: Array) -> _Rule:
        """A short one, unless only a longer one is sufficient."""
        sufficient = [rule for rule in rules if self._is_sufficient(rule, failing)]
        short = [rule for rule in rules if rule.length <= SHORT]
        best = min(short, key=lambda rule: self._bits(rule, failing))
        if self._is_sufficient(best, failing):
            return best
        options = [rule for rule in sufficient if rule.length <= SHORT]
        if not options and not self._says_enough(best, failing):
            options = sufficient
        return min([best, *options], key=lambda rule: self._bits(rule, failing))

    def _search(self, clauses: Sequence[Clause], failing: Array) -> list[_Rule]:
        """Each step adds a clause to each of the shortest rules so far. The last tries others in each place."""
        found = beam = [_Rule((), np.ones(len(self._cases), bool), 0)]
        if not clauses:
            return found
        members = np.array([clause.members for clause in clauses], np.float32).T
        for _ in range(LONGEST):
            if beam := self._longer(beam, clauses, members, failing):
                found = found + beam
        best = sorted(found, key=lambda rule: self._bits(rule, failing))[: _BEAM // LONGEST]
        shorter = [self._without(rule, clause) for rule in best for clause in rule.clauses]
        found = found + shorter + self._longer(shorter, clauses, members, failing)
        return [rule for rule in found if all(self._is_needed(clause, rule) for clause in rule.clauses)]

    def _longer(self, beam: Sequence[_Rule], clauses: Sequence[Clause], members: Array, failing: Array) -> list[_Rule]:
        if not beam:
            return []
        inside = np.array([rule.members for rule in beam], np.float32)
        failures, passes = (inside * failing) @ members, (inside * self._weights) @ members
        bits = _left_open(failures, passes, failing.sum(), self._weights.sum())
        bits += np.add.outer([rule.bits for rule in beam], [clause.bits for clause in clauses])
        lengths = np.add.outer([rule.length for rule in beam], [clause.length for clause in clauses])
        rules_out_more = passes < (inside @ self._weights)[:, None] - _BLIND / 2
        bits[(lengths > LONGEST) | ~rules_out_more] = np.inf
        longer: dict[bytes, _Rule] = {}
        for flat in np.argsort(bits, axis=None, kind="stable")[: _BEAM * _BEAM]:
            if len(longer) == _BEAM or bits.flat[flat] == np.inf:
                break
            rule, clause = beam[flat // len(clauses)], clauses[flat % len(clauses)]
            both = rule.members & clause.members
            longer.setdefault(both.tobytes(), _Rule((*rule.clauses, clause), both, rule.bits + clause.bits))
        return list(longer.values())

    def _without(self, rule: _Rule, clause: Clause) -> _Rule:
        others = tuple(other for other in rule.clauses if other is not clause)
        members = np.logical_and.reduce([np.ones_like(rule.members), *(other.members for other in others)])
        return _Rule(others, members, rule.bits - clause.bits)

    def _is_needed(self, clause: Clause, rule: _Rule) -> bool:
        """Whether a case that breaks just that clause has passed."""
        return bool(self._weights[self._without(rule, clause).members & ~clause.members].any())

    def _is_sufficient(self, rule: _Rule, failing: Array) -> bool:
        return is_sufficient((rule.members & failing).sum(), (rule.members & self._passing).sum())

    def _bits(self, rule: _Rule, failing: Array) -> float:
        inside = (rule.members & failing).sum(), self._weights[rule.members].sum()
        return rule.bits + float(_left_open(*inside, failing.sum(), self._weights.sum()))


def _left_open(failures: Array, passes: Array, all_failures: float, all_passes: float) -> Array:
    """The bits that it takes to say which cases failed, given that so many of each meet a condition."""
    other_failures, other_passes = all_failures - failures, all_passes - passes
    apart = _entropy(failures, passes) + _entropy(other_failures, other_passes)
    is_the_wrong_way_round = failures * other_passes < other_failures * passes
    return np.where(is_the_wrong_way_round, _entropy(all_failures, all_passes), apart)


def _entropy(failures: Array | float, passes: Array | float) -> Array:
    def times_its_log(count: Array | float) -> Array:
        return np.asarray(np.maximum(count, 0) * np.log2(np.maximum(count, 1e-9), dtype=np.float64))

    return np.asarray(times_its_log(failures + passes) - times_its_log(failures) - times_its_log(passes))
