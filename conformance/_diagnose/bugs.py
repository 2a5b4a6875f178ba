"""Groups failures into bugs by what is known of them, whichever process found them.

A process has already given one id to the failures that it has tested and found to be one bug: see `kinship`.
"""

from collections.abc import Sequence

from tensor_conformance._diagnose.condition import Clause
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._diagnose.reproduce import MOST_FOR_A_CACHE
from tensor_conformance._diagnose.traits import all_traits


def are_duplicates(first: Failure, second: Failure) -> bool:
    """Whether the same thing was found twice, so that one report says all."""
    is_same_way = first.symptom.is_shown_by(second.symptom) or second.symptom.is_shown_by(first.symptom)
    if first.op != second.op or not is_same_way:
        return False
    if first.steps == second.steps:
        return bool(first.steps) or first.fault.message == second.fault.message
    if not first.trigger or not second.trigger:  # an op has one case to replay for all that was not diagnosed
        return not first.trigger and not second.trigger
    # One process lists a bug again for another condition, or where it has none that would prove two cases alike.
    is_told_apart = first.bug == second.bug and (
        first.trigger.when != second.trigger.when or not first.trigger.is_sufficient
    )
    return not is_told_apart and _agree(first, second) and _covers(first, second) and _covers(second, first)


def bugs_among(failures: Sequence[Failure]) -> list[list[Failure]]:
    """In the order of their first failures, with those that were not diagnosed last."""
    bugs: list[list[Failure]] = []
    for failure in sorted(failures, key=lambda failure: not failure.trigger):
        related = [bug for bug in bugs if any(_are_one_bug(failure, other) for other in bug)]
        if not related:
            bugs.append([failure])
            continue
        bugs = [bug for bug in bugs if not any(bug is other for other in related[1:])]
        related[0] += [*(other for bug in related[1:] for other in bug), failure]
    return bugs


def _are_one_bug(first: Failure, second: Failure) -> bool:
    if first.bug == second.bug or are_duplicates(first, second):
        return True
    if not _agree(first, second):
        return False
    if min(len(first.steps), len(second.steps)) > MOST_FOR_A_CACHE:  # a leak takes whichever case comes next
        return first.symptom.agrees_with(second.symptom)
    if first.op == second.op:
        return _covers(first, second) or _covers(second, first)
    # Two ops that both always fail may do so for two reasons, unless they do it in the very same way.
    covers = _covers(first, second), _covers(second, first)
    is_one_condition = all(covers) or (any(covers) and _on_either_side(first) == _on_either_side(second))
    are_telling = _is_telling(first), _is_telling(second)
    is_same_condition = _on_either_side(first) and _on_either_side(first) == _on_either_side(second)
    return is_one_condition and (any(are_telling) if is_same_condition else all(are_telling))


def _agree(first: Failure, second: Failure) -> bool:
    return bool(first.trigger and second.trigger and first.trigger.symptom.agrees_with(second.trigger.symptom))


def _covers(failure: Failure, other: Failure) -> bool:
    """Whether its condition holds for the other's smallest case. That an op is a plain copy is not the op's fault."""
    return bool(failure.trigger and failure.trigger.when.without("plain_copy").holds(all_traits(other.steps)))


def _on_either_side(failure: Failure) -> dict[str, Clause]:
    """An op that keeps the shape cannot tell whether a clause is about its input or its output."""
    clauses = failure.trigger.when.without("plain_copy").clauses if failure.trigger else {}
    return {trait.removeprefix("output_"): clause for trait, clause in clauses.items()}


def _is_telling(failure: Failure) -> bool:
    if not failure.trigger:
        return False
    symptom = failure.trigger.symptom
    is_precise = symptom.changes_values or symptom.measures or (symptom.kind == "error" and symptom.effect)
    return bool(is_precise or (failure.trigger.is_exact and failure.trigger.when.without("plain_copy").clauses))
