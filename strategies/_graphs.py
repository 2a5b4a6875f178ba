"""The chains and graphs of the boundary stage: every ordered pair of ops, what optimisers rewrite, and near misses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property, partial
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.deadline import require_time
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import Shape, fields_of, with_extent
from tensor_conformance._basics.sizes import Share
from tensor_conformance._model.case import Case
from tensor_conformance._model.supports import Supports
from tensor_conformance.ops import Concat, Expand, Flip, Frame, Op, Pad, Permute, Reshape, Slice, Split, Take
from tensor_conformance.ops._arithmetic import ARITHMETIC, Arithmetic
from tensor_conformance.ops._base import Call
from tensor_conformance.ops._draft import Draft, Draw, Others, as_it_draws, does_something, joins, link_types
from tensor_conformance.ops._links import Composite
from tensor_conformance.ops._steered import calls_in_models
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._programs import told_ahead
from tensor_conformance.strategies._settings import PROGRAM, Setting, SourceSettings
from tensor_conformance.strategies._space import Space, without_bool
from tensor_conformance.strategies._variables import Kind, of

_ByRank = Mapping[int, Sequence[Setting]]

_VIEWS = (Permute, Reshape, Pad, Slice, Expand)  # which compilers fold into one index formula
# Most of an optimiser's rules are about these.
_OFTEN_FUSED: Sequence[type[Op]] = (*_VIEWS, Concat, Split, Take, *ARITHMETIC.values())
_REWRITTEN = ((Permute, Reshape, Permute), (Pad, Permute, Reshape), (Pad, Slice), (Expand, Reshape))

# How often each recipe is drawn. The first three are of graphs, and in each style.
_PAIR_DRAWS, _FUSED_PAIR_DRAWS = Share(200, least=1, most=8), Share(400, least=4, most=10)
_TWIN_DRAWS = Share(60, least=2, most=8)
_CHAINED_PAIR_DRAWS, _VIEW_PAIR_DRAWS = Share(600, least=2, most=16), Share(864, least=24, most=32)
_TRIPLE_DRAWS = Share(128, least=1, most=8)
_NEAR_MISS_DRAWS = Share(60, least=2, most=6)
_REWRITTEN_DRAWS = 24
_FOLDED_WEIGHT = 4  # among the styles of a fused pair: it is one style, where a kernel gets all the others
_GRAPHS_IN_FURTHER_LAYOUTS = 300  # what is fused seldom depends on the layouts at the ends

_EXTENTS = (2, 3, 4, 4, 5, 6, 1, 8)  # with ones to expand and squeeze, and factors to cut dims by
_LONG_EXTENTS = (33, 64, 67, 100, 130, 257, 515)  # from which on compilers tile, unroll and split a loop
_MOST_ELEMENTS = 1000
_USUAL_DTYPE = "float32"  # the only one for which some rules and fused kernels are written
_ROUNDS = 5  # through a style's ranks, until each op of the recipe has something to do
_ANY_OPS_ONE_IN = 5
_MOST_REFUSED = 6  # cases of one recipe, which `where` may refuse altogether
_FEW_DRAWS, _DRAWS_FOR_A_DISGUISE, _DRAWS_WITHOUT_MODELS = 4, 24, 2
_MODEL_SHAPE = (2, 8, 4, 4)


class Undo(NamedTuple):
    """Stands for the op that takes back the first one."""

    exactly: bool


class Wiring(Enum):
    LINE = auto()  # each node reads the one before it
    TAPPED = auto()  # and what lies between them is an output too, so that it cannot be fused away
    TWINNED = auto()  # a lookalike of the last node reads what that does


class Style(NamedTuple):
    """A sort of shapes and arguments that optimisers treat specially."""

    shape: Callable[[Choices, int], Shape]
    draw: Draw = as_it_draws  # of one node; the others are drawn as ever
    ranks: Sequence[int] = (4, 3, 5, 2, 4, 3, 1, 6)  # in turn
    is_busy: bool = True  # each node should do something
    is_folded: bool = False  # all its inputs are constants


class Recipe(NamedTuple):
    steps: tuple[type[Op] | Undo, ...]
    style: Style
    wiring: Wiring = Wiring.LINE
    others: Others = Others.NEW
    draws: tuple[Draw, ...] = ()  # of each step, in place of the style's


def enumerated(space: Space) -> Iterator[Case]:
    """In an order in which any first few are of every sort, since a slow compiler gets no further."""
    if not issubclass(kind := space.op_type, Composite):
        return iter(())
    choices = space.fixed_choices("chains")
    plain = [setting for setting in space.settings if not setting.raw and not setting.empty]
    wanted: dict[tuple[Any, ...], tuple[list[Recipe], _ByRank]] = {}
    for row in space.rows:
        if settings := [setting for setting in plain if setting.row is row]:
            by_rank = SourceSettings(settings).by_rank
            for group in _groups(choices, kind, row):
                wanted.setdefault((group[0].steps, len(group)), (group, by_rank))
    # Each group is spread evenly over the whole list.
    turns = [
        ((draw + number / len(wanted)) / len(group), recipe, by_rank)
        for number, (group, by_rank) in enumerate(choices.some(list(wanted.values()), len(wanted)))
        for draw, recipe in enumerate(choices.some(group, len(group)))
    ]
    turns.sort(key=lambda turn: turn[0])
    is_further = kind._branches and space.kind not in (None, *(row.layouts[0].kind for row in space.rows))
    made = (_case_of(choices._branch(), space, kind, recipe, by_rank) for _, recipe, by_rank in turns)
    return islice(filter(None, made), _GRAPHS_IN_FURTHER_LAYOUTS if is_further else None)


class Alike(Space):
    """Its draws mostly have the ops of one chain or graph, in their order. Few others could show that one's fault."""

    def __init__(self, space: Space, op: Composite) -> None:
        super().__init__(space.rows, space.op, space.kind, space.admits)
        self._op = op

    @cached_property
    def _by_rank(self) -> _ByRank:
        plain = [setting for setting in self.settings if not setting.raw and not setting.empty]
        return SourceSettings([setting for setting in plain if self._op.is_within(setting.row)]).by_rank

    def draw(self, choices: Choices, size: str | None = None) -> Case | None:
        if not self._by_rank or choices.one_in(_ANY_OPS_ONE_IN):
            return super().draw(choices, size)
        recipe = Recipe(
            tuple(map(type, self._op.ops)), choices.pick((*_FOR_FUSED_PAIRS, *[_PLAIN, _OF_MODELS, _FOLDED] * 2))
        )
        recipe = _with_branches(choices, recipe) if self._op._branches else recipe
        return _case_of(choices, self, type(self._op), recipe, self._by_rank)


