"""The edits that shrinking tries on a chain: fewer links first, and then what it tries on any op, link by link."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from tensor_conformance._basics.fields import Shape
from tensor_conformance._diagnose.plainness import Edit, applied
from tensor_conformance._model.case import Case
from tensor_conformance.ops import Clone, Op
from tensor_conformance.strategies import _links as links
from tensor_conformance.strategies._edits import assign, with_dims, with_op
from tensor_conformance.strategies._variables import argument, shaped

_WAYS = 4  # in which the later links may follow an edit of an earlier one


def fewer_links(chain: Case) -> Iterator[Edit]:
    """With each run of links left out. The rest run on the chain's input, or on what the first of them had."""
    cases = links.as_cases(chain)
    for length in reversed(range(1, len(cases) - 1)):
        for start in range(len(cases) - length + 1):
            kept = cases[:start] + cases[start + length :]
            for first in dict.fromkeys([kept[0], cases[0]]):
                yield from _continued([], first, first._shapes[0], kept)


def edits_of_links(chain: Case, reductions: Callable[[Case], Iterator[Edit]]) -> Iterator[Edit]:
    cases = links.as_cases(chain)
    for position, case in enumerate(cases):
        as_clone: Edit = partial(with_op, op=Clone())
        for edited in filter(None, (applied(edit, case) for edit in (as_clone, *reductions(case)))):
            if position == 0 or (edited._shapes, edited.dtype) == (case._shapes, case.dtype):
                done = [*cases[:position], edited]
                yield from _continued(done, done[0], edited.outputs[0].shape, cases[position + 1 :])


def _continued(done: Sequence[Case], first: Case, shape: Shape, rest: Sequence[Case]) -> Iterator[Edit]:
    for following in islice(_following(shape, rest), _WAYS):
        yield partial(links.with_links, links=[*(case.op for case in done), *following], first=first)


def _following(shape: Shape, cases: Sequence[Case]) -> Iterator[list[Op]]:
    """Ops like those of these cases, for a first input of this shape, which may have lost or swapped dims."""
    if not cases:
        yield []
        return
    old, rank = cases[0].inputs[0].shape, len(cases[0].inputs[0].shape)
    fewer = ([d for d in range(rank) if d != dim] for dim in range(rank) if old[:dim] + old[dim + 1 :] == shape)
    ways = [*(with_dims(cases[0], dims) for dims in fewer), assign(cases[0], shaped([shape]), fit=True)]
    ways += (_in_step(cases[0], field, shape) for field in cases[0].op.per_dim_fields if len(shape) == rank)
    for case in dict.fromkeys(case for case in ways if case and case._shapes == [shape]):
        yield from ([case.op, *rest] for rest in _following(case.outputs[0].shape, cases[1:]))


def _in_step(case: Case, field: str, shape: Shape) -> Case | None:
    """On this input, with one argument changed by as much as each extent, so that a slice keeps its margins."""
    values, old = getattr(case.op, field), case._lead.shape
    if len(values) != len(shape):
        return None
    moved = (value and value + new - before for value, new, before in zip(values, shape, old, strict=True))
    return assign(case, {argument(field): tuple(moved), **shaped([shape])})
