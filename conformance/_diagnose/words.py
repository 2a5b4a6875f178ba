"""Puts conditions and triggers into words that a newcomer can act on."""

import re
from collections.abc import Sequence

from tensor_conformance._diagnose.condition import Clause, Condition, Value, listed, split_trait
from tensor_conformance._diagnose.traits.dims import AGAINST, EQUAL, LESS, MORE
from tensor_conformance._diagnose.traits.movement import OF_A_LIST
from tensor_conformance._diagnose.traits.named import Named
from tensor_conformance._diagnose.traits.phrases import DIM_FACTS, DIM_SUBJECTS, DIMS, FACTS, SUBJECTS
from tensor_conformance._diagnose.trigger import Trigger
from tensor_conformance.ops import Op
from tensor_conformance.ops._steered import verb_of

_FEW_VARIATIONS = 100
_OUTPUT = "output_"
_MODULO = re.compile(r"(.+)_mod_(\d+)")
_WITH_UNIT = re.compile(r"(.+) \((\w+)\)")
_OF_BOTH_SIDES = ("dtype", "dtype_class", "element_bytes", "rank")  # "the input's" would only be noise
_PACKED_DIMS = {"width", "height", "channels"}
_MOST_NAMED_DIMS = 3
_COMPARISONS: dict[frozenset[Value | None], str] = {
    frozenset([LESS]): "less than",
    frozenset([EQUAL]): "equal to",
    frozenset([MORE]): "more than",
    frozenset([LESS, EQUAL]): "at most",
    frozenset([MORE, EQUAL]): "at least",
    frozenset([LESS, MORE]): "other than",
}


def trigger_in_words(trigger: Trigger, op: type[Op]) -> str:
    if not trigger.tried and (earlier := trigger.when.clauses.get("earlier_steps")):
        return f"fails after {earlier.min:,} earlier cases"
    if not trigger.tried:
        return "not known: no variation was run"
    when, total = condition_in_words(trigger.when, op), trigger.failures + trigger.passes
    if not trigger.is_sufficient:
        share = f"{trigger.failures} of {total} variations"
        parts = [f"fails only when {when}, and then in {share}" if when else f"not known: {share} fail"]
    else:
        parts = [f"fails when {when}" if when else "fails in every variation"]
        parts += [f"any {listed(trigger.free, 'or')}"] if trigger.free else []
    if trigger.tried < _FEW_VARIATIONS:
        parts.append(f"a guess from only {trigger.tried} {'variation' if trigger.tried == 1 else 'variations'}")
    return "; ".join(parts)


def condition_in_words(when: Condition, op: type[Op]) -> str:
    """What it says of dims comes last, where "along the last dim" cannot be taken to cover the rest."""
    if when.written:
        return when.written.text
    changed = verb_of(op)
    by_dims: dict[str, list[str]] = {"": []}
    for trait, clause in when.clauses.items():
        dims, name = split_trait(trait)
        in_words = _dim_clause_in_words if dims else _clause_in_words
        by_dims.setdefault(dims, []).append(in_words(name, clause, changed))
    of_the_case = by_dims.pop("")
    if when.as_expression():  # so that it can be pasted into a `where` or a `when`
        return " and ".join(of_the_case)
    return listed([*of_the_case, *(f"{DIMS[dims]} {listed(texts, 'and')}" for dims, texts in by_dims.items())], "and")


def _dim_clause_in_words(trait: str, clause: Clause, changed: str) -> str:
    def subject(name: str) -> str:
        return DIM_SUBJECTS.get(name) or f"the {name.replace('_', ' ')}"

    first, _, second = trait.partition(AGAINST)
    if second:
        return f"{subject(first)} is {_COMPARISONS.get(frozenset(clause.values), 'anything beside')} {subject(second)}"
    if trait in DIM_FACTS and len(clause.values) == 1:
        return DIM_FACTS[trait][not clause.values[0]].format(changed=changed)
    return f"{subject(trait)} is {_predicate(clause, '')}"


def _clause_in_words(trait: str, clause: Clause, changed: str) -> str:
    if isinstance(trait, Named):
        return clause.as_expression(trait)
    if clause.contains:
        return f"the chain has {clause.contains}"
    if trait == "first_touched_dim" and (dims := _dims_up_to(clause)):
        return f"dim {listed(dims, 'or')} is {changed}"
    name = trait.removeprefix(_OUTPUT)
    side = "output" if name != trait else "input"
    it = f"the {side}"
    if len(clause.values) == 1 and isinstance(is_so := clause.values[0], bool):
        plain = trait.replace("_", " ")
        fact = FACTS[name][not is_so].format(it=it, side=side, changed=changed) if name in FACTS else ""
        return fact or f"{plain} is {str(is_so).lower()}"
    if name == "packing" and set(clause.values) <= _PACKED_DIMS:
        return f"{it} is stored along its {listed(clause.values, 'or')}"
    modulo = _MODULO.fullmatch(name.replace("_lane_offset", "_lane_offset_mod_4"))
    if modulo and modulo[1] in SUBJECTS:
        subject, unit = _subject(trait, modulo[1], it, changed)
        if clause in (Clause((0,)), Clause(min=1)):
            return f"{subject} is {'not ' * (clause.min == 1)}a multiple of {_amount(int(modulo[2]), unit)}"
        return f"{subject}, modulo {modulo[2]}, is {_predicate(clause, unit)}"
    subject, unit = _subject(trait, name, it, changed)
    return f"{subject} is {_predicate(clause, unit)}"


def _dims_up_to(clause: Clause) -> Sequence[int]:
    """Of a clause that only says how far out the outermost is."""
    last = 0 if clause == Clause((0,)) else clause.max if clause.limits.keys() == {"max"} else None
    return range(last + 1) if last is not None and last < _MOST_NAMED_DIMS else ()


def _subject(trait: str, name: str, it: str, changed: str) -> tuple[str, str]:
    """With its unit, if it has one."""
    if name not in SUBJECTS:
        if summary := OF_A_LIST.fullmatch(trait):
            counted = summary["counted"]
            trait = f"number of {counted}" if counted else f"{summary['end']} of the {summary['field']}"
        return f"the {trait.replace('_', ' ')}", ""
    phrase = SUBJECTS[name].replace("{it}'s", "the") if trait in _OF_BOTH_SIDES else SUBJECTS[name]
    subject = phrase.format(it=it, changed=changed)
    with_unit = _WITH_UNIT.fullmatch(subject)
    return (with_unit[1], with_unit[2]) if with_unit else (subject, "")


def _predicate(clause: Clause, unit: str) -> str:
    if clause.values:
        *others, last = clause.values
        return listed([*others, _amount(last, unit) if isinstance(last, int) else last], "or")
    parts = []
    if clause.min is not None and clause.max is not None:
        parts.append(f"{clause.min:,} to {_amount(clause.max, unit)}")
    elif clause.min is not None:
        parts.append(f"at least {_amount(clause.min, unit)}")
    elif clause.max is not None:
        parts.append(f"at most {_amount(clause.max, unit)}")
    if clause.multiple_of:
        parts.append(f"a multiple of {_amount(clause.multiple_of, unit)}")
    if clause.not_multiple_of:
        parts.append(f"not a multiple of {_amount(clause.not_multiple_of, unit)}")
    if clause.power_of_two is not None:
        parts.append(f"{'not ' * (not clause.power_of_two)}a power of two")
    return " but ".join(parts) if clause.not_multiple_of and len(parts) == 2 else " and ".join(parts)


def _amount(number: int, unit: str) -> str:
    return f"{number:,} {unit.removesuffix('s') if number == 1 else unit}".strip()