def _groups(choices: Choices, kind: type[Composite], row: Supports) -> Iterator[list[Recipe]]:
    """The recipes for each list of ops."""

    def drawn(lists: Sequence[tuple[Any, ...]], draws: Share, styles: Sequence[Style]) -> Iterator[list[Recipe]]:
        for steps in lists:
            recipes = [Recipe(steps, style) for style in styles] * draws.among(len(lists))
            yield [_with_branches(choices, recipe) for recipe in recipes] if kind._branches else recipes

    declared, folded = link_types(kind, row), [_FOLDED] * row.constants
    pairs = [pair for pair in product(declared, repeat=2) if not set(pair) <= set(ARITHMETIC.values())]
    undone = list(product(declared, (Undo(exactly=True), Undo(exactly=False))))
    # Optimisers push a permute through its neighbours in the hope of meeting its inverse, and likewise a split.
    around = [(first, *steps) for first in (Permute, Split) if first in declared for steps in undone]
    yield from drawn(undone, _NEAR_MISS_DRAWS, [_PLAIN, _CUBE])
    yield from drawn(around, _TRIPLE_DRAWS, [_PLAIN] * (3 if kind._branches else 1))
    yield from drawn(list(product([op for op in _VIEWS if op in declared], repeat=3)), _TRIPLE_DRAWS, [_PLAIN])
    yield from ([Recipe(steps, _PLAIN)] * _REWRITTEN_DRAWS for steps in _REWRITTEN if set(steps) <= set(declared))
    if not kind._branches:
        yield from drawn(pairs, _CHAINED_PAIR_DRAWS, [_PLAIN])
        yield from drawn([pair for pair in pairs if set(pair) <= {*_VIEWS, Flip}], _VIEW_PAIR_DRAWS, [_PLAIN])
        return
    fused = [op for op in declared if op in _OFTEN_FUSED]
    fused_pairs = [pair for pair in pairs if set(pair) <= set(fused)]
    yield from drawn(fused_pairs, _FUSED_PAIR_DRAWS, [*_FOR_FUSED_PAIRS, *folded * _FOLDED_WEIGHT])
    for pair in fused_pairs:
        yield [Recipe(pair, _OF_MODELS, draws=draws) for draws in product(*map(_draws_as_in_models, pair))]
    yield from drawn([pair for pair in pairs if pair not in fused_pairs], _PAIR_DRAWS, [*_SPECIAL, *folded])
    # Two of arithmetic need a move beside them, and a move between two of them may be fused with either.
    sums = [op for op in declared if issubclass(op, Arithmetic)]
    moves = [op for op in fused if op not in sums] or [op for op in declared if op not in sums]
    triples = [*product(moves, sums, sums), *product(sums, moves, sums), *product(moves, sums, moves)]
    yield from drawn(triples, _TRIPLE_DRAWS, [_PLAIN, _ONES, _HIDDEN])
    # Two calls of one op on one value are not one call, however alike.
    twinned = [op for op in declared if op not in sums]
    draws = _TWIN_DRAWS.among(len(twinned))
    yield from ([Recipe((op,), style, Wiring.TWINNED) for style in (_PLAIN, _HIDDEN)] * draws for op in twinned)


