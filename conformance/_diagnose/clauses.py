"""The clauses that a trigger may have, and how unlikely each is to be a cause."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import Any

from tensor_conformance._diagnose.condition import LINKS, Clause, Clauses, runs_in, split_trait
from tensor_conformance._diagnose.quantifiers import quantifier_of
from tensor_conformance._diagnose.traits.history import PARTS
from tensor_conformance._diagnose.traits.movement import OF_A_LIST
from tensor_conformance._diagnose.traits.named import Named

_GROUPS = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 3)  # that kernels work in; 3 for colour channels
_LARGEST_COMMON_GROUP = 16  # few cases have a multiple of a larger one
_MOST_BOUNDS = 6  # tried for each side of a trait. The one that is chosen is then moved to its exact place
_FEW_VALUES, _FEW_PHASES = 3, 9  # a list of so many numbers may stand for a trait that has only so many
# For a trait of any dim, where too many clauses compete for a bound to be worth finding exactly.
_DIM_BOUNDS = (-1, 0, 1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 256, 257)
_DIM_GROUPS = (2, 4, 8, 16, 32)
_MOST_NAMES = 16  # in a list; a longer one only repeats the failing cases

# Costs, in bits. Picking one of some thousand clauses takes ten, and those that kernels branch on most take fewer.
_LIKELY, _USUAL, _ROUNDABOUT = 6.0, 9.0, 11.0
_OF_ONE_DIM, _OF_ANY_DIM = 11.5, 12.5  # there are more of these, and a trait of the whole case is easier to read
_OF_THE_SAME_DIM = 6.0  # for each further clause under a quantifier
_MULTIPLE_IN_ANY_DIM = 3.0  # "not a multiple of 16" is nearly always "not 0" by another name
_RARELY_UNMET = 1.5  # few variations miss such a clause, so it is often an accident
_NUMBER, _NAME = 2.0, 0.7  # for each in a list
_PERMUTATION = 6.0  # in place of a name: there are so many that a list of them only repeats the failing cases
_ELEMENT_SIZE = 0.5  # in place of a number: more than the name of one dtype, and less than those of two
_OF_A_TERM = 0.7  # for each further name, attribute or item in a trait that is an expression
_OF_ONE_OP = 0.1  # for a summary of a list argument: a trait that other ops have too can show that they share the bug
_FOR_OUTPUT = 0.25  # where the input's trait says as much, it is the one that a reader chose
# Where two of these explain a failure equally well, the earlier is named.
_LIKELIEST = (
    *PARTS,
    *("earlier_steps", "empty", "rank", "element_bytes", "dtype_class", "dtype", "layout"),
    *("contiguous", "unit_inner_stride", "packing", "inputs", "outputs", "aliasing", "links", "dim", "keeps_rank"),
    *("offset_bits", "byte_offset_bits", "negative_strides", "dynamic", "elements", "width", "height", "row_bytes"),
    *("touches_last_dim", "negative_step", "negative_dim", "raw_arguments", "mode", "pad_mode", "index_count"),
    "first_touched_dim",
)
# Mostly other words for a plainer trait.
_ROUNDABOUT_ENDINGS = (
    *("_mod_4", "_mod_16", "_mod_32", "_alignment"),
    *("_texel", "lane_offset", "_block", "block_tail", "_across"),
)
# These do not come in groups.
_NO_MULTIPLES = (
    "element_bytes",
    "_bits",
    "rank",
    "dim",
    "dims",
    "depth",
    "_alignment",
    "_group",
    "from_last",
    "number",
)
# The first three tell whether a case could show a fault at all. The last names only one of several differences.
_NEVER = ("moves_nothing", "one_element", "plain_copy", "step_change")


def candidates(trait: str, own: set[Any], failed: set[Any], passed: set[Any]) -> Iterator[Clause]:
    """From the values that the trait has in the cases that must meet it, in failing cases and in passing ones."""
    if trait in _NEVER:
        return
    if trait == LINKS:  # a list of whole chains would say nothing of the next one
        runs = set.intersection(*(set(runs_in(links)) for links in own))
        yield from (Clause(contains=run) for run in sorted(runs, key=lambda run: (-len(run), run)))
        return
    are_numbers = all(type(value) is int for value in own | failed | passed)
    most = _MOST_NAMES if not are_numbers else _FEW_VALUES if len(failed | passed) <= _FEW_PHASES else 1
    for values in own, own | (failed - passed), own | failed:
        if len(values) <= most:
            yield Clause(tuple(sorted(values, key=lambda value: (str(type(value)), value))))
    if are_numbers:
        yield from _bounds(own, own | failed, passed)
    if are_numbers and (isinstance(trait, Named) or not trait.endswith(_NO_MULTIPLES)):
        yield from _multiples(own, max(own | failed | passed))


def dim_candidates(trait: str, values: set[Any]) -> Iterator[Clause]:
    """For a trait that has these values in the dims of all cases, the plainest first."""
    if any(type(value) is not int for value in values):
        for count in range(1, len(values)):
            yield from map(Clause, combinations(sorted(values), count))
        return
    for bound in (bound for bound in _DIM_BOUNDS if min(values) < bound <= max(values)):
        yield from (Clause(min=bound), Clause((bound - 1,)) if bound - 1 == min(values) else Clause(max=bound - 1))
    if not trait.endswith(_NO_MULTIPLES):
        for group in (group for group in _DIM_GROUPS if group <= max(values)):
            yield from (Clause(not_multiple_of=group), Clause(multiple_of=group))
        yield Clause(power_of_two=False)


def _bounds(own: set[int], failed: set[int], passed: set[int]) -> Iterator[Clause]:
    if passed:
        lows = sorted(value for value in failed if min(passed) < value <= min(own))
        highs = sorted(value for value in failed if max(own) <= value < max(passed))
        yield from (Clause(min=low) for low in _spread(lows))
        yield from (Clause(max=high) for high in _spread(highs))


def _multiples(own: set[int], largest: int) -> Iterator[Clause]:
    for group in (group for group in _GROUPS if group <= largest):
        remainders = {value % group == 0 for value in own}
        if remainders == {True}:
            yield Clause(multiple_of=group)
        elif remainders == {False}:
            yield Clause(not_multiple_of=group)
    for clause in Clause(power_of_two=True), Clause(power_of_two=False):
        if all(map(clause.holds, own)):
            yield clause


def _spread(values: list[int]) -> list[int]:
    """A few, with both ends."""
    if len(values) <= _MOST_BOUNDS:
        return values
    return [values[step * (len(values) - 1) // (_MOST_BOUNDS - 1)] for step in range(_MOST_BOUNDS)]


def cost_of_all(clauses: Clauses) -> float:
    """Of one clause, or of several under one quantifier."""
    return sum(cost_of(*pair) for pair in clauses) - (len(clauses) - 1) * (_OF_ANY_DIM - _OF_THE_SAME_DIM)


def cost_of(trait: str, clause: Clause) -> float:
    name = trait.removeprefix("output_")
    if isinstance(trait, Named):
        bits = _LIKELY + _OF_A_TERM * (len(re.findall(r"\w+", trait)) - 1)
        bits += _MULTIPLE_IN_ANY_DIM * bool(clause.multiple_of or clause.not_multiple_of)
    elif split_trait(trait)[0]:
        bits = _OF_ANY_DIM if quantifier_of(trait) else _OF_ONE_DIM
    elif name in _LIKELIEST:
        bits = _LIKELY + _LIKELIEST.index(name) / len(_LIKELIEST)
    else:
        bits = _ROUNDABOUT if name.endswith(_ROUNDABOUT_ENDINGS) else _USUAL
    bits += _FOR_OUTPUT * (name != trait) + _RARELY_UNMET * _is_rarely_unmet(clause)
    bits += _OF_ONE_OP * bool(OF_A_LIST.fullmatch(trait))
    bits += _MULTIPLE_IN_ANY_DIM * bool(quantifier_of(trait) and (clause.multiple_of or clause.not_multiple_of))
    numbers = sum(type(value) is int for value in clause.values)
    bits += numbers * (_ELEMENT_SIZE if name == "element_bytes" else _NUMBER)
    each_name = _PERMUTATION if name.endswith("permutation") else _NAME
    return bits + each_name * max(len(clause.values) - numbers - 1, 0)


def is_cautious(trait: str, clause: Clause) -> bool:
    """Whether it is unlikely to hold for some hundred failures by accident."""
    if quantifier_of(trait):
        return False
    return trait.endswith(("rank", "element_bytes")) or not _is_rarely_unmet(clause)


def _is_rarely_unmet(clause: Clause) -> bool:
    return (
        clause.max is not None or clause.power_of_two is False or (clause.not_multiple_of or 0) > _LARGEST_COMMON_GROUP
    )
