"""The rules by which a new finding is an earlier one, or another face of the same bug, or a bug of its own.

Whatever they decide, each symptom is shown with a case of its own.
"""

from collections.abc import Callable

from tensor_conformance._check.outcome import ZEROED
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.finding import Finding
from tensor_conformance._diagnose.logbook import Logbook
from tensor_conformance._diagnose.trigger import Trigger

# They choose the kernel. One fault in code that kernels share may do other damage in each.
_OF_THE_KERNEL = ("dtype", "dtype_class", "element_bytes", "element_bits", "layout", "packing", "rank", "plain_copy")
_LEAST_SHARED = 0.95  # of one finding's failures, that must meet another's condition for it to lie within that


def may_be_one_finding(old: Finding, new: Finding) -> bool:
    """They fail alike, or no experiment has told the new one's cases from the old one's."""
    if old.trigger.symptom.sort != new.trigger.symptom.sort or old.needs_state != new.needs_state:
        return False
    return _fail_alike(old, new) or new.trigger.when.holds(old.smallest.traits)


def are_one_finding(old: Finding, new: Finding, joint: Trigger, logbook: Logbook) -> bool:
    """One condition fits both, or none fits either."""
    if not old.trigger.is_exact and not new.trigger.is_exact:
        return True
    return joint.is_exact and _lies_within(old, joint, logbook) and _lies_within(new, joint, logbook)


def is_part_of(part: Finding, whole: Finding, logbook: Logbook) -> bool:
    """It fails alike, and its condition adds nothing. An exact one gives way only to a vaguer form of itself."""
    if part.needs_state or whole.needs_state or not _fail_alike(part, whole):
        return False
    shares_a_clause = _geometry(part.trigger).clauses.items() & _geometry(whole.trigger).clauses.items()
    is_no_loss = whole.trigger.is_exact or not part.trigger.is_exact or bool(shares_a_clause)
    return is_no_loss and _lies_within(part, whole.trigger, logbook)


def are_one_bug(old: Finding, new: Finding, joint: Trigger, logbook: Logbook, walks: Callable[[], bool]) -> bool:
    """`walks` tries to take the new one's case to the old one's, by edits that keep it failing."""
    first, second = old.trigger.symptom, new.trigger.symptom
    if _fail_alike(old, new):
        return _meet(old, new, logbook) or walks()
    within = _lies_within(old, new.trigger, logbook), _lies_within(new, old.trigger, logbook)
    if first.changes_values or second.changes_values:  # unless a zero in place of a tiny value passes for a flush
        return (within[0] and second.effect == ZEROED) or (within[1] and first.effect == ZEROED)
    if first.sort == second.sort and first.kind != second.kind:  # one wrong address lands now here and now there
        return any(within) or (are_one_finding(old, new, joint, logbook) and bool(_geometry(joint).clauses))
    # A bug of its own would have no reason to keep to every clause of another's.
    fewer, more = sorted((set(_geometry(finding.trigger).clauses.items()) for finding in (old, new)), key=len)
    keeps_to_it = fewer == more or (fewer < more and first.sort == second.sort and any(within))
    return all(within) or (bool(fewer) and keeps_to_it)


def _fail_alike(old: Finding, new: Finding) -> bool:
    return old.trigger.symptom.agrees_with(new.trigger.symptom)


def _meet(old: Finding, new: Finding, logbook: Logbook) -> bool:
    """A failing case that meets both conditions is a way from one to the other, and so is a single change."""
    theirs = [failed for failed in logbook.failures if old.trigger.accounts_for(failed)]
    return any(new.trigger.accounts_for(failed) or failed.steps in new.neighbours for failed in theirs)


def _geometry(trigger: Trigger) -> Condition:
    return trigger.when.without(*_OF_THE_KERNEL, *(f"output_{trait}" for trait in _OF_THE_KERNEL))


def _lies_within(inner: Finding, outer: Trigger, logbook: Logbook) -> bool:
    own = [inner.smallest, *filter(inner.trigger.accounts_for, logbook.failures)]
    return sum(outer.when.holds(failed.traits) for failed in own) >= _LEAST_SHARED * len(own)
