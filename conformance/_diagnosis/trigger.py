"""Finds the shortest condition that tells the variations of a case that fail from those that pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tensor_conformance._diagnosis.condition import LINKS, Clause, Condition, listed, runs_in
from tensor_conformance.ops._base import Traits

_MOST_CLAUSES = 5
_BEAM = 24
_CLAUSE_COST = 2.5  # a clause has to account for this many observations to be more than chance
_CHANCY = 1.0  # variations mostly grow a case, so an upper bound or a list of numbers is often an accident
_LEAST_SHARE = 0.6  # of the nearby failures that a condition explains; the others may be another bug's
MOSTLY = 0.75
_LEAST_FAILURES = 25  # to trust a condition to tell this bug from the next
_FEW_VALUES, _FEW_PHASES = 3, 9
_FEW_VARIATIONS = 100
_FREE_IF = {"dtype": ("dtype_class", "element_bytes"), "layout": ("layout",)}


class Observation(NamedTuple):
    traits: Traits
    failed: bool
    nearby: bool = True  # a few edits away from the smallest case, rather than any case of the op


@dataclass(frozen=True)
class Trigger:
    when: Condition
    text: str
    is_exact: bool = False  # enough variations were tried, and all that meet `when` failed
    share: float = 0  # of the variations that meet `when`, those that failed


class _Test(NamedTuple):
    trait: str
    clause: Clause
    members: int  # a bit for each observation that meets it
    cost: float


class _Rule(NamedTuple):
    tests: tuple[_Test, ...]
    members: int


def learn(anchors: Sequence[Traits], observations: Sequence[Observation], least_share: float = _LEAST_SHARE) -> Trigger:
    """A condition that holds for all the `anchors`, which are cases known to have the bug."""
    seen = [*(Observation(traits, True) for traits in anchors), *observations]
    failing = _bits([o.failed for o in seen])
    passing, nearby = _bits([not o.failed for o in seen]), _bits([o.failed and o.nearby for o in seen])
    tests = list(_tests(anchors, seen))

    def cost(rule: _Rule, weight_of_passes: float) -> float:
        missed, passed = (failing & ~rule.members).bit_count(), (passing & rule.members).bit_count()
        return missed + weight_of_passes * passed + sum(test.cost for test in rule.tests)

    def search(usable: list[_Test]) -> list[_Rule]:
        beam = found = [_Rule((), failing | passing)]
        for _ in range(_MOST_CLAUSES):
            longer = sorted((r for rule in beam for r in _extended(rule, usable, passing)), key=lambda r: cost(r, 1))
            distinct = list({rule.members: rule for rule in reversed(longer)}.values())[::-1]
            found, beam = found + distinct, sorted(distinct, key=lambda rule: cost(rule, 1))[:_BEAM]
        return found

    necessary = search([test for test in tests if failing & ~test.members == 0])
    exact = [
        rule
        for rule in necessary + search(tests)
        if not rule.members & passing and (rule.members & nearby).bit_count() >= least_share * nearby.bit_count()
    ]
    # Without an exact condition, say only what all the failures share, and nothing that the sample may have made up.
    cautious = [rule for rule in necessary if all(test.cost < _CLAUSE_COST + _CHANCY for test in rule.tests)]
    best, shared = (min(rules, key=lambda rule: cost(rule, 0.25)) for rules in (exact or cautious, cautious))
    # A condition that is nearly right for all the failures says more than one that is exact for some of them.
    if (
        cost(shared, 1) < cost(best, 1)
        and (shared.members & failing).bit_count() >= MOSTLY * shared.members.bit_count()
    ):
        best, exact = shared, []
    when = _condition(best, seen)
    failures = (best.members & failing).bit_count()
    is_exact = bool(exact) and failures >= _LEAST_FAILURES
    return Trigger(when, _in_words(when, seen), is_exact, failures / best.members.bit_count())


def _bits(flags: Sequence[bool]) -> int:
    return sum(1 << position for position, flag in enumerate(flags) if flag)


def _tests(anchors: Sequence[Traits], seen: Sequence[Observation]) -> Iterator[_Test]:
    for order, trait in enumerate(anchors[0]):
        members: dict[Any, int] = {}
        for position, observation in enumerate(seen):
            members[observation.traits[trait]] = members.get(observation.traits[trait], 0) | 1 << position
        own = {traits[trait] for traits in anchors}
        failing = own | {o.traits[trait] for o in seen if o.failed}
        only_failing = own | (failing - {o.traits[trait] for o in seen if not o.failed})
        clauses = [c for values in (own, only_failing, failing) for c in _clauses(values, len(members))]
        for clause, extra in dict.fromkeys(_runs_of_links(own) if trait == LINKS else clauses):
            bits = sum(mask for value, mask in members.items() if clause.holds(value))
            yield _Test(trait, clause, bits, _CLAUSE_COST + extra + order / 200)


def _runs_of_links(chains: set[Any]) -> list[tuple[Clause, float]]:
    """Those that all these chains have. A list of whole chains would say nothing of the next one."""
    runs = sorted(set.intersection(*(set(runs_in(str(links))) for links in chains)))
    return [(Clause(contains=run), -len(run) / 1000) for run in runs]


def _clauses(values: set[Any], tried: int) -> Iterator[tuple[Clause, float]]:
    """Each with its extra cost. `tried` is how many values the trait had in all."""
    ordered = tuple(sorted(values))
    if type(ordered[0]) is not int:
        yield Clause(ordered), len(ordered) / 1000
        return
    yield Clause(min=ordered[0]), 0
    yield Clause(min=min(ordered[0], 1)), -0.001
    yield Clause(max=ordered[-1]), _CHANCY
    if len(ordered) <= (_FEW_VALUES if tried <= _FEW_PHASES else 1):
        yield Clause(ordered), _CHANCY * (1 + len(ordered)) / 2


def _extended(rule: _Rule, tests: Sequence[_Test], passing: int) -> Iterator[_Rule]:
    for test in tests:
        same_trait = [other.clause for other in rule.tests if other.trait == test.trait]
        makes_range = not any(clause.values or clause.contains for clause in (test.clause, *same_trait))
        if rule.members & passing & ~test.members and (not same_trait or makes_range):
            yield _Rule((*rule.tests, test), rule.members & test.members)


def _condition(rule: _Rule, seen: Sequence[Observation]) -> Condition:
    clauses, order = {}, list(seen[0].traits)
    for trait in sorted({test.trait for test in rule.tests}, key=order.index):
        own = [test.clause for test in rule.tests if test.trait == trait]
        lows, highs = [c.min for c in own if c.min is not None], [c.max for c in own if c.max is not None]
        low, high = max(lows, default=None), min(highs, default=None)
        starts_at_0 = low is None and high == 0 and all(int(o.traits[trait]) >= 0 for o in seen)
        is_one_value = high is not None and (high == low or starts_at_0)
        clauses[trait] = Clause((high or 0,)) if is_one_value else replace(own[0], min=low, max=high)
    return Condition(clauses)


def _in_words(when: Condition, seen: Sequence[Observation]) -> str:
    inside = [o for o in seen if when.holds(o.traits)]
    failed = [o.traits for o in inside if o.failed]
    if len(seen) < 2:
        return ""
    share = "" if len(failed) == len(inside) else f" in {len(failed)} of {len(inside)} variations"
    parts = [f"fails{share} when {when}" if when.clauses else f"fails{share or f' in all {len(inside)} variations'}"]
    for trait, clause in when.clauses.items():
        rest = Condition({name: other for name, other in when.clauses.items() if name != trait})
        outside = [o for o in seen if rest.holds(o.traits) and not clause.holds(o.traits[trait])]
        passes = {o.traits[trait] for o in outside if not o.failed} - {o.traits[trait] for o in outside if o.failed}
        if passes and isinstance(seen[0].traits[trait], str) and len(passes) <= _FEW_VALUES:
            parts.append(f"passes for {trait.replace('_', ' ')} {listed(sorted(passes), 'and')}")
    if share and not when.clauses:
        parts.append("no trait tells them from those that pass")
    free = [
        name
        for name, marks in _FREE_IF.items()
        if not share and name not in when.clauses and _is_free(marks, when, seen)
    ]
    parts += [f"any {listed(free, 'or')}"] * bool(free)
    return "; ".join(parts + [f"a guess from only {len(seen)} variations"] * (len(seen) < _FEW_VARIATIONS))


def _is_free(traits: Sequence[str], when: Condition, seen: Sequence[Observation]) -> bool:
    """Whether the bug showed with every value of these traits that was tried."""
    tried = {tuple(o.traits[trait] for trait in traits) for o in seen}
    failed = {tuple(o.traits[trait] for trait in traits) for o in seen if o.failed and when.holds(o.traits)}
    return len(tried) > 1 and failed == tried