def _with_branches(choices: Choices, recipe: Recipe) -> Recipe:
    has_join = any(not isinstance(step, Undo) and joins(step) for step in recipe.steps)
    others = choices.pick((Others.NEW, Others.NEW, *Others)) if has_join else Others.NEW
    return recipe._replace(wiring=Wiring.TAPPED if choices.one_in(5) else Wiring.LINE, others=others)


def _case_of(choices: Choices, space: Space, kind: type[Composite], recipe: Recipe, by_rank: _ByRank) -> Case | None:
    """One in which every op does something, if there is one."""
    require_time()
    style, idle, refused = recipe.style, None, 0
    start = choices.below(len(style.ranks))
    for attempt in range(start, start + _ROUNDS * len(style.ranks)):
        rank = min(by_rank, key=lambda rank: abs(rank - style.ranks[attempt % len(style.ranks)]))
        setting = choices.pick(by_rank[rank])
        is_usual = _USUAL_DTYPE in setting.dtypes and choices.one_in(2)
        dtype = _USUAL_DTYPE if is_usual else choices.pick(without_bool(setting.dtypes))
        draft = Draft(kind, Frame(style.shape(choices, rank), setting.row, TYPES[dtype].dtype, setting.output_ranks))
        call = _follow(choices, draft, recipe) and draft.finished(choices)
        is_busy = call and (not style.is_busy or draft.is_busy)
        if (
            call
            and (is_busy or not idle)
            and (case := space.place(choices, setting.source, call, setting.target, dtype))
        ):
            if is_busy and space.admits(case):
                return _as_a_program(choices, space, setting, case, is_folded=style.is_folded)
            idle, refused = idle or case, refused + bool(is_busy)
            if refused == _MOST_REFUSED:
                break
    return idle


