"""The one rule for whether two failures are the same bug.

It reads only their `Clues`, which are plain data. So it gives the same answer during a diagnosis, for the failures of
several processes, and for the reports of shards, where neither the backend nor its own ops are at hand.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.evaluation import Names
from tensor_conformance._check.outcome import ZEROED
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.reproduce import MOST_FOR_A_CACHE
from tensor_conformance._diagnose.symptom import Symptom
from tensor_conformance._diagnose.trigger import Trigger
from tensor_conformance._model.names import CaseNames

# They choose the kernel. One fault in code that kernels share may do other damage in each.
_OF_THE_KERNEL = {"dtype", "dtype_class", "itemsize", "layout", "packing", "rank", "plain_copy"}
_OPERAND = re.compile(r"\b(in|out)\d*\b(?=\.)")
_LEAST_SHARED = 0.95  # of one failure's cases, that must meet a condition for it to lie within that

Sighting = tuple[Names, Symptom]  # a failing case


@dataclass(frozen=True)
class Clues:
    """What is known of one failure."""

    op: str
    case: tuple[int, ...]  # the digest of each step; none for a failure at shutdown
    message: str
    symptom: Symptom
    bug: str  # the same for those that an experiment has joined
    trigger: Trigger | None = None  # None: it was not diagnosed
    sightings: tuple[Sighting, ...] = ()  # its own case, and then others that the trigger accounts for


class HasClues(Protocol):
    @property
    def clues(self) -> Clues: ...


Found = TypeVar("Found", bound=HasClues)


def bugs_among(failures: Sequence[Found]) -> list[list[Found]]:
    """In the order of their first failures, with those that were not diagnosed last."""
    clues = [failure.clues for failure in failures]
    bugs: list[list[int]] = []
    for new in sorted(range(len(clues)), key=lambda new: (_is_a_victim(clues[new]), not clues[new].trigger)):
        damaging = (bug for bug in bugs if any(clues[old].symptom.damages_the_heap for old in bug))
        if _is_a_victim(clues[new]) and (likeliest := next(damaging, None)):
            likeliest.append(new)
            continue
        related, sites = list[list[int]](), {clues[new].symptom.site} - {None}
        for bug in bugs:  # a failure with no site may be like two that have one each
            with_its_own = sites | {clues[old].symptom.site for old in bug} - {None}
            if len(with_its_own) <= 1 and any(same_bug(clues[old], clues[new]) for old in bug):
                related, sites = [*related, bug], with_its_own
        if not related:
            bugs.append([new])
            continue
        for bug in related[1:]:
            bugs.remove(bug)
            related[0] += bug
        related[0].append(new)
    return [[failures[position] for position in bug] for bug in bugs]


def _is_a_victim(clues: Clues) -> bool:
    """Of damage to the heap that was not traced to a call. That it died tells nothing of whose damage it was."""
    return clues.symptom.damages_the_heap and (len(clues.case) != 1 or clues.symptom.kind == "flaky")


def same_bug(a: Clues, b: Clues) -> bool:
    site, other_site = a.symptom.site, b.symptom.site
    if site and other_site and (site != other_site or site.is_telling):
        return site == other_site
    if a.bug == b.bug or are_duplicates(a, b):
        return True
    if not a.trigger or not b.trigger:
        return False
    if not fail_alike(a.trigger, b.trigger):
        return a.op == b.op and _is_one_fault_with_two_symptoms(a, b)
    if min(len(a.case), len(b.case)) > MOST_FOR_A_CACHE:  # a leak takes whichever case comes next
        return a.symptom.agrees_with(b.symptom)
    if a.op == b.op:
        return _covers(a, b) or _covers(b, a) or _share_a_case(a, b)
    return _is_one_fault_in_two_ops(a, b)


def are_duplicates(a: Clues, b: Clues) -> bool:
    """Whether the same thing was found twice, so that one report says all."""
    is_same_way = a.symptom.is_shown_by(b.symptom) or b.symptom.is_shown_by(a.symptom)
    if a.op != b.op or not is_same_way:
        return False
    if a.case == b.case:
        return bool(a.case) or a.message == b.message
    if not a.trigger or not b.trigger:  # an op has one case to replay for all that was not diagnosed
        return not a.trigger and not b.trigger
    # One process lists a bug again for another condition, or where it has none that would prove two cases alike.
    is_told_apart = a.bug == b.bug and (a.trigger.when != b.trigger.when or not a.trigger.is_sufficient)
    return not is_told_apart and fail_alike(a.trigger, b.trigger) and _covers(a, b) and _covers(b, a)


def fail_alike(a: Trigger, b: Trigger) -> bool:
    return a.symptom.agrees_with(b.symptom)


def lies_within(sightings: Sequence[Sighting], outer: Trigger) -> bool:
    return sum(outer.when.holds(names) for names, _ in sightings) >= _LEAST_SHARED * len(sightings)


def geometry(when: Condition) -> set[str]:
    """The clauses that do not merely choose the kernel."""
    return {clause.text for clause in when.clauses if not (clause.attributes or set(clause.names)) <= _OF_THE_KERNEL}


def is_one_thing(joint: Condition) -> bool:
    """Whether a condition that fits two unlike failures points to one cause. With an `or`, any two can be fitted."""
    return bool(geometry(joint)) and " or " not in joint.text


def _share_a_case(a: Clues, b: Clues) -> bool:
    """A failing case that both triggers account for is a way from one to the other."""
    assert a.trigger and b.trigger
    return any(
        trigger.symptom.agrees_with(symptom) and trigger.when.holds(names)
        for trigger, sightings in [(a.trigger, b.sightings), (b.trigger, a.sightings)]
        for names, symptom in sightings
    )


def _is_one_fault_with_two_symptoms(a: Clues, b: Clues) -> bool:
    assert a.trigger and b.trigger
    first, second = a.trigger.symptom, b.trigger.symptom
    a_in_b, b_in_a = lies_within(a.sightings, b.trigger), lies_within(b.sightings, a.trigger)
    if first.changes_values or second.changes_values:  # two bugs, unless a zero for a tiny value passes for a flush
        return (a_in_b and second.effect == ZEROED) or (b_in_a and first.effect == ZEROED)
    if first.may_be_another_landing_of(second):
        return a_in_b or b_in_a
    for crash, damage, is_within in (first, b.trigger, a_in_b), (second, a.trigger, b_in_a):
        if crash.may_be_a_far_landing_of(damage.symptom) and damage.is_likely and geometry(damage.when) and is_within:
            return True
    # A bug of its own would have no reason to keep to every clause of another's.
    fewer, more = sorted((geometry(a.trigger.when), geometry(b.trigger.when)), key=len)
    keeps_to_it = fewer == more or (fewer < more and first.sort == second.sort and (a_in_b or b_in_a))
    return (a_in_b and b_in_a) or (bool(fewer) and keeps_to_it)


def _is_one_fault_in_two_ops(a: Clues, b: Clues) -> bool:
    """Two ops that both always fail may do so for two reasons, unless they do it in the very same way."""
    covers, are_telling = (_covers(a, b), _covers(b, a)), (_is_telling(a), _is_telling(b))
    if _on_either_side(a) != _on_either_side(b):
        return all(covers) and all(are_telling)
    return any(covers) and (any(are_telling) if _on_either_side(a) else all(are_telling))


def _condition(clues: Clues) -> Condition:
    """Without `plain_copy`: that an op is a plain copy is not the op's fault."""
    assert clues.trigger
    return clues.trigger.when.without("plain_copy")


def _covers(clues: Clues, other: Clues) -> bool:
    """Whether its condition holds for the other's own case, as far as it can be asked of the other's op."""
    (names, _), when = other.sightings[0], _condition(clues)
    if clues.op != other.op:
        known = names.all() if isinstance(names, CaseNames) else names
        askable = Condition.of(clause for clause in when.clauses if known.keys() >= set(clause.names))
        when = askable if geometry(askable) else when
    try:
        return when.holds(names)
    except BadInput:  # a name means something else in the other op
        return False


def _on_either_side(clues: Clues) -> set[str]:
    """An op that keeps the shape cannot tell whether a clause is about its input or its output."""
    return {_OPERAND.sub("", clause.text) for clause in _condition(clues).clauses}


def _is_telling(clues: Clues) -> bool:
    """Whether its symptom or its condition is too particular to be shared by chance."""
    assert clues.trigger
    symptom = clues.trigger.symptom
    is_precise = symptom.changes_values or symptom.measures
    return bool(is_precise or (clues.trigger.is_firm and _condition(clues)))
