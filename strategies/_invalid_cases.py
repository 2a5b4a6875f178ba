"""The invalid cases of a run, for the rows that state `refuses` or `bad_indices`."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.sizes import SMALL
from tensor_conformance._model.case import Case, Steps
from tensor_conformance.strategies._breaches import broken_by, ways_to_break
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._steering import small_cases, steered

_VALID_CASES = 40  # that the enumerated ones are made of: some rules can be broken only in a few
_TRIES = 6  # ways, for one case that is drawn


def taking_invalid_calls(space: Space) -> Space:
    """The part of it whose rows do."""
    rows = [row for row in space.rows if row._takes_invalid_calls]
    settings = [s for s in space.settings if s.row._takes_invalid_calls and not s.empty] if rows else []
    return space.narrowed_to(settings)


def enumerated(space: Space, each: int) -> Iterator[Case]:
    """So many of each sort of breach, in different valid cases, and the same for every seed."""
    space = taking_invalid_calls(space)
    if not space.settings:
        return
    choices, made = space.fixed_choices("breaches"), Counter[object]()
    for case in islice(small_cases(steered(space, "invalid"), "invalid"), _VALID_CASES):
        ways, sorts_here = ways_to_break(case), set[object]()
        for way in choices.some(ways, len(ways)):
            sort = way.sort, len(way.breach.changes) > 1
            if made[sort] < each and sort not in sorts_here and any(row._takes(way.breach) for row in space.rows):
                invalid = broken_by(case, way)
                if invalid and space.admits(invalid):
                    made[sort] += 1
                    sorts_here.add(sort)
                    yield invalid


def after_valid_calls(space: Space) -> Iterator[Steps]:
    """A kernel may check its arguments only where its cache misses. And a refusal must leave it working."""
    for valid, group in groupby(enumerated(space, 1), lambda case: case._valid):
        if space.admits(valid):
            yield valid, *(step for invalid in group for step in (invalid, valid))


def drawn(choices: Choices, space: Space, count: int) -> Iterator[Case]:
    """Up to so many."""
    space = taking_invalid_calls(space)
    if space.settings:
        space = steered(space, "drawn invalid")
        cases = (space.draw(choices, None if choices.one_in(4) else SMALL) for _ in range(count))
        yield from filter(None, (with_a_rule_broken(choices, space, case) for case in cases))


def with_a_rule_broken(choices: Choices, space: Space, case: Case | None, rule: str | None = None) -> Case | None:
    """This rule, or any."""
    if case is None:
        return None
    ways = [way for way in ways_to_break(case._valid) if rule in (None, way.breach.rule)]
    ways = [way for way in ways if any(row._takes(way.breach) for row in space.rows)]
    invalid = (broken_by(case._valid, way) for way in choices.some(ways, min(len(ways), _TRIES)))
    return next((case for case in invalid if case and space.admits(case)), None)