def _as_a_program(choices: Choices, space: Space, setting: Setting, case: Case, *, is_folded: bool) -> Case:
    """Now and then with constants or symbols, where the row has them."""
    if is_folded:
        told = assign(case, {of(position, Kind.CONSTANT): True for position in range(len(case.inputs))}) or case
    else:
        program = space.draw_features(choices, setting, case._type.name).get(PROGRAM)
        told = told_ahead(choices, setting.row, case, program)
    return told if told is case or space.admits(told) else case


def _follow(choices: Choices, draft: Draft, recipe: Recipe) -> bool:
    style, count = recipe.style, len(recipe.steps)
    alone = None if style.is_busy else choices.below(count)  # the one node that need do nothing
    draws = recipe.draws or [style.draw if alone in (None, position) else as_it_draws for position in range(count)]
    for position, (step, draw) in enumerate(zip(recipe.steps, draws, strict=True)):
        is_last = position == count - 1
        draft.go_on_from(draft.latest, keep=bool(position) and recipe.wiring is Wiring.TAPPED)
        if isinstance(step, Undo):
            is_added = draft.add_undoing(choices, 0, exactly=step.exactly, is_last=is_last)
        else:
            is_added = draft.add(choices, step, recipe.others if position else Others.NEW, is_last=is_last, draw=draw)
        if not is_added:
            return False
    return recipe.wiring is not Wiring.TWINNED or draft.add_twin(choices, shares=True) is not None


# The styles.


def _any_shape(choices: Choices, rank: int) -> Shape:
    """Often with equal extents, where a wrong rewrite still gives the right shape."""
    extents = choices.some(_EXTENTS, choices.between(1, 2)) if choices.one_in(3) else _EXTENTS
    shape = [choices.pick(extents) for _ in range(rank)]
    while prod(shape) > _MOST_ELEMENTS:
        shape[shape.index(max(shape))] = 2
    return tuple(shape)


def _with_ones(choices: Choices, rank: int) -> Shape:
    ones = choices.some(range(rank), choices.between(1, max(rank - 1, 1))) if rank else []
    return tuple(1 if dim in ones else extent for dim, extent in enumerate(_any_shape(choices, rank)))


def _one_line(choices: Choices, rank: int) -> Shape:
    return with_extent((1,) * rank, choices.below(rank), choices.pick((1, 3, 4))) if rank else ()


def _with_a_long_dim(choices: Choices, rank: int) -> Shape:
    short = tuple(choices.pick((1, 2, 2, 3) if dim < 2 else (1, 1, 2)) for dim in range(rank))[::-1]
    return with_extent(short, choices.inner_dim(rank), choices.pick(_LONG_EXTENTS)) if rank else ()


def _cube(choices: Choices, rank: int) -> Shape:
    return (choices.pick((2, 3, 4) if rank < 4 else (2, 3)),) * rank


def _of_a_model(choices: Choices, rank: int) -> Shape:
    """A batch, channels, and a plane."""
    side = choices.between(2, 5)
    return (choices.pick((1, 1, 2)), choices.pick((3, 4, 8, 16)), side, choices.pick((side, 3, 4)), *[2] * rank)[:rank]


def _least(choices: Choices, op_type: type[Op], frame: Frame) -> Call | None:
    """With one index where it has a tensor of them, and otherwise with the fewest results of a few draws."""
    calls = list(filter(None, (op_type.draw(choices, frame) for _ in range(_FEW_DRAWS))))
    for op, shapes in calls[:1]:
        roles = op._roles(len(shapes), 1)
        single = [
            (1,) * choices.pick((0, 1, len(own))) if role.is_listed else own
            for own, role in zip(shapes, roles, strict=False)
        ]
        if single != shapes and _size_of_result(op, single) < _MOST_ELEMENTS**2:
            return op, single
    return min(calls, key=lambda call: _size_of_result(*call), default=None)


