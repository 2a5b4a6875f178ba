"""Closes the gap between the last case that passes and the first that fails, for each bound of a condition."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.logbook import Failed
from tensor_conformance._diagnose.plainness import capping
from tensor_conformance._diagnose.quantifiers import quantifier_of
from tensor_conformance._diagnose.traits import CaseTraits, all_traits
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.properties import writes_something
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._variables import Variable, value_of

_MOST_PROBES = 24  # halvings of one gap: enough for any size that can be run
_STARTS = 3  # failing cases to build probes from, those nearest to the bound
_MOST_ARGUMENTS = 12
_PROBE_STEP = 16  # by which a number is changed to see how a trait follows it; a multiple keeps its phase
_ROOM, _GROWTH = 1 << 18, 2  # a probe may have so many elements, or so many times those of its start


def bisect(
    when: Condition,
    failures: Sequence[Failed],
    passes: Sequence[CaseTraits],
    is_possible: Callable[[Case], bool],
    fails: Callable[[Case], bool | None],
) -> None:
    """`fails` runs a case, and gives None where that tells nothing."""
    for trait, clause in when.clauses.items():
        if quantifier_of(trait):
            continue
        rest = Condition({**when.clauses, trait: replace(clause, min=None, max=None)})
        passing = [int(traits[trait]) for traits in passes if rest.holds(traits)] if clause.limits else []
        for bound, side in (clause.min, -1), (clause.max, 1):
            beyond = [value for value in passing if bound is not None and (value - bound) * side > 0]
            if bound is not None and beyond:
                nearest = sorted(failures, key=lambda failed: abs(int(failed.traits[trait]) - bound))[:_STARTS]
                gap = _Gap(trait, rest, bound, min(beyond, key=lambda value: value * side))
                gap.close([failed.steps[-1] for failed in nearest], is_possible, fails)


class _Gap:
    def __init__(self, trait: str, rest: Condition, failing: int, passing: int) -> None:
        self._trait, self._rest, self._failing, self._passing = trait, rest, failing, passing

    def close(
        self, starts: list[Case], is_possible: Callable[[Case], bool], fails: Callable[[Case], bool | None]
    ) -> None:
        # With its other extents at 1, a product can take every value.
        starts = [*starts, *filter(None, (capping(most)(start) for start in starts[:1] for most in (1, 2)))]
        room = max(_ROOM, _GROWTH * elements_held(starts[0]))
        for _ in range(_MOST_PROBES):
            middle = (self._failing + self._passing) // 2
            if middle in (self._failing, self._passing):
                return
            probes = (
                probe for start in starts for number in _numbers(start) for probe in self._aimed(start, number, middle)
            )
            probe = next(
                (p for p in probes if elements_held(p) <= room and self._is_within(p) and is_possible(p)), None
            )
            failed = probe and fails(probe)
            if probe is None or failed is None:
                return
            if failed:
                self._failing = self._value(probe)
            else:
                self._passing = self._value(probe)

    def _value(self, case: Case) -> int:
        return int(all_traits((case,)).get(self._trait, 0))

    def _is_within(self, case: Case) -> bool:
        low, high = sorted((self._failing, self._passing))
        return low < self._value(case) < high and self._rest.holds(all_traits((case,))) and writes_something(case)

    def _aimed(self, start: Case, variable: Variable, target: int) -> Iterator[Case]:
        """Most traits are proportional to any one number of a case, so two cases show how to reach the target."""
        number = value_of(start, variable)
        there = assign(start, {variable: number + _PROBE_STEP})
        if there and (change := self._value(there) - self._value(start)):
            aim = number + (target - self._value(start)) * _PROBE_STEP // change
            yield from filter(None, (assign(start, {variable: near}) for near in (aim, aim + 1) if near >= 0))


def _numbers(case: Case) -> list[Variable]:
    arguments = variables.integer_arguments(case.op)[-_MOST_ARGUMENTS:]
    return [*reversed(variables.extents(case)), *arguments, *variables.strides(case)]
