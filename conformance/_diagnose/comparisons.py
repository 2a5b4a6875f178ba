"""The simple clauses: one term beside a number, a value or another term. Each has its cases and its cost."""

import operator
import re
from collections.abc import Callable, Iterator
from itertools import product
from math import log2
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._diagnose.measuring import FACT, LABEL, NUMBER, Measures, Table

RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_BETWEEN_TWO: dict[str, Callable[[Any, Any], Any]] = {
    **{f"{{}} {relation} {{}}": RELATIONS[relation] for relation in ("==", "!=", ">", ">=")},
    "{} % {} == 0": lambda a, b: (b != 0) & (a % (b + (b == 0)) == 0),
    "{} % {} != 0": lambda a, b: (b != 0) & (a % (b + (b == 0)) != 0),
}
_EQUALITIES, _ORDERS = ("==", "!="), (">", ">=", "<", "<=")
_GROUPS = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 3)  # that kernels work in; 3 for colour channels
_GROUPS_WITH_PHASES = (4, 8, 16, 32, 64)  # a tail may go wrong at only some of their remainders
_LARGEST_COMMON_GROUP = 32
_USUAL_BOUNDS = (-1, 0, 1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 1024)
_MOST_COMPARED, _SAMPLE = 160, 96  # terms, of which every two are tried; on so many failures, and so many passes
_MOST_PAIRS = 12  # that are handed on from such a trial
_MOST_LISTED, _FEW_VALUES = 4, 8  # a clause may list so many values, and so many numbers of a term that has few
# Ranks, dims and the like, which do not come in groups.
_COUNTS = re.compile(
    r"(\w+\.)?(itemsize|alignment|\w*rank|\w*dims?\d?)"  # such a name by itself
    r"|.* % (\w+\.)?rank"  # a dim, counted from the first
    r"|(?!prod).*(touched|perm|blocks|\.rank -).*"  # what is made of dims
    r"|sum\(n .*"  # how many are long
)

# Costs, in bits, beside that of the term. `== 0` is said before `<= 0`, and `> 1` before `!= 1`.
_OF_A_RELATION = {"==": 1.5, "!=": 2.0, **dict.fromkeys(_ORDERS, 1.75)}
_OF_A_FACT, _OF_A_REMAINDER, _OF_A_PHASE, _OF_A_LISTED_VALUE, _OF_AN_ENTRY = 1.0, 3.0, 7.0, 1.5, 0.7
_OF_A_STRANGE_PAIR = 3.0  # two terms that kernels are not known to compare
RARELY_UNMET = 2.0  # few cases miss such a clause, so it is often an accident


class Clause(NamedTuple):
    text: str
    bits: float
    members: Array  # whether each case meets it
    length: int = 1
    relation: str = ""  # what it says of its term
    is_unlike_pair: bool = False  # it is an `or` of two things that have nothing in common