def _most(choices: Choices, op_type: type[Op], frame: Frame) -> Call | None:
    """Of a few draws, the move that leaves the most, so that a long dim reaches the next node."""
    calls = filter(None, (op_type.draw(choices, frame) for _ in range(1 if op_type._computes else _FEW_DRAWS)))
    return max(calls, key=lambda call: min(_size_of_result(*call), prod(frame.shape)), default=None)


def _size_of_result(op: Op, shapes: Sequence[Shape]) -> int:
    with suppress(ValueError):
        first = op.output_shapes(shapes)[0]
        return prod(first) + len(first)
    return _MOST_ELEMENTS**2


def _idle(choices: Choices, op_type: type[Op], frame: Frame) -> Call | None:
    """With arguments under which it does nothing, if it has any. An optimiser then takes it out."""
    call = op_type.draw(choices, frame)
    if call is None or not op_type.takes_any_arguments or op_type._names_its_operands:
        return call
    op, shape, rank = call[0], frame.shape, frame.rank

    def neutral(value: Any) -> list[Any]:
        if isinstance(value, tuple):
            lists = [(0,) * len(value), shape, tuple(range(rank)), (1,) * rank, *zip(shape, strict=True), ()]
            return list(dict.fromkeys([*lists, value]))
        return [value, 0, 1] if type(value) is int else [value]

    fields = fields_of(op)
    for values in islice(product(*map(neutral, fields.values())), _MOST_ELEMENTS if 1 in op.input_counts else 0):
        with suppress(ValueError, LookupError):
            idle = op._assigned(dict(zip(fields, values, strict=True)))
            if not does_something(idle, [shape]):
                return idle, [shape]
    return call


def _in_disguise(choices: Choices, op_type: type[Op], frame: Frame) -> Call | None:
    """Of a few draws, one that moves elements and yet keeps the shape."""
    calls = filter(None, (op_type.draw(choices, frame) for _ in range(_DRAWS_FOR_A_DISGUISE)))
    call = None
    for call in calls:
        if call[1][1:] or (call[0].output_shapes(call[1]) == call[1] and does_something(*call)):
            break
    return call


def _draws_as_in_models(op_type: type[Op]) -> list[Draw]:
    """One for each call that models make, or a few of any kind if it lists none."""

    def draw(number: int, choices: Choices, op_type: type[Op], frame: Frame) -> Call | None:
        calls = list(calls_in_models(op_type, frame.shape)) if frame.rank > 1 else []
        call = calls[number % len(calls)] if calls else None
        return call if call and (not frame.row or call[0].is_within(frame.row)) else op_type.draw(choices, frame)

    count = len(list(calls_in_models(op_type, _MODEL_SHAPE)))
    return [partial(draw, number) for number in range(count or _DRAWS_WITHOUT_MODELS)]


_PLAIN, _ONES = Style(_any_shape), Style(_with_ones, is_busy=False)
_SCALARS = Style(_one_line, _least, ranks=(0, 1, 0, 1, 2, 4), is_busy=False)
_ONE_INDEX = Style(_any_shape, _least, ranks=(4, 3, 4, 2, 5))
_IDLE = Style(_any_shape, _idle, is_busy=False)
_LONG = Style(_with_a_long_dim, _most, ranks=(2, 3, 4, 1, 4))
_CUBE = Style(_cube, ranks=(3, 2, 4))  # no shape gives a wrong rewrite away
_HIDDEN = Style(_cube, _in_disguise, ranks=(2, 3, 1, 4, 2, 3))  # nor that a node does anything
_OF_MODELS = Style(_of_a_model, ranks=(4,))
_FOLDED = Style(_any_shape, is_folded=True)  # a folder has its own code for each op, and for what passes between two
_SPECIAL = _ONES, _SCALARS, _ONE_INDEX, _IDLE, _LONG
_FOR_FUSED_PAIRS = *_SPECIAL, _ONE_INDEX, _LONG, *[_PLAIN] * 2, *[_HIDDEN] * 5
