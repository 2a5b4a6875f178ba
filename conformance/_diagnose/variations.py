"""The cases with which a diagnosis experiments."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest

from tensor_conformance._basics.choices import Choices, Fixed
from tensor_conformance._basics.expressions import Expression
from tensor_conformance._basics.sizes import SMALL
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.plainness import is_affordable
from tensor_conformance._diagnose.seen import names_of
from tensor_conformance._diagnose.single_changes import single_changes
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.programs import is_one_program
from tensor_conformance._model.properties import moves_nothing
from tensor_conformance._model.where import Where
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies._conditions import meeting
from tensor_conformance.strategies._edits import assign, or_none
from tensor_conformance.strategies._graphs import Alike
from tensor_conformance.strategies._invalid_cases import with_a_rule_broken
from tensor_conformance.strategies._neighbours.extents import exchanged, stretched
from tensor_conformance.strategies._neighbours.mutation import Mutator
from tensor_conformance.strategies._neighbours.twins import Edit, as_offered, edits_for, twin_of
from tensor_conformance.strategies._programs import in_step_with, series
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import DTYPE
from tensor_conformance.strategies._vast_views import Way, limits_for, vast_views, with_view, without_vast_views

# The cases of one round: those that meet the condition, those that miss one clause, and others.
_INSIDE, _NEAR_MISSES, _OUTSIDE = 70, 60, 30
_INSIDE_IF_COSTLY = 16
# Those that do not start from a failure:
_DRAWN, _DRAWN_AT_LAST, _AIMED_INSIDE, _AIMED_OUTSIDE = 80, 1000, 12, 3
_BUILT_A_ROUND = 400  # building a variation costs far less than running it
_RECENT = 30  # of the cases that meet the condition; going on from the latest ones lets the walk get far
_FRESH_ONE_IN, _TWIN_ONE_IN = 3, 4  # the other variations are the fuzzer's, which go further
_ONE_STEP_ONE_IN = 3  # of a sequence's; an edit of all its steps keeps what they have in common
_ANY_SIZE_ONE_IN = 4  # of fresh cases. The others are small, and so quick
_ROOM_TO_WALK, _GROWTH = 4096, 4  # a walk goes on from cases of so many elements, or so many times the smallest
_VALID_ONE_IN = 10
_SEEDS = 1 << 12


class Variations:
    """Of the smallest case or sequence of a bug. Only those that are `wanted` come out.

    Those that are drawn afresh, and not edited, are added to `drawn`.
    """

    def __init__(self, space: Space, smallest: Steps, is_wanted: Callable[[Steps], bool], drawn: set[Steps]) -> None:
        self._space, self._smallest, self._is_wanted, self._drawn = space, smallest, is_wanted, drawn
        self._same_kind = Space(space.rows, space.op, smallest[-1]._lead.layout.kind, space.admits)
        if isinstance(op := smallest[-1].op, Composite):
            self._space, self._same_kind = Alike(space, op), Alike(self._same_kind, op)
        self._choices, self._mutator = Fixed(smallest[-1]._digest), Mutator(space)
        self._edits: list[Edit] = [*edits_for(space, smallest[-1]), stretched, stretched, exchanged]
        self._room = max(_ROOM_TO_WALK, _GROWTH * elements_held(smallest[-1]))

    def one_change_each(self) -> Iterator[Steps]:
        """The likeliest causes first, since a slow backend gets through few."""
        if len(self._smallest) > 1:
            yield from filter(self._is_worth_running, [self._smallest[-1:], self._smallest[-1:] * 2])
        yield from filter(self._is_worth_running, self.neighbours())

    def neighbours(self) -> Iterator[Steps]:
        if len(self._smallest) > 1 and is_one_program(self._smallest):
            last = len(self._smallest) - 1
            changed = filter(None, single_changes(self._space, self._smallest[last]))
            followed = (in_step_with(self._smallest, last, case) for case in changed)
            yield from filter(None, map(self._admitted, chain([self._smallest[::-1]], followed)))
            return
        for variation in zip_longest(*(single_changes(self._space, case) for case in self._smallest)):
            steps = tuple(filter(None, map(self._as_offered, self._smallest, variation)))
            if len(steps) == len(self._smallest):
                yield steps

    def testing(self, when: Condition, starts: Sequence[Steps], *, has_stood: bool, is_costly: bool) -> Iterator[Steps]:
        """Cases that could refute the condition, from both sides. They differ from those so far in all else.

        Once it `has_stood` a round, far more are drawn afresh: a walk from the failures shares their accidents.
        Until then, where a failure `is_costly`, few are meant to fail, which leaves time to try the next condition.
        """
        inside = [self._smallest, *(steps for steps in starts if elements_held(steps[-1]) <= self._room)]
        to_fail = _INSIDE_IF_COSTLY if is_costly and not has_stood else _INSIDE
        wanted: Counter[tuple[Expression, ...] | None] = Counter({(): to_fail, None: _OUTSIDE * bool(when)})
        wanted.update({(clause,): _NEAR_MISSES // len(when.clauses) for clause in when.clauses})
        walk = (self._next(inside) for _ in range(_BUILT_A_ROUND))
        for variation in chain(self._from_afar(when, _DRAWN_AT_LAST if has_stood else _DRAWN), walk):
            if variation is None or not self._is_worth_running(variation):
                continue
            unmet = when.unmet(names_of(variation))
            if not unmet and elements_held(variation[-1]) <= self._room:
                inside.append(variation)
            side = unmet if unmet in wanted else None
            if wanted[side]:
                wanted[side] -= 1
                yield variation
            if not wanted.total():
                return

    def _from_afar(self, when: Condition, draws: int) -> Iterator[Steps | None]:
        """Cases that owe nothing to those so far: drawn afresh, and some edited to meet all clauses or all but one."""
        if len(self._smallest) > 1 and is_one_program(self._smallest):
            yield from self._other_programs(draws)
        if len(self._smallest) > 1 or self._smallest[-1]._is_past_32_bits:
            return
        for _ in range(draws):
            if (case := self._as_invalid(self._space.draw(self._choices))) and self._space.admits(case):
                self._drawn.add((case,))
                yield (case,)
        sides = [when] * _AIMED_INSIDE + [when.breaking(clause) for clause in when.clauses] * _AIMED_OUTSIDE
        yield from map(self._aimed_at, filter(None, sides))

    def _other_programs(self, draws: int) -> Iterator[Steps]:
        for _ in range(draws):
            if (case := self._space.draw(self._choices, SMALL)) and case._sizes and self._space.admits(case):
                sizes = series(case, self._space.admits)
                drawn = [tuple(self._choices.pick(sizes) for _ in self._smallest) for _ in sizes]
                self._drawn.update(drawn)
                yield from drawn

    def _aimed_at(self, side: Condition) -> Steps | None:
        case = self._as_invalid(self._space.draw(self._choices, SMALL))
        for row in self._space.rows:
            if case and row._keywords_admit(case):
                edited = or_none(case, partial(meeting, Where(side.text), row, case, self._choices))
                return (aimed,) if (aimed := self._as_offered(case, edited)) else None
        return None

    def _as_offered(self, case: Case, edited: Case | None) -> Case | None:
        offered = as_offered(self._choices, case, edited)
        return offered if offered and self._space.admits(offered) else None

    def _is_worth_running(self, variation: Steps) -> bool:
        last = self._smallest[-1]
        if moves_nothing(variation[-1]) and not moves_nothing(last):
            return False
        return all(is_affordable(last, case) for case in variation) and self._is_wanted(variation)

    def _next(self, inside: Sequence[Steps]) -> Steps | None:
        choices = self._choices
        start = choices.pick(inside[-_RECENT:] if choices.one_in(2) else inside)
        if start[-1]._is_past_32_bits and choices.one_in(2):  # other edits seldom move an offset to another limit
            return self._edited(start, _with_another_reach)
        if len(start) > 1 and choices.one_in(_ONE_STEP_ONE_IN):
            position = choices.below(len(start))
            edited = self._edited(start[position : position + 1], choices.pick(self._edits))
            return edited and (*start[:position], *edited, *start[position + 1 :])
        if len(start) > 1 and is_one_program(start):
            return self._of_one_program(start)
        if len(start) > 1 or start[-1]._is_past_32_bits or choices.one_in(_TWIN_ONE_IN):
            return self._edited(start, choices.pick(self._edits))
        case = self._fresh(start[0]) if choices.one_in(_FRESH_ONE_IN) else self._mutator.variation(choices, start[0])
        return (case,) if case else None

    def _of_one_program(self, steps: Steps) -> Steps | None:
        """With one step at other sizes, or with another program for all."""
        choices, position = self._choices, self._choices.below(len(steps))
        if choices.one_in(2):
            edited: Case | None = choices.pick(series(steps[position], self._space.admits))
        else:
            edited = twin_of(choices, self._space, steps[position], choices.pick(self._edits))
        return self._admitted(in_step_with(steps, position, edited)) if edited else None

    def _admitted(self, steps: Steps | None) -> Steps | None:
        return steps if steps and all(map(self._space.admits, steps)) else None

    def _fresh(self, like: Case) -> Case | None:
        """Half of them with the dtype and the kind of layout that are known to fail."""
        choices, size = self._choices, None if self._choices.one_in(_ANY_SIZE_ONE_IN) else SMALL
        if choices.one_in(2):
            case = self._space.draw(choices, size)
        else:
            case = self._same_kind.draw(choices, size)
            case = case and assign(case, {DTYPE: like._type.name})
        case = self._as_invalid(case)
        return case if case and self._space.admits(case) else None

    def _as_invalid(self, case: Case | None) -> Case | None:
        """Where the smallest case breaks a rule, most fresh ones break that one, and some another or none."""
        if not (breach := self._smallest[-1].broken) or self._choices.one_in(_VALID_ONE_IN):
            return case
        rule = None if self._choices.one_in(2) else breach.rule
        return with_a_rule_broken(self._choices, self._space, case, rule)

    def _edited(self, steps: Steps, edit: Edit) -> Steps | None:
        """The same edit, with the same choices, on every step."""
        seed = self._choices.below(_SEEDS)
        edited = tuple(filter(None, (twin_of(Fixed(seed), self._space, case, edit) for case in steps)))
        return edited if len(edited) == len(steps) else None


def _with_another_reach(choices: Choices, space: Space, case: Case) -> Case | None:
    """Any one tensor as a vast view, in any way."""
    near = without_vast_views(case)
    if near is None or near._is_past_32_bits:
        return None
    position = choices.below(len(near._tensors))
    limit = choices.pick(limits_for(near._type_of(near._tensors[position])))
    views = [view for way in Way for view in vast_views(near._tensors[position], way, limit)]
    return with_view(near, position, choices.pick(views))
