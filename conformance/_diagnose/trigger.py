"""What a bug's failures have in common, as far as the cases so far tell."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tensor_conformance._diagnose.condition import Clause, Condition
from tensor_conformance._diagnose.learning import Familiar, is_exact, learn
from tensor_conformance._diagnose.logbook import Failed, Logbook
from tensor_conformance._diagnose.symptom import LEAST_FOR_A_PATTERN, Symptom
from tensor_conformance._diagnose.traits import CaseTraits
from tensor_conformance._model.footprint import is_dense

_KERNEL_CHOICE = ("dtype", "layout", "output_layout", "rank")  # where these are the same, so most likely is the code
# Beside a trait with such a name, "any layout" would read as a contradiction.
_OF_STORAGE = (
    "packing",
    "contiguous",
    "stride",
    "dense",
    "broadcast",
    "in_order",
    "padded",
    "pitch",
    "shard",
    "runs_",
)
_LEAST_FAILURES = 20  # to trust a condition
_SWAMPED = 0.3  # of the failures that meet a condition: where so many are another bug's, it is that bug's condition


@dataclass(frozen=True)
class Trigger:
    when: Condition
    symptom: Symptom  # as far as it is the same in those cases
    failures: int = 0  # of the cases that meet `when` and could have shown the fault
    passes: int = 0
    tried: int = 0  # on both sides of it
    free: tuple[str, ...] = ()  # "dtype" and "layout", where each that the op is declared for has been seen to fail

    @property
    def is_sufficient(self) -> bool:
        """The cases that meet it have failed, however few they are."""
        return is_exact(self.failures, self.passes)

    @property
    def is_exact(self) -> bool:
        return self.failures >= _LEAST_FAILURES and self.is_sufficient

    @property
    def is_a_leftover(self) -> bool:
        """Other conditions have taken so many of its failures that the rest tell nothing."""
        return self.failures < _LEAST_FAILURES and not self.is_sufficient

    def accounts_for(self, failed: Failed) -> bool:
        return self.symptom.agrees_with(failed.symptom) and self.when.holds(failed.traits)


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
    untaken = [failed for failed in logbook.failures if not is_taken(failed)]
    symptom = _steady_symptom(anchors, [failed for failed in untaken if earlier.holds(failed.traits)])
    witnesses, tried = [anchor.traits for anchor in anchors], {anchor.steps for anchor in anchors}
    own = [f.traits for f in untaken if symptom.agrees_with(f.symptom) and f.steps not in tried]
    passes = list(logbook.telling_passes(anchors[0]).values())

    def learned(against: Sequence[CaseTraits], also: Sequence[CaseTraits] = ()) -> Trigger:
        """It holds for the failures that it `also` learns from, which are not counted as its own."""
        when = _past_a_limit([*witnesses, *own], against)
        when = when or learn(witnesses, [*own, *also], against, 1 if also else conditions, familiar)
        inside = list(filter(when.holds, witnesses + own))
        counts = len(inside), sum(map(when.holds, against)), len(own) + len(against)
        return Trigger(
            _unless_plain_copy(when, inside, logbook.passes.values()), symptom, *counts, _free(when, inside, logbook)
        )

    trigger = learned(passes)
    # What other conditions have left over may be too few failures to earn the clauses that all of them share.
    alike = [f.traits for f in logbook.failures if is_taken(f) and symptom.agrees_with(f.symptom)]
    if alike and not trigger.is_sufficient:
        trigger = min(trigger, learned(passes, alike), key=lambda option: option.passes)
    # A pass with repeated elements may be luck, so it refutes nothing. But a condition that spares them all is better.
    lucky = list(logbook.passes_with_repeats(anchors[0]))
    if trigger.is_exact and any(map(trigger.when.holds, lucky)):
        narrower = learned(passes + lucky)
        if narrower.failures == trigger.failures and not narrower.passes:
            return narrower
    foreign = [f.traits for f in logbook.failures if is_taken(f) and not symptom.agrees_with(f.symptom)]
    swamping = sum(map(trigger.when.holds, foreign))
    if swamping > _SWAMPED * (swamping + trigger.failures) and (apart := learned(passes + foreign)).is_exact:
        return apart
    return trigger


def _past_a_limit(failures: Sequence[CaseTraits], passes: Sequence[CaseTraits]) -> Condition | None:
    """For a bug that only dense cases past 32 bits have. Too few can be run to learn anything finer from."""
    case = failures[0].case
    if case is None or not is_dense(case):
        return None
    if case.op._names_its_operands:
        sizes = [f"{role.name}.size{unit}" for role in case._roles[::-1] for unit in ("", f" * {role.name}.itemsize")]
        names = sorted(
            (name for name in failures[0] if name in sizes), key=lambda name: ("*" in name, sizes.index(name))
        )
        bounds = [(name, 1 << bits) for name in names for bits in (32, 31)]
    else:
        names = [f"{side}{unit}offset_bits" for unit in ("", "byte_") for side in ("output_", "")]
        bounds = [(name, bits + 1) for name in names for bits in (32, 31)]
    conditions = [Condition({name: Clause(min=least)}) for name, least in bounds]
    shared = [condition for condition in conditions if all(map(condition.holds, failures))]
    return min(shared, key=lambda condition: sum(map(condition.holds, passes)), default=None)


def _steady_symptom(anchors: Sequence[Failed], failures: Sequence[Failed]) -> Symptom:
    first = anchors[0]
    same_sort = [failed for failed in failures if failed.symptom.sort == first.symptom.sort]
    for count in range(len(_KERNEL_CHOICE), -1, -1):  # those most like the first, of which there are enough
        traits = _KERNEL_CHOICE[:count]
        alike = [
            failed.symptom for failed in same_sort if all(failed.traits.get(t) == first.traits.get(t) for t in traits)
        ]
        if len(alike) >= LEAST_FOR_A_PATTERN:
            break
    symptom = first.symptom.as_steady_in(alike)
    for anchor in anchors[1:]:
        symptom = symptom.shared_with(anchor.symptom)
    return symptom


def _free(when: Condition, failures: Sequence[CaseTraits], logbook: Logbook) -> tuple[str, ...]:
    def is_any(trait: str, declared: Sequence[str]) -> bool:
        return len(declared) > 1 and {traits.get(trait) for traits in failures}.issuperset(declared)

    names_a_variant = any(word in trait for trait in when.clauses for word in _OF_STORAGE)
    is_any_layout = is_any("layout", logbook.kinds) and is_any("output_layout", logbook.kinds) and not names_a_variant
    return ("dtype",) * is_any("dtype", logbook.dtypes) + ("layout",) * is_any_layout


def _unless_plain_copy(when: Condition, failures: Sequence[CaseTraits], passes: Iterable[CaseTraits]) -> Condition:
    """Plain copies were left out of the learning. Where all of them pass, a known failure should not cover them."""
    if any(traits["plain_copy"] for traits in failures):
        return when
    if any(traits["plain_copy"] and not traits["moves_nothing"] and when.holds(traits) for traits in passes):
        return Condition({**when.clauses, "plain_copy": Clause((False,))})
    return when
