"""What a bug's failures have in common, as far as the cases so far tell."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.learning import LEAST_DRAWN, Evidence, Familiar, is_sufficient, learn
from tensor_conformance._diagnose.logbook import Logbook
from tensor_conformance._diagnose.seen import Failed, Seen
from tensor_conformance._diagnose.symptom import LEAST_FOR_A_PATTERN, Symptom
from tensor_conformance._model.footprint import is_dense
from tensor_conformance._model.names import OF_A_VIEW
from tensor_conformance.ops._roles import Index

# Beside one of these, "any layout" would read as a contradiction.
_OF_STORAGE = {"packing", "packed_dim", "blocks", "strides", "offset", "storage_size", "layout", "shard", *OF_A_VIEW}
_LEAST_FAILURES = 20  # to trust a condition
_LEAST_AIMED_INSIDE, _LEAST_AIMED_OUTSIDE = 60, 3  # to call it exact: cases that met it, and that broke each clause
_BY_CHANCE = 0.025  # of those that met it, that may pass
_LIKELY = 0.93  # of the cases that meet a condition, that must fail for it to be shown at all
_SWAMPED = 0.3  # of the failures that meet a condition: where so many are another bug's, it is that bug's condition


@dataclass(frozen=True)
class Trigger:
    when: Condition
    symptom: Symptom  # as far as it is the same in those cases
    failures: int = 0  # of the cases that meet `when` and could have shown the fault
    passes: int = 0
    tried: int = 0  # on both sides of it
    free: tuple[str, ...] = ()  # "dtype" and "layout", where each that the op is declared for has been seen to fail
    is_likely: bool = False  # nearly all cases that meet it have failed
    # For the report:
    is_shown: bool = False  # it is likely, and the bug is seldom seen outside its triggers
    is_exact: bool = False  # it has stood against fresh cases on both sides of each clause, and no like failure is left
    neighbours: str = ""  # the nearest cases that pass, in words

    @property
    def is_sufficient(self) -> bool:
        """The cases that meet it have failed, however few they are."""
        return is_sufficient(self.failures, self.passes)

    @property
    def is_firm(self) -> bool:
        """Enough to go on, in telling one bug from another."""
        return self.failures >= _LEAST_FAILURES and self.is_sufficient

    @property
    def is_a_leftover(self) -> bool:
        """Other conditions have taken so many of its failures that the rest tell nothing."""
        return self.failures < _LEAST_FAILURES and not self.is_sufficient

    def accounts_for(self, failed: Failed) -> bool:
        return self.symptom.agrees_with(failed.symptom) and self.when.holds(failed.names)


def infer(
    anchors: Sequence[Failed],
    logbook: Logbook,
    is_taken: Callable[[Failed], bool],
    earlier: Condition,
    conditions: int,
    familiar: Familiar = (),
) -> Trigger:
    """For the bug that the `anchors` have. Failures with another symptom say nothing, since they may cover up its own.

    Some failures another bug `is_taken` by. The bug's symptom is read from the cases that meet the `earlier` condition.
    Its failures may be shared among so many `conditions`, of which this gives the first.
    """
    taken = list(filter(is_taken, logbook.failures))
    untaken = [failed for failed in logbook.failures if not is_taken(failed)]
    symptom = _steady_symptom(anchors, [failed for failed in untaken if earlier.holds(failed.names)])
    tried = {anchor.steps for anchor in anchors}
    own = [failed for failed in untaken if symptom.agrees_with(failed.symptom) and failed.steps not in tried]
    passes, blind = logbook.telling_passes(anchors[0]), logbook.blind_passes(anchors[0])
    measures = logbook.measures_for(anchors[0])

    def learned(against: Sequence[Seen], also: Sequence[Failed] = ()) -> Trigger:
        """It holds for the failures that it `also` learns from, which are not counted as its own."""
        limit = _past_a_limit([*anchors, *own], against)
        evidence = Evidence(anchors, [*own, *also], against, blind)
        when = limit or learn(measures, evidence, logbook.drawn, 1 if also else conditions, familiar)
        inside = [failed for failed in (*anchors, *own) if when.holds(failed.names)]
        passed = [seen for seen in against if when.holds(seen.names)]
        is_likely = not passed if limit else _is_likely(when, inside, passed, logbook)
        counts = len(inside), len(passed), len(own) + len(against)
        return Trigger(when, symptom, *counts, _free(when, inside, logbook), is_likely)

    trigger = learned(passes)
    # What other conditions have left over may be too few failures to earn the clauses that all of them share.
    alike = [failed for failed in taken if symptom.agrees_with(failed.symptom)]
    if alike and not trigger.is_sufficient:
        trigger = min(trigger, learned(passes, alike), key=lambda option: option.passes)
    foreign = [failed for failed in taken if not symptom.agrees_with(failed.symptom)]
    swamping = sum(trigger.when.holds(failed.names) for failed in foreign)
    if swamping > _SWAMPED * (swamping + trigger.failures) and (apart := learned([*passes, *foreign])).is_firm:
        return apart
    return trigger


def has_stood(trigger: Trigger, logbook: Logbook, witness: Failed) -> bool:
    """Whether cases that were made in order to refute it have failed inside it, and passed just outside each clause.

    Here a pass counts against it even if it could not have shown the fault, since a reader will take it at its word.
    """
    when, aimed = trigger.when, logbook.aimed_at[trigger.when]
    inside = sum(failed.steps in aimed and when.holds(failed.names) for failed in logbook.failures)
    passes = (seen for seen in logbook.passes if seen.steps in aimed and not seen.moves_nothing_unlike(witness))
    broken = Counter(when.unmet(seen.names) for seen in passes)
    has_both_sides = inside >= _LEAST_AIMED_INSIDE and all(broken[c,] >= _LEAST_AIMED_OUTSIDE for c in when.clauses)
    return trigger.is_firm and has_both_sides and broken[()] <= _BY_CHANCE * inside


def _is_likely(when: Condition, failures: Sequence[Seen], passes: Sequence[Seen], logbook: Logbook) -> bool:
    """By the cases that meet it and were drawn afresh. Where those are few, by all the others too."""
    failed, passed = (sum(seen.steps in logbook.drawn for seen in group) for group in (failures, passes))
    if failed >= LEAST_DRAWN and failed >= _LIKELY * (failed + passed):
        return True
    is_belied = passed > 1 and failed < _LIKELY * (failed + passed - 1)
    least = _LEAST_FAILURES if when else LEAST_DRAWN
    return not is_belied and len(failures) >= max(least, _LIKELY * (len(failures) + len(passes)))


def _past_a_limit(failures: Sequence[Failed], passes: Sequence[Seen]) -> Condition | None:
    """For a bug that only dense cases past 32 bits have. Too few can be run to learn anything finer from."""
    case = failures[0].steps[-1]
    if not is_dense(case):
        return None
    names = [role.name for role in reversed(case._roles)]
    sizes = [*(f"{name}.size" for name in names), *(f"{name}.size * {name}.itemsize" for name in names)]
    indices = [role for role in case._roles if isinstance(role, Index) and case.op._names_its_operands]
    sizes += [f"max({index.name}.values) * ({name}.size // ({index.below}))" for index in indices for name in names]
    conditions = [Condition(f"{size} >= 2**{bits}") for size in sizes for bits in (32, 31)]
    shared = [when for when in conditions if all(when.holds(failed.names) for failed in failures)]
    return min(shared, key=lambda when: sum(when.holds(seen.names) for seen in passes), default=None)


def _steady_symptom(anchors: Sequence[Failed], failures: Sequence[Failed]) -> Symptom:
    def code_of(failed: Failed) -> tuple[object, ...]:
        """Where these are the same, so most likely is the code."""
        dtype, rank, layout = failed.kernel
        return dtype, layout, failed.steps[-1].outputs[0].layout.kind, rank

    first = anchors[0]
    same_sort = [failed for failed in failures if failed.symptom.sort == first.symptom.sort]
    for count in range(len(code_of(first)), -1, -1):  # those most like the first, of which there are enough
        alike = [failed.symptom for failed in same_sort if code_of(failed)[:count] == code_of(first)[:count]]
        if len(alike) >= LEAST_FOR_A_PATTERN:
            break
    symptom = first.symptom.as_steady_in(alike)
    for anchor in anchors[1:]:
        symptom = symptom.shared_with(anchor.symptom)
    return symptom


def _free(when: Condition, failures: Sequence[Failed], logbook: Logbook) -> tuple[str, ...]:
    def is_any(declared: set[str], seen: set[str]) -> bool:
        return len(declared) > 1 and seen >= declared

    cases = [failed.steps[-1] for failed in failures]
    sides = {case._lead.layout.kind for case in cases}, {case.outputs[0].layout.kind for case in cases}
    is_about_storage = any(clause.attributes & _OF_STORAGE for clause in when.clauses)
    is_any_layout = all(is_any(logbook.kinds, side) for side in sides) and not is_about_storage
    return ("dtype",) * is_any(logbook.dtypes, {case._type.name for case in cases}) + ("layout",) * is_any_layout
