"""The chains of the boundary stage: every pair of ops, the triples that optimisers rewrite, and near misses."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from tensor_conformance import ops
from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import Shape
from tensor_conformance._model.case import Case
from tensor_conformance._model.supports import Supports
from tensor_conformance.ops._base import with_values
from tensor_conformance.ops._chain_drawing import Draft, linkable
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies._settings import Setting
from tensor_conformance.strategies._share import Share
from tensor_conformance.strategies._space import Space, without_bool


class _Undo(NamedTuple):
    """Stands for the op that takes back a chain's first one."""

    exactly: bool


_Recipe = tuple[type[ops.Op] | _Undo, ...]

_VIEWS = (ops.Permute, ops.Reshape, ops.Pad, ops.Slice, ops.Expand)  # which compilers fold into one index formula
_REWRITTEN: tuple[_Recipe, ...] = (
    (ops.Permute, ops.Reshape, ops.Permute),
    (ops.Pad, ops.Permute, ops.Reshape),
    (ops.Pad, ops.Slice),
    (ops.Expand, ops.Reshape),
)
# How often each recipe is drawn.
_PAIR_DRAWS = Share(600, least=2, most=16)
_TRIPLE_DRAWS = Share(128, least=1, most=8)
_NEAR_MISS_DRAWS = Share(120, least=4, most=12)
_REWRITTEN_DRAWS = 24
_RANKS = (4, 3, 5, 2, 4, 3, 1, 6)  # in turn, until each op of the recipe has something to do
_ATTEMPTS = 5 * len(_RANKS)
_EXTENTS = (2, 3, 4, 4, 5, 6, 1, 8)  # with ones to expand and squeeze, and factors to cut dims by
_MOST_ELEMENTS = 1000


def enumerated(space: Space) -> Iterator[Case]:
    """In a mixed order, so that the first few are of every sort."""
    if not issubclass(space.op_type, Composite):
        return
    choices = space.fixed_choices("chains")
    plain = [setting for setting in space.settings if not setting.raw and not setting.empty]
    wanted: dict[tuple[_Recipe, int], dict[int, list[Setting]]] = {}
    for row in space.rows:
        by_rank: dict[int, list[Setting]] = {}
        for setting in (setting for setting in plain if setting.row is row):
            by_rank.setdefault(setting.rank, []).append(setting)
        for number, (recipe, draws) in enumerate(_recipes(row) if by_rank else ()):
            for draw in range(space.has_turn(number) if space.takes_turns else draws):
                wanted.setdefault((recipe, draw), by_rank)
    for (recipe, _), by_rank in choices.some(list(wanted.items()), len(wanted)):
        if case := _case_of(choices, space, recipe, by_rank):
            yield case


def _recipes(row: Supports) -> Iterator[tuple[_Recipe, int]]:
    """Each with its number of draws."""
    declared = linkable(row)
    undone: list[_Recipe] = [(op, _Undo(exactly)) for op in declared for exactly in (True, False)]
    # Optimisers push a permute through its neighbours, in the hope of meeting its inverse.
    around: list[_Recipe] = [(ops.Permute, op, _Undo(exactly)) for op in declared for exactly in (True, False)]
    yield from _shared(list(product(declared, repeat=2)), _PAIR_DRAWS)
    yield from _shared(list(product([op for op in _VIEWS if op in declared], repeat=3)), _TRIPLE_DRAWS)
    yield from _shared(undone, _NEAR_MISS_DRAWS)
    yield from _shared(around if ops.Permute in declared else [], _TRIPLE_DRAWS)
    yield from ((recipe, _REWRITTEN_DRAWS) for recipe in _REWRITTEN if set(recipe) <= set(declared))


def _shared(recipes: Sequence[_Recipe], draws: Share) -> list[tuple[_Recipe, int]]:
    return [(recipe, draws.among(len(recipes))) for recipe in recipes]


def _case_of(choices: Choices, space: Space, recipe: _Recipe, by_rank: dict[int, list[Setting]]) -> Case | None:
    """One in which every op does something, if there is one."""
    start, idle = choices.below(len(_RANKS)), None
    for attempt in range(start, start + _ATTEMPTS):
        rank = min(by_rank, key=lambda rank: abs(rank - _RANKS[attempt % len(_RANKS)]))
        setting = choices.pick(by_rank[rank])
        dtype, shape = choices.pick(without_bool(setting.dtypes)), _shape(choices, rank)
        draft = Draft(ops.Frame(shape, setting.row, TYPES[dtype].dtype, setting.output_ranks), len(recipe))
        for step in recipe:
            before = len(draft.links)
            if isinstance(step, _Undo):
                draft.add_undoing(choices, 0, exactly=step.exactly)
            else:
                draft.add(choices, step)
            if len(draft.links) == before:
                break
        if call := ops.Chain._of(draft.finished()):
            is_busy = all(map(_does_something, draft.links, draft.shapes))
            case = space.place(choices, setting.source, call, setting.target, dtype) if is_busy or not idle else None
            if is_busy and case and space.admits(case):
                return case
            idle = idle or case
    return idle


def _shape(choices: Choices, rank: int) -> Shape:
    """Often with equal extents, where a wrong rewrite still gives the right shape."""
    extents = choices.some(_EXTENTS, choices.between(1, 2)) if choices.one_in(3) else _EXTENTS
    shape = [choices.pick(extents) for _ in range(rank)]
    while prod(shape) > _MOST_ELEMENTS:
        shape[shape.index(max(shape))] = 2
    return tuple(shape)


def _does_something(op: ops.Op, shape: Shape) -> bool:
    if isinstance(op, (ops.Clone, ops.Convert)) or op.output_shapes([shape]) != [shape]:
        return True
    numbers = np.arange(prod(shape)).reshape(shape)
    return bool((with_values(op, lambda _: 0).reference([numbers])[0] != numbers).any())
