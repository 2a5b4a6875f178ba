"""The edits that shrinking tries on indices, masks and the other values that a case lists."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._diagnose.plainness import Edit, capping, lower
from tensor_conformance._model.case import Case
from tensor_conformance.ops._values import MOST_LISTED
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._variables import Kind, along, of

_MOST_LOWERED = 16  # values that are tried one by one


def value_reductions(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    for position in case._operands.listed:
        spec = case._tensors[position]
        # Cutting keeps the start, and the value at fault may be anywhere.
        for find in np.argmin, np.argmax, _middle:
            for most in 1, 2, max(spec.shape, default=0) // 2, max(spec.shape, default=0) - 1:
                yield partial(_cut_around, position=position, find=find, most=most)
        if spec.values is not None or prod(spec.shape) <= MOST_LISTED:
            changes = _plainer(case, position, periods)
            yield from (partial(_with_values, position=position, change=change) for change in changes)


def _plainer(case: Case, position: int, periods: Sequence[int]) -> Iterator[Callable[[Array], Array]]:
    rule, values = case._operands.rule(position), case._operands.values(position)
    yield from (np.zeros_like, rule.from_the_start, lambda values: values // 2, np.copy)
    if values.dtype.kind == "f":
        return
    pairs = zip(values.ravel().tolist(), rule.from_the_start(values).ravel().tolist(), strict=True)
    entries = [(place, *pair) for place, pair in enumerate(pairs) if pair[0]]
    for place, value, from_the_start in entries[:_MOST_LOWERED]:
        for other in dict.fromkeys([*lower(from_the_start, periods), from_the_start, *lower(value, periods)]):
            yield partial(_with_entry, place=place, value=other)


def from_the_other_end(case: Case, edit: Edit) -> Case | None:
    """An edit that cuts off the last indices or lowers the highest, made to cut off the first or raise the lowest."""
    mirrored = _mirrored(case)
    edited = mirrored and edit(mirrored)
    return edited and _mirrored(edited)


def _mirrored(case: Case) -> Case | None:
    mirrored: Case | None = case
    for position in case._operands.listed:
        mirrored = mirrored and _with_values(mirrored, position, case._operands.rule(position).mirrored)
    return mirrored


def _middle(values: Array) -> int:
    return values.size // 2


def _cut_around(case: Case, position: int, find: Callable[[Array], np.intp | int], most: int) -> Case | None:
    """Turns the values until the chosen one comes first, which keeps each line distinct, and then cuts them."""
    shape = case._tensors[position].shape
    place = np.unravel_index(find(case._operands.values(position)), shape)
    turned = _with_values(case, position, lambda values: np.roll(values, [-at for at in place], range(values.ndim)))
    cuts = [along(case, position, dim) for dim, extent in enumerate(shape) if extent > most]
    shorter = turned and assign(turned, dict.fromkeys(filter(None, cuts), most), fit=True)
    return shorter if shorter and shorter._shapes != case._shapes else turned and capping(most)(turned)


def _with_entry(values: Array, place: int, value: int) -> Array:
    changed = values.copy()
    changed.flat[place] = value
    return changed


def _with_values(case: Case, position: int, change: Callable[[Array], Array]) -> Case | None:
    values = case._operands.rule(position).fitted(np.asarray(change(case._operands.values(position))))
    return assign(case, {of(position, Kind.VALUES): values})
