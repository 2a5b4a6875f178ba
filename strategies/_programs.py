"""What a compiler is told ahead: which inputs are constants, and which dims are symbols. And the sizes that follow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, product

from tensor_conformance._basics.choices import Choices, Fixed
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.supports import Supports
from tensor_conformance.strategies._edits import assign, at_sizes
from tensor_conformance.strategies._settings import CONSTANTS, SYMBOLS
from tensor_conformance.strategies._variables import Kind, of, symbol

_MOST_CONSTANT = 1 << 18  # elements. A constant is part of a model, which is copied many times over
_TRIED_DIMS = 4  # for each symbol
_SMALL = 1 << 12  # elements, up to which a case is run at many sizes, and may grow to a few times that
_GROWTH = 8
_NEARBY = 12  # sizes that are tried from each on, where a program takes only some


def told_ahead(choices: Choices, row: Supports, case: Case, what: str | None) -> Case:
    """With constants, or with symbols and sometimes both. As it is, where it cannot have them."""
    if what == CONSTANTS:
        return _with_constants(choices, case)
    if what != SYMBOLS:
        return case
    case = _with_a_symbol(choices, case)
    if choices.one_in(3):
        case = _with_a_symbol(choices, case)
    return _with_constants(choices, case) if row.constants and choices.one_in(3) else case


def _with_constants(choices: Choices, case: Case) -> Case:
    """All its inputs, as a compiler folds; just its indices, as most models have; or any."""
    able = [at for at, spec in enumerate(case.inputs) if spec.same_as is None and not spec.symbols]
    able = [at for at in able if case.inputs[at]._slots <= _MOST_CONSTANT and not case.inputs[at].layout.has_gaps]
    if not able:
        return case
    indices = [at for at in able if case._roles[at].is_listed]
    some = choices.some(able, choices.between(1, max(len(able) - 1, 1)))
    chosen = choices.pick([able, indices or some, some])
    return assign(case, {of(position, Kind.CONSTANT): True for position in chosen}) or case


def _with_a_symbol(choices: Choices, case: Case) -> Case:
    """Mostly in the first input, as a batch or a sequence is."""
    dims = [
        (at, dim) for at, spec in enumerate(case.inputs) for dim, n in enumerate(spec.symbolic_shape) if type(n) is int
    ]
    firsts = [(at, dim) for at, dim in dims if at == dims[0][0]]
    for _ in range(_TRIED_DIMS if dims else 0):
        position, dim = choices.pick(choices.pick([firsts, firsts, dims]))
        if (edited := assign(case, {symbol(dim, position): True})) and edited._sizes != case._sizes:
            return edited
    return case


def series(case: Case, admits: Callable[[Case], bool]) -> Steps:
    """The sizes at which its program runs, its own last. Just the case, if it has no symbols or no other size.

    They grow, shrink through 1 and 0, and grow past all before. Any of them may come first, since that is when a
    program specialises. Where there are several symbols, each goes through them out of step with the others.
    """
    if not case._sizes:
        return (case,)
    choices, room = Fixed(case._digest), _GROWTH * max(elements_held(case), _SMALL)
    wanted = [_sizes_from(choices, size, is_small=elements_held(case) <= _SMALL) for size in case._sizes.values()]

    def first_of(tries: Iterable[Sequence[int]]) -> Case | None:
        steps = (at_sizes(case, dict(zip(case._sizes, sizes, strict=True))) for sizes in tries)
        return next((step for step in steps if step and elements_held(step) <= room and admits(step)), None)

    steps = [first_of(_near(sizes)) for sizes in zip(*wanted, strict=True)]
    if {*steps} <= {None, case}:  # it may take only multiples of a large number
        steps = [first_of([[size * times // 2 for size in case._sizes.values()]]) for times in (1, 4)]
    return tuple(step for step, _ in groupby([*filter(None, steps), case]))


def _sizes_from(choices: Choices, size: int, *, is_small: bool) -> list[int]:
    if not is_small:
        return [choices.pick((1, 2, 3))]
    sizes = [size, size + 1, max(size // 2, 2), 1, 0, choices.pick((2 * size + 3, size + choices.near_edge()))]
    start = choices.pick((0, 0, 2, 3, 4))
    return sizes[start:] + sizes[:start]


def _near(sizes: Sequence[int]) -> Iterator[Sequence[int]]:
    """The nearest first, and none smaller."""
    ranges = [range(size, size + _NEARBY // len(sizes)) for size in sizes]
    return iter(sorted(product(*ranges), key=sum))


def in_step_with(steps: Steps, position: int, edited: Case) -> Steps | None:
    """One program's steps, of which one was edited. The others get its program, at the sizes that they had."""
    others = (edited if at == position else at_sizes(edited, step._sizes) for at, step in enumerate(steps))
    followed = tuple(filter(None, others))
    return followed if len(followed) == len(steps) else None