class Comparisons:
    """`failing` and `anchors` mark columns of the table."""

    def __init__(self, measures: Measures, table: Table, failing: Array, anchors: Array) -> None:
        self._measures, self._failing, self._anchors = measures, failing, anchors
        self._values, self._is_defined, self._is_none = table.values, table.is_defined, table.is_none
        self._texts, self._costs = measures.texts, list(measures.terms.costs.values())
        self._sorts = {term: sort for term, sort in enumerate(measures.sorts) if sort and term not in measures.mistaken}

    def __iter__(self) -> Iterator[Clause]:
        of_a_sort = {FACT: self._of_a_fact, NUMBER: self._of_a_number, LABEL: self._of_a_label}
        for term in self._distinct_terms():
            yield from of_a_sort[self._sorts[term]](term)
        usable = {self._texts[term]: term for term in self._sorts}
        for first, second in self._measures.terms.pairs:
            if first in usable and second in usable:
                yield from self._of_a_pair(usable[first], usable[second])

    def against(self, passes: Array) -> Iterator[Clause]:
        """Between any two numbers: some that a sample of the failures meets, and few of these passes."""
        terms = [term for term in self._distinct_terms() if self._sorts[term] is NUMBER][:_MOST_COMPARED]
        costs = np.array([self._costs[term] for term in terms])

        def between_all(form: str, cases: Array) -> Array:
            columns = np.flatnonzero(cases)
            sample = np.ix_(np.array(terms), columns[:: len(columns) // _SAMPLE + 1])
            values, is_defined = self._values[sample], self._is_defined[sample]
            holds: Array = _BETWEEN_TWO[form](values[:, None], values) & is_defined[:, None] & is_defined
            return holds

        for form, relation in _BETWEEN_TWO.items() if terms else ():
            gains = between_all(form, self._failing).all(axis=2) * (~between_all(form, passes)).sum(axis=2)
            for first, second in best_pairs(gains, costs):
                both = [terms[first], terms[second]]
                members = relation(*self._values[both]) & self._is_defined[both].all(axis=0)
                bits = costs[first] + costs[second] + _OF_A_STRANGE_PAIR + _OF_A_REMAINDER * ("%" in form)
                text = form.format(*(_as_an_operand(self._texts[term], form) for term in both))
                if not self._is_none[both].any():  # `None != 1` holds, and is no comparison of numbers
                    yield Clause(text, bits, members)

    def _distinct_terms(self) -> list[int]:
        """Those that vary. Of several that have had the same values, the cheapest."""
        cheapest: dict[object, int] = {}
        for term in sorted(self._sorts, key=self._costs.__getitem__):
            text, values = self._texts[term], self._values[term]
            if text in self._measures.terms.alone and (values != values[:1]).any():
                cheapest.setdefault((self._sorts[term], bool(_COUNTS.fullmatch(text)), values.tobytes()), term)
        return list(cheapest.values())

    def _clause(self, term: int, relation: str, bits: float, members: Array) -> Clause:
        members = members & self._is_defined[term]
        if relation.startswith(("!=", "not in")):
            members |= self._is_none[term]
        return Clause(f"{self._texts[term]} {relation}", self._costs[term] + bits, members, 1, relation)

    def _beside(self, term: int, relation: str, value: int, extra: float = 0) -> Clause:
        bits = _OF_A_RELATION[relation] + self._cost_of(term, value) + extra
        members = RELATIONS[relation](self._values[term], value)
        return self._clause(term, f"{relation} {self._spelled(term, value)}", bits, members)

    def _spelled(self, term: int, value: int) -> str:
        if self._sorts[term] is LABEL:
            return repr(self._measures.labels[value])
        is_vast_power = value >= 1 << 20 and value.bit_count() == 1
        return f"2**{value.bit_length() - 1}" if is_vast_power else str(value)

    def _cost_of(self, term: int, value: int) -> float:
        if self._sorts[term] is NUMBER:
            return _number_cost(value)
        label = self._measures.labels[value]
        return 1 + _OF_AN_ENTRY * len(label) if isinstance(label, tuple) else 1

    def _of_a_fact(self, term: int) -> Iterator[Clause]:
        text, is_so, bits = self._texts[term], self._values[term] == 1, self._costs[term] + _OF_A_FACT
        attribute = text.rpartition(".")[2]
        yield Clause(text, bits, is_so, 1, attribute)
        if " " not in text:
            yield Clause(f"not {text}", bits, ~is_so, 1, f"not {attribute}")
        for relation, opposite in (" == ", " != "), (" is ", " is not "), (" in ", " not in "):
            if relation in text:
                yield Clause(text.replace(relation, opposite, 1), bits, ~is_so & self._is_defined[term])
                return

    def _of_a_label(self, term: int) -> Iterator[Clause]:
        """There are so many tuples, but for permutations, that a list of some only repeats the failing cases."""
        return (clause for clause in self._of_values(term) if "in ((" not in clause.relation or "perm" in clause.text)

    def _of_values(self, term: int) -> Iterator[Clause]:
        values, is_defined = self._values[term], self._is_defined[term]
        every, failed, own = (
            np.unique(values[is_defined & of]).tolist() for of in (True, self._failing, self._anchors)
        )
        for value, relation in product(every if len(every) <= 2 * _FEW_VALUES else own[:_FEW_VALUES], _EQUALITIES):
            yield self._beside(term, relation, value)
        for relation, listed in ("in", failed), ("not in", sorted(set(every) - set(failed))):
            if 1 < len(listed) <= _MOST_LISTED:
                text = f"{relation} ({', '.join(self._spelled(term, value) for value in listed)})"
                bits = _OF_A_RELATION["=="] + sum(_OF_A_LISTED_VALUE + self._cost_of(term, value) for value in listed)
                yield self._clause(term, text, bits, np.isin(values, listed, invert=relation != "in"))

    def _of_a_number(self, term: int) -> Iterator[Clause]:
        values, is_defined = self._values[term], self._is_defined[term]
        every, failed = np.unique(values[is_defined]), values[is_defined & self._failing]
        if not failed.size:
            return
        if every.size <= _FEW_VALUES or failed.min() == failed.max():
            yield from self._of_values(term)
        else:
            yield from (self._beside(term, relation, value) for value, relation in product((0, 1), _EQUALITIES))
        for relation, bound in sorted(_bounds(every, failed)):
            yield self._beside(term, relation, bound, RARELY_UNMET if "<" in relation and bound > _FEW_VALUES else 0)
        if not _COUNTS.fullmatch(self._texts[term]):
            yield from self._of_remainders(term, failed, int(np.abs(every).max()))

    def _of_remainders(self, term: int, failed: Array, largest: int) -> Iterator[Clause]:
        values = self._values[term]
        for group in (group for group in _GROUPS if group <= largest):
            remainders = values & (group - 1) if group.bit_count() == 1 else values % group  # the first is far quicker
            bits, rarity = _OF_A_REMAINDER + _number_cost(group), RARELY_UNMET if group > _LARGEST_COMMON_GROUP else 0
            yield self._clause(term, f"% {group} == 0", bits, remainders == 0)
            yield self._clause(term, f"% {group} != 0", bits + rarity, remainders != 0)
            for relation, phase in _phases(group, failed):
                members = RELATIONS[relation](remainders, phase)
                yield self._clause(term, f"% {group} {relation} {phase}", _OF_A_PHASE, members)
        is_power, text = (values > 0) & (values & (values - 1) == 0), f"is_power_of_two({self._texts[term]})"
        yield Clause(text, self._costs[term] + _OF_A_PHASE, is_power)
        yield Clause(f"not {text}", self._costs[term] + _OF_A_PHASE, ~is_power)

    def _of_a_pair(self, first: int, second: int) -> Iterator[Clause]:
        if self._sorts[first] is not self._sorts[second]:
            return
        both = [first, second]
        are_defined = self._is_defined[both].all(axis=0)
        are_known = (self._is_defined[both] | self._is_none[both]).all(axis=0)
        cheaper, dearer = sorted(self._costs[term] for term in both)
        for relation in RELATIONS if self._sorts[first] is NUMBER else _EQUALITIES:
            members = RELATIONS[relation](*self._values[both]) & (are_defined if relation in _ORDERS else are_known)
            text = f"{self._texts[first]} {relation} {self._texts[second]}"
            yield Clause(text, dearer + cheaper / 2 + _OF_A_RELATION[relation], members, 1, relation)


def best_pairs(gains: Array, costs: Array) -> list[tuple[int, int]]:
    """Rows and columns of a square table of the passes that each pair rules out. A pass is worth about a bit."""
    worth = np.where(gains > 0, gains - np.add.outer(costs, costs), -np.inf)
    np.fill_diagonal(worth, -np.inf)
    best = np.argsort(-worth, axis=None, kind="stable")[:_MOST_PAIRS]
    return [divmod(flat, len(costs)) for flat in best.tolist() if worth.flat[flat] > -np.inf]


def _as_an_operand(term: str, form: str) -> str:
    return f"({term})" if "%" in form and " " in term else term


def _number_cost(number: int) -> float:
    """Round ones are the likely ones."""
    if number in (0, 1):
        return 0
    odd_part = abs(number) // (number & -number)
    return 0.5 + 0.1 * log2(abs(number)) + 1.5 * log2(odd_part)


def _bounds(every: Array, failed: Array) -> set[tuple[str, int]]:
    """The usual ones, and the roundest in the gap on each side of the failures. `every` is in order."""
    bounds = set(product(_ORDERS, (bound for bound in _USUAL_BOUNDS if every[0] <= bound <= every[-1])))
    least, most = int(failed.min()), int(failed.max())
    for below in every[every < least][-1:].tolist():
        bounds |= {(">", _roundest(below, least - 1)), (">=", _roundest(below + 1, least))}
    for above in every[every > most][:1].tolist():
        bounds |= {("<", _roundest(most + 1, above)), ("<=", _roundest(most, above - 1))}
    return bounds


def _phases(group: int, failed: Array) -> Iterator[tuple[str, int]]:
    """What the remainders of the failures share, beyond being 0 or not."""
    if group not in _GROUPS_WITH_PHASES:
        return
    least, most = int((failed % group).min()), int((failed % group).max())
    if 0 < least == most:
        yield "==", least
    if 1 < least < most:
        yield ">", least - 1
    if least < most < group - 1:
        yield "<=", most


def _roundest(low: int, high: int) -> int:
    """Of the numbers from one to the other."""
    if low <= 0 <= high:
        return 0
    if high < 0:
        return -_roundest(-high, -low)
    step = 1 << ((low - 1) ^ high).bit_length() - 1
    return high // step * step
