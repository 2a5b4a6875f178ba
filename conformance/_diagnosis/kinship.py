"""The rules by which a new finding is an earlier one, or another face of the same bug, or a bug of its own.

Whatever they decide, each form of each finding is shown with a case of its own.
"""

from collections.abc import Callable

from tensor_conformance._diagnosis.finding import Finding
from tensor_conformance._diagnosis.logbook import Logbook
from tensor_conformance._diagnosis.trigger import Trigger

# They choose the kernel. One fault in code that kernels share may do other damage in each.
_OF_THE_KERNEL = ("dtype", "dtype_class", "element_bytes", "element_bits", "layout", "packing", "rank", "plain_copy")
_LEAST_SHARED = 0.9  # of each one's failures, that must meet the other's condition too


def may_be_one_finding(old: Finding, new: Finding) -> bool:
    """They fail alike, or no experiment has told the new one's cases from the old one's."""
    if old.trigger.symptom.sort != new.trigger.symptom.sort or old.needs_state != new.needs_state:
        return False
    return _fail_alike(old, new) or new.trigger.when.holds(old.smallest.traits)


def are_one_finding(old: Finding, new: Finding, joint: Trigger) -> bool:
    """One condition fits both, or none fits either."""
    return joint.is_exact or not (old.trigger.is_exact or new.trigger.is_exact)


def are_one_bug(old: Finding, new: Finding, logbook: Logbook, walks_to: Callable[[Finding], bool]) -> bool:
    """`walks_to` tries to take the new one's case to another's, by edits that keep it failing."""
    if _fail_alike(old, new):
        return _meet(old, new, logbook) or walks_to(old)
    if old.trigger.symptom.changes_values or new.trigger.symptom.changes_values:
        return False
    return _differ_only_in_kernel(old, new) or _have_the_same_cases(old, new, logbook)


def _fail_alike(old: Finding, new: Finding) -> bool:
    return old.trigger.symptom.agrees_with(new.trigger.symptom)


def _meet(old: Finding, new: Finding, logbook: Logbook) -> bool:
    """A failing case that meets both conditions is a way from one to the other."""
    return any(old.trigger.accounts_for(failed) and new.trigger.accounts_for(failed) for failed in logbook.failures)


def _differ_only_in_kernel(old: Finding, new: Finding) -> bool:
    traits = [*_OF_THE_KERNEL, *(f"output_{trait}" for trait in _OF_THE_KERNEL)]
    geometry = old.trigger.when.without(*traits)
    return bool(geometry.clauses) and geometry == new.trigger.when.without(*traits)


def _have_the_same_cases(old: Finding, new: Finding, logbook: Logbook) -> bool:
    """As where a wrong index now reads a neighbour and now raises an error."""

    def lies_within(inner: Finding, outer: Finding) -> bool:
        own = [inner.smallest, *filter(inner.trigger.accounts_for, logbook.failures)]
        return sum(outer.trigger.when.holds(failed.traits) for failed in own) >= _LEAST_SHARED * len(own)

    return lies_within(old, new) and lies_within(new, old)
