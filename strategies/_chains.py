"""The chains of the boundary stage: every pair of ops, the triples that optimisers rewrite, and near misses."""

from collections.abc import Iterator, Sequence
from math import prod

from tensor_conformance import ops
from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import Shape
from tensor_conformance._basics.sizes import Share
from tensor_conformance._model.case import Case
from tensor_conformance.ops._chain_drawing import Draft, Recipe, Recipes
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies._settings import Setting
from tensor_conformance.strategies._space import Space, without_bool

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
    wanted: dict[tuple[Recipe, int], dict[int, list[Setting]]] = {}
    for row in space.rows:
        by_rank: dict[int, list[Setting]] = {}
        for setting in (setting for setting in plain if setting.row is row):
            by_rank.setdefault(setting.rank, []).append(setting)
        if not by_rank:
            continue
        for recipe, draws in _with_draws(Recipes.of(row)):
            for draw in range(draws):
                wanted.setdefault((recipe, draw), by_rank)
    for (recipe, _), by_rank in choices.some(list(wanted.items()), len(wanted)):
        if case := _case_of(choices, space, recipe, by_rank):
            yield case


def _with_draws(recipes: Recipes) -> Iterator[tuple[Recipe, int]]:
    yield from _shared(recipes.pairs, _PAIR_DRAWS)
    yield from _shared(recipes.views, _TRIPLE_DRAWS)
    yield from _shared(recipes.undone, _NEAR_MISS_DRAWS)
    yield from _shared(recipes.around, _TRIPLE_DRAWS)
    yield from ((recipe, _REWRITTEN_DRAWS) for recipe in recipes.rewritten)


def _shared(recipes: Sequence[Recipe], draws: Share) -> list[tuple[Recipe, int]]:
    return [(recipe, draws.among(len(recipes))) for recipe in recipes]


def _case_of(choices: Choices, space: Space, recipe: Recipe, by_rank: dict[int, list[Setting]]) -> Case | None:
    """One in which every op does something, if there is one."""
    start, idle = choices.below(len(_RANKS)), None
    for attempt in range(start, start + _ATTEMPTS):
        rank = min(by_rank, key=lambda rank: abs(rank - _RANKS[attempt % len(_RANKS)]))
        setting = choices.pick(by_rank[rank])
        dtype, shape = choices.pick(without_bool(setting.dtypes)), _shape(choices, rank)
        draft = Draft(ops.Frame(shape, setting.row, TYPES[dtype].dtype, setting.output_ranks), len(recipe))
        draft.follow(choices, recipe)
        if drawn := draft.finished():
            call, is_busy = (ops.Chain(tuple(drawn[0])), [drawn[1]]), draft.is_busy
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
